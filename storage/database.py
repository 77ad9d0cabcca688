"""The interface to a database, and what SQLite and PostgreSQL share: transactions, retries and notifications.

If the database is locked, restarting or unreachable, a request is retried until it succeeds. That is safe unless the
connection broke during a commit, when the write may or may not have been made. So where that can happen, each write
first records its serial number in its writer's row of the table `writers`. A retry waits for that row's lock, by
which time the earlier transaction has committed or rolled back. If the number is there, the write was made, and the
caller gets the result that was computed then.
"""

import itertools
import logging
import math
import os
import random
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar
from weakref import WeakSet

from sqlalchemy import Connection, delete, text

from enactor.engine.clock import real_ms
from enactor.engine.errors import BadInput, Refused, StoreBusy
from enactor.engine.log.store import StoreClosed
from enactor.storage import migrations
from enactor.storage.schema import writers

T = TypeVar("T")

Action = Callable[[Connection], T]
Durability = Literal["full", "normal"]

QUIET_SECONDS = 2.0
"""A wait that is shorter than this is not worth a line in the log."""

SETTLING_SECONDS = 5.0
"""After an outage, time enough for every living process to have connected again."""

WRITERS_KEPT_MS = 30 * 24 * 3600 * 1000

_RECORD_SERIAL = text(
    "INSERT INTO writers (id, serial, at_ms) VALUES (:id, :serial, :at_ms) ON CONFLICT (id) "
    "DO UPDATE SET serial = excluded.serial, at_ms = excluded.at_ms WHERE writers.serial <> excluded.serial"
)

logger = logging.getLogger("enactor")


class NoStore(BadInput):
    """Nothing has been stored there yet."""


class ConnectionLost(StoreBusy):
    """The database is restarting or out of reach. A commit that was under way may have been made."""


class WriteId(NamedTuple):
    """Identifies a committed write."""

    writer: str
    serial: int
    at_ms: int


class Database(ABC):
    """Safe from any thread. Waiting is done between attempts, holding no connection and no lock."""

    path: Path | None = None

    poll_seconds = 0.05
    """How often to look for changes that send no notification."""

    may_lose_acknowledgements = False
    """Whether `_commit` can raise ConnectionLost. To simulate that, set this and wrap `_commit`."""

    def __init__(self, location: str, read_only: bool) -> None:
        self.location = location
        """Safe to show: it has no password."""
        self.is_read_only = read_only
        self.format = migrations.FORMAT
        """Lower if an older store is only being read. It then lacks the tables that later formats added."""
        self._closed = threading.Event()
        self._why_gone: str | None = None
        self._watchers: WeakSet[threading.Event] = WeakSet()
        self._watchers_lock = threading.RLock()
        self._idle_writers: list[tuple[str, Iterator[int]]] = []
        self._last_write: WriteId | None = None
        self._has_pruned_writers = False
        self.is_unavailable = False
        """Whether a request has been failing for QUIET_SECONDS or more."""
        self._missed_at = -math.inf

    @property
    def has_just_recovered(self) -> bool:
        return time.monotonic() - self._missed_at < SETTLING_SECONDS

    @property
    def is_gone(self) -> bool:
        """Whether it is known to have been deleted or replaced since it was opened. It never waits."""
        return self._why_gone is not None

    def read(self, action: Action[T]) -> T:
        """Run queries that each see what has been committed. They may be run again."""
        return self._with_retries(action, lambda: True)

    def read_at_one_moment(self, action: Action[T]) -> T:
        """Run queries that all see the same snapshot."""

        def transact(connection: Connection) -> T:
            try:
                self._begin_reading(connection)
                return action(connection)
            finally:
                self._roll_back(connection)

        return self.read(transact)

    def write(self, action: Action[T], *, wait: bool = True, notify: bool = False) -> T:
        """Commit what `action` does, exactly once. It may be run again, so it must have no other effect.

        Unless told to `wait`, raise StoreBusy, with nothing written, where the answer would not come at once.
        With `notify`, the commit sets every event that was given to `watch`.
        """
        self.require_writable()
        if self.may_lose_acknowledgements:
            with self._numbered_write() as record:
                answer = self._transact(action, wait, notify, record)
        else:
            answer = self._transact(action, wait, notify)
        if notify:
            self._notify_watchers()
        return answer

    def write_transient(self, action: Action[None]) -> None:
        """Commit without waiting for the disk, where the database can. A crash may lose it, or it may be made twice."""
        self._transact(action, wait=True, notify=False)  # With no serial number, whose loss would look like a restore.

    def require_writable(self) -> None:
        if self.is_read_only:
            raise Refused(f"The store {self.location} was opened read-only. Connect without read_only to change it.")

    def watch(self, wakeup: threading.Event) -> None:
        with self._watchers_lock:
            self._watchers.add(wakeup)

    def real_ms(self) -> int:
        """The real time, by the clock that all users of this database share. It never waits."""
        return real_ms()

    def close(self) -> None:
        """Those who are waiting for it get StoreClosed."""
        self._closed.set()
        self._disconnect()
        self._notify_watchers()

    @abstractmethod
    def shrink(self) -> None:
        """Reclaim the space of deleted rows."""

    def reclaim(self) -> str | None:
        """`shrink`, even where that holds up other writers. If it cannot, return what `wipe` would."""
        self.shrink()
        return None

    @abstractmethod
    def wipe(self) -> str | None:
        """Remove overwritten data from its files. If it cannot, return where that still is, why, and what to do."""

    @abstractmethod
    def _attempt(self, action: Action[T], wait: bool) -> T:
        """Call `action` once, with a connection. Raises StoreBusy for a temporary fault, and otherwise StoreError."""

    @abstractmethod
    def _begin_reading(self, connection: Connection) -> None: ...

    @abstractmethod
    def _begin_writing(self, connection: Connection) -> None: ...

    @abstractmethod
    def _commit(self, connection: Connection, notify: bool) -> None: ...

    @abstractmethod
    def _roll_back(self, connection: Connection) -> None:
        """Does nothing outside a transaction."""

    @abstractmethod
    def _disconnect(self) -> None: ...

    def _transact(self, action: Action[T], wait: bool, notify: bool, record: Action[bool] | None = None) -> T:
        answers: list[T] = []

        def transact(connection: Connection) -> T:
            try:
                self._begin_writing(connection)
                if record is None or record(connection):
                    answers.append(action(connection))
                    self._commit(connection, notify)
                return answers[-1]
            finally:
                self._roll_back(connection)

        # Once a commit has been sent we must wait, to learn whether it was made.
        return self._with_retries(transact, lambda: wait or bool(answers))

    @contextmanager
    def _numbered_write(self) -> Iterator[Action[bool]]:
        """Yields a function that records the write's serial number, and returns False if it is already committed."""
        try:
            name, serials = self._idle_writers.pop()
        except IndexError:
            name, serials = secrets.token_hex(12), itertools.count()
        writer, serial = f"{name} {os.getpid()}", next(serials)  # A forked process inherits the names.
        began_ms = self.real_ms()

        def record(connection: Connection) -> bool:
            if not self._has_pruned_writers:
                self._has_pruned_writers = True
                connection.execute(delete(writers).where(writers.c.at_ms < self.real_ms() - WRITERS_KEPT_MS))
            return bool(
                connection.execute(_RECORD_SERIAL, {"id": writer, "serial": serial, "at_ms": self.real_ms()}).rowcount
            )

        try:
            yield record
            self._last_write = WriteId(writer, serial, began_ms)
        finally:
            self._idle_writers.append((name, serials))

    def _with_retries(self, action: Action[T], waits: Callable[[], bool]) -> T:
        pause_seconds, since = 0.0005, time.monotonic()
        while not self._closed.is_set():
            try:
                answer = self._attempt(action, waits())
            except StoreBusy as error:
                if not waits():
                    raise
                if time.monotonic() - since >= QUIET_SECONDS:
                    self._log_outage(error)
                longest_seconds = 1.0 if isinstance(error, ConnectionLost) else 0.02
            else:
                if self.is_unavailable and time.monotonic() - since >= QUIET_SECONDS:
                    self.is_unavailable = False
                    logger.info("The store %s is back.", self.location)
                return answer
            self._closed.wait(pause_seconds * random.uniform(0.5, 1.5))
            pause_seconds = min(pause_seconds * 1.5, longest_seconds)
        raise self._closed_error()

    def _log_outage(self, error: StoreBusy) -> None:
        """Log one warning for an outage, however many threads are waiting."""
        if self.has_just_recovered and not self.is_unavailable:  # The delay is only the backlog from the last outage.
            return
        was_unavailable, self.is_unavailable, self._missed_at = self.is_unavailable, True, time.monotonic()
        if not (was_unavailable or self._closed.is_set()):
            logger.warning("%s Waiting for it.", error)

    def _notify_watchers(self) -> None:
        with self._watchers_lock:
            watchers = list(self._watchers)
        for wakeup in watchers:
            wakeup.set()

    def _mark_gone(self, why: str) -> StoreClosed:
        """Refuse every later request. Otherwise work would go on, with effects that no log records."""
        self._why_gone = self._why_gone or why
        self._closed.set()
        self._notify_watchers()
        return self._closed_error()

    def _closed_error(self) -> StoreClosed:
        if self._why_gone:
            return StoreClosed(
                f"The store {self.location} is no longer the one that this process opened: {self._why_gone}. "
                "No more work is started. Check the store, then start the process again."
            )
        return StoreClosed(f"The store {self.location} has been closed.")

    def _stored_format(self, connection: Connection) -> int:
        """Raises BadInput if this process cannot use a store in that format."""
        found = str(connection.exec_driver_sql(f"SELECT version_num FROM {migrations.VERSION_TABLE}").scalar())
        if not found.isdecimal() or int(found) > migrations.FORMAT:
            raise BadInput(
                f"The store {self.location} is in format {found}, from a newer Enactor; "
                f"this one reads up to format {migrations.FORMAT}. Upgrade Enactor."
            )
        self.format = int(found) if self.is_read_only else migrations.FORMAT
        return int(found)


def wait_until(condition: Callable[[], bool], timeout_seconds: float) -> bool:
    """Poll until the condition holds. Returns False if the time runs out first."""
    deadline = time.monotonic() + timeout_seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return holds
