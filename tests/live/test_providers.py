import pytest
from pydantic import BaseModel

from enactor import Agent, race, tool
from enactor.drivers.models.providers.registry import model
from enactor.nets.agent.messages import Message
from tests.live.servers import CONTEXT_TOKENS
from tests.support.dialogs import WEATHER, answering, ask, error_from

pytestmark = [pytest.mark.live, pytest.mark.timeout(300)]

QUESTION = Message.user("What is the weather in Paris?")
FORECAST = "18 degrees and sunny"

ROUTES = [
    ("ollama", "ollama"),
    ("ollama", "anthropic"),
    ("ollama", "openai-responses"),
    ("llamacpp", "openai"),
    ("llamacpp", "anthropic"),
]
"""llama.cpp's Responses route always gives the chat template lists of parts, which this model's template garbles."""


class Capital(BaseModel):
    city: str


def smol(provider, server):
    """The empty key stops a developer's real one from being sent."""
    return model(
        f"{provider}:{server.model}", base_url=server.base_url, temperature=0, max_output_tokens=100, api_key=""
    )


@pytest.mark.parametrize(("server", "provider"), ROUTES)
async def test_a_real_model_calls_a_tool_and_answers_from_its_result(request, server, provider):
    chat = smol(provider, request.getfixturevalue(server))
    asking = await ask(chat, QUESTION, tools=[WEATHER])
    [call] = asking.calls
    assert (call.name, call.arguments, call.problem) == ("get_weather", {"city": "Paris"}, None)

    previews, result = [], answering(call.id, text=FORECAST)
    answer = await ask(chat, QUESTION, asking, result, tools=[WEATHER], preview=previews.append)
    assert "18" in answer.text and not answer.partial
    assert len(previews) > 1 and "".join(delta.text for delta in previews) == answer.text
    assert answer.usage.input_tokens > asking.usage.input_tokens > 0


@pytest.mark.parametrize(("server", "provider"), [("ollama", "ollama"), ("llamacpp", "openai")])
async def test_a_real_server_holds_an_answer_to_its_schema(request, server, provider):
    chat = smol(provider, request.getfixturevalue(server))
    reply = await ask(chat, Message.user("What is the capital of France?"), output_schema=Capital.model_json_schema())
    assert Capital.model_validate_json(reply.text).city


async def test_ollama_tells_the_window_of_a_model_that_it_has_loaded(ollama):
    chat = smol("ollama", ollama)
    await ask(chat, QUESTION, tools=[WEATHER])
    assert await chat.context_tokens() == CONTEXT_TOKENS


@pytest.mark.parametrize("provider", ["openai", "anthropic", "openai-responses"])
async def test_llamacpp_reveals_its_window_by_overflowing(llamacpp, provider):
    chat = smol(provider, llamacpp)
    assert (await error_from(chat, Message.user("word " * 2 * CONTEXT_TOKENS))).fault == "overflow"
    assert await chat.context_tokens() == CONTEXT_TOKENS


async def test_a_real_server_without_the_model_leads_to_the_command_that_gets_it(ollama):
    error = await error_from(model("ollama:absent", base_url=ollama.base_url))
    assert "`ollama pull absent`" in str(error) and not error.retryable


def test_ollama_races_llamacpp_over_two_protocols_and_the_tool_runs_once(ollama, llamacpp, tmp_path):
    cities = []

    @tool
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        cities.append(city)
        return FORECAST

    rivals = smol("ollama", ollama), smol("anthropic", llamacpp)
    run = Agent(race(*rivals), tools=[get_weather], db=tmp_path / "race.db").run(QUESTION.text)

    names = {rival.name for rival in rivals}
    rounds = [entry for entry in run.history() if entry.kind == "fired" and entry.actor in names]
    print(
        *[(entry.transition, entry.actor, entry.details["notes"]["rivals"]) for entry in rounds], run.answer, sep="\n"
    )
    assert cities == ["Paris"] and "18" in run.answer
    assert [entry.transition for entry in rounds] == ["think_tool", "think_answer"]
    for entry in rounds:
        [loser] = entry.details["notes"]["rivals"]
        assert {entry.actor, loser["model"]} == names and loser["outcome"] in ("cancelled", "too late")


@pytest.mark.parametrize("text", ["word " * CONTEXT_TOKENS, "请不要删除发票表" * 150], ids=["words", "CJK"])
async def test_ollama_is_not_sent_a_first_request_that_it_would_truncate(ollama, text):
    error = await error_from(smol("ollama", ollama), Message.user(text))
    assert error.fault == "overflow" and f"holds {CONTEXT_TOKENS:,}" in str(error)
