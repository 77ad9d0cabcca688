import pytest

from enactor.storage.store import SqlStore


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


class Clock:
    now_ms = 1000

    def __call__(self):
        return self.now_ms


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=["file", "memory", pytest.param("postgres", marks=pytest.mark.postgres)])
def location(request, path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return path if request.param == "file" else ":memory:"


@pytest.fixture
def store(location, clock):
    store = SqlStore(location)
    store.now_ms = clock
    yield store
    store.close()


@pytest.fixture
def other(store, location, clock):
    """The same store, as another process would have it. In memory there can be only the one."""
    other = store if location == ":memory:" else SqlStore(location)
    other.now_ms = clock
    yield other
    other.close()
