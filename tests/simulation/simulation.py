"""One seed, from the first process to the verdict."""

import hashlib
import logging
import traceback
from collections import Counter
from dataclasses import dataclass

from tests.simulation import standins
from tests.simulation.cast import Cast
from tests.simulation.judge import Violation, judge
from tests.simulation.record import Record
from tests.simulation.world import STORM_SECONDS, World

PATIENCE_SECONDS = 60
"""How long after the last fault everything must be over."""

AFTERMATH_SECONDS = 0.2
"""What a stale owner or an overdue driver is given to do its worst, once all has ended."""

SECOND_LOOK_SECONDS = 10

WITNESS_EVERY = 20
"""SNAKES fires the histories of one seed in so many again. It is slow."""


@dataclass
class Outcome:
    seed: int
    violations: list[Violation]
    injected: Counter
    record: Record
    logs: dict

    @property
    def digest(self):
        """It covers all that happened, when, and every event's hash."""
        hashes = [entry.hash for log in self.logs.values() for entry in log]
        return hashlib.sha256("\n".join([*map(str, self.record), *hashes]).encode()).hexdigest()[:16]

    def __str__(self):
        lines = [f"Seed {self.seed} fails:", *(f"  {violation}" for violation in self.violations)]
        return "\n".join([*lines, f"Replay it with: python -m tests.simulation --replay {self.seed}"])


def simulate(seed):
    world = World(seed)
    cast, scheduler = Cast(world), world.scheduler
    logging.disable(logging.ERROR)
    try:
        with standins.installed(scheduler):
            cast.launch()
            scheduler.run(lambda: scheduler.errors or _is_over(world, cast))
            if (outcome := _outcome(seed, world, cast)).violations:  # A late result may still be on its way.
                end = scheduler.now + SECOND_LOOK_SECONDS
                scheduler.run(lambda: scheduler.now > end)
                outcome = _outcome(seed, world, cast)
            return outcome
    finally:
        logging.disable(logging.NOTSET)


def _is_over(world, cast):
    now, server = world.scheduler.now, world.server
    has_ended = server.is_settled and cast.plans.keys() <= server.standings.keys()
    return now > (world.busy_until + AFTERMATH_SECONDS if has_ended else STORM_SECONDS + PATIENCE_SECONDS)


def _outcome(seed, world, cast):
    code, stored = cast.connect(direct=True), world.server.standings
    runs = [code.get(id) for id in cast.plans if id in stored]
    logs = {id: list(code.db.get(id).history()) for id in sorted(stored)}
    errors = ["".join(traceback.format_exception(error)) for error in world.scheduler.errors]
    violations = [
        *(Violation("liveness", "a process", error) for error in errors),
        *judge(world.record, logs, runs, witness=seed % WITNESS_EVERY == 0),
        *_unfinished(world, cast, logs),
    ]
    return Outcome(seed, violations, world.injected, Record(world.record), logs)


def _unfinished(world, cast, logs):
    for id in sorted({*cast.plans, *logs}):
        if not any(entry.kind == "ended" for entry in logs.get(id, ())):
            yield Violation("liveness", id, f"it has not ended: {world.server.standings.get(id)}")
