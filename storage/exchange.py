"""The store's side of export and import."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, update

from enactor.engine.errors import Owned
from enactor.engine.history.importing import Arrival, Export, Imported, Step
from enactor.engine.history.rebuilding import Settled
from enactor.engine.history.records import Head
from enactor.engine.owners import describe_owner
from enactor.engine.store import Offer, Status
from enactor.storage import catalogue, mail, rows
from enactor.storage.lineage import PAGE_CHARS, PAGE_EVENTS
from enactor.storage.schema import commands, enactments, events, labels, nets, offers, snapshots


def heads(connection: Connection, enactment: str) -> list[Head]:
    # One statement, so that it sees one instant: a decision is in the mail or in the log, never both or neither.
    query = (
        select(enactments, commands.c.command)
        .outerjoin(commands, commands.c.enactment == enactments.c.key)
        .where((enactments.c.id == enactment) | rows.below(enactment))
        .order_by(enactments.c.id, commands.c.number)
    )
    return [_head(list(group)) for _, group in groupby(connection.execute(query).all(), lambda row: row.id)]


def receive(connection: Connection, export: Export, now_ms: int) -> Imported:
    """Add what the store lacks, inside a transaction. Raises BadExport or Owned."""
    imported = Imported([], [], [])
    for arrival in export.arrivals():
        ours = connection.execute(rows.BY_ID.with_for_update(), {"id": arrival.head.id}).first()
        if ours is None:
            _write(connection, export, arrival, _enrol(connection, arrival))
            imported.added.append(arrival.head.id)
        elif _catch_up(connection, export, arrival, ours, now_ms):
            imported.advanced.append(arrival.head.id)
        else:
            imported.present.append(arrival.head.id)
    for structure in export.nets.values():
        if not connection.execute(select(nets.c.fingerprint).filter_by(fingerprint=structure.fingerprint)).first():
            connection.execute(insert(nets), {"fingerprint": structure.fingerprint, "structure": structure.text})
    return imported


def _head(group: list[Row[Any]]) -> Head:
    row, posted = group[0], [rows.command_of(each.command) for each in group if each.command]
    return Head(
        id=row.id,
        parent=row.parent,
        parent_seq=row.parent_seq,
        seq=row.seq,
        status=Status(row.status),
        due_ms=row.due_ms,
        mail=posted,
    )


def _enrol(connection: Connection, arrival: Arrival) -> Row[Any]:
    """Make an enactment's row, with its labels. `_write` fills in where it stands."""
    head, rebuild = arrival.head, arrival.rebuild
    birth = {"id": head.id, "parent": head.parent, "parent_seq": head.parent_seq, "created_ms": rebuild.created_ms}
    blanks = dict.fromkeys(("net", "fingerprint", "status"), "")
    zeroes = dict.fromkeys(("updated_ms", "seq", "epoch", "lease_until_ms", "mail_count"), 0)
    connection.execute(insert(enactments), birth | blanks | zeroes)
    row = rows.enactment_row(connection, head.id)
    for name, value in rebuild.birth.get("labels", {}).items():
        connection.execute(insert(labels), {"enactment": row.key, "name": name, "value": value})
    return row


def _catch_up(connection: Connection, export: Export, arrival: Arrival, ours: Row[Any], now_ms: int) -> bool:
    """Bring the store's copy up to the export's, if it is behind, and say whether it was.

    An ancestor that cannot be brought up is left alone, provided that it has what its forks build on.
    """
    head, shared = arrival.head, min(ours.seq, arrival.head.seq)
    suffices = not head.wanted and not arrival.needed
    agrees = False
    for event, _ in islice(arrival.steps, max(shared - head.inherited, 0)):
        if event.seq in (shared, arrival.needed):
            query = select(events.c.hash).filter_by(enactment=ours.key, seq=event.seq)
            agrees = connection.scalar(query) == event.hash
            suffices |= agrees and not head.wanted and event.seq == arrival.needed
    posted = [*map(rows.command_of, connection.scalars(select(commands.c.command).filter_by(enactment=ours.key)))]
    if agrees and (ours.seq > head.seq or (ours.seq == head.seq and all(each in posted for each in head.mail))):
        return False
    if not agrees:
        obstacle: Exception = export.fault(
            f"The store has an enactment {head.id!r} with another history. Import into another store, or delete that."
        )
    elif undone := [each for each in posted if each not in head.mail]:
        obstacle = export.fault(
            f"In the store, {head.id!r} has a decision by {undone[0].by} that has not been applied, and importing "
            "would drop it. Import into another store, or delete that."
        )
    elif catalogue.is_owned(ours, now_ms):
        obstacle = Owned(head.id, describe_owner(ours.owner))
    else:
        for table in (commands, snapshots):
            connection.execute(delete(table).filter_by(enactment=ours.key))
        connection.execute(delete(offers).where(offers.c.enactment == ours.key, offers.c.state != rows.CLOSED))
        _write(connection, export, arrival, ours)
        mail.wake_ancestors(connection, head.id)
        return True
    if suffices:
        return False
    raise obstacle


def _write(connection: Connection, export: Export, arrival: Arrival, ours: Row[Any]) -> None:
    """Append the steps that are left, and project the end of them."""
    head, rebuild, key = arrival.head, arrival.rebuild, ours.key
    for page in _pages(arrival.steps):
        connection.execute(insert(events), [rows.event_row(key, step.event) for step in page])
        if closed := [_offer_row(key, 0, offer, rows.CLOSED, how) for step in page for offer, how in step.closed]:
            connection.execute(insert(offers), closed)
    for position, (offer, claim) in enumerate(rebuild.claims(head.mail)):
        state = rows.CLAIMED if claim else rows.OPEN
        connection.execute(insert(offers), _offer_row(key, position, offer, state, claim))
    for number, command in enumerate(head.mail, ours.mail_count + 1):
        kept = {"enactment": key, "number": number, "verb": command.verb.value, "workitem": command.workitem}
        connection.execute(insert(commands), {**kept, "command": rows.command_text(command)})
    if rebuild.snapshot:
        seq, text, digest = rebuild.snapshot
        connection.execute(insert(snapshots), {"enactment": key, "seq": seq, "state": text, "digest": digest})
    structure = export.nets[rebuild.state.fingerprint]
    standing = {
        "net": structure.name,
        "fingerprint": structure.fingerprint,
        "status": rebuild.status(head.status, head.mail).value,
        "due_ms": head.due_ms,
        "seq": head.seq,
        "updated_ms": rebuild.updated_ms,
        "mail_count": ours.mail_count + len(head.mail),
        "owner": None,
        "epoch": ours.epoch + 1,  # An owner that has only stalled must not write on from where it was.
    }
    connection.execute(update(enactments).filter_by(key=key), standing)


def _pages(steps: Iterable[Step]) -> Iterator[list[Step]]:
    page, chars = list[Step](), 0
    for step in steps:
        page.append(step)
        chars += sum(map(len, step.event.values))
        if len(page) >= PAGE_EVENTS or chars > PAGE_CHARS:
            yield page
            page, chars = [], 0
    if page:
        yield page


def _offer_row(key: int, position: int, offer: Offer, state: str, how: Settled | None) -> dict[str, Any]:
    return {
        "id": offer.id,
        "enactment": key,
        "state": state,
        "standing": offer.standing,
        "since_ms": offer.since_ms,
        "position": position,
        "deadline_ms": offer.deadline_ms,
        "closed_ms": how and how.at_ms,
        "decided_by": how and how.by,
        "detail": None if state == rows.CLOSED else rows.offer_detail(offer),
    }
