"""An owner's child enactments.

A child runs until it comes to rest, like any enactment. If it has not ended by then it is **parked**: it
holds no lease and no marking, and is looked at again when its timer is due or its parent gets mail. The
store counts mail for a child, and the child's end, as mail for its ancestors. A child that its parent no
longer waits for is cancelled by the store, with the batch that says so.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from pydantic_core import from_json

from enactor.engine.control.queue_reasons import put_off
from enactor.engine.errors import ColourMismatch, EnactorError, LeaseLost, Owned, Refused, StoreError, describe, locate
from enactor.engine.kernel.execution import marking_of
from enactor.engine.kernel.reports import Failed, Finished, Halted, Report, Suspended, Unsettled
from enactor.engine.log.events import Kind
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.store import DEFER_SECONDS, Status, Store, Summary
from enactor.engine.log.work import Phase, Safety
from enactor.engine.runtime.callers import Callers
from enactor.engine.runtime.subscriptions import Subscribers
from enactor.engine.runtime.threads import start_thread

if TYPE_CHECKING:
    from enactor.engine.runtime.runtime import Runtime

OWNED_RETRY_MS = 1000

logger = logging.getLogger("enactor")


@dataclass
class _Wait:
    suspended: Suspended
    task: asyncio.Task[Report | None] | None = None
    parked: bool = False
    """It was last seen at rest."""
    stirred: bool = True
    """Something may have changed since it was last looked at."""
    due_ms: int | None = None

    def park(self, due_ms: int | None) -> None:
        self.parked, self.due_ms = True, due_ms


class Children:
    def __init__(
        self, runtime: "Runtime", audience: Subscribers, callers: Callers, tell: Callable[[Report | None], None]
    ) -> None:
        self._runtime, self._audience, self._callers, self._tell = runtime, audience, callers, tell
        self._waits: dict[str, _Wait] = {}
        self._draining = False

    @property
    def due_ms(self) -> int | None:
        return min((wait.due_ms for wait in self._waits.values() if wait.due_ms is not None), default=None)

    @property
    def active(self) -> bool:
        return any(wait.task for wait in self._waits.values())

    def busy(self, state: State, now_ms: int) -> bool:
        """Whether a child is running, or has reason to."""
        return self.active or any(self._is_wanted(key, state, now_ms) for key in self._waits)

    def all_parked(self, state: State) -> bool:
        return all(self._is_parked(key) for key in state.work if _is_suspended(key, state))

    def follow(self, reports: Iterable[Report]) -> None:
        """Take note of the children that drivers have named. None runs before `tend`."""
        for report in reports:
            if isinstance(report, Suspended):
                self._waits.setdefault(report.attempt.workitem.work_key, _Wait(report)).suspended = report

    def stir(self) -> None:
        for wait in self._waits.values():
            wait.stirred = True

    def tend(self, state: State, now_ms: int) -> None:
        """Run the children that have reason to, now that `state` is committed."""
        for key, wait in list(self._waits.items()):
            if wait.task:
                continue
            if not _is_suspended(key, state):
                del self._waits[key]
            elif self._is_wanted(key, state, now_ms):
                wait.stirred, wait.due_ms = False, None
                wait.task = self._runtime.loop.create_task(self._attend(wait))
                wait.task.add_done_callback(partial(self._attended, key))

    def drain(self) -> None:
        """Have each finish the work that it has under way, and start no more."""
        self._draining = True
        for wait in self._waits.values():
            if wait.task:
                self._runtime.drain_one(wait.suspended.child_id)

    def stop(self) -> None:
        self._draining = True
        for wait in self._waits.values():
            if wait.task and not wait.task.cancelling():
                wait.task.cancel()

    @property
    def _is_leaving(self) -> bool:
        return self._draining or self._runtime.draining

    def _is_parked(self, key: str) -> bool:
        """A parent that leaves with a child's mail unseen must stay queued, or nothing would wake it again."""
        wait = self._waits.get(key)
        return wait is not None and wait.parked and not (self._is_leaving and wait.stirred)

    def _is_wanted(self, key: str, state: State, now_ms: int) -> bool:
        wait = self._waits[key]
        has_reason = wait.stirred or (wait.due_ms is not None and wait.due_ms <= now_ms)
        return has_reason and not (self._is_leaving or state.stop) and _is_suspended(key, state)

    async def _attend(self, wait: _Wait) -> Report | None:
        launch, child_id = wait.suspended.attempt, wait.suspended.child_id
        try:
            return await self._run(wait)
        except (Owned, LeaseLost):
            wait.park(self._runtime.clock() + OWNED_RETRY_MS)
            return None
        except EnactorError as error:
            return Halted(launch, f"Child {child_id}: {describe(error)}", None)
        except Exception as error:
            return Halted(launch, f"Finishing child {child_id} raised {locate(error)}", None)

    def _attended(self, key: str, task: asyncio.Task[Report | None]) -> None:
        self._waits[key].task = None
        self._waits[key].stirred |= task.cancelled()
        if report := None if task.cancelled() else task.result():
            del self._waits[key]
        self._tell(report)

    async def _run(self, wait: _Wait) -> Report | None:
        runtime, child, child_id = self._runtime, wait.suspended.child, wait.suspended.child_id
        look = partial(runtime.store.summary, child_id)
        summary = await start_thread(look)
        if self._draining:
            wait.stirred = True
            return None
        # Mail for one child stirs them all. Its summary shows that a sibling has none, without loading it.
        if not (wait.parked and summary and _is_at_rest(summary, runtime.clock())):
            labels = wait.suspended.attempt.workitem.labels
            wait.parked, start = False, None if summary else replace(child.start, labels=labels, strict=False)
            revive = self._callers.reviving
            try:
                status = await runtime.run(child_id, child.program, start, subscriptions=self._audience, revive=revive)
            except (ColourMismatch, Refused, StoreError) as error:
                # A failure would stop every other worker too, and the next may have the code that this child needs.
                if not (runtime.is_worker and summary) or isinstance(error, Owned | LeaseLost):
                    raise
                logger.warning("Cannot run %s, and will try again in %g s. %s", child_id, DEFER_SECONDS, error)
                await start_thread(partial(put_off, runtime.store, child_id, describe(error)))
                wait.park(runtime.clock() + round(DEFER_SECONDS * 1000))
                return None
            if report := await self._report(wait.suspended, status):
                return report
            if status is Status.QUEUED:  # It was let go with work left to do.
                return None
            summary = await start_thread(look)
        wait.park(summary.due_ms if summary else None)
        return None

    async def _report(self, suspended: Suspended, status: Status) -> Report | None:
        launch, child, child_id = suspended.attempt, suspended.child, suspended.child_id
        log = Log(self._runtime.store, child_id)
        if status is Status.FINISHED:
            return Finished(launch, child.finish(await start_thread(partial(marking_of, log, child.program.net))))
        if status is Status.CANCELLED:
            if await start_thread(partial(_left_doubt, log.store, child_id)):
                return Unsettled(
                    launch, f"Child {child_id} was cancelled while work that is not retry-safe was cut off."
                )
            return Failed(launch, f"Child {child_id} was cancelled part-way. What it had done by then stands.")
        if status in (Status.FAILED, Status.PAUSED):
            state = await start_thread(log.state)
            limit = state.stop.cause if state.stop and status is Status.PAUSED else None
            reason = f"Child {child_id} {status}: {await start_thread(partial(log.reason, state))}"
            has_path = any(each.transition.on_failure for each in launch.workitem.choice.values())
            if has_path and status is Status.FAILED and await start_thread(partial(_is_known, log, reason)):
                return Failed(launch, reason)
            return Halted(launch, reason, limit)
        return None


def _left_doubt(store: Store, child: str) -> bool:
    """Whether it, or a descendant, ended with unsafe work whose result has not come since."""
    for enactment in (child, *(each.id for each in store.summaries(under=child))):
        log = Log(store, enactment)
        state = log.state()
        unknown = {
            key
            for key, work in (state.work | state.cut_off).items()
            if work.safety is Safety.UNSAFE and not work.result
        }
        for event in store.events(enactment) if unknown else ():
            if event.kind == Kind.LATE and "result" in (body := from_json(event.body)):
                unknown.discard(body["work"])
        if unknown:
            return True
    return False


def _is_known(child: Log, failure: str) -> bool:
    """Whether a failed child and its descendants have no unsafe work open, but that whose error the failure quotes."""
    for log in (child, *(Log(child.store, each.id) for each in child.store.summaries(under=child.enactment))):
        for work in log.state().work.values():
            is_open = work.reserves and work.safety is Safety.UNSAFE and not work.result
            if is_open and not (work.reason and log.values.get(work.reason).removesuffix(".") in failure):
                return False
    return True


def _is_suspended(key: str, state: State) -> bool:
    return key in state.work and state.work[key].phase is Phase.SUSPENDED


def _is_at_rest(summary: Summary, now_ms: int) -> bool:
    return summary.status in (Status.WAITING, Status.IDLE) and (summary.due_ms is None or summary.due_ms > now_ms)
