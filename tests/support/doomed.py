"""A gated run that is killed at a chosen point.

`python -m tests.support.doomed` reads lines of `FOLDER POINT`, and for each forks a process that runs the
agent in that folder and SIGKILLs itself at that point. Forking saves each one its imports.
"""

import itertools
import os
import signal
import sys
import traceback
from pathlib import Path

from enactor import Agent, Scripted, ToolContext, call, connect, tool
from enactor.storage.database import Database

STEPS = [
    call("look"),
    [call("upsert"), call("note")],
    call("pay"),
]
ANSWER = "looked, upserted, noted, paid"


def agent(folder, reach=lambda point: None):
    def effect(name, context):
        with (folder / "effects").open("a") as effects:
            effects.write(f"{name} {context.key}\n")
        reach(f"in-{name}")

    @tool(read_only=True)
    def look(context: ToolContext) -> str:
        effect("look", context)
        return "looked"

    @tool(idempotent=True)
    async def upsert(context: ToolContext) -> str:
        effect("upsert", context)
        return "upserted"

    @tool
    def note(context: ToolContext) -> str:
        effect("note", context)
        return "noted"

    @tool(risky=True)
    def pay(context: ToolContext) -> str:
        effect("pay", context)
        return "paid"

    def script(dialog):
        if (turn := len(dialog) // 2) < len(STEPS):
            return STEPS[turn]
        return ", ".join(result.text for message in dialog for result in message.results)

    return Agent(Scripted(script), tools=[look, upsert, note, pay], db=folder / "store.db")


def _live(folder, fatal):
    def reach(point):
        if point == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    commits, write = itertools.count(1), Database.write

    def watched_write(self, action, **options):
        number = None

        def then_reach(connection):
            nonlocal number
            result, number = action(connection), next(commits)
            reach(f"before-{number}")  # Everything is written, and nothing is committed.
            return result

        result = write(self, then_reach, **options)
        reach(f"after-{number}")
        return result

    Database.write = watched_write
    run = agent(folder, reach).run("Go", id="run")
    run.waiting[0].approve(by="ops")
    (folder / "approved").touch()
    assert run.wait().answer == ANSWER


def main():
    connect(":memory:").close()
    import jsonschema  # noqa: F401

    for line in sys.stdin:
        folder, point = line.rsplit(maxsplit=1)
        if (pid := os.fork()) == 0:
            try:
                _live(Path(folder), point)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    main()
