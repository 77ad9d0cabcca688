"""Durable waits on child enactments."""

import gc
from datetime import timedelta

import pytest

from enactor import Net, Stale, free, read, take
from enactor.engine.errors import Pause
from enactor.engine.kernel.machine import Machine
from tests.support.internals import store_of
from tests.support.samples.jobs import done, entries, jobs, kinds, offer, request, with_stop_button
from tests.support.staging import before_commit, die, has, until

HOUR = timedelta(hours=1)


def over(db, child, **options):
    """A parent that runs `child` for each of its jobs, and passes on what that leaves in `done`."""
    return jobs(db, lambda: child.child(result=lambda marking: marking.one("done")), read_only=True, **options)


def child_of(db, run):
    (suspended,) = entries(run, "suspended")
    return db.get(suspended.details["child"])


def test_each_workitem_gets_a_child_of_its_own_and_that_childs_result(db):
    run = over(db, jobs(db, lambda workitem: workitem.enactment), todo=["a", "a"]).run(id="top")
    assert sorted(done(run)) == sorted(summary.id for summary in db.runs() if summary.id != "top")
    assert [summary.status for summary in db.runs()] == ["finished"] * 3


def family(db, tally, *, fatal=False):
    """The child sends a mail, and then does something that may be repeated."""
    child = jobs(db, lambda: tally.add("mail") or "sent")
    sent = child.places["done"]
    checked = child.place("checked", str)
    child.transition(puts=[checked], role="checker", name="check")(lambda result=take(sent): checked(result))
    child.driver("checker", read_only=True)(lambda: die() if fatal else None)
    return jobs(db, lambda: child.child(result=lambda marking: marking.one("checked")), read_only=True)


def _die_in_the_child(path, tally):
    family(path, tally, fatal=True).run(id="top")


def test_a_wait_survives_kill_9_with_the_child_started_once_and_nothing_in_doubt(db, path, tally, processes):
    processes.run_to_death(_die_in_the_child, path, tally)
    run = family(db, tally).resume("top")
    assert (done(run), tally.lines(), len(db.runs())) == (["sent"], ["mail"], 2)
    assert kinds(run) == ["created", "started", "suspended", "fired", "ended"]


@pytest.mark.parametrize("stay", [False, True])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_descendants_approval_is_in_the_top_inbox_and_carries_the_whole_family_on(db, stay, depth):
    net = request(db)
    for _ in range(depth):
        net = over(db, net)
    run = net.start(stay=stay).wait()
    approval = offer(run, "manager")
    assert (run.status, approval.enactment.count("/")) == ("waiting", depth)
    approval.approve()
    until(lambda: run.status == ("finished" if stay else "queued"))
    assert done(run.wait()) == ["approved"]


@pytest.mark.parametrize("stay", [False, True])
def test_a_childs_timer_is_its_parents_too(db, skip, stay):
    run = over(db, over(db, request(db, expires=HOUR))).start(stay=stay).wait()
    assert run.summary.due_ms == round(offer(run, "manager").deadline.timestamp() * 1000)
    skip(HOUR)
    until(lambda: not stay or run.status == "finished")
    assert done(run.wait()) == ["expired"]


@pytest.mark.parametrize(("error", "status"), [(OSError("No way."), "failed"), (Pause("limit", "No way."), "paused")])
def test_a_child_that_halts_halts_its_parent_and_resuming_the_parent_resumes_it(db, error, status):
    def worker(workitem):
        if workitem.attempt == 1:
            raise error
        return "fixed"

    run = over(db, jobs(db, worker, idempotent=True)).run()
    assert (run.status, child_of(db, run).status) == (status, status)
    assert "No way." in run.reason
    assert (done(run.wait()), len(db.runs())) == (["fixed"], 2)


def test_a_result_function_that_raises_loses_nothing(db):
    calls = []
    child = jobs(db, lambda: calls.append("ran") or "x")
    run = jobs(db, lambda: child.child(result=lambda marking: 1 / 0), read_only=True).run()
    assert "ZeroDivisionError" in run.reason
    assert (done(over(db, child).resume(run.id)), calls) == (["x"], ["ran"])


def test_only_a_retry_safe_driver_may_have_a_child(db):
    run = jobs(db, lambda: request(db).child()).run()
    assert (run.status, len(db.runs())) == ("failed", 1)
    assert "retry-safe" in run.reason


@pytest.mark.parametrize("stay", [False, True])
def test_a_cancel_reaches_parked_descendants(db, stay):
    run = over(db, over(db, request(db))).start(stay=stay).wait()
    approval = offer(run, "manager")
    run.cancel()
    assert ([summary.status for summary in db.runs()], db.inbox()) == (["cancelled"] * 3, [])
    with pytest.raises(Stale):
        approval.approve()
    until(lambda: all("ended" in kinds(db.get(summary.id)) for summary in db.runs()))


@pytest.mark.parametrize("ending", ["cancelled", "finished"])
def test_a_parents_end_stops_a_running_child_whose_result_is_still_recorded(db, latch, ending):
    run = with_stop_button(over(db, jobs(db, latch))).start()
    latch.reached()
    run.cancel() if ending == "cancelled" else offer(run, "operator").complete()
    until(latch.calls[0].cancelled.is_set)
    latch.open()
    assert run.wait().status == ending
    assert (child_of(db, run).status, kinds(child_of(db, run))[-2:]) == ("cancelled", ["ended", "late"])


def test_a_parent_that_ends_as_it_resumes_leaves_no_orphan(db):
    run = with_stop_button(over(db, request(db))).run()
    offer(run, "operator").complete()
    child = child_of(db, run.wait())
    assert (run.status, child.status, kinds(child)[-1], db.inbox()) == ("finished", "cancelled", "ended", [])


def test_no_child_is_born_after_a_cancel(db):
    calls = []
    before_commit(db, lambda batch: has("created")(batch) and "/" in batch.lease.id, lambda: db.get("top").cancel())
    run = over(db, jobs(db, lambda: calls.append("ran"))).run(id="top")
    assert (run.status, len(db.runs()), calls) == ("cancelled", 1, [])


def test_a_wait_whose_read_token_has_gone_is_in_doubt_and_its_child_is_not_started_twice(db):
    net = Net("licensed", db=db)
    todo, licence = net.place("todo", initial=[None]), net.place("licence", initial=[None])

    @net.transition(role="worker")
    def work(job: None = take(todo), permit: None = read(licence), result: None = free()):
        pass

    net.transition(role="office", name="revoke")(lambda _=take(licence): None)
    net.driver("worker", read_only=True)(lambda: request(db).child())
    run = net.run()
    offer(run, "office").complete()
    (doubt,) = [each for each in run.wait().waiting if each.kind == "in_doubt"]
    doubt.resolve(retry=True)
    assert (run.wait().status, child_of(db, run).status, len(db.runs())) == ("finished", "cancelled", 2)


def test_cancelling_a_child_fails_the_work_that_waits_for_it(db):
    run = over(db, request(db)).run()
    child_of(db, run).cancel()
    assert run.wait().status == "failed"
    assert "was cancelled" in run.reason


def test_stopping_a_parent_stops_its_children_and_leaves_all_ready_to_resume(db, latch, no_grace):
    run = over(db, jobs(db, latch, read_only=True)).start()
    latch.reached()
    run.stop()
    assert [summary.status for summary in db.runs()] == ["queued", "queued"]
    latch.open()
    assert done(run.wait()) == ["late"]


def test_stopping_a_parent_whose_children_are_parked_leaves_it_waiting(db):
    run = over(db, request(db)).start(stay=True).wait()
    run.stop()
    assert run.status == "waiting"


def test_parked_children_hold_no_memory_or_lease_and_mail_for_one_loads_no_other(db, monkeypatch):
    run = over(db, jobs(db), todo=list("abcde")).start(id="parker", stay=True).wait()

    def in_memory():
        gc.collect()
        names = [each.journal.enactment for each in gc.get_objects() if type(each) is Machine]
        return [name for name in names if name.startswith("parker")]

    until(lambda: in_memory() == ["parker"])
    claimed, claim, first = [], store_of(db).claim, run.waiting[0]
    monkeypatch.setattr(
        store_of(db), "claim", lambda enactment, *rest: claimed.append(enactment) or claim(enactment, *rest)
    )
    first.complete({"result": "x"})
    assert (done(run.wait()), claimed) == (["x"], [first.enactment])
    run.stop()
    until(lambda: in_memory() == [])
