"""Group commit: the batches that are ready in one pass of the event loop share one transaction."""

import asyncio
from collections.abc import Sequence
from functools import partial

from enactor.engine.errors import StoreBusy
from enactor.engine.log.store import Batch, Receipt, Store
from enactor.engine.runtime.threads import start_thread

_Group = list[tuple[Batch, asyncio.Future[Receipt]]]


class Committer:
    """It works by callbacks, not in a task: a closing loop cancels every task, and its owners still commit."""

    def __init__(self, store: Store) -> None:
        self._store, self._loop = store, asyncio.get_running_loop()
        self._waiting: _Group = []
        self._writing = False

    def commit(self, batch: Batch, *, alone: bool = False) -> asyncio.Future[Receipt]:
        """Resolves once the batch is durable, or has been turned down. It must not be cancelled.

        An enactment that is `alone` on the loop has nobody to wait for.
        """
        receipt: asyncio.Future[Receipt] = self._loop.create_future()
        self._waiting.append((batch, receipt))
        if not self._writing:
            self._writing = True
            if alone:
                self._write()
            else:
                self._loop.call_soon(self._write)
        return receipt

    def _write(self) -> None:
        group, self._waiting = self._waiting, []
        batches = [batch for batch, _ in group]
        try:
            receipts = self._store.commit(batches, wait=False)
        except Exception as error:
            # A hop to a thread costs as much as the commit itself, so it is made only when there is trouble.
            if len(batches) == 1 and not isinstance(error, StoreBusy):
                self._settle(group, [error])
            else:
                written = start_thread(partial(self._write_patiently, batches))
                written.add_done_callback(lambda _: self._settle(group, written.result()))
        else:
            self._settle(group, receipts)

    def _write_patiently(self, batches: list[Batch]) -> Sequence[Receipt | Exception]:
        """Wait out a lock, and let no batch fail because of another that shared its transaction."""
        try:
            return self._store.commit(batches)
        except Exception as error:
            return [error] if len(batches) == 1 else [self._write_patiently([batch])[0] for batch in batches]

    def _settle(self, group: _Group, outcomes: Sequence[Receipt | Exception]) -> None:
        for (_, future), outcome in zip(group, outcomes, strict=True):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
        self._writing = bool(self._waiting)
        if self._writing:
            self._loop.call_soon(self._write)
