"""The one task that runs an enactment, for as long as it holds the lease.

Its loop is: step the machine, commit, act. Drivers are launched and callers are answered only after the
commit. The machine runs ahead of the store, so when a batch is turned down, the machine is thrown away,
loaded again, and given the same reports.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from enactor.engine.driver import Program, Start
from enactor.engine.errors import LeaseLost, StoreError
from enactor.engine.execution import Execution, check_same_start
from enactor.engine.log.reading import Log
from enactor.engine.machine import Input, Machine
from enactor.engine.reports import Launch, Resume, Suspended
from enactor.engine.runtime.children import Children
from enactor.engine.runtime.crew import Crew
from enactor.engine.runtime.subscriptions import Subscription
from enactor.engine.runtime.threads import in_thread
from enactor.engine.store import Batch, Birth, Lease, Mail, Status, Verdict

if TYPE_CHECKING:
    from enactor.engine.runtime.runtime import Runtime

PATIENCE_MS = 60_000
"""A timer this near is sat out, if no person is needed. A later one is left to the next resume."""


class Owner:
    def __init__(
        self, runtime: "Runtime", enactment: str, program: Program, subscriptions: Sequence[Subscription]
    ) -> None:
        self.enactment, self.program = enactment, program
        self._runtime, self._store, self._subscriptions = runtime, runtime.store, subscriptions
        self.opened, self.closed = asyncio.Event(), asyncio.Event()
        """Opened: its first step is committed, or it has closed without one."""
        self.closing = False
        self.waiters: dict[asyncio.Future[Status], bool] = {}
        """Each with whether it stays through waits for people and timers."""
        self._woken = asyncio.Event()
        self._crew = Crew(program.drivers, subscriptions, self._woken.set)
        self._children = Children(runtime, subscriptions, self._crew.hear)
        self._lease: Lease | Birth | None = None
        self._machine: Machine | None = None
        self._mail, self._mail_due = Mail((), 0), False
        self._resuming = self._stopping = False
        self._stored: tuple[Status, int | None, int] | None = None

    def wake(self) -> None:
        self._woken.set()

    def resume(self) -> None:
        """Someone wants it to go on: look at the mail, and clear a failure or pause."""
        self._resuming |= self._machine is not None and self._machine.state.stop is not None
        self._alert()

    def stop(self) -> None:
        """Start nothing more, interrupt what is running, record what that leaves, and let go."""
        self._stopping = self.closing = True
        self._crew.stop()
        self._children.stop()
        self._woken.set()

    async def serve(self, start: Start | None) -> None:
        outcome: Status | BaseException
        try:
            if start is None or not await self._create(start):
                await self._claim(start)
            while (status := await self._turn()) is None:
                await self._sleep()
            outcome = status
        except (Exception, asyncio.CancelledError) as error:
            outcome = error
        self.closing = True
        try:
            await self._let_go()
        finally:
            self._runtime.forget(self)
            self.opened.set()
            self.closed.set()
            self._answer(outcome, everyone=True)

    async def _create(self, start: Start) -> bool:
        runtime = self._runtime
        execution = Execution.create(self.enactment, self.program, start, runtime.clock())
        self._machine = Machine(execution, self.program.drivers)
        self._lease = Birth(self.enactment, runtime.name, runtime.lease_seconds, self.program.net.name, start.labels)
        if await self._advance(self._machine, self._lease) is Verdict.EXISTS:
            self._machine = self._lease = None
        return self._machine is not None

    async def _claim(self, start: Start | None) -> None:
        runtime = self._runtime
        if start and start.strict:
            await in_thread(partial(check_same_start, Log(self._store, self.enactment), self.program.net, start))
        self._lease = await in_thread(partial(self._store.claim, self.enactment, runtime.name, runtime.lease_seconds))
        runtime.keeper.keep(self._lease, 0, self._alert)
        self._resuming = self._mail_due = True

    async def _turn(self) -> Status | None:
        """Advance until there is nothing to do for now. Gives the status if the lease has been given up."""
        while self._lease is not None and (self._woken.is_set() or self._machine is None):
            self._woken.clear()
            resuming, self._resuming = self._resuming, False
            if self._machine is None or resuming:
                self._machine = await in_thread(partial(self._load, list(self._crew.wanted)))
            if self._mail_due:
                self._mail_due, self._stored = False, None
                self._mail = await in_thread(partial(self._store.mail, self.enactment))
            if await self._advance(self._machine, self._lease, resuming) is Verdict.OVERRULED:
                self._machine, self._mail_due = None, True
                self._resuming |= resuming
        return self._stored[0] if self._lease is None and self._stored else None

    def _load(self, in_flight: list[Launch]) -> Machine:
        execution = Execution.load(Log(self._store, self.enactment), self.program, self._runtime.clock())
        return Machine(execution, self.program.drivers, in_flight)

    async def _advance(self, machine: Machine, lease: Lease | Birth, resuming: bool = False) -> Verdict:
        now_ms, mail, reports = self._runtime.clock(), self._mail, list(self._crew.reports)
        inputs: list[Input] = [*mail.commands, *reports, *([Resume()] if resuming else ())]
        launches, recalls = machine.step(now_ms, inputs, starting=not self._stopping)
        for report in reports:
            if isinstance(report, Suspended) and machine.journal.work(report.launch.workitem.work_key).child:
                self._children.follow(report)
        resting = not launches and self._is_resting(machine, now_ms)
        batch = self._batch(machine, lease, resting)
        verdict = Verdict.WRITTEN
        stored = batch.status, batch.due_ms, batch.mail_count
        if batch.events or batch.release or batch.applied_mail or stored != self._stored:
            was_closing, self.closing = self.closing, self.closing or batch.release
            verdict, lease = await self._runtime.committer.commit(batch)
            self.closing = was_closing or self._stopping or (batch.release and verdict is Verdict.WRITTEN)
            if verdict is Verdict.FENCED:
                raise LeaseLost(self.enactment)
            if verdict in (Verdict.OVERRULED, Verdict.EXISTS):
                return verdict
            self._written(batch, verdict, lease)
        self._stored, self._mail = stored, Mail((), mail.count)
        self._crew.committed(len(reports), launches, recalls)
        if self._stopping:
            self._crew.stop()
        elif self._lease is not None:
            self._children.tend(machine.state, mail.count, now_ms)
        if resting and self._lease is not None and not self._woken.is_set():
            self._answer(batch.status, everyone=False)
        return verdict

    def _is_resting(self, machine: Machine, now_ms: int) -> bool:
        if self._crew.active or self._children.active:
            return False
        if self._stopping:
            return True
        soon = machine.timer_ms is not None and machine.timer_ms - now_ms <= PATIENCE_MS
        if machine.retry_ms is not None or (soon and not machine.wants_people):
            return False
        return not self._children.wanting(machine.state, self._mail.count, now_ms)

    def _batch(self, machine: Machine, lease: Lease | Birth, resting: bool) -> Batch:
        status = machine.status
        if not machine.state.stop and (self._children.active or (self._stopping and machine.has_children)):
            status = Status.RUNNING
        staying = any(self.waiters.values()) and not (self._stopping or machine.state.stop)
        release = resting and not staying
        status = Status.QUEUED if release and status is Status.RUNNING else status
        batch = machine.journal.flush(lease, status, self._due_ms(machine))
        batch.mail_count, batch.applied_mail, batch.release = (
            self._mail.count,
            bool(self._mail.commands),
            release,
        )
        return batch

    def _written(self, batch: Batch, verdict: Verdict, lease: Lease | Birth) -> None:
        self._lease = None if batch.release and verdict is Verdict.WRITTEN else lease
        if isinstance(batch.lease, Birth) and isinstance(self._lease, Lease):
            self._runtime.keeper.keep(self._lease, 0, self._alert)
        if verdict is Verdict.MORE_MAIL:
            self._alert()
        for subscription in self._subscriptions if batch.events else ():
            subscription.publish(self._store, self.enactment, batch.events)
        if self._lease is not None:
            self.opened.set()

    def _due_ms(self, machine: Machine) -> int | None:
        dues = (machine.timer_ms, machine.retry_ms, None if machine.state.stop else self._children.due_ms)
        return min((due for due in dues if due is not None), default=None)

    async def _sleep(self) -> None:
        due_ms = self._due_ms(self._machine) if self._machine else None
        if due_ms is None:
            await self._woken.wait()
            return
        # Never for long: the loop's clock stands still while a laptop sleeps, and the due time does not.
        seconds = min(max(due_ms - self._runtime.clock(), 1) / 1000, 30)
        timer = asyncio.get_running_loop().call_later(seconds, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()

    def _alert(self) -> None:
        self._mail_due = True
        self._woken.set()

    def _answer(self, outcome: Status | BaseException, *, everyone: bool) -> None:
        for waiter, stays in list(self.waiters.items()):
            if everyone or not stays:
                del self.waiters[waiter]
                if waiter.done():
                    continue
                if isinstance(outcome, Status):
                    waiter.set_result(outcome)
                elif isinstance(outcome, asyncio.CancelledError):
                    waiter.cancel()
                else:
                    waiter.set_exception(outcome)

    async def _let_go(self) -> None:
        self._runtime.keeper.drop(self.enactment)
        self._children.stop()
        self._crew.disband(self._runtime.courier.deliver)
        if isinstance(self._lease, Lease):
            with contextlib.suppress(StoreError):  # Then the lease runs out by itself.
                await in_thread(partial(self._store.release, self._lease))
        await self._runtime.courier.drain(self.enactment)
