import time
from datetime import UTC, datetime, timedelta

import pytest

from enactor import Agent, BadInput, Scripted, Stale, ToolError, call, connect, tool
from tests.support.agents import Shop, firings, results

FIND = call("find_order", order="17")
REFUND = call("refund", order="17", cents=500)


def test_gate_fires_in_the_documented_order():
    shop = Shop()
    run = Agent(Scripted([FIND, FIND, REFUND, "Done."]), tools=shop.tools).run("Go")
    before = ["think_tool", "run_safe", "merge_result"] * 2 + ["think_tool"]
    assert (run.status, firings(run), shop.refunds) == ("waiting", before, [])

    (waiting,) = run.waiting
    assert (waiting.kind, waiting.call.name, waiting.call.arguments) == ("approval", "refund", REFUND.arguments)
    waiting.approve(by="ops")
    assert shop.refunds == []

    assert run.wait().answer == "Done."
    assert firings(run) == [*before, "approve", "run_risky", "merge_result", "think_answer"]
    assert shop.refunds == [("17", 500)]
    assert [entry.actor for entry in run.history() if entry.transition == "approve"] == ["ops"]


def test_each_risky_call_of_one_reply_gets_its_own_answer():
    shop, calls = Shop(), [call("refund", order=order, cents=500) for order in "abc"]
    run = Agent(Scripted([calls, "Done."]), tools=shop.tools).run("Go")
    first, second, third = run.waiting

    third.approve()
    assert run.wait().status == "waiting"
    assert shop.refunds == [("c", 500)]
    second.deny("Not that one")
    first.approve(arguments={"order": "a", "cents": 100})
    run.wait()

    edited, denied, approved = results(run)
    assert shop.refunds == [("c", 500), ("a", 100)]
    assert "edited" in edited.text and '"cents": 100' in edited.text and "refunded 100 on a" in edited.text
    assert denied.is_error and "Not that one" in denied.text
    assert approved.text == "refunded 500 on c"


def paying(paid):
    def policy(cents):
        if cents > 10_000:
            raise ToolError("Payments over 10,000 cents are forbidden.")
        return cents > 100

    @tool(risky=policy)
    def pay(cents: int) -> str:
        paid.append(cents)
        return "paid"

    return pay


def test_a_predicate_decides_which_calls_need_approval():
    paid = []
    calls = [call("pay", cents=cents) for cents in (50, 500, 50_000)]
    run = Agent(Scripted([calls]), tools=[paying(paid)]).run("Go")

    assert paid == [50]
    assert [waiting.call.arguments for waiting in run.waiting] == [{"cents": 500}]


def test_policy_is_applied_to_the_edited_call():
    paid = []
    run = Agent(Scripted([call("pay", cents=500), "Done."]), tools=[paying(paid)]).run("Go")
    run.waiting[0].approve(arguments={"cents": 50_000})

    (result,) = results(run.wait())
    assert paid == []
    assert result.is_error and "forbidden" in result.text


def test_an_edit_that_the_tool_cannot_take_is_refused_and_the_approval_stays_open():
    run = Agent(Scripted([REFUND]), tools=Shop().tools).run("Go")
    with pytest.raises(BadInput, match="cents"):
        run.waiting[0].approve(arguments={"order": "17", "cents": "all"})
    assert len(run.waiting) == 1


def test_a_call_that_has_become_risky_since_it_was_tagged_does_not_run():
    verdicts, ran = iter([False, True]), []

    @tool(risky=lambda: next(verdicts))
    def act() -> None:
        ran.append(True)

    run = Agent(Scripted([call("act"), "Done."]), tools=[act]).run("Go")
    assert ran == []
    assert "no approval" in results(run)[0].text


def test_an_approval_does_not_carry_over_to_the_same_call_in_a_later_round():
    shop = Shop()
    run = Agent(Scripted([REFUND, REFUND]), tools=shop.tools).run("Go")
    (first,) = run.waiting
    first.approve(by="ada")
    (second,) = run.wait().waiting

    assert second.workitem != first.workitem
    with pytest.raises(Stale, match="ada"):
        first.approve()
    assert len(shop.refunds) == 1


def let_pass(deadline):
    time.sleep(max(0, (deadline - datetime.now(UTC)).total_seconds()) + 0.01)


@pytest.mark.parametrize(("outcome", "refunds"), [("deny", 0), ("approve", 1)])
def test_a_deadline_that_passes_while_nothing_runs_has_its_outcome_once(outcome, refunds):
    shop, script = Shop(), Scripted([REFUND, "Done."])
    agent = Agent(script, tools=shop.tools, approval_deadline=timedelta(seconds=0.05), on_deadline=outcome)
    run = agent.run("Go")
    (waiting,) = run.waiting
    let_pass(waiting.deadline)

    with pytest.raises(Stale, match="deadline"):
        waiting.approve()
    assert agent.resume(run.id).wait().answer == "Done."
    assert firings(run).count(f"{outcome}_at_deadline") == 1
    assert len(shop.refunds) == refunds
    with pytest.raises(Stale, match="deadline"):
        connect().workitem(waiting.workitem)


def test_an_approval_given_in_time_stands_even_if_it_is_applied_after_the_deadline(monkeypatch):
    shop = Shop()
    run = Agent(Scripted([REFUND, "Done."]), tools=shop.tools, approval_deadline=timedelta(hours=1)).run("Go")
    run.waiting[0].approve()
    now_ns = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now_ns() + 2 * 3600 * 10**9)

    assert run.wait().answer == "Done."
    assert shop.refunds == [("17", 500)]
