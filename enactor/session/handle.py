"""Running one enactment from a caller's thread or loop: blocking, awaited or in the background."""

import asyncio
import concurrent.futures
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from enactor.drivers.agent.deps import DepsResolver
from enactor.engine.control.queue import enqueue
from enactor.engine.control.queue_reasons import why_held_up
from enactor.engine.errors import BadInput, no_enactment
from enactor.engine.kernel.driver import Program, Start
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Status, Summary
from enactor.engine.runtime.callers import CannotRunHere
from enactor.engine.runtime.subscriptions import Subscription
from enactor.engine.runtime.threads import in_thread, start_thread
from enactor.session import background
from enactor.session.answers import Question

if TYPE_CHECKING:
    from enactor.database import Database

DRAIN_SECONDS = 1.0
"""How long a finished wait gives subscribers to catch up."""

HANDOVER_SECONDS = 2.0
"""How long a wait gives the sender of an earlier message to take it up."""

logger = logging.getLogger("enactor")

_OUTCOME = {"is_outcome": True}
"""Marks a log record that a caller who reports how the run ended can leave out."""


@dataclass
class _Background:
    """Shared by a handle and its copies."""

    future: concurrent.futures.Future[None] | None = None
    is_unheard: bool = False
    """The run was left going, and nobody has been told yet how that ended."""


class Handle:
    """The part of a `Run` that makes it go."""

    def __init__(
        self, database: "Database", id: str, program: Program | None = None, hooks: Sequence[Subscription] = ()
    ) -> None:
        self.id = id
        self._database, self._store, self._program = database, database._store, program
        self._subscriptions = list(hooks)
        self._background = _Background()
        self._supply: DepsResolver | None = None
        self._question: Question | None = None
        """The last message that was sent through this handle."""
        self._gives_own_answer = False
        """Whether `answer` is the one to that message, and not the latest."""
        self._is_for_one_message = False
        """`send` or `steer` made this handle, so it keeps to that message however often it is waited for."""

    @property
    def summary(self) -> Summary:
        if (summary := self._store.summary(self.id)) is None:
            raise no_enactment(self.id)
        return summary

    @property
    def status(self) -> Status:
        return self.summary.status

    @property
    def reason(self) -> str | None:
        """Why it failed, paused or was cancelled, waits to try again, or is left by workers."""
        return why_held_up(self._store, self.summary) or self.log.reason(self.log.state())

    @property
    def log(self) -> Log:
        return Log(self._store, self.id)

    def wait(self, timeout_seconds: float | None = None, *, stay: bool = False) -> Self:
        """Go on until the run ends, fails, pauses, or waits for a person or a timer over a minute away.

        With `stay`, wait for those people and timers too. This resumes a failed or paused run, unless that
        happened in the background, when it only reports it. After `timeout_seconds` it returns with the run
        still going. Ctrl-C stops the run cleanly. While a worker has the run, this waits for the worker.
        """
        if not isinstance(timeout_seconds, int | float | None):  # Now, or the run would be left going.
            raise BadInput(f"timeout_seconds is a number, not {timeout_seconds!r:.80}.")
        return self._wait(None, timeout_seconds, stay)

    async def wait_async(self, *, stay: bool = False) -> Self:
        """`wait`, with async drivers on the caller's event loop. Cancelling it stops the run cleanly."""
        return await self._wait_async(None, stay)

    def start(self, *, stay: bool = False) -> Self:
        """`wait` in the background: this returns once the run is owned here. Call it again to change `stay`."""
        return self._begin(None, stay)

    def join(self, timeout_seconds: float | None = None) -> bool:
        """Wait for the last `start` to come to rest, and say whether it has. Unlike `wait`, this resumes nothing.

        Raises what stopped it, such as a StoreError.
        """
        if self._background.future is not None:
            if not concurrent.futures.wait([self._background.future], timeout_seconds).done:
                return False
            self._background.is_unheard = False
            self._background.future.result()
        return True

    def stop(self) -> None:
        """Stop running it in this process, and leave it ready to resume. Unsafe work under way ends in doubt."""
        if runtime := self._database._runtime_of(self.id):
            background.submit(runtime.stopped(self.id), runtime.loop).result()

    def subscribe(self, callback: Callable[[Any], object], *kinds: str) -> Subscription:
        """Hear of the events that this handle's waits commit from now on: all, or those of the given kinds."""
        self._subscriptions.append(subscription := Subscription(callback, kinds))
        return subscription

    def __repr__(self) -> str:
        return f"<Run {self.id!r}: {self.status}>"

    def _enqueue(self, start: Start) -> Self:
        assert self._program
        before = self._store.summary(self.id)
        was_halted = before is not None and before.status in (Status.FAILED, Status.PAUSED)
        enqueue(self._store, self.id, self._program, start)
        self._store.find_enactment(self.id)  # Raises if the id is that of a deleted run, kept for its forks.
        self._background.is_unheard = not was_halted  # A worker may fail it before it is waited for.
        return self

    def _begin(self, start: Start | None, stay: bool) -> Self:
        """Return once the run is committed and owned here. It goes on in the background."""
        opened = threading.Event()
        future = self._submit(start, stay, opened.set)
        future.add_done_callback(lambda _: opened.set())
        opened.wait()
        self._background.is_unheard = True
        superseded, self._background.future = self._background.future, future
        if superseded is not None:
            superseded.cancel()  # Only now: cancelling the last waiter would interrupt the work under way.
        if future.done():
            future.result()
        else:
            future.add_done_callback(self._log_failure)
        return self

    def _wait(self, start: Start | None, timeout_seconds: float | None, stay: bool) -> Self:
        future = self._submit(start, stay)
        try:
            done, _ = concurrent.futures.wait([future], timeout_seconds)
        except KeyboardInterrupt as interrupt:
            self.stop()
            future.cancel()
            interrupt.add_note(f"Enactment {self.id!r} has stopped cleanly. Carry on with .resume({self.id!r}).")
            raise
        self._background.is_unheard = not done
        if done:
            future.result()
        else:
            future.add_done_callback(self._log_failure)
        return self

    async def _wait_async(self, start: Start | None, stay: bool) -> Self:
        runtime = self._database._runtime_of(self.id)
        if runtime and runtime.loop is not asyncio.get_running_loop():
            await asyncio.wrap_future(self._submit(start, stay))
        else:
            await self._go(start, stay, not self._background.is_unheard)
        self._background.is_unheard = False
        return self

    def _submit(
        self, start: Start | None, stay: bool, on_open: Callable[[], None] | None = None
    ) -> concurrent.futures.Future[None]:
        runtime = self._database._runtime_of(self.id)
        return background.submit(
            self._go(start, stay, not self._background.is_unheard, on_open), runtime.loop if runtime else None
        )

    async def _go(
        self, start: Start | None, stay: bool, revive: bool, on_open: Callable[[], None] | None = None
    ) -> None:
        if self._program is None:
            raise BadInput(f"Running {self.id!r} needs its code. Call resume({self.id!r}) on its Agent or Net.")
        runtime, hooks = self._database._runtime(), self._subscriptions
        run = partial(runtime.run, self.id, self._program, start, stay=stay, subscriptions=hooks, on_open=on_open)
        status = await self._until_answered(partial(run, revive=revive), stay, is_heard=revive)
        if status is Status.FAILED:
            logger.error("Enactment %r failed: %s", self.id, await in_thread(lambda: self.reason), extra=_OUTCOME)
        await catch_up(self._subscriptions)

    async def _until_answered(self, run: Callable[..., Awaitable[Status]], stay: bool, *, is_heard: bool) -> Status:
        """Run it, taking turns with the senders of other messages, who have other deps."""
        question = self._question
        if question and question.came_to_rest and is_heard and not self._is_for_one_message:
            question = self._question = None  # This wait is for whatever has come since.
        if stay or question is None:
            self._gives_own_answer = False
        if self._supply and question is None:
            self._supply.adopts_until_ms = self._store.now_ms()
        seq, give_up_at = 0, 0.0
        while True:
            try:
                status = await run(patient=bool(question and question.is_sent) or seq > 0)
            except CannotRunHere as unable:
                if unable.program is not self._program:
                    continue
                answer = await in_thread(partial(question.answer_ref, self.log)) if question else None
                if question and answer and not stay:
                    question.came_to_rest = self._gives_own_answer = True
                    return Status.QUEUED
                if seq < (seq := await in_thread(lambda: self.summary.seq)):
                    give_up_at = time.monotonic() + HANDOVER_SECONDS * bool(question or stay)
                if time.monotonic() >= give_up_at:
                    raise
                await asyncio.sleep(HANDOVER_SECONDS / 20)
            else:
                if question:
                    question.came_to_rest = status in (Status.IDLE, Status.FINISHED)
                return status

    def _log_failure(self, future: concurrent.futures.Future[None]) -> None:
        if not future.cancelled() and (error := future.exception()):
            logger.error("Enactment %r stopped: %s", self.id, error, extra=_OUTCOME)


async def catch_up(subscriptions: Iterable[Subscription]) -> None:
    for subscription in subscriptions:
        if not subscription.drain(0):
            await start_thread(partial(subscription.drain, DRAIN_SECONDS))
