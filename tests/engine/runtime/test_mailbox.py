"""Deciding from outside: whoever is told yes wins, and everyone else is told why not."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from enactor import Agent, BadInput, Net, Scripted, Stale, call, connect, free, read, take, tool
from enactor.engine.control import mailbox
from enactor.run import handle_of
from tests.support.samples.jobs import Lowercase, done, entries, jobs, kinds, offer, request
from tests.support.sizes import thorough
from tests.support.staging import before_commit, has, until

HOUR = timedelta(hours=1)


def _decide(number, barrier, path, workitem, tally):
    waiting = connect(path).workitem(workitem)
    barrier.wait()
    try:
        waiting.complete({"result": f"rival-{number}"}, by=f"rival-{number}")
        tally.add(f"won rival-{number}")
    except Stale as refusal:
        tally.add(refusal)


def assert_one_winner(run, tally, rivals):
    (winner,) = [line.removeprefix("won ") for line in tally.lines() if line.startswith("won")]
    assert sum(f"decided by {winner} " in line for line in tally.lines()) == rivals - 1
    assert (done(run.wait()), [entry.actor for entry in entries(run, "fired")]) == ([winner], [winner])


@pytest.mark.parametrize("live", [False, True])
def test_of_rival_threads_one_wins_and_the_rest_are_told_who(db, path, tally, live):
    run, barrier = jobs(db).start(stay=live).wait(), threading.Barrier(8)
    workitem = run.waiting[0].workitem
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: _decide(number, barrier, path, workitem, tally), range(8)))
    assert_one_winner(run, tally, 8)


@pytest.mark.parametrize("live", [True, *thorough(False)])
def test_of_rival_processes_one_wins_and_the_rest_are_told_who(db, path, tally, processes, live):
    run = jobs(db).start(stay=live).wait()
    processes.together(4, _decide, path, run.waiting[0].workitem, tally)
    until(lambda: run.status == ("finished" if live else "queued"))
    assert_one_winner(run, tally, 4)


def test_rivals_of_different_roles_are_told_apart_with_no_owner_running(db):
    run = request(db).run()
    manager, clerk = offer(run, "manager"), offer(run, "clerk")
    clerk.complete({"how": "settled"}, by="cal")
    with pytest.raises(Stale, match="cal decided first"):
        manager.approve()
    assert done(run.wait()) == ["settled"]


def test_a_decision_sent_twice_is_refused_before_and_after_it_is_applied(db):
    run = request(db).run()
    approval = offer(run, "manager")
    approval.approve(by="ann")
    for _ in range(2):
        with pytest.raises(Stale, match="decided by ann"):
            approval.approve(by="ann")
        run.wait()
    assert done(run) == ["approved"]


def test_ids_survive_a_restart_and_never_come_back_in_a_later_round(db):
    def build():
        net = Net("rounds", db=db)
        turn = net.place("turn", initial=[None])
        net.transition(puts=[turn], role="player", name="move")(lambda _=take(turn): turn(None))
        return net

    run, past = build().run(), []
    for _ in range(4):
        (current,) = run.waiting
        assert build().resume(run.id).waiting[0].workitem == current.workitem
        for earlier in past:
            with pytest.raises(Stale):
                earlier.complete()
        current.complete()
        past.append(current)
        run.wait()
    assert len({each.workitem for each in past}) == len(entries(run, "fired")) == 4


def test_a_deadline_that_passes_while_nothing_runs_refuses_late_decisions_and_fires_once(db, skip):
    run = request(db, expires=HOUR).run()
    approval = offer(run, "manager")
    assert approval.deadline == entries(run, "created")[0].at + HOUR
    skip(HOUR)
    for _ in range(2):
        with pytest.raises(Stale, match="deadline passed"):
            approval.approve()
        run.wait()
    assert (done(run), len(entries(run, "fired"))) == (["expired"], 1)


def test_a_decision_made_in_time_beats_the_timer_however_late_it_is_applied(db, skip):
    run = request(db, expires=HOUR).run()
    offer(run, "manager").approve()
    skip(2 * HOUR)
    assert done(run.wait()) == ["approved"]


def test_a_decision_beats_a_timer_that_has_fired_but_is_not_yet_committed(db, skip):
    run = request(db, expires=HOUR).run()
    approval = offer(run, "manager")
    before_commit(db, has("fired"), lambda: (skip(-HOUR), approval.approve(), skip(HOUR)))
    skip(HOUR)
    assert done(run.wait()) == ["approved"]


def test_a_decision_beats_an_end_that_is_not_yet_committed_and_the_drivers_result_is_kept(db, latch):
    net = jobs(db, latch)
    asked, agreed = net.place("asked", initial=[None]), net.place("agreed")
    net.transition(puts=[agreed], role="manager", name="approve")(lambda _=take(asked): agreed(None))
    net.ends_when(net.places["done"])
    run = net.start()
    before_commit(db, has("ended"), offer(run, "manager").approve)
    latch.open()
    assert [entry.transition for entry in entries(run.wait(), "fired")] == ["approve", "work"]
    assert (run.status, len(latch.calls)) == ("finished", 1)


def test_a_decision_beats_a_driver_that_is_about_to_start(db):
    run, calls = request(db).run(), []
    before_commit(db, has("started"), offer(run, "manager").approve)
    resumed = request(db).resume(run.id, drivers={"clerk": lambda: calls.append("ran") or "settled"})
    assert (done(resumed), calls) == (["approved"], [])


def test_a_decision_beats_a_step_that_would_take_its_option_away(db, skip):
    net = Net("budget", db=db)
    asked, budget = net.place("asked", initial=[None]), net.place("budget", initial=[None])
    out, spending = net.place("done", str), net.place("spending", initial=[None])
    net.transition(puts=[out], role="manager", name="approve")(lambda a=take(asked), b=read(budget): out("approved"))
    net.transition(puts=[out], role="manager", name="deny")(lambda a=take(asked): out("denied"))
    net.transition(role="spender", name="spend")(lambda s=take(spending), b=take(budget): None)
    run = net.run()
    before_commit(db, has("fired"), offer(run, "manager").approve)
    assert done(net.resume(run.id, drivers={"spender": lambda: None})) == ["approved"]


def test_a_decision_that_comes_as_the_owner_lets_go_is_applied_by_that_owner(db):
    run = jobs(db).run()
    waiting = run.waiting[0]
    before_commit(db, lambda batch: batch.release, lambda: waiting.complete({"result": "just in time"}))
    assert done(run.wait()) == ["just in time"]


@pytest.mark.parametrize(
    ("binding", "complaint"),
    [({}, "needs a value"), ({"result": 1}, "not of type"), ({"result": "x", "y": 1}, "no free variable 'y'")],
)
def test_a_decision_that_breaks_the_schema_is_refused_at_once_and_claims_nothing(db, binding, complaint):
    run = jobs(db).run()
    with pytest.raises(BadInput, match=complaint):
        run.waiting[0].complete(binding)
    assert (run.status, len(run.waiting)) == ("waiting", 1)


@pytest.mark.parametrize(("text", "complaint"), [("Loud", "lower case"), ("", "IndexError")])
def test_a_decision_that_only_the_colour_refuses_is_recorded_and_asked_again_with_the_reason(db, text, complaint):
    net = Net("picky", db=db)
    asked, out = net.place("asked", initial=[None]), net.place("done", str)

    @net.transition(puts=[out], role="writer")
    def write(_: None = take(asked), word: Lowercase = free()):
        return out(word)

    run = net.run()
    (first,) = run.waiting
    first.complete({"word": text}, by="ann")
    (second,) = run.wait().waiting
    assert second.workitem != first.workitem
    assert complaint in second.reason
    assert entries(run, "late")[0].details["free"] == {"word": text}
    second.complete({"word": "quiet"})
    assert done(run.wait()) == ["quiet"]


@pytest.mark.parametrize("live", [False, True])
def test_a_cancel_is_final_at_once_with_or_without_an_owner(db, live):
    run = request(db).start(stay=live).wait()
    approval = offer(run, "manager")
    db.get(run.id).cancel(by="ops")
    assert (run.status, db.inbox()) == ("cancelled", [])
    for again in (approval.approve, run.cancel):
        with pytest.raises(Stale):
            again()
    assert [entry.actor for entry in until(lambda: entries(run, "ended"))] == ["ops"]


def test_a_cancel_is_not_undone_by_an_earlier_decision_that_would_finish_the_run(db):
    run = request(db).run()
    approval = offer(run, "manager")
    before_commit(db, lambda batch: batch.release, lambda: (approval.approve(), run.cancel()))
    assert (run.wait().status, done(run), kinds(run)[-2:]) == ("cancelled", [], ["ended", "late"])


def test_no_work_starts_after_a_cancel_was_accepted(db):
    run, calls = jobs(db).run(), []
    before_commit(db, has("started"), run.cancel)
    assert (jobs(db, lambda: calls.append("ran")).resume(run.id).status, calls) == ("cancelled", [])


def test_a_risky_call_runs_only_after_its_own_approval_is_committed(db):
    seen = {}

    @tool(risky=True)
    def pay(cents: int) -> str:
        seen[cents] = [entry.actor for entry in db.get("one").history() if entry.actor in ("ann", "bob")]
        return "paid"

    run = Agent(Scripted([[call("pay", cents=1), call("pay", cents=2)], "Done."]), tools=[pay], db=db).run(
        "Go", id="one"
    )
    first, second = run.waiting
    second.approve(by="ann")
    assert run.wait().status == "waiting"
    first.deny(by="bob")
    assert (run.wait().answer, seen) == ("Done.", {2: ["ann"]})


def test_a_decision_that_is_held_by_a_failure_still_closes_its_rivals(db):
    net = request(db)
    chore = net.place("chore", initial=[None])
    net.transition(role="cleaner", name="clean")(lambda _=take(chore): None)
    run = net.run(drivers={"cleaner": lambda: 1 / 0})
    approval, rival = offer(run, "manager"), offer(run, "clerk")
    approval.approve()
    asyncio.run(handle_of(run).run(None, stay=False, revive=False))  # A runner that leaves the failure as it is.
    assert (run.status, len(entries(run, "held"))) == ("failed", 1)
    with pytest.raises(Stale, match="withdrawn"):
        rival.complete({"how": "settled"})
    assert done(net.resume(run.id, drivers={"cleaner": lambda: None})) == ["approved"]


def test_a_timely_decision_from_a_machine_whose_clock_is_fast_is_not_recorded_as_late(db, monkeypatch):
    run = request(db, expires=HOUR).run()
    tomorrow_ms = mailbox.now_ms() + 24 * 3600 * 1000
    with monkeypatch.context() as patch:
        patch.setattr(mailbox, "now_ms", lambda: tomorrow_ms)
        offer(run, "manager").approve()
    assert done(run.wait()) == ["approved"]
    assert run.replay().divergence is None
