"""Choosing the runs that a worker's claim is given.

A run that is ready is in one of three states:

    unsorted    it has no owner, and is in no lane yet
    abandoned   its owner has died, or its lease has run out. It goes before the others.
    in a lane   it waits for its turn (see `lanes` and `turns`)

`has_work` looks for a run in each state, and `choose` deals with each in that order.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Boolean, Connection, Row, Select, and_, bindparam, func, or_, select, update

from enactor.engine.log.store import ClaimQuery
from enactor.storage import lanes, turns
from enactor.storage.lanes import CAUSE, Ticks
from enactor.storage.prepared import Prepared
from enactor.storage.rows import CRASHES
from enactor.storage.schema import enactments
from enactor.storage.slots import Slots, labels_of, limited_names, owned_under_limits, slots_needed
from enactor.storage.turns import OVERLOOKED_MS, Turns

_row = enactments.c

_IS_FREE = _row.owner.is_(None) | _row.owner.in_(bindparam("dead", expanding=True))
_IS_TAKEABLE = _IS_FREE | ((_row.lease_until_ms <= bindparam("now_ms")) & bindparam("takes_over", type_=Boolean))
_HAS_CODE = and_(
    _row.net.in_(bindparam("nets", expanding=True)),
    or_(
        _row.program.is_(None), _row.program.in_(bindparam("programs", expanding=True)), _row.program.startswith(CAUSE)
    ),
)
_IS_OVERLOOKED = and_(_row.program.is_(None), _IS_FREE, _row.ready_ms <= bindparam("overlooked_by_ms"))
_IS_WANTED = _HAS_CODE | _IS_OVERLOOKED
_TAKEABLE = (
    select(_row.key, _row.id, _row.epoch, _row.program, CRASHES.label("crashes"))
    .where(_row.ready_ms <= bindparam("ready_by_ms"), _IS_TAKEABLE)
    .where(_row.id.not_in(bindparam("running", expanding=True)))
    .order_by(_row.ready_ms)
)
_WANTED_LOCKED = _TAKEABLE.where(_IS_WANTED).limit(bindparam("most")).with_for_update(skip_locked=True)
_ABANDONED = _TAKEABLE.add_columns(_IS_WANTED.label("is_wanted")).where(func.coalesce(_row.owner, "") != "")
_ABANDONED_LOCKED = _ABANDONED.with_for_update(skip_locked=True)
_FIRST_EXPIRED = Prepared("""
    SELECT key FROM enactments
    WHERE ready_ms <= :ready_by_ms AND coalesce(owner, '') <> '' AND lease_until_ms <= :now_ms
    ORDER BY ready_ms LIMIT 1
""")
_FENCE_OFF = (
    update(enactments)
    .where(_row.key.in_(bindparam("keys", expanding=True)))
    .values(owner=None, epoch=_row.epoch + 1, crashes=CRASHES)
)


class _Abandoned(NamedTuple):
    to_requeue: Sequence[int] = ()
    """The keys of those under a limit. They give their slots back and queue again, so any worker can free them."""
    to_take: Sequence[Row[Any]] = ()


class Chooser:
    """One worker's demand, at one moment of the real time."""

    def __init__(self, connection: Connection, demand: ClaimQuery, real_ms: int) -> None:
        self._connection, self._demand, self._real_ms = connection, demand, real_ms

    def has_work(self) -> bool:
        """Whether `choose` could give or change anything. It only reads, and takes no lock."""
        connection, demand = self._connection, self._demand
        return (
            bool(lanes.unsorted(connection, demand.ready_by_ms, 1))
            or any(self._abandoned(_ABANDONED))
            or turns.has_work(connection, demand, lambda: self._slots(limited_names(connection)))
        )

    def choose(self) -> Sequence[Row[Any]] | None:
        """Lock the rows to claim. None if it only did a part of the sorting, and must be called again."""
        connection, demand = self._connection, self._demand
        ticks, limited = Ticks(connection), limited_names(connection)
        if not (limited or lanes.exist(connection)) and (everything := self._all_that_is_ready()) is not None:
            return _suspect_or_all(everything)
        if lanes.sort(connection, ticks, limited, demand.ready_by_ms):
            return None
        to_requeue, to_take = self._abandoned(_ABANDONED_LOCKED)
        if to_requeue:
            connection.execute(_FENCE_OFF, {"keys": to_requeue})
            return None
        return _suspect_or_all(to_take) or Turns(connection, demand, ticks, self._slots(limited)).take()

    def _all_that_is_ready(self) -> Sequence[Row[Any]] | None:
        """None if an unsorted run would be left. Otherwise the order does not matter, and no lane is needed."""
        demand = self._demand
        unsorted = lanes.unsorted(self._connection, demand.ready_by_ms, demand.most + 1)
        found = self._find(_WANTED_LOCKED) if len(unsorted) <= demand.most else []
        return found if unsorted <= {row.key for row in found} else None

    def _abandoned(self, query: Select[Any]) -> _Abandoned:
        connection, demand = self._connection, self._demand
        times = {"ready_by_ms": demand.ready_by_ms, "now_ms": self._real_ms}
        may_be_any = demand.dead or _FIRST_EXPIRED.first(connection, times)  # This costs far less than the query.
        if not (may_be_any and (found := self._find(query))):
            return _Abandoned()
        limited = limited_names(connection)
        labels = labels_of(connection, [row.key for row in found] if limited else [])
        to_requeue = [row.key for row in found if slots_needed(labels[row.key].items(), limited)]
        return _Abandoned(to_requeue, [row for row in found if row.is_wanted][: demand.most])

    def _slots(self, limited: Collection[str]) -> Slots:
        return Slots(self._connection, owned_under_limits(self._connection, limited), self._real_ms)

    def _find(self, query: Select[Any]) -> Sequence[Row[Any]]:
        times = {"now_ms": self._real_ms, "overlooked_by_ms": self._demand.ready_by_ms - OVERLOOKED_MS}
        return self._connection.execute(query, self._demand._asdict() | times).all()


def _suspect_or_all(found: Sequence[Row[Any]]) -> Sequence[Row[Any]]:
    """The first run whose last worker died, since it must run alone. If there is none, all the runs."""
    return [row for row in found if row.crashes > 0][:1] or found
