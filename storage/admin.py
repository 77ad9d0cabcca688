"""A store's custody. `enactor.engine.history.audit.admin.StoreAdmin` says what each method promises."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, Row, Table, delete, func, insert, select, update

from enactor.engine.errors import StoreError
from enactor.engine.history.audit.admin import Deletion, Projection, Redaction, Standing
from enactor.engine.log.reading import Log
from enactor.engine.log.state import MALFORMED, State
from enactor.engine.log.store import Lease, Status
from enactor.storage import batches, deletion, lock_order, rows
from enactor.storage.schema import commands, enactments, events, labels, nets, offers, snapshots
from enactor.storage.store import SqlStore

T = TypeVar("T")

_SUMMARY = ("net", "fingerprint", "status", "seq", "created_ms", "updated_ms", "fork_of", "fork_seq")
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
        query = select(enactments.c.id).where(rows.below(enactment), rows.VISIBLE).order_by(enactments.c.key)
        below = self._database.read(lambda connection: connection.scalars(query).all())
        return [each for each in below if each.rpartition("/")[0] == enactment]

    def structure_text(self, fingerprint: str) -> str | None:
        query = select(nets.c.structure).where(nets.c.fingerprint == fingerprint)
        text = self._database.read(lambda connection: connection.scalar(query))
        return text if isinstance(text, str) else None

    def replace_snapshots(self, enactment: str, state: State) -> None:
        text, digest = state.snapshot()

        def write(connection: Connection) -> None:
            # No lease is needed: should this replace a newer one, loading merely folds a few more events.
            key = rows.enactment_row(connection, enactment, lock=True).key
            connection.execute(delete(snapshots).where(snapshots.c.enactment == key))
            connection.execute(insert(snapshots), {"enactment": key, "seq": state.seq, "digest": digest, "state": text})

        self._database.write(write)

    def kin(self, enactment: str) -> list[Standing]:
        return self._database.read_at_one_moment(partial(_kin, enactment))

    def redact(self, redactions: Sequence[Redaction]) -> bool:
        return self._database.write(lambda connection: _redact(connection, redactions, self._database.now_ms()))

    def holders(self, holds: Callable[[str], bool]) -> list[str]:
        every = select(enactments.c.key, enactments.c.id).order_by(enactments.c.id)
        return [
            row.id
            for row in self._database.read(lambda connection: connection.execute(every).all())
            if self._database.read(partial(_holds, row.key, holds))
        ]

    def purge(self) -> None:
        if left := self._database.wipe():
            raise StoreError(f"The text is erased from the log, but old copies are still in {left}, and erase again.")

    def delete(self, enactment: str) -> Deletion:
        def state_at(holder: str, seq: int) -> State:
            return Log(self._store, holder).state(seq)

        database = self._database
        deleted = database.write(lambda connection: deletion.remove(connection, enactment, state_at, database.now_ms()))
        database.shrink()
        return deleted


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
        row={name: getattr(row, name) for name in _SUMMARY},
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


def _kin(enactment: str, connection: Connection) -> list[Standing]:
    unexplored = [rows.enactment_row(connection, enactment)]
    found = {enactment: unexplored[0]}
    while unexplored:
        row = unexplored.pop()
        linked = rows.below(row.id) | (enactments.c.fork_of == row.id) | (enactments.c.id == (row.fork_of or row.id))
        new = [each for each in connection.execute(select(enactments).where(linked)) if each.id not in found]
        found |= {each.id: each for each in new}
        unexplored += new
    return [
        Standing(
            id=row.id,
            status=Status(row.status),
            due_ms=row.due_ms,
            seq=row.seq,
            inherited=row.fork_seq or 0,
            mail=[rows.command_of(each.command) for each in _mail(connection, row)],
            mail_count=row.mail_count,
        )
        for row in found.values()
    ]


def _redact(connection: Connection, redactions: Sequence[Redaction], at_ms: int) -> bool:
    ids, locked = {each.standing.id for each in redactions}, []
    lock_order.lock(connection, ids)
    for standing in (each.standing for each in redactions):
        if row := connection.execute(rows.BY_ID.with_for_update(), {"id": standing.id}).first():
            deletion.require_idle(row, at_ms)  # An owner has the text in memory, and would write it again.
        if not row or (row.seq, row.mail_count, row.status) != (standing.seq, standing.mail_count, standing.status):
            return False
        locked.append(row)
    if any(each.id not in ids for each in _kin(redactions[0].standing.id, connection)):  # A fork was made meanwhile.
        return False
    for row, redaction in zip(locked, redactions, strict=True):
        # A new epoch fences off an owner that has only stalled.
        connection.execute(update(enactments).where(enactments.c.key == row.key), {"epoch": row.epoch + 1})
        for seq, values in redaction.values.items():
            event = update(events).where(events.c.enactment == row.key, events.c.seq == seq)
            connection.execute(event, {"payload": rows.payload_of(values)})
        for stored, command in zip(_mail(connection, row), redaction.mail, strict=True):
            kept = update(commands).where(commands.c.enactment == row.key, commands.c.number == stored.number)
            connection.execute(kept, {"command": rows.command_text(command)})
    for row, redaction in zip(locked, redactions, strict=True):
        if redaction.batch.events:
            lease = Lease(row.id, "", row.epoch + 1, row.key)
            batches.write(connection, replace(redaction.batch, lease=lease, mail_count=row.mail_count), at_ms)
    return True


def _holds(key: int, holds: Callable[[str], bool], connection: Connection) -> bool:
    def texts() -> Iterator[object]:
        for table, columns in _TEXTS.items():
            with connection.execute(select(*columns).where(table.c.enactment == key)) as result:
                yield from (text for row in result for text in row)

    return any(isinstance(text, str) and holds(text) for text in texts())
