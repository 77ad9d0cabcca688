"""An owner's child enactments.

A child runs until it comes to rest, like any enactment. If it has not ended by then it is **parked**: it
holds no lease and no marking, and is run again when its timer is due or its parent gets mail. The store
counts mail for a child, and the child's end, as mail for its ancestors.
"""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from enactor.engine import mailbox
from enactor.engine.errors import EnactorError, Owned, Stale, describe, locate
from enactor.engine.execution import marking_of
from enactor.engine.log.journal import ENGINE
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.reports import Failed, Finished, Halted, Report, Suspended
from enactor.engine.runtime.subscriptions import Subscription
from enactor.engine.runtime.threads import in_thread
from enactor.engine.store import Status

if TYPE_CHECKING:
    from enactor.engine.runtime.runtime import Runtime

OWNED_RETRY_MS = 1000


@dataclass
class _Wait:
    suspended: Suspended
    task: asyncio.Task[None] | None = None
    mail_count: int | None = None
    """The parent's count when the child was last run."""
    due_ms: int | None = None


class Children:
    def __init__(
        self, runtime: "Runtime", subscriptions: Sequence[Subscription], tell: Callable[[Report | None], None]
    ) -> None:
        self._runtime, self._subscriptions, self._tell = runtime, subscriptions, tell
        self._waits: dict[str, _Wait] = {}

    @property
    def active(self) -> bool:
        return any(wait.task for wait in self._waits.values())

    @property
    def due_ms(self) -> int | None:
        return min((wait.due_ms for wait in self._waits.values() if wait.due_ms and not wait.task), default=None)

    def follow(self, suspended: Suspended) -> None:
        self._waits.setdefault(suspended.launch.workitem.work_key, _Wait(suspended)).mail_count = None

    def wanting(self, state: State, mail_count: int, now_ms: int) -> list[_Wait]:
        """The parked children that have reason to run, or to be cancelled."""
        return [
            wait
            for key, wait in self._waits.items()
            if not wait.task
            and (
                _orphaned(key, state)
                or (not state.stop and (wait.mail_count != mail_count or (wait.due_ms or now_ms + 1) <= now_ms))
            )
        ]

    def tend(self, state: State, mail_count: int, now_ms: int) -> None:
        for key, wait in self._waits.items():
            if wait.task and wait.mail_count is not None and _orphaned(key, state):
                wait.mail_count = None
                self._runtime.spawn(self._cancel(wait.suspended.child_id))
        for wait in self.wanting(state, mail_count, now_ms):
            orphaned = _orphaned(wait.suspended.launch.workitem.work_key, state)
            wait.mail_count, wait.due_ms = None if orphaned else mail_count, None
            wait.task = self._runtime.spawn(self._attend(wait, orphaned))

    def stop(self) -> None:
        for wait in self._waits.values():
            if wait.task:
                self._runtime.stop(wait.suspended.child_id)

    async def _attend(self, wait: _Wait, orphaned: bool) -> None:
        suspended, report = wait.suspended, None
        try:
            if orphaned:
                await self._cancel(suspended.child_id)
            else:
                report = await self._run(wait)
        except Owned:
            wait.due_ms = self._runtime.clock() + OWNED_RETRY_MS
        except EnactorError as error:
            report = Halted(suspended.launch, f"Child {suspended.child_id}: {describe(error)}", None)
        except Exception as error:
            report = Halted(suspended.launch, f"Finishing child {suspended.child_id} raised {locate(error)}", None)
        wait.task = None
        if report or orphaned:
            del self._waits[suspended.launch.workitem.work_key]
        self._tell(report)

    async def _run(self, wait: _Wait) -> Report | None:
        launch, child, child_id = wait.suspended.launch, wait.suspended.child, wait.suspended.child_id
        runtime, start = self._runtime, replace(child.start, strict=False)
        status = await runtime.run(child_id, child.program, start, subscriptions=self._subscriptions)
        log = Log(runtime.store, child_id)
        if status is Status.FINISHED:
            return Finished(launch, child.finish(await in_thread(lambda: marking_of(log, child.program.net))))
        if status is Status.CANCELLED:
            return Failed(launch, f"Child {child_id} was cancelled.")
        if status in (Status.FAILED, Status.PAUSED):
            state = await in_thread(log.state)
            limit = state.stop.cause if state.stop and status is Status.PAUSED else None
            return Halted(launch, f"Child {child_id} {status}: {await in_thread(lambda: log.reason(state))}", limit)
        summary = await in_thread(lambda: runtime.store.summary(child_id))
        wait.due_ms = summary.due_ms if summary else None
        return None

    async def _cancel(self, child_id: str) -> None:
        with contextlib.suppress(Stale):
            await in_thread(
                lambda: mailbox.cancel(self._runtime.store, child_id, ENGINE, "Its parent went on without it.")
            )


def _orphaned(key: str, state: State) -> bool:
    return key not in state.work or state.work[key].child is None
