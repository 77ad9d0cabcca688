"""What an agent says in a turn, and what a store takes to hold it."""

import base64
import os
import sqlite3
from contextlib import closing
from pathlib import Path

CALL_BYTES, RESULT_BYTES = 200, 2000


def noise(size: int) -> str:
    """Text that neither repeats nor compresses much."""
    return base64.b64encode(os.urandom(size))[:size].decode()


def store_bytes(path: Path) -> int:
    with closing(sqlite3.connect(path)) as connection:
        busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    assert not busy, f"Part of {path} is still in its write-ahead log."
    return path.stat().st_size
