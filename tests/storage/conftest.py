import pytest

from tests.support.staging import Processes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def processes():
    processes = Processes()
    yield processes
    processes.close()
