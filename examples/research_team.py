"""A lead sends out a researcher for each topic, all at once, and reports from the board that they share.

python examples/research_team.py
enactor list     # the lead, its researchers and the board, each with a history of its own
"""

from collections.abc import Sequence

from enactor import Agent, Board, Call, Message, Scripted, call, tool

LIBRARY = {
    "sun": "Panels give nothing at night.",
    "tides": "Tides can be predicted years ahead.",
    "wind": "Wind is steadier at sea than on land.",
}


@tool(read_only=True)
def look_up(topic: str) -> str:
    """Give what the library has on a topic."""
    return LIBRARY.get(topic, f"Nothing. Try one of: {', '.join(LIBRARY)}.")


def script(dialog: Sequence[Message]) -> str | Call | list[Call]:
    """Plays both parts: a researcher's prompt is its topic."""
    prompt, results = dialog[0].text, [result.text for message in dialog for result in message.results]
    match prompt in LIBRARY, len(results):
        case True, 0:
            return call("look_up", topic=prompt)
        case True, 1:
            return call("todo_append", id=prompt, content=results[0], status="done")
        case True, _:
            return "It is on the board."
        case False, 0:
            return [call("researcher", task=topic) for topic in LIBRARY]
        case False, count if count == len(LIBRARY):
            return call("todo_list", include_completed=True)
    return f"The team found:\n{results[-1]}"


model = Scripted(script)  # For a real one: model = "ollama:llama3.1"

board = Board("findings")
researcher = Agent(
    model,
    system="Look your topic up. Add what you find to the to-do list as a done item, with the topic as its id.",
    tools=[look_up, *board.tools],
)
lead = Agent(
    model,
    name="lead",
    system="Give each topic to a researcher, all in one reply. Then report from the done items of the to-do list.",
    tools=[researcher.as_tool("researcher", "Researches one topic."), *board.tools],
)

if __name__ == "__main__":
    run = lead.run("Compare sun, tides and wind as sources of power.", id="power")
    print(run.answer or run.reason)
