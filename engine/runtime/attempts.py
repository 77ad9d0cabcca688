"""Running attempts, and getting each one's report to the log.

An `AttemptTask` runs one driver on one workitem, under a timeout. To stop it, the workitem's cancel signal is set and
the task is cancelled. If the task is still not done after a grace period, the attempt is **overdue**: nobody waits
for it any longer, but its result is still reported.

The runtime's `AttemptTable` holds every attempt that is waited for. A report goes to the runner that started the
attempt. If that runner has gone, because it lost its lease or its store failed, the attempt is an **orphan**, and
its result is posted to the enactment's mailbox. Exiting the process would interrupt orphans, so their callers wait
for them, and so does a worker that drains. The enactment does not wait: it can have a new runner at once, even in
this process.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from enactor.engine.errors import DriverError, InDoubt, Pause, StoreError, describe, locate
from enactor.engine.kernel.doubt import outcome_is_unknown
from enactor.engine.kernel.driver import MAX_DEPTH, Child, Completion, Driver
from enactor.engine.kernel.reports import Attempt, Doubted, Failed, Finished, Halted, Lost, Report, Suspended
from enactor.engine.log.originals import Originals
from enactor.engine.log.store import Status, Store, StoreClosed
from enactor.engine.log.work import Safety
from enactor.engine.net.value_scan import brief
from enactor.engine.runtime.outbox import ResultOutbox
from enactor.engine.runtime.threads import in_thread, start_thread

GRACE_SECONDS = 1.0
ORPHAN_POLL_SECONDS = 0.25
"""How often to check whether an orphan's enactment was cancelled. Only the holder of a lease is notified of mail."""
INTERRUPTED = "It was interrupted while it was running."

logger = logging.getLogger("enactor")


class StopReason(Enum):
    TIMEOUT = auto()
    CANCEL = auto()
    """The result is no longer wanted."""
    SHUTDOWN = auto()


Stop = Callable[[StopReason], None]
"""Stops one attempt."""

Receiver = Callable[[Report | None], None]
"""A runner's method for taking reports, and that runner's key in the table.

It is called with None when a child stops running without having ended.
"""


@dataclass
class OrphanedAttempt:
    stop: Stop
    reported: asyncio.Event
    mailed: asyncio.Task[None]
    """Done when its result, if it has one, is in the mailbox."""
    is_superseded: bool = False
    """The enactment has been run again here since, so cancelling an earlier caller no longer stops this attempt."""


class AttemptTable:
    """The attempts that one runtime waits for. Running a child counts as its parent's attempt."""

    def __init__(self, store: Store, outbox: ResultOutbox) -> None:
        self._store, self._outbox = store, outbox
        self._by_runner: dict[Receiver, dict[Attempt, Stop]] = {}
        self._orphans: dict[Attempt, OrphanedAttempt] = {}
        self._polling: asyncio.Task[None] | None = None

    def attach(self, runner: Receiver) -> dict[Attempt, Stop]:
        """Give a runner its part of the table. It adds each attempt that it starts, and `report` removes it."""
        return self._by_runner.setdefault(runner, {})

    def report(self, runner: Receiver, attempt: Attempt, report: Report | None) -> None:
        """Give a report to the runner that started the attempt, or mail it if that runner has gone."""
        if runner in self._by_runner:
            self._by_runner[runner].pop(attempt, None)
            runner(report)
        elif report:
            self._outbox.deliver(report)
        if orphan := self._orphans.get(attempt):
            orphan.reported.set()

    def detach(self, runner: Receiver, *, is_loop_closing: bool) -> list[OrphanedAttempt]:
        """Remove a runner, and give the attempts that it leaves running."""
        orphans = []
        for attempt, stop in self._by_runner.pop(runner).items():
            if not attempt.policy.reserves:  # The next runner will simply do it again.
                stop(StopReason.CANCEL)
            if is_loop_closing:  # A closing loop would not finish the task that waits for an orphan.
                stop(StopReason.SHUTDOWN)
            else:
                orphans.append(self._orphan(attempt, stop))
        return orphans

    def orphans(self, enactment: str | None = None) -> list[OrphanedAttempt]:
        """The orphans of an enactment and its descendants, or all orphans. Safe from any thread."""
        return [
            orphan
            for attempt, orphan in self._orphans.copy().items()
            if enactment is None or f"{attempt.workitem.enactment}/".startswith(f"{enactment}/")
        ]

    def _orphan(self, attempt: Attempt, stop: Stop) -> OrphanedAttempt:
        async def until_mailed() -> None:
            await orphan.reported.wait()
            await self._outbox.drain(attempt.workitem.enactment)

        loop = asyncio.get_running_loop()
        orphan = self._orphans[attempt] = OrphanedAttempt(stop, asyncio.Event(), loop.create_task(until_mailed()))
        orphan.mailed.add_done_callback(lambda _: self._forget(attempt))
        self._polling = self._polling or loop.create_task(self._poll_for_cancels())
        return orphan

    def _forget(self, attempt: Attempt) -> None:
        orphan = self._orphans.pop(attempt)
        if not orphan.reported.is_set():  # The store or the loop is closing, so there is nothing left to report to.
            orphan.stop(StopReason.SHUTDOWN)
        if self._polling and not self._orphans:
            self._polling.cancel()
            self._polling = None

    async def _poll_for_cancels(self) -> None:
        while True:
            for enactment in dict.fromkeys(attempt.workitem.enactment for attempt in self._orphans):
                with contextlib.suppress(StoreError):  # The next round tries again.
                    await self._check_for_cancel(enactment)
            await asyncio.sleep(ORPHAN_POLL_SECONDS)

    async def _check_for_cancel(self, enactment: str) -> None:
        try:
            summary = await start_thread(partial(self._store.summary, enactment))
        except StoreClosed:
            for orphan in self.orphans():
                orphan.mailed.cancel()
        else:
            if summary and summary.status is Status.CANCELLED:
                for orphan in self.orphans(enactment):
                    orphan.stop(StopReason.CANCEL)


async def wait_for_orphans(orphans: Collection[OrphanedAttempt], *, interrupt: bool = False) -> None:
    for orphan in orphans if interrupt else ():
        orphan.stop(StopReason.SHUTDOWN)
    if orphans:
        await asyncio.wait([orphan.mailed for orphan in orphans])


class AttemptTask:
    """Runs a driver, and turns whatever happens into a report. An overdue attempt reports again when it ends."""

    def __init__(
        self,
        attempt: Attempt,
        driver: Driver,
        on_report: Callable[[Report], None],
        slot: AbstractAsyncContextManager[None],
        originals: Originals | None,
    ) -> None:
        """`slot` is held while the driver runs. `originals` is given if the enactment may be part of a fork."""
        self._attempt, self._driver, self._on_report, self._originals = attempt, driver, on_report, originals
        self._loop = asyncio.get_running_loop()
        self._stop_reason: StopReason | None = None
        self._has_begun = self._has_ended = self._is_overdue = False
        self._own_cancels = 0
        """How many times `stop` has cancelled the task. At most once: a second would end its wait for a thread."""
        self._timers: list[asyncio.TimerHandle] = []
        self.task = self._loop.create_task(self._run(slot))

    def stop(self, reason: StopReason) -> None:
        if self._has_ended or reason is self._stop_reason:
            return
        if self._stop_reason is None:
            self._attempt.workitem.cancelled.set()
            if self._has_begun and not self._is_loop_closing:
                self._own_cancels = 1
                self.task.cancel()
        self._stop_reason = reason
        # Cancelled work that has effects is waited for until its timeout, so that its result gets recorded.
        if reason is not StopReason.CANCEL or self._attempt.policy.safety is Safety.READ_ONLY:
            grace_seconds = 0 if reason is StopReason.CANCEL else GRACE_SECONDS
            self._timers.append(self._loop.call_later(grace_seconds, self._give_up))

    @property
    def _is_loop_closing(self) -> bool:
        """Whether someone else has cancelled the task. Then its thread may still be running when the task ends."""
        return self.task.cancelling() > self._own_cancels

    def _give_up(self) -> None:
        self._is_overdue = True
        if self._is_loop_closing:  # The loop waits for every task, so this one must stop waiting for its thread.
            self.task.cancel()
        if self._stop_reason is StopReason.TIMEOUT:
            self._report(self._unfinished(f"{self._timed_out}, and may still be running."))
        else:
            self._report(Lost(self._attempt, INTERRUPTED, self._has_begun))

    def _report(self, report: Report) -> None:
        while self._timers:
            self._timers.pop().cancel()
        self._on_report(report)

    async def _run(self, slot: AbstractAsyncContextManager[None]) -> None:
        async with slot:
            repeat = await self._as_repeat(self._originals) if self._originals and self._attempt.may_repeat else None
            report = repeat or await self._call_driver()
            self._has_ended = True
            self._report(report)

    async def _call_driver(self) -> Report:
        if self._stop_reason:
            return Lost(self._attempt, "It was stopped before it began.", begun=False)
        self._has_begun = True
        if (seconds := self._attempt.policy.timeout_seconds) is not None:
            self._timers.append(self._loop.call_later(seconds, self.stop, StopReason.TIMEOUT))
        try:
            return self._returned(await self._driver.run(self._attempt.workitem))
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            logger.debug("The driver of %r raised", self._attempt.workitem, exc_info=True)
            return self._stopped(error) if self._stop_reason or self._is_loop_closing else self._raised(error)

    async def _as_repeat(self, originals: Originals) -> Report | None:
        """In a fork, work that its original has already done is put in doubt instead of being run."""
        attempt, workitem = self._attempt, self._attempt.workitem
        work = workitem.role, workitem.data, attempt.policy.is_same, attempt.digests

        def search() -> Report | None:
            if found := originals.find(workitem.work_key, *work):
                reason = f"It has not run here, because {found.enactment!r} did the same since the point of the fork."
                return Doubted(attempt, f"{reason} Use the recorded result, or run it again.", found)
            if found := originals.find_erased(*work):
                reason = f"It has not run here, because {found.enactment!r} may have done the same at event {found.seq}"
                return Doubted(attempt, f"{reason}, whose text is partly erased. Give its result, or run it again.")
            return None

        try:
            return await in_thread(search)
        except Exception as error:
            return Doubted(attempt, f"This fork's original may have done this, and cannot be read: {describe(error)}")

    def _returned(self, outcome: object) -> Report:
        attempt = self._attempt
        if isinstance(outcome, Completion):
            return Finished(attempt, outcome)
        if not isinstance(outcome, Child):
            reason = f"The driver returned {brief(outcome, 2000)}, not workitem.complete(...)."
            return (Failed if self._is_retry_safe else Lost)(attempt, reason)
        if not (self._is_retry_safe and attempt.policy.reserves):
            return Failed(attempt, "A driver that waits for a child must reserve, and be retry-safe.")
        if attempt.workitem.enactment.count("/") >= MAX_DEPTH:
            return Failed(attempt, f"No child was started: the limit on their depth is {MAX_DEPTH}.")
        return Suspended(attempt, outcome)

    def _raised(self, error: BaseException) -> Report:
        attempt = self._attempt
        if isinstance(error, Pause):
            return Halted(attempt, describe(error), error.limit)
        if isinstance(error, InDoubt):
            return self._unfinished(describe(error))
        if isinstance(error, DriverError):
            return Failed(attempt, describe(error), error.retryable, error.retry_after_seconds, error.is_outage)
        reason = f"The driver of {attempt.workitem.role!r} raised {locate(error)}"
        return self._unfinished(reason) if outcome_is_unknown(error) else Failed(attempt, reason, True)

    def _stopped(self, error: BaseException) -> Report:
        """The driver raised after it was told to stop. Only a DriverError shows that it knows how far it got."""
        if self._is_loop_closing or self._stop_reason is StopReason.SHUTDOWN:
            return Lost(self._attempt, INTERRUPTED)
        timed_out, is_known = self._stop_reason is StopReason.TIMEOUT, isinstance(error, DriverError)
        reason = f"{self._timed_out if timed_out else 'It was no longer wanted'}, and was stopped part-way."
        if is_known:
            reason += f" {describe(error)}"
        if is_known or self._is_retry_safe or self._is_overdue:
            return Failed(self._attempt, reason, timed_out and self._is_retry_safe)
        return Lost(self._attempt, reason)

    def _unfinished(self, reason: str) -> Report:
        """The outcome is unknown: retry-safe work can be tried again, and any other is in doubt."""
        return Failed(self._attempt, reason, True) if self._is_retry_safe else Lost(self._attempt, reason)

    @property
    def _is_retry_safe(self) -> bool:
        return self._attempt.policy.safety is not Safety.UNSAFE

    @property
    def _timed_out(self) -> str:
        return f"It timed out after {self._attempt.policy.timeout_seconds:g} s"
