"""The work that an owner leaves under way when it loses its lease, or its store fails.

A process that exited then would cut that work off, and lose its result. So the owner's callers wait for its
aftermath, and so does a worker that drains. The enactment does not: it can have a new owner at once, even here.
"""

import asyncio
from functools import partial

from enactor.engine.errors import StoreError
from enactor.engine.log.store import Status, Store, StoreClosed
from enactor.engine.runtime.attempt import Why
from enactor.engine.runtime.attempts import Attempts
from enactor.engine.runtime.children import Children
from enactor.engine.runtime.outbox import Outbox
from enactor.engine.runtime.threads import start_thread

WATCH_SECONDS = 0.25
"""How often it looks whether the enactment has been cancelled. With no lease, it is told of no mail."""


class Aftermath:
    def __init__(
        self, store: Store, courier: Outbox, enactment: str, crew: Attempts, children: Children, woken: asyncio.Event
    ) -> None:
        """`woken` is set whenever the crew, which has been disbanded, or the children have news."""
        self._store, self._courier, self.enactment = store, courier, enactment
        self._crew, self._children, self._woken = crew, children, woken
        self.is_handed_on = False
        """Whether the enactment has been run again here since. Then earlier callers no longer speak for the work."""
        children.drain()
        self.task = asyncio.get_running_loop().create_task(self._see_out())
        """Done when the results are in the mail."""
        self.task.add_done_callback(lambda _: self.stop())  # Any work left has no store, or no loop, to report to.

    def stop(self) -> None:
        """Interrupt the work."""
        self._crew.stop()
        self._children.stop()

    async def wait(self) -> None:
        """Cancelling this interrupts the work, as cancelling an owner's last caller does."""
        try:
            await asyncio.wait([self.task])
        except asyncio.CancelledError:
            if not self.is_handed_on:
                self.stop()
                await asyncio.wait([self.task])
            raise

    async def _see_out(self) -> None:
        watching = asyncio.create_task(self._watch())
        watching.add_done_callback(lambda _: self._woken.set())
        try:
            while (self._crew.active or self._children.active) and not watching.done():
                await self._woken.wait()
                self._woken.clear()
        finally:
            watching.cancel()
        await self._courier.drain(self.enactment)

    async def _watch(self) -> None:
        """Pass on a cancel. Returns when the store is closed."""
        while True:
            try:
                summary = await start_thread(partial(self._store.summary, self.enactment))
            except StoreClosed:
                return
            except StoreError:
                summary = None
            if summary and summary.status is Status.CANCELLED:
                self._crew.stop(Why.RECALL)
            await asyncio.sleep(WATCH_SECONDS)
