"""An agent for `enactor worker --app`, and heavy functions for executors. Their effects are lines in a file."""

import os
import signal
import time
from pathlib import Path

from enactor import Agent, Scripted, call, tool

APP = "tests.support.samples.fleet:agent"


def note(folder, line):
    with (Path(folder) / "effects").open("a") as effects:
        effects.write(f"{line}\n")


def effects(folder):
    path = Path(folder) / "effects"
    return path.read_text().splitlines() if path.exists() else []


def act(folder: str, how: str) -> str:
    """Have an effect. Then `die`, `die once`, `interrupt`, `wait` for a file named go, or just return."""
    note(folder, how)
    if how == "die" or (how == "die once" and effects(folder).count(how) == 1):
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "interrupt":  # As Ctrl-C does to each process of the terminal's.
        raise KeyboardInterrupt
    while how == "wait" and not (Path(folder) / "go").exists():
        time.sleep(0.01)
    return f"done in {os.getpid()}"


def obedient(dialog):
    """The prompt is `tool|folder|how`. The answer is the tool's result."""
    if dialog[-1].results:
        return dialog[-1].results[0].text
    name, folder, how = dialog[0].text.split("|")
    return call(name, folder=folder, how=how)


def agent_with(*tools, **options):
    return Agent(Scripted(obedient), tools=tools, **options)


def make_agent(**options):
    tools = tool(act, name="unsafe"), tool(act, name="safe", idempotent=True), tool(act, name="risky", risky=True)
    return agent_with(*tools, **options)


agent = make_agent()
