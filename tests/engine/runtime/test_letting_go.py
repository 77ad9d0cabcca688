"""An owner that has to go sees out the work that it began, or its process would exit with the result."""

import sqlite3
import threading
from contextlib import closing

import pytest

from enactor import StoreError, Worker
from enactor.engine.errors import LeaseLost
from tests.support.jobs import done, jobs, offer
from tests.support.staging import PATIENCE_SECONDS, before_commit, has, until


def shortly(action):
    """Late enough that whatever fails to wait for it has gone."""
    threading.Timer(0.2, action).start()


def usurp(path):
    """What a stall past the lease comes to: every enactment has another owner."""
    with closing(sqlite3.connect(path, timeout=PATIENCE_SECONDS)) as connection, connection:
        connection.execute("UPDATE enactments SET owner = '1 usurper elsewhere', epoch = epoch + 1")


def mailed(db):
    mail = [db._store.mail(summary.id) for summary in db.runs()]
    return [command.binding["result"] for each in mail for command in each.commands]


def as_child(db, child):
    return jobs(db, lambda job: child.child(result=lambda _: job), idempotent=True)


@pytest.fixture(params=["its own work", "a child's work"])
def net(request, db, latch):
    net = jobs(db, latch)
    return as_child(db, net) if "child" in request.param else net


def test_a_caller_hears_of_a_lost_lease_only_when_the_result_is_in_the_mail(db, path, net, latch, no_grace):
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
        until(lambda: not worker._shift._worker.result().runtime.keeper._kept)
        shortly(latch.open)
    assert (mailed(db), latch.calls[0].cancelled.is_set()) == (["late"], False)


def test_such_work_is_interrupted_when_the_grace_is_over(db, path, net, latch, no_grace):
    net.enqueue()
    with Worker(net, grace_seconds=0) as worker:
        latch.reached()
        usurp(path)
        until(lambda: not worker._shift._worker.result().runtime.keeper._kept)
    assert (mailed(db), latch.calls[0].cancelled.is_set()) == ([], True)


def test_such_work_is_waited_for_only_until_its_timeout(db, path, latch, no_grace):
    net = jobs(db, lambda workitem: (usurp(path), latch(workitem))[1], timeout_seconds=0.3)
    with pytest.raises(LeaseLost):
        net.run()
    assert mailed(db) == []


def test_a_store_that_fails_cuts_off_no_other_work(db, latch):
    net = jobs(db, lambda job, workitem: latch(workitem) if job == "slow" else job, todo=["slow", "fast"])

    def fail():
        shortly(latch.open)
        raise StoreError("Not now.")

    before_commit(db, has("fired"), fail)
    with pytest.raises(StoreError):
        net.run(id="one")
    assert (mailed(db), sorted(done(net.resume("one")))) == (["fast", "late"], ["fast", "late"])


def test_a_worker_that_stops_waits_for_a_result_on_its_way_to_the_mailbox(db, latch, no_grace, monkeypatch):
    net, post = jobs(db, latch, timeout_seconds=0.01), db._store.post
    posting, unlocked = threading.Event(), threading.Event()
    monkeypatch.setattr(db._store, "post", lambda command: (posting.set(), unlocked.wait(), post(command)))
    run = net.enqueue()
    with Worker(net):
        until(lambda: run.waiting)
        assert offer(run, "in_doubt")
        latch.open()
        until(posting.is_set)
        shortly(unlocked.set)
    assert mailed(db) == ["late"]
