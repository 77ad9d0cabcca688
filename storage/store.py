"""The store, on SQLite or PostgreSQL. The protocols in `enactor.engine.log.store` say what each method promises.

It inherits its reads of the log, its searches, leases and limits. The writes to the log and the mailbox are here.
"""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING
from weakref import finalize

from sqlalchemy import Connection

from enactor.engine.errors import StoreError
from enactor.engine.log.commands import Command
from enactor.engine.log.store import LEASE_SECONDS, Batch, Mail, Receipt
from enactor.storage import batches, mailbox, rows
from enactor.storage.base import lock_families, reading, searchable
from enactor.storage.database import Durability
from enactor.storage.effects import EffectIndex
from enactor.storage.leases import Leases
from enactor.storage.limits import Limits
from enactor.storage.locations import Url, locate, open_database
from enactor.storage.log import LogReader
from enactor.storage.mail_summary import MailSummary
from enactor.storage.message_ids import MessageIds
from enactor.storage.prepared import Prepared
from enactor.storage.previews import Previews
from enactor.storage.queries import Queries

if TYPE_CHECKING:
    from enactor.engine.history.export.reader import Export, Imported
    from enactor.engine.history.export.records import Head

_MAIL = Prepared("""
    SELECT mail_count, deleted_ms, command FROM enactments LEFT JOIN commands ON enactment = key
    WHERE id = :id ORDER BY number
""")
_MAIL_COUNTS = Prepared("SELECT id, mail_count FROM enactments WHERE owner = :owner")


class SqlStore(LogReader, EffectIndex, Previews, Queries, Leases, Limits, MailSummary, MessageIds):
    def __init__(
        self,
        db: str | os.PathLike[str] | Url,
        *,
        create: bool = True,
        durability: Durability = "full",
        read_only: bool = False,
        lease_seconds: float = LEASE_SECONDS,
    ) -> None:
        """`lease_seconds` bounds how long a stalled process holds locks."""
        self.location = locate(db)
        database = open_database(
            self.location, create=create, durability=durability, read_only=read_only, lease_seconds=lease_seconds
        )
        super().__init__(database)
        finalize(self, database.close)

    def close(self) -> None:
        self.database.close()

    def commit(self, group: Sequence[Batch], /, *, wait: bool = True) -> list[Receipt]:
        def write(connection: Connection) -> list[Receipt]:
            lock_families(connection, map(batches.enactment_of, group))
            real_ms = self.real_ms()
            return [batches.write(connection, each, real_ms) for each in group]

        return self._write(write, wait=wait, notify=any(map(batches.leaves_work, group)))

    @reading
    def heads(self, connection: Connection, enactment: str) -> list["Head"]:
        from enactor.storage import exchange

        return exchange.heads(connection, searchable(enactment))

    def receive(self, open_export: Callable[[], "Export"]) -> "Imported":
        """Import an export in one transaction. Raises BadExport or Owned, writing nothing."""
        from enactor.storage import exchange

        def write(connection: Connection) -> tuple["Imported", set[str]]:
            export = open_export()
            return exchange.receive(connection, export, self.real_ms()), export.erased

        imported, erased = self._write(write, notify=True)
        # Enactments that were already present count too: an earlier import may have died before it wiped the files.
        if erased.intersection([*imported.advanced, *imported.present]) and (left := self.database.wipe()):
            raise StoreError(
                f"The import is done, but old copies of what it erased are still in {left}, and import again."
            )
        return imported

    def post(self, command: Command) -> None:
        def write(connection: Connection) -> None:
            lock_families(connection, [command.enactment])
            mailbox.post(connection, command, self.now_ms())

        self._write(write, notify=True)

    @reading
    def mail(self, connection: Connection, enactment: str) -> Mail:
        """One query, so that the count is of just these commands."""
        found = _MAIL.named_rows(connection, {"id": searchable(enactment)})
        count = rows.existing(found[0] if found else None, enactment).mail_count
        return Mail([rows.command_of(row.command) for row in found if row.command is not None], count)

    @reading
    def mail_counts(self, connection: Connection, owner: str) -> Mapping[str, int]:
        return dict(_MAIL_COUNTS.run(connection, {"owner": owner}).fetchall())

    def watch(self, wakeup: threading.Event) -> float:
        self.database.watch(wakeup)
        return self.database.poll_seconds
