import asyncio
import json
import sqlite3
import threading
from contextlib import closing

import pytest

from enactor import Agent, Image, ModelError, Reply, Scripted, call, connect, tool
from enactor.drivers.agent.compaction import SUMMARISER
from enactor.nets.agent.messages import Usage
from tests.support.agents import firings, results, said
from tests.support.staging import die


class Windowed(Scripted):
    """Calls `fetch` so many times. Like Ollama it takes any length, unless `strict`; it notes the longest."""

    def __init__(self, turns, window, *, tells, strict=False):
        super().__init__(self._next_step)
        self._turns, self._window, self._tells, self._strict, self.longest = turns, window, tells, strict, 0

    async def context_tokens(self):
        return self._window if self._tells else None

    def _next_step(self, dialog):
        tokens = sum(len(message.model_dump_json()) for message in dialog) // 4
        if self._strict and tokens > self._window:
            return ModelError("overflow", "Too long.")
        self.longest = max(self.longest, tokens)
        if self.requests[-1].system == SUMMARISER:
            return Reply("Pages were fetched.", usage=Usage(input_tokens=tokens, output_tokens=5))
        self._turns -= 1
        return call("fetch", page=self._turns) if self._turns >= 0 else "Done."


@tool(read_only=True)
def fetch(page: int) -> str:
    return f"{page:06}," * 6000


def stored_chars():
    with closing(sqlite3.connect(connect().path)) as store:
        return store.execute("SELECT sum(length(body) + coalesce(length(payload), 0)) FROM events").fetchone()[0]


@pytest.mark.parametrize("tells", [True, False], ids=["window known", "after an overflow error"])
def test_repeated_long_results_are_compacted_between_turns_and_the_log_keeps_everything(tells):
    script = Windowed(20, 65_536, tells=tells, strict=not tells)
    run = Agent(script, tools=[fetch]).run("Fetch all the pages")

    assert run.answer == "Done."
    assert script.longest <= 65_536
    steps = [each for each in firings(run) if each != "move_window"]
    assert {steps[index - 1] for index, each in enumerate(steps) if each == "compact"} == {"merge_result"}
    assert [len(result.text) for result in results(run)] == [42_000] * 20
    assert stored_chars() < 1.1 * 20 * 42_000
    opening = script.requests[-1].dialog[0].text
    assert "Pages were fetched." in opening and "Fetch all the pages" in opening
    assert run.usage["scripted:model"].output_tokens == 5 * steps.count("compact")


def test_a_single_result_larger_than_the_window_is_summarised_too():
    script = Windowed(2, 2048, tells=True, strict=True)
    assert Agent(script, tools=[fetch]).run("Go").answer == "Done."


def test_the_servers_own_count_is_trusted_over_the_estimate():
    script = Scripted([Reply(calls=[call("len")], usage=Usage(input_tokens=950)), "Summary.", "Done."])
    script.context_tokens = Windowed(0, 1000, tells=True).context_tokens

    assert "compact" in firings(Agent(script).run("Go"))


def test_a_prompt_that_does_not_fit_is_a_clear_failure():
    run = Agent(Windowed(0, 100, tells=False, strict=True)).run("word " * 1000)
    assert (run.status, run.reason, firings(run)) == ("failed", "Too long.", [])


def test_a_huge_dialog_takes_a_hundred_more_calls_and_the_store_grows_by_what_was_added():
    @tool(read_only=True)
    def tick() -> str:
        return "tock"

    script = Scripted(lambda dialog: "Read." if len(dialog) in (1, 203) else call("tick"))
    run = Agent(script, tools=[tick], conversation=True, max_steps=200).run("word " * 200_000)
    before = stored_chars()

    assert len(results(run.send("Go on").wait())) == 100
    assert stored_chars() - before < 100 * 1500


def steer_and_die_while_compacting(applied):
    async def script(dialog):
        if "write the summary" in dialog[-1].text:
            await asyncio.to_thread(agent.get("run").steer, "Steered")
            if applied:
                threading.Thread(target=lambda: injected.wait() and die()).start()
                await asyncio.Event().wait()
            die()
        if dialog[-1].text == "Steered":
            await asyncio.Event().wait()
        return call("nothing") if len(dialog) == 1 else ModelError("overflow", "Too long.")

    agent, injected = Agent(Scripted(script)), threading.Event()
    agent.on("fired")(lambda entry: entry.transition == "inject_steering" and injected.set())
    agent.run("Go", id="run")


@pytest.mark.parametrize("applied", [False, True])
def test_steering_that_arrives_during_compaction_is_delivered_once_after_a_kill(processes, applied):
    processes.run_to_death(steer_and_die_while_compacting, applied)

    script = Scripted([ModelError("overflow", "Too long."), "Summary.", "Done."])
    run = Agent(script).resume("run")

    assert (run.answer, said(run.dialog), firings(run).count("compact")) == ("Done.", ["Go", "Steered"], 1)
    assert json.dumps([message.text for message in script.requests[-1].dialog]).count("Steered") == 1


def chatting(summary="A summary."):
    script = Scripted(lambda dialog: summary if "write the summary" in dialog[-1].text else "Yes.", context_tokens=2000)
    return script, Agent(script, conversation=True)


def test_a_message_that_cannot_fit_is_not_sent_and_fails_only_its_own_turn():
    script, agent = chatting()
    run = agent.run("word " * 10_000)
    assert (run.status, script.requests) == ("idle", [])
    assert "context window" in run.reason

    assert run.send("Never mind").wait().answer == "Yes."


def test_a_summary_that_runs_on_is_cut_to_fit():
    run = chatting("and so on " * 5000)[1].run("Hi")
    for _ in range(6):
        assert run.send("word " * 400).wait().status == "idle"
    assert "compact" in firings(run)


def test_the_newest_result_is_shown_cut_rather_than_summarised_unseen():
    script = Windowed(1, 4096, tells=True, strict=True)
    Agent(script, tools=[fetch]).run("Go")

    (shown,) = script.requests[-1].dialog[-1].results
    assert shown.text.startswith("000000,") and "Ask for less" in shown.text


@pytest.mark.parametrize("words", [500, 4000])
def test_the_latest_message_stays_whole_with_its_image(words):
    text, image = " ".join(f"w{n:03}" for n in range(words)), Image(media_type="image/png", data="aGk=")
    script = Windowed(4, 10_000, tells=True, strict=True)
    run = Agent(script, tools=[fetch]).run([text, image])

    assert run.answer == "Done." and "compact" in firings(run)
    for request in script.requests:
        assert request.system == SUMMARISER or (text in request.dialog[0].text and image in request.dialog[0].parts)


def test_a_complaint_about_an_answer_does_not_take_the_place_of_the_prompt():
    steps = iter(["no", call("fetch", page=1), call("fetch", page=2), '{"value": 1}'])
    script = Scripted(
        lambda dialog: "A summary." if "write the summary" in dialog[-1].text else next(steps), context_tokens=4000
    )
    assert Agent(script, tools=[fetch], output=int).run("Count the pages").answer == 1
    assert "Count the pages" in script.requests[-1].dialog[0].text
