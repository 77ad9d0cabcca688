"""Auditing, erasing and deleting. `enactor.engine.history.audit.admin.StoreAdmin` says what its methods promise.

A fork reads its ancestors' rows. So deleting an enactment that has forks only hides it, and truncates its log to
the last event that they need. It is removed with its last fork.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Row, Table, delete, func, insert, select, update

from enactor.engine.errors import Refused, StoreError
from enactor.engine.history.audit.admin import Deletion, Projection, Redaction
from enactor.engine.history.export.records import Head
from enactor.engine.log.commands import Command
from enactor.engine.log.events import Kind, position
from enactor.engine.log.journal import Journal
from enactor.engine.log.originals import top_level
from enactor.engine.log.reading import Log
from enactor.engine.log.state import MALFORMED, State
from enactor.engine.log.store import RERUN_NET, RERUN_OF, Lease, Status
from enactor.storage import batches, lanes, mailbox, rows, usage
from enactor.storage.base import lock_families
from enactor.storage.database import T
from enactor.storage.effects import wrong_rows
from enactor.storage.exchange import head_of
from enactor.storage.leases import require_unowned
from enactor.storage.previews import remove_abandoned, stored_texts
from enactor.storage.schema import (
    commands,
    effects,
    enactments,
    events,
    labels,
    message_ids,
    notices,
    offers,
    previews,
    snapshots,
)
from enactor.storage.store import SqlStore

CUT_SHORT = "It was deleted. Only what its forks need is kept."

_TEXTS: dict[Table, Sequence[Column[Any]]] = {
    events: (events.c.payload, events.c.body, events.c.actor),
    commands: (commands.c.command,),
    labels: (labels.c.name, labels.c.value),
}


class SqlAdmin:
    def __init__(self, store: SqlStore) -> None:
        self._store, self._database = store, store.database

    def projection(self, enactment: str) -> Projection:
        return self._database.read_at_one_moment(partial(_projection, enactment))

    def children(self, enactment: str) -> list[str]:
        """Its own, and not theirs."""
        query = select(enactments.c.id).where(rows.below(enactment), rows.VISIBLE).order_by(enactments.c.key)
        below = self._database.read(lambda connection: connection.scalars(query).all())
        return [each for each in below if each.rpartition("/")[0] == enactment]

    def structure_text(self, fingerprint: str) -> str | None:
        return self._store.structure_text(fingerprint)

    def replace_snapshots(self, enactment: str, state: State) -> None:
        text, digest = state.snapshot()

        def write(connection: Connection) -> None:
            # No lease is needed: should this replace a newer one, loading merely folds a few more events.
            key = rows.enactment_row(connection, enactment, lock=True).key
            connection.execute(delete(snapshots).where(snapshots.c.enactment == key))
            batches.save_snapshot(connection, key, state.seq, text, digest)

        self._database.write(write)

    def wrongly_indexed(self, enactment: str) -> list[int]:
        def check(connection: Connection) -> list[int]:
            return wrong_rows(connection, rows.enactment_row(connection, enactment).key)

        return self._database.read_at_one_moment(check) if self._database.format >= 2 else []

    def relatives(self, enactment: str) -> list[Head]:
        return self._database.read_at_one_moment(partial(_relatives, enactment))

    def previewed(self, heads: Sequence[Head]) -> list[str]:
        return self._database.read(partial(stored_texts, [head.id for head in heads]))

    def redact(self, redactions: Sequence[Redaction]) -> bool:
        return self._database.write(lambda connection: _redact(connection, redactions, self._database.real_ms()))

    def holders(self, holds: Callable[[str], bool]) -> list[str]:
        every = select(enactments.c.key, enactments.c.id).order_by(enactments.c.id)
        return [
            row.id
            for row in self._database.read(lambda connection: connection.execute(every).all())
            if self._database.read(partial(_contains, row.key, holds))
        ]

    def purge(self) -> None:
        self._database.write(remove_abandoned)
        if left := self._database.wipe():
            raise StoreError(f"The text is erased from the log, but old copies are still in {left}, and erase again.")

    def delete(self, enactment: str) -> Deletion:
        """With its children and reruns, atomically. Refused if one is running, or an ancestor or fork has not ended."""
        deleted = self.remove(enactment)
        self._database.shrink()
        return deleted

    def remove(self, enactment: str, check: Callable[[], object] = lambda: None) -> Deletion:
        """`delete`, reclaiming no space. `check` is called once the enactment is locked, and may raise to keep it."""
        return self._database.write(partial(self._delete, enactment, check))

    def post(self, command: Command, check: Callable[[], object]) -> None:
        """`Store.post`, with a `check` as for `remove`."""

        def write(connection: Connection) -> None:
            _lock(connection, command.enactment, check)
            mailbox.post(connection, command, self._store.now_ms())

        self._database.write(write, notify=True)

    def require_no_unended_fork(self, enactment: str) -> None:
        """Raises Refused, as `delete` would."""
        self._database.read(partial(_require_no_unended_fork, enactment))

    def _delete(self, enactment: str, check: Callable[[], object], connection: Connection) -> Deletion:
        now_ms = self._database.real_ms()
        _lock(connection, enactment, check)
        rows.enactment_row(connection, enactment)
        for above in reversed(rows.ancestors(enactment)):  # The rules of any ancestor may have yet to read this log.
            parent = rows.find_row(connection, above)
            if parent and parent.status not in mailbox.ENDED:
                raise Refused(f"{enactment!r} is a child of {parent.id!r}, which has not ended. Cancel or delete that.")
        own = (enactments.c.id == enactment) | rows.below(enactment) | _is_rerun_of(enactment)
        query = select(enactments).where(own, rows.VISIBLE)
        family = connection.execute(query.order_by(enactments.c.id).with_for_update()).all()
        _require_no_unended_fork(enactment, connection)  # The locks keep a new fork from being made meanwhile.
        for row in family:
            require_unowned(row, now_ms)
            lanes.leave(connection, row)
            for table in (commands, effects, labels, message_ids, notices, offers, previews, snapshots):
                connection.execute(delete(table).where(table.c.enactment == row.key))
            usage.forget(connection, row.key)
            hidden = {"deleted_ms": now_ms, "owner": None, "epoch": row.epoch + 1, "due_ms": None}
            connection.execute(update(enactments).where(enactments.c.key == row.key), hidden)
        ids = [row.id for row in family]
        for each in ids:
            self._drop_unneeded(connection, each)
        return Deletion(ids, [each for each in ids if rows.find_row(connection, each)])

    def _drop_unneeded(self, connection: Connection, enactment: str | None) -> None:
        """Drop what no fork needs of a hidden enactment, and then of the hidden ones that were kept for it."""
        # Without the lock, two transactions that delete its last two forks would each keep it for the other fork.
        while enactment and (row := rows.find_row(connection, enactment, lock=True)) and row.deleted_ms is not None:
            needed = connection.scalar(select(func.max(enactments.c.fork_seq)).where(enactments.c.fork_of == row.id))
            if needed is not None or _leads_to_originals(connection, row):
                self._truncate(connection, row, needed or 0)
                return
            for table in (events, effects, snapshots):  # An erasure writes to a hidden enactment as to any other.
                connection.execute(delete(table).where(table.c.enactment == row.key))
            connection.execute(delete(enactments).where(enactments.c.key == row.key))
            enactment = row.fork_of or top_level(row.id)

    def _truncate(self, connection: Connection, row: Row[Any], needed: int) -> None:
        own = events.c.enactment == row.key
        latest = select(func.max(events.c.seq)).where(own)
        erased, ended = (
            connection.scalar(latest.where(events.c.kind == kind.value)) for kind in (Kind.ERASED, Kind.ENDED)
        )
        # Keep its first event, which names its original, and its erasures, which explain the tombstones in its forks.
        last = max(needed, (row.fork_seq or 0) + 1, erased or 0)
        if ended and row.seq <= last + 1:
            return
        journal = Journal(row.id, state := Log(self._store, row.id).state(last), self._database.real_ms())
        connection.execute(delete(events).where(own, events.c.seq > last))
        if not state.ended:  # An export of a fork includes it. Resuming that copy would repeat the dropped work.
            journal.end("forced", reason=CUT_SHORT)
            connection.execute(insert(events), [rows.event_row(row.key, event) for event in journal.pending])
        head = {"seq": state.seq, "status": state.stop.status if state.stop else Status.CANCELLED.value}
        connection.execute(update(enactments).where(enactments.c.key == row.key), head)


def _is_rerun_of(enactment: str) -> ColumnElement[bool]:
    """Or of one of its descendants. A rerun holds a copy of what its original said."""
    named = (labels.c.value == enactment) | rows.starts_with(labels.c.value, f"{enactment}/")
    labelled = select(labels.c.enactment).where(labels.c.name == RERUN_OF, named)
    return enactments.c.key.in_(labelled) & (enactments.c.net == RERUN_NET)


def _lock(connection: Connection, enactment: str, check: Callable[[], object]) -> None:
    lock_families(connection, [enactment])
    rows.find_row(connection, enactment, lock=True)
    check()


def _require_no_unended_fork(enactment: str, connection: Connection) -> None:
    """A fork reads the logs of its original, of that one's children and of its originals, so all those count."""
    of_family = _is_fork_within(enactment) | enactments.c.fork_of.in_(rows.ancestors(enactment))
    forks, seen = list(connection.execute(select(enactments).where(of_family))), {enactment}
    while forks:
        if (fork := forks.pop()).deleted_ms is None and fork.status not in mailbox.ENDED:
            raise Refused(
                f"The fork {fork.id!r} has not ended, and reads {enactment!r} so as not to repeat its calls. "
                "Let the fork end, or cancel or delete it first."
            )
        if fork.id not in seen:
            seen.add(fork.id)
            forks += connection.execute(select(enactments).where(_is_fork_within(fork.id)))


def _is_fork_within(enactment: str) -> ColumnElement[bool]:
    """Whether a row is of a fork of this enactment, or of one of its descendants."""
    return (enactments.c.fork_of == enactment) | rows.starts_with(enactments.c.fork_of, f"{enactment}/")


def _leads_to_originals(connection: Connection, row: Row[Any]) -> bool:
    """Whether it is a fork, and a fork of one of its descendants finds further originals through its row."""
    # An older fork is of the child of a deleted run that had the same id.
    forks = select(enactments.c.key).where(_is_fork_within(row.id), enactments.c.created_ms >= row.created_ms)
    return row.fork_of is not None and connection.scalar(forks.limit(1)) is not None


def _projection(enactment: str, connection: Connection) -> Projection:
    row = rows.enactment_row(connection, enactment)
    first, last = (
        connection.scalar(select(end(events.c.seq)).where(events.c.enactment == row.key))
        for end in (func.min, func.max)
    )
    taken = connection.execute(select(snapshots).where(snapshots.c.enactment == row.key)).all()
    named = connection.execute(select(labels).where(labels.c.enactment == row.key))
    live = connection.execute(select(offers).where(offers.c.enactment == row.key, offers.c.state != rows.CLOSED)).all()
    return Projection(
        row=vars(row),
        labels={each.name: each.value for each in named},
        held=None if first is None else (first, last),
        snapshots={each.seq: (each.state, each.digest) for each in taken},
        offers={each.id: _readable(partial(rows.offer_of, each, enactment)) for each in live},
        claimed=frozenset(each.id for each in live if each.state != rows.OPEN),
        mail=[_readable(partial(rows.command_of, each.command)) for each in _mail(connection, row)],
    )


def _readable(parse: Callable[[], T]) -> T | None:
    try:
        return parse()
    except MALFORMED:
        return None


def _mail(connection: Connection, row: Row[Any]) -> Sequence[Row[Any]]:
    return connection.execute(select(commands).where(commands.c.enactment == row.key).order_by(commands.c.number)).all()


def _relatives(enactment: str, connection: Connection) -> list[Head]:
    """The enactment, and all that are linked to it as descendants, forks, reruns, originals or deleted parents."""
    unexplored = [rows.enactment_row(connection, enactment)]
    found = {enactment: unexplored[0]}
    while unexplored:
        row = unexplored.pop()
        linked = rows.below(row.id) | (enactments.c.fork_of == row.id) | (enactments.c.id == (row.fork_of or row.id))
        linked |= _is_rerun_of(row.id) | ((enactments.c.id == top_level(row.id)) & ~rows.VISIBLE)
        if row.net == RERUN_NET:
            original = select(labels.c.value).where(labels.c.enactment == row.key, labels.c.name == RERUN_OF)
            linked |= enactments.c.id.in_(original)
        new = [each for each in connection.execute(select(enactments).where(linked)) if each.id not in found]
        found |= {each.id: each for each in new}
        unexplored += new
    return [head_of(row, _mail(connection, row)) for row in found.values()]


def _redact(connection: Connection, redactions: Sequence[Redaction], at_ms: int) -> bool:
    planned = [each.head for each in redactions]
    lock_families(connection, [head.id for head in planned])
    locked = [row for head in planned if (row := rows.find_row(connection, head.id, lock=True))]
    for row in locked:
        require_unowned(row, at_ms)  # An owner has the text in memory, and would write it again.
    present = _relatives(planned[0].id, connection)
    if {head.sealed().checksum for head in present} != {head.sealed().checksum for head in planned}:
        return False  # One has moved on, or a fork was made meanwhile.
    for row, redaction in zip(locked, redactions, strict=True):
        lanes.leave(connection, row)
        # A new epoch fences off an owner that has only stalled.
        connection.execute(update(enactments).where(enactments.c.key == row.key), {"epoch": row.epoch + 1})
        connection.execute(delete(previews).where(previews.c.enactment == row.key))  # A text may span several.
        usage.forget(connection, row.key)
        for seq in {position(ref)[0] for ref in redaction.tombstones}:
            event = events.c.enactment == row.key, events.c.seq == seq
            before = rows.values_of(connection.scalar(select(events.c.payload).where(*event)))
            after = [redaction.tombstones.get(f"{seq}.{index}", text) for index, text in enumerate(before)]
            connection.execute(update(events).where(*event), {"payload": rows.payload_of(after)})
        for stored, command in zip(_mail(connection, row), redaction.mail, strict=True):
            kept = update(commands).where(commands.c.enactment == row.key, commands.c.number == stored.number)
            connection.execute(kept, {"command": rows.command_text(command)})
    for row, redaction in zip(locked, redactions, strict=True):
        if redaction.batch.events:
            lease = Lease(row.id, "", row.epoch + 1, row.key)
            batches.write(connection, replace(redaction.batch, lease=lease, mail_count=row.mail_count), at_ms)
    return True


def _contains(key: int, holds: Callable[[str], bool], connection: Connection) -> bool:
    def texts() -> Iterator[object]:
        for table, columns in _TEXTS.items():
            with connection.execute(select(*columns).where(table.c.enactment == key)) as result:
                yield from (text for row in result for text in row)

    return any(isinstance(text, str) and holds(text) for text in texts())
