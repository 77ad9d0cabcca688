"""The routes, put together."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request

from enactor.database import Database
from enactor.web import console, enactments, problems, shapes, workitems
from enactor.web.access import Access, SameSite
from enactor.web.routing import data_router

router = data_router("server")


@router.get("/server", response_model=shapes.Server)
async def server(request: Request) -> Any:
    """What this server allows. Asking is also the way to try a token."""
    return {"read_only": request.app.state.access.read_only}


def assemble(database: Database, access: Access) -> FastAPI:
    # FastAPI's own pages on the schema load their scripts from another site.
    app = FastAPI(title="Enactor", version=version("enactor"), docs_url=None, redoc_url=None)
    app.state.database, app.state.access = database, access
    app.add_middleware(SameSite, access=access)
    for error in problems.HANDLED:
        app.add_exception_handler(error, problems.explain)
    for each in (console.router, console.data, router, workitems.router, enactments.router):
        app.include_router(each)
    return app
