"""The order of locks.

Mail, births and endings reach up and down a family of enactments. So a write that may do so first locks the rows of
its enactments and of all their ancestors, by id. Writes to one family then take turns at the eldest's row, each
seeing all that the last one did, and those to several families cannot deadlock.
"""

from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, select

from enactor.storage.rows import ancestors
from enactor.storage.schema import enactments

_LOCK = (
    select(enactments.c.key)
    .where(enactments.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(enactments.c.id)
    .with_for_update()
)


def lock(connection: Connection, ids: Iterable[str]) -> None:
    """A lone enactment is left to the caller's next statement, which must lock its row."""
    if connection.dialect.name == "sqlite":  # There a transaction has the whole database to itself.
        return
    if len(lineages := {name for each in ids for name in (each, *ancestors(each))}) > 1:
        connection.execute(_LOCK, {"ids": list(lineages)}).close()
