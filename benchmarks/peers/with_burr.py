"""Burr with its SQLite persisters and no tracker. A graph is built once, and an application from it for each run."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import aiosqlite
from burr.core import ApplicationBuilder, Condition, GraphBuilder, action, default
from burr.core.persistence import SQLitePersister
from burr.integrations.persisters.b_aiosqlite import AsyncSQLitePersister

from benchmarks.peers.dialogs import asks, opening, reply, result
from benchmarks.peers.trial import DURABLE, READ_BACK, RUN, Point, Trial

END = "end"
"""An action that every run halts before, so that it costs no commit."""


def chain(trial: Trial) -> None:
    def step(state: Any) -> Any:
        return state.update(count=trial.step(state["count"]))

    more = Condition.lmda(lambda state: state["count"] < trial.size, ["count"])
    graph = _graph("count", [("step", "step", more), ("step", END, default)], step=step)
    with _store(trial) as store, trial.timed():
        _run(_builder(graph, store, RUN).with_state(count=0).with_entrypoint("step"))


def agent(trial: Trial) -> None:
    graph = _agent(trial)
    with _store(trial) as store, trial.timed():
        _run(_builder(graph, store, RUN).with_state(dialog=opening()).with_entrypoint("model"))


def resume(trial: Trial) -> None:
    graph = _agent(trial)
    trial.start()
    with _store(trial) as store:
        _run(_builder(graph, store, RUN).initialize_from(store, True, {}, "model"))


def point(trial: Trial, turn: int) -> Point:
    return 2 * turn - 1


def fork(trial: Trial, at: Point) -> None:
    graph, source = _agent(trial), {"fork_from_app_id": RUN, "fork_from_sequence_id": at}
    with _store(trial) as store:
        trial.start()
        _run(_builder(graph, store, "fork").initialize_from(store, True, {}, "model", **source))


def fleet(trial: Trial) -> None:
    async def model(state: Any) -> Any:
        return state.append(dialog=reply(await trial.slow_model(state["dialog"])))

    async def run(graph: Any, store: Any, id: str) -> None:
        app = await _builder(graph, store, id).with_state(dialog=opening()).with_entrypoint("model").abuild()
        await app.arun(halt_before=[END])

    async def run_all(graph: Any) -> None:
        async with aiosqlite.connect(trial.path) as connection:
            await connection.executescript(DURABLE)
            store = AsyncSQLitePersister(connection)
            await store.initialize()
            with trial.timed():
                await asyncio.gather(*(run(graph, store, str(n)) for n in range(trial.size)))
            trial.confirm_durable(*await connection.execute_fetchall(READ_BACK))

    asyncio.run(run_all(_agent(trial, model)))


def _agent(trial: Trial, slow_model: Any = None) -> Any:
    def model(state: Any) -> Any:
        return state.append(dialog=reply(trial.model(state["dialog"])))

    def tool(state: Any) -> Any:
        return state.append(dialog=result(trial, state["dialog"]))

    asked = Condition.lmda(lambda state: asks(state["dialog"]), ["dialog"])
    transitions = [("model", "tool", asked), ("model", END, default), ("tool", "model", default)]
    return _graph("dialog", transitions, model=slow_model or model, tool=tool)


def _graph(field: str, transitions: list[Any], **functions: Any) -> Any:
    functions[END] = lambda state: state
    actions = {name: action(reads=[field], writes=[field])(each) for name, each in functions.items()}
    return GraphBuilder().with_actions(**actions).with_transitions(*transitions).build()


def _builder(graph: Any, store: Any, id: str) -> Any:
    return ApplicationBuilder().with_graph(graph).with_identifiers(app_id=id).with_state_persister(store)


def _run(builder: Any) -> None:
    builder.build().run(halt_before=[END])


@contextmanager
def _store(trial: Trial) -> Iterator[Any]:
    with closing(sqlite3.connect(trial.path)) as connection:
        connection.executescript(DURABLE)
        store = SQLitePersister(str(trial.path), connection=connection)
        store.initialize()
        yield store
        trial.confirm_durable(connection.execute(READ_BACK).fetchone())
