"""The store's side of export and import."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, insert, select, update

from enactor.engine.history.export.projections import Settled
from enactor.engine.history.export.reader import Export, ExportedLog, Imported, Step
from enactor.engine.history.export.records import Head
from enactor.engine.log.events import Event, is_tombstone
from enactor.engine.log.store import Offer, Status
from enactor.storage import batches, effects, lanes, leases, mailbox, notices, rows, usage
from enactor.storage.log import PAGE_CHARS, PAGE_EVENTS
from enactor.storage.schema import commands, enactments, events, labels, offers, snapshots

_ADVICE = "Import into another store, or delete it from this one."


class _Overlap(NamedTuple):
    """How an export's log compares with the store's of the same id."""

    agrees: bool
    """The shorter log is a prefix of the longer."""
    suffices: bool
    """It was exported only because forks inherit from it, and the store has every event that they inherit."""
    differing: list[Event]
    """The export's form of the shared events that an erasure has changed, on one side or the other."""
    unerased: int | None
    """The first of those with a tombstone where the store has the value itself."""


@dataclass
class _Erasures:
    """Where the export and the store differ in what is erased.

    A fork reads its ancestors' rows, so an import must not change the values on which a fork's decisions were made.
    """

    rewritten: dict[str, int] = field(default_factory=dict)
    """By enactment, the first event that the import has erased from."""
    kept: dict[str, int] = field(default_factory=dict)
    """By enactment, the first event that differs in the export, and is kept as the store has it."""
    identical: set[str] = field(default_factory=set)
    """The enactments that are the same in both. The erasure in the export has already taken account of them."""

    def check(self, connection: Connection, export: Export, imported: Imported) -> None:
        written = {*imported.added, *imported.advanced}
        for holder, seq in self.rewritten.items():
            if local := set(_inheriting_forks(connection, holder, seq)) - written - self.identical:
                raise export.fault(
                    f"This erases from {holder!r}, and the store's fork {min(local)!r} builds on those values. "
                    "Erase the text here instead, which takes account of its forks, or import into another store."
                )
        for holder, seq in self.kept.items():
            if arrived := written.intersection(_inheriting_forks(connection, holder, seq)):
                raise export.fault(
                    f"{min(arrived)!r} builds on event {seq} of {holder!r}, which is erased otherwise in the store. "
                    "Erase the same texts on both sides and export again, or import into another store."
                )


def heads(connection: Connection, enactment: str) -> list[Head]:
    # One statement, so that it sees one instant: a decision is in the mailbox or in the log, never both or neither.
    query = (
        select(enactments, commands.c.command)
        .outerjoin(commands, commands.c.enactment == enactments.c.key)
        .where((enactments.c.id == enactment) | (rows.below(enactment) & rows.VISIBLE))
        .order_by(enactments.c.id, commands.c.number)
    )
    groups = [list(group) for _, group in groupby(connection.execute(query).all(), lambda row: row.id)]
    return [head_of(group[0], group) for group in groups]


def receive(connection: Connection, export: Export, now_ms: int) -> Imported:
    """Add what the store lacks, inside a transaction. Raises BadExport or Owned."""
    imported, erasures = Imported([], [], []), _Erasures()
    for exported in export.logs():
        ours = rows.find_row(connection, exported.head.id, lock=True)
        if ours is None:
            ours, outcome = _create(connection, exported), imported.added
            _write(connection, export, exported, ours)
        else:
            has_advanced = _catch_up(connection, export, exported, ours, now_ms, erasures)
            outcome = imported.advanced if has_advanced else imported.present
        if ours.deleted_ms is None:
            outcome.append(ours.id)
    erasures.check(connection, export, imported)
    for structure in export.nets.values():
        batches.save_structure(connection, structure)
    return imported


def _inheriting_forks(connection: Connection, holder: str, seq: int) -> Iterator[str]:
    """The forks, at any depth, that inherit an event. Deleted ones are searched, but not listed."""
    unexplored, seen = [holder], {holder}
    while unexplored:
        forks = select(enactments).where(enactments.c.fork_of == unexplored.pop(), enactments.c.fork_seq >= seq)
        new = [row for row in connection.execute(forks) if row.id not in seen]
        seen.update(row.id for row in new)
        unexplored += [row.id for row in new]
        yield from (row.id for row in new if row.deleted_ms is None)


def head_of(row: Row[Any], mail: Iterable[Row[Any]]) -> Head:
    return Head(
        id=row.id,
        fork_of=row.fork_of,
        fork_seq=row.fork_seq,
        seq=row.seq,
        status=Status(row.status),
        due_ms=row.due_ms,
        mail=[rows.command_of(each.command) for each in mail if each.command],
        deleted_ms=row.deleted_ms,
    )


def _create(connection: Connection, exported: ExportedLog) -> Any:
    """Make an enactment's row, with its labels. `_write` fills in the other columns."""
    head, rebuild = exported.head, exported.rebuild
    known = {name: getattr(head, name) for name in ("id", "fork_of", "fork_seq", "deleted_ms")}
    blanks = dict.fromkeys(("net", "fingerprint", "status"), "")
    zeroes = dict.fromkeys(("updated_ms", "seq", "epoch", "lease_until_ms", "mail_count"), 0)
    connection.execute(insert(enactments), known | blanks | zeroes | {"created_ms": rebuild.created_ms})
    row = rows.find_row(connection, head.id)
    if head.deleted_ms is None:
        for name, value in rebuild.first_body.get("labels", {}).items():
            connection.execute(insert(labels), {"enactment": row.key, "name": name, "value": value})
    return row


def _catch_up(
    connection: Connection, export: Export, exported: ExportedLog, ours: Row[Any], now_ms: int, erasures: _Erasures
) -> bool:
    """Bring the store's copy up to the export's, if it is behind, and say whether it was."""
    head, overlap = exported.head, _overlap(connection, exported, ours)
    texts = connection.scalars(select(commands.c.command).filter_by(enactment=ours.key))
    posted = [rows.command_of(text) for text in texts]
    only_here = [command for command in posted if command not in head.mail]
    is_behind = ours.seq < head.seq or (ours.seq == head.seq and any(each not in posted for each in head.mail))
    is_deleted, is_owned = ours.deleted_ms is not None, leases.is_owned(ours, now_ms)
    # Deleting truncates a log and ends it. That difference must not stop the import of the forks.
    if overlap.suffices and (is_deleted or head.deleted_ms or is_owned or only_here or not overlap.agrees):
        _keep_ours(export, exported, overlap, erasures)
        return False
    if is_deleted:
        raise export.fault(f"{head.id!r} was deleted from the store, and its id stays taken until its forks are too.")
    if not overlap.agrees:
        raise export.fault(f"The store has an enactment {head.id!r} with another history. {_ADVICE}")
    if not is_behind:
        _keep_ours(export, exported, overlap, erasures)
        if ours.seq == head.seq and not only_here and ours.owner is None:
            erasures.identical.add(head.id)
        return False
    leases.require_unowned(ours, now_ms)
    if overlap.differing:
        usage.forget(connection, ours.key)
    lanes.leave(connection, ours)
    for event in overlap.differing:
        erasures.rewritten.setdefault(head.id, event.seq)
        stored = update(events).filter_by(enactment=ours.key, seq=event.seq)
        connection.execute(stored, {"payload": rows.payload_of(event.values)})
    for table in (commands, snapshots):
        connection.execute(delete(table).filter_by(enactment=ours.key))
    connection.execute(delete(offers).where(offers.c.enactment == ours.key, offers.c.state != rows.CLOSED))
    notices.unassign(connection, ours.key)
    _write(connection, export, exported, ours)
    for command in only_here:
        decided = select(offers.c.id).filter_by(id=command.workitem, decided_by=command.by, closed_ms=command.at_ms)
        if not connection.execute(decided).first():
            raise export.fault(f"In the store, {head.id!r} has a decision by {command.by} that this lacks. {_ADVICE}")
    mailbox.wake_ancestors(connection, head.id)
    return True


def _keep_ours(export: Export, exported: ExportedLog, overlap: _Overlap, erasures: _Erasures) -> None:
    """The store's rows stay as they are, so they must not show a fork what the export has erased."""
    if overlap.unerased is not None and overlap.unerased <= exported.needed:
        raise export.fault(
            f"A text is erased from event {overlap.unerased} of {exported.head.id!r} in this, and the store's copy "
            "would show it again. Erase the text here first, or import into another store."
        )
    if overlap.differing:
        erasures.kept[exported.head.id] = overlap.differing[0].seq


def _overlap(connection: Connection, exported: ExportedLog, ours: Row[Any]) -> _Overlap:
    """Read past the steps that the store has too. Equal hashes do not tell whether the same values are erased."""
    head, shared = exported.head, min(ours.seq, exported.head.seq)
    agreed, differing, unerased = 0, list[Event](), None
    for page in _pages(islice(exported.steps, max(shared - head.inherited, 0))):
        theirs = {event.seq: event for event, _ in page}
        query = select(events).where(events.c.enactment == ours.key, events.c.seq.between(min(theirs), max(theirs)))
        for stored in map(rows.event_of, connection.execute(query.order_by(events.c.seq))):
            if (event := theirs[stored.seq]).hash != stored.hash:
                continue
            agreed = event.seq  # A hash covers all before it.
            if tuple(event.values) != tuple(stored.values):
                differing.append(event)
                pairs = zip(event.values, stored.values, strict=False)
                if any(is_tombstone(one) and not is_tombstone(other) for one, other in pairs):
                    unerased = unerased or event.seq
    return _Overlap(0 < shared == agreed, not head.wanted and exported.needed <= agreed, differing, unerased)


def _write(connection: Connection, export: Export, exported: ExportedLog, ours: Row[Any]) -> None:
    """Append the remaining steps, and bring the derived tables up to date."""
    head, rebuild, key, is_visible = exported.head, exported.rebuild, ours.key, ours.deleted_ms is None
    for page in _pages(exported.steps):
        connection.execute(insert(events), [rows.event_row(key, step.event) for step in page])
        if is_visible:
            effects.add_rows(connection, key, [step.event for step in page])
        closed = [_offer_row(key, 0, offer, rows.CLOSED, how) for step in page for offer, how in step.closed]
        if closed and is_visible:
            connection.execute(insert(offers), closed)
    for position, (offer, claim) in enumerate(rebuild.claims(head.mail)):
        state = rows.CLAIMED if claim else rows.OPEN
        connection.execute(insert(offers), _offer_row(key, position, offer, state, claim))
    for number, command in enumerate(head.mail, ours.mail_count + 1):
        connection.execute(insert(commands), rows.command_row(key, number, command))
    if rebuild.snapshot and is_visible:
        batches.save_snapshot(connection, key, *rebuild.snapshot)
    structure = export.nets[rebuild.state.fingerprint]
    summary = {
        "net": structure.name,
        "fingerprint": structure.fingerprint,
        "status": rebuild.status(head.status, head.mail).value,
        "due_ms": head.due_ms,
        "seq": head.seq,
        "updated_ms": rebuild.updated_ms,
        "mail_count": ours.mail_count + len(head.mail),
        "owner": None,
        "program": None,
        "epoch": ours.epoch + 1,  # An owner that has only stalled must not be able to write any more.
    }
    connection.execute(update(enactments).filter_by(key=key), summary)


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
        "kind": offer.kind,
        "standing": offer.standing,
        "since_ms": offer.since_ms,
        "position": position,
        "deadline_ms": offer.deadline_ms,
        "closed_ms": how and how.at_ms,
        "decided_by": how and how.by,
        "ticket_digest": offer.ticket_digest,
        "detail": None if state == rows.CLOSED and not offer.ticket_digest else rows.offer_detail(offer),
    }
