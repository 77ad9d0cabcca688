"""A worker: it claims the enactments that could go on, and runs each until it comes to rest.

Workers share nothing but the store, and a claim is an ordinary lease. Only top-level enactments are claimed:
children run under their parent, which the store wakes for their mail and timers.
"""

import asyncio
import contextlib
import logging
import math
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple, Protocol

from enactor.engine.clock import now_ms
from enactor.engine.control.cancellation import tidy
from enactor.engine.control.quarantine import MAX_CRASHES, TRIAL_SECONDS, set_aside
from enactor.engine.errors import DamagedLog, LeaseLost, StoreError, UnknownId, describe
from enactor.engine.kernel.driver import Program
from enactor.engine.log.reading import Log
from enactor.engine.log.state import MALFORMED
from enactor.engine.log.store import (
    DEFER_SECONDS,
    LEASE_SECONDS,
    Claim,
    ClaimQuery,
    Hindrance,
    Lease,
    Status,
    Store,
    StoreClosed,
)
from enactor.engine.runtime.runtime import Runtime
from enactor.engine.runtime.subscriptions import Subscription
from enactor.engine.runtime.threads import in_thread, start_thread

CONCURRENCY = 32
GRACE_SECONDS = 25.0
LETTING_GO_SECONDS = 10
"""How long a worker that has stopped waits for a store that is locked or out of reach."""
LONGEST_SLEEP_SECONDS = 0.25
"""No bell rings for a timer or for a lease that runs out."""
ROLL_CALL_SECONDS = 1
"""How often it looks for owners that were processes on this host, and are dead."""
CLAIMS_AT_ONCE = 1000

logger = logging.getLogger("enactor")


class RegisteredProgram(NamedTuple):
    program: Program
    subscriptions: Iterable[Subscription] = ()


class ProgramRegistry(Protocol):
    """What a worker can run."""

    @property
    def nets(self) -> Collection[str]: ...

    @property
    def programs(self) -> Collection[str]:
        """The keys that it has code for."""

    def recognise(self, log: Log) -> tuple[str, RegisteredProgram | None]:
        """The key of the code that an enactment needs, the same in every worker, and that code if it is here."""


class Worker:
    """Made and used on one running event loop."""

    def __init__(
        self,
        store: Store,
        repertoire: ProgramRegistry,
        *,
        concurrency: int = CONCURRENCY,
        role_limits: Mapping[str, int] | None = None,
        lease_seconds: float = LEASE_SECONDS,
        clock: Callable[[], int] = now_ms,
        subscriptions: Iterable[Subscription] = (),
    ) -> None:
        self.runtime = Runtime(
            store,
            lease_seconds=lease_seconds,
            clock=clock,
            subscriptions=subscriptions,
            role_limits=role_limits,
            is_worker=True,
        )
        self._store, self._repertoire, self._concurrency = store, repertoire, concurrency
        self._running: dict[str, asyncio.Task[None]] = {}
        self._suspect: str | None = None
        """Nothing is claimed while it has one."""
        self._dismissed: set[str] = set()
        """Those of its runs that it has told to finish their work under way and let go."""
        self._woken, self._bell = asyncio.Event(), _Bell(self.runtime.loop, self._wake)
        self._over = asyncio.Event()
        self._dead: Collection[str] = ()
        self._roll_call_at = -math.inf
        self._strangers: set[str] = set()
        self._is_troubled = False

    async def run(self) -> None:
        """Work until drained or stopped. Cancelling it is `stop`. Raises StoreClosed."""
        working = self.runtime.loop.create_task(self._work())
        working.add_done_callback(lambda _: self._over.set())
        try:
            await self._over.wait()
        except asyncio.CancelledError:
            self.stop()
            await self._over.wait()
            raise
        if working.done():
            working.result()
        else:
            logger.warning("The worker could not reach the store to let go. Its leases will run out by themselves.")

    def drain(self, grace_seconds: float = GRACE_SECONDS) -> None:
        """Claim and start nothing more, and give the work under way so long to finish."""
        is_busy = bool(self._running) or self.runtime.has_aftermaths or self.runtime.courier.active
        if is_busy and not self.runtime.draining:
            logger.info("The worker is stopping. Work under way has %g s to finish.", grace_seconds)
        self.runtime.drain()
        self.runtime.loop.call_later(grace_seconds if is_busy else 0, self.stop)
        self._wake()

    def stop(self) -> None:
        """Interrupt the work under way, record what that leaves, and let go."""
        self.runtime.stop()
        self.runtime.loop.call_later(LETTING_GO_SECONDS, self._over.set)
        self._wake()

    async def _work(self) -> None:
        try:
            poll_seconds = min(await start_thread(partial(self._store.watch, self._bell)), LONGEST_SLEEP_SECONDS)
            logger.info("The worker is ready for %s.", "; ".join(self._repertoire.programs))
            while not self.runtime.draining:
                self._woken.clear()
                await self._claim()
                await self._sleep(poll_seconds)
        except BaseException:
            self.stop()
            raise
        finally:
            if self._running:
                await asyncio.wait(self._running.values())
            await self.runtime.finish()

    def _wake(self) -> None:
        self._woken.set()

    async def _sleep(self, seconds: float) -> None:
        timer = self.runtime.loop.call_later(seconds, self._wake)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()

    async def _claim(self) -> None:
        if self._suspect or len(self._running) >= self._concurrency:
            return
        try:
            await self._call_roll()
            claims = await start_thread(partial(self._store.claim_ready, self._demand()))
        except StoreClosed:
            raise
        except StoreError as error:
            if not self._is_troubled:
                logger.warning("The worker can claim nothing for now. %s", error)
            self._is_troubled = True
            return
        self._is_troubled = False
        for claim in claims:
            if claim.crashes:
                self._suspect = claim.lease.enactment
            task = self._running[claim.lease.enactment] = self.runtime.loop.create_task(self._attend(claim))
            task.add_done_callback(partial(self._attended, claim.lease.enactment))

    async def _call_roll(self) -> None:
        if (now := self.runtime.loop.time()) - self._roll_call_at >= ROLL_CALL_SECONDS:
            self._dead, self._roll_call_at = await start_thread(self._store.dead_owners), now
            await start_thread(self._sweep)

    def _sweep(self) -> None:
        """Nobody claims what has ended. So its last mail, such as its cancel, stays if the one who had it died."""
        for enactment in self._store.untidy():
            with contextlib.suppress(UnknownId, DamagedLog, *MALFORMED):  # It was deleted, or an audit will show why.
                tidy(self._store, enactment)

    def _demand(self) -> ClaimQuery:
        runtime, repertoire = self.runtime, self._repertoire
        return ClaimQuery(
            owner=runtime.name,
            lease_seconds=runtime.lease_seconds,
            nets=list(repertoire.nets),
            programs=list(repertoire.programs),
            ready_by_ms=runtime.clock(),
            most=min(self._concurrency - len(self._running), CLAIMS_AT_ONCE),
            running=list(self._running),
            dead=list(self._dead),
        )

    async def _attend(self, claim: Claim) -> None:
        lease = claim.lease
        try:
            key, code = await in_thread(partial(self._repertoire.recognise, Log(self._store, lease.enactment)))
            if code is None:
                await self._pass_over(lease, key)
            elif claim.crashes >= MAX_CRASHES:
                await in_thread(partial(set_aside, self._store, lease, self.runtime.clock()))
                logger.warning("Set aside %s: %d workers in a row died running it.", lease.enactment, claim.crashes)
            elif claim.crashes:
                await self._try_alone(lease, code)
            else:
                await self._enact(lease, code)
        except LeaseLost as error:
            logger.warning("%s", error)
        except Exception as error:
            await self._defer(lease, describe(error))

    async def _try_alone(self, lease: Lease, code: RegisteredProgram) -> None:
        """A suspect's trial. The other runs first finish their work under way, and go back to the queue."""
        runtime, suspect, timers = self.runtime, lease.enactment, list[asyncio.TimerHandle]()
        logger.info("Running %s alone: a process died or stalled while running it.", suspect)
        runtime.keeper.keep(lease, lambda: None)
        try:
            while others := {each: task for each, task in self._running.items() if each != suspect}:
                for each in others:  # Again each time, for those that had not begun.
                    self._dismiss(each)
                await asyncio.wait(others.values(), timeout=LONGEST_SLEEP_SECONDS)
            if runtime.draining:  # A batch that let go of it would clear it, untried.
                await in_thread(partial(self._store.release, lease))
                return
            await self._enact(
                lease, code, lambda: timers.append(runtime.loop.call_later(TRIAL_SECONDS, self._dismiss, suspect))
            )
        finally:
            runtime.keeper.drop(suspect)
            for timer in timers:
                timer.cancel()

    def _dismiss(self, enactment: str) -> None:
        self._dismissed.add(enactment)
        self.runtime.drain_one(enactment)

    async def _enact(self, lease: Lease, code: RegisteredProgram, on_open: Callable[[], object] | None = None) -> None:
        status = await self.runtime.run(
            lease.enactment, code.program, subscriptions=code.subscriptions, on_open=on_open, revive=False, lease=lease
        )
        if status is Status.QUEUED and not (self.runtime.draining or lease.enactment in self._dismissed):
            await self._defer(lease, "It has work under way that no driver here takes up.")
        else:
            level = logging.WARNING if status in (Status.FAILED, Status.PAUSED) else logging.INFO
            logger.log(level, "Run %s is %s.", lease.enactment, status)

    async def _pass_over(self, lease: Lease, key: str) -> None:
        """The key is noted in the store, so that no worker without this code claims the enactment again."""
        await in_thread(partial(self._store.hand_back, lease, Hindrance(program=key)))
        if key not in self._strangers:
            self._strangers.add(key)
            logger.info("Leaving %s and its like to other workers: it needs %s.", lease.enactment, key)

    async def _defer(self, lease: Lease, reason: str) -> None:
        logger.warning("Cannot run %s, and will try again in %g s. %s", lease.enactment, DEFER_SECONDS, reason)
        with contextlib.suppress(StoreError):  # Then the lease runs out by itself.
            await in_thread(partial(self._store.hand_back, lease, Hindrance(cause=reason)))

    def _attended(self, enactment: str, _: asyncio.Task[None]) -> None:
        del self._running[enactment]
        self._dismissed.discard(enactment)
        if enactment == self._suspect:
            self._suspect = None
        self._wake()


class _Bell(threading.Event):
    """The store rings it from any thread, and it is heard on the loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop, wake: Callable[[], None]) -> None:
        super().__init__()
        self._loop, self._wake = loop, wake

    def set(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._wake)
