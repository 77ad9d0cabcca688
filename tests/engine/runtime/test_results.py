"""A driver's result is never lost."""

import threading

import pytest

from enactor import Net, Stale, StoreError, free, read, take
from enactor.engine.runtime import outbox
from tests.support.internals import store_of
from tests.support.samples.jobs import Lowercase, done, entries, jobs, kinds, offer, with_stop_button
from tests.support.staging import before_commit, has, until


def fragile(db, *, broken):
    net = Net("fragile", db=db)
    todo, out = net.place("todo", str, initial=["a", "b"]), net.place("done", str)

    @net.transition(puts=[out], role="worker")
    def work(job: str = take(todo), result: str = free()):
        if broken:
            raise KeyError(result)
        return out(result)

    return net


@pytest.mark.parametrize("read_only", [False, True])
def test_results_survive_a_body_that_raises_and_are_used_once_it_is_fixed(db, read_only):
    calls, net, fixed = [], fragile(db, broken=True), fragile(db, broken=False)
    for each in (net, fixed):
        each.driver("worker", read_only=read_only)(lambda job: calls.append(job) or job * 100)
    run = net.run()
    assert (run.status, run.wait().status, done(run)) == ("failed", "failed", [])
    assert sorted(done(fixed.resume(run.id))) == ["a" * 100, "b" * 100]
    assert sorted(calls) == ["a", "b"]


def test_a_persons_decision_survives_a_body_that_raises(db):
    run = fragile(db, broken=True).run()
    run.waiting[0].complete({"result": "mine"}, by="ann")
    assert run.wait().status == "failed"
    assert done(fragile(db, broken=False).resume(run.id)) == ["mine"]
    assert entries(run, "fired")[0].actor == "ann"


@pytest.mark.parametrize("owner_stays", [True, False])
def test_a_thread_that_returns_after_its_timeout_settles_its_own_doubt(db, latch, no_grace, owner_stays):
    run = jobs(db, latch, timeout_seconds=0.01).start(stay=owner_stays).wait()
    doubt = offer(run, "in_doubt")
    latch.open()
    until(lambda: not run.waiting)
    with pytest.raises(Stale):
        doubt.resolve(retry=True)
    assert (done(run.wait()), len(latch.calls)) == (["late"], 1)


def test_a_late_result_settles_a_doubt_that_was_put_twice(db, latch, no_grace):
    net = Net("picky", db=db)
    todo, out = net.place("todo", initial=[None]), net.place("done", Lowercase)

    @net.transition(puts=[out], role="worker")
    def work(_: None = take(todo), result: Lowercase = free()):
        return out(result)

    net.driver("worker", timeout_seconds=0.01)(latch)
    run = net.run()
    run.waiting[0].resolve(result="REFUSED")
    assert "was refused" in offer(run.wait(), "in_doubt").reason
    latch.open()
    until(lambda: not run.waiting)
    assert done(run.wait()) == ["late"]


def test_a_result_that_comes_after_a_decision_is_recorded_and_not_used(db, latch, no_grace):
    run = jobs(db, latch, timeout_seconds=0.01).run()
    run.waiting[0].resolve(result="decided")
    assert run.wait().status == "finished"
    latch.open()
    (late,) = until(lambda: entries(run, "late"))
    assert (late.details["free"], done(run), run.status) == ({"result": "late"}, ["decided"], "finished")


def test_what_a_driver_returns_is_kept_even_if_no_variable_takes_it(db, latch, no_grace):
    net = Net("notify", db=db)
    todo = net.place("todo", initial=[None])
    net.transition(role="worker", name="send")(lambda _=take(todo): None)
    net.driver("worker", timeout_seconds=0.01)(latch)
    run = net.run()
    latch.open()
    until(lambda: not run.waiting)
    assert entries(run.wait(), "fired")[0].details["notes"] == "late"


@pytest.mark.parametrize("ending", ["cancelled", "finished"])
def test_a_result_that_comes_after_the_end_is_recorded(db, latch, ending):
    run = with_stop_button(jobs(db, latch)).start()
    latch.reached()
    run.cancel() if ending == "cancelled" else offer(run, "operator").complete()
    until(latch.calls[0].cancelled.is_set)
    latch.open()
    assert (run.wait().status, done(run), kinds(run)[-2:]) == (ending, [], ["ended", "late"])
    assert entries(run, "late")[0].details["free"] == {"result": "late"}
    assert entries(run, "ended")[0].details["in_doubt"] == [latch.calls[0].id]


def licensed(db, worker, **policy):
    net = Net("licensed", db=db)
    todo, out = net.place("todo", str, initial=["a"]), net.place("done", str)
    licence = net.place("licence", int, initial=[1])

    @net.transition(puts=[out], role="worker")
    def work(job: str = take(todo), number: int = read(licence), result: str = free()):
        return out(f"{result} under {number}")

    @net.transition(puts=[licence], role="office", guard=lambda number: number == 1)
    def renew(number: int = take(licence)):
        return licence(number + 1)

    net.driver("worker", **policy)(worker)
    return net


def renewed_meanwhile(net, latch):
    run = net.start()
    latch.reached()
    offer(run, "office").complete()
    until(lambda: "fired" in kinds(run))
    latch.open()
    return run.wait()


def test_a_safe_result_whose_read_token_has_gone_is_recorded_and_never_used_for_another_binding(db, latch):
    run = renewed_meanwhile(licensed(db, lambda number, workitem: f"{latch(workitem)} {number}", read_only=True), latch)
    assert done(run) == ["late 2 under 2"]
    assert entries(run, "late")[0].details["free"] == {"result": "late 1"}


def test_an_unsafe_result_whose_read_token_has_gone_is_recorded_and_not_run_again_unasked(db, latch):
    run = renewed_meanwhile(licensed(db, latch), latch)
    assert (entries(run, "held")[0].details["free"], len(latch.calls)) == ({"result": "late"}, 1)
    offer(run, "in_doubt").resolve(retry=True)
    assert done(run.wait()) == ["late under 2"]


@pytest.mark.parametrize("read_only", [False, True])
def test_a_result_outlasts_a_full_disk(db, monkeypatch, read_only):
    monkeypatch.setattr(outbox, "RETRY_SECONDS", 0.01)
    calls, database = [], store_of(db).database

    def limit(pages):
        database.read(lambda connection: connection.exec_driver_sql(f"PRAGMA max_page_count={pages}").all())

    def worker():
        calls.append(limit(1))
        return "x" * 100_000

    net = jobs(db, worker, read_only=read_only)
    with monkeypatch.context() as briefly, pytest.raises(StoreError, match="the disk is full"):
        briefly.setattr(outbox, "DRAIN_SECONDS", 0)
        net.run(id="one")
    limit(10**6)
    assert (done(net.resume("one")), len(calls)) == (["x" * 100_000], 1)


def test_nobody_is_asked_about_work_whose_result_is_in_the_mail(db, latch, no_grace, caplog):
    """The store fails, and the runner is stopped while its driver works on. The result comes as the next one starts."""
    net = jobs(db, lambda job, workitem: latch(workitem) if job == "slow" else job, todo=["slow", "fast"])

    def fail():
        raise StoreError("Not now.")

    before_commit(db, has("fired"), fail)
    first = net.start(id="one")
    until(lambda: "Waiting for the work under way" in caplog.text)
    first.stop()
    delivered = threading.Event()
    store_of(db).watch(delivered)
    before_commit(db, has("doubted"), lambda: (latch.open(), delivered.wait()))
    run = net.resume("one")
    assert (sorted(done(run)), "doubted" in kinds(run)) == (["fast", "late"], False)
