"""One driver at work on one workitem, under a timeout.

To stop it, its cancel signal is set and its task is cancelled. If the task is still not done after a
grace period, the flight is **overdue**: nobody waits for it any longer, but its result is still reported.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from enum import Enum, auto

from enactor.engine.errors import DriverError, InDoubt, Pause, describe, locate
from enactor.engine.kernel.doubt import outcome_is_unknown
from enactor.engine.kernel.driver import MAX_DEPTH, Child, Completion, Driver
from enactor.engine.kernel.reports import Attempt, Failed, Finished, Halted, Lost, Report, Suspended, Unsettled
from enactor.engine.log.originals import Originals
from enactor.engine.log.work import Safety
from enactor.engine.net.value_scan import brief
from enactor.engine.runtime.threads import in_thread

GRACE_SECONDS = 1.0
INTERRUPTED = "It was interrupted while it was running."

logger = logging.getLogger("enactor")


class Why(Enum):
    TIMEOUT = auto()
    RECALL = auto()
    SHUTDOWN = auto()


class AttemptTask:
    def __init__(
        self,
        launch: Attempt,
        driver: Driver,
        tell: Callable[[Report], None],
        door: AbstractAsyncContextManager[None] | None = None,
        originals: Originals | None = None,
    ) -> None:
        self.attempt, self.tell = launch, tell
        self.done, self._originals = False, originals
        self._driver, self._loop = driver, asyncio.get_running_loop()
        self._why: Why | None = None
        self._begun = self._given_up = False
        self._cancels = 0
        """How often `stop` has cancelled the task: once at most, which a thread outlasts."""
        self.task = self._loop.create_task(self._fly_through(door or nullcontext()))
        self._timers: list[asyncio.TimerHandle] = []

    def stop(self, why: Why) -> None:
        if self.done or why is self._why:
            return
        if self._why is None:
            self.attempt.workitem.cancelled.set()
            if self._begun and not self._loop_is_closing:
                self._cancels = 1
                self.task.cancel()
        self._why = why
        # Recalled work that has effects is waited for until its timeout, so that its result gets recorded.
        if why is not Why.RECALL or self.attempt.policy.safety is Safety.READ_ONLY:
            self._timers.append(self._loop.call_later(0 if why is Why.RECALL else GRACE_SECONDS, self._give_up))

    @property
    def _loop_is_closing(self) -> bool:
        """Whether someone else has cancelled the task. Then its ending does not show that its thread has."""
        return self.task.cancelling() > self._cancels

    def _give_up(self) -> None:
        self._given_up = True
        self._cancel_timers()
        if self._loop_is_closing:  # It waits for every task, so this one must let go of its thread.
            self.task.cancel()
        self.tell(self._overdue())

    def _cancel_timers(self) -> None:
        while self._timers:
            self._timers.pop().cancel()

    async def _fly_through(self, door: AbstractAsyncContextManager[None]) -> None:
        async with door:
            await self._fly()

    async def _fly(self) -> None:
        report: Report = Lost(self.attempt, "It was stopped before it began.", begun=False)
        if self._originals and self.attempt.may_repeat and (repeat := await self._as_repeat(self._originals)):
            report = repeat
        elif self._why is None:
            self._begun = True
            if (seconds := self.attempt.policy.timeout_seconds) is not None:
                self._timers.append(self._loop.call_later(seconds, self.stop, Why.TIMEOUT))
            try:
                report = self._returned(await self._driver.run(self.attempt.workitem))
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException as error:
                logger.debug("The driver of %r raised", self.attempt.workitem, exc_info=True)
                report = self._stopped(error) if self._why or self._loop_is_closing else self._raised(error)
        self.done = True
        self._cancel_timers()
        self.tell(report)

    async def _as_repeat(self, originals: Originals) -> Report | None:
        launch, workitem = self.attempt, self.attempt.workitem
        try:
            found = await in_thread(
                lambda: originals.find(workitem.work_key, workitem.role, workitem.data, launch.policy.is_same)
            )
        except Exception as error:
            return Unsettled(launch, f"This fork's original may have done this, and cannot be read: {describe(error)}")
        if found is None:
            return None
        reason = f"It has not run here, because {found.enactment!r} did the same since the point of the fork."
        return Unsettled(launch, f"{reason} Use the recorded result, or run it again.", found)

    def _returned(self, outcome: object) -> Report:
        if isinstance(outcome, Completion):
            return Finished(self.attempt, outcome)
        if not isinstance(outcome, Child):
            reason = f"The driver returned {brief(outcome, 2000)}, not workitem.complete(...)."
            return (Failed if self._retry_safe else Lost)(self.attempt, reason)
        if not (self._retry_safe and self.attempt.policy.reserves):
            return Failed(self.attempt, "A driver that waits for a child must reserve, and be retry-safe.")
        if self.attempt.workitem.enactment.count("/") >= MAX_DEPTH:
            return Failed(self.attempt, f"No child was started: the limit on their depth is {MAX_DEPTH}.")
        return Suspended(self.attempt, outcome)

    def _raised(self, error: BaseException) -> Report:
        if isinstance(error, Pause):
            return Halted(self.attempt, describe(error), error.limit)
        if isinstance(error, InDoubt):
            return self._unfinished(describe(error))
        if isinstance(error, DriverError):
            return Failed(self.attempt, describe(error), error.retryable, error.retry_after_seconds, error.is_outage)
        reason = f"The driver of {self.attempt.workitem.role!r} raised {locate(error)}"
        return self._unfinished(reason) if outcome_is_unknown(error) else Failed(self.attempt, reason, True)

    def _stopped(self, error: BaseException) -> Report:
        """It raised after it was told to stop. Only a DriverError says that it knows what it had done by then."""
        if self._loop_is_closing or self._why is Why.SHUTDOWN:
            return Lost(self.attempt, INTERRUPTED)
        timed_out, is_known = self._why is Why.TIMEOUT, isinstance(error, DriverError)
        reason = f"{self._timed_out if timed_out else 'It was no longer wanted'}, and was stopped part-way."
        if is_known:
            reason += f" {describe(error)}"
        if is_known or self._retry_safe or self._given_up:
            return Failed(self.attempt, reason, timed_out and self._retry_safe)
        return Lost(self.attempt, reason)

    def _overdue(self) -> Report:
        if self._why is not Why.TIMEOUT:
            return Lost(self.attempt, INTERRUPTED, self._begun)
        return self._unfinished(f"{self._timed_out}, and may still be running.")

    def _unfinished(self, reason: str) -> Report:
        return Failed(self.attempt, reason, True) if self._retry_safe else Lost(self.attempt, reason)

    @property
    def _retry_safe(self) -> bool:
        return self.attempt.policy.safety is not Safety.UNSAFE

    @property
    def _timed_out(self) -> str:
        return f"It timed out after {self.attempt.policy.timeout_seconds:g} s"
