"""Posting a result to its enactment's mailbox when the runner that started the work has gone.

A runner goes when it has nothing to run, loses its lease, or cannot write to the store.
"""

import asyncio
import atexit
import logging
import os
import threading
import time
from collections.abc import Callable
from functools import partial

from pydantic_core import from_json

from enactor.engine.control import cancellation
from enactor.engine.errors import BadInput, DamagedLog, StoreError
from enactor.engine.kernel.outcomes import checked
from enactor.engine.kernel.reports import Finished, Report
from enactor.engine.log.commands import Command, DeliverResult
from enactor.engine.log.store import Store, StoreClosed
from enactor.engine.runtime.threads import start_thread

RETRY_SECONDS = 0.25
DRAIN_SECONDS = 10

logger = logging.getLogger("enactor")

_in_transit: dict[threading.Event, tuple[str, float]] = {}
"""The results that this process is posting.

Each key is set when its posting is over. The value is the enactment, and the time until which an exit waits for it.
"""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_transit.clear)


class ResultOutbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._underway: dict[asyncio.Future[None], str] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._underway)

    def deliver(self, report: Report) -> None:
        """Post a result, trying for as long as the process lives. Work that reserved nothing is just redone."""
        if not (isinstance(report, Finished) and report.attempt.policy.reserves):
            return
        workitem = report.attempt.workitem
        try:
            result = checked(report.attempt, report.completion)
        except BadInput as error:
            logger.warning("The late result of %r cannot be stored: %s", workitem, error)
            return
        command = DeliverResult(
            workitem.enactment,
            result.actor,
            self._store.now_ms(),
            work=workitem.work_key,
            attempt=workitem.attempt,
            transition=result.transition,
            binding={name: from_json(value.json) for name, value in result.free.items()},
            note=result.notes,
        )
        arrived = threading.Event()
        _in_transit[arrived] = command.enactment, time.monotonic() + DRAIN_SECONDS
        atexit.unregister(_hold_exit)
        atexit.register(_hold_exit)  # The last to be registered runs first, and so while the store is open.
        posted = start_thread(partial(self._post, command, arrived))
        self._underway[posted] = workitem.enactment
        posted.add_done_callback(self._underway.pop)

    async def drain(self, enactment: str | None = None) -> None:
        """Wait up to DRAIN_SECONDS for an enactment's results, or for all, to be stored."""
        if underway := [posted for posted, each in self._underway.items() if enactment in (None, each)]:
            await asyncio.wait(underway, timeout=DRAIN_SECONDS)

    def _post(self, command: Command, arrived: threading.Event) -> None:
        try:
            _retry(partial(self._store.post, command), command.enactment)
            _retry(partial(cancellation.apply_final_mail, self._store, command.enactment), command.enactment)
        except (BadInput, StoreError) as error:
            logger.warning("A late result of %s is not in its log: %s", command.enactment, error)
        finally:
            _in_transit.pop(arrived, None)
            arrived.set()


def _hold_exit() -> None:
    """A result can come when no runner or caller is left to wait for it, as when its loop is closing."""
    for arrived, (enactment, deadline) in _in_transit.copy().items():
        if not arrived.wait(deadline - time.monotonic()):
            logger.warning("Exiting with a result of %s not yet stored. Its work may be left in doubt.", enactment)


def _retry(write: Callable[[], None], enactment: str) -> None:
    warned = False
    while True:
        try:
            return write()
        except (StoreClosed, DamagedLog):
            raise
        except StoreError as error:
            if not warned:
                logger.warning("Holding on to a result of %s until it can be stored. %s", enactment, error)
            warned = True
            time.sleep(RETRY_SECONDS)
