"""Responses recorded from Ollama and llama.cpp, served again over HTTP."""

from pathlib import Path

import pytest

from enactor.nets.agent.messages import Usage
from tests.support.dialogs import ask, error_from
from tests.support.servers.openai_server import Raw

SAMPLES = Path(__file__).resolve().parents[5] / "shared" / "wire"

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason=f"put the recorded responses in {SAMPLES} to run these")

SUNNY, PARIS = "Paris is currently 18 degrees and sunny.", {"city": "Paris"}

# Text, the call's arguments, whether the reply was cut short, and input, output and cached tokens.
REPLIES = {
    "llamacpp-answer-after-tool.sse": (SUNNY, None, False, (331, 11, 305)),
    "llamacpp-length-mid-tool-call.json": ("", {}, True, (277, 21, 276)),
    "llamacpp-length-mid-tool-call.sse": ("", {}, True, (277, 21, 276)),
    "llamacpp-tool-call.json": ("", PARIS, False, (277, 29, 276)),
    "llamacpp-tool-call.sse": ("", PARIS, False, (277, 29, 276)),
    "ollama-answer-after-tool.sse": (SUNNY, None, False, (335, 11, 0)),
    "ollama-context-overflow-silently-truncated-200.json": ("```\n\n", None, True, (2048, 3, 0)),
    "ollama-tool-call.json": ("", PARIS, False, (279, 29, 0)),
    "ollama-tool-call.sse": ("", PARIS, False, (279, 29, 0)),
    "llamacpp-anthropic-tool-use.json": ("", PARIS, False, (277, 29, 276)),
    "llamacpp-anthropic-tool-use.sse": ("", PARIS, False, (277, 29, 276)),
    "ollama-anthropic-tool-use.json": ("", PARIS, False, (279, 29, 0)),
    "ollama-anthropic-tool-use.sse": ("", PARIS, False, (279, 29, 0)),
}

# The status it came with, the fault, and whether to retry.
ERRORS = {
    "llamacpp-broken-arguments-in-history-500.json": (500, "rejected", False),
    "llamacpp-context-overflow-400.json": (400, "overflow", False),
    "ollama-broken-arguments-in-history-400.json": (400, "rejected", False),
    "ollama-length-mid-tool-call.json": (200, "empty", False),
    "ollama-length-mid-tool-call.sse": (200, "empty", False),
    "ollama-runner-died-mid-stream.sse": (200, "broken", True),
}


def recorded(name, status=200):
    body = (SAMPLES / name).read_bytes()
    kind = "text/event-stream" if name.endswith(".sse") else "application/json"
    return Raw([body[start : start + 37] for start in range(0, len(body), 37)], status, {"Content-Type": kind})


def test_every_sample_has_an_expectation():
    assert {path.name for path in SAMPLES.iterdir()} == {*REPLIES, *ERRORS}


@pytest.mark.parametrize("name", REPLIES)
async def test_a_recorded_reply_is_understood(replying, name):
    text, arguments, cut, (input_tokens, output_tokens, cached_tokens) = REPLIES[name]
    reply = await ask(replying(recorded(name), spec="anthropic:m" if "anthropic" in name else "openai:m"))
    assert (reply.text, reply.partial) == (text, cut)
    calls = [(call.name, call.arguments, bool(call.problem)) for call in reply.calls]
    assert calls == ([] if arguments is None else [("get_weather", arguments, cut)])
    assert reply.usage == Usage(input_tokens=input_tokens, output_tokens=output_tokens, cached_tokens=cached_tokens)


@pytest.mark.parametrize("name", ERRORS)
async def test_a_recorded_failure_is_classified(replying, name):
    status, fault, retryable = ERRORS[name]
    error = await error_from(replying(recorded(name, status)))
    assert (error.fault, error.retryable) == (fault, retryable)


async def test_a_recorded_overflow_reveals_the_window(replying):
    chat = replying(recorded("llamacpp-context-overflow-400.json", 400))
    await error_from(chat)
    assert await chat.context_tokens() == 2048
