"""The runtime: the enactments that one event loop owns in one store."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from enactor.engine.driver import Program, Start
from enactor.engine.execution import check_same_start
from enactor.engine.log.reading import Log
from enactor.engine.mailbox import now_ms
from enactor.engine.owners import new_owner
from enactor.engine.runtime.committer import Committer
from enactor.engine.runtime.courier import Courier
from enactor.engine.runtime.keeper import Keeper
from enactor.engine.runtime.owner import Owner
from enactor.engine.runtime.subscriptions import Subscription
from enactor.engine.runtime.threads import in_thread
from enactor.engine.store import Status, Store

LEASE_SECONDS = 20.0


class Runtime:
    """Made and used on one running event loop."""

    def __init__(
        self, store: Store, *, lease_seconds: float = LEASE_SECONDS, clock: Callable[[], int] = now_ms
    ) -> None:
        self.store, self.lease_seconds, self.clock = store, lease_seconds, clock
        self.loop, self.name = asyncio.get_running_loop(), new_owner()
        self.committer = Committer(store)
        self.keeper = Keeper(store, self.name, lease_seconds)
        self.courier = Courier(store, self.spawn)
        self._owners: dict[str, Owner] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(
        self,
        enactment: str,
        program: Program,
        start: Start | None = None,
        *,
        stay: bool = False,
        subscriptions: Sequence[Subscription] = (),
        on_open: Callable[[], object] | None = None,
    ) -> Status:
        """Create or resume an enactment, and run it until it comes to rest.

        It rests when it has ended, failed or paused, or waits for a person or a distant timer; with `stay`,
        those waits are sat out. `on_open` is called once it is known to exist and is owned here.
        Cancelling the last caller stops it cleanly. Raises Owned if another process is running it.
        """
        owner = await self._own(enactment, program, start, subscriptions)
        waiter: asyncio.Future[Status] = self.loop.create_future()
        owner.waiters[waiter] = stay
        try:
            if on_open:
                await owner.opened.wait()
                if not waiter.done():
                    on_open()
            return await waiter
        except asyncio.CancelledError:
            owner.waiters.pop(waiter, None)
            owner.wake()
            if not owner.waiters:
                owner.stop()
                await owner.closed.wait()
            raise

    def owns(self, enactment: str) -> bool:
        return enactment in self._owners

    def stop(self, enactment: str) -> None:
        """Stop running an enactment, leaving it ready to resume. Its callers are answered when that is done."""
        with contextlib.suppress(KeyError):
            self._owners[enactment].stop()

    async def stopped(self, enactment: str) -> None:
        """`stop`, and wait until it is done."""
        if owner := self._owners.get(enactment):
            owner.stop()
            await owner.closed.wait()

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.loop.create_task(coroutine)
        self._tasks.add(task)  # The loop holds tasks only weakly.
        task.add_done_callback(self._tasks.discard)
        return task

    def forget(self, owner: Owner) -> None:
        del self._owners[owner.enactment]

    async def _own(
        self, enactment: str, program: Program, start: Start | None, subscriptions: Sequence[Subscription]
    ) -> Owner:
        while owner := self._owners.get(enactment):
            await owner.opened.wait()
            if start and start.strict and not owner.closing:
                await in_thread(partial(check_same_start, Log(self.store, enactment), program.net, start))
            if not owner.closing:
                owner.resume()
                return owner
            await owner.closed.wait()
        owner = self._owners[enactment] = Owner(self, enactment, program, subscriptions)
        self.spawn(owner.serve(start))
        return owner
