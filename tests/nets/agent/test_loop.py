import asyncio
import threading

import pytest

from enactor import Agent, BadInput, Image, ModelError, Refused, Scripted, ToolContext, call, model, tool
from tests.support.agents import Shop, firings, results
from tests.support.servers.openai_server import Answer, OpenAIServer, ToolCall, rate_limited

FIND = call("find_order", order="17")
REFUND = call("refund", order="17", cents=500)


def test_react_fires_in_the_documented_order():
    shop = Shop()
    run = Agent(Scripted([FIND, FIND, REFUND, "Done."]), tools=shop.tools, net="react", allow_risky=True).run("Go")

    assert firings(run) == ["think_tool", "run_tool", "merge_result"] * 3 + ["think_answer"]
    assert (run.status, run.answer, shop.refunds) == ("finished", "Done.", [("17", 500)])


def test_a_net_without_a_gate_refuses_risky_tools_unless_waived_on_the_record():
    with pytest.raises(BadInput, match="no gate for refund"):
        Agent(Scripted([]), tools=Shop().tools, net="react")

    run = Agent(Scripted(["Hi."]), tools=Shop().tools, net="react", allow_risky=True).run("Go")
    assert next(run.history()).details["settings"]["agent"]["allow_risky"] is True


def test_calls_run_in_parallel_and_their_results_arrive_in_call_order():
    second_done = threading.Event()

    def step(name: str) -> str:
        if name == "first":
            assert second_done.wait(30)
        return name

    agent = Agent(Scripted([[call("step", name="first"), call("step", name="second")], "Done."]), tools=[step])
    agent.on("fired")(lambda entry: entry.details.get("free") == {"result": "second"} and second_done.set())
    run = agent.run("Go")

    assert [result.text for result in results(run)] == ["first", "second"]
    assert firings(run) == ["think_tool", "run_safe", "run_safe", "merge_result", "think_answer"]


def test_two_identical_calls_each_run_with_a_key_of_their_own():
    def whoami(context: ToolContext) -> str:
        return context.key

    run = Agent(Scripted([[call("whoami"), call("whoami")], "Done."]), tools=[whoami]).run("Go")

    assert len({result.text for result in results(run)}) == 2


def test_a_tool_that_cannot_give_a_result_gives_the_model_an_error():
    def broken() -> str:
        raise KeyError("gone")

    @tool(read_only=True, timeout_seconds=0.05)
    async def slow() -> str:
        await asyncio.Event().wait()

    calls = [call("broken"), call("slow"), call("nothing"), call("find_order", order=[])]
    run = Agent(Scripted([calls, "Sorry."]), tools=[broken, slow, Shop().find_order]).run("Go")

    assert run.answer == "Sorry."
    assert all(result.is_error for result in results(run))
    for result, cause in zip(results(run), ["gone", "timed out", "no tool 'nothing'", "order"], strict=True):
        assert cause in result.text


def test_images_pass_through_prompts_and_results():
    picture = Image(media_type="image/png", data="aGk=")

    def look() -> Image:
        return picture

    script = Scripted([call("look"), "A cat."])
    Agent(script, tools=[look]).run(["What is this?", picture])

    prompt, _, seen = script.requests[-1].dialog
    assert prompt.parts[1] == seen.results[0].content[0] == picture


def test_the_step_limit_is_a_pause_that_a_higher_limit_lifts():
    script = Scripted(lambda dialog: FIND if len(dialog) < 8 else "Done.")
    run = Agent(script, tools=Shop().tools, max_steps=2).run("Go")
    assert (run.status, len(script.requests)) == ("paused", 2)
    assert "2 steps" in run.reason

    assert run.wait().status == "paused"
    assert Agent(script, tools=Shop().tools, max_steps=5).resume(run.id).answer == "Done."


def test_a_conversation_rests_between_turns_and_counts_steps_afresh():
    script = Scripted([FIND, "One.", FIND, "Two."])
    run = Agent(script, tools=Shop().tools, conversation=True, max_steps=2).run("First")
    assert (run.status, run.answer, run.waiting) == ("idle", "One.", [])

    assert run.send("Second").wait().answer == "Two."
    assert [message.text for message in run.dialog if message.role == "user"] == ["First", "Second"]


def test_a_one_shot_run_takes_no_further_message():
    run = Agent(Scripted(["Done."])).run("Go")
    with pytest.raises(Refused, match="finished"):
        run.send("More")


def test_a_call_cut_off_in_its_arguments_does_not_run_and_is_not_sent_back_broken():
    shop = Shop()
    cut = Answer(calls=[ToolCall("refund", '{"order": "17", "ce')], finish="length")
    with OpenAIServer([cut, "Sorry."]) as server:
        run = Agent(model("openai:m", base_url=server.base_url), tools=shop.tools).run("Go")

    assert (run.answer, shop.refunds, server.rejections) == ("Sorry.", [], [])
    assert results(run)[0].is_error


def test_a_stream_that_ends_without_a_finish_reason_is_retried_not_taken_for_an_answer():
    with OpenAIServer([Answer("Half an ans", finish=None, ending="close"), rate_limited(0), "Whole."]) as server:
        run = Agent(model("openai:m", base_url=server.base_url)).run("Go")

    assert [message.text for message in run.dialog] == ["Go", "Whole."]
    assert [entry.kind for entry in run.history()].count("released") == 2


def test_a_model_that_keeps_failing_fails_the_run_until_it_is_resumed():
    busy = ModelError("rate_limit", "Too many requests.", retryable=True, retry_after_seconds=0)
    script = Scripted([busy, busy, "Done."])
    run = Agent(script, retries=1).run("Go")
    assert (run.status, run.reason, run.answer) == ("failed", "Too many requests.", None)

    assert run.wait().answer == "Done."


def test_a_fault_that_no_retry_cures_is_not_retried():
    script = Scripted([ModelError("auth", "Bad key."), "Never."])
    assert Agent(script).run("Go").status == "failed"
    assert len(script.requests) == 1
