"""Group commit, and waiting for the write lock."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from enactor import StoreError
from tests.support.internals import store_of
from tests.support.samples.jobs import done, jobs
from tests.support.staging import until


async def echo(job):
    return job


@pytest.fixture
def statements(db):
    """All that SQLite is asked to do."""
    received = []
    store_of(db).database._raw.set_trace_callback(received.append)
    return received


async def test_concurrent_enactments_share_their_transactions(db, monkeypatch):
    sizes, commit = [], store_of(db).commit

    def counted(batches, **options):
        receipts = commit(batches, **options)
        sizes.append(len(batches))
        return receipts

    monkeypatch.setattr(store_of(db), "commit", counted)
    net = jobs(db, echo)
    runs = await asyncio.gather(*[net.run_async() for _ in range(50)])
    assert ([done(run) for run in runs], sizes) == ([["a"]] * 50, [50, 50])


async def test_one_commit_carries_a_completion_and_the_start_that_follows(db, statements):
    await jobs(db, echo, todo=list("abcde"), concurrency=1).run_async()
    transactions = " ".join(statements).split("COMMIT")
    assert sum("INSERT INTO events" in each for each in transactions) == 6


async def test_one_enactments_trouble_does_not_fail_those_that_share_its_transaction(db, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(
            "CREATE TRIGGER curse BEFORE INSERT ON enactments WHEN NEW.id = 'b' BEGIN SELECT RAISE(ABORT, 'no'); END"
        )
    net = jobs(db, echo)
    first, second, third = await asyncio.gather(*[net.run_async(id=id) for id in "abc"], return_exceptions=True)
    assert (first.status, type(second), third.status) == ("finished", StoreError, "finished")


def _hold_the_write_lock(path, tally):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        tally.add("locked")
        until(lambda: "unlock" in tally.lines())


async def test_a_lock_held_by_another_process_neither_stalls_the_loop_nor_fails_a_run(
    db, path, tally, processes, statements
):
    processes.start(_hold_the_write_lock, path, tally)
    until(tally.lines)
    running = asyncio.create_task(jobs(db, echo).run_async())
    while statements.count("BEGIN IMMEDIATE") < 10:  # The loop turns here while the commit is being tried.
        await asyncio.sleep(0.001)
    assert (running.done(), db.runs()) == (False, [])
    tally.add("unlock")
    assert done(await running) == ["a"]
