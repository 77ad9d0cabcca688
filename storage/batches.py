"""Writing one batch, inside a transaction: check the lease, append the events, update the tables derived from them."""

from typing import Any

from sqlalchemy import Connection, delete, insert, select

from enactor.engine.clock import with_offset
from enactor.engine.log.commands import Verb
from enactor.engine.log.store import IN_DOUBT, Batch, CommitStatus, Lease, NewEnactment, Receipt, Status
from enactor.engine.net.structure import Structure
from enactor.storage import effects, leases, mailbox, notices
from enactor.storage.prepared import Prepared, insert_into
from enactor.storage.rows import CLOSED, HELD, OPEN, event_row, find_row, held, offer_detail
from enactor.storage.schema import commands, enactments, nets

_ACCEPTED = (CommitStatus.WRITTEN, CommitStatus.MORE_MAIL)

_APPEND = insert_into("events")
_CREATE = insert_into("enactments")
_OFFER = insert_into("offers")
_LABEL = insert_into("labels")
_SNAPSHOT = insert_into("snapshots")
_REVISE = Prepared("UPDATE offers SET {changes} WHERE id = :workitem")
_CLOSE = Prepared(f"""
    UPDATE offers
    SET state = '{CLOSED}', closed_ms = :closed_ms, detail = CASE WHEN ticket_digest IS NOT NULL THEN detail END
    WHERE id = :workitem
""")
_KEY = Prepared("SELECT key FROM enactments WHERE id = :id")
_HAS_NET = Prepared("SELECT fingerprint FROM nets WHERE fingerprint = :fingerprint")
_DROP_SNAPSHOT = Prepared("DELETE FROM snapshots WHERE enactment = :key AND seq >= :since")
# The fence: one statement locks the row, and checks that the lease is still ours and that no command has arrived.
# It checks `seq` too, because a server that is restored or fails over may have lost commits.
_STILL_HELD = f"{HELD} AND mail_count = :seen AND seq >= :follows"
_FENCE = Prepared(_STILL_HELD)
# Most batches change only `seq` and the time. They set no other column, because SQLite would rewrite its indexes.
_ADVANCE = Prepared(f"""
    {_STILL_HELD} AND status = '{Status.RUNNING}'
    AND due_ms IS NULL AND crashes = 0 AND deferred_ms IS NULL AND program IS NULL
""")


def write(connection: Connection, batch: Batch, real_ms: int) -> Receipt:
    now_ms = with_offset(real_ms)
    if isinstance(batch.lease, NewEnactment):
        status, lease = _create(connection, batch, batch.lease, real_ms)
    else:
        status, lease = _fence(connection, batch, batch.lease, now_ms), batch.lease
    if isinstance(lease, Lease) and status in _ACCEPTED:
        _APPEND.run_many(connection, [event_row(lease.handle, event) for event in batch.events])
        _project(connection, batch, lease, now_ms)
    return Receipt(status, lease)


def enactment_of(batch: Batch) -> str:
    return batch.lease.id if isinstance(batch.lease, NewEnactment) else batch.lease.enactment


def leaves_work(batch: Batch) -> bool:
    """Whether it may give another process something to do: an enactment to claim, a timer to set, or a command."""
    if batch.cancels or (batch.status.ended and "/" in enactment_of(batch)):
        return True
    return batch.release and (batch.status is Status.QUEUED or batch.due_ms is not None)


def save_structure(connection: Connection, structure: Structure) -> None:
    if not _HAS_NET.run(connection, {"fingerprint": structure.fingerprint}).fetchall():
        connection.execute(insert(nets), {"fingerprint": structure.fingerprint, "structure": structure.text})


def save_snapshot(connection: Connection, key: int, seq: int, state: str, digest: bytes) -> None:
    _DROP_SNAPSHOT.run(connection, {"key": key, "since": seq})  # A damaged one may be in its place.
    _SNAPSHOT.run(connection, {"enactment": key, "seq": seq, "digest": digest, "state": state})


def _head(batch: Batch, now_ms: int) -> dict[str, Any]:
    """What the batch changes in its enactment's row."""
    head = {"status": batch.status.value, "due_ms": batch.due_ms, **_advance(batch), **leases.cleared_by(batch)}
    if batch.structure:
        head |= {"fingerprint": batch.structure.fingerprint, "net": batch.structure.name}
    return head | {"released_ms": now_ms} if batch.release else head


def _advance(batch: Batch) -> dict[str, Any]:
    return {"seq": batch.events[-1].seq, "updated_ms": batch.events[-1].at_ms} if batch.events else {}


def _create(connection: Connection, batch: Batch, new: NewEnactment, real_ms: int) -> Receipt:
    if _KEY.run(connection, {"id": new.id}).fetchall():
        return Receipt(CommitStatus.EXISTS, new)
    # A cancel reaches only the children that exist, so one that is created after it would run for ever.
    parent = new.id.rpartition("/")[0]
    if parent and (above := find_row(connection, parent, lock=True)) and above.status in mailbox.ENDED:
        return Receipt(CommitStatus.FENCED, new)
    if new.fork_of and not ((original := find_row(connection, new.fork_of, lock=True)) and original.deleted_ms is None):
        return Receipt(CommitStatus.FENCED, new)
    row = {
        "fingerprint": new.fingerprint,
        **_head(batch, with_offset(real_ms)),
        "fork_of": new.fork_of,
        "fork_seq": new.fork_seq,
        "id": new.id,
        "net": new.net,
        "created_ms": batch.events[0].at_ms,
        "owner": None if batch.release else new.owner,
        "epoch": 1,
        "lease_until_ms": real_ms + round(new.lease_seconds * 1000),
        "mail_count": 0,
    }
    _CREATE.run(connection, row)
    ((key,),) = _KEY.run(connection, {"id": new.id}).fetchall()
    _LABEL.run_many(connection, [{"enactment": key, "name": name, "value": it} for name, it in new.labels.items()])
    return Receipt(CommitStatus.WRITTEN, Lease(new.id, new.owner, 1, key))


def _fence(connection: Connection, batch: Batch, lease: Lease, now_ms: int) -> CommitStatus:
    follows = batch.events[0].seq - 1 if batch.events else 0
    fence = held(lease) | {"seen": batch.mail_count, "follows": follows}
    is_steady = batch.status is Status.RUNNING and batch.due_ms is None and not (batch.release or batch.structure)
    if is_steady and batch.events and _ADVANCE.run(connection, _advance(batch) | fence).rowcount:
        return CommitStatus.WRITTEN
    head = _head(batch, now_ms)
    if _FENCE.run(connection, head | fence | ({"owner": None} if batch.release else {})).rowcount:
        return CommitStatus.WRITTEN
    row = connection.execute(select(enactments).where(enactments.c.key == lease.handle).with_for_update()).first()
    if row is None or row.epoch != lease.epoch or row.seq < follows:
        return CommitStatus.FENCED
    unseen = select(commands.c.verb, commands.c.workitem).where(
        commands.c.enactment == lease.handle, commands.c.number > batch.mail_count
    )
    if any(_would_undo(batch, verb, workitem) for verb, workitem in connection.execute(unseen).all()):
        return CommitStatus.CONFLICT
    if batch.status in (Status.WAITING, Status.IDLE):  # If the owner dies now, a worker must apply the commands.
        head = head | {"status": Status.QUEUED.value}
    _FENCE.run(connection, head | fence | {"seen": row.mail_count})
    return CommitStatus.MORE_MAIL


def _would_undo(batch: Batch, verb: str, workitem: str | None) -> bool:
    """Whether a batch that was made before this command arrived would undo it, although it has been accepted."""
    if verb == Verb.DELIVER:  # Work whose result is in the mailbox must not be put in doubt.
        return any(offer.kind == IN_DOUBT for offer in batch.opened)
    # A revised offer counts too: it may have lost the option that was chosen, or read other tokens.
    return verb == Verb.CANCEL or workitem in batch.closed or any(offer.id == workitem for offer in batch.opened)


def _project(connection: Connection, batch: Batch, lease: Lease, now_ms: int) -> None:
    key, structure, is_new = lease.handle, batch.structure, isinstance(batch.lease, NewEnactment)
    if structure:
        save_structure(connection, structure)
    if batch.closed:
        _CLOSE.run_many(connection, [{"workitem": each, "closed_ms": now_ms} for each in batch.closed])
    for position, offer in enumerate(batch.opened):
        row = {"deadline_ms": offer.deadline_ms, "standing": offer.standing, "detail": offer_detail(offer)}
        if is_new or not _REVISE.run(connection, {"workitem": offer.id, **row}).rowcount:
            first = {"id": offer.id, "enactment": key, "state": OPEN, "since_ms": offer.since_ms, "position": position}
            _OFFER.run(connection, row | first | {"kind": offer.kind})
    if not is_new and leases.may_change_program(batch):
        notices.unassign(connection, key)
    if batch.applied_mail:
        connection.execute(delete(commands).where(commands.c.enactment == key, commands.c.number <= batch.mail_count))
    effects.add_rows(connection, key, batch.events)
    if batch.snapshot:
        save_snapshot(connection, key, *batch.snapshot)
    leases.update_root(connection, batch, lease.enactment)
    for command in batch.cancels:
        mailbox.cancel(connection, command, now_ms)
    if batch.events and batch.status.ended:
        mailbox.wake_ancestors(connection, lease.enactment)
