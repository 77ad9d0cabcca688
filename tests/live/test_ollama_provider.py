import pytest

from enactor.drivers.models.registry import model
from enactor.nets.messages import Message
from tests.support.dialogs import WEATHER, answering, ask, error_from

pytestmark = pytest.mark.live

QUESTION = Message.user("What is the weather in Paris?")


async def test_a_real_model_calls_a_tool_and_answers_from_its_result(ollama):
    smol = model(f"ollama:{ollama.model}", base_url=ollama.base_url, temperature=0, max_output_tokens=100)
    asking = await ask(smol, QUESTION, tools=[WEATHER])
    [call] = asking.calls
    assert (call.name, call.arguments, call.problem) == ("get_weather", {"city": "Paris"}, None)

    previews, result = [], answering(call.id, text="18 degrees and sunny")
    answer = await ask(smol, QUESTION, asking, result, tools=[WEATHER], preview=previews.append)
    assert "18" in answer.text and not answer.partial
    assert len(previews) > 1 and "".join(delta.text for delta in previews) == answer.text
    assert answer.usage.input_tokens > asking.usage.input_tokens > 0


async def test_a_real_server_without_the_model_leads_to_the_command_that_gets_it(ollama):
    error = await error_from(model("ollama:absent", base_url=ollama.base_url))
    assert "`ollama pull absent`" in str(error) and not error.retryable
