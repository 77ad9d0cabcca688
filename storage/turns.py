"""Choosing which of the runs in lanes a worker is given, while the queue is locked.

The lane with the highest priority goes first, and then the one whose turn is next. It gives its oldest run and goes to
the back. A lane that needs a slot of which none is free is *held*: it leaves the order until that slot has room, and
then only as many lanes return as could use the room. So a claim reads neither the runs nor the lanes that must wait.
"""

from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from enactor.engine.log.store import ClaimQuery
from enactor.storage import lanes as sorting
from enactor.storage.lanes import IN_LANE, NET, NEXT_TURN, PROGRAM, Ticks, peers_of
from enactor.storage.prepared import Prepared
from enactor.storage.rows import CRASHES
from enactor.storage.schema import IS_HELD, IS_UNHELD, enactments, holds, lanes
from enactor.storage.slots import Slots, digest

OVERLOOKED_MS = 61_000
"""After a second in the queue, any worker may claim an enactment. (`ready_ms` is a minute before it was queued.)"""
PASSED_AT_ONCE = 100
"""How many lanes one claim holds or removes at most, so that it keeps the lock only briefly."""

_Lane = SimpleNamespace
"""A row of `lanes`."""

_row = enactments.c

_FRONT = Prepared(f"SELECT * FROM lanes WHERE {IS_UNHELD} AND needs = :needs ORDER BY rank, turn, tick LIMIT :most")
_HELD = Prepared(f"SELECT * FROM lanes WHERE {IS_HELD} AND held_by = :slot ORDER BY rank, tick LIMIT :most")
_NEXT_NET = Prepared(
    f"SELECT needs FROM lanes WHERE {IS_UNHELD} AND needs > :after AND needs < :before ORDER BY needs LIMIT 1"
)
_OLDEST_ENTRIES = Prepared("""
    SELECT enactment FROM queued WHERE lane = :lane AND ready_ms <= :ready_by_ms
    ORDER BY ready_ms, enactment LIMIT :most
""")
_RUNS = (
    select(_row.key, _row.id, _row.epoch, _row.program, _row.ready_ms, _row.deferred_ms, CRASHES.label("crashes"))
    .where(_row.key.in_(bindparam("keys", expanding=True)))
    .with_for_update(skip_locked=True)
)
_REMOVE_IF_EMPTY = Prepared(
    "DELETE FROM lanes WHERE id = :lane AND NOT EXISTS (SELECT 1 FROM queued WHERE lane = :lane)"
)
_TO_BACK = Prepared(update(lanes).where(lanes.c.id == bindparam("lane")).values(turn=NEXT_TURN, held_by=""))
_HOLD = Prepared("UPDATE lanes SET held_by = :slot WHERE id = :lane")
_HOLDS = Prepared("SELECT slot FROM holds")


def needs_met(demand: ClaimQuery) -> list[str]:
    return [*(NET + digest(net) for net in demand.nets), *(PROGRAM + digest(key) for key in demand.programs)]


def has_work(connection: Connection, demand: ClaimQuery, count_slots: Callable[[], Slots]) -> bool:
    """Whether taking turns could give or change anything. It only reads."""
    if not sorting.exist(connection):
        return False
    if any(_front(connection, needs) for needs in needs_met(demand)):
        return True
    for needs in _other_nets(connection, demand):
        if any(_oldest(connection, lane, 1, demand.ready_by_ms - OVERLOOKED_MS) for lane in _front(connection, needs)):
            return True
    if held := _holds(connection):
        (slots := count_slots()).read_limits(held)
        return any(map(slots.room, held))
    return False


class Turns:
    """One claim. The runs that `take` gives have left their lanes, and their rows are locked."""

    def __init__(self, connection: Connection, demand: ClaimQuery, ticks: Ticks, slots: Slots) -> None:
        self._connection, self._demand, self._ticks, self._slots = connection, demand, ticks, slots
        self._taken: list[Row[Any]] = []
        self._passed: list[str] = []
        """The lanes that could give nothing, and are still in the order."""
        self._passes = 0
        self._has_met_suspect = False
        self._holds = _holds(connection)

    def take(self) -> list[Row[Any]]:
        self._release_holds()
        self._serve(needs_met(self._demand), IN_LANE)
        if self._wanted:  # These are claimed only to note what code they need.
            self._serve(list(_other_nets(self._connection, self._demand)), self._demand.ready_by_ms - OVERLOOKED_MS)
        return self._taken

    @property
    def _wanted(self) -> int:
        is_over = self._has_met_suspect or self._passes >= PASSED_AT_ONCE
        return 0 if is_over else self._demand.most - len(self._taken)

    def _release_holds(self) -> None:
        self._slots.read_limits(self._holds)
        for slot in sorted(self._holds):
            if room := self._slots.room(slot, self._demand.most):
                held = _HELD.named_rows(self._connection, {"slot": slot, "most": room + 1})
                for lane in held[:room]:
                    self._send_to_back(lane)
                if len(held) <= room:
                    self._connection.execute(delete(holds).where(holds.c.slot == slot))
                    self._holds.remove(slot)

    def _serve(self, needs: Sequence[str], ready_by_ms: int) -> None:
        fronts = {each: _front(self._connection, each) for each in needs}
        while self._wanted and any(fronts.values()):
            # Turns are counted apart for each net, so between nets the lane that has waited longest goes first.
            lane = min((front[0] for front in fronts.values() if front), key=lambda each: (each.rank, each.tick))
            is_alone = sum(map(len, fronts.values())) == 1
            if not self._take_from(lane, self._wanted if is_alone else 1, ready_by_ms):
                self._passes += 1
            if self._wanted:
                fronts[lane.needs] = _front(self._connection, lane.needs, self._passed)

    def _take_from(self, lane: _Lane, most: int, ready_by_ms: int) -> bool:
        slots = lane.slots.split()
        for slot in slots:
            if not (most := self._slots.room(slot, most)):
                self._hold(lane, slot)
                return False
        runs, has_dropped = self._leave(lane, most, ready_by_ms)
        self._taken += runs
        self._slots.take(slots, len(runs))
        if not _REMOVE_IF_EMPTY.run(self._connection, {"lane": lane.id}).rowcount:
            if runs:
                self._send_to_back(lane)
            elif not has_dropped:
                self._passed.append(lane.id)
        return bool(runs)

    def _leave(self, lane: _Lane, most: int, ready_by_ms: int) -> tuple[list[Row[Any]], bool]:
        """Take out a lane's oldest runs. Also says whether any entry was out of date, and so was dropped."""
        keys = _oldest(self._connection, lane, most, ready_by_ms)
        rows: list[Any] = list(self._connection.execute(_RUNS, {"keys": keys}))
        rows.sort(key=lambda row: keys.index(row.key))
        stale = [row for row in rows if row.ready_ms != IN_LANE]
        runs = [row for row in rows if row.ready_ms == IN_LANE and row.id not in self._demand.running]
        if suspects := [row for row in runs if row.crashes > 0]:  # One that may crash the worker runs alone.
            runs, self._has_met_suspect = [] if self._taken else suspects[:1], True
        for row in stale:
            sorting.leave(self._connection, row)
        sorting.drop(self._connection, [row.key for row in (*stale, *runs)])
        return runs, bool(stale)

    def _hold(self, lane: _Lane, slot: str) -> None:
        _HOLD.run(self._connection, {"lane": lane.id, "slot": slot})
        if slot not in self._holds:
            self._connection.execute(insert(holds), {"slot": slot})
            self._holds.add(slot)

    def _send_to_back(self, lane: _Lane) -> None:
        _TO_BACK.run(self._connection, {"lane": lane.id, "tick": self._ticks.next(), **peers_of(vars(lane))})


def _front(connection: Connection, needs: str, passed: Sequence[str] = ()) -> Sequence[_Lane]:
    """The first two lanes that need this code."""
    found = _FRONT.named_rows(connection, {"needs": needs, "most": len(passed) + 2})
    return [lane for lane in found if lane.id not in passed][:2]


def _oldest(connection: Connection, lane: _Lane, most: int, ready_by_ms: int) -> list[int]:
    """The keys of a lane's first runs."""
    found = _OLDEST_ENTRIES.run(connection, {"lane": lane.id, "ready_by_ms": ready_by_ms, "most": most})
    return [key for (key,) in found.fetchall()]


def _holds(connection: Connection) -> set[str]:
    """The slots that lanes wait for."""
    return {slot for (slot,) in _HOLDS.run(connection, {}).fetchall()}


def _other_nets(connection: Connection, demand: ClaimQuery) -> Iterator[str]:
    needs, met = NET, needs_met(demand)
    while found := _NEXT_NET.first(connection, {"after": needs, "before": PROGRAM}):
        if (needs := found[0]) not in met:
            yield needs
