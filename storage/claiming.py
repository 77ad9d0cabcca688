"""Handing enactments to workers. `ready_ms` is the queue: the database derives it, so no writer can forget to."""

from typing import Any

from sqlalchemy import Boolean, Connection, Exists, Row, Select, bindparam, case, exists, or_, select, update

from enactor.engine.log.events import Kind
from enactor.engine.log.journal import ENGINE
from enactor.engine.owners import is_dead
from enactor.engine.store import ISOLATED_CRASHES, SUSPECT_CRASHES, Batch, Claim, Demand, Lease
from enactor.storage.mail import ENDED
from enactor.storage.rows import HELD, VISIBLE, held
from enactor.storage.schema import commands, enactments

_row = enactments.c

_CRASHES = _row.crashes + case((_row.owner.is_(None), 0), else_=1)  # One more, if its last owner did not let go.
_other = enactments.alias("other").c


def _holds_one_with(crashes: int) -> Exists:
    is_held = _other.owner == bindparam("owner"), _other.lease_until_ms > bindparam("now_ms")
    return exists().where(*is_held, _other.crashes >= crashes)


_READY = (
    select(_row.key, _row.id, _row.epoch, _CRASHES.label("crashes"))
    .where(
        _row.ready_ms <= bindparam("ready_by_ms"),
        _row.net.in_(bindparam("nets", expanding=True)),
        _row.program.is_(None) | _row.program.in_(bindparam("programs", expanding=True)),
        or_(
            _row.owner.is_(None),
            (_row.lease_until_ms <= bindparam("now_ms")) & bindparam("takes_over", type_=Boolean),
            _row.owner.in_(bindparam("dead", expanding=True)),
        ),
        _row.id.not_in(bindparam("running", expanding=True)),
        (_CRASHES < SUSPECT_CRASHES) | ~_holds_one_with(SUSPECT_CRASHES),
        ~_holds_one_with(ISOLATED_CRASHES),
    )
    .order_by(_row.ready_ms)
    .limit(bindparam("most"))
)
_LOCKED = _READY.with_for_update(skip_locked=True, of=enactments)

_OWNERS = select(_row.owner).where(_row.owner.is_not(None)).distinct()
# A subquery, so that the planner starts from the little mail that there is, and not from all that has ever ended.
_ENDED = select(_row.id).where(_row.key == commands.c.enactment, _row.status.in_(ENDED), VISIBLE).scalar_subquery()
_UNTIDY = select(_ENDED).select_from(commands).distinct()
_ACQUIT = update(enactments).where(_row.id == bindparam("root"), _row.crashes > 0).values(crashes=0)


def any_ready(connection: Connection, demand: Demand, now_ms: int) -> bool:
    """A read, so that a worker with nothing to do takes no lock."""
    return bool(_find(connection, _READY, demand._replace(most=1), now_ms))


def claim_ready(connection: Connection, demand: Demand, now_ms: int) -> list[Claim]:
    claims: list[Claim] = []
    for row in _find(connection, _LOCKED, demand, now_ms):
        if row.crashes < SUSPECT_CRASHES or all(each.crashes < SUSPECT_CRASHES for each in claims):
            claims.append(Claim(Lease(row.id, demand.owner, row.epoch + 1, row.key), row.crashes))
    claims = [each for each in claims if each.crashes >= ISOLATED_CRASHES] or claims
    taken = {"owner": demand.owner, "lease_until_ms": now_ms + round(demand.lease_seconds * 1000), "deferred_ms": None}
    if claims:
        changes = [
            {"handle": lease.handle, "held_epoch": lease.epoch - 1, "epoch": lease.epoch, "crashes": crashes, **taken}
            for lease, crashes in claims
        ]
        connection.execute(HELD, changes)
    return claims


def hand_back(connection: Connection, lease: Lease, program: str | None, not_before_ms: int | None) -> None:
    changes = {"owner": None, "program": program, "deferred_ms": not_before_ms}
    connection.execute(HELD, held(lease) | changes)


def dead_owners(connection: Connection) -> list[str]:
    return [owner for owner in connection.scalars(_OWNERS).all() if is_dead(owner)]


def untidy(connection: Connection) -> list[str]:
    return sorted(filter(None, connection.scalars(_UNTIDY)))


def cleared_by(batch: Batch) -> dict[str, Any]:
    """What workers have noted of an enactment, and this batch makes untrue."""
    cleared: dict[str, Any] = {}
    if batch.release or _has_progress(batch):
        cleared |= {"crashes": 0, "deferred_ms": None}
    if batch.structure or any(event.kind == Kind.CONFIGURED for event in batch.events):
        cleared["program"] = None
    return cleared


def credit_root(connection: Connection, batch: Batch, enactment: str) -> None:
    """A child runs under the claim on its first ancestor, so its progress is that one's."""
    root, is_child, _ = enactment.partition("/")
    if is_child and _has_progress(batch):
        connection.execute(_ACQUIT, {"root": root})


def _has_progress(batch: Batch) -> bool:
    """A driver's result or a decision. A timer can fire at every restart, just before the crash."""
    return any(event.kind == Kind.FIRED and event.actor != ENGINE for event in batch.events)


def _find(connection: Connection, query: Select[Any], demand: Demand, now_ms: int) -> list[Row[Any]]:
    return list(connection.execute(query, {**demand._asdict(), "now_ms": now_ms}))
