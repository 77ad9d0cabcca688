import gc
import time
from types import SimpleNamespace

import pytest

from enactor import connect
from enactor.engine import clock
from enactor.engine.runtime import attempts, runner
from tests.support.staging import PATIENCE_SECONDS, Latch, Tally


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def db(path):
    database = connect(path)
    yield database
    database.close()


@pytest.fixture
def latch():
    latch = Latch()
    yield latch
    latch.open()


@pytest.fixture
def tally(tmp_path):
    return Tally(tmp_path / "tally")


@pytest.fixture
def skip(monkeypatch):
    """`skip(duration)` moves the engine's clock on. Sleeping runners notice."""
    skipped_ns = 0

    def skip(duration):
        nonlocal skipped_ns
        skipped_ns += int(duration.total_seconds() * 1e9)

    monkeypatch.setattr(clock, "time", SimpleNamespace(time_ns=lambda: time.time_ns() + skipped_ns))
    monkeypatch.setattr(runner, "LONGEST_SLEEP_SECONDS", 0.01)
    return skip


@pytest.fixture(autouse=True)
def long_grace(monkeypatch):
    """A driver that stops when asked is never taken to be stuck, however slow the machine."""
    monkeypatch.setattr(attempts, "GRACE_SECONDS", PATIENCE_SECONDS)


@pytest.fixture
def no_grace(long_grace, monkeypatch):
    monkeypatch.setattr(attempts, "GRACE_SECONDS", 0)


@pytest.fixture(autouse=True)
def nothing_escapes_to_the_loop(caplog):
    yield
    gc.collect(1)
    assert [record.getMessage() for record in caplog.get_records("call") if record.name == "asyncio"] == []
