"""A page of the inbox is read as a whole."""

import pytest

from enactor import connect, inbox
from enactor.engine.errors import DamagedLog
from tests.support.internals import store_of
from tests.support.samples import fleet

pytestmark = pytest.mark.stores("sqlite", "postgres")


def asking(count):
    agent = fleet.make_agent()
    return [agent.run(f"risky|nowhere|{number} {'long enough to be stored apart ' * 3}") for number in range(count)]


def reads_for(monkeypatch, action):
    store, reads = store_of(connect()), []
    read = store._read
    with monkeypatch.context() as patch:
        patch.setattr(store, "_read", lambda query: reads.append(query) or read(query))
        action()
    return len(reads)


def test_it_takes_no_more_queries_than_one_row_and_none_for_values_that_are_not_looked_at(monkeypatch):
    db, _ = connect(), asking(6)
    assert db.inbox()[0].free  # The net is read once.
    one, six = (
        reads_for(monkeypatch, lambda limit=limit: [(row.json(), row.free) for row in db.inbox(limit=limit)])
        for limit in (1, 6)
    )
    assert (one, six, reads_for(monkeypatch, db.inbox)) == (2, 2, 1)


def test_its_rows_read_as_they_do_alone_even_if_a_fork_inherits_their_values(monkeypatch):
    monkeypatch.setattr(inbox, "_ROWS_READ_AT_ONCE", 3)
    db, runs = connect(), asking(3)
    runs[0].fork().wait()
    rows = db.inbox()
    assert [row.call.arguments["how"][0] for row in rows] == list("0120")
    assert [row.json() for row in rows] == [db.workitem(row.workitem).json() for row in rows]


def test_one_damaged_run_spoils_only_its_own_row():
    db, _ = connect(), asking(2)
    spoil = "UPDATE events SET payload = '[{]' WHERE enactment = (SELECT min(key) FROM enactments)"
    store_of(db).database.write(lambda connection: connection.exec_driver_sql(spoil))
    damaged, whole = db.inbox()
    with pytest.raises(DamagedLog):
        damaged.json()
    assert whole.call.name == "risky"
