"""Bedrock's guardrails answer 200, with their own message where the model's would be."""

import base64
import json

import pytest

from enactor import Agent, BadInput
from enactor.drivers.models.providers.registry import model
from tests.support import Raw
from tests.support.clouds import only_loopback  # noqa: F401
from tests.support.dialogs import ask, error_from
from tests.support.servers.cloud_servers import BedrockChatServer, BedrockClaudeServer, BedrockResponsesServer, frame

CLAUDE, OSS, GPT = (
    "bedrock:us.anthropic.claude-opus-4-6-v1:0",
    "bedrock:openai.gpt-oss-120b-1:0",
    "bedrock:openai.gpt-6",
)
NAMED = {"X-Amzn-Bedrock-GuardrailIdentifier": "g1", "X-Amzn-Bedrock-GuardrailVersion": "1"}
INTERVENED = {"amazon-bedrock-guardrailAction": "INTERVENED"}
TEXT, USAGE = "Sorry, {NAME}.", {"output_tokens": 7, "completion_tokens": 7}


def traced(*actions):
    found = {"sensitiveInformationPolicy": {"piiEntities": [{"action": each} for each in actions]}}
    return INTERVENED | {"amazon-bedrock-trace": {"guardrail": {"outputs": [{"g1": found}]}}}


def frames(*events):
    payloads = ({"bytes": base64.b64encode(json.dumps(each).encode()).decode()} for each in events)
    return Raw(b"".join(frame({":message-type": "event"}, each) for each in payloads))


def events(*chunks):
    return Raw("".join(f"data: {json.dumps(each)}\n\n" for each in chunks).encode())


def whole(document):
    return Raw(json.dumps(document).encode(), 200, {"Content-Type": "application/json"})


def claude_events(marks, stop=None):
    return [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": TEXT}},
        {"type": "message_delta", "delta": {"stop_reason": stop or "end_turn"}, "usage": USAGE},
        {"type": "message_stop", **marks},
    ]


def claude(stream, marks, stop):
    message = {"type": "message", "content": [{"type": "text", "text": TEXT}], "stop_reason": stop or "end_turn"}
    return frames(*claude_events(marks, stop)) if stream else whole(message | {"usage": USAGE} | marks)


def chat(stream, marks, stop):
    choices = [{"delta" if stream else "message": {"content": TEXT}, "finish_reason": stop or "stop"}]
    last = {"usage": USAGE} | marks
    return events({"choices": choices}, last) if stream else whole({"choices": choices} | last)


def responses(stream, marks, stop):
    output = [{"type": "message", "content": [{"type": "output_text", "text": TEXT}]}]
    response = {"status": "completed", "incomplete_details": {"reason": stop}, "output": output, "usage": USAGE} | marks
    return events({"type": "response.completed", "response": response}) if stream else whole(response)


ROUTES = {
    CLAUDE: (BedrockClaudeServer, claude),
    OSS: (BedrockChatServer, chat),
    GPT: (BedrockResponsesServer, responses),
    "openai:behind-a-gateway": (BedrockChatServer, chat),
}


def model_at(server, spec, stream=True, **options):
    url = server.origin if spec.startswith("bedrock") else server.base_url
    return model(spec, base_url=url, api_key="test-key", extra_body={"stream": stream}, **options)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("spec", ROUTES)
async def test_an_intervention_is_a_refusal_unless_its_trace_shows_only_masking(spec, stream):
    refusals = [(marks, None) for marks in (INTERVENED, traced(), traced("BLOCKED"), traced("ANONYMIZED", "BLOCKED"))]
    refusals += [({}, "guardrail_intervened"), ({}, "content_filtered")]
    replies = [({"amazon-bedrock-guardrailAction": "NONE"}, None), (traced("ANONYMIZED", "NONE"), None)]
    serve, answer = ROUTES[spec]

    with serve([answer(stream, *each) for each in refusals + replies]) as server:
        errors = [await error_from(model_at(server, spec, stream)) for _ in refusals]
        texts = [(await ask(model_at(server, spec, stream))).text for _ in replies]

    assert {(each.fault, each.retryable, each.reply.usage.output_tokens) for each in errors} == {("refused", False, 7)}
    assert TEXT in str(errors[0]) and "X-Amzn-Bedrock-Trace: ENABLED" in str(errors[0])
    assert texts == [TEXT, TEXT]


def test_a_block_by_a_guardrail_that_the_account_enforces_fails_the_run():
    with BedrockClaudeServer([claude(True, INTERVENED, None)]) as server:
        run = Agent(model_at(server, CLAUDE)).run("Hi.")
    assert (run.status, len(server.requests)) == ("failed", 1) and "a guardrail intervened" in run.reason


async def test_a_block_needs_no_reason_for_stopping_and_may_be_told_at_the_start():
    start = {"type": "message_start", "message": INTERVENED}
    with BedrockClaudeServer([frames(INTERVENED), frames(start, *claude_events({}))]) as server:
        assert [(await error_from(model_at(server, CLAUDE))).fault for _ in range(2)] == ["refused", "refused"]


async def test_a_stream_that_ends_before_the_guardrails_verdict_is_no_reply():
    with BedrockClaudeServer([frames(*claude_events(INTERVENED)[:-1])]) as server:
        error = await error_from(model_at(server, CLAUDE))
    assert (error.fault, error.retryable) == ("broken", True)


async def test_nor_is_a_chat_completion_that_ends_before_it():
    cut = events({"choices": [{"delta": {"content": TEXT}, "finish_reason": "stop"}]})
    with BedrockChatServer([cut, chat(True, {}, None)]) as server:
        guarded = model_at(server, OSS, headers=NAMED)
        error, reply = await error_from(guarded), await ask(guarded)
    assert (error.fault, error.retryable, reply.text) == ("broken", True, TEXT)


@pytest.mark.parametrize("spec", [CLAUDE, OSS])
async def test_the_trace_of_a_named_guardrail_is_asked_for(spec):
    with ROUTES[spec][0](["Hi.", "Hi."]) as server:
        await ask(model_at(server, spec, headers=NAMED))
        await ask(model_at(server, spec))
    assert [each.headers.get("x-amzn-bedrock-trace") for each in server.requests] == ["ENABLED", None]


@pytest.mark.parametrize(("spec", "url"), [(GPT, None), (OSS, "https://bedrock-mantle.us-east-1.api.aws/v1")])
def test_a_guardrail_that_bedrock_would_ignore_is_refused(spec, url):
    with pytest.raises(BadInput, match="would answer unguarded"):
        model(spec, region="us-east-1", base_url=url, api_key="test-key", headers=NAMED)
