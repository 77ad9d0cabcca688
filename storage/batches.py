"""Writing one batch, inside a transaction: the fence first, then the log, then its projections."""

from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from enactor.engine.store import Batch, Birth, Lease, Receipt, Verb, Verdict
from enactor.storage.mail import wake_ancestors
from enactor.storage.rows import CLOSED, OPEN, event_row, offer_detail
from enactor.storage.schema import commands, enactments, events, labels, nets, offers, snapshots

_APPEND = insert(events)
_BEAR = insert(enactments)
_OFFER = insert(offers)
_REVISE = update(offers).where(offers.c.id == bindparam("workitem"))
_KEY = select(enactments.c.key).where(enactments.c.id == bindparam("id"))
_HAS_NET = select(nets.c.fingerprint).where(nets.c.fingerprint == bindparam("fingerprint"))
# One statement both checks that this owner still is the owner and that no mail has come, and takes the row's lock.
_FENCE = update(enactments).where(
    enactments.c.key == bindparam("handle"),
    enactments.c.epoch == bindparam("held_epoch"),
    enactments.c.mail_count == bindparam("seen"),
)


def write(connection: Connection, batch: Batch, now_ms: int) -> Receipt:
    head: dict[str, Any] = {"status": batch.status.value, "due_ms": batch.due_ms}
    if batch.events:
        head |= {"seq": batch.events[-1].seq, "updated_ms": batch.events[-1].at_ms}
    if batch.structure:
        head["fingerprint"] = batch.structure.fingerprint
    if isinstance(batch.lease, Birth):
        verdict, lease = _bear(connection, batch, batch.lease, head, now_ms)
    else:
        verdict, lease = _fence(connection, batch, batch.lease, head), batch.lease
    if isinstance(lease, Lease) and verdict in (Verdict.WRITTEN, Verdict.MORE_MAIL):
        if batch.events:
            connection.execute(_APPEND, [event_row(lease.handle, event) for event in batch.events])
        _project(connection, batch, lease, now_ms)
    return Receipt(verdict, lease)


def _bear(connection: Connection, batch: Batch, birth: Birth, head: dict[str, Any], now_ms: int) -> Receipt:
    if connection.execute(_KEY, {"id": birth.id}).first():
        return Receipt(Verdict.EXISTS, birth)
    row = {
        **head,
        "id": birth.id,
        "net": birth.net,
        "created_ms": batch.events[0].at_ms,
        "owner": None if batch.release else birth.owner,
        "epoch": 1,
        "lease_until_ms": now_ms + round(birth.lease_seconds * 1000),
        "mail_count": 0,
    }
    connection.execute(_BEAR, row)
    key: int = connection.execute(_KEY, {"id": birth.id}).scalar_one()
    if birth.labels:
        rows = [{"enactment": key, "name": name, "value": value} for name, value in birth.labels.items()]
        connection.execute(insert(labels), rows)
    return Receipt(Verdict.WRITTEN, Lease(birth.id, birth.owner, 1, key))


def _fence(connection: Connection, batch: Batch, lease: Lease, head: dict[str, Any]) -> Verdict:
    fence = {"handle": lease.handle, "held_epoch": lease.epoch, "seen": batch.mail_count}
    if connection.execute(_FENCE, head | fence | ({"owner": None} if batch.release else {})).rowcount:
        return Verdict.WRITTEN
    row = connection.execute(select(enactments).where(enactments.c.key == lease.handle).with_for_update()).first()
    if row is None or row.epoch != lease.epoch:
        return Verdict.FENCED
    unseen = select(commands.c.verb, commands.c.workitem).where(
        commands.c.enactment == lease.handle, commands.c.number > batch.mail_count
    )
    closed = set(batch.closed)
    if any(verb == Verb.CANCEL or workitem in closed for verb, workitem in connection.execute(unseen).all()):
        return Verdict.OVERRULED
    connection.execute(_FENCE, head | fence | {"seen": row.mail_count})
    return Verdict.MORE_MAIL


def _project(connection: Connection, batch: Batch, lease: Lease, now_ms: int) -> None:
    key, structure = lease.handle, batch.structure
    if structure and not connection.execute(_HAS_NET, {"fingerprint": structure.fingerprint}).first():
        connection.execute(insert(nets), {"fingerprint": structure.fingerprint, "structure": structure.text})
    if batch.closed:
        closing = {"state": CLOSED, "detail": None, "closed_ms": now_ms}
        connection.execute(_REVISE, [{"workitem": each, **closing} for each in batch.closed])
    for position, offer in enumerate(batch.opened):
        row = {"deadline_ms": offer.deadline_ms, "standing": offer.standing, "detail": offer_detail(offer)}
        if not connection.execute(_REVISE, {"workitem": offer.id, **row}).rowcount:
            new = {
                "id": offer.id,
                "enactment": key,
                "state": OPEN,
                "since_ms": offer.since_ms,
                "position": position,
            }
            connection.execute(_OFFER, row | new)
    if batch.applied_mail:
        connection.execute(delete(commands).where(commands.c.enactment == key, commands.c.number <= batch.mail_count))
    if batch.snapshot:
        seq, state, digest = batch.snapshot
        connection.execute(delete(snapshots).where(snapshots.c.enactment == key))
        connection.execute(insert(snapshots), {"enactment": key, "seq": seq, "digest": digest, "state": state})
    if batch.events and batch.status.ended:
        wake_ancestors(connection, lease.enactment)
