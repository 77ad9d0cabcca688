"""Sorting the runs that are ready into lanes, so that a claim can be fair, and pass over a backlog without reading it.

A *lane* holds, oldest first, the runs that are alike to a claim: they need the same code and the same slots, and have
the same priority and share. A *share* is whoever takes turns with others; see `_share`.

Any write can make a run ready, and the database then gives it a `ready_ms`. Sorting moves it from that index to the
table `queued`, and sets `deferred_ms` to IN_LANE, so it is sorted once however long it waits.

Lanes change, and runs enter them, only while the queue is locked. A run leaves its lane under its own row's lock.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Row, bindparam, delete, func, insert, select, update

from enactor.engine.log.state import MALFORMED
from enactor.storage.prepared import Prepared
from enactor.storage.schema import IS_UNHELD, IS_UNHELD_BY_SHARE, enactments, events, holds, lanes, queued
from enactor.storage.slots import digest, labels_of, slots_needed

TENANT = "tenant"
IN_LANE = 2**62
"""As a time, it never comes."""
SORTED_AT_ONCE = 500
NET, PROGRAM = "net:", "program:"
"""What a lane's `needs` begins with."""
CAUSE = "!"
"""What an enactment's `program` begins with if it is an error, and not the key of any code."""

_row, _lane, _other = enactments.c, lanes.c, lanes.alias("other").c

_LOCK = Prepared(
    "INSERT INTO locks (name, serial) VALUES (:name, 1) ON CONFLICT (name) DO UPDATE SET serial = locks.serial + 1"
)
_SERIAL = Prepared("SELECT serial FROM locks WHERE name = :name")
_OLDEST_UNSORTED = (
    select(_row.key, _row.net, _row.program, _row.ready_ms)
    # With `IS NULL`, a planner might start from the index of owners, and read every run that has none.
    .where(_row.ready_ms <= bindparam("ready_by_ms"), func.coalesce(_row.owner, "") == "")
    .order_by(_row.ready_ms)
    .limit(bindparam("most"))
)
_UNSORTED = Prepared(_OLDEST_UNSORTED)
_UNSORTED_LOCKED = Prepared(_OLDEST_UNSORTED.with_for_update(skip_locked=True))
_FIRST_BODY = (
    select(events.c.body)
    .where(events.c.enactment == _row.key, events.c.seq == func.coalesce(_row.fork_seq, 0) + 1)
    .where(events.c.body.contains('"priority":'))
    .scalar_subquery()
)
_WITH_PRIORITIES = select(_row.key, _FIRST_BODY).where(_row.key.in_(bindparam("keys", expanding=True)))
_ANY_LANE = Prepared("SELECT id FROM lanes LIMIT 1")
_EXISTING = select(_lane.id).where(_lane.id.in_(bindparam("ids", expanding=True)))
_PEERS = select(_other.turn).where(_other.needs == bindparam("its_needs"), _other.rank == bindparam("its_rank"))
_OF_SHARE = _PEERS.where(IS_UNHELD_BY_SHARE, _other.share == bindparam("its_share"))
# Not `max` and `min`, for which PostgreSQL reads all the rows if it expects few.
NEXT_TURN = 1 + func.coalesce(
    _OF_SHARE.order_by(_other.turn.desc()).limit(1).scalar_subquery(),
    _PEERS.where(IS_UNHELD).order_by(_other.turn).limit(1).scalar_subquery(),
    0,
)
"""After the other lanes of its share, or else in the next round. So a share with many lanes gets no more turns."""
_OPEN = Prepared(insert(lanes).values(turn=NEXT_TURN).inline())
_ENTER = Prepared(insert(queued))
_DROP = delete(queued).where(queued.c.enactment.in_(bindparam("keys", expanding=True)))
_MARK = update(enactments).where(_row.key.in_(bindparam("keys", expanding=True))).values(deferred_ms=IN_LANE)
_UNMARK = update(enactments).where(_row.deferred_ms == IN_LANE).values(deferred_ms=None)


class Ticks:
    """Numbers that order what happens to lanes. Making one locks the queue, to the end of the transaction."""

    def __init__(self, connection: Connection) -> None:
        self._last = lock(connection, "") << 20

    def next(self) -> int:
        self._last += 1
        return self._last


def lock(connection: Connection, name: str) -> int:
    """Wait for other transactions that have locked this name. Gives how many times it has been locked."""
    _LOCK.run(connection, {"name": name})
    ((serial,),) = _SERIAL.run(connection, {"name": name}).fetchall()
    return int(serial)


def exist(connection: Connection) -> bool:
    return _ANY_LANE.first(connection, {}) is not None


def unsorted(connection: Connection, ready_by_ms: int, most: int) -> set[int]:
    """The keys of the longest ready of the runs that have no owner and are in no lane."""
    return {row.key for row in _UNSORTED.named_rows(connection, {"ready_by_ms": ready_by_ms, "most": most})}


def sort(connection: Connection, ticks: Ticks, limited: Collection[str], ready_by_ms: int) -> bool:
    """Put the longest ready of the unsorted runs in their lanes. Says whether there may be more."""
    oldest = {"ready_by_ms": ready_by_ms, "most": SORTED_AT_ONCE}
    found = _UNSORTED_LOCKED.named_rows(connection, oldest)
    if not found:
        return False
    keys = [row.key for row in found]
    labels = labels_of(connection, keys)
    priorities = {key: _priority(body) for key, body in connection.execute(_WITH_PRIORITIES, {"keys": keys})}
    wanted = {row.key: _lane_for(row, labels[row.key], priorities[row.key], limited) for row in found}
    by_id = {lane["id"]: lane for lane in wanted.values()}
    existing = set(connection.scalars(_EXISTING, {"ids": list(by_id)}))
    new = [lane | peers_of(lane) | {"tick": ticks.next()} for id, lane in by_id.items() if id not in existing]
    _OPEN.run_many(connection, new)
    drop(connection, keys)
    entries = [{"enactment": row.key, "lane": wanted[row.key]["id"], "ready_ms": row.ready_ms} for row in found]
    _ENTER.run_many(connection, entries)
    connection.execute(_MARK, {"keys": keys})
    return len(found) == SORTED_AT_ONCE


def peers_of(lane: Mapping[Any, Any]) -> dict[str, Any]:
    """The parameters of NEXT_TURN."""
    return {f"its_{name}": lane[name] for name in ("needs", "rank", "share")}


def drop(connection: Connection, keys: Sequence[int]) -> None:
    connection.execute(_DROP, {"keys": keys})


def leave(connection: Connection, row: Row[Any]) -> None:
    """Take a run, whose row is locked, out of its lane if it is in one. If it is still ready, it is sorted again."""
    if row.deferred_ms == IN_LANE:
        drop(connection, [row.key])
        connection.execute(_UNMARK.where(_row.key == row.key))


def unsort(connection: Connection) -> None:
    """Empty every lane, for when the limited labels change."""
    connection.execute(_UNMARK.where(_row.key.in_(select(queued.c.enactment))))
    for table in (queued, lanes, holds):
        connection.execute(delete(table))


def _lane_for(row: Row[Any], labels: Mapping[str, str], priority: int, limited: Collection[str]) -> dict[str, Any]:
    knows_program = row.program is not None and not row.program.startswith(CAUSE)
    lane = {
        "needs": PROGRAM + digest(row.program) if knows_program else NET + digest(row.net),
        "rank": -priority,
        "share": digest(to_json(_share(labels, limited)).decode()),
        "slots": " ".join(slots_needed(labels.items(), limited)),
    }
    return lane | {"id": digest(to_json(lane).decode()), "held_by": ""}


def _share(labels: Mapping[str, str], limited: Collection[str]) -> list[tuple[str, str]]:
    """Its tenant; or else its limited labels; or else all its labels."""
    if TENANT in labels:
        return [(TENANT, labels[TENANT])]
    return sorted([label for label in labels.items() if label[0] in limited] or labels.items())


def _priority(first_body: str | None) -> int:
    try:
        priority = int(from_json(first_body).get("priority", 0)) if first_body else 0
    except MALFORMED:  # One damaged log must not stop every claim.
        return 0
    return priority if abs(priority) < IN_LANE else 0
