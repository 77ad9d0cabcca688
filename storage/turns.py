"""Choosing which of the runs in lanes a worker is given, while the queue is locked.

The lane with the highest priority goes first, and then the one whose turn is next. It gives its oldest run and goes to
the back. A lane that needs a slot of which none is free is *held*: it leaves the order until that slot has room, and
then only as many lanes return as could use the room. So a claim reads neither the runs nor the lanes that must wait.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, exists, insert, select, update

from enactor.engine.log.store import ClaimQuery
from enactor.storage import lanes as sorting
from enactor.storage.lanes import IN_LANE, NET, NEXT_TURN, PROGRAM, Ticks, peers_of
from enactor.storage.rows import CRASHES
from enactor.storage.schema import IS_HELD, IS_UNHELD, enactments, holds, lanes, queued
from enactor.storage.slots import Slots, digest

OVERLOOKED_MS = 61_000
"""After a second in the queue, any worker may claim an enactment. (`ready_ms` is a minute before it was queued.)"""
PASSED_AT_ONCE = 100
"""How many lanes one claim holds or removes at most, so that it keeps the lock only briefly."""

_row, _lane, _entry = enactments.c, lanes.c, queued.c
_IN_ORDER = _lane.rank, _lane.turn, _lane.tick
_IS_NEW = _lane.id.not_in(bindparam("passed", expanding=True))

_FRONT = select(lanes).where(IS_UNHELD, _lane.needs == bindparam("needs"), _IS_NEW).order_by(*_IN_ORDER).limit(2)
_NEXT_NET = (
    select(_lane.needs)
    .where(IS_UNHELD, _lane.needs > bindparam("after"), _lane.needs < PROGRAM)
    .order_by(_lane.needs)
    .limit(1)
)
_OLDEST_ENTRIES = (
    select(_entry.enactment)
    .where(_entry.lane == bindparam("lane"), _entry.ready_ms <= bindparam("ready_by_ms"))
    .order_by(_entry.ready_ms, _entry.enactment)
    .limit(bindparam("most"))
)
_RUNS = (
    select(_row.key, _row.id, _row.epoch, _row.program, _row.ready_ms, _row.deferred_ms, CRASHES.label("crashes"))
    .where(_row.key.in_(bindparam("keys", expanding=True)))
    .with_for_update(skip_locked=True)
)
_ONE = _lane.id == bindparam("lane")
_REMOVE_IF_EMPTY = delete(lanes).where(_ONE, ~exists().where(_entry.lane == bindparam("lane")))
_TO_BACK = update(lanes).where(_ONE).values(turn=NEXT_TURN, held_by="")
_HOLD = update(lanes).where(_ONE)
_HOLDS = select(holds.c.slot)
_HELD = (
    select(lanes)
    .where(IS_HELD, _lane.held_by == bindparam("slot"))
    .order_by(_lane.rank, _lane.tick)
    .limit(bindparam("most"))
)


def needs_met(demand: ClaimQuery) -> list[str]:
    return [*(NET + digest(net) for net in demand.nets), *(PROGRAM + digest(key) for key in demand.programs)]


def has_work(connection: Connection, demand: ClaimQuery, count_slots: Callable[[], Slots]) -> bool:
    """Whether taking turns could give or change anything. It only reads."""
    if any(_front(connection, needs) for needs in needs_met(demand)):
        return True
    for needs in _other_nets(connection, demand):
        oldest = {"ready_by_ms": demand.ready_by_ms - OVERLOOKED_MS, "most": 1}
        if any(connection.scalar(_OLDEST_ENTRIES, oldest | {"lane": each.id}) for each in _front(connection, needs)):
            return True
    if held := connection.scalars(_HOLDS).all():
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
        self._holds = set(connection.scalars(_HOLDS))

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
                held = self._connection.execute(_HELD, {"slot": slot, "most": room + 1}).all()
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

    def _take_from(self, lane: Row[Any], most: int, ready_by_ms: int) -> bool:
        slots = lane.slots.split()
        for slot in slots:
            if not (most := self._slots.room(slot, most)):
                self._hold(lane, slot)
                return False
        runs, has_dropped = self._leave(lane, most, ready_by_ms)
        self._taken += runs
        self._slots.take(slots, len(runs))
        if not self._connection.execute(_REMOVE_IF_EMPTY, {"lane": lane.id}).rowcount:
            if runs:
                self._send_to_back(lane)
            elif not has_dropped:
                self._passed.append(lane.id)
        return bool(runs)

    def _leave(self, lane: Row[Any], most: int, ready_by_ms: int) -> tuple[list[Row[Any]], bool]:
        """Take out a lane's oldest runs. Also says whether any entry was out of date, and so was dropped."""
        oldest = {"lane": lane.id, "ready_by_ms": ready_by_ms, "most": most}
        keys = self._connection.scalars(_OLDEST_ENTRIES, oldest).all()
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

    def _hold(self, lane: Row[Any], slot: str) -> None:
        self._connection.execute(_HOLD, {"lane": lane.id, "held_by": slot})
        if slot not in self._holds:
            self._connection.execute(insert(holds), {"slot": slot})
            self._holds.add(slot)

    def _send_to_back(self, lane: Row[Any]) -> None:
        self._connection.execute(_TO_BACK, {"lane": lane.id, "tick": self._ticks.next(), **peers_of(lane._asdict())})


def _front(connection: Connection, needs: str, passed: Sequence[str] = ()) -> Sequence[Row[Any]]:
    """The first two lanes that need this code."""
    return connection.execute(_FRONT, {"needs": needs, "passed": passed}).all()


def _other_nets(connection: Connection, demand: ClaimQuery) -> Iterator[str]:
    needs, met = NET, needs_met(demand)
    while found := connection.scalar(_NEXT_NET, {"after": needs}):
        if (needs := found) not in met:
            yield needs
