"""Replies that end too soon, and replies that never end."""

import itertools
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from enactor import Agent, Reply, Scripted, call, model
from enactor.drivers.agent import budget
from tests.support import Answer
from tests.support.cli import enactor

CUT = Answer("The total is 12", finish="length")


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic", "google"])
def test_a_cut_answer_pauses_the_run_and_stays_on_record(replying, provider):
    run = Agent(replying(CUT, "The total is 1200.", spec=f"{provider}:m")).run("Add up")
    assert (run.status, run.answer) == ("paused", None) and "max_output_tokens" in run.reason
    (late,) = run.history(kind="late")
    assert late.details["free"]["answer"]["parts"][0]["text"] == CUT.text
    assert run.usage[f"{provider}:m"].output_tokens == 5

    assert run.wait().answer == "The total is 1200." and run.replay().ok and run.audit().ok


def test_a_cut_answer_is_not_given_even_if_it_is_of_the_type_wanted(replying):
    assert Agent(replying(Answer('{"value": 12}', finish="length")), output=int).run("Add up").answer is None


def test_a_parent_is_not_given_a_cut_answer(replying):
    clerk = Agent(replying(CUT, "1200")).as_tool("clerk", "Adds.")
    script = Scripted(lambda dialog: dialog[-1].results[0].text if dialog[-1].results else call("clerk", task="Add"))
    run = Agent(script, tools=[clerk]).run("Go")
    assert run.status == "paused" and "max_output_tokens" in run.reason
    assert run.wait().answer == "1200"


def test_in_a_conversation_the_turn_fails_and_the_rest_can_be_asked_for(serve):
    server = serve(CUT, "00.")
    chat = Agent(model("openai:m", base_url=server.base_url), conversation=True).run("Add up", id="chat")
    assert (chat.status, chat.answer, chat.dialog[-1].text) == ("idle", None, CUT.text)
    shown = enactor("show", "chat", "--json").json
    assert shown["answer"] is None and "max_output_tokens" in shown["reason"]

    assert chat.send("Go on").wait().answer == "00."
    assert [message.text for message in server.requests[-1].body.dialog] == ["Add up", CUT.text, "Go on"]


def test_the_command_line_gives_no_cut_answer(serve):
    result = enactor("run", "Add up", "--model", "openai:m", "--base-url", serve(CUT).base_url, "--json")
    assert (result.code, result.json["answer"]) == (3, None) and "max_output_tokens" in result.json["reason"]


def test_a_cut_summary_never_replaces_the_dialog(replying):
    chat = Agent(replying("Yes. " * 700, CUT, context_tokens=1000), conversation=True).run("Hi").send("More").wait()
    assert chat.answer is None and "summary" in chat.reason and "max_output_tokens" in chat.reason
    assert not list(chat.history(transition="compact"))


def data(chunk):
    return f"data: {json.dumps(chunk)}\n\n"


def delta(**fields):
    return data({"choices": [{"delta": fields}]})


STREAMS = {
    "text": ("openai", lambda n: delta(content="again ")),
    "reasoning": ("openai", lambda n: delta(reasoning="hmm ")),
    "refusal": ("openai", lambda n: delta(refusal="no ")),
    "arguments": ("openai", lambda n: delta(tool_calls=[{"index": 0, "function": {"arguments": "x" * 100}}])),
    "calls": ("openai", lambda n: delta(tool_calls=[{"index": n, "id": f"c{n}", "function": {"name": "f"}}])),
    "pings": ("anthropic", lambda n: "event: ping\ndata: {}\n\n"),
    "blocks": ("anthropic", lambda n: data({"type": "content_block_start", "content_block": {"type": "text"}})),
    "items": ("openai-responses", lambda n: data({"type": "response.output_item.done", "item": {"type": "message"}})),
    "parts": ("google", lambda n: data({"candidates": [{"content": {"parts": [{"functionCall": {"name": "f"}}]}}]})),
}
EVENTLESS = {
    "one line": ("openai", lambda n: "x" * 1000),
    "one event": ("openai", lambda n: f"data: {'x' * 100}\n"),
    "bare lines": ("openai", lambda n: f"{'x' * 100}\n"),
}


@pytest.fixture
def endless():
    """A model whose server writes `piece(0)`, `piece(1)` and so on, until the client leaves."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                for n in itertools.count():
                    self.wfile.write(server.piece(n).encode())

    def start(provider, piece):
        server.piece = piece
        return model(f"{provider}:m", base_url=f"http://127.0.0.1:{server.server_port}")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield start
        server.shutdown()


@pytest.mark.parametrize("stream", STREAMS)
def test_a_token_budget_stops_a_reply_whatever_it_holds(endless, stream):
    run = Agent(endless(*STREAMS[stream]), max_tokens=100).run("Go")
    assert run.status == "paused" and "higher max_tokens" in run.reason
    assert sum(each.output_tokens for each in run.usage.values()) > 100


def test_a_time_budget_stops_a_reply_of_nothing_but_comments(endless):
    run = Agent(endless("openai", lambda n: ": wait\n\n"), max_seconds=0.3).run("Go")
    assert run.status == "paused" and "higher max_seconds" in run.reason


def test_budgets_hold_for_any_model():
    class Rambler(Scripted):
        async def reply(self, request, preview):
            while True:
                await super().reply(request, preview)
                await Scripted([Reply("Wait.", delay_seconds=0.001)]).reply(request, preview)

    run = Agent(Rambler(lambda dialog: "and so on"), max_tokens=10).run("Go")
    assert run.status == "paused" and "and so on" in str(next(iter(run.history(kind="late"))).details)


@pytest.mark.parametrize("stream", ["text", "calls", *EVENTLESS])
def test_with_no_budget_a_reply_still_has_a_limit(endless, stream, monkeypatch):
    monkeypatch.setattr(budget, "MAX_REPLY_TOKENS", 1000)
    run = Agent(endless(*(STREAMS | EVENTLESS)[stream])).run("Go")
    assert run.status == "paused" and ("4 MiB" if stream in EVENTLESS else "1,000 tokens") in run.reason


def test_a_reply_that_takes_too_long_fails_only_its_turn(monkeypatch):
    chat = Agent(Scripted(["Hello.", Reply("Late.", delay_seconds=600), "Yes."]), conversation=True).run("Hi")
    with monkeypatch.context() as patch:
        patch.setattr(budget, "MAX_REPLY_SECONDS", 0.05)
        assert chat.send("Think").wait().answer is None and "max_seconds" in chat.reason
    assert chat.send("There?").wait().answer == "Yes."


def test_a_new_message_ends_a_turn_that_has_spent_its_budget():
    script = Scripted(lambda dialog: "Yes." if dialog[-1].text == "There?" else call("again"))
    chat = Agent(script, conversation=True, max_steps=2).run("Go")
    assert chat.status == "paused"
    assert chat.send("There?").wait().answer == "Yes."
