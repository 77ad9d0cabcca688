"""Counting the runs that are under a label's limit.

No counter is kept, so none can be wrong after a crash. A top-level run holds a *slot* of each of its limited labels
for as long as it holds its lease to run, and the slots in use are counted from the leases. That costs as much as
there are runs under way, however many are queued.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256
from itertools import islice
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from enactor.engine.log.limits import Label, Limit
from enactor.engine.log.owners import is_worker
from enactor.engine.log.store import Status
from enactor.storage.prepared import Prepared
from enactor.storage.schema import enactments, labels, run_limits

KEYS_AT_ONCE = 500

_row = enactments.c
_OWNED = select(_row.key, _row.id, _row.owner, _row.status, _row.lease_until_ms, _row.ready_ms).where(
    _row.owner >= "0",  # Every owner, since each begins with a digit. A range makes planners use the index.
    _row.owner < ":",
)
_LABELS = select(labels).where(labels.c.enactment.in_(bindparam("keys", expanding=True)))
_NEXT_NAME = Prepared("SELECT name FROM run_limits WHERE name > :after ORDER BY name LIMIT 1")
_LIMITS = select(run_limits).where(run_limits.c.slot.in_(bindparam("keys", expanding=True)))


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:24]


def slot_of(name: str, value: str | None) -> str:
    """Names a label in the queue's tables, which must not keep its text. With no value, it names all the values."""
    return f"{digest(name)}={'' if value is None else digest(value)}"


def limited_names(connection: Connection) -> list[str]:
    """One look-up for each name, however many of its values have limits of their own."""
    names = [""]
    while found := _NEXT_NAME.first(connection, {"after": names[-1]}):
        names.append(found[0])
    return names[1:]


def labels_of(connection: Connection, keys: Iterable[int]) -> defaultdict[int, dict[str, str]]:
    found = defaultdict[int, dict[str, str]](dict)
    for row in _select(connection, _LABELS, keys):
        found[row.enactment][row.name] = row.value
    return found


def slots_needed(labels: Iterable[Label], names: Collection[str]) -> list[str]:
    return sorted(slot_of(name, value) for name, value in labels if name in names)


def owned_under_limits(connection: Connection, names: Collection[str]) -> list[tuple[Row[Any], list[str]]]:
    """The top-level runs that have an owner and a limited label, each with the slots that it needs."""
    roots = [row for row in connection.execute(_OWNED) if "/" not in row.id] if names else []
    named = labels_of(connection, [row.key for row in roots])
    return [(row, slots) for row in roots if (slots := slots_needed(named[row.key].items(), names))]


class Slots:
    """How much room the limits leave. It is exact while the queue is locked, since only claims use room up."""

    def __init__(self, connection: Connection, owned: Iterable[tuple[Row[Any], list[str]]], now_ms: int) -> None:
        self._connection = connection
        self._taken = Counter(slot for row, slots in owned if _holds_slots(row, now_ms) for slot in slots)
        self._limits: dict[str, Limit | None] = {}

    def read_limits(self, slots: Iterable[str]) -> None:
        """Read those of many slots at once."""
        unread = {each for slot in slots for each in (slot, _all_values(slot))} - self._limits.keys()
        self._limits |= dict.fromkeys(unread)
        for row in _select(self._connection, _LIMITS, unread):
            self._limits[row.slot] = Limit("runs", row.name, row.value, row.most)

    def limit(self, slot: str) -> Limit | None:
        self.read_limits([slot])
        return self._limits[slot] or self._limits[_all_values(slot)]

    def room(self, slot: str, wanted: int = 1) -> int:
        """How many of the `wanted` runs may start."""
        return wanted if (limit := self.limit(slot)) is None else min(max(limit.most - self._taken[slot], 0), wanted)

    def take(self, slots: Iterable[str], count: int) -> None:
        self._taken.update(dict.fromkeys(slots, count))


def _holds_slots(row: Row[Any], now_ms: int) -> bool:
    """A lease that has run out still counts, since its owner could renew it, until a claim fences that owner off."""
    if row.ready_ms is None and row.lease_until_ms <= now_ms:  # It has ended, and its owner died before letting go.
        return False
    # A worker's run has its old status until its first commit. Other processes may keep a lease while the run waits.
    return is_worker(row.owner) or row.status in (Status.RUNNING, Status.QUEUED)


def _all_values(slot: str) -> str:
    return slot[: slot.index("=") + 1]


def _select(connection: Connection, query: Any, keys: Iterable[object]) -> Iterator[Row[Any]]:
    remaining = iter(keys)
    while some := list(islice(remaining, KEYS_AT_ONCE)):
        yield from connection.execute(query, {"keys": some}).all()
