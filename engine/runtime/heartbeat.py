"""Keeping leases alive and watching for mail, in a thread of its own.

Not on the event loop: a driver that blocks the loop for longer than the lease would otherwise lose its
enactment to another process while still at work.
"""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from enactor.engine.errors import StoreError
from enactor.engine.log.store import Lease, Store, StoreClosed

logger = logging.getLogger("enactor")


@dataclass
class _Kept:
    lease: Lease
    alert: Callable[[], None]
    mail_count: int | None = 0


class LeaseHeartbeat:
    def __init__(self, store: Store, owner: str, lease_seconds: float) -> None:
        self._store, self._owner, self._lease_seconds = store, owner, lease_seconds
        self._loop = asyncio.get_running_loop()
        self._kept: dict[str, _Kept] = {}
        self._lock, self._bell = threading.Lock(), threading.Event()
        self._running = False
        self._poll_seconds = min(store.watch(self._bell), lease_seconds / 4)

    def keep(self, lease: Lease, alert: Callable[[], None]) -> None:
        """Call `alert` on the loop when the enactment gets mail, or its lease seems to be gone."""
        with self._lock:
            self._kept[lease.enactment] = _Kept(lease, alert)
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="enactor-keeper", daemon=True).start()

    def drop(self, enactment: str) -> None:
        with self._lock:
            self._kept.pop(enactment, None)

    def _run(self) -> None:
        renewed = time.monotonic()
        while True:
            self._bell.wait(self._poll_seconds)
            self._bell.clear()
            with self._lock:
                kept = list(self._kept.values())
                if not kept or self._loop.is_closed():
                    self._running = False
                    return
            try:
                self._check(kept)
                if time.monotonic() - renewed >= self._lease_seconds / 4:
                    renewed = time.monotonic()
                    self._store.renew([each.lease for each in kept], self._lease_seconds)
            except StoreClosed:  # No owner can go on, and one that sleeps would never find out.
                with contextlib.suppress(RuntimeError):
                    for each in kept:
                        self._loop.call_soon_threadsafe(each.alert)
            except (StoreError, RuntimeError) as error:  # The owners find out for themselves when they commit.
                logger.debug("Could not keep leases: %s", error)

    def _check(self, kept: list[_Kept]) -> None:
        counts = self._store.mail_counts(self._owner)
        for each in kept:
            if (count := counts.get(each.lease.enactment)) != each.mail_count:
                each.mail_count = count
                self._loop.call_soon_threadsafe(each.alert)
