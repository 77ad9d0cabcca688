"""A schedule's net: a timer for the next tick, whose work is to queue a run and name the tick after it.

The marking is two tokens however long it has run, and a tick's events do not repeat the definition. A schedule with no
next tick is paused.
"""

from datetime import datetime
from functools import cache

from pydantic import BaseModel, JsonValue

from enactor.engine.log.commands import SIGNAL
from enactor.engine.log.store import SCHEDULE_NET
from enactor.engine.net.arcs import free, optional, read, take, take_all
from enactor.engine.net.definition import Net
from enactor.engine.net.places import Tokens
from enactor.nets.schedule_options import Missed, Overlap

SCHEDULER = "scheduler"
"""The role that queues the runs."""


class RunInput(BaseModel, frozen=True):
    """What each run is started with."""

    tokens: dict[str, list[JsonValue]]
    constants: dict[str, JsonValue]
    labels: dict[str, str]
    priority: int
    sender: str


class Definition(BaseModel, frozen=True):
    id: str
    app: str
    """The agent, net or workflow, in words."""
    cron: str
    timezone: str
    missed: Missed
    overlap: Overlap
    input: RunInput


class Tick(BaseModel, frozen=True):
    at: datetime
    skipped: str | None = None
    """Why the tick before this one queued no run."""


class Change(BaseModel, frozen=True):
    definition: Definition
    next: Tick | None


@cache
def schedule_net() -> Net:
    with Net(SCHEDULE_NET) as net:
        definitions, ticks = net.place("definition", Definition), net.place("next_tick", Tick)
        changes = net.place("change", Change)

        @net.transition(puts=[ticks], role=SCHEDULER, after=lambda tick: tick.at)
        def queue_run(
            tick: Tick = take(ticks), definition: Definition = read(definitions), next: Tick = free()
        ) -> Tokens:
            return ticks(next)

        for name in ("redefine", "pause", "unpause"):  # Three names for one thing, so that the history says which.

            @net.transition(puts=[changes], role=SIGNAL, standing=True, name=name)
            def request(change: Change = free()) -> Tokens:
                return changes(change)

        @net.transition(puts=[definitions, optional(ticks)])
        def apply_change(
            change: Change = take(changes),
            definition: Definition = take(definitions),
            dropped: tuple[Tick, ...] = take_all(ticks),
        ) -> Tokens:
            return definitions(change.definition) + ticks(*filter(None, [change.next]))

    return net
