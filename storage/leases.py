"""Leases, and the queue from which workers claim enactments.

The queue is the column `ready_ms`. The database computes it from other columns, so no write can forget to update it.
`claims` decides which of the ready enactments a worker gets.
Two more columns hold what workers have learnt about an enactment:

    crashes   how many workers in a row died while running it (see `enactor.engine.control.quarantine`).
              It is negated once a worker has run the enactment and released it.
    program   the key of the code that a worker lacked; or CAUSE, then the error for which a worker deferred it
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import Connection, Row, bindparam, case, exists, select, update

from enactor.engine.control.quarantine import MAX_CRASHES
from enactor.engine.errors import Owned
from enactor.engine.log.events import Kind
from enactor.engine.log.owners import describe_owner, is_dead
from enactor.engine.log.store import DEFER_SECONDS, Batch, Claim, ClaimQuery, Lease, SkipReason, Status
from enactor.storage import lanes
from enactor.storage.base import StoreBase, reading, searchable
from enactor.storage.claims import Chooser
from enactor.storage.lanes import CAUSE
from enactor.storage.mailbox import ENDED, wake_ancestors
from enactor.storage.prepared import Prepared
from enactor.storage.rows import HELD, VISIBLE, enactment_row, held
from enactor.storage.schema import commands, enactments

IDS_AT_ONCE = 500

_PROGRAM_CHANGES = frozenset({Kind.CONFIGURED, Kind.ERASED})

_row, _child = enactments.c, enactments.alias("child").c

_CHANGE = Prepared(HELD)
_OWNERS = select(_row.owner).where(_row.owner.is_not(None)).distinct()
# A subquery, so that the planner starts from the little mail that there is, and not from all that has ever ended.
_ENDED = select(_row.id).where(_row.key == commands.c.enactment, _row.status.in_(ENDED), VISIBLE).scalar_subquery()
_ENDED_WITH_MAIL = select(_ENDED).select_from(commands).distinct()
_HANDED_BACK = select(_row.id, _row.program, _row.deferred_ms).where(
    _row.id.in_(bindparam("ids", expanding=True)), _row.program.is_not(None)
)
# A child's lease can outlast its parent's. The parent is then released without that child having run.
_HAS_HELD_CHILD = exists().where(
    _child.id > _row.id.concat("/"),
    _child.id < _row.id.concat("0"),  # The character after the slash.
    _child.owner.is_not(None),
    _child.status.concat("") == Status.RUNNING.value,  # So that the planner starts from the ids.
)
_CLEAR_CRASHES = Prepared(
    update(enactments)
    .where(_row.id == bindparam("root"), _row.crashes > 0, _row.owner.is_(None), ~_HAS_HELD_CHILD)
    .values(crashes=case((_row.crashes < MAX_CRASHES, -_row.crashes), else_=-1))
)


class Leases(StoreBase):
    def claim(self, enactment: str, owner: str, lease_seconds: float) -> Lease:
        def take_over(connection: Connection) -> Lease:
            row = enactment_row(connection, searchable(enactment), lock=True)
            if row.owner != owner:
                require_unowned(row, self.real_ms())
            lanes.leave(connection, row)
            _CHANGE.run(connection, self._takeover(row, owner, lease_seconds))
            return Lease(enactment, owner, row.epoch + 1, row.key)

        return self._write(take_over)

    def renew(self, leases: Sequence[Lease], lease_seconds: float) -> None:
        def extend(connection: Connection) -> None:
            until = {"lease_until_ms": self.real_ms() + round(lease_seconds * 1000)}
            _CHANGE.run_many(connection, [held(lease) | until for lease in sorted(leases)])  # Rows are locked by id.

        self._write(extend)

    def release(self, lease: Lease) -> None:
        self._write(lambda connection: _CHANGE.run(connection, {**held(lease), "owner": None}), notify=True)

    def claim_ready(self, demand: ClaimQuery) -> list[Claim]:
        def claim(connection: Connection) -> list[Claim] | None:
            if (found := self._chooser(connection, demand).choose()) is None:
                return None
            changes = [
                self._takeover(row, demand.owner, demand.lease_seconds)
                | {"crashes": row.crashes, "deferred_ms": None}
                | {"program": row.program if row.program in demand.programs else None}
                for row in found
            ]
            _CHANGE.run_many(connection, changes)
            return [Claim(Lease(row.id, demand.owner, row.epoch + 1, row.key), max(row.crashes, 0)) for row in found]

        # Read first, so that a worker with nothing to do takes no lock.
        if not self._read(lambda connection: self._chooser(connection, demand).has_work()):
            return []
        while (claims := self._write(claim)) is None:
            pass
        return claims

    def hand_back(self, lease: Lease, skip_reason: SkipReason) -> None:
        def write(connection: Connection) -> None:
            changes: dict[str, Any] = {"program": skip_reason.program, "deferred_ms": None}
            if skip_reason.cause is not None:
                storable = skip_reason.cause.replace("\0", "")
                changes = {"program": CAUSE + storable, "deferred_ms": self.now_ms() + round(DEFER_SECONDS * 1000)}
            _CHANGE.run(connection, held(lease) | changes | {"owner": None})

        self._write(write)

    @reading
    def skip_reasons(self, connection: Connection, enactments: Collection[str]) -> Mapping[str, SkipReason]:
        found, ids = {}, iter(enactments)
        while some := list(islice(ids, IDS_AT_ONCE)):
            for row in connection.execute(_HANDED_BACK, {"ids": some}):
                if not row.program.startswith(CAUSE):
                    found[row.id] = SkipReason(program=row.program)
                elif row.deferred_ms is not None:
                    found[row.id] = SkipReason(cause=row.program.removeprefix(CAUSE))
        return found

    @reading
    def dead_owners(self, connection: Connection) -> list[str]:
        return [owner for owner in connection.scalars(_OWNERS).all() if is_dead(owner)]

    @reading
    def ended_with_mail(self, connection: Connection) -> list[str]:
        return sorted(filter(None, connection.scalars(_ENDED_WITH_MAIL)))

    def _chooser(self, connection: Connection, demand: ClaimQuery) -> Chooser:
        # Nobody could renew a lease during an outage, so just after one, expired leases are not taken over.
        return Chooser(connection, demand._replace(takes_over=not self.database.has_just_recovered), self.real_ms())

    def _takeover(self, row: Row[Any], owner: str, lease_seconds: float) -> dict[str, Any]:
        """The parameters for `HELD` that give this row's lease to a new owner."""
        lease = {"owner": owner, "epoch": row.epoch + 1, "lease_until_ms": self.real_ms() + round(lease_seconds * 1000)}
        return {"handle": row.key, "held_epoch": row.epoch, **lease}


def is_owned(row: Row[Any], now_ms: int) -> bool:
    return row.owner is not None and row.lease_until_ms > now_ms and not is_dead(row.owner)


def require_unowned(row: Row[Any], now_ms: int) -> None:
    if is_owned(row, now_ms):
        raise Owned(row.id, describe_owner(row.owner))


def may_change_program(batch: Batch) -> bool:
    return bool(batch.structure) or not _PROGRAM_CHANGES.isdisjoint([event.kind for event in batch.events])


def cleared_by(batch: Batch) -> dict[str, Any]:
    """Reset the workers' notes that this batch makes out of date. Erasing does too, as an error may quote the text."""
    if may_change_program(batch):
        return {"program": None, "deferred_ms": None}
    return {"deferred_ms": None} if batch.release else {}


def update_root(connection: Connection, batch: Batch, enactment: str) -> None:
    """Workers claim only top-level enactments. Releasing one clears its crashes; migrating a child wakes it."""
    if "/" in enactment:
        if any(event.kind == Kind.MIGRATED for event in batch.events):
            wake_ancestors(connection, enactment)
    elif batch.release and isinstance(batch.lease, Lease):
        _CLEAR_CRASHES.run(connection, {"root": enactment})
