"""LangGraph with its SQLite savers, committing each step before the next, and with the leanest dialog that it allows.

A delta channel stores only what a step adds, and is told never to take a snapshot. Messages are plain dicts with no
`role` key, which LangGraph would turn into its heavier message objects.
"""

import asyncio
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Annotated, Any, TypedDict

import aiosqlite
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.peers.dialogs import Said, asks, opening, reply, result
from benchmarks.peers.trial import DURABLE, READ_BACK, RUN, Point, Trial

NEVER = 1_000_000


def _joined(dialog: list[Said], additions: Sequence[list[Said]]) -> list[Said]:
    return dialog + [said for each in additions for said in each]


class Counter(TypedDict):
    count: int


class Chat(TypedDict):
    dialog: Annotated[list[Said], DeltaChannel(_joined, snapshot_frequency=NEVER)]


def chain(trial: Trial) -> None:
    graph = StateGraph(Counter)
    graph.add_node("step", lambda state: {"count": trial.step(state["count"])})
    graph.add_edge(START, "step")
    graph.add_conditional_edges("step", lambda state: "step" if state["count"] < trial.size else END)
    app = graph.compile()
    with _store(trial, app), trial.timed():
        app.invoke({"count": 0}, _config(RUN), durability="sync")


def agent(trial: Trial) -> None:
    app = _agent(trial)
    with _store(trial, app), trial.timed():
        app.invoke({"dialog": opening()}, _config(RUN), durability="sync")


def resume(trial: Trial) -> None:
    app = _agent(trial)
    trial.start()
    with _store(trial, app):
        app.invoke(None, _config(RUN), durability="sync")


def point(trial: Trial, turn: int) -> Point:
    app = _agent(trial)
    with _store(trial, app):
        (then,) = app.get_state_history(_config(RUN), filter={"step": 2 * turn}, limit=1)
    return str(then.config["configurable"]["checkpoint_id"])


def fork(trial: Trial, at: Point) -> None:
    app = _agent(trial)
    with _store(trial, app):
        trial.start()
        app.invoke(None, _config(RUN, checkpoint_id=at), durability="sync")


def fleet(trial: Trial) -> None:
    # All are coroutines, since LangGraph would send a plain function to a thread.
    async def model(state: Chat) -> Chat:
        return {"dialog": [reply(await trial.slow_model(state["dialog"]))]}

    async def tool(state: Chat) -> Chat:
        return {"dialog": [result(trial, state["dialog"])]}

    async def route(state: Chat) -> Any:
        return _route(state)

    async def run_all(app: Any) -> None:
        async with aiosqlite.connect(trial.path) as connection:
            await connection.executescript(DURABLE)
            app.checkpointer = AsyncSqliteSaver(connection)
            await app.checkpointer.setup()
            runs = (app.ainvoke({"dialog": opening()}, _config(str(n)), durability="sync") for n in range(trial.size))
            with trial.timed():
                await asyncio.gather(*runs)
            trial.confirm_durable(*await connection.execute_fetchall(READ_BACK))

    asyncio.run(run_all(_loop(model, tool, route)))


def _agent(trial: Trial) -> Any:
    return _loop(
        lambda state: {"dialog": [reply(trial.model(state["dialog"]))]},
        lambda state: {"dialog": [result(trial, state["dialog"])]},
        _route,
    )


def _route(state: Chat) -> Any:
    return "tool" if asks(state["dialog"]) else END


def _loop(model: Any, tool: Any, route: Any) -> Any:
    graph = StateGraph(Chat)
    graph.add_node("model", model)
    graph.add_node("tool", tool)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", route)
    graph.add_edge("tool", "model")
    return graph.compile()


def _config(thread: str, **where: Point) -> Any:
    return {"configurable": {"thread_id": thread, **where}, "recursion_limit": NEVER}


@contextmanager
def _store(trial: Trial, app: Any) -> Iterator[None]:
    with closing(sqlite3.connect(trial.path, check_same_thread=False)) as connection:
        connection.executescript(DURABLE)
        app.checkpointer = SqliteSaver(connection)
        app.checkpointer.setup()
        yield
        trial.confirm_durable(connection.execute(READ_BACK).fetchone())
