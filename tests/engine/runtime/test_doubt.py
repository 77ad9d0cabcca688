"""Work that a crash cuts off is never repeated in silence."""

import pytest

from enactor import Refused, Stale
from enactor.drivers.functions import FunctionDriver
from enactor.engine.kernel.driver import Policy
from tests.support.samples.jobs import done, entries, jobs, offer
from tests.support.staging import die


def working(db, tally, *, fatal=False, **policy):
    def worker(workitem):
        tally.add(workitem.key)
        if fatal:
            die()
        return "again"

    return jobs(db, worker, **policy)


def _die_after_the_effect(path, tally, policy):
    working(path, tally, fatal=True, **policy).run(id="one")


@pytest.fixture
def doubtful(db, path, tally, processes):
    processes.run_to_death(_die_after_the_effect, path, tally, {})
    return working(db, tally).resume("one")


def test_unsafe_work_is_in_doubt_under_one_id_however_often_it_is_resumed(doubtful, tally):
    first = offer(doubtful, "in_doubt").workitem
    assert (doubtful.wait().status, offer(doubtful, "in_doubt").workitem) == ("waiting", first)
    assert (len(tally.lines()), entries(doubtful, "doubted")[0].workitem) == (1, first)


@pytest.mark.parametrize("safety", ["read_only", "idempotent"])
def test_safe_work_runs_again_with_the_same_key(db, path, tally, processes, safety):
    processes.run_to_death(_die_after_the_effect, path, tally, {safety: True})
    assert done(working(db, tally, **{safety: True}).resume("one")) == ["again"]
    first, second = tally.lines()
    assert first == second


def test_safety_counts_as_it_was_declared_when_the_work_started(db, path, tally, processes):
    processes.run_to_death(_die_after_the_effect, path, tally, {})
    assert [each.kind for each in working(db, tally, idempotent=True).resume("one").waiting] == ["in_doubt"]


def test_resolving_by_retry_runs_it_again_with_the_same_key(doubtful, tally):
    doubtful.waiting[0].resolve(retry=True, by="ops")
    assert done(doubtful.wait()) == ["again"]
    first, second = tally.lines()
    assert (first, entries(doubtful, "released")[0].actor) == (second, "ops")


def test_resolving_with_a_result_runs_nothing(doubtful, tally):
    doubtful.waiting[0].resolve(result="found it")
    assert (done(doubtful.wait()), len(tally.lines())) == (["found it"], 1)


def test_resolving_as_failed_fails_the_run_and_runs_nothing(doubtful, tally):
    doubtful.waiting[0].resolve(fail="The bank never saw it.")
    assert (doubtful.wait().status, doubtful.reason, len(tally.lines())) == ("failed", "The bank never saw it.", 1)


def test_resolving_as_failed_goes_through_on_failure(db, doubtful):
    doubtful.waiting[0].resolve(fail="lost")
    driver = FunctionDriver(lambda: "again", Policy(on_failure=lambda item, reason: item.complete(result=reason)))
    assert done(jobs(db).resume("one", drivers={"worker": driver})) == ["lost"]


def test_a_decision_for_an_earlier_attempt_is_refused(db, path, doubtful, tally, processes):
    earlier = doubtful.waiting[0]
    earlier.resolve(retry=True, by="ann")
    processes.run_to_death(_die_after_the_effect, path, tally, {})
    later = offer(doubtful.wait(), "in_doubt")
    assert later.workitem != earlier.workitem
    with pytest.raises(Stale, match="decided by ann"):
        earlier.resolve(retry=True)
    assert (doubtful.wait().status, len(tally.lines())) == ("waiting", 2)


def test_a_cancel_names_the_work_that_it_leaves_in_doubt(doubtful):
    workitem = doubtful.waiting[0].workitem
    doubtful.cancel()
    assert entries(doubtful, "ended")[0].details["in_doubt"] == [workitem]


def test_work_that_is_not_in_doubt_cannot_be_resolved(db):
    with pytest.raises(Refused, match="not in doubt"):
        jobs(db).run().waiting[0].resolve(retry=True)
