"""Ways in which an effect could be repeated, dropped or misapplied without any crash at the obvious moment."""

import asyncio
import sys
import time
from datetime import date, timedelta

import pytest

from enactor import BadInput, Net, Stale, connect, free, read, take
from enactor.engine.errors import InDoubt
from enactor.engine.kernel.outcomes import IF_HARMLESS
from tests.support.samples.jobs import jobs
from tests.support.staging import Latch, until


def priced(db, *, deny=False):
    """An order is paid at the price that it reads, which a clerk can change."""
    net = Net("priced", db=db)
    orders, price, done = (
        net.place("orders", str, initial=["a"]),
        net.place("price", int, initial=[10]),
        net.place("done", str),
    )

    @net.transition(puts=[done], role="bank")
    def pay(order: str = take(orders), cents: int = read(price), receipt: str = free("")):
        return done(receipt)

    @net.transition(puts=[price], role="clerk")
    def reprice(old: int = take(price), new: int = free()):
        return price(new)

    if deny:
        net.transition(role="bank", name="deny")(lambda order=take(orders): None)
    return net


def of_kind(run, kind):
    return until(lambda: [each for each in run.waiting if each.kind == kind])[0]


def test_idempotent_work_whose_read_token_has_gone_is_in_doubt_and_keeps_its_key(tmp_path):
    net, latch = priced(tmp_path / "db"), Latch()
    net.driver("bank", idempotent=True)(lambda workitem: latch(workitem))
    run = net.start()
    latch.reached()
    of_kind(run, "clerk").complete({"new": 20})
    until(lambda: run.marking["price"] == (20,))
    latch.open()

    doubt = of_kind(run.wait(), "in_doubt")
    assert len(latch.calls) == 1
    doubt.resolve(retry=True)
    assert run.wait().marking["done"] == ("late",)
    assert latch.calls[0].key == latch.calls[1].key


def test_a_decision_does_not_cover_a_value_that_the_decider_was_not_shown(tmp_path):
    run = priced(tmp_path / "db", deny=True).run()
    shown = of_kind(run, "bank")
    of_kind(run, "clerk").complete({"new": 10_000})
    run.wait()

    with pytest.raises(Stale):
        shown.complete(transition="pay")
    assert of_kind(run, "bank").variables["cents"] == 10_000


def test_a_timer_cannot_take_the_tokens_of_idempotent_work_that_was_cut_off(tmp_path, monkeypatch):
    net, keys = Net("race", db=tmp_path / "db"), []
    orders, done = net.place("orders", initial=[None]), net.place("done", str)
    net.transition(puts=[done], role="bank", name="pay")(lambda order=take(orders): done("paid"))
    net.transition(puts=[done], after=timedelta(hours=1), name="expire")(lambda order=take(orders): done("expired"))

    @net.driver("bank", idempotent=True)
    async def bank(workitem):
        keys.append(workitem.key)
        if len(keys) == 1:
            await asyncio.Event().wait()

    run = net.start()
    until(lambda: keys)
    run.stop()
    assert run.status == "queued"
    now_ns = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now_ns() + 2 * 3600 * 10**9)

    assert net.resume(run.id).marking["done"] == ("paid",)
    assert keys == [keys[0]] * 2


def test_waiting_for_a_run_that_failed_in_the_background_reports_it_and_does_not_retry(tmp_path):
    calls = []

    def worker():
        calls.append(1)
        raise RuntimeError("after the effect")

    run = jobs(tmp_path / "db", worker, idempotent=True).start()
    until(lambda: run.status == "failed")

    assert (run.wait().status, len(calls)) == ("failed", 1)
    assert (run.wait().status, len(calls)) == ("failed", 2)


def test_a_driver_can_say_that_it_does_not_know_what_it_did(tmp_path):
    def worker():
        raise InDoubt("The line went dead.")

    (doubt,) = jobs(tmp_path / "db", worker, retries=3).run().waiting
    assert (doubt.kind, doubt.reason) == ("in_doubt", f"The line went dead. {IF_HARMLESS}")


def test_a_driver_that_stops_early_as_asked_has_not_finished(tmp_path):
    def worker(workitem):
        workitem.cancelled.wait(60)
        workitem.raise_if_cancelled()
        return "done"

    run = jobs(tmp_path / "db", worker, timeout_seconds=0.05).run()
    assert ([each.kind for each in run.waiting], run.marking["done"]) == (["in_doubt"], ())


def test_runs_of_one_id_in_two_stores_share_no_key_and_no_workitem(tmp_path):
    seen = []
    for job in "ab":
        jobs(tmp_path / job, lambda workitem: seen.extend([workitem.id, workitem.key]) or "", todo=[job]).run(id="one")
    assert len(set(seen)) == 4


@pytest.mark.parametrize("read_only", [True, False])
def test_stop_when_cancels_work_and_leaves_its_tokens_to_the_net_unless_they_are_in_doubt(tmp_path, read_only):
    net = Net("region", db=tmp_path / "db")
    todo, button, stopped = net.place("todo", initial=[None]), net.place("button", initial=[None]), net.place("stopped")
    net.transition(role="worker", stop_when=stopped, name="work")(lambda job=take(todo): None)
    net.transition(puts=[stopped], role="boss", name="press")(lambda it=take(button): stopped(None))
    net.transition(name="clear")(lambda job=take(todo), asked=take(stopped): None)

    @net.driver("worker", read_only=read_only)
    async def worker():
        await asyncio.Event().wait()

    run = net.start()
    of_kind(run, "boss").complete()
    if not read_only:
        of_kind(run.wait(), "in_doubt").resolve(fail=True)

    assert run.wait().status == "finished"
    assert [entry.transition for entry in run.history() if entry.kind == "fired"] == ["press", "clear"]


def test_a_body_that_exits_fails_its_run_and_no_other(tmp_path):
    net = Net("exits", db=tmp_path / "db")
    given = net.place("given", initial=[None])
    net.transition(name="leave")(lambda it=take(given): sys.exit(3))

    assert "SystemExit" in net.run().reason
    assert jobs(tmp_path / "db", lambda: "fine").run().status == "finished"


def test_a_decision_in_the_wrong_format_is_refused_when_it_is_posted(tmp_path):
    net = Net("dated", db=tmp_path / "db")
    asked = net.place("asked", initial=[None])

    @net.transition(role="planner")
    def plan(it: None = take(asked), day: date = free()):
        return None

    run = net.run()
    with pytest.raises(BadInput, match="day"):
        run.waiting[0].complete({"day": "tomorrow"})
    run.waiting[0].complete({"day": "2030-01-02"})
    assert run.wait().status == "finished"


def test_an_id_in_use_with_other_labels_is_an_error(tmp_path):
    jobs(tmp_path / "db").run(id="one", labels={"tenant": "a"})
    with pytest.raises(BadInput, match="labels"):
        jobs(tmp_path / "db").run(id="one", labels={"tenant": "b"})
    with pytest.raises(BadInput, match="no options"):
        connect("sqlite:///x.db?mode=ro")
