"""The one task that runs an enactment, for as long as it holds the lease.

Each turn steps the machine, commits, and acts. Drivers are launched and callers are answered only after
the commit. The machine runs ahead of the store, so when a batch is turned down, the machine is thrown
away, loaded again, and given the same reports.
"""

import asyncio
import contextlib
import logging
from functools import partial
from typing import TYPE_CHECKING

from enactor.engine.control import cancellation
from enactor.engine.errors import EnactorError, LeaseLost, Owned, StoreError
from enactor.engine.kernel.driver import MAX_BACKOFF_SECONDS, Program, Start
from enactor.engine.kernel.execution import Execution, check_same_start
from enactor.engine.kernel.machine import Input, Machine
from enactor.engine.kernel.reports import Attempt, Failed, Resume
from enactor.engine.log.originals import Originals
from enactor.engine.log.owners import WORKER
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.store import Batch, CommitStatus, Lease, Mail, NewEnactment, Status
from enactor.engine.runtime.aftermath import Aftermath
from enactor.engine.runtime.attempts import Attempts
from enactor.engine.runtime.callers import Caller, Callers, CannotRunHere
from enactor.engine.runtime.children import Children
from enactor.engine.runtime.subscriptions import Subscribers
from enactor.engine.runtime.threads import in_thread, outlast

if TYPE_CHECKING:
    from enactor.engine.runtime.runtime import Runtime

PATIENCE_MS = 60_000
"""A timer this near is sat out, if no person is needed. A later one is left to the next resume."""

WATCH_SECONDS = 0.05
"""How often a caller looks whether the other process that has its enactment is done."""

LONGEST_SLEEP_SECONDS = 30
"""The loop's clock stands still while a laptop sleeps, and due times do not."""

logger = logging.getLogger("enactor")


class Runner:
    def __init__(
        self, runtime: "Runtime", enactment: str, program: Program, first: Caller, lease: Lease | None = None
    ) -> None:
        self._runtime, self._store, self._enactment, self._program = runtime, runtime.store, enactment, program
        self._woken = asyncio.Event()
        self._callers, self._audience = Callers(first), Subscribers(runtime.store, enactment)
        self._audience.add(first.subscriptions)
        self._audience.add(runtime.onlookers)
        self._crew = Attempts(runtime.store, program.drivers, self._audience, runtime.slots, self.wake)
        if "/" in enactment:
            self._crew.originals = Originals(self._store, enactment)
        self._children = Children(runtime, self._audience, self._callers, self._crew.hear)
        self._lease: Lease | None = None
        self._machine: Machine | None = None
        self._mail = Mail((), 0)
        self._mail_due = self._resuming = self._draining = self._stopping = self._has_told_of_outage = False
        self._status = Status.QUEUED
        self._due_ms: int | None = None
        self.aftermath: Aftermath | None = None
        self.task = runtime.loop.create_task(self._serve(first.start, lease))
        self.task.add_done_callback(self._close)
        if runtime.stopping:
            self.stop()

    def wake(self) -> None:
        self._woken.set()

    def join(self, caller: Caller) -> None:
        self._callers.newcomers.append(caller)
        self._woken.set()

    async def leave(self, caller: Caller) -> None:
        """The last to leave stops the enactment."""
        self._callers.remove(caller)
        self._woken.set()
        if not self._callers:
            self.stop()
            await asyncio.wait([self.task])

    def drain(self) -> None:
        """Start nothing more, and let go when what is running is committed. Later callers get the next owner."""
        self._start_no_more()
        self._children.drain()

    def stop(self) -> None:
        """Start nothing more, interrupt what is running, record what that leaves, and let go."""
        self._start_no_more()
        self._stopping = True
        self._crew.stop()
        self._children.stop()

    def _start_no_more(self) -> None:
        self._draining = True
        self._callers.admitted += self._callers.newcomers  # Or they would start it again at once.
        self._callers.newcomers = []
        self._woken.set()

    async def _serve(self, start: Start | None, claimed: Lease | None) -> None:
        try:
            await self._own(start, claimed)
        except EnactorError as error:
            if not self.task.cancelling():
                raise
            logger.warning("%s", error)  # The loop is closing, and would print a traceback that no caller can catch.
            raise asyncio.CancelledError from None

    async def _own(self, start: Start | None, claimed: Lease | None) -> None:
        try:
            await self._runtime.courier.drain(self._enactment)  # A result on its way is not work cut off.
            if claimed:
                self._take_up(claimed)
            elif not (start and await self._create(start)):
                await self._claim(start)
            while self._lease:
                await self._sleep()
                await self._turn(self._lease)
            if self._machine and self._machine.unable and not self._draining:
                raise CannotRunHere(self._enactment, self._program, self._machine.unable)
        finally:
            await self._let_go()

    async def _create(self, start: Start) -> bool:
        runtime, program = self._runtime, self._program
        machine = Machine(Execution.create(self._enactment, program, start, runtime.clock()), program.drivers)
        self._crew.labels = start.labels
        birth = NewEnactment(self._enactment, runtime.name, runtime.lease_seconds, program.net.name, start.labels)
        if not await self._advance(machine, birth):
            return False
        self._machine = machine
        return True

    async def _claim(self, start: Start | None) -> None:
        runtime = self._runtime
        await self._check(start)
        claim = partial(self._store.claim, self._enactment, runtime.name, runtime.lease_seconds)
        while True:
            try:
                return self._take_up(await in_thread(claim))
            except Owned as refusal:
                if self._callers.patient:
                    await self._leave_to_other_owner()
                    if await self._has_read_its_mail():
                        return None
                elif refusal.owner.startswith(WORKER) and not runtime.is_worker:
                    await self._leave_to_other_owner()
                elif not (await self._look()).ended:  # Then its owner is only tidying up.
                    raise
            if self._draining or self._status.ended:
                return None

    def _take_up(self, lease: Lease) -> None:
        self._hold(lease)
        self._resuming = True
        self._alert()

    async def _leave_to_other_owner(self) -> None:
        """Wait until it is no longer running there. A failure or pause that comes of that is only reported."""
        while not self._draining:
            await self._admit_newcomers()
            for caller in self._callers.admitted:
                caller.revives = False
            self._callers.opened()
            self._due_ms = self._runtime.clock() + round(WATCH_SECONDS * 1000)
            await self._sleep()
            if await self._look() is not Status.RUNNING:
                return

    async def _has_read_its_mail(self) -> bool:
        """And has come to rest since. An owner that stays never lets go, so this is all there is to wait for."""
        mail = await in_thread(partial(self._store.mail, self._enactment))
        is_at_rest = not mail.commands and await self._look() not in (Status.RUNNING, Status.QUEUED)
        return is_at_rest and not self._callers.staying

    async def _look(self) -> Status:
        summary = await in_thread(partial(self._store.summary, self._enactment))
        self._status = summary.status if summary else Status.QUEUED
        return self._status

    async def _check(self, start: Start | None) -> None:
        if start and start.strict:
            await in_thread(partial(check_same_start, Log(self._store, self._enactment), self._program.net, start))

    async def _sleep(self) -> None:
        timer = None
        if self._due_ms is not None:
            seconds = min(max(self._due_ms - self._runtime.clock(), 1) / 1000, LONGEST_SLEEP_SECONDS)
            timer = self._runtime.loop.call_later(seconds, self._woken.set)
        if self._stopping or not self.task.cancelling():
            with contextlib.suppress(asyncio.CancelledError):
                await self._woken.wait()
        if timer:
            timer.cancel()
        if self.task.cancelling() and not self._stopping:  # The loop is closing.
            self.stop()
        self._woken.clear()

    async def _turn(self, lease: Lease) -> None:
        await self._admit_newcomers()
        if self._machine is None:
            self._machine = await in_thread(partial(self._load, list(self._crew.wanted)))
        alerted, self._mail_due = self._mail_due, False
        if alerted:
            self._mail = await in_thread(partial(self._store.mail, self._enactment))
            self._children.stir()
        # An alert may mean that the lease is gone, and only a commit can tell.
        if not await self._advance(self._machine, lease, always_commit=alerted):
            self._machine = None
            self._alert()

    async def _admit_newcomers(self) -> None:
        while self._callers.newcomers and not self._draining:
            await self._admit(self._callers.newcomers[0])

    async def _admit(self, caller: Caller) -> None:
        try:
            await self._check(caller.start)
        except EnactorError as error:
            caller.tell(error)
            self._callers.remove(caller)
        if caller in self._callers.newcomers:
            self._callers.newcomers.remove(caller)
            self._callers.admitted.append(caller)
            self._audience.add(caller.subscriptions)
            self._mail_due = True
            if caller.revives and self._machine and self._machine.state.stop:  # Its code may have raised half-way.
                self._machine, self._resuming = None, True

    def _load(self, in_flight: list[Attempt]) -> Machine:
        execution = Execution.load(Log(self._store, self._enactment), self._program, self._runtime.clock())
        if summary := self._store.summary(self._enactment):
            self._crew.labels = summary.labels
            if summary.fork_of:
                self._crew.originals = Originals(self._store, self._enactment)
        return Machine(execution, self._program.drivers, in_flight)

    async def _advance(self, machine: Machine, lease: Lease | NewEnactment, *, always_commit: bool = False) -> bool:
        """Step, commit and act. False if the store turned the step down, and so nothing was done."""
        now_ms, reports = self._runtime.clock(), list(self._crew.reports)
        revives, leaving = self._callers.reviving, self._draining or self._runtime.draining
        inputs: list[Input] = [*self._mail.commands, *reports, *([Resume(revives)] if self._resuming else ())]
        launches, recalls = machine.step(now_ms, inputs, starting=not leaving, room=self._crew.room)
        self._crew.book(launches, () if leaving else machine.crowded_out)
        self._children.follow(reports)
        resting = not launches and self._is_resting(machine, now_ms, leaving)
        batch = self._batch(machine, lease, resting)
        changed = batch.events or batch.release or (batch.status, batch.due_ms) != (self._status, self._due_ms)
        if (changed or always_commit) and not await self._commit(batch):
            self._crew.book()
            return False
        self._resuming, self._mail = False, Mail((), self._mail.count)
        self._crew.committed(len(reports), launches, recalls)
        if self._stopping:
            self._crew.stop()
        if batch.cancels:
            await self._tidy(batch)
        if not self._has_told_of_outage and (machine.retry_ms or Failed in map(type, reports)):
            await self._tell_of_outage(machine.state)
        if self._lease:
            self._children.tend(machine.state, now_ms)
            self._callers.opened()
            if resting and not (self._woken.is_set() or machine.unable):
                self._callers.rested(batch.status)
        return True

    def _is_resting(self, machine: Machine, now_ms: int, leaving: bool) -> bool:
        if self._crew.active or machine.journal.abandoned or self._children.busy(machine.state, now_ms):
            return False
        timer_is_near = machine.timer_ms is not None and machine.timer_ms - now_ms <= PATIENCE_MS
        retry_is_near = machine.retry_ms is not None and machine.retry_ms - now_ms <= MAX_BACKOFF_SECONDS * 1000
        sits_out = (retry_is_near or (timer_is_near and not machine.wants_people)) and not self._runtime.is_worker
        return leaving or not (machine.crowded_out or sits_out)

    def _batch(self, machine: Machine, lease: Lease | NewEnactment, resting: bool) -> Batch:
        status, due_ms, halted = machine.status, None, machine.state.stop is not None
        if not halted:
            dues = (machine.timer_ms, machine.retry_ms, self._children.due_ms)
            due_ms = min((due for due in dues if due is not None), default=None)
            if status is Status.WAITING and not self._children.all_parked(machine.state):
                status = Status.RUNNING
        release = resting and (halted or bool(machine.unable) or self._draining or not self._callers.staying)
        batch = machine.journal.flush(lease, Status.QUEUED if release and status is Status.RUNNING else status, due_ms)
        batch.mail_count, batch.applied_mail, batch.release = self._mail.count, bool(self._mail.commands), release
        return batch

    async def _commit(self, batch: Batch) -> bool:
        verdict, lease = await outlast(self._runtime.committer.commit(batch, alone=self._runtime.has_one_owner))
        if verdict is CommitStatus.FENCED:
            raise LeaseLost(self._enactment)
        if isinstance(lease, NewEnactment) or verdict is CommitStatus.CONFLICT:
            return False
        self._status, self._due_ms = batch.status, batch.due_ms
        if verdict is CommitStatus.MORE_MAIL:
            self._alert()
        elif batch.release:
            self._lease = None
        elif self._lease is None:
            self._hold(lease)
        self._audience.publish(batch.events)
        return True

    async def _tell_of_outage(self, state: State) -> None:
        """Once. A worker makes an owner for each attempt, so it tells only of the first."""
        failures = [work.failures for work in state.work.values() if work.outage_since_ms]
        if failures and (min(failures) == 1 or not self._runtime.is_worker):
            self._has_told_of_outage = True
            reason = await in_thread(partial(Log(self._store, self._enactment).reason, state))
            logger.warning("Run %s waits out an outage. %s", self._enactment, reason)

    async def _tidy(self, batch: Batch) -> None:
        """Close the logs of abandoned children that are parked. Those that run see to their own."""
        for command in batch.cancels:
            await in_thread(partial(cancellation.tidy, self._store, command.enactment))
        self._children.stir()
        self._woken.set()

    def _hold(self, lease: Lease) -> None:
        self._lease = lease
        self._runtime.keeper.keep(lease, self._alert)

    def _alert(self) -> None:
        self._mail_due = True
        self._woken.set()

    async def _let_go(self) -> None:
        runtime, crew, children = self._runtime, self._crew, self._children
        runtime.keeper.drop(self._enactment)
        crew.disband(runtime.courier.deliver)
        if self.task.cancelling():  # A closing loop runs no new task to its end.
            self.stop()
        elif crew.active or children.active:
            self.aftermath = Aftermath(self._store, runtime.courier, self._enactment, crew, children, self._woken)
            runtime.see_out(self.aftermath)
        if self._lease:
            with contextlib.suppress(StoreError):  # Then the lease runs out by itself.
                await in_thread(partial(self._store.release, self._lease))
        await runtime.courier.drain(self._enactment)  # The process may be about to exit.

    def _close(self, task: asyncio.Task[None]) -> None:
        self._runtime.forget(self._enactment)
        self._machine = None  # An owner is in a cycle with its crew, and would keep the marking until a collection.
        self._callers.closed(asyncio.CancelledError() if task.cancelled() else task.exception() or self._status)
