"""What is particular to SQLite's file: reading it at one moment, shrinking it, and wiping what it once held."""

import time
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import Connection

from enactor.storage.database import Database

T = TypeVar("T")

FREE_SHARE_WORTH_REWRITING = 0.1
"""Rewriting takes time in proportion to the file, so doing it at every deletion would be quadratic."""

PATIENCE_SECONDS = 5.0


def read_at_one_moment(database: Database, action: Callable[[Connection], T]) -> T:
    def transact(connection: Connection) -> T:
        connection.exec_driver_sql("BEGIN")
        try:
            return action(connection)
        finally:
            connection.rollback()

    return database.read(transact)


def shrink(database: Database) -> None:
    """Give free pages back to the file system, if there are many. Otherwise new rows will fill them."""
    if _pragma(database, "freelist_count") >= FREE_SHARE_WORTH_REWRITING * _pragma(database, "page_count"):
        _rewrite(database)
    _empty_log(database)


def wipe(database: Database) -> bool:
    """Says whether it could: a reader in the middle of a transaction keeps the old pages alive.

    `secure_delete` zeroes a row where it lies, but not the copies that splitting a page has left in its gaps.
    """
    _rewrite(database)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (emptied := _empty_log(database)) and time.monotonic() < deadline:
        time.sleep(0.005)
    return emptied


def _rewrite(database: Database) -> None:
    database.read(lambda connection: connection.exec_driver_sql("VACUUM").close())


def _empty_log(database: Database) -> bool:
    return not _pragma(database, "wal_checkpoint(TRUNCATE)")


def _pragma(database: Database, name: str) -> int:
    return int(database.read(lambda connection: connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()))
