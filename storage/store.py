"""The store. `enactor.engine.log.store.Store` says what each method promises."""

import json
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING
from weakref import finalize

from sqlalchemy import Connection, bindparam, select

from enactor.engine.errors import DamagedLog, Owned, StoreError
from enactor.engine.log.commands import Command
from enactor.engine.log.events import Event
from enactor.engine.log.owners import describe_owner
from enactor.engine.log.store import (
    LEASE_SECONDS,
    Batch,
    Claim,
    ClaimQuery,
    Hindrance,
    Lease,
    Mail,
    Offer,
    Receipt,
    Status,
    Stretch,
    Summary,
)
from enactor.engine.net.structure import Json
from enactor.storage import batches, claims, lineage, lock_order, mailbox, queries, rows
from enactor.storage.database import Durability, T
from enactor.storage.locations import Url, locate, open_database
from enactor.storage.schema import enactments, nets, snapshots

if TYPE_CHECKING:
    from enactor.engine.history.export.reader import Export, Imported
    from enactor.engine.history.export.records import Head
_MAIL_COUNTS = select(enactments.c.id, enactments.c.mail_count).where(enactments.c.owner == bindparam("owner"))
_SNAPSHOT = (
    select(snapshots)
    .where(snapshots.c.enactment == rows.KEY_OF_ID, snapshots.c.seq <= bindparam("until"))
    .order_by(snapshots.c.seq.desc())
    .limit(1)
)


class SqlStore:
    def __init__(
        self,
        db: str | os.PathLike[str] | Url,
        *,
        create: bool = True,
        durability: Durability = "full",
        read_only: bool = False,
        lease_seconds: float = LEASE_SECONDS,
        clock: Callable[[], int] | None = None,
    ) -> None:
        """`lease_seconds` bounds how long a stalled process holds locks. `clock` replaces the database's."""
        self.location = locate(db)
        self.database = open_database(
            self.location, create=create, durability=durability, read_only=read_only, lease_seconds=lease_seconds
        )
        self._read, self._write, self._clock = self.database.read, self.database.write, clock or self.database.now_ms
        finalize(self, self.database.close)
        self._structures: dict[str, Json] = {}

    def close(self) -> None:
        self.database.close()

    def now_ms(self) -> int:
        return self._clock()

    def commit(self, group: Sequence[Batch], /, *, wait: bool = True) -> list[Receipt]:
        def write(connection: Connection) -> list[Receipt]:
            lock_order.lock(connection, map(batches.enactment_of, group))
            return [batches.write(connection, each, self._clock()) for each in group]

        return self._write(write, wait=wait, ring=any(map(batches.leaves_work, group)))

    def events(self, enactment: str, after: int = 0, until: int | None = None) -> Iterator[Event]:
        last = _last(until)
        while after < last:
            page, has_more = self._read(partial(lineage.page, _searchable(enactment), after + 1, last))
            yield from page
            after = page[-1].seq if has_more else last

    def lineage(self, enactment: str) -> list[Stretch]:
        found = self._read(lambda connection: lineage.stretches(connection, _searchable(enactment)))
        return [stretch for _, stretch in found]

    def values(self, enactment: str, first: int, last: int) -> Mapping[int, Sequence[str]]:
        return self._read(partial(lineage.values, _searchable(enactment), first, last))

    def values_at(self, events: Collection[tuple[str, int]]) -> Mapping[tuple[str, int], Sequence[str]]:
        return self._read(partial(lineage.values_at, events))

    def snapshot(self, enactment: str, until: int | None = None) -> tuple[str, bytes] | None:
        bounds = {"id": _searchable(enactment), "until": _last(until)}
        row = self._read(lambda connection: connection.execute(_SNAPSHOT, bounds).first())
        return (row.state, row.digest) if row and isinstance(row.state, str) else None

    def structure(self, fingerprint: str) -> Json:
        if fingerprint not in self._structures:
            query = select(nets.c.structure).where(nets.c.fingerprint == fingerprint)
            try:
                self._structures[fingerprint] = json.loads(
                    self._read(lambda connection: connection.scalar(query)) or ""
                )
            except ValueError:
                raise DamagedLog(f"The net {fingerprint[:12]} is missing from the store, or damaged.") from None
        return self._structures[fingerprint]

    def summary(self, enactment: str) -> Summary | None:
        return self._read(lambda connection: queries.summary(connection, _searchable(enactment), self._clock()))

    def summaries(
        self,
        *,
        status: Status | None = None,
        labels: Mapping[str, str] | None = None,
        under: str | None = None,
        net: str | None = None,
        search: str = "",
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Summary]:
        wanted = {_searchable(name): _searchable(value) for name, value in (labels or {}).items()}
        under, net, after = (each and _searchable(each) for each in (under, net, after))
        conditions = list(queries.conditions(wanted, under, net, _searchable(search)))
        return self._read(
            lambda connection: queries.summaries(connection, status, conditions, after, limit, self._clock())
        )

    def forks(self, enactment: str) -> list[Summary]:
        return self._read(lambda connection: queries.forks(connection, _searchable(enactment), self._clock()))

    def heads(self, enactment: str) -> list["Head"]:
        from enactor.storage import exchange

        return self._read(lambda connection: exchange.heads(connection, _searchable(enactment)))

    def receive(self, reading: Callable[[], "Export"]) -> "Imported":
        """Import an export in one transaction. Raises BadExport or Owned, writing nothing."""
        from enactor.storage import exchange

        def write(connection: Connection) -> tuple["Imported", set[str]]:
            export = reading()
            return exchange.receive(connection, export, self._clock()), export.erased

        imported, erased = self._write(write, ring=True)
        # Those that are present count too, since the last import may have been cut short before this.
        if erased.intersection([*imported.advanced, *imported.present]) and (left := self.database.wipe()):
            raise StoreError(
                f"The import is done, but old copies of what it erased are still in {left}, and import again."
            )
        return imported

    def find_enactment(self, id: str, /) -> str:
        self._read(lambda connection: queries.require_enactment(connection, _searchable(id)))
        return id

    def ids_starting_with(self, prefix: str) -> list[str]:
        return self._read(lambda connection: queries.ids_starting_with(connection, _searchable(prefix)))

    def find_offer(self, prefix: str) -> Offer:
        return self._read(lambda connection: queries.find_offer(connection, _searchable(prefix)))

    def started(self, workitem: str) -> Offer | None:
        return self._read(lambda connection: queries.started(connection, _searchable(workitem)))

    def offers(
        self,
        enactment: str | None = None,
        *,
        standing: bool = False,
        kind: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Offer]:
        enactment, kind, after = (each and _searchable(each) for each in (enactment, kind, after))
        return self._read(lambda connection: queries.open_offers(connection, enactment, standing, kind, after, limit))

    def claim(self, enactment: str, owner: str, lease_seconds: float) -> Lease:
        def take_over(connection: Connection) -> Lease:
            row, at_ms = rows.enactment_row(connection, _searchable(enactment), lock=True), self._clock()
            if row.owner != owner and queries.is_owned(row, at_ms):
                raise Owned(enactment, describe_owner(row.owner))
            held = {"owner": owner, "epoch": row.epoch + 1, "lease_until_ms": at_ms + round(lease_seconds * 1000)}
            connection.execute(rows.HELD, {"handle": row.key, "held_epoch": row.epoch, **held})
            return Lease(enactment, owner, row.epoch + 1, row.key)

        return self._write(take_over)

    def renew(self, leases: Sequence[Lease], lease_seconds: float) -> None:
        def extend(connection: Connection) -> None:
            until = {"lease_until_ms": self._clock() + round(lease_seconds * 1000)}
            connection.execute(rows.HELD, [rows.held(lease) | until for lease in sorted(leases)])  # The order of locks.

        self._write(extend)

    def release(self, lease: Lease) -> None:
        self._write(lambda connection: connection.execute(rows.HELD, {**rows.held(lease), "owner": None}), ring=True)

    def claim_ready(self, demand: ClaimQuery) -> list[Claim]:
        def ask(question: Callable[[Connection, ClaimQuery, int], T], connection: Connection) -> T:
            # Nobody could renew a lease while the database was away. The living get a moment to.
            return question(connection, demand._replace(takes_over=not self.database.is_just_back), self._clock())

        is_worthwhile = self._read(partial(ask, claims.any_ready))
        return self._write(partial(ask, claims.claim_ready)) if is_worthwhile else []

    def hand_back(self, lease: Lease, hindrance: Hindrance) -> None:
        self._write(lambda connection: claims.hand_back(connection, lease, hindrance, self._clock()))

    def hindrances(self, enactments: Collection[str]) -> Mapping[str, Hindrance]:
        return self._read(lambda connection: claims.hindrances(connection, enactments))

    def dead_owners(self) -> list[str]:
        return self._read(claims.dead_owners)

    def untidy(self) -> list[str]:
        return self._read(claims.untidy)

    def post(self, command: Command) -> None:
        def write(connection: Connection) -> None:
            lock_order.lock(connection, [command.enactment])
            mailbox.post(connection, command, self._clock())

        self._write(write, ring=True)

    def mail(self, enactment: str) -> Mail:
        return self._read(partial(mailbox.collect, _searchable(enactment)))

    def mail_counts(self, owner: str) -> Mapping[str, int]:
        found = self._read(lambda connection: connection.execute(_MAIL_COUNTS, {"owner": owner}).all())
        return {row.id: row.mail_count for row in found}

    def watch(self, bell: threading.Event) -> float:
        self.database.watch(bell)
        return self.database.poll_seconds


def _last(until: int | None) -> int:
    """A bound on seq that the database can hold."""
    return 2**62 if until is None else min(until, 2**62)


def _searchable(text: str) -> str:
    """Ids and labels are printable. Anything else matches none, and the database may refuse it outright."""
    return text if str(text).isprintable() else ascii(text)
