"""A turn is interrupted at each point, and a new message follows. Scripted refuses any unanswered call."""

import threading

import pytest

from enactor import Agent, Refused, Scripted, ToolContext, call, connect, model, tool
from tests.support.agents import Gatepost, Shop, results, said
from tests.support.servers.openai_server import Answer, OpenAIServer

REFUND = call("refund", order="17", cents=500)


def goes_on(run):
    assert run.wait().status == "idle"
    assert run.send("Next").wait().answer == "Ready."
    calls = [each.id for message in run.dialog for each in message.calls]
    assert [result.call_id for result in results(run)] == calls
    return results(run)


def test_before_the_model_has_said_anything():
    run = Agent(Scripted(["Ready."]), conversation=True).enqueue("Go").interrupt()

    goes_on(run)
    assert [message.text for message in run.dialog] == ["Go", "Next", "Ready."]


def test_text_streamed_so_far_is_kept_and_marked_partial():
    with OpenAIServer([Answer("Once upon", ending="stall"), "Ready."]) as server:
        agent, heard, whole = (
            Agent(model("openai:m", base_url=server.base_url), conversation=True),
            [],
            threading.Event(),
        )
        agent.on("preview")(lambda piece: (heard.append(piece.text), "".join(heard) == "Once upon" and whole.set()))
        run = agent.start("Tell a story")
        assert whole.wait(30)
        connect().get(run.id).interrupt()

        goes_on(run)
        assert server.hung_up.wait(30)
    assert (run.dialog[1].text, run.dialog[1].partial) == ("Once upon", True)
    assert server.requests[-1].body["messages"][1]["content"] == "Once upon"


@pytest.mark.parametrize("net", ["gate", "plan", "plan+gate"])
def test_while_a_person_is_being_asked(net):
    shop = Shop()
    run = Agent(Scripted([[REFUND, REFUND], "Ready."]), tools=shop.tools, net=net, conversation=True).run("Go")
    run.interrupt()

    assert ["interrupted" in result.text for result in goes_on(run)] == [True, True]
    assert (shop.refunds, run.waiting) == ([], [])


def test_a_call_that_was_approved_but_has_not_started_does_not_start():
    shop = Shop()
    run = Agent(Scripted([REFUND, "Ready."]), tools=shop.tools, conversation=True).run("Go")
    run.waiting[0].approve()

    goes_on(run.interrupt())
    assert shop.refunds == []


def test_a_running_tool_is_stopped_and_one_that_finishes_keeps_its_result():
    post, started = Gatepost(), threading.Event()

    @tool(read_only=True)
    async def stoppable() -> None:
        await post.hold()

    def finishing(context: ToolContext) -> str:
        started.set()
        assert context.cancelled.wait(30)
        return "finished anyway"

    script = Scripted([[call("stoppable"), call("finishing")], "Ready."])
    run = Agent(script, tools=[stoppable, finishing], conversation=True).start("Go")
    post.await_arrival()
    assert started.wait(30)

    stopped, finished = goes_on(run.interrupt())
    assert stopped.is_error and "stopped part-way" in stopped.text
    assert finished.text == "finished anyway"


def test_a_tool_that_cannot_be_shown_to_have_stopped_is_in_doubt():
    started, release = threading.Event(), threading.Event()

    @tool(timeout_seconds=0.5)
    def stubborn() -> None:
        started.set()
        release.wait(30)

    run = Agent(Scripted([call("stubborn"), "Ready."]), tools=[stubborn], conversation=True).start("Go")
    assert started.wait(30)
    (doubt,) = run.interrupt().wait().waiting
    assert doubt.kind == "in_doubt"

    doubt.resolve(result="It did.")
    assert goes_on(run)[0].text == "It did."
    release.set()


def test_a_sub_agent_is_cancelled():
    shop = Shop()
    clerk = Agent(Scripted([REFUND]), tools=shop.tools).as_tool("clerk", "Does refunds.")
    run = Agent(Scripted([call("clerk", task="Refund"), "Ready."]), tools=[clerk], conversation=True).run("Go")
    child = connect().get(run.waiting[0].enactment)

    assert goes_on(run.interrupt())[0].is_error
    assert (child.status, connect().inbox(), shop.refunds) == ("cancelled", [], [])


def test_a_paused_turn_can_be_given_up_and_queued_steering_is_kept():
    script = Scripted([call("find_order", order="17"), "Ready."])
    run = Agent(script, tools=Shop().tools, conversation=True, max_steps=1).run("Go")
    assert run.status == "paused"

    goes_on(run.steer("Remember this").interrupt())
    assert said(run.dialog) == ["Go", "Remember this", "Next"]


def test_between_turns_there_is_nothing_to_interrupt():
    with pytest.raises(Refused, match="no turn"):
        Agent(Scripted(["Hello."]), conversation=True).run("Hi").interrupt()
