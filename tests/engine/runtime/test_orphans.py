"""The attempts that a runner leaves running are waited for, and hold up nothing else."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from enactor import StoreError, Worker
from enactor.engine.clock import now_ms
from enactor.engine.errors import LeaseLost
from enactor.engine.runtime import attempts, outbox
from tests.support.internals import engine_worker_of, store_of
from tests.support.samples.jobs import done, jobs, offer
from tests.support.staging import PATIENCE_SECONDS, before_commit, has, until


def shortly(action):
    """Late enough that whatever fails to wait for it has gone."""
    threading.Timer(0.2, action).start()


def usurp(path, ids="%", *, by="1 usurper elsewhere"):
    """What a stall past the lease comes to: another owner. With `by=None`, it has been and gone."""
    with closing(sqlite3.connect(path, timeout=PATIENCE_SECONDS)) as connection, connection:
        change = "UPDATE enactments SET owner = ?, epoch = epoch + 1, lease_until_ms = ? WHERE id LIKE ?"
        connection.execute(change, (by, now_ms() + 3_600_000, ids))


def mailed(db):
    mail = [store_of(db).mail(summary.id) for summary in db.runs()]
    return [command.binding["result"] for each in mail for command in each.commands]


def as_child(db, child):
    return jobs(db, lambda job: child.child(result=lambda _: job), idempotent=True)


@pytest.fixture(params=["its own work", "a child's work"])
def net(request, db, latch):
    net = jobs(db, latch)
    return as_child(db, net) if "child" in request.param else net


def test_a_caller_is_told_of_a_lost_lease_only_when_the_result_is_in_the_mail(
    db, path, net, latch, no_grace, monkeypatch
):
    post = store_of(db).post
    monkeypatch.setattr(store_of(db), "post", lambda command: (time.sleep(0.1), post(command)))

    def stall():
        latch.reached()
        usurp(path)
        shortly(latch.open)

    threading.Thread(target=stall).start()
    with pytest.raises(LeaseLost):
        net.run()
    assert (mailed(db), latch.calls[0].cancelled.is_set()) == (["late"], False)


def test_a_worker_that_has_lost_a_lease_drains_the_work_all_the_same(db, path, net, latch, no_grace):
    net.enqueue()
    with Worker(net, grace_seconds=PATIENCE_SECONDS) as worker:
        latch.reached()
        usurp(path)
        until(lambda: not engine_worker_of(worker).runtime.heartbeat._held)
        shortly(latch.open)
    assert (mailed(db), latch.calls[0].cancelled.is_set()) == (["late"], False)


def test_such_work_is_interrupted_when_the_grace_is_over(db, path, net, latch, no_grace):
    net.enqueue()
    with Worker(net, grace_seconds=0) as worker:
        latch.reached()
        usurp(path)
        until(lambda: not engine_worker_of(worker).runtime.heartbeat._held)
    assert (mailed(db), latch.calls[0].cancelled.is_set()) == ([], True)


def test_such_work_is_waited_for_only_until_its_timeout(db, path, latch, no_grace):
    net = jobs(db, lambda workitem: (usurp(path), latch(workitem))[1], timeout_seconds=0.3)
    with pytest.raises(LeaseLost):
        net.run()
    assert (mailed(db), latch.calls[0].cancelled.is_set()) == ([], True)


def waited_for(net, path, latch, caplog):
    """A run in the background that has lost its lease, and waits for its work."""
    run = net.start(id="one")
    latch.reached()
    usurp(path, by=None)
    until(lambda: "Waiting for the work under way in one." in caplog.text)
    return run


def test_a_cancel_reaches_such_work(db, path, net, latch, caplog):
    run = waited_for(net, path, latch, caplog)
    db.get("one").cancel()
    until(latch.calls[0].cancelled.is_set)
    latch.open()
    with pytest.raises(LeaseLost):
        run.join(PATIENCE_SECONDS)


def test_stopping_the_run_interrupts_such_work(db, path, net, latch, no_grace, caplog):
    waited_for(net, path, latch, caplog).stop()
    assert latch.calls[0].cancelled.is_set()


def test_starting_the_run_again_neither_waits_for_such_work_nor_interrupts_it(db, path, latch, no_grace, caplog):
    run = waited_for(jobs(db, latch), path, latch, caplog)
    assert offer(run.start().wait(), "in_doubt")
    assert not latch.calls[0].cancelled.is_set()
    latch.open()
    until(lambda: not run.waiting)
    assert done(run.wait()) == ["late"]


def test_such_work_is_not_waited_for_once_the_store_is_closed(db, path, latch, no_grace, caplog):
    run = waited_for(jobs(db, latch), path, latch, caplog)
    db.close()
    with pytest.raises(LeaseLost):
        run.join(PATIENCE_SECONDS)
    assert latch.calls[0].cancelled.is_set()


def test_such_work_outlasts_a_store_that_cannot_be_read_for_a_while(db, path, latch, no_grace, caplog, monkeypatch):
    monkeypatch.setattr(attempts, "ORPHAN_POLL_SECONDS", 0.01)
    run, looks = waited_for(jobs(db, latch), path, latch, caplog), []

    def refuse(enactment):
        looks.append(enactment)
        raise StoreError("Not now.")

    with monkeypatch.context() as patch:
        patch.setattr(store_of(db), "summary", refuse)
        until(lambda: len(looks) > 2)
    latch.open()
    with pytest.raises(LeaseLost):
        run.join(PATIENCE_SECONDS)
    assert (mailed(db), latch.calls[0].cancelled.is_set()) == (["late"], False)


async def test_cancelling_the_call_interrupts_such_work(db, path, net, latch, no_grace, caplog):
    running = asyncio.create_task(net.run_async(id="one"))
    await asyncio.to_thread(latch.reached)
    usurp(path)
    await asyncio.to_thread(until, lambda: "Waiting for the work under way in one." in caplog.text)
    running.cancel()
    await asyncio.wait([running])
    assert latch.calls[0].cancelled.is_set()


@pytest.mark.parametrize("has_noticed", [True, False])
def test_a_loop_that_closes_interrupts_such_work_quietly(db, path, net, latch, no_grace, caplog, has_noticed):
    async def leave_it_running():
        running = asyncio.create_task(net.run_async(id="one"))
        await asyncio.to_thread(latch.reached)
        usurp(path)
        if has_noticed:
            await asyncio.to_thread(until, lambda: "Waiting for the work under way in one." in caplog.text)
        return running

    assert (asyncio.run(leave_it_running()).cancelled(), latch.calls[0].cancelled.is_set()) == (True, True)


def test_a_worker_takes_back_a_run_whose_first_attempt_is_stuck(db, path, latch, no_grace):
    net = jobs(db, lambda workitem: "second" if latch.calls else latch(workitem), idempotent=True)
    run = net.enqueue()
    with Worker(net, concurrency=1, grace_seconds=0):
        latch.reached()
        usurp(path, by=None)
        until(lambda: run.status == "finished")
    assert done(run) == ["second"]


@pytest.mark.parametrize("generations", [1, 2])
def test_the_descendants_of_a_lost_run_commit_their_work_and_start_no_more(db, path, latch, caplog, generations):
    net = jobs(db, latch, todo=["a", "b"], concurrency=1)
    for _ in range(generations):
        net = as_child(db, net)
    run = net.start(id="one")
    latch.reached()
    usurp(path, "one", by=None)
    until(lambda: "Waiting for the work under way in one." in caplog.text)
    latch.open()
    with pytest.raises(LeaseLost):
        run.join(PATIENCE_SECONDS)
    assert (done(db.get(latch.calls[0].enactment)), len(latch.calls)) == (["late"], 1)
    assert (net.resume("one").status, len(latch.calls)) == ("finished", 2)


@pytest.mark.parametrize("loses_it_again", [False, True])
def test_a_worker_that_takes_back_a_parent_goes_on_with_its_child_while_it_has_it(db, path, latch, loses_it_again):
    net = as_child(db, jobs(db, latch, todo=["a", "b"], concurrency=1))
    run = net.enqueue(id="one")
    with Worker(net) as worker:
        latch.reached()
        runtime, child = engine_worker_of(worker).runtime, latch.calls[0].enactment
        usurp(path, "one", by=None)
        until(lambda: runtime._runners[child]._callers.joining)
        if loses_it_again:
            usurp(path, "one")
            until(lambda: len(runtime.attempts.orphans()) == 2)
        latch.open()
        until(lambda: not runtime.has_leftovers if loses_it_again else run.status == "finished")
    assert len(latch.calls) == (1 if loses_it_again else 2)


def test_a_child_that_was_about_to_run_does_not_once_its_parent_is_lost(db, path, caplog, monkeypatch):
    summary, calls = store_of(db).summary, []

    def look(enactment):
        if "/" in enactment:
            usurp(path)
            until(lambda: "Waiting for the work under way in one." in caplog.text)
        return summary(enactment)

    monkeypatch.setattr(store_of(db), "summary", look)
    with pytest.raises(LeaseLost):
        as_child(db, jobs(db, lambda job: calls.append(job) or job)).run(id="one")
    assert calls == []


def test_a_store_that_fails_cuts_off_no_other_work(db, latch):
    net = jobs(db, lambda job, workitem: latch(workitem) if job == "slow" else job, todo=["slow", "fast"])

    def fail():
        shortly(latch.open)
        raise StoreError("Not now.")

    before_commit(db, has("fired"), fail)
    with pytest.raises(StoreError):
        net.run(id="one")
    assert (mailed(db), sorted(done(net.resume("one")))) == (["fast", "late"], ["fast", "late"])


@pytest.mark.parametrize("gets_through", [True, False])
def test_a_worker_that_drains_waits_for_a_result_on_its_way_as_long_as_its_grace_lasts(
    db, latch, no_grace, monkeypatch, gets_through
):
    monkeypatch.setattr(outbox, "DRAIN_SECONDS", 0.01)
    net, post = jobs(db, latch, timeout_seconds=0.01), store_of(db).post
    posting, unlocked = threading.Event(), threading.Event()
    monkeypatch.setattr(store_of(db), "post", lambda command: (posting.set(), unlocked.wait(), post(command)))
    run = net.enqueue()
    with Worker(net, grace_seconds=PATIENCE_SECONDS if gets_through else 0):
        until(lambda: run.waiting)
        assert offer(run, "in_doubt")
        latch.open()
        until(posting.is_set)
        if gets_through:
            shortly(unlocked.set)
    assert mailed(db) == (["late"] if gets_through else [])
    unlocked.set()
    until(lambda: mailed(db))
