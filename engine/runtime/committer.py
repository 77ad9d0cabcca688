"""Group commit: the batches that are ready in one pass of the event loop share one transaction."""

import asyncio
from functools import partial

from enactor.engine.errors import StoreBusy
from enactor.engine.runtime.threads import in_thread
from enactor.engine.store import Batch, Receipt, Store


class Committer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[tuple[Batch, asyncio.Future[Receipt]]] = []
        self._task: asyncio.Task[None] | None = None

    def commit(self, batch: Batch) -> asyncio.Future[Receipt]:
        """Resolves once the batch is durable, or has been turned down."""
        receipt: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        self._waiting.append((batch, receipt))
        if self._task is None:
            self._task = asyncio.create_task(self._drain())
        return receipt

    async def _drain(self) -> None:
        try:
            while self._waiting:
                group, self._waiting = self._waiting, []
                try:
                    receipts = await self._write([batch for batch, _ in group])
                except Exception as error:
                    for _, future in group:
                        if not future.done():
                            future.set_exception(error)
                else:
                    for (_, future), receipt in zip(group, receipts, strict=True):
                        if not future.done():
                            future.set_result(receipt)
        finally:
            self._task = None

    async def _write(self, batches: list[Batch]) -> list[Receipt]:
        # A hop to a thread costs as much as the commit itself, so it is made only to wait for a lock.
        try:
            return self._store.commit(batches, wait=False)
        except StoreBusy:
            return await in_thread(partial(self._store.commit, batches))
