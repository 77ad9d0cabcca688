"""The table `effects`, which spares a fork from reading an event for each call that its original has made.

The write that completes a block of events adds one row, with the digests in that block. So most commits write nothing
here. A block that has no row, such as the last, or one that format 1 stored, is read from its events.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from pydantic_core import from_json, to_json
from sqlalchemy import Connection

from enactor.engine.log.effects import KINDS, Effects, digests_in
from enactor.engine.log.events import Event
from enactor.storage.base import StoreBase, reading
from enactor.storage.log import END, bodies_in, ranges_of
from enactor.storage.prepared import Prepared, insert_into

BLOCK_EVENTS = 256
"""A part of the format. A block ends at each multiple of it."""

_ADD = insert_into("effects")
_ROWS = Prepared(
    "SELECT seq, digests FROM effects WHERE enactment = :key AND seq BETWEEN :first AND :last ORDER BY seq"
)


class EffectIndex(StoreBase):
    @reading
    def effects(self, connection: Connection, enactment: str, after: int) -> Effects:
        ranges = ranges_of(connection, enactment, after + 1, END)
        found: list[str] = []
        for seq, digests in chain.from_iterable(self._parts(connection, bounds) for bounds in ranges):
            if digests is None:
                return Effects(seq, None)
            after = seq
            found += digests
        return Effects(after, found)

    def _parts(self, connection: Connection, bounds: Mapping[str, int]) -> Iterator[Effects]:
        """The rows of the blocks that lie wholly within the bounds, and the events that no such row covers."""
        key, first = bounds["key"], bounds["first"]
        whole_blocks = {**bounds, "first": first + BLOCK_EVENTS - 1}
        for seq, text in _ROWS.run(connection, whole_blocks).fetchall() if self.database.format >= 2 else ():
            if first <= seq - BLOCK_EVENTS:
                yield _from_events(connection, key, first, seq - BLOCK_EVENTS)
            yield Effects(seq, from_json(text))
            first = seq + 1
        yield _from_events(connection, key, first, bounds["last"])


def add_rows(connection: Connection, key: int, appended: Sequence[Event]) -> None:
    """For the blocks that these events, which are stored, complete."""
    for event in appended:
        if event.seq % BLOCK_EVENTS == 0:
            _ADD.run(connection, {"enactment": key, "seq": event.seq, "digests": _row_text(connection, key, event.seq)})


def wrong_rows(connection: Connection, key: int) -> list[int]:
    """The `seq` of each row that does not follow from its events."""
    stored = _ROWS.run(connection, {"key": key, "first": 0, "last": END}).fetchall()
    return [seq for seq, text in stored if text != _row_text(connection, key, seq)]


def _row_text(connection: Connection, key: int, seq: int) -> str:
    return to_json(_from_events(connection, key, seq - BLOCK_EVENTS + 1, seq).digests).decode()


def _from_events(connection: Connection, key: int, first: int, last: int) -> Effects:
    found = bodies_in(connection, {"key": key, "first": first, "last": last}, KINDS)
    return Effects(found[-1][0] if found else first - 1, digests_in(found))
