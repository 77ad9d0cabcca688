import threading

import httpx
import pytest

from enactor import connect
from enactor.web import asgi_app
from enactor.web.server import Server, listen
from tests.support.api import AUTHORIZED, TOKEN


@pytest.fixture(scope="module")
def server():
    """One real server for many tests. It serves whatever is put in `app`."""

    async def app(scope, receive, send):
        await served.app(scope, receive, send)

    with listen("127.0.0.1", 0) as listener:
        served = Server(app)
        served.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=served.run, args=([listener],))).start()
        with httpx.Client(base_url=f"{served.url}/api", headers=AUTHORIZED, timeout=60, trust_env=False) as client:
            served.client = client
            yield served
        served.stop()
        thread.join()


@pytest.fixture
def db(own_default_store):
    """The default store, which the command line and a test's agents use too."""
    database = connect()
    yield database
    database.close()


@pytest.fixture(scope="session")
def app():
    """It is slow to make, so tests share it and give it their own store."""
    return asgi_app(":memory:", token=TOKEN)


@pytest.fixture
def api(server, app, db):
    server.app, app.state.database = app, db
    return server.client
