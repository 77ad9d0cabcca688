"""One writer at a time, and what happens to the one before."""

import asyncio
import os
import signal
import sqlite3
from contextlib import closing

import pytest

from enactor import connect
from enactor.engine.errors import LeaseLost, Owned
from tests.support.internals import store_of
from tests.support.samples.jobs import done, jobs, kinds, offer
from tests.support.sizes import thorough
from tests.support.staging import die, until


def held(db, tally, *, blocking_the_loop=False, **policy):
    """Its driver works until the tally says `go`."""

    def work():
        tally.add("began")
        until(lambda: "go" in tally.lines())
        return f"process {os.getpid()}"

    async def block():
        return work()

    return jobs(db, block if blocking_the_loop else work, **policy)


def lease_until_ms(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT lease_until_ms FROM enactments").fetchone()[0]


def _hold(path, tally, blocking_the_loop):
    held(connect(path, lease_seconds=0.2), tally, blocking_the_loop=blocking_the_loop, read_only=True).run(id="one")


@pytest.mark.parametrize("blocking_the_loop", [False, True])
def test_a_tool_that_outlasts_the_lease_runs_once(db, path, tally, processes, blocking_the_loop):
    holder = processes.start(_hold, path, tally, blocking_the_loop)
    until(tally.lines)
    first_expiry_ms = lease_until_ms(path)
    until(lambda: lease_until_ms(path) > first_expiry_ms + 200)
    # The rival's clock stands just past the first expiry, so that a slow machine cannot miss a renewal.
    store_of(db).now_ms = lambda: first_expiry_ms + 1
    with pytest.raises(Owned, match=f"process {holder.pid} "):
        held(db, tally, read_only=True).resume("one")
    tally.add("go")
    assert (processes.finish(holder), tally.lines()) == ([0], ["began", "go"])
    assert done(db.get("one")) == [f"process {holder.pid}"]


def _contend(number, barrier, path, tally):
    net = held(connect(path), tally)
    barrier.wait()
    try:
        net.run(id="one")
    except Owned as refusal:
        tally.add(refusal)
        if sum("being run" in line for line in tally.lines()) == 3:
            tally.add("go")


@pytest.mark.parametrize("exists", [False, *thorough(True)])
def test_of_processes_that_start_or_resume_one_id_together_one_runs_and_the_rest_are_told_which(
    db, path, tally, processes, exists
):
    if exists:
        jobs(db).run(id="one")
    processes.together(4, _contend, path, tally)
    (winner,) = done(db.get("one"))
    assert (tally.lines().count("began"), sum(f"run by {winner} " in line for line in tally.lines())) == (1, 3)


def _die_with_a_long_lease(path):
    jobs(connect(path, lease_seconds=3600), lambda: die(), read_only=True).run(id="one")


def test_a_dead_owner_is_taken_over_at_once(db, path, processes):
    processes.run_to_death(_die_with_a_long_lease, path)
    assert db.get("one").status == "queued"
    assert done(jobs(db, lambda: "mine", read_only=True).resume("one")) == ["mine"]


def _be_fenced(path, tally, read_only):
    with pytest.raises(LeaseLost):
        held(connect(path, lease_seconds=3600), tally, read_only=read_only).run(id="one")
    tally.add("fenced")


@pytest.fixture
def stale(db, path, tally, processes):
    """Freeze an owner in mid-work until its lease has run out. Gives the function that thaws it."""

    def freeze(*, read_only):
        owner = processes.start(_be_fenced, path, tally, read_only)
        until(tally.lines)
        os.kill(owner.pid, signal.SIGSTOP)
        with pytest.raises(Owned):
            jobs(db).resume("one")
        expiry_ms = lease_until_ms(path)
        store_of(db).now_ms = lambda: expiry_ms

        def thaw():
            tally.add("go")
            os.kill(owner.pid, signal.SIGCONT)
            until(lambda: "fenced" in tally.lines())
            return f"process {owner.pid}"

        return thaw

    return freeze


def test_a_stale_owner_cannot_write_over_its_successor_but_its_result_is_recorded(db, stale):
    thaw = stale(read_only=True)
    run = jobs(db, lambda: "successor", read_only=True).resume("one")
    before = kinds(run)
    thaw()
    until(lambda: kinds(run) != before)
    assert (done(run), kinds(run)) == (["successor"], [*before, "late"])


def test_a_stale_owners_result_settles_the_doubt_that_its_successor_raised(db, stale, tally):
    thaw = stale(read_only=False)
    run = held(db, tally).resume("one")
    assert offer(run, "in_doubt")
    result = thaw()
    until(lambda: not run.waiting)
    assert (done(run.wait()), tally.lines().count("began")) == ([result], 1)


async def test_an_idle_owner_finds_out_that_it_has_been_fenced(db):
    net = jobs(db)
    waiting = asyncio.create_task(net.run_async(id="one", stay=True))
    await asyncio.sleep(0)
    await net.run_async(id="one")
    clock = store_of(db).now_ms
    store_of(db).now_ms = lambda: clock() + 3_600_000
    store_of(db).claim("one", "1 usurper elsewhere", 10)
    with pytest.raises(LeaseLost):
        await waiting
