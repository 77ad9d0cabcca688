"""Handing enactments to workers. `ready_ms` is the queue: the database derives it, so no writer can forget to.

Two columns hold what workers have found out about an enactment:

    crashes   above 0 for a suspect (see `enactor.engine.control.quarantine`), and negated when that is cleared
    program   the key of the code that a worker lacked, or CAUSE and the error for which it was put off
"""

from collections.abc import Collection
from itertools import islice
from typing import Any

from sqlalchemy import Boolean, Connection, Row, Select, and_, bindparam, case, exists, or_, select, update

from enactor.engine.control.quarantine import MAX_CRASHES
from enactor.engine.log.events import Kind
from enactor.engine.log.owners import is_dead
from enactor.engine.log.store import DEFER_SECONDS, Batch, Claim, ClaimQuery, Hindrance, Lease, Status
from enactor.storage.mailbox import ENDED, wake_ancestors
from enactor.storage.prepared import Prepared
from enactor.storage.rows import HELD, VISIBLE, held
from enactor.storage.schema import commands, enactments

CAUSE = "!"
OVERLOOKED_MS = 61_000
"""How long ago `ready_ms` is for an enactment that has been queued for a second."""
IDS_AT_ONCE = 500

_row, _child = enactments.c, enactments.alias("child").c

# One more, if its last owner did not let go.
_CRASHES = case((_row.owner.is_(None), _row.crashes), (_row.crashes < 0, 1), else_=_row.crashes + 1)
_IS_FREE = _row.owner.is_(None) | _row.owner.in_(bindparam("dead", expanding=True))
_IS_WANTED = and_(
    _row.net.in_(bindparam("nets", expanding=True)),
    or_(
        _row.program.is_(None), _row.program.in_(bindparam("programs", expanding=True)), _row.program.startswith(CAUSE)
    ),
    _IS_FREE | ((_row.lease_until_ms <= bindparam("now_ms")) & bindparam("takes_over", type_=Boolean)),
)
_IS_OVERLOOKED = and_(_row.program.is_(None), _IS_FREE, _row.ready_ms <= bindparam("overlooked_by_ms"))
_READY = (
    select(_row.key, _row.id, _row.epoch, _row.program, _CRASHES.label("crashes"))
    .where(
        _row.ready_ms <= bindparam("ready_by_ms"),
        _IS_WANTED | _IS_OVERLOOKED,
        _row.id.not_in(bindparam("running", expanding=True)),
    )
    .order_by(_row.ready_ms)
    .limit(bindparam("most"))
)
_LOCKED = _READY.with_for_update(skip_locked=True, of=enactments)

_OWNERS = select(_row.owner).where(_row.owner.is_not(None)).distinct()
# A subquery, so that the planner starts from the little mail that there is, and not from all that has ever ended.
_ENDED = select(_row.id).where(_row.key == commands.c.enactment, _row.status.in_(ENDED), VISIBLE).scalar_subquery()
_UNTIDY = select(_ENDED).select_from(commands).distinct()
_NOTED = select(_row.id, _row.program, _row.deferred_ms).where(
    _row.id.in_(bindparam("ids", expanding=True)), _row.program.is_not(None)
)
# A child's lease can outlast its parent's. The parent then comes to rest without having run that child.
_HAS_HELD_CHILD = exists().where(
    _child.id > _row.id.concat("/"),
    _child.id < _row.id.concat("0"),  # The character after the slash.
    _child.owner.is_not(None),
    _child.status.concat("") == Status.RUNNING.value,  # So that the planner starts from the ids.
)
_CLEAR = Prepared(
    update(enactments)
    .where(_row.id == bindparam("root"), _row.crashes > 0, _row.owner.is_(None), ~_HAS_HELD_CHILD)
    .values(crashes=case((_row.crashes < MAX_CRASHES, -_row.crashes), else_=-1))
)


def any_ready(connection: Connection, demand: ClaimQuery, now_ms: int) -> bool:
    """A read, so that a worker with nothing to do takes no lock."""
    return bool(_find(connection, _READY, demand._replace(most=1), now_ms))


def claim_ready(connection: Connection, demand: ClaimQuery, now_ms: int) -> list[Claim]:
    found = _find(connection, _LOCKED, demand, now_ms)
    found = [row for row in found if row.crashes > 0][:1] or found
    taken = {"owner": demand.owner, "lease_until_ms": now_ms + round(demand.lease_seconds * 1000), "deferred_ms": None}
    changes = [
        {"handle": row.key, "held_epoch": row.epoch, "epoch": row.epoch + 1, "crashes": row.crashes, **taken}
        | {"program": row.program if row.program in demand.programs else None}
        for row in found
    ]
    if changes:
        connection.execute(HELD, changes)
    return [Claim(Lease(row.id, demand.owner, row.epoch + 1, row.key), max(row.crashes, 0)) for row in found]


def hand_back(connection: Connection, lease: Lease, hindrance: Hindrance, now_ms: int) -> None:
    changes: dict[str, Any] = {"program": hindrance.program, "deferred_ms": None}
    if hindrance.cause is not None:
        storable = hindrance.cause.replace("\0", "")
        changes = {"program": CAUSE + storable, "deferred_ms": now_ms + round(DEFER_SECONDS * 1000)}
    connection.execute(HELD, held(lease) | changes | {"owner": None})


def hindrances(connection: Connection, wanted: Collection[str]) -> dict[str, Hindrance]:
    found, ids = {}, iter(wanted)
    while some := list(islice(ids, IDS_AT_ONCE)):
        for row in connection.execute(_NOTED, {"ids": some}):
            if not row.program.startswith(CAUSE):
                found[row.id] = Hindrance(program=row.program)
            elif row.deferred_ms is not None:
                found[row.id] = Hindrance(cause=row.program.removeprefix(CAUSE))
    return found


def dead_owners(connection: Connection) -> list[str]:
    return [owner for owner in connection.scalars(_OWNERS).all() if is_dead(owner)]


def untidy(connection: Connection) -> list[str]:
    return sorted(filter(None, connection.scalars(_UNTIDY)))


def cleared_by(batch: Batch) -> dict[str, Any]:
    """What workers have noted of an enactment, and this batch makes untrue. A cause can quote what is erased."""
    if batch.structure or any(event.kind in (Kind.CONFIGURED, Kind.ERASED) for event in batch.events):
        return {"program": None, "deferred_ms": None}
    return {"deferred_ms": None} if batch.release else {}


def credit_root(connection: Connection, batch: Batch, enactment: str) -> None:
    """Workers claim a family by its first ancestor. Letting go of that clears it, and a child's migration wakes it."""
    if "/" in enactment:
        if any(event.kind == Kind.MIGRATED for event in batch.events):
            wake_ancestors(connection, enactment)
    elif batch.release and isinstance(batch.lease, Lease):
        _CLEAR.run(connection, {"root": enactment})


def _find(connection: Connection, query: Select[Any], demand: ClaimQuery, now_ms: int) -> list[Row[Any]]:
    times = {"now_ms": now_ms, "overlooked_by_ms": demand.ready_by_ms - OVERLOOKED_MS}
    return list(connection.execute(query, demand._asdict() | times))
