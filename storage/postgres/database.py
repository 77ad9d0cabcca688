"""A few connections to PostgreSQL, with their transactions and errors.

Writes run at READ COMMITTED, under the row locks that `enactor.storage.base.lock_families` describes. One that loses
a race, for a lock or to insert a row, is run again.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg.pq import TransactionStatus
from sqlalchemy import Connection, Engine, create_engine, exc, text

from enactor.engine.errors import BadInput, StoreBusy, StoreError
from enactor.storage import migrations
from enactor.storage.database import WRITERS_KEPT_MS, Action, ConnectionLost, Database, Durability, NoStore, T
from enactor.storage.postgres import wiping
from enactor.storage.postgres.clock import ServerClock
from enactor.storage.postgres.sessions import Session, Sessions, interrupt
from enactor.storage.postgres.urls import DEFAULT_SCHEMA, Url

POOL_SIZE = 4
"""Not counting the connection that listens for notifications."""

RELISTEN_SECONDS = 0.5

POOLED_POLL_SECONDS = 0.25
"""No notification comes through a pooler."""

_NOW_MS = "date_part('epoch', clock_timestamp()) * 1000"
_IDENTITY = (
    "ARRAY[(SELECT oid FROM pg_database WHERE datname = current_database()), CAST(to_regclass('enactments') AS oid)]"
)
"""A database or a table that is made again gets a new number, even if it is restored from a dump."""
_HAS_WRITE = (
    "current_setting('transaction_read_only') = 'on' "  # A standby may only be behind.
    "OR EXISTS (SELECT FROM writers WHERE id = '{0.writer}' AND serial >= {0.serial})"
)
_TABLES = text(
    "SELECT relname FROM pg_namespace LEFT JOIN pg_class ON relnamespace = pg_namespace.oid WHERE nspname = :schema"
)
_CHECKED_THEN_INSERTED = ("enactments_by_id", "nets_pkey")
"""Constraints that only a concurrent insert can make us break. The next attempt will see its row."""

_TRY_LATER = (
    "the database system is",
    "too many clients",
    "too many connections",
    "connection slots are reserved",
    "no more connections allowed",
)
"""How a server says that it will take a connection later. libpq passes on no code with these."""


class Postgres(Database):
    poll_seconds = 1.0
    may_lose_acknowledgements = True

    def __init__(
        self, url: Url, *, create: bool, durability: Durability, read_only: bool, lease_seconds: float
    ) -> None:
        super().__init__(str(url), read_only)
        self._sessions = Sessions(url, durability, read_only, lease_seconds)
        self._schema, self._clock = url.schema, ServerClock()
        self._channel, self._upgrade_lock = _channel_and_lock(url.schema)
        self._is_established = self._was_writable = False
        self._identity: list[int] | None = None
        self._make_pool()
        try:
            self._open(create and not read_only)
        except BaseException:
            self.close()
            raise

    def read(self, action: Action[T]) -> T:
        # A read in the course of a write must see its changes, and must not wait for a second connection.
        connection: Connection | None = getattr(self._in_use, "connection", None)
        return super().read(action) if connection is None else action(connection)

    def write_transient(self, action: Action[None]) -> None:
        def write(connection: Connection) -> None:
            connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
            action(connection)

        super().write_transient(write)

    def watch(self, wakeup: threading.Event) -> None:
        super().watch(wakeup)
        self._reset_after_fork()
        if self._listening.acquire(blocking=False):
            threading.Thread(target=self._listen, name="enactor-listener", daemon=True).start()

    def real_ms(self) -> int:
        return self._clock.now_ms()

    def shrink(self) -> None:
        """Autovacuum does this."""

    def reclaim(self) -> str | None:
        return (obstacle := wiping.reclaim(self)) and f"the files of {self.location}, {obstacle}"

    def wipe(self) -> str | None:
        return (obstacle := wiping.wipe(self)) and f"the files of {self.location}, {obstacle}"

    def _listen(self) -> None:
        """Pass on other processes' notifications until closed. After an outage, which others report, listen again."""
        while not self._closed.is_set():
            with suppress(psycopg.Error), closing(self._connect()) as session:
                if session.is_pooled:  # The server's session would go on listening, for the pooler's next client.
                    return
                session.execute(f"LISTEN {self._channel}".encode())
                self._notify_watchers()  # For whatever was missed while nobody listened.
                for _ in session.notifies():
                    self._notify_watchers()
            self._closed.wait(RELISTEN_SECONDS)

    def _attempt(self, action: Action[T], wait: bool) -> T:
        if not wait:
            raise StoreBusy(f"The store {self.location} is a round trip away.")
        self._reset_after_fork()
        try:
            with self._engine.connect() as connection:
                return self._lend(connection, action)
        except exc.TimeoutError:
            raise StoreBusy(f"The store {self.location} is slow to answer.") from None
        except exc.DBAPIError as error:
            raise self._explain(error.orig) from error
        except psycopg.Error as error:
            raise self._explain(error) from error
        finally:
            if self._closed.is_set():
                self._engine.pool.dispose()

    def _lend(self, connection: Connection, action: Action[T]) -> T:
        session, self._in_use.connection = _session(connection), connection
        try:
            if self._clock.is_stale:
                self._clock.set(partial(self._check_identity, session.execute))
            return action(connection)
        except (exc.DBAPIError, psycopg.Error) as error:
            if session.closed:  # A lost connection, whichever error came with it.
                raise psycopg.OperationalError(str(getattr(error, "orig", error))) from error
            if isinstance(getattr(error, "orig", error), psycopg.errors.ReadOnlySqlTransaction):
                session.close()  # After a failover, a new session may reach the new primary.
            raise
        finally:
            self._in_use.connection = None
            if session.info.transaction_status is not TransactionStatus.IDLE:
                connection.invalidate()

    def _begin_reading(self, connection: Connection) -> None:
        _session(connection).begin("ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def _begin_writing(self, connection: Connection) -> None:
        self._clock.set(
            partial(self._check_identity, partial(_session(connection).begin, "ISOLATION LEVEL READ COMMITTED"))
        )

    def _check_identity(self, ask: Callable[[bytes], psycopg.Cursor[Any]]) -> float:
        """Make sure that this is still the store that was opened, with all that we wrote. Returns the server's time."""
        last, identity = self._last_write, self._identity
        is_kept = last and last.at_ms > self.real_ms() - WRITERS_KEPT_MS
        query = f"SELECT {_NOW_MS}, {_IDENTITY}, {_HAS_WRITE.format(last) if is_kept else 'true'}"
        ((now_ms, found, has_write),) = ask(query.encode()).fetchall()
        if identity and found != identity:
            raise self._mark_gone("it was dropped, or restored from a dump")
        if not has_write:
            raise self._mark_gone("it has lost commits, as in a restore or a failover")
        return float(now_ms)

    def _commit(self, connection: Connection, notify: bool) -> None:
        session = _session(connection)
        if session.info.transaction_status is not TransactionStatus.INTRANS:  # COMMIT would roll back, and not say so.
            raise StoreError(f"A transaction on the store {self.location} went on after an error.")
        session.execute(f"NOTIFY {self._channel}; COMMIT".encode() if notify else b"COMMIT")

    def _roll_back(self, connection: Connection) -> None:
        if not connection.invalidated:
            with suppress(psycopg.Error):  # Then the session is dropped, which rolls back too.
                _session(connection).rollback()

    def _disconnect(self) -> None:
        if self._pid == os.getpid():
            self._engine.pool.dispose()
            with self._open_lock:
                for session in self._open_sessions:
                    interrupt(session)

    def _make_pool(self) -> None:
        self._open_sessions: WeakSet[Session] = WeakSet()
        self._open_lock, self._listening, self._in_use = threading.RLock(), threading.Lock(), threading.local()
        self._engine: Engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level="AUTOCOMMIT",
            pool_size=POOL_SIZE,
            max_overflow=0,
            pool_timeout=1,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
        )
        self._pid = os.getpid()

    def _reset_after_fork(self) -> None:
        """A forked process must neither use nor close its parent's connections."""
        if self._pid != os.getpid():
            self._make_pool()

    def _connect(self) -> Session:
        session = self._sessions.open()
        if session.is_pooled:
            self.poll_seconds = POOLED_POLL_SECONDS
        with self._open_lock:
            self._open_sessions.add(session)
            if self._closed.is_set():
                interrupt(session)
        return session

    def _open(self, create: bool) -> None:
        self.read(self._check_server)
        self._is_established = True
        if (version := self.read(self._version)) == 0 and not create:
            raise NoStore(f"There is no store in {self.location} yet. Starting a run there makes one.")
        if version < migrations.FORMAT and not (version and self.is_read_only):
            self._transact(
                self._upgrade, wait=True, notify=False
            )  # It is safe to repeat, so it needs no serial number.
        self._identity = self.read(lambda connection: connection.scalar(text(f"SELECT {_IDENTITY}")))

    def _check_server(self, connection: Connection) -> None:
        if (encoding := connection.scalar(text("SHOW server_encoding"))) not in ("UTF8", "SQL_ASCII"):
            raise BadInput(
                f"The database {self.location} is encoded in {encoding}, which cannot hold all text. "
                "Make one with: CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0"
            )
        self._was_writable = connection.scalar(text("SHOW transaction_read_only")) == "off"

    def _version(self, connection: Connection) -> int:
        tables = set(connection.scalars(_TABLES, {"schema": self._schema})) - {None}
        if tables and migrations.VERSION_TABLE not in tables:
            raise BadInput(
                f"The database {self.location} has a schema {self._schema!r} that is not an Enactor store. "
                "Name another, with ?schema=NAME in the URL."
            )
        if tables and not connection.scalar(text("SELECT current_schema()")):
            raise StoreError(
                f"The store {self.location} is closed to this role. Grant it USAGE on schema {self._schema}."
            )
        return self._stored_format(connection) if tables else 0

    def _upgrade(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '20s'")  # Alembic is slow to load.
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({self._upgrade_lock})")
        # IF NOT EXISTS would need the right to make it, even if it does.
        if not connection.execute(_TABLES, {"schema": self._schema}).first():
            connection.exec_driver_sql(f'CREATE SCHEMA "{self._schema}"')
        migrations.upgrade(connection)

    def _explain(self, error: BaseException | None) -> Exception:
        where, code = f"The store {self.location}", getattr(error, "sqlstate", None) or ""
        cause = str(error).strip().partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
        if self._identity and (isinstance(error, psycopg.errors.UndefinedTable) or _is_missing(cause)):
            return self._mark_gone(f"it was dropped ({cause})")
        if code in ("40001", "40P01", "55P03", "57014"):  # Serialisation, deadlock, lock timeout, cancellation.
            return StoreBusy(f"{where} is locked.")
        if isinstance(error, psycopg.errors.UniqueViolation) and error.diag.constraint_name in _CHECKED_THEN_INSERTED:
            return StoreBusy(f"{where} is contended.")
        if isinstance(error, psycopg.OperationalError) and code[:2] in ("", "08", "57"):
            if self._is_established or any(words in cause for words in _TRY_LATER):
                return ConnectionLost(f"{where} is out of reach ({cause}).")
            return StoreError(f"{where} cannot be reached: {cause}. {_remedy(cause)}")
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction) and self._was_writable:
            return ConnectionLost(f"{where} has become read-only.")
        if isinstance(error, psycopg.errors.DiskFull):
            return StoreError(f"{where} cannot grow: the server's disk is full. Free some space, then resume.")
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return StoreError(
                f"{where} cannot be used ({cause}). The role must own the schema {self._schema!r}, or make it."
            )
        return StoreError(f"{where} failed: {cause}")


def _channel_and_lock(schema: str) -> tuple[str, int]:
    """Notification channels and advisory locks belong to the whole database, so each schema needs its own."""
    if schema == DEFAULT_SCHEMA:
        return "enactor", int.from_bytes(b"enactor")
    digest = hashlib.sha256(schema.encode()).digest()[:8]
    return f"enactor_{digest.hex()}", int.from_bytes(digest, signed=True)


def _session(connection: Connection) -> Session:
    session = connection.connection.driver_connection
    assert isinstance(session, Session)
    return session


def _is_missing(cause: str) -> bool:
    return cause.startswith("database") and "does not exist" in cause


def _remedy(cause: str) -> str:
    if "password" in cause:
        return "Give the right one in the URL, in PGPASSWORD or in ~/.pgpass."
    if _is_missing(cause):
        return "Make it with `createdb`, or name another."
    return "Check the URL, and that the server is running."
