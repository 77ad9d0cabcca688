"""One connection to SQLite, shared by all threads, with its transactions, locks and errors."""

import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, StaticPool, create_engine, event, inspect
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError

from enactor.engine.errors import BadInput, StoreBusy, StoreError
from enactor.engine.paths import protect_store_file
from enactor.storage import migrations
from enactor.storage.database import Action, Database, Durability, NoStore, T, wait_until
from enactor.storage.sqlite import checkpoints, files, locks
from enactor.storage.sqlite.identity import Identity
from enactor.storage.sqlite.read_only import ReadOnlyView

MEMORY = ":memory:"

FREE_SHARE_WORTH_REWRITING = 0.1
"""Rewriting takes time in proportion to the file, so doing it at every deletion would be quadratic."""

PATIENCE_SECONDS = 5.0


class Sqlite(Database):
    def __init__(
        self, location: str, *, create: bool = True, durability: Durability = "full", read_only: bool = False
    ) -> None:
        super().__init__(location, read_only)
        self.path = None if location == MEMORY else Path(location)
        if read_only and not self.path:
            raise BadInput("A store in memory starts empty, so there is nothing in it to read. Name a file.")
        if self.path:
            locks.require_one_store(self.path)
            files.prepare(self.path, create and not read_only)
            if self.path.parent.name == files.DEFAULT_FOLDER and not read_only:
                files.ignore_in_git(self.path.parent)
        self._lock, self._depth = threading.RLock(), 0
        self._durability = durability
        self._open()

    @property
    def is_gone(self) -> bool:
        with suppress(StoreError):
            self._attempt(lambda _: None, wait=False)
        return super().is_gone

    def write_transient(self, action: Action[None]) -> None:
        def write(_: Connection) -> None:  # The connection is held throughout, so no other commit has this setting.
            self._raw.execute("PRAGMA synchronous=normal")
            try:
                self._transact(action, wait=False, notify=False)
            finally:
                self._raw.execute(f"PRAGMA synchronous={self._durability}")

        self.read(write)

    def shrink(self) -> None:
        if self._number("freelist_count") >= FREE_SHARE_WORTH_REWRITING * self._number("page_count"):
            self._run("VACUUM")
        self._empty_log()

    def wipe(self) -> str | None:
        # `secure_delete` zeroes a row where it lies, but not the copies that splitting a page has left in its gaps.
        self._run("VACUUM")
        if wait_until(self._empty_log, PATIENCE_SECONDS):  # A reader's open transaction keeps the old pages alive.
            return None
        return f"{self.location} and its -wal file, because another program is in the middle of reading them. Close it"

    def _run(self, sql: str) -> list[Any]:
        return self.read(lambda _: self._raw.execute(sql).fetchall())

    def _number(self, pragma: str) -> int:
        return int(self._run(f"PRAGMA {pragma}")[0][0])

    def _empty_log(self) -> bool:
        return self.read(lambda _: not self.path or checkpoints.empty_log(self._raw, self.path))

    def _attempt(self, action: Action[T], wait: bool) -> T:
        if not (self._lock.acquire(blocking=wait) or self._lock.acquire(timeout=0.001)):
            raise StoreBusy(f"The store {self.location} is in use by another thread.")
        self._depth += 1
        try:
            if self._connection.closed:
                raise self._closed_error()
            self._require_same_files()
            return self._on_current_file(action)
        except (DBAPIError, sqlite3.Error, FileNotFoundError) as error:
            self._require_same_files()
            raise self._explain(error) from error
        finally:
            self._depth -= 1
            if self._why_gone and not self._depth:  # Until we disconnect, no other process can open what is there now.
                self._disconnect()
            self._lock.release()

    def _require_same_files(self) -> None:
        if self._identity and (change := self._identity.change()):
            if self._identity.has_lost_a_file and not self._why_gone:
                # Save the commits of a deleted log, and empty a leftover one, which would corrupt a new store here.
                with suppress(sqlite3.Error):
                    self._raw.rollback()
                    self._raw.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            raise self._mark_gone(change)

    def _begin_reading(self, connection: Connection) -> None:
        self._raw.execute("BEGIN")

    def _begin_writing(self, connection: Connection) -> None:
        if self.path and self._identity and self._identity.log_bytes > checkpoints.LOG_BYTES:
            with suppress(sqlite3.OperationalError):  # The next write tries again.
                checkpoints.checkpoint(self._raw, self.path)
        # IMMEDIATE, because a transaction that has read cannot wait for the write lock: it would deadlock.
        self._raw.execute("BEGIN IMMEDIATE")

    def _commit(self, connection: Connection, notify: bool) -> None:
        self._raw.execute("COMMIT")

    def _roll_back(self, connection: Connection) -> None:
        if self._raw.in_transaction:
            self._raw.execute("ROLLBACK")

    def _disconnect(self) -> None:
        with self._lock:
            if not self._connection.closed:
                self._close()

    def _open(self) -> None:
        self._file_locks: locks.FileLocks | None = None
        self._identity: Identity | None = None
        self._view = ReadOnlyView(self.path) if self.path and self.is_read_only else None
        self._engine = create_engine(
            URL.create("sqlite"), creator=self._connect, poolclass=StaticPool, paramstyle="named"
        )
        event.listen(self._engine, "handle_error", _stay_connected)
        try:
            self._connection = self._engine.execution_options(isolation_level="AUTOCOMMIT").connect()
        except DBAPIError as error:
            raise self._explain(error) from error
        try:
            if self._view:
                self._check_readable()
            else:
                self._bring_up_to_date()
            if self.path and not (self._view and self._view.is_immutable):
                protect_store_file(self, self.path)
                self.read(self._version)  # Having read in WAL mode, SQLite has made the index file.
                self._file_locks = locks.FileLocks(self.path)
                self._identity = Identity(self.path, self._file_locks.descriptors)
        except BaseException:
            self.close()
            raise

    def _close(self) -> None:
        if not self._file_locks:
            return self._dispose()
        with suppress(StoreError):
            self._require_same_files()
        self._identity = None
        return self._file_locks.release(self._dispose, clean_up=not self._why_gone)

    def _dispose(self) -> None:
        self._connection.close()
        self._engine.dispose()

    def _connect(self) -> sqlite3.Connection:
        target, is_uri = (self._view.uri, True) if self._view else (self.location, False)
        self._raw = sqlite3.connect(target, uri=is_uri, timeout=0, isolation_level=None, check_same_thread=False)
        return self._raw

    def _on_current_file(self, action: Action[T]) -> T:
        """An immutable view takes no locks, so if anyone has written since it was opened, reopen it and retry."""
        while (view := self._view) and view.is_immutable:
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
        self._run("PRAGMA query_only=ON")
        if self.read(self._version) == 0:
            raise NoStore(f"There is no store at {self.location} yet: the file is empty.")

    def _bring_up_to_date(self) -> None:
        version = self.read(self._version)  # First, so that a file that is not ours is left untouched.
        if version == 0 and self.path:
            with suppress(OSError):  # An empty file that we were handed, as by `touch`. It may not be ours to change.
                self.path.chmod(0o600)
        # A commit changes a row or two on each of a few pages, so small ones are quicker. It affects only a new file.
        pragmas = ["page_size=2048", "journal_mode=WAL", f"synchronous={self._durability}", "secure_delete=ON"]
        pragmas += ("fullfsync=ON", *checkpoints.PRAGMAS)  # Without it, macOS leaves a commit in the drive's cache.
        self.read(lambda _: [self._raw.execute(f"PRAGMA {each}").fetchall() for each in pragmas])
        if version < migrations.FORMAT:
            self.write(migrations.upgrade)

    def _version(self, connection: Connection) -> int:
        tables = inspect(connection).get_table_names()
        if tables and migrations.VERSION_TABLE not in tables:
            raise BadInput(f"{self.location} is a database, but not an Enactor store. Name another file.")
        return self._stored_format(connection) if tables else 0

    def _explain(self, error: Exception) -> Exception:
        cause = getattr(error, "orig", error)
        where = f"The store {self.location}"
        match getattr(cause, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED | sqlite3.SQLITE_PROTOCOL:
                return StoreBusy(f"{where} is locked.")
            case sqlite3.SQLITE_NOTADB:
                return files.not_sqlite(self.location)
            case sqlite3.SQLITE_FULL:
                return StoreError(f"{where} cannot grow: the disk is full. Free some space, then resume.")
            case sqlite3.SQLITE_IOERR:
                return StoreError(
                    f"{where} could not be written or read ({cause}). The disk may be full, over quota or "
                    "failing. Fix that, then resume."
                )
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                return StoreError(f"{where} cannot be used ({cause}). Check its permissions and its folder's.")
            case sqlite3.SQLITE_CORRUPT:
                return StoreError(f"{where} is damaged ({cause}). Restore it from a backup.")
        return StoreError(f"{where} failed: {cause}")


def _stay_connected(context: ExceptionContext) -> None:
    """SQLAlchemy drops a connection on which Ctrl-C cuts a query short. An SQLite connection is still usable then."""
    context.is_disconnect = False
