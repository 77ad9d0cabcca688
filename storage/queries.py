"""Finding enactments and offers. These queries read the summary tables and, to search, each log's first event."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, func, or_, select, true, tuple_

from enactor.engine.errors import BadInput, UnknownId
from enactor.engine.log.run_filter import RunFilter
from enactor.engine.log.store import RERUN_NET, SCHEDULE_NET, SCHEDULE_PREFIX, Offer, Status, Summary
from enactor.storage.base import StoreBase, reading, searchable
from enactor.storage.leases import is_owned
from enactor.storage.mailbox import require_open
from enactor.storage.prepared import Prepared
from enactor.storage.rows import NOTICE_FAILURE, OPEN, VISIBLE, below, existing, find_row, offer_of, starts_with
from enactor.storage.schema import enactments, labels, offers
from enactor.storage.search import agent_name, mentions

_OFFERS = select(offers, enactments.c.id.label("enactment_id"), enactments.c.fingerprint).join(
    enactments, enactments.c.key == offers.c.enactment
)
_OFFERS_WITH_FAILURES = _OFFERS.add_columns(NOTICE_FAILURE)
_LABELLED = Prepared("""
    SELECT enactments.*, name, value FROM enactments LEFT JOIN labels ON enactment = key
    WHERE id = :id AND deleted_ms IS NULL
""")
_LABELS = select(labels).where(labels.c.enactment.in_(bindparam("keys", expanding=True)))
_INBOX_ORDER = (offers.c.since_ms, offers.c.enactment, offers.c.position, offers.c.id)
_ACTIVE = (Status.RUNNING.value, Status.QUEUED.value)
"""Whichever of these a row says, the enactment is running just if a live process holds its lease."""
_SUMMARY_COLUMNS = ("id", "net", "fingerprint", "seq", "created_ms", "updated_ms", "due_ms", "fork_of", "fork_seq")
_LISTED_BY_NAME = (SCHEDULE_NET, RERUN_NET)
"""The nets whose runs a filter leaves out, unless it names the net."""
_CANDIDATES_SHOWN = 5
_LABELS_AT_ONCE = 500


@dataclass(frozen=True)
class InboxFilter:
    kind: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    search: str = ""
    """A workitem's whole id, or what `mentions` finds of its run."""
    also_found: Collection[str] = ()
    """Workitems that count as found by the search."""


class Queries(StoreBase):
    @property
    def _offers(self) -> Select[Any]:
        return _OFFERS if self.database.format < 2 else _OFFERS_WITH_FAILURES

    @reading
    def summary(self, connection: Connection, enactment: str) -> Summary | None:
        rows = _LABELLED.named_rows(connection, {"id": searchable(enactment)})
        named = {row.name: row.value for row in rows if row.name is not None}
        return _summary(rows[0], named, self.real_ms()) if rows else None

    @reading
    def summaries(
        self,
        connection: Connection,
        *,
        status: Status | None = None,
        labels: Mapping[str, str] | None = None,
        under: str | None = None,
        net: str | None = None,
        search: str = "",
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Summary]:
        wanted, id, key = [*_filters(status, labels or {}, net, under)], enactments.c.id, enactments.c.key
        rest = true() if after is None else _last_seen(connection, id, after, key)[0] > key
        if not (search := searchable(search)):
            return _newest(connection, [*wanted, rest], status, limit, self.real_ms())
        exact = _newest(connection, [*wanted, id == search], status, 1, self.real_ms()) if after is None else []
        wanted += [id != search, true() if after == search else rest, mentions(search, connection.dialect.name)]
        return [*exact, *_newest(connection, wanted, status, limit, self.real_ms())][:limit]

    @reading
    def agent_names(self, connection: Connection, ids: Collection[str]) -> dict[str, str]:
        """Of those of these enactments that an agent with a name started."""
        query = select(enactments.c.id, agent_name(connection.dialect.name)).where(enactments.c.id.in_(ids))
        return {id: name for id, name in connection.execute(query) if name}

    @reading
    def label_names(self, connection: Connection) -> list[str]:
        return list(connection.scalars(select(labels.c.name).distinct().order_by(labels.c.name)))

    @reading
    def matching(self, connection: Connection, filter: RunFilter, limit: int | None = None) -> list[Summary]:
        """Newest first, children included."""
        return _newest(connection, conditions(filter), filter.status, limit, self.real_ms())

    @reading
    def forks(self, connection: Connection, enactment: str) -> list[Summary]:
        query = select(enactments).where(enactments.c.fork_of == searchable(enactment), VISIBLE)
        rows = connection.execute(query.order_by(enactments.c.fork_seq, enactments.c.key)).all()
        return _summarise(connection, rows, self.real_ms())

    @reading
    def find_enactment(self, connection: Connection, id: str, /) -> str:
        if (row := find_row(connection, searchable(id))) is None:
            raise UnknownId(f"There is no enactment {searchable(id)!r:.250}. `enactor list` shows what there is.")
        existing(row, id)
        return id

    @reading
    def ids_starting_with(self, connection: Connection, prefix: str) -> list[str]:
        """The first few. A prefix of a parent's id matches its children too, so those are left out."""
        depth = enactments.c.id.not_like("%/" * (prefix.count("/") + 1) + "%")
        query = select(enactments.c.id).where(VISIBLE, starts_with(enactments.c.id, searchable(prefix)), depth)
        return list(connection.scalars(query.order_by(enactments.c.id).limit(_CANDIDATES_SHOWN))) if prefix else []

    @reading
    def last_id(self, connection: Connection, prefix: str, chars: int) -> str | None:
        id = enactments.c.id
        query = select(id).where(id >= f"{prefix}0", id < f"{prefix}:", func.length(id) == chars, VISIBLE)
        return connection.scalars(query.order_by(id.desc()).limit(1)).first()

    @reading
    def find_offer(self, connection: Connection, prefix: str) -> Offer:
        prefix = searchable(prefix)
        query = self._offers.where(starts_with(offers.c.id, prefix)).limit(_CANDIDATES_SHOWN)
        rows = connection.execute(query).all() if prefix else []
        if not rows:
            raise UnknownId(f"There is no workitem {prefix!r}. `enactor inbox` shows what there is.")
        if len(rows) > 1:
            raise UnknownId(
                f"Several workitems start with {prefix!r}: {', '.join(row.id for row in rows)}. Give more of the id."
            )
        require_open(rows[0])
        return _offer(rows[0])

    @reading
    def started(self, connection: Connection, workitem: str) -> Offer | None:
        query = _OFFERS.where(offers.c.id == searchable(workitem), offers.c.ticket_digest.is_not(None))
        row = connection.execute(query).first()
        return None if row is None else _offer(row)

    @reading
    def offers(
        self,
        connection: Connection,
        enactment: str | None = None,
        *,
        standing: bool = False,
        kind: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Offer]:
        enactment, kind = (each and searchable(each) for each in (enactment, kind))
        query = self._offers.where(offers.c.state == OPEN)
        if after is not None:
            last_seen = _last_seen(connection, offers.c.id, after, *_INBOX_ORDER)
            query = query.where(tuple_(*_INBOX_ORDER) > tuple(last_seen))
        if enactment is None:
            query = query.where(offers.c.standing == standing, *([] if kind is None else [offers.c.kind == kind]))
        else:
            # A subquery, and conditions that no index serves, so that the planner starts from the enactment.
            family = select(enactments.c.key).where((enactments.c.id == enactment) | below(enactment))
            query = query.where(offers.c.enactment.in_(family.correlate(None)), offers.c.standing != (not standing))
            query = query if kind is None else query.where(offers.c.kind.concat("") == kind)
        return [_offer(row) for row in connection.execute(query.order_by(*_INBOX_ORDER).limit(limit))]

    @reading
    def inbox(
        self, connection: Connection, wanted: InboxFilter, *, after: str | None = None, limit: int
    ) -> list[Offer]:
        """Oldest first, except that those come first whose id, or whose run's id, is just what is searched for."""
        query = self._offers.where(*_in_inbox(wanted, connection)).order_by(*_INBOX_ORDER).limit(limit)
        is_exact = _is_exact(wanted.search)
        parts = [query.where(is_exact), query.where(~is_exact)] if wanted.search else [query]
        if after is not None:
            seen = _last_seen(connection, offers.c.id, after, is_exact, *_INBOX_ORDER)
            was_exact, last_seen = seen[0], seen[1:]
            first, *later = parts if was_exact else parts[-1:]
            parts = [first.where(tuple_(*_INBOX_ORDER) > tuple(last_seen)), *later]
        return [_offer(row) for part in parts for row in connection.execute(part).all()][:limit]

    @reading
    def inbox_size(self, connection: Connection, wanted: InboxFilter, most: int | None = None) -> int:
        source = offers.join(enactments, enactments.c.key == offers.c.enactment) if wanted.search else offers
        found = select(offers.c.state).select_from(source).where(*_in_inbox(wanted, connection)).limit(most)
        return connection.scalar(select(func.count()).select_from(found.subquery())) or 0

    @reading
    def inbox_kinds(self, connection: Connection) -> list[str]:
        """Each step finds the next kind in an index, so the time does not grow with the number of offers."""
        found, kind = [], ""
        while kind := connection.scalar(select(func.min(offers.c.kind)).where(offers.c.kind > kind)) or "":
            if connection.scalar(select(offers.c.id).where(*_in_inbox(InboxFilter(kind), connection)).limit(1)):
                found.append(kind)
        return found


def _in_inbox(wanted: InboxFilter, connection: Connection) -> Iterator[ColumnElement[bool]]:
    yield (offers.c.state == OPEN) & (offers.c.standing == False)  # noqa: E712
    if wanted.kind is not None:
        yield offers.c.kind == searchable(wanted.kind)
    yield from _labelled(offers.c.enactment, wanted.labels)
    if search := searchable(wanted.search):
        is_named = offers.c.id.in_([search, *wanted.also_found])
        yield or_(is_named, mentions(search, connection.dialect.name))


def _is_exact(search: str) -> ColumnElement[bool]:
    run = enactments.alias()
    key = select(run.c.key).where(run.c.id == searchable(search))
    return offers.c.enactment.in_(key) | (offers.c.id == searchable(search))


def _labelled(key: ColumnElement[int], wanted: Mapping[str, str]) -> Iterator[ColumnElement[bool]]:
    for name, value in wanted.items():
        is_label = (labels.c.name == searchable(name)) & (labels.c.value == searchable(value))
        yield key.in_(select(labels.c.enactment).where(is_label))


def conditions(filter: RunFilter, hidden: Sequence[str] = _LISTED_BY_NAME) -> Iterator[ColumnElement[bool]]:
    """A filter as SQL on `enactments`. SQL cannot tell `queued` from `running`, so for those it finds too many."""
    yield from _filters(filter.status, filter.labels or {}, filter.net, hidden=hidden)
    if filter.since_ms is not None:
        yield enactments.c.updated_ms >= filter.since_ms
    if filter.before_ms is not None:
        yield enactments.c.updated_ms < filter.before_ms


def _newest(
    connection: Connection, wanted: Iterable[ColumnElement[bool]], status: str | None, limit: int | None, real_ms: int
) -> list[Summary]:
    query = select(enactments).where(*wanted).order_by(enactments.c.key.desc())
    with connection.execute(query if status in _ACTIVE else query.limit(limit)) as found:
        rows = list(islice((row for row in found if status in (None, _status(row, real_ms))), limit))
    return _summarise(connection, rows, real_ms)


def _filters(
    status: str | None,
    wanted: Mapping[str, str],
    net: str | None,
    under: str | None = None,
    hidden: Sequence[str] = _LISTED_BY_NAME,
) -> Iterator[ColumnElement[bool]]:
    yield VISIBLE
    if status is not None:
        yield enactments.c.status.in_(_ACTIVE if status in _ACTIVE else [str(status)])
    if status == Status.RUNNING:
        yield enactments.c.owner.is_not(None)
    if under is not None:
        yield below(searchable(under))
    yield enactments.c.net.not_in(hidden) if net is None else enactments.c.net == searchable(net)
    if net == SCHEDULE_NET:  # So that an index finds them.
        yield starts_with(enactments.c.id, SCHEDULE_PREFIX)
    yield from _labelled(enactments.c.key, wanted)


def _offer(row: Row[Any]) -> Offer:
    return offer_of(row, row.enactment_id, row.fingerprint)


def _last_seen(connection: Connection, ids: ColumnElement[str], after: str, *order: ColumnElement[Any]) -> Row[Any]:
    """The sort key of the last row of the previous page."""
    after = searchable(after)
    if (row := connection.execute(select(*order).where(ids == after)).first()) is None:
        raise BadInput(f"Nothing is listed as {after!r:.250}. If it has been deleted, start again from the first page.")
    return row


def _status(row: Row[Any], real_ms: int) -> Status:
    if row.status in _ACTIVE:
        return Status.RUNNING if is_owned(row, real_ms) else Status.QUEUED
    return Status(row.status)


def _summarise(connection: Connection, rows: Sequence[Row[Any]], real_ms: int) -> list[Summary]:
    found: dict[int, dict[str, str]] = {row.key: {} for row in rows}
    keys = iter(found)
    while some := list(islice(keys, _LABELS_AT_ONCE)):
        for key, name, value in connection.execute(_LABELS, {"keys": some}):
            found[key][name] = value
    return [_summary(row, found[row.key], real_ms) for row in rows]


def _summary(row: Row[Any], named: Mapping[str, str], real_ms: int) -> Summary:
    columns = {name: getattr(row, name) for name in _SUMMARY_COLUMNS}
    return Summary(status=_status(row, real_ms), labels=named, **columns)
