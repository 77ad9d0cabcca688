"""A long agent run through the public API, with the defaults that users get."""

import base64
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from sqlalchemy import Engine, event

from enactor import Agent, Message, Scripted, call, connect, tool
from enactor.nets.messages import Call

CALL_BYTES, RESULT_BYTES = 200, 2000


def noise(size: int) -> str:
    """Text that neither repeats nor compresses much."""
    return base64.b64encode(os.urandom(size))[:size].decode()


@tool
def fetch(query: str) -> str:
    """Neither risky nor retry-safe, as a user's tool is by default."""
    return noise(RESULT_BYTES)


def store_bytes(path: Path) -> int:
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return path.stat().st_size


def long_run(folder: Path, turns: int = 1000) -> dict[str, float]:
    path, marks = folder / "store.db", []

    def script(dialog: Sequence[Message]) -> Call | str:
        marks.append(time.perf_counter())
        return call("fetch", query=noise(CALL_BYTES)) if len(dialog) < 2 * turns else "Done."

    run = Agent(Scripted(script), tools=[fetch], max_steps=turns + 1, db=path).run("Go")
    assert run.answer == "Done." and len(marks) == turns + 1
    tenth = turns // 10
    return {
        "ms a turn": 1000 * (marks[-1] - marks[0]) / turns,
        "last tenth / first tenth": (marks[-1] - marks[-1 - tenth]) / (marks[tenth] - marks[0]),
        "store / payload": store_bytes(path) / (turns * (CALL_BYTES + RESULT_BYTES)),
    }


def commits(folder: Path, turns: int = 1000) -> dict[str, float]:
    """The same run again, with SQLite itself reporting each commit, which would slow the timed one."""
    count = 0

    def trace(statement: str) -> None:
        nonlocal count
        count += statement == "COMMIT"

    event.listen(Engine, "connect", lambda connection, _: connection.set_trace_callback(trace))
    with closing(connect(folder / "store.db")):
        count = 0
        long_run(folder, turns)
        return {"commits a turn": count / turns}
