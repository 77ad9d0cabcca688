"""Opening a session on the server, and how it is set up."""

import contextlib
import os
import re
import socket
from collections.abc import Iterable
from typing import Any

import psycopg
from psycopg.abc import Buffer, Params, Query
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict

from enactor.storage.database import Durability
from enactor.storage.postgres.urls import Url, malformed

SCHEMA = "enactor"

SILENCE_SECONDS = 15
"""Each end gives up on a peer that has acknowledged nothing for this long."""

Session = psycopg.Connection[Any]

_DEFAULTS: dict[str, str | int] = {
    "fallback_application_name": "enactor",
    "keepalives_idle": SILENCE_SECONDS // 3,
    "keepalives_interval": SILENCE_SECONDS // 3,
    "keepalives_count": 2,
    "tcp_user_timeout": SILENCE_SECONDS * 1000,
}
_SYNCHRONOUS_COMMIT = {
    # A server that waits for a standby too goes on doing so.
    "full": "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
    "normal": "SET synchronous_commit = off",
}


class Sessions:
    def __init__(self, url: Url, durability: Durability, read_only: bool, lease_seconds: float) -> None:
        self._url = url
        settings: dict[str, str | int] = {
            "search_path": SCHEMA,
            # Leases are renewed with three quarters to go, so one that waits behind a stalled process is not lost.
            "idle_in_transaction_session_timeout": min(max(round(lease_seconds * 500), 1000), 2**31 - 1),
            # Sooner than the server looks for a deadlock. We try again, having let go of our own locks.
            "lock_timeout": 500,
            "statement_timeout": 0,
            "jit": "off",
            "tcp_keepalives_idle": _DEFAULTS["keepalives_idle"],
            "tcp_keepalives_interval": _DEFAULTS["keepalives_interval"],
            "tcp_keepalives_count": _DEFAULTS["keepalives_count"],
            "tcp_user_timeout": _DEFAULTS["tcp_user_timeout"],
            **({"default_transaction_read_only": "on"} if read_only else {}),
        }
        statements = [f"SET {name} = {value}" for name, value in settings.items()]
        self._setup = "; ".join([*statements, _SYNCHRONOUS_COMMIT[durability]])
        defaults = _DEFAULTS if "PGCONNECT_TIMEOUT" in os.environ else {**_DEFAULTS, "connect_timeout": 5}
        given = _option_names(url)
        self._defaults: dict[str, Any] = {name: value for name, value in defaults.items() if name not in given}

    def open(self) -> Session:
        """Raises psycopg.Error."""
        try:
            session = psycopg.connect(
                self._url.reveal(), autocommit=True, cursor_factory=_Cursor, client_encoding="utf8", **self._defaults
            )
        except psycopg.Error as error:
            # A new one, since psycopg's keeps the password in its `pgconn` and in its frames.
            failure = psycopg.OperationalError(str(error))
        else:
            return self._set_up(session)
        raise failure

    def _set_up(self, session: Session) -> Session:
        session.adapters.register_dumper(str, _TextDumper)
        session.adapters.register_loader("text", _TextLoader)
        try:
            session.execute(self._setup.encode())
        except BaseException:
            session.close()
            raise
        return session


def cut(session: Session) -> None:
    """Break a session that another thread may be waiting on. That thread is left to close it."""
    with (
        contextlib.suppress(OSError, psycopg.Error),
        socket.fromfd(session.fileno(), socket.AF_INET, socket.SOCK_STREAM) as twin,
    ):
        twin.shutdown(socket.SHUT_RDWR)


def _option_names(url: Url) -> set[str]:
    with contextlib.suppress(psycopg.Error, ValueError):  # These may quote the password.
        return set(conninfo_to_dict(url.reveal()))
    raise malformed()


class _Cursor(psycopg.ClientCursor[Any]):
    """Sends each request as one message.

    The server times a client out only between requests. One that stalled half-way through a request of several
    messages, such as a prepared statement or a pipeline, would keep its locks for ever.
    """

    def executemany(self, query: Query, params_seq: Iterable[Params], *, returning: bool = False) -> None:
        self.execute(";".join(self.mogrify(query, each) for each in params_seq).encode())


_ESCAPE = "\uffff"
_UNSTORABLE = re.compile(f"[\0\ud800-\udfff{_ESCAPE}]")
_ESCAPED = re.compile(f"{_ESCAPE}([0-9a-f]{{4}})")


class _TextDumper(Dumper):
    """PostgreSQL's text holds no NUL or surrogate. Each is kept as U+FFFF, a noncharacter, and four hex digits."""

    def dump(self, obj: str) -> bytes:
        if "\0" in obj or not obj.isascii():
            obj = _UNSTORABLE.sub(lambda found: f"{_ESCAPE}{ord(found[0]):04x}", obj)
        return obj.encode()


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text) if _ESCAPE in text else text
