"""What the parts of `SqlStore` share: the database, its clock, and the order of locks."""

from collections.abc import Callable, Iterable
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, bindparam, select

from enactor.engine.clock import with_offset, without_offset
from enactor.storage.database import Database, T
from enactor.storage.rows import ancestors
from enactor.storage.schema import enactments

P = ParamSpec("P")
S = TypeVar("S", bound="StoreBase")

_LOCK = (
    select(enactments.c.key)
    .where(enactments.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(enactments.c.id)
    .with_for_update()
)


class StoreBase:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._read, self._write = database.read, database.write

    def now_ms(self) -> int:
        return with_offset(self.database.real_ms())

    def real_ms(self) -> int:
        """What leases go by. It differs from `now_ms` only under a test's clock."""
        return without_offset(self.now_ms)


def reading(method: Callable[Concatenate[S, Connection, P], T]) -> Callable[Concatenate[S, P], T]:
    """Run a method by `Database.read`, which supplies its `connection` and may call it again after an outage."""
    return lambda self, /, *args, **kwargs: self._read(lambda connection: method(self, connection, *args, **kwargs))


def searchable(text: str) -> str:
    """Escape text that the database might refuse. Ids and labels are printable, so it would match nothing anyway."""
    return text if str(text).isprintable() else ascii(text)


def lock_families(connection: Connection, ids: Iterable[str]) -> None:
    """Lock the rows of these enactments and of all their ancestors, in order of id.

    Posting a command, creating a child and ending one all change rows of ancestors or descendants, so such a write
    calls this first. Writes to one family then queue at its root's row, and those to several cannot deadlock.
    If there is only one row, the caller's next statement must lock it, which saves a round trip.
    """
    if connection.dialect.name == "sqlite":  # There a transaction has the whole database to itself.
        return
    if len(family := {name for each in ids for name in (each, *ancestors(each))}) > 1:
        connection.execute(_LOCK, {"ids": list(family)}).close()
