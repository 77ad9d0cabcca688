"""Hearing of other processes' writes, by LISTEN and NOTIFY."""

import contextlib
import threading
from collections.abc import Callable

import psycopg

from enactor.storage.postgres.sessions import Session

CHANNEL = "enactor"
RETRY_SECONDS = 0.5


def listen(connect: Callable[[], Session], ring: Callable[[], None], closed: threading.Event) -> None:
    """Until `closed`, on a session of its own. Others report an outage: here it only means listening again."""
    while not closed.is_set():
        with contextlib.suppress(psycopg.Error), contextlib.closing(connect()) as session:
            if session.is_pooled:  # The server's session would go on listening, for whoever had it next.
                return
            session.execute(f"LISTEN {CHANNEL}")
            ring()  # For whatever was missed while nobody listened.
            for _ in session.notifies():
                ring()
        closed.wait(RETRY_SECONDS)
