"""The runtime: the enactments that one event loop owns in one store."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping

from enactor.engine.clock import now_ms
from enactor.engine.errors import describe
from enactor.engine.kernel.driver import Program, Start
from enactor.engine.log.owners import new_owner
from enactor.engine.log.store import LEASE_SECONDS, Lease, Status, Store, StoreClosed
from enactor.engine.runtime.aftermath import Aftermath
from enactor.engine.runtime.callers import Caller
from enactor.engine.runtime.committer import Committer
from enactor.engine.runtime.heartbeat import LeaseHeartbeat
from enactor.engine.runtime.outbox import Outbox
from enactor.engine.runtime.role_limits import RoleLimiter
from enactor.engine.runtime.runner import Runner
from enactor.engine.runtime.subscriptions import Subscription

logger = logging.getLogger("enactor")


class Runtime:
    """Made and used on one running event loop."""

    def __init__(
        self,
        store: Store,
        *,
        lease_seconds: float = LEASE_SECONDS,
        clock: Callable[[], int] = now_ms,
        subscriptions: Iterable[Subscription] = (),
        role_limits: Mapping[str, int] | None = None,
        is_worker: bool = False,
    ) -> None:
        self.onlookers = subscriptions
        """They hear of every enactment that runs here, without waiting for any."""
        self.store, self.lease_seconds, self.clock = store, lease_seconds, clock
        self.loop, self.name = asyncio.get_running_loop(), new_owner(is_worker=is_worker)
        self.is_worker = is_worker
        """A worker sits out no timer, since it will be given the enactment again when that is due."""
        self.draining = self.stopping = False
        self.slots = RoleLimiter(role_limits or {})
        self.committer = Committer(store)
        self.keeper = LeaseHeartbeat(store, self.name, lease_seconds)
        self.courier = Outbox(store)
        self._owners: dict[str, Runner] = {}
        self._aftermaths: dict[asyncio.Task[None], Aftermath] = {}

    async def run(
        self,
        enactment: str,
        program: Program,
        start: Start | None = None,
        *,
        stay: bool = False,
        subscriptions: Iterable[Subscription] = (),
        on_open: Callable[[], object] | None = None,
        revive: bool = True,
        patient: bool = False,
        lease: Lease | None = None,
    ) -> Status:
        """Create or resume an enactment, and run it until it comes to rest.

        It rests when it has ended, failed or paused, or waits for a person or a distant timer; with `stay`,
        those waits are sat out. `on_open` is called once it is known to exist and is owned here.
        A failure or pause that it finds is cleared, unless `revive` is false.
        `lease` is one that this runtime has claimed already. Cancelling the last caller stops it cleanly.
        If a worker is running it, that is waited for. Raises Owned if any other process is, unless `patient`.
        Except in a worker, an error is raised only when the work that it left under way is over.
        """
        for aftermath in self._aftermaths_of(enactment):
            aftermath.is_handed_on = True
        while True:
            caller = Caller(start, stay, subscriptions, on_open, revive, patient)
            if owner := self._owners.get(enactment):
                owner.join(caller)
            else:
                owner = self._owners[enactment] = Runner(self, enactment, program, caller, lease)
            try:
                if (status := await caller.answer) is not None:
                    return status
            except asyncio.CancelledError:
                await owner.leave(caller)
                raise
            except Exception as error:
                if owner.aftermath and not (self.is_worker or isinstance(error, StoreClosed)):
                    logger.warning("Waiting for the work under way in %s. %s", enactment, describe(error))
                    await owner.aftermath.wait()
                raise

    @property
    def has_one_owner(self) -> bool:
        return len(self._owners) == 1

    @property
    def has_aftermaths(self) -> bool:
        return bool(self._aftermaths)

    def owns(self, enactment: str) -> bool:
        """Whether `stopped` has anything to stop. Any thread may ask."""
        return enactment in self._owners or bool(self._aftermaths_of(enactment))

    async def stopped(self, enactment: str) -> None:
        """Stop running an enactment, leaving it ready to resume, and wait until that is done."""
        if owner := self._owners.get(enactment):
            owner.stop()
            await asyncio.wait([owner.task])
        if aftermaths := self._aftermaths_of(enactment):
            for aftermath in aftermaths:
                aftermath.stop()
            await asyncio.wait([aftermath.task for aftermath in aftermaths])

    def drain(self) -> None:
        """Start no more work, for good. Each enactment is let go when what it has under way is committed."""
        self.draining = True
        for owner in self._owners.values():
            owner.wake()

    def drain_one(self, enactment: str) -> None:
        if owner := self._owners.get(enactment):
            owner.drain()

    def stop(self) -> None:
        """`drain`, and interrupt what is under way."""
        self.draining = self.stopping = True
        for owner in self._owners.values():
            owner.stop()
        for aftermath in self._aftermaths.values():
            aftermath.stop()

    def see_out(self, aftermath: Aftermath) -> None:
        self._aftermaths[aftermath.task] = aftermath
        aftermath.task.add_done_callback(self._aftermaths.pop)

    async def finish(self) -> None:
        """Wait for the work that former owners left, and for results on their way: once stopped, only a while."""
        while self._aftermaths:
            await asyncio.wait(list(self._aftermaths))
        while self.courier.active and not self.stopping:
            await self.courier.drain()
        await self.courier.drain()

    def forget(self, enactment: str) -> None:
        del self._owners[enactment]

    def _aftermaths_of(self, enactment: str) -> list[Aftermath]:
        """Its own and its descendants'."""
        return [each for each in list(self._aftermaths.values()) if f"{each.enactment}/".startswith(f"{enactment}/")]
