"""Reading logs. A fork stores only its own events; the earlier ones are read from the rows of its ancestors."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select, tuple_

from enactor.engine.errors import DamagedLog
from enactor.engine.log.events import Event
from enactor.engine.log.store import Segment
from enactor.engine.net.structure import Json
from enactor.storage import rows
from enactor.storage.base import StoreBase, reading, searchable
from enactor.storage.prepared import Prepared
from enactor.storage.schema import enactments, events

PAGE_EVENTS = 512
PAGE_CHARS = 8 * 1024 * 1024
END = 2**62
"""An upper bound on seq that fits the database's integers."""
_MOST_BYTES_A_CHAR = 7
"""The size of an escaped character in PostgreSQL; see `postgres.sessions`."""

_LINK = Prepared("SELECT key, fork_of, coalesce(fork_seq, 0) FROM enactments WHERE id = :id")
_IN_RANGE = "FROM events WHERE enactment = :key AND seq BETWEEN :first AND :last"
_EVENTS = f"SELECT enactment, seq, kind, at_ms, actor, body, hash, payload {_IN_RANGE}"
_ONE_PAGE = f"ORDER BY seq LIMIT {PAGE_EVENTS}"
_PAGE = Prepared(f"{_EVENTS} {_ONE_PAGE}")
# PostgreSQL sends a whole result even if we stop reading, so there the query itself limits the size of the page.
_PAGE_THAT_FITS = Prepared(f"""
    {_EVENTS} AND seq <= (
        SELECT max(seq) FROM (
            SELECT seq, sum(octet_length(payload)) OVER (
                ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS earlier {_IN_RANGE} {_ONE_PAGE}
        ) AS sizes WHERE coalesce(earlier, 0) <= :chars
    ) {_ONE_PAGE}
""")
_BODIES = Prepared(f"SELECT seq, kind, body {_IN_RANGE} AND kind IN ({{values}}) ORDER BY seq")
_VALUES = Prepared(f"SELECT seq, payload {_IN_RANGE}")
_OWN_VALUES = Prepared("""
    SELECT seq, payload FROM events
    WHERE enactment = (SELECT key FROM enactments WHERE id = :id) AND seq BETWEEN :first AND :last
""")
_VALUES_AT = (
    select(enactments.c.id, events.c.seq, events.c.payload)
    .join(events, events.c.enactment == enactments.c.key)
    .where(
        tuple_(enactments.c.id, events.c.seq).in_(bindparam("pairs", expanding=True)),
        # These two are redundant, but they let the planner use an index.
        enactments.c.id.in_(bindparam("ids", expanding=True)),
        events.c.seq.in_(bindparam("seqs", expanding=True)),
    )
)
_SNAPSHOT = Prepared(
    "SELECT state, digest FROM snapshots WHERE enactment = :key AND seq <= :last ORDER BY seq DESC LIMIT 1"
)
_STRUCTURE = Prepared("SELECT structure FROM nets WHERE fingerprint = :fingerprint")


class _Link(NamedTuple):
    id: str
    key: int
    fork_of: str | None
    fork_seq: int
    """0 if it is no fork."""


class LogReader(StoreBase):
    @cached_property
    def _structures(self) -> dict[str, Json]:
        """A cache, by fingerprint. A stored structure never changes."""
        return {}

    def events(self, enactment: str, after: int = 0, until: int | None = None) -> Iterator[Event]:
        last = _last(until)
        while after < last:
            page, has_more = self._read(partial(_page, enactment, after + 1, last))
            yield from page
            after = page[-1].seq if has_more else last

    @reading
    def bodies(
        self, connection: Connection, enactment: str, after: int, kinds: Sequence[str]
    ) -> Sequence[tuple[int, str, str]]:
        ranges = ranges_of(connection, enactment, after + 1, END)
        return [row for bounds in ranges for row in bodies_in(connection, bounds, kinds)]

    @reading
    def lineage(self, connection: Connection, enactment: str) -> list[Segment]:
        return [stretch for _, stretch in _segments(connection, enactment)][::-1]

    @reading
    def fork_points(self, connection: Connection, enactment: str) -> list[tuple[str, int]]:
        points, shared = [], END
        for link in _links(connection, enactment):
            if link.fork_of is not None:
                shared = min(shared, link.fork_seq)
                points.append((link.fork_of, shared))
        return points[::-1]

    @reading
    def values(self, connection: Connection, enactment: str, first: int, last: int) -> Mapping[int, Sequence[str]]:
        """Takes one query, unless some of the events are inherited."""
        found = _OWN_VALUES.run(connection, {"id": searchable(enactment), "first": first, "last": last}).fetchall()
        if all(seq != first for seq, _ in found):
            ranges = ranges_of(connection, enactment, first, last)
            found = [row for bounds in ranges for row in _VALUES.run(connection, bounds).fetchall()]
        return {seq: rows.values_of(payload) for seq, payload in found}

    @reading
    def values_at(
        self, connection: Connection, events: Collection[tuple[str, int]]
    ) -> Mapping[tuple[str, int], Sequence[str]]:
        ids, seqs = {id for id, _ in events}, {seq for _, seq in events}
        found = connection.execute(_VALUES_AT, {"pairs": list(events), "ids": list(ids), "seqs": list(seqs)})
        return {(id, seq): rows.values_of(payload) for id, seq, payload in found}

    @reading
    def snapshot(self, connection: Connection, enactment: str, until: int | None = None) -> tuple[str, bytes] | None:
        for key, stretch in _segments(connection, enactment):
            last = min(_last(until), stretch.last or END)
            # A fork may have a snapshot of the point itself, just before its own events.
            if stretch.first - 1 <= last and (row := _SNAPSHOT.first(connection, {"key": key, "last": last})):
                state, digest = row
                return (state, digest) if isinstance(state, str) else None
        return None

    def structure(self, fingerprint: str) -> Json:
        if fingerprint not in self._structures:
            try:
                self._structures[fingerprint] = json.loads(self.structure_text(fingerprint) or "")
            except ValueError:
                raise DamagedLog(f"The net {fingerprint[:12]} is missing from the store, or damaged.") from None
        return self._structures[fingerprint]

    @reading
    def structure_text(self, connection: Connection, fingerprint: str) -> str | None:
        (text,) = _STRUCTURE.first(connection, {"fingerprint": fingerprint}) or (None,)
        return text if isinstance(text, str) else None


def bodies_in(connection: Connection, bounds: Mapping[str, int], kinds: Sequence[str]) -> Sequence[Any]:
    """The seq, kind and body of the events of these kinds, from `first` to `last` of the enactment with `key`."""
    wanted = {f"kind_{index}": str(kind) for index, kind in enumerate(kinds)}
    return _BODIES.run(connection, {**bounds, **wanted}).fetchall()


def _last(until: int | None) -> int:
    return END if until is None else min(until, END)


def _segments(connection: Connection, enactment: str) -> Iterator[tuple[int, Segment]]:
    """The runs of events that make up a log, newest first, each with the key of the enactment that stores it."""
    last: int | None = None
    for link in _links(connection, enactment):
        if last is None or link.fork_seq < last:
            yield link.key, Segment(link.id, link.fork_seq + 1, last)
            last = link.fork_seq


def _links(connection: Connection, enactment: str) -> Iterator[_Link]:
    """The enactment's, then its original's, and so on."""
    seen = set()
    holder: str | None = searchable(enactment)
    while holder is not None and (row := _LINK.first(connection, {"id": holder})):
        if holder in seen:
            raise DamagedLog(f"Enactment {holder!r} is recorded as its own ancestor. Restore the store from a backup.")
        seen.add(holder)
        yield (link := _Link(holder, *row))
        holder = link.fork_of


def _page(enactment: str, first: int, last: int, connection: Connection) -> tuple[list[Event], bool]:
    """The next events from `first` on, of bounded number and size, and whether there may be more."""
    found, chars = [], 0
    query = _PAGE if connection.dialect.name == "sqlite" else _PAGE_THAT_FITS
    for bounds in ranges_of(connection, enactment, first, last):
        with closing(query.run(connection, {**bounds, "chars": PAGE_CHARS})) as cursor:
            for row in iter(cursor.fetchone, None):
                found.append(rows.event_of(row))
                chars += len(row[-1] or "")
                if chars > PAGE_CHARS:
                    break
        if len(found) >= PAGE_EVENTS or chars * _MOST_BYTES_A_CHAR > PAGE_CHARS:  # A server counts bytes.
            return found, True
    return found, False


def ranges_of(connection: Connection, enactment: str, first: int, last: int) -> list[dict[str, int]]:
    """Where these events are stored, oldest first. It looks up no ancestor that holds only earlier events."""
    ranges = []
    for key, stretch in _segments(connection, enactment):
        bounds = {"key": key, "first": max(first, stretch.first), "last": min(last, stretch.last or last)}
        if bounds["first"] <= bounds["last"]:
            ranges.append(bounds)
        if stretch.first <= first:
            break
    return ranges[::-1]
