"""One driver at work on one workitem, under a timeout.

To stop it, its cancel signal is set and its task is cancelled. If the task is still not done after a
grace period, the flight is **overdue**: nobody waits for it any longer, but its result is still reported.
"""

import asyncio
import logging
from collections.abc import Callable
from enum import Enum, auto

from enactor.engine.driver import Child, Completion, Driver
from enactor.engine.errors import DriverError, Pause, describe, locate
from enactor.engine.inspection import brief
from enactor.engine.log.work import Safety
from enactor.engine.reports import Failed, Finished, Halted, Launch, Lost, Report, Suspended

GRACE_SECONDS = 1.0

logger = logging.getLogger("enactor")


class Why(Enum):
    TIMEOUT = auto()
    RECALL = auto()
    SHUTDOWN = auto()


class Flight:
    def __init__(self, launch: Launch, driver: Driver, tell: Callable[[Report], None]) -> None:
        self.launch, self.tell = launch, tell
        self.done = False
        self._driver, self._loop = driver, asyncio.get_running_loop()
        self._why: Why | None = None
        self._begun = False
        self._task = self._loop.create_task(self._fly())
        self._timers: list[asyncio.TimerHandle] = []
        if (seconds := launch.policy.timeout_seconds) is not None:
            self._timers.append(self._loop.call_later(seconds, self.stop, Why.TIMEOUT))

    def stop(self, why: Why) -> None:
        if self.done:
            return
        if self._why is None:
            self.launch.workitem.cancelled.set()
            if self._begun:
                self._task.cancel()
        self._why = why
        # Recalled work that has effects is waited for until its timeout, so that its result gets recorded.
        if why is not Why.RECALL or self.launch.policy.safety is Safety.READ_ONLY:
            seconds = 0 if why is Why.RECALL else GRACE_SECONDS
            self._timers.append(self._loop.call_later(seconds, lambda: self.tell(self._overdue())))

    async def _fly(self) -> None:
        self._begun = True
        try:
            report = self._stopped() if self._why else self._returned(await self._driver.run(self.launch.workitem))
        except asyncio.CancelledError:
            report = self._stopped()
        except (Exception, SystemExit) as error:
            logger.debug("The driver of %r raised", self.launch.workitem, exc_info=True)
            report = self._stopped() if self._why else self._raised(error)
        self.done = True
        for timer in self._timers:
            timer.cancel()
        self.tell(report)

    def _returned(self, outcome: object) -> Report:
        if isinstance(outcome, Completion):
            return Finished(self.launch, outcome)
        policy = self.launch.policy
        if not isinstance(outcome, Child):
            reason = f"The driver returned {brief(outcome, 2000)}, not workitem.complete(...)."
            return (Lost if policy.safety is Safety.UNSAFE else Failed)(self.launch, reason)
        if policy.safety is Safety.UNSAFE or not policy.reserves:
            return Failed(self.launch, "A driver that waits for a child must reserve, and be retry-safe.")
        return Suspended(self.launch, outcome)

    def _raised(self, error: BaseException) -> Report:
        if isinstance(error, Pause):
            return Halted(self.launch, describe(error), error.limit)
        if isinstance(error, DriverError):
            return Failed(self.launch, describe(error), error.retryable, error.retry_after_seconds)
        return Failed(self.launch, f"The driver of {self.launch.workitem.role!r} raised {locate(error)}", True)

    def _stopped(self) -> Report:
        if self._why is Why.TIMEOUT:
            return Failed(self.launch, f"{self._timed_out}, and was stopped part-way.", True)
        if self._why is Why.RECALL:
            return Failed(self.launch, "It was no longer wanted, and was stopped part-way.")
        return Lost(self.launch, "It was interrupted while it was running.")

    def _overdue(self) -> Report:
        if self._why is not Why.TIMEOUT:
            return Lost(self.launch, "It was interrupted while it was running.")
        reason = f"{self._timed_out}, and may still be running."
        return (
            Lost(self.launch, reason)
            if self.launch.policy.safety is Safety.UNSAFE
            else Failed(self.launch, reason, True)
        )

    @property
    def _timed_out(self) -> str:
        return f"It timed out after {self.launch.policy.timeout_seconds:g} s"
