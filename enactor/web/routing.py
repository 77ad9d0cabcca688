"""What the routes are made of. Each is a plain function, so FastAPI runs it, and its store calls, in a thread."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Path, Query, Request, Security
from fastapi.security import HTTPBearer

from enactor.database import Database
from enactor.engine.errors import no_enactment
from enactor.run import Run
from enactor.web.access import DataRoute
from enactor.web.shapes import Problem

T = TypeVar("T")

PAGE_ITEMS = 50
LAST_SEQ = 2**53 - 1

_PROBLEMS: dict[int | str, str] = {
    "4XX": "The request was refused, and changed nothing.",
    401: "The token is missing or wrong.",
    404: "Nothing has this id.",
    409: "It came too late, or at the wrong time. The error says who decided first.",
    422: "The request cannot be right. `field` says where.",
    503: "The store cannot be read or written.",
}


def data_router(*tags: str) -> APIRouter:
    """For routes under /api. They need the token, and all but GET are refused if the server is read-only."""
    return APIRouter(
        prefix="/api",
        tags=[*tags],
        route_class=DataRoute,
        dependencies=[Security(HTTPBearer(scheme_name="token", auto_error=False))],  # This is for the schema.
        responses={status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()},
        generate_unique_id_function=lambda route: route.name,
    )


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


Served = Annotated[Database, Depends(_database)]


def run_named(database: Served, id: Annotated[str, Path(description="The whole id. A child's has slashes.")]) -> Run:
    if (run := database.find(id)) is None:
        raise no_enactment(id)
    return run


Named = Annotated[Run, Depends(run_named)]
"""The run that `{id:path}` names."""

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items to give.")]


def page(found: Iterable[T], limit: int, row: Callable[[T], dict[str, Any]], cursor: str) -> dict[str, Any]:
    """Up to `limit` rows. If one more is found, `next` is the last one's `cursor` field."""
    taken = list(islice(found, limit + 1))
    items = [row(each) for each in taken[:limit]]
    return {"items": items, "next": items[-1][cursor] if len(taken) > limit else None}
