"""One connection to a database, shared by all threads, with its transactions, locks and errors."""

import os
import random
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

from sqlalchemy import Connection, StaticPool, create_engine, event, inspect
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError

from enactor.engine.errors import BadInput, Refused, StoreBusy, StoreError
from enactor.engine.store import STORE_FILES, StoreClosed
from enactor.storage import locks, migrations
from enactor.storage.viewing import View

T = TypeVar("T")

MEMORY = ":memory:"

Durability = Literal["full", "normal"]


class Database:
    """Waiting for another process's lock is done here, between tries, so no thread waits holding ours."""

    def __init__(
        self, location: str, *, create: bool = True, durability: Durability = "full", read_only: bool = False
    ) -> None:
        self.location, self._read_only = location, read_only
        self.path = None if location == MEMORY else Path(location)
        if durability not in ("full", "normal"):
            raise BadInput(f"Durability is 'full' or 'normal', not {durability!r}.")
        if read_only and not self.path:
            raise BadInput("A store in memory starts empty, so there is nothing in it to read. Name a file.")
        if self.path:
            _prepare_file(self.path, create and not read_only)
        self._lock = threading.RLock()
        self._durability = durability
        self._open()

    def _open(self) -> None:
        self._close: Callable[[], None] = self._disconnect
        self._view = View(self.path) if self.path and self._read_only else None
        self._engine = create_engine("sqlite://", creator=self._connect, poolclass=StaticPool)
        event.listen(self._engine, "handle_error", _stay_connected)
        try:
            self._connection = self._engine.execution_options(isolation_level="AUTOCOMMIT").connect()
        except DBAPIError as error:
            raise self._explain(error) from error
        try:
            if self._view:
                self._check_readable()
            else:
                self._bring_up_to_date(self._durability)
            if self.path and not (self._view and self._view.is_frozen):
                STORE_FILES[self] = self.path
                self.read(self._version)  # Having read in WAL mode, SQLite has made the index file.
                self._close = locks.hold(self.path, self._disconnect)
        except BaseException:
            self.close()
            raise

    def read(self, action: Callable[[Connection], T]) -> T:
        """Run queries that each see what has been committed."""
        return self._patiently(action, wait=True)

    def write(self, action: Callable[[Connection], T], *, wait: bool = True) -> T:
        """Run `action` in one transaction. It may be run again, so it must have no other effect."""
        if self._view:
            raise Refused(f"The store {self.location} was opened read-only. Connect without read_only to change it.")

        def transact(connection: Connection) -> T:
            # IMMEDIATE, because a transaction that has read cannot wait for the write lock: it would deadlock.
            self._raw.execute("BEGIN IMMEDIATE")
            try:
                result = action(connection)
                self._raw.execute("COMMIT")
                return result
            finally:
                if self._raw.in_transaction:
                    self._raw.execute("ROLLBACK")

        return self._patiently(transact, wait)

    def close(self) -> None:
        with self._lock:
            if not self._connection.closed:
                self._close()

    def _disconnect(self) -> None:
        self._connection.close()
        self._engine.dispose()

    def _connect(self) -> sqlite3.Connection:
        target, is_uri = (self._view.uri, True) if self._view else (self.location, False)
        self._raw = sqlite3.connect(target, uri=is_uri, timeout=0, isolation_level=None, check_same_thread=False)
        return self._raw

    def _patiently(self, action: Callable[[Connection], T], wait: bool) -> T:
        pause_seconds = 0.0005
        while True:
            if not self._lock.acquire(timeout=-1 if wait else 0.001):
                raise StoreBusy(f"The store {self.location} is in use by another thread.")
            try:
                if self._connection.closed:
                    raise StoreClosed(f"The store {self.location} has been closed.")
                return self._on_current_file(action)
            except (DBAPIError, sqlite3.Error) as error:
                problem = self._explain(error)
                if not (wait and isinstance(problem, StoreBusy)):
                    raise problem from error
            finally:
                self._lock.release()
            time.sleep(pause_seconds * random.uniform(0.5, 1.5))
            pause_seconds = min(pause_seconds * 1.5, 0.02)

    def _on_current_file(self, action: Callable[[Connection], T]) -> T:
        """A frozen view takes no locks, so what it read, or failed to, counts only if no writer has come since."""
        while (view := self._view) and view.is_frozen:
            try:
                result = action(self._connection)
                if view.is_current:
                    return result
            except Exception:
                if view.is_current:
                    raise
            self._close()
            self._open()
        return action(self._connection)

    def _check_readable(self) -> None:
        self.read(lambda _: self._raw.execute("PRAGMA query_only=ON"))
        if (version := self.read(self._version)) == 0:
            raise BadInput(f"There is no store at {self.location} yet: the file is empty.")
        if version < migrations.FORMAT:
            raise BadInput(
                f"The store {self.location} is in the older format {version}, and reading does not upgrade it. "
                "Open it for writing once, as `enactor resume` or connect() does."
            )

    def _bring_up_to_date(self, durability: Durability) -> None:
        version = self.read(self._version)  # First, so that a file that is not ours is left untouched.
        if version == 0 and self.path:
            with suppress(OSError):  # An empty file that we were handed, as by `touch`. It may not be ours to change.
                self.path.chmod(0o600)
        pragmas = ("journal_mode=WAL", f"synchronous={durability}", "secure_delete=ON")
        self.read(lambda _: [self._raw.execute(f"PRAGMA {each}").fetchall() for each in pragmas])
        if version < migrations.FORMAT:
            with _ALEMBIC:
                self.write(migrations.upgrade)

    def _version(self, connection: Connection) -> int:
        tables = inspect(connection).get_table_names()
        if not tables:
            return 0
        if migrations.VERSION_TABLE not in tables:
            raise BadInput(f"{self.location} is a database, but not an Enactor store. Name another file.")
        found = str(connection.exec_driver_sql(f"SELECT version_num FROM {migrations.VERSION_TABLE}").scalar())
        if not found.isdecimal() or int(found) > migrations.FORMAT:
            raise BadInput(
                f"The store {self.location} is in format {found}, from a newer Enactor; "
                f"this one reads up to format {migrations.FORMAT}. Upgrade Enactor."
            )
        return int(found)

    def _explain(self, error: Exception) -> Exception:
        cause = getattr(error, "orig", error)
        where = f"The store {self.location}"
        match getattr(cause, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED | sqlite3.SQLITE_PROTOCOL:
                return StoreBusy(f"{where} is locked.")
            case sqlite3.SQLITE_NOTADB:
                return _not_sqlite(self.location)
            case sqlite3.SQLITE_FULL:
                return StoreError(f"{where} cannot grow: the disk is full. Free some space, then resume.")
            case sqlite3.SQLITE_IOERR:
                return StoreError(
                    f"{where} could not be written or read ({cause}). The disk may be full, over quota or "
                    "failing. Mend that, then resume."
                )
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                return StoreError(f"{where} cannot be used ({cause}). Check its permissions and its folder's.")
            case sqlite3.SQLITE_CORRUPT:
                return StoreError(f"{where} is damaged ({cause}). Restore it from a backup.")
        return StoreError(f"{where} failed: {cause}")


_ALEMBIC = threading.Lock()
"""Alembic keeps its context in a module global."""


def _not_sqlite(location: str) -> BadInput:
    return BadInput(f"{location} is not an Enactor store, nor any SQLite file. Name another file.")


def _stay_connected(context: ExceptionContext) -> None:
    """SQLAlchemy drops a connection on which Ctrl-C cuts a query short. SQLite's is none the worse for it."""
    context.is_disconnect = False


def locate(db: str | os.PathLike[str]) -> str:
    """The absolute path, or `:memory:`, that a path or an `sqlite:` URL stands for."""
    text = os.fspath(db)
    scheme, is_url, rest = text.partition("://")
    if is_url and scheme != "sqlite":
        raise BadInput(f"A store is an SQLite file: give a path or an sqlite:/// URL, not a {scheme}:// one.")
    if is_url and "?" in rest:
        raise BadInput("An sqlite:/// URL takes no options. Leave out the part from the question mark on.")
    if is_url:
        text = rest.removeprefix("/") or MEMORY
    if not text or "\0" in text:
        raise BadInput(f"{text!r} cannot be the path of a store.")
    return text if text == MEMORY else str(Path(text).expanduser().resolve())


def _prepare_file(path: Path, create: bool) -> None:
    """Make the file ourselves, so that only its owner can read it. SQLite gives its side files the same mode."""
    try:
        if path.is_dir():
            raise BadInput(f"{path} is a folder. A store is a file, such as {path / 'enactor.db'}.")
        if path.exists():
            if path.stat().st_size == 1:  # SQLite takes such a file to be empty, and would write over it.
                raise _not_sqlite(str(path))
            return
        if not create:
            raise BadInput(f"There is no store at {path}. Name yours with --db or ENACTOR_DB.")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except OSError as error:
        if not path.is_file():  # Otherwise another process has just made it.
            raise StoreError(f"The store {path} cannot be made: {error.strerror}. Choose another path.") from error
