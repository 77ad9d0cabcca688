"""A store as users see it: the runs in it, and their inbox."""

import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from enactor.drivers.tools.context import refuse_in_workflow
from enactor.engine.errors import BadInput, UnknownId
from enactor.engine.log.run_filter import RunFilter
from enactor.engine.log.store import LEASE_SECONDS, Summary
from enactor.engine.log.work import is_workitem_id
from enactor.engine.progress import Progress
from enactor.inbox import Waiting, rows_of
from enactor.run import Run
from enactor.session.handle import Handle
from enactor.session.names import MIN_PREFIX_CHARS, is_generated
from enactor.session.session import Session, open_session
from enactor.storage.database import Durability
from enactor.storage.locations import MEMORY, Url, locate

if TYPE_CHECKING:
    from enactor.engine.history.export.reader import Imported
    from enactor.limits import Limits
    from enactor.retention import Pruned
    from enactor.schedules import Schedule
    from enactor.selection import Selection
    from enactor.session.exports import File
    from enactor.session.usage import UsageReport

DEFAULT_DB = ".enactor/enactor.db"


class Database:
    """Made by `connect`. Reading and deciding need none of the code that the runs were started with."""

    def __init__(self, session: Session) -> None:
        self._session, self._store = session, session.store

    @property
    def path(self) -> Path | None:
        """The store's file, unless it is in memory or on a server."""
        return self._store.database.path

    @property
    def limits(self) -> "Limits":
        """The limits on runs at once, and on requests to models, that hold over all its workers."""
        from enactor.limits import Limits

        return Limits(self._store)

    def get(self, id: str) -> Run:
        """The run with this id. Raises UnknownId."""
        try:
            return Run(Handle(self._session, self._store.find_enactment(_text(id))))
        except UnknownId as error:
            if similar := self._store.ids_starting_with(id):
                raise UnknownId(f"{error} Did you mean {' or '.join(map(repr, similar))}?") from None
            raise

    def runs(
        self,
        *,
        status: str | None = None,
        labels: Mapping[str, str] | None = None,
        net: str | None = None,
        since: datetime | None = None,
        before: datetime | None = None,
        limit: int | None = None,
    ) -> list[Summary]:
        """Newest first. `since` and `before` are about a run's last event."""
        filter = RunFilter(status=status, labels=labels or None, net=net, since=since, before=before)
        return self._store.matching(filter, limit)

    def schedules(self) -> list["Schedule"]:
        """In the order of their ids. They are not among `runs`."""
        from enactor.schedules import schedules_in

        return schedules_in(self._session)

    def schedule(self, id: str) -> "Schedule":
        """The schedule with this id. Raises UnknownId."""
        from enactor.schedules import find_schedule

        return find_schedule(self._session, _text(id))

    def select(
        self,
        *,
        status: str | None = None,
        labels: Mapping[str, str] | None = None,
        net: str | None = None,
        since: datetime | None = None,
        before: datetime | None = None,
    ) -> "Selection":
        """The runs that match now, to resume, cancel, delete or export together. Children go with their parents.

        Raises BadInput if there is no condition, or an empty one such as `labels={}`.
        """
        from enactor.selection import select

        return select(self._session, RunFilter(status=status, labels=labels, net=net, since=since, before=before))

    def prune(
        self,
        *,
        before: datetime,
        status: str | None = None,
        labels: Mapping[str, str] | None = None,
        net: str | None = None,
        since: datetime | None = None,
        export: str | os.PathLike[str] | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> "Pruned":
        """Delete the runs that ended before a time, with their children, and reclaim the space.

        `export` is a JSON Lines file to write them to first. If it exists, a numbered one is written beside it.
        A run is kept while it has a fork that has not ended.
        """
        from enactor import retention

        filter = RunFilter(status=status, labels=labels, net=net, since=since, before=before)
        return retention.prune(retention.ended(self._session, filter), export, progress, dry_run=dry_run)

    def backup(self, to: str | os.PathLike[str], *, progress: Progress | None = None) -> Path:
        """Copy an SQLite store, as it is at one moment, to a new file. Others can write meanwhile."""
        from enactor.session.backups import back_up, store_file

        return back_up(store_file(self._store.location), to, progress)

    def usage(
        self,
        by: str | Iterable[str] = "model",
        *,
        status: str | None = None,
        labels: Mapping[str, str] | None = None,
        net: str | None = None,
        since: date | None = None,
        before: date | None = None,
        progress: Progress | None = None,
    ) -> "UsageReport":
        """Tokens, cost and latency, by any of `model`, `tool`, `day`, `run` and `label:NAME`.

        `since` and `before` are the UTC days of the use itself. This updates the index, unless the store is read-only.
        """
        from enactor.session import usage

        query = usage.UsageQuery.of(by, RunFilter(status=status, labels=labels or None, net=net), since, before)
        if self._store.database.is_read_only:
            return usage.report(self._store, query, progress)
        usage.update_index(self._store, progress)
        return usage.report(self._store, query)

    def inbox(self, *, limit: int | None = None) -> list[Waiting]:
        """What all runs wait for, oldest first."""
        return rows_of(self._store, self._store.offers(limit=limit))

    def workitem(self, id: str) -> Waiting:
        """An open workitem, by its id or a unique prefix. Raises UnknownId, or Stale if it is closed."""
        if not is_workitem_id(_text(id)) and (run := find_run(self, id)):
            waiting = ", ".join(each.workitem for each in run.waiting) or "none"
            raise UnknownId(f"{id!r} is a run, not a workitem. The workitems that it waits for: {waiting}.")
        if len(id) < MIN_PREFIX_CHARS:
            raise UnknownId(f"There is no workitem {id!r}. Give at least {MIN_PREFIX_CHARS} characters of its id.")
        return Waiting(self._store, self._store.find_offer(id))

    def export(
        self, ids: Iterable[str], to: "File", *, format: str | None = None, progress: Progress | None = None
    ) -> None:
        """`Run.export`, for several runs in one file."""
        from enactor.session import exports

        exports.export(self._store, [*map(_text, [ids] if isinstance(ids, str) else ids)], to, format, progress)

    def import_(self, source: "File", *, progress: Progress | None = None) -> "Imported":
        """Bring in the runs of a JSON Lines export, with the same ids and hashes: all of them, or none.

        Raises BadInput, naming the line, if it is damaged, cut short, or clashes with a run that is here.
        """
        from enactor.session import exports

        refuse_in_workflow("Importing runs")
        with exports.checked(source, progress) as reading:
            return self._store.receive(reading)

    def close(self) -> None:
        """Close the store now. Otherwise that happens when the last reference goes, or at exit."""
        self._session.close()

    def __repr__(self) -> str:
        return f"<Database {self._store.database.location}>"


def session_of(database: Database) -> Session:
    """The internal object behind a database, for Enactor's own modules."""
    return database._session


def find_run(database: Database, id: str) -> Run | None:
    """The run with exactly this id, if there is one."""
    session = database._session
    return Run(Handle(session, id)) if _text(id).isprintable() and session.store.summary(id) else None


def run_by_prefix(database: Database, id: str) -> Run:
    """`get`, or the only run whose id starts so, if that id was generated: `ticket-1` is never `ticket-17`."""
    match database._store.ids_starting_with(_text(id)):
        case [only] if is_generated(only) and len(id) >= MIN_PREFIX_CHARS:
            return Run(Handle(database._session, only))
    return database.get(id)


def _text(id: str) -> str:
    if not isinstance(id, str):
        raise BadInput(f"An id is text, such as `run.id`, not {id!r:.80}.")
    return id


Db = Database | str | os.PathLike[str] | Url | None

_databases: WeakValueDictionary[Session, Database] = WeakValueDictionary()
"""So that calls to `connect` that share a session give the same object."""


def connect(
    db: Db = None,
    *,
    create: bool = True,
    read_only: bool = False,
    durability: Durability = "full",
    lease_seconds: float = LEASE_SECONDS,
) -> Database:
    """Open a store: a path, `:memory:`, a `postgresql://` URL, or by default ENACTOR_DB or `.enactor/enactor.db`.

    `durability="normal"` is faster, but a power cut can then lose the last commits, and with them the
    record that a tool had started. Calls for the same store share a connection; each `:memory:` is new.
    With `read_only` the store is never made, written or upgraded, and others can go on writing to it.
    """
    if isinstance(db, Database):
        return connect(db._store.location, read_only=True) if read_only and db._store.location != MEMORY else db
    if lease_seconds <= 0:
        raise BadInput(f"lease_seconds must be positive, not {lease_seconds!r}.")
    location = locate(db if db is not None else os.environ.get("ENACTOR_DB") or DEFAULT_DB)
    session = open_session(
        location, create=create, read_only=read_only, durability=durability, lease_seconds=lease_seconds
    )
    return _databases.setdefault(session, Database(session))
