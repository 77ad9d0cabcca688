"""Deleting enactments, inside a transaction.

A fork reads its ancestors' rows. So an enactment that has forks is hidden, and cut back to the last event that
they need. It goes for good with the last of them.
"""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from enactor.engine.errors import Owned, Refused
from enactor.engine.history.audit.admin import Deletion
from enactor.engine.log.events import Kind
from enactor.engine.log.journal import Journal
from enactor.engine.log.owners import describe_owner
from enactor.engine.log.state import State
from enactor.engine.log.store import Status
from enactor.storage import lock_order, mailbox, queries, rows
from enactor.storage.schema import commands, enactments, events, labels, offers, snapshots

CUT_SHORT = "It was deleted. Only what its forks need is kept."

StateAt = Callable[[str, int], State]


def remove(connection: Connection, enactment: str, state_at: StateAt, now_ms: int) -> Deletion:
    lock_order.lock(connection, [enactment])
    rows.enactment_row(connection, enactment, lock=True)
    parent = connection.execute(rows.BY_ID, {"id": enactment.rpartition("/")[0]}).first()
    if parent and parent.status not in mailbox.ENDED:
        raise Refused(f"{enactment!r} is a child of {parent.id!r}, which has not ended. Cancel or delete that.")
    family = select(enactments).where((enactments.c.id == enactment) | rows.below(enactment), rows.VISIBLE)
    doomed = connection.execute(family.order_by(enactments.c.id).with_for_update()).all()
    for row in doomed:
        require_idle(row, now_ms)
        for table in (commands, labels, offers, snapshots):
            connection.execute(delete(table).where(table.c.enactment == row.key))
        hidden = {"deleted_ms": now_ms, "owner": None, "epoch": row.epoch + 1, "due_ms": None}
        connection.execute(update(enactments).where(enactments.c.key == row.key), hidden)
    ids = [row.id for row in doomed]
    for each in ids:
        _collect(connection, each, state_at, now_ms)
    return Deletion(ids, [each for each in ids if connection.execute(rows.BY_ID, {"id": each}).first()])


def require_idle(row: Row[Any], now_ms: int) -> None:
    if queries.is_owned(row, now_ms):
        raise Owned(row.id, describe_owner(row.owner))


def _collect(connection: Connection, enactment: str | None, state_at: StateAt, now_ms: int) -> None:
    """Drop what no fork needs of a hidden enactment, and then of its hidden ancestors."""
    # Locked, or two that delete its last two forks would each leave it for the other's.
    locked = rows.BY_ID.with_for_update()
    while (row := connection.execute(locked, {"id": enactment}).first()) and row.deleted_ms is not None:
        needed = connection.scalar(select(func.max(enactments.c.fork_seq)).where(enactments.c.fork_of == row.id))
        if needed is not None:
            _cut_back(connection, row, needed, state_at, now_ms)
            return
        connection.execute(delete(events).where(events.c.enactment == row.key))
        connection.execute(delete(enactments).where(enactments.c.key == row.key))
        enactment = row.fork_of


def _cut_back(connection: Connection, row: Row[Any], needed: int, state_at: StateAt, now_ms: int) -> None:
    own = events.c.enactment == row.key
    latest = select(func.max(events.c.seq)).where(own)
    erased, ended = (connection.scalar(latest.where(events.c.kind == kind.value)) for kind in (Kind.ERASED, Kind.ENDED))
    # Its first event links it to its original, and its erasures account for the tombstones that its forks see.
    last = max(needed, (row.fork_seq or 0) + 1, erased or 0)
    if ended and row.seq <= last + 1:
        return
    journal = Journal(row.id, state := state_at(row.id, last))
    journal.now_ms = now_ms
    connection.execute(delete(events).where(own, events.c.seq > last))
    if not state.ended:  # Exports take it along, and no copy may go on from here and repeat what came next.
        journal.end("forced", reason=CUT_SHORT)
        connection.execute(insert(events), [rows.event_row(row.key, event) for event in journal.pending])
    head = {"seq": state.seq, "status": state.stop.status if state.stop else Status.CANCELLED.value}
    connection.execute(update(enactments).where(enactments.c.key == row.key), head)
