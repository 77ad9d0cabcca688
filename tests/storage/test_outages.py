"""Waiting out a database, with faults injected at the commit. `test_restarts.py` has real ones."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from enactor.engine.errors import Stale
from enactor.engine.log.commands import CancelEnactment
from enactor.engine.log.store import Batch, CommitStatus, Status, StoreClosed
from enactor.storage import database
from enactor.storage.admin import SqlAdmin
from enactor.storage.database import ConnectionLost
from tests.support.records import BOB, bear, birth, decision, delivery, happening, offering, write
from tests.support.staging import until


def break_commits(store, *fates):
    """The connection breaks at each of the next commits, which is "made" or "lost"."""
    commit, fates = store.database._commit, list(fates)

    def breaking(connection, notify):
        if not fates:
            return commit(connection, notify)
        if fates.pop(0) == "made":
            commit(connection, notify)
        raise ConnectionLost("The line went dead.")

    store.database.may_lose_acknowledgements, store.database._commit = True, breaking
    return fates


@pytest.mark.parametrize("fates", [["made"], ["lost"], ["lost", "lost", "made"]], ids="-".join)
def test_a_write_whose_connection_breaks_is_made_once_and_answered_as_it_would_have_been(store, fates):
    def broken(action):
        left = break_commits(store, *fates)
        answer = action()
        assert left == []
        return answer

    lease = broken(lambda: bear(store, "one", opened=[offering("a")]))
    assert broken(lambda: write(store, lease, happening(2), release=True)) is CommitStatus.WRITTEN
    broken(lambda: store.post(decision(offering("a"))))
    broken(lambda: store.post(delivery()))
    lease = broken(lambda: store.claim("one", BOB, 10))
    assert (lease.epoch, store.mail("one").count, len(list(store.events("one")))) == (2, 2, 2)
    assert broken(lambda: write(store, lease, happening(3))) is CommitStatus.MORE_MAIL
    broken(lambda: store.post(CancelEnactment("one", "ann", 1000)))
    broken(lambda: store.release(lease))
    assert broken(lambda: SqlAdmin(store).delete("one")).deleted == ["one"]


def test_the_answer_stands_whatever_others_did_before_it_could_be_given(store):
    def take_over():
        lease = store.claim("one", BOB, 10)
        assert write(store, lease, happening(2), status=Status.FINISHED) is CommitStatus.WRITTEN

    break_commits(store, "made")
    patiently, pending = store.database._closed.wait, [take_over]
    store.database._closed.wait = lambda seconds: pending.pop()() if pending else patiently(seconds)
    assert bear(store, "one", release=True).epoch == 1
    assert (pending, store.summary("one").status) == ([], "finished")


def test_a_refusal_after_a_commit_that_was_not_made_is_not_taken_for_success(store):
    bear(store, "one", opened=[offering("a")])
    break_commits(store, "lost")
    store.database._closed.wait = lambda _: store.post(decision(offering("a"), "bob"))
    with pytest.raises(Stale, match="decided by bob"):
        store.post(decision(offering("a")))


@pytest.mark.parametrize("location", [":memory:"])
def test_a_caller_that_would_not_wait_is_made_to_once_its_commit_is_on_the_way(store):
    break_commits(store, "made")
    assert store.commit([birth("one")], wait=False)[0].verdict is CommitStatus.WRITTEN


def test_an_outage_is_logged_once_however_many_wait_and_closing_ends_the_wait(store, monkeypatch, caplog):
    monkeypatch.setattr(database, "QUIET_SECONDS", 0)
    lease, attempt, waiting = bear(store, "one"), store.database._attempt, set()

    def unreachable(action, wait):
        waiting.add(threading.get_ident())
        raise ConnectionLost("It is away.")

    for outage, end in enumerate([lambda: setattr(store.database, "_attempt", attempt), store.close], 1):
        store.database._attempt = unreachable
        store.database._missed_at = -math.inf  # The last outage was long ago.
        waiting.clear()
        with ThreadPoolExecutor(3) as pool:
            calls = [pool.submit(store.commit, [Batch(lease, [], Status.WAITING)]) for _ in range(3)]
            until(lambda: len(waiting) == 3 and store.database.is_unavailable)
            end()
        assert caplog.messages == ["It is away. Waiting for it."] * outage
    assert [type(each.exception()) for each in calls] == [StoreClosed] * 3
