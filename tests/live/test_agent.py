from pathlib import Path

import pytest

from tests.support.cli import Terminal, spawned

pytestmark = pytest.mark.live

# The model is too small to choose among the built-in agent's eight tools, so it is given one.
APP = '''
from enactor import Agent, model, tool

@tool(risky=True)
def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    with open("effects", "a") as effects:
        print(city, file=effects)
    return "18 degrees and sunny"

agent = Agent(model({spec!r}, base_url={url!r}, temperature=0, max_output_tokens=100), tools=[get_weather])
'''


def test_a_real_model_calls_a_tool_that_a_second_process_approves_and_then_answers(ollama, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENACTOR_DB", "live.db")
    Path("weather.py").write_text(APP.format(spec=f"ollama:{ollama.model}", url=ollama.base_url))

    with Terminal("run", "What is the weather in Paris?", "--id", "live", "--app", "weather:agent") as terminal:
        terminal.expect("Run it?")
        (row,) = spawned("inbox", "--json").json
        assert row["call"] == {"name": "get_weather", "arguments": {"city": "Paris"}}
        assert not Path("effects").exists()
        assert spawned("approve", row["workitem"], "--by", "ops").code == 0
        result = terminal.result()
    print(result.out)

    assert result.code == 0 and Path("effects").read_text() == "Paris\n"
    answer = spawned("show", "live", "--json").json["answer"]
    assert "18" in answer and answer in result.out
    events = spawned("history", "live", "--json").json
    assert [(each["transition"], each["actor"]) for each in events if each["kind"] == "fired"] == [
        ("think_tool", f"ollama:{ollama.model}"),
        ("approve", "ops"),
        ("run_risky", "tool:get_weather"),
        ("merge_result", "engine"),
        ("think_answer", f"ollama:{ollama.model}"),
    ]
