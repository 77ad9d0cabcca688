"""Making SQLite's file and its folder, shrinking it, and wiping what it once held."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from enactor.engine.errors import BadInput, StoreError
from enactor.storage.database import Database, NoStore

DEFAULT_FOLDER = ".enactor"

FREE_SHARE_WORTH_REWRITING = 0.1
"""Rewriting takes time in proportion to the file, so doing it at every deletion would be quadratic."""

PATIENCE_SECONDS = 5.0


def prepare(path: Path, create: bool) -> None:
    """Make the file ourselves, so that only its owner can read it. SQLite gives its side files the same mode."""
    try:
        if path.is_dir():
            raise BadInput(f"{path} is a folder. A store is a file, such as {path / 'enactor.db'}.")
        if path.exists():
            if path.stat().st_size == 1:  # SQLite takes such a file to be empty, and would write over it.
                raise not_sqlite(str(path))
            return
        if not create:
            raise NoStore(f"There is no store at {path}. Name yours with --db or ENACTOR_DB.")
        with suppress(FileExistsError):
            path.parent.mkdir(mode=0o700, parents=True)
            ignore_in_git(path.parent)
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except OSError as error:
        if not path.is_file():  # Otherwise another process has just made it.
            raise StoreError(f"The store {path} cannot be made: {error.strerror}. Choose another path.") from error


def not_sqlite(location: str) -> BadInput:
    return BadInput(f"{location} is not an Enactor store, nor any SQLite file. Name another file.")


def ignore_in_git(folder: Path) -> None:
    """A store holds every prompt and result, so it must not be committed by `git add .`."""
    with suppress(OSError), (folder / ".gitignore").open("x") as file:  # One that is there is the user's.
        file.write("*\n")


def shrink(database: Database) -> None:
    """Give free pages back to the file system, if there are many. Otherwise new rows will fill them."""
    if _pragma(database, "freelist_count") >= FREE_SHARE_WORTH_REWRITING * _pragma(database, "page_count"):
        _rewrite(database)


def wipe(database: Database, empty_log: Callable[[], bool]) -> bool:
    """Says whether it could: a reader in the middle of a transaction keeps the old pages alive.

    `secure_delete` zeroes a row where it lies, but not the copies that splitting a page has left in its gaps.
    """
    _rewrite(database)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (emptied := empty_log()) and time.monotonic() < deadline:
        time.sleep(0.005)
    return emptied


def _rewrite(database: Database) -> None:
    database.read(lambda connection: connection.exec_driver_sql("VACUUM").close())


def _pragma(database: Database, name: str) -> int:
    return int(database.read(lambda connection: connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()))
