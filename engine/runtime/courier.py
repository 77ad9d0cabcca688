"""Results whose owner is gone: it came to rest, lost its lease, or could not write. They go by mail."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from pydantic_core import from_json

from enactor.engine import mailbox
from enactor.engine.errors import BadInput, StoreError
from enactor.engine.outcomes import checked
from enactor.engine.reports import Finished, Report
from enactor.engine.runtime.threads import in_thread
from enactor.engine.store import Command, Store, Verb

RETRY_SECONDS = 0.25
DRAIN_SECONDS = 10

logger = logging.getLogger("enactor")


class Courier:
    def __init__(self, store: Store, spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]) -> None:
        self._store, self._spawn = store, spawn
        self._underway: dict[asyncio.Task[None], str] = {}

    def deliver(self, report: Report) -> None:
        """Post a result, trying for as long as the process lives. Work that reserved nothing is just redone."""
        if not (isinstance(report, Finished) and report.launch.policy.reserves):
            return
        workitem = report.launch.workitem
        try:
            result = checked(report.launch, report.completion)
        except BadInput as error:
            logger.warning("The late result of %r cannot be stored: %s", workitem, error)
            return
        command = Command(
            Verb.DELIVER,
            workitem.enactment,
            result.actor,
            mailbox.now_ms(),
            work=workitem.work_key,
            attempt=workitem.attempt,
            transition=result.transition,
            binding={name: from_json(value.json) for name, value in result.free.items()},
        )
        task = self._spawn(self._post(command))
        self._underway[task] = workitem.enactment
        task.add_done_callback(self._underway.pop)

    async def drain(self, enactment: str) -> None:
        """Give an enactment's results a while to get through, since the process may be about to exit."""
        if tasks := [task for task, each in self._underway.items() if each == enactment]:
            await asyncio.wait(tasks, timeout=DRAIN_SECONDS)

    async def _post(self, command: Command) -> None:
        warned = False
        for action in (
            partial(self._store.post, command),
            partial(mailbox.tidy, self._store, command.enactment),
        ):
            while True:
                try:
                    await in_thread(action)
                    break
                except StoreError as error:
                    if not warned:
                        logger.warning(
                            "Holding on to a result of %s until it can be stored. %s",
                            command.enactment,
                            error,
                        )
                    warned = True
                    await asyncio.sleep(RETRY_SECONDS)
                except BadInput:  # The enactment has been deleted.
                    return
