"""Racing, hedging and falling back are one mechanism: models that start some time apart."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from enactor.drivers.agent.prices import Prices
from enactor.drivers.models.markup import without_markup
from enactor.drivers.models.model import CheckedModel, Delta, Model, ModelError, Preview, Request, ResponseNote
from enactor.drivers.models.scripted import Scripted
from enactor.engine.errors import BadInput, describe
from enactor.nets.agent.messages import Message, Usage

FlawCheck = Callable[[Message], str | None]

LATENCY = "latency_ms"

_LIST_PRICES = Prices()


def flaw_in(reply: Message) -> str | None:
    """Why a reply should win only if there is no other."""
    if any(call.problem for call in reply.calls):
        return "it had a broken call"
    return "it was cut short" if reply.partial else None


@dataclass(frozen=True)
class Outcome:
    reply: Message
    winner: str
    notes: dict[str, Any] | None = None
    """For the log: what the winner noted of its response, how long it took, and how each of the other models ended."""


@dataclass(frozen=True)
class Race:
    """Each model starts `stagger_seconds` after the one before, or as soon as one has failed."""

    models: Sequence[CheckedModel]
    stagger_seconds: float = 0

    def __post_init__(self) -> None:
        if not self.models or not self.stagger_seconds >= 0:
            raise BadInput("A race needs at least one model, and a stagger of zero seconds or more.")

    @property
    def name(self) -> str:
        return " | ".join(each.name for each in self.models)

    def output_rates(self, prices: Prices) -> list[tuple[str, float | None]]:
        """Each model's name, and its `Prices.output_rate`."""
        return [(each.name, prices.output_rate(each.name, each.url)) for each in self.models]

    async def run(
        self,
        request: Request,
        preview: Preview,
        flaw: FlawCheck = flaw_in,
        prices: Prices = _LIST_PRICES,
        discard: Callable[[Message], None] = lambda reply: None,
    ) -> Outcome:
        """The first reply without a flaw wins, and the rest are cancelled. Raises ModelError if none comes.

        `discard` is given the usage and cost of each other reply that reported any, apart from the error's own.
        """
        entrants = [_Entrant(each, request, prices) for each in self.models]
        if len(entrants) == 1:
            return Outcome(await entrants[0].reply(preview), self.name, entrants[0].notes or None)
        previews, tasks = _PreviewSwitch(preview), list[asyncio.Task[Message]]()
        try:
            try:
                winner = await self._find_winner(entrants, previews, tasks, flaw)
            except ModelError as error:
                _discard_all([each for each in entrants if not error.reply or each.written is not error.reply], discard)
                raise
            _discard_all([each for each in entrants if each is not entrants[winner]], discard)
            previews.switch_to(winner)
            rivals = [
                {"model": each.name, "outcome": _how_it_ended(tasks[index] if index < len(tasks) else None, flaw)}
                for index, each in enumerate(self.models)
                if index != winner
            ]
            notes = {"rivals": rivals, **entrants[winner].notes}
            return Outcome(tasks[winner].result(), self.models[winner].name, notes)
        finally:
            previews.close()
            for task in tasks:  # Not awaited: a loser that is slow to stop must not hold the run up.
                task.cancel()
                task.add_done_callback(_error)  # Or asyncio would log its exception as never retrieved.

    async def _find_winner(
        self,
        entrants: list["_Entrant"],
        previews: "_PreviewSwitch",
        tasks: list[asyncio.Task[Message]],
        flaw: FlawCheck,
    ) -> int:
        running: set[asyncio.Task[Message]] = set()
        while running or len(tasks) < len(self.models):
            if (index := len(tasks)) < len(self.models):
                tasks.append(asyncio.create_task(entrants[index].reply(previews.preview_for(index))))
                running.add(tasks[index])
            timed = len(tasks) < len(self.models) and math.isfinite(self.stagger_seconds)
            if timed and not self.stagger_seconds:
                continue
            timeout = self.stagger_seconds if timed else None
            done, running = await asyncio.wait(running, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            for index in sorted(map(tasks.index, done)):
                if not _error(tasks[index]) and not flaw(tasks[index].result()):
                    return index
                previews.hide(index)
        # A flawed reply is better than none: the model is told what was wrong, and tries again.
        for index, task in enumerate(tasks):
            if not _error(task):
                return index
        raise self._all_failed([error for task in tasks if (error := _error(task))])

    def _all_failed(self, errors: list[BaseException]) -> ModelError:
        known = [error for error in errors if isinstance(error, ModelError)]
        retryable = [error for error in known if error.retryable]
        faults = sorted((error.fault for error in known), key=lambda fault: fault != "overflow")
        waits = [error.retry_after_seconds for error in retryable if error.retry_after_seconds is not None]
        listed = "".join(
            f"\n  - {each.name}: {describe(error)}" for each, error in zip(self.models, errors, strict=True)
        )
        return ModelError(
            faults[0] if faults else "broken",  # An overflow first, since compacting fixes it.
            f"Every model failed:{listed}",
            retryable=bool(retryable),
            retry_after_seconds=min(waits) if waits and len(waits) == len(retryable) else None,
            is_outage=any(error.is_outage for error in retryable),
            blames=next((error.blames for error in known if error.blames != "other"), "other"),
            reply=next((error.reply for error in known if error.reply), None),
        )


def race(*models: str | Model | None, stagger_seconds: float = 0) -> Race:
    """Ask several models, and take the first good reply. A stagger hedges: it delays each after the first."""
    return Race(list(map(_checked, models)), stagger_seconds)


def fallback(*models: str | Model) -> Race:
    """Ask each model only when those before it have failed."""
    return race(*models, stagger_seconds=math.inf)


def _checked(model: str | Model | None) -> CheckedModel:
    """The providers are slow to import, so only a program that names one loads them."""
    if isinstance(model, CheckedModel):
        return model
    if model is None or isinstance(model, str):
        from enactor.drivers.models.providers import registry

        return registry.model(model)
    from enactor.drivers.models.custom import CustomModel

    return CustomModel(model)


class _PreviewSwitch:
    """Previews one model's text at a time. On a switch, a `reset` comes first, then all of its text."""

    def __init__(self, preview: Preview) -> None:
        self._preview = preview
        self._deltas: dict[int, list[Delta]] = {}
        self._shown: int | None = None

    def preview_for(self, index: int) -> Preview:
        self._deltas[index] = []

        def preview(delta: Delta) -> None:
            if index in self._deltas:
                if self._shown is None:
                    self.switch_to(index)
                self._deltas[index].append(delta)
                if self._shown == index:
                    self._preview(delta)

        return preview

    def switch_to(self, index: int | None) -> None:
        if index != self._shown:
            if self._shown is not None:
                self._preview(Delta("reset", ""))
            self._shown = index
            for delta in self._deltas.get(index, ()) if index is not None else ():
                self._preview(delta)

    def hide(self, index: int) -> None:
        if index == self._shown:
            self.switch_to(None)

    def close(self) -> None:
        self._deltas.clear()


class _Entrant:
    """One model's request, with its time and its cost."""

    def __init__(self, model: CheckedModel, request: Request, prices: Prices) -> None:
        self._model, self._request, self._prices = model, request, prices
        self._usage: Usage | None = None
        self._has_sent = False
        self.notes: dict[str, Any] = {}
        self.written: Message | None = None
        """Its reply, or what it wrote before it failed."""

    async def reply(self, preview: Preview) -> Message:
        await self._request.admit(self._model.name)  # Here, so that every kind of model keeps to its limit.
        response, began = ResponseNote(), time.monotonic()
        own: dict[str, Any] = {"note_response": response.update, "note_usage": self._note_usage, "admit": self._admit}
        request = Request(**vars(self._request) | own)  # Quicker than `dataclasses.replace`.
        try:
            self.written = self._priced(without_markup(await self._model.reply(request, preview), request))
        except ModelError as error:
            self.written = error.reply = error.reply and self._priced(error.reply)
            raise
        if response:
            self.notes["response"] = response
        if not isinstance(self._model, Scripted):
            self.notes[LATENCY] = round((time.monotonic() - began) * 1000)
        return self.written

    def bill(self) -> Message | None:
        """A reply with no content, and the usage that has been reported so far, if any has."""
        if (usage := (self.written.usage if self.written else None) or self._usage) is None:
            return None
        return self._priced(Message(role="assistant", parts=(), model=self._model.name, usage=usage))

    async def _admit(self, model: str) -> None:
        """The model's first request has been admitted already. One that it makes to another model has not."""
        if model == self._model.name and not self._has_sent:
            self._has_sent = True
        else:
            await self._request.admit(model)

    def _note_usage(self, usage: Usage) -> None:
        self._usage = usage

    def _priced(self, reply: Message) -> Message:
        cost = self._prices.cost(self._model.name, reply.usage, self._model.url)
        return reply if cost is None else reply.model_copy(update={"nano_usd": cost})


def _discard_all(losers: list[_Entrant], discard: Callable[[Message], None]) -> None:
    for bill in filter(None, (each.bill() for each in losers)):
        discard(bill)


def _error(task: asyncio.Task[Message]) -> BaseException | None:
    return asyncio.CancelledError() if task.cancelled() else task.exception()


def _how_it_ended(task: asyncio.Task[Message] | None, flaw: FlawCheck) -> str:
    if task is None or not task.done():
        return "cancelled" if task else "not started"
    if error := _error(task):
        return f"failed: {describe(error)}"
    return f"passed over: {why}" if (why := flaw(task.result())) else "too late"
