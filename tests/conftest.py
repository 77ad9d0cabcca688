import pytest

from tests.support.postgres import Server


@pytest.fixture(autouse=True)
def own_default_store(tmp_path, monkeypatch):
    """No test writes to the checkout's store, or to the one that the developer's shell names."""
    monkeypatch.setenv("ENACTOR_DB", str(tmp_path / "default.db"))


@pytest.fixture(scope="session")
def postgres():
    """A server that tests share. One that stops or crashes a server starts its own."""
    with Server(fsync="off") as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """Of an empty database. A test that uses it carries the marker `postgres`."""
    yield (url := postgres.database())
    postgres.drop(url)
