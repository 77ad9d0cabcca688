"""What the store asks of a database, and what is the same for all: transactions, and waiting out trouble.

A database that is locked, restarting or out of reach is asked again until it answers. That is harmless unless the
connection broke while a commit was on its way, for then the write may or may not have been made. So where that can
happen, each write begins by putting its serial number in its writer's row of `writers`. The next attempt waits for
that row's lock, which settles the fate of the last. If the number is there, the write was made, and the caller gets
the answer that was computed then.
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

from enactor.engine.clock import now_ms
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

_SIGN = text(
    "INSERT INTO writers (id, serial, at_ms) VALUES (:id, :serial, :at_ms) ON CONFLICT (id) "
    "DO UPDATE SET serial = excluded.serial, at_ms = excluded.at_ms WHERE writers.serial <> excluded.serial"
)

logger = logging.getLogger("enactor")


class NoStore(BadInput):
    """Nothing has been stored there yet."""


class ConnectionLost(StoreBusy):
    """The database is restarting or out of reach. A commit that was under way may have been made."""


class Signature(NamedTuple):
    """Of a write that was committed."""

    writer: str
    serial: int
    at_ms: int


class Database(ABC):
    """Safe from any thread. Waiting is done between attempts, holding no connection and no lock."""

    path: Path | None = None

    poll_seconds = 0.05
    """How often to look for the changes that ring no bell."""

    may_lose_acknowledgements = False
    """Whether `_commit` can raise ConnectionLost. To simulate that, set this and wrap `_commit`."""

    def __init__(self, location: str, read_only: bool) -> None:
        self.location = location
        """Fit to be shown: it has no password."""
        self._read_only = read_only
        self._closed = threading.Event()
        self._why_gone: str | None = None
        self._bells: WeakSet[threading.Event] = WeakSet()
        self._bells_lock = threading.RLock()
        self._idle_writers: list[tuple[str, Iterator[int]]] = []
        self._last_signature: Signature | None = None
        self._has_swept = False
        self.is_unavailable = False
        """Whether someone has been waiting for it for a while."""
        self._missed_at = -math.inf

    @property
    def is_just_back(self) -> bool:
        return time.monotonic() - self._missed_at < SETTLING_SECONDS

    @property
    def is_gone(self) -> bool:
        """Whether it is known to have been deleted or replaced since it was opened. It never waits."""
        return self._why_gone is not None

    def read(self, action: Action[T]) -> T:
        """Run queries that each see what has been committed. They may be run again."""
        return self._patiently(action, lambda: True)

    def read_at_one_moment(self, action: Action[T]) -> T:
        """Run queries that all see the same."""

        def transact(connection: Connection) -> T:
            try:
                self._begin_reading(connection)
                return action(connection)
            finally:
                self._roll_back(connection)

        return self.read(transact)

    def write(self, action: Action[T], *, wait: bool = True, ring: bool = False) -> T:
        """Commit what `action` does, exactly once. It may be run again, so it must have no other effect.

        Unless told to `wait`, raise StoreBusy, with nothing written, where the answer would not come at once.
        With `ring`, the commit sets the bells of those who `watch`.
        """
        if self._read_only:
            raise Refused(f"The store {self.location} was opened read-only. Connect without read_only to change it.")
        if self.may_lose_acknowledgements:
            with self._signature() as sign:
                answer = self._transact(action, wait, ring, sign)
        else:
            answer = self._transact(action, wait, ring)
        if ring:
            self._ring()
        return answer

    def watch(self, bell: threading.Event) -> None:
        with self._bells_lock:
            self._bells.add(bell)

    def now_ms(self) -> int:
        """The time by the clock that all users of this database share. It never waits."""
        return now_ms()

    def close(self) -> None:
        """Those who are waiting for it get StoreClosed."""
        self._closed.set()
        self._disconnect()
        self._ring()

    @abstractmethod
    def shrink(self) -> None:
        """Make use of the room that deleted rows have left."""

    @abstractmethod
    def wipe(self) -> str | None:
        """Rid its files of what has been overwritten. If it cannot, say where that still is, why, and what to do."""

    @abstractmethod
    def _attempt(self, action: Action[T], wait: bool) -> T:
        """Lend `action` a connection. Raises StoreBusy for trouble that will pass, and otherwise StoreError."""

    @abstractmethod
    def _begin_reading(self, connection: Connection) -> None: ...

    @abstractmethod
    def _begin_writing(self, connection: Connection) -> None: ...

    @abstractmethod
    def _commit(self, connection: Connection, ring: bool) -> None: ...

    @abstractmethod
    def _roll_back(self, connection: Connection) -> None:
        """Does nothing outside a transaction."""

    @abstractmethod
    def _disconnect(self) -> None: ...

    def _transact(self, action: Action[T], wait: bool, ring: bool, sign: Action[bool] | None = None) -> T:
        answers: list[T] = []

        def transact(connection: Connection) -> T:
            try:
                self._begin_writing(connection)
                if sign is None or sign(connection):
                    answers.append(action(connection))
                    self._commit(connection, ring)
                return answers[-1]
            finally:
                self._roll_back(connection)

        # Once a commit has been sent, only we can find out what became of it.
        return self._patiently(transact, lambda: wait or bool(answers))

    @contextmanager
    def _signature(self) -> Iterator[Action[bool]]:
        """Gives the function that signs one write, and says False if that has been committed already."""
        try:
            name, serials = self._idle_writers.pop()
        except IndexError:
            name, serials = secrets.token_hex(12), itertools.count()
        writer, serial = f"{name} {os.getpid()}", next(serials)  # A forked process inherits the names.
        began_ms = self.now_ms()

        def sign(connection: Connection) -> bool:
            if not self._has_swept:
                self._has_swept = True
                connection.execute(delete(writers).where(writers.c.at_ms < self.now_ms() - WRITERS_KEPT_MS))
            return bool(connection.execute(_SIGN, {"id": writer, "serial": serial, "at_ms": self.now_ms()}).rowcount)

        try:
            yield sign
            self._last_signature = Signature(writer, serial, began_ms)
        finally:
            self._idle_writers.append((name, serials))

    def _patiently(self, action: Action[T], waits: Callable[[], bool]) -> T:
        pause_seconds, since = 0.0005, time.monotonic()
        while not self._closed.is_set():
            try:
                answer = self._attempt(action, waits())
            except StoreBusy as trouble:
                if not waits():
                    raise
                if time.monotonic() - since >= QUIET_SECONDS:
                    self._complain(trouble)
                longest_seconds = 1.0 if isinstance(trouble, ConnectionLost) else 0.02
            else:
                if self.is_unavailable and time.monotonic() - since >= QUIET_SECONDS:
                    self.is_unavailable = False
                    logger.info("The store %s is back.", self.location)
                return answer
            self._closed.wait(pause_seconds * random.uniform(0.5, 1.5))
            pause_seconds = min(pause_seconds * 1.5, longest_seconds)
        raise self._closed_error()

    def _complain(self, trouble: StoreBusy) -> None:
        """Once for an outage, however many threads are waiting."""
        if self.is_just_back and not self.is_unavailable:  # All who waited for a lock are now taking turns at it.
            return
        was_unavailable, self.is_unavailable, self._missed_at = self.is_unavailable, True, time.monotonic()
        if not (was_unavailable or self._closed.is_set()):
            logger.warning("%s Waiting for it.", trouble)

    def _ring(self) -> None:
        with self._bells_lock:
            bells = list(self._bells)
        for bell in bells:
            bell.set()

    def _gone(self, why: str) -> StoreClosed:
        """Refuse everything from now on. To go on would be to have effects that nothing records."""
        self._why_gone = self._why_gone or why
        self._closed.set()
        self._ring()
        return self._closed_error()

    def _closed_error(self) -> StoreClosed:
        if self._why_gone:
            return StoreClosed(
                f"The store {self.location} is no longer the one that this process opened: {self._why_gone}. "
                "No more work is started. Check the store, then start the process again."
            )
        return StoreClosed(f"The store {self.location} has been closed.")

    def _stored_format(self, connection: Connection) -> int:
        found = str(connection.exec_driver_sql(f"SELECT version_num FROM {migrations.VERSION_TABLE}").scalar())
        if not found.isdecimal() or int(found) > migrations.FORMAT:
            raise BadInput(
                f"The store {self.location} is in format {found}, from a newer Enactor; "
                f"this one reads up to format {migrations.FORMAT}. Upgrade Enactor."
            )
        return int(found)

    def _require_current(self, version: int) -> None:
        if version < migrations.FORMAT:
            raise BadInput(
                f"The store {self.location} is in the older format {version}, and reading does not upgrade it. "
                "Open it for writing once, as `enactor resume` or connect() does."
            )
