"""Keeping leases alive and watching for mail, in a thread of its own.

Not on the event loop: a driver that blocks the loop for longer than the lease would otherwise lose its
enactment to another process while still at work.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from enactor.engine.errors import StoreError
from enactor.engine.log.store import Lease, Store, StoreClosed
from enactor.engine.runtime.threads import call_on

logger = logging.getLogger("enactor")


@dataclass
class _HeldLease:
    lease: Lease
    notify: Callable[[], None]
    mail_count: int | None = 0


class LeaseHeartbeat:
    def __init__(self, store: Store, owner: str, lease_seconds: float) -> None:
        self._store, self._owner, self._lease_seconds = store, owner, lease_seconds
        self._loop = asyncio.get_running_loop()
        self._held: dict[str, _HeldLease] = {}
        self._lock, self._wakeup = threading.Lock(), threading.Event()
        self._has_thread = False
        self._poll_seconds = min(store.watch(self._wakeup), lease_seconds / 4)

    def add(self, lease: Lease, notify: Callable[[], None]) -> None:
        """Call `notify` on the loop when the enactment gets mail, or its lease seems to be gone."""
        with self._lock:
            self._held[lease.enactment] = _HeldLease(lease, notify)
            if not self._has_thread:
                self._has_thread = True
                threading.Thread(target=self._run, name="enactor-heartbeat", daemon=True).start()

    def remove(self, enactment: str) -> None:
        with self._lock:
            self._held.pop(enactment, None)

    def _run(self) -> None:
        renewed = time.monotonic()
        while True:
            self._wakeup.wait(self._poll_seconds)
            self._wakeup.clear()
            with self._lock:
                held = list(self._held.values())
                if not held or self._loop.is_closed():
                    self._has_thread = False
                    return
            try:
                self._check_mail(held)
                if time.monotonic() - renewed >= self._lease_seconds / 4:
                    renewed = time.monotonic()
                    self._store.renew([each.lease for each in held], self._lease_seconds)
            except StoreClosed:  # No runner can go on, and one that sleeps would never find out.
                for each in held:
                    call_on(self._loop, each.notify)
            except (StoreError, RuntimeError) as error:  # The runners find out for themselves when they commit.
                logger.debug("Could not renew leases: %s", error)

    def _check_mail(self, held: list[_HeldLease]) -> None:
        counts = self._store.mail_counts(self._owner)
        for each in held:
            if (count := counts.get(each.lease.enactment)) != each.mail_count:
                each.mail_count = count
                call_on(self._loop, each.notify)
