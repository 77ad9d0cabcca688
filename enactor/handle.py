"""Running one enactment from a caller's thread or loop: blocking, awaited or in the background."""

import asyncio
import concurrent.futures
import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from enactor import background
from enactor.engine.driver import Program, Start
from enactor.engine.enqueuing import enqueue
from enactor.engine.errors import BadInput, no_enactment
from enactor.engine.hindrances import why_held_up
from enactor.engine.log.reading import Log
from enactor.engine.runtime.subscriptions import Subscription
from enactor.engine.runtime.threads import in_thread
from enactor.engine.store import Status, Summary

if TYPE_CHECKING:
    from enactor.database import Database

DRAIN_SECONDS = 1.0
"""How long a finished wait gives subscribers to catch up."""

logger = logging.getLogger("enactor")

_OUTCOME = {"is_outcome": True}
"""Marks a log record that a caller who reports how the run ended can leave out."""


class Handle:
    """The part of a `Run` that makes it go."""

    def __init__(
        self, database: "Database", id: str, program: Program | None = None, hooks: Sequence[Subscription] = ()
    ) -> None:
        self.id = id
        self._database, self._store, self._program = database, database._store, program
        self._subscriptions = list(hooks)
        self._unheard = False
        """It was left going in the background, and nobody has been told yet how that ended."""
        self._going: concurrent.futures.Future[None] | None = None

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
        if self._going is not None:
            if not concurrent.futures.wait([self._going], timeout_seconds).done:
                return False
            self._unheard = False
            self._going.result()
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
        self._unheard = not was_halted  # A worker may fail it before it is waited for.
        return self

    def _begin(self, start: Start | None, stay: bool) -> Self:
        """Return once the run is committed and owned here. It goes on in the background."""
        opened = threading.Event()
        future = self._submit(start, stay, opened.set)
        future.add_done_callback(lambda _: opened.set())
        opened.wait()
        self._unheard = True
        superseded, self._going = self._going, future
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
            interrupt.add_note(f"Enactment {self.id!r} has stopped cleanly. Carry on with .resume({self.id!r}).")
            raise
        self._unheard = not done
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
            await self._go(start, stay, not self._unheard)
        self._unheard = False
        return self

    def _submit(
        self, start: Start | None, stay: bool, on_open: Callable[[], None] | None = None
    ) -> concurrent.futures.Future[None]:
        runtime = self._database._runtime_of(self.id)
        return background.submit(self._go(start, stay, not self._unheard, on_open), runtime.loop if runtime else None)

    async def _go(
        self, start: Start | None, stay: bool, revive: bool, on_open: Callable[[], None] | None = None
    ) -> None:
        if self._program is None:
            raise BadInput(f"Running {self.id!r} needs its code. Call resume({self.id!r}) on its Agent or Net.")
        status = await self._database._runtime().run(
            self.id, self._program, start, stay=stay, subscriptions=self._subscriptions, on_open=on_open, revive=revive
        )
        if status is Status.FAILED:
            logger.error("Enactment %r failed: %s", self.id, await in_thread(lambda: self.reason), extra=_OUTCOME)
        await catch_up(self._subscriptions)

    def _log_failure(self, future: concurrent.futures.Future[None]) -> None:
        if not future.cancelled() and (error := future.exception()):
            logger.error("Enactment %r stopped: %s", self.id, error, extra=_OUTCOME)


async def catch_up(subscriptions: Iterable[Subscription]) -> None:
    for subscription in subscriptions:
        if not subscription.drain(0):
            await asyncio.to_thread(subscription.drain, DRAIN_SECONDS)
