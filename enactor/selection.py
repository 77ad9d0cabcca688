"""Acting on many runs at once.

A selection is the runs that matched a filter when it was made, so that what was counted is all that is acted on.
Each run is a transaction of its own. A kill leaves some done and the rest untouched, and the same filter finds those.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from enactor.drivers.agent.prices import Amount
from enactor.drivers.tools.context import refuse_in_workflow
from enactor.engine.control.cancellation import apply_final_mail
from enactor.engine.control.resuming import HALTED, requeue
from enactor.engine.control.validation import as_json, checked_actor
from enactor.engine.errors import BadInput, DamagedLog, EnactorError, Refused, StoreError
from enactor.engine.log.commands import CancelEnactment
from enactor.engine.log.run_filter import RunFilter
from enactor.engine.log.store import Summary
from enactor.engine.progress import Progress, stage
from enactor.engine.runtime.subscriptions import read_ahead
from enactor.nets.agent.messages import Call
from enactor.run import Run, handle_of
from enactor.session.handle import Handle
from enactor.session.names import actor
from enactor.session.session import Session

if TYPE_CHECKING:
    from enactor.drivers.rerun.report import Reruns
    from enactor.session.exports import File
    from enactor.session.reruns import App


class Skipped(Refused):
    """Raised by an action to leave a run alone, where that is no failure."""


@dataclass
class BulkResult:
    """What became of each run of a selection, by id."""

    done: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Those that no longer matched, or had no need of it, and why."""
    refused: dict[str, str] = field(default_factory=dict)
    """Those for which it failed, and why."""

    @property
    def ok(self) -> bool:
        return not self.refused

    def json(self) -> dict[str, Any]:
        return asdict(self)


class Selection:
    """Made by `Database.select`. Iterating gives each run's `Summary` as it was then, newest first."""

    def __init__(self, session: Session, filter: RunFilter, runs: Iterable[Summary]) -> None:
        self._session, self._store, self._filter = session, session.store, filter
        self._runs = {each.id: each for each in runs}

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[Summary]:
        return iter(self._runs.values())

    def where(self, condition: Callable[[Summary], object]) -> "Selection":
        """Those of these runs for which `condition` is true now."""
        return Selection(self._session, self._filter, filter(condition, self))

    def each(self, action: Callable[[Run], object], *, progress: Progress | None = None) -> BulkResult:
        """Call `action` with each run that still matches. If it raises an EnactorError, that run is `refused`.

        Any other error is raised, and so is a failure of the whole store.
        """
        result = BulkResult()
        for number, id in enumerate(self._runs, 1):
            try:
                self._require_match(id)
                action(Run(Handle(self._session, id)))
            except Skipped as error:
                result.skipped[id] = str(error)
            except EnactorError as error:
                if isinstance(error, StoreError) and not isinstance(error, DamagedLog):
                    raise
                result.refused[id] = str(error)
            else:
                result.done.append(id)
            if progress:
                progress(number, len(self))
        return result

    def resume(self, *, by: str | None = None, progress: Progress | None = None) -> BulkResult:
        """Queue those that have failed or paused, for workers to run. Work in doubt still waits for a decision."""
        by = checked_actor(actor(by))

        def require_halted(id: str) -> None:
            if (status := self._require_match(id).status) not in HALTED:
                raise Skipped(f"It is {status}.")

        def resume(run: Run) -> None:
            require_halted(run.id)  # Before the lease is asked for, which a running run would refuse.
            requeue(self._store, run.id, by, partial(require_halted, run.id))

        return self._changing(resume, progress)

    def cancel(self, note: str | None = None, *, by: str | None = None, progress: Progress | None = None) -> BulkResult:
        """End those that have not ended, and their children, for good."""
        from enactor.storage.admin import SqlAdmin

        by, note = checked_actor(actor(by)), as_json(note)

        def require_unended(id: str) -> None:
            if (status := self._require_match(id).status).ended:
                raise Skipped(f"It is {status} already.")

        def cancel(run: Run) -> None:
            command = CancelEnactment(run.id, by, self._store.now_ms(), note=note)
            SqlAdmin(self._store).post(command, partial(require_unended, run.id))
            apply_final_mail(self._store, run.id)

        return self._changing(cancel, progress)

    def delete(self, *, progress: Progress | None = None) -> BulkResult:
        """Remove them and their children for good. One that is running, or has a fork that could go on, is refused."""
        result = delete_each(self, lambda id: None, progress)
        self._store.database.shrink()
        return result

    def export(self, to: "File", *, format: str | None = None, progress: Progress | None = None) -> BulkResult:
        """Write them and their children to one file, as `Run.export` does. One that is damaged is refused."""
        from enactor.session import exports

        format = exports.format_for(to, format)
        result = self.each(lambda run: exports.require_whole(self._store, run.id), progress=stage(progress, 0, 2))
        exports.export(self._store, result.done, to, format, stage(progress, 1, 2))
        return result

    def rerun(
        self,
        app: "App",
        *,
        stand_in: Callable[[Call], Any] | None = None,
        run_read_only: bool = False,
        max_cost: Amount | None = None,
        deps: Any = None,
        progress: Progress | None = None,
    ) -> "Reruns":
        """`Run.rerun` each, one after another. `max_cost` is for all of them together.

        Runs of another kind are skipped, and so are those of another name if the app has one.
        """
        from enactor.drivers.rerun.report import Reruns
        from enactor.session.reruns import Rerunner, blocking

        rerunner, reports = Rerunner.of(app, stand_in, run_read_only, max_cost, deps), Reruns()

        def rerun(run: Run) -> None:
            if reason := rerunner.why_not_its_own(handle_of(run).log):
                raise Skipped(reason)
            if (limited := rerunner.after(reports)) is None:
                raise Skipped("The reruns before it have reached max_cost, or their cost is unknown.")
            reports.append(blocking(limited.rerun(self._store, run.id)))

        result = self._changing(rerun, progress)
        reports.skipped, reports.refused = result.skipped, result.refused
        return reports

    def _changing(self, action: Callable[[Run], object], progress: Progress | None) -> BulkResult:
        refuse_in_workflow("Changing a selection of runs")
        self._store.database.require_writable()
        return self.each(action, progress=progress)

    def _require_match(self, id: str) -> Summary:
        now = self._store.summary(id)
        if now is None or now.created_ms != self._runs[id].created_ms:  # Another run may have its id by now.
            raise Skipped("It has been deleted.")
        if not self._filter.matches(now):
            raise Skipped(f"It no longer matches, and is {now.status}.")
        return now

    def __repr__(self) -> str:
        return f"<Selection of {len(self):,}>"


def select(session: Session, filter: RunFilter, *, children: bool = False) -> Selection:
    """Unless `children` are asked for, they are left to go with their parents. Raises BadInput for an empty filter."""
    if filter.is_empty:
        raise BadInput("Say which runs: give at least one of status, labels, net, since and before.")
    exists = cache(lambda id: session.store.summary(id) is not None)  # A child may have been imported alone.
    found = session.store.matching(filter)
    tops = (each for each in found if "/" not in each.id or not exists(each.id.rpartition("/")[0]))
    return Selection(session, filter, found if children else tops)


def delete_each(selection: Selection, check: Callable[[str], object], progress: Progress | None) -> BulkResult:
    """Delete, and reclaim no space. `check` is called in each run's transaction, and may raise to keep it."""
    from enactor.storage.admin import SqlAdmin

    store = selection._store
    admin = SqlAdmin(store)

    def require_chosen(id: str) -> None:
        selection._require_match(id)
        check(id)

    def delete(run: Run) -> None:
        read_ahead(store, run.id)
        admin.remove(run.id, partial(require_chosen, run.id))

    return selection._changing(delete, progress)


def refuse_if_halted(resumed: Run) -> None:
    if (status := resumed.status) in HALTED:
        raise Refused(f"It was resumed, and has {status}: {resumed.reason}")


def session_behind(selection: Selection) -> Session:
    """For Enactor's own modules."""
    return selection._session
