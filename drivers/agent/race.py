"""Racing, hedging and falling back are one mechanism: models that start some time apart."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from enactor.drivers.models.model import Delta, Model, ModelError, Request
from enactor.drivers.models.providers import registry
from enactor.engine.errors import BadInput, describe
from enactor.nets.agent.messages import Message

Preview = Callable[[Delta], None]
Judge = Callable[[Message], str | None]


def flaw_in(reply: Message) -> str | None:
    """Why a reply should win only if there is no other."""
    if any(call.problem for call in reply.calls):
        return "it had a broken call"
    return "it was cut short" if reply.partial else None


@dataclass(frozen=True)
class Outcome:
    reply: Message
    winner: str
    rivals: list[dict[str, str]]
    """What became of each other model, for the log."""


@dataclass(frozen=True)
class Race:
    """Each model starts `stagger_seconds` after the one before, or as soon as one has failed."""

    models: Sequence[Model]
    stagger_seconds: float = 0

    def __post_init__(self) -> None:
        if not self.models or not self.stagger_seconds >= 0:
            raise BadInput("A race needs at least one model, and a stagger of zero seconds or more.")
        for each in self.models:
            if not hasattr(each, "reply"):
                raise BadInput(f"{each!r:.80} is not a model. Give PROVIDER:NAME or a model; for several, race(a, b).")

    @property
    def name(self) -> str:
        return " | ".join(each.name for each in self.models)

    async def run(self, request: Request, preview: Preview, flaw: Judge = flaw_in) -> Outcome:
        """The first sound reply wins, and the rest are cancelled. Raises ModelError if none comes."""
        if len(self.models) == 1:
            return Outcome(await self.models[0].reply(request, preview), self.name, [])
        floor, tasks = _Floor(preview), list[asyncio.Task[Message]]()
        try:
            winner = await self._first_sound(request, floor, tasks, flaw)
            floor.give(winner)
            rivals = [
                {"model": each.name, "outcome": _fate(tasks[lane] if lane < len(tasks) else None, flaw)}
                for lane, each in enumerate(self.models)
                if lane != winner
            ]
            return Outcome(tasks[winner].result(), self.models[winner].name, rivals)
        finally:
            floor.close()
            for task in tasks:  # Not awaited: a loser that is slow to stop must not hold the run up.
                task.cancel()
                task.add_done_callback(_retrieve)

    async def _first_sound(
        self, request: Request, floor: "_Floor", tasks: list[asyncio.Task[Message]], flaw: Judge
    ) -> int:
        running: set[asyncio.Task[Message]] = set()
        while running or len(tasks) < len(self.models):
            if (lane := len(tasks)) < len(self.models):
                tasks.append(asyncio.create_task(self.models[lane].reply(request, floor.lane(lane))))
                running.add(tasks[lane])
            timed = len(tasks) < len(self.models) and math.isfinite(self.stagger_seconds)
            if timed and not self.stagger_seconds:
                continue
            timeout = self.stagger_seconds if timed else None
            done, running = await asyncio.wait(running, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            for lane in sorted(map(tasks.index, done)):
                if not _error(tasks[lane]) and not flaw(tasks[lane].result()):
                    return lane
                floor.leave(lane)
        # A flawed reply is better than none: the model is told of it, and tries again.
        for lane, task in enumerate(tasks):
            if not _error(task):
                return lane
        raise self._all_failed([error for task in tasks if (error := _error(task))])

    def _all_failed(self, errors: list[BaseException]) -> ModelError:
        known = [error for error in errors if isinstance(error, ModelError)]
        passing = [error for error in known if error.retryable]
        faults = sorted((error.fault for error in known), key=lambda fault: fault != "overflow")
        waits = [error.retry_after_seconds for error in passing if error.retry_after_seconds is not None]
        listed = "".join(
            f"\n  - {each.name}: {describe(error)}" for each, error in zip(self.models, errors, strict=True)
        )
        return ModelError(
            faults[0] if faults else "broken",  # An overflow first, since compacting cures it.
            f"Every model failed:{listed}",
            retryable=bool(passing),
            retry_after_seconds=min(waits) if waits and len(waits) == len(passing) else None,
            is_outage=any(error.is_outage for error in passing),
            blames=next((error.blames for error in known if error.blames != "other"), "other"),
            reply=next((error.reply for error in known if error.reply), None),
        )


def race(*models: str | Model | None, stagger_seconds: float = 0) -> Race:
    """Ask several models, and take the first sound reply. A stagger hedges: it delays each after the first."""
    return Race(
        [registry.model(each) if each is None or isinstance(each, str) else each for each in models], stagger_seconds
    )


def fallback(*models: str | Model) -> Race:
    """Ask each model only when those before it have failed."""
    return race(*models, stagger_seconds=math.inf)


class _Floor:
    """One model's text is shown at a time. When another takes over, a `reset` comes first, then all of its text."""

    def __init__(self, preview: Preview) -> None:
        self._preview = preview
        self._said: dict[int, list[Delta]] = {}
        self._holder: int | None = None

    def lane(self, lane: int) -> Preview:
        self._said[lane] = []

        def say(delta: Delta) -> None:
            if lane in self._said:
                if self._holder is None:
                    self.give(lane)
                self._said[lane].append(delta)
                if self._holder == lane:
                    self._preview(delta)

        return say

    def give(self, lane: int | None) -> None:
        if lane != self._holder:
            if self._holder is not None:
                self._preview(Delta("reset", ""))
            self._holder = lane
            for delta in self._said.get(lane, ()) if lane is not None else ():
                self._preview(delta)

    def leave(self, lane: int) -> None:
        if lane == self._holder:
            self.give(None)

    def close(self) -> None:
        self._said.clear()


def _error(task: asyncio.Task[Message]) -> BaseException | None:
    return asyncio.CancelledError() if task.cancelled() else task.exception()


def _retrieve(task: asyncio.Task[Message]) -> None:
    """So that asyncio does not log a loser's error as one that nobody saw."""
    _error(task)


def _fate(task: asyncio.Task[Message] | None, flaw: Judge) -> str:
    if task is None or not task.done():
        return "cancelled" if task else "not started"
    if error := _error(task):
        return f"failed: {describe(error)}"
    return f"passed over: {why}" if (why := flaw(task.result())) else "too late"
