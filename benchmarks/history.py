"""Reading, auditing, exporting and importing a long log, and what a fork adds to a store."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.payload import CALL_BYTES, RESULT_BYTES, noise, store_bytes
from benchmarks.processes import in_fresh_process, peak_mb
from enactor import Agent, Message, Run, Scripted, call, connect, tool
from enactor.nets.agent.messages import Call

RUN = "long"
EVENTS_A_TURN = 4


@tool
def fetch(query: str) -> str:
    """Neither risky nor retry-safe, as a user's tool is by default."""
    return noise(RESULT_BYTES)


def agent_run(path: Path, turns: int) -> Run:
    def script(dialog: Sequence[Message]) -> Call | str:
        return call("fetch", query=noise(CALL_BYTES)) if len(dialog) < 2 * turns else "Done."

    agent = Agent(Scripted(script), tools=[fetch], max_steps=turns + 1, db=connect(path, durability="normal"))
    run = agent.run("Go", id=RUN)
    assert run.status == "finished"
    return run


def history(run: Run, folder: Path) -> None:
    deque((entry.json() for entry in run.history()), maxlen=0)


def audit(run: Run, folder: Path) -> None:
    assert run.audit(witness=False).ok


def witnessed_audit(run: Run, folder: Path) -> None:
    assert run.audit().ok


def export(run: Run, folder: Path) -> None:
    run.export(folder / "export.jsonl")


def import_(run: Run, folder: Path) -> None:
    assert connect(folder / "other.db").import_(folder / "export.jsonl").added == [RUN]


def nothing(run: Run, folder: Path) -> None:
    """The floor under the others' memory: Python, the libraries and an open store."""


def long_log(folder: Path, events: int = 100_000) -> dict[str, float]:
    """The log is built once. Each use of it has a process of its own, so that its peak memory is its own."""
    figures = {"events": float(in_fresh_process(_build, folder, events))}
    _, figures["doing nothing: peak MB"] = in_fresh_process(_measure, nothing, folder)
    for use in (history, audit, witnessed_audit, export, import_):
        name = use.__name__.rstrip("_").replace("_", " ")
        figures[f"{name}: s"], figures[f"{name}: peak MB"] = in_fresh_process(_measure, use, folder)
    return figures | {"export: file MB": (folder / "export.jsonl").stat().st_size / 1e6}


def fork_size(folder: Path, turns: int = 1000) -> dict[str, float]:
    run = agent_run(path := folder / "store.db", turns)
    ends_of_turns = [entry.seq for entry in run.history() if entry.transition == "merge_result"]
    before = store_bytes(path)
    run.fork(ends_of_turns[turns // 2 - 1])
    first = store_bytes(path) - before
    # A file grows by whole pages, so one fork may well add nothing. Many show what each takes.
    for _ in range(99):
        run.fork(ends_of_turns[turns // 2 - 1])
    return {"bytes added": first, "bytes added, mean of 100": (store_bytes(path) - before) / 100}


def _build(folder: Path, events: int) -> int:
    return agent_run(folder / "store.db", events // EVENTS_A_TURN).summary.seq


def _measure(use: Callable[[Run, Path], None], folder: Path) -> tuple[float, float]:
    run, began = connect(folder / "store.db").get(RUN), time.perf_counter()
    use(run, folder)
    return time.perf_counter() - began, peak_mb()
