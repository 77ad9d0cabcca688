import pytest

from enactor import Agent, BadInput, Reply, Scripted, Stale, call
from tests.support.agents import Shop, firings, results, said

FIND = call("find_order", order="17")
REFUND = call("refund", order="17", cents=500)


def test_plan_fires_in_the_documented_order():
    shop, script = Shop(), Scripted([FIND, FIND, REFUND, "Done."])
    run = Agent(script, tools=shop.tools, net="plan").enqueue("Go").steer("Be careful")
    for ran in range(3):
        (review,) = run.wait().waiting
        assert (review.kind, firings(run).count("run_tool")) == ("plan", ran)
        review.approve()

    assert run.wait().answer == "Done."
    turn = ["propose_call", "approve_proposal", "run_tool", "merge_result"]
    assert firings(run) == ["append_steering", "inject_steering", *turn * 3, "think_answer"]
    assert said(script.requests[0].dialog) == ["Go", "Be careful"]
    assert shop.refunds == [("17", 500)]


@pytest.mark.parametrize(("verb", "transition"), [("deny", "reject_proposal"), ("override", "manual_input")])
def test_a_plan_that_is_turned_down_has_a_result_for_each_call_and_then_the_note(verb, transition):
    shop = Shop()
    run = Agent(Scripted([Reply("I will pay.", calls=[FIND, REFUND]), "Fine."]), tools=shop.tools, net="plan").run("Go")
    (review,) = run.waiting
    assert [each.name for each in review.calls] == ["find_order", "refund"]
    assert review.variables["proposal"]["text"] == "I will pay."

    getattr(review, verb)("Ask first")
    with pytest.raises(Stale):
        review.approve()

    assert firings(run.wait()) == ["propose_call", transition, "think_answer"]
    assert [message.role for message in run.dialog] == ["user", "assistant", "tool", "user", "assistant"]
    assert [result.is_error for result in results(run)] == [True, True]
    assert (said(run.dialog)[-1], shop.refunds) == ("Ask first", [])


def test_a_plan_of_one_call_can_be_edited_and_the_model_is_told():
    shop = Shop()
    run = Agent(Scripted([REFUND, [FIND, REFUND]]), tools=shop.tools, net="plan").run("Go")
    run.waiting[0].approve(arguments={"order": "17", "cents": 1})

    assert "edited" in results(run.wait())[0].text
    assert shop.refunds == [("17", 1)]
    with pytest.raises(BadInput, match="several calls"):
        run.waiting[0].approve(arguments={"order": "18"})


def test_review_gate_and_steering_combine():
    shop = Shop()
    run = Agent(Scripted([[FIND, REFUND], "Done."]), tools=shop.tools, net="plan+gate").run("Go")
    run.steer("Hurry").waiting[0].approve()

    (approval,) = run.wait().waiting
    assert (approval.kind, approval.call.name, shop.refunds) == ("approval", "refund", [])
    approval.approve()

    assert [message.role for message in run.wait().dialog] == ["user", "assistant", "tool", "user", "assistant"]
    assert shop.refunds == [("17", 500)]
