"""Reading events. A fork holds only its own, so its log is read through to its ancestors."""

from collections.abc import Collection, Iterator, Sequence

from sqlalchemy import Connection, bindparam, func, select, tuple_

from enactor.engine.errors import DamagedLog
from enactor.engine.log.events import Event
from enactor.engine.log.store import Stretch
from enactor.storage import rows
from enactor.storage.schema import enactments, events

PAGE_EVENTS = 512
PAGE_CHARS = 8 * 1024 * 1024
_MOST_BYTES_A_CHAR = 7
"""As PostgreSQL holds an escaped one."""

_LINK = select(enactments.c.key, enactments.c.fork_of, enactments.c.fork_seq).where(enactments.c.id == bindparam("id"))
_RANGE = events.c.enactment == bindparam("key"), events.c.seq >= bindparam("first"), events.c.seq <= bindparam("last")
_EVENTS = select(events).where(*_RANGE).order_by(events.c.seq).limit(PAGE_EVENTS)
# A server sends all of an answer, wanted or not, so there the page is cut beforehand. Measuring reads no payload.
_BEFORE = func.sum(func.octet_length(events.c.payload)).over(order_by=events.c.seq, rows=(None, -1)).label("before")
_SIZES = _EVENTS.with_only_columns(events.c.seq, _BEFORE).subquery()
_LAST_TO_FIT = select(func.max(_SIZES.c.seq)).where(func.coalesce(_SIZES.c.before, 0) <= bindparam("chars"))
_EVENTS_THAT_FIT = _EVENTS.where(events.c.seq <= _LAST_TO_FIT.scalar_subquery())
_VALUES = select(events.c.seq, events.c.payload).where(*_RANGE)
_OWN_VALUES = select(events.c.seq, events.c.payload).where(events.c.enactment == rows.KEY_OF_ID, *_RANGE[1:])
_VALUES_AT = (
    select(enactments.c.id, events.c.seq, events.c.payload)
    .join(events, events.c.enactment == enactments.c.key)
    .where(
        tuple_(enactments.c.id, events.c.seq).in_(bindparam("pairs", expanding=True)),
        # These add nothing, but an index serves them.
        enactments.c.id.in_(bindparam("ids", expanding=True)),
        events.c.seq.in_(bindparam("seqs", expanding=True)),
    )
)


def stretches(connection: Connection, enactment: str) -> list[tuple[int, Stretch]]:
    """Oldest first, each with its holder's key. An ancestor that was forked before its own events holds none."""
    found, seen = [], set()
    holder: str | None = enactment
    last: int | None = None
    while holder is not None and (link := connection.execute(_LINK, {"id": holder}).first()):
        if holder in seen:
            raise DamagedLog(f"Enactment {holder!r} is recorded as its own ancestor. Restore the store from a backup.")
        seen.add(holder)
        inherited = link.fork_seq or 0
        if last is None or inherited < last:
            found.append((link.key, Stretch(holder, inherited + 1, last)))
            last = inherited
        holder = link.fork_of
    return found[::-1]


def page(enactment: str, first: int, last: int, connection: Connection) -> tuple[list[Event], bool]:
    """The next events from `first` on, of bounded number and size, and whether there may be more."""
    found, chars = [], 0
    query = _EVENTS if connection.dialect.name == "sqlite" else _EVENTS_THAT_FIT
    for bounds in _ranges(connection, enactment, first, last):
        with connection.execute(query, {**bounds, "chars": PAGE_CHARS}) as result:
            for row in result:
                found.append(rows.event_of(row))
                chars += len(row[-1] or "")
                if chars > PAGE_CHARS:
                    break
        if found:
            may_be_cut = len(found) == PAGE_EVENTS or chars * _MOST_BYTES_A_CHAR > PAGE_CHARS  # A server counts bytes.
            return found, may_be_cut or bounds["last"] < last
    return [], False


def values(enactment: str, first: int, last: int, connection: Connection) -> dict[int, Sequence[str]]:
    """In one query, unless some are an ancestor's."""
    found = connection.execute(_OWN_VALUES, {"id": enactment, "first": first, "last": last}).all()
    if all(row.seq != first for row in found):
        ranges = _ranges(connection, enactment, first, last)
        found = [row for bounds in ranges for row in connection.execute(_VALUES, bounds).all()]
    return {seq: rows.values_of(payload) for seq, payload in found}


def values_at(wanted: Collection[tuple[str, int]], connection: Connection) -> dict[tuple[str, int], Sequence[str]]:
    ids, seqs = {id for id, _ in wanted}, {seq for _, seq in wanted}
    found = connection.execute(_VALUES_AT, {"pairs": list(wanted), "ids": list(ids), "seqs": list(seqs)})
    return {(id, seq): rows.values_of(payload) for id, seq, payload in found}


def _ranges(connection: Connection, enactment: str, first: int, last: int) -> Iterator[dict[str, int]]:
    for key, stretch in stretches(connection, enactment):
        bounds = {"key": key, "first": max(first, stretch.first), "last": min(last, stretch.last or last)}
        if bounds["first"] <= bounds["last"]:
            yield bounds
