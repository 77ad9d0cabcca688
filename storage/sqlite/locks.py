"""Keeping SQLite's claim on a store when other code in this process opens its files.

POSIX drops all of a process's locks on a file when any descriptor of it is closed, so a tool that copies or
searches the store's folder would make SQLite's connection invisible. The next process to close the store would
then delete the write-ahead log from under it, and with it every later commit. Linux has locks that belong to one
descriptor and survive this. We hold those on the two ranges by which SQLite sees that a store is in use.
"""

import contextlib
import os
import struct
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

_RANGES = {"": (0x40000002, 510), "-shm": (128, 1)}
"""By file suffix: SQLite's shared lock on the database, and its "dead man's switch" on the index."""


@dataclass
class _Held:
    descriptors: list[int]
    connections: int = 0


_held: dict[tuple[int, int, int], _Held] = {}
_lock = threading.RLock()


def hold(path: Path, close: Callable[[], None]) -> Callable[[], None]:
    """Back up an open connection's locks. Gives the function that lets go of them and calls `close`."""
    if sys.platform != "linux":
        return close
    status = path.stat()
    key = os.getpid(), status.st_dev, status.st_ino
    with _lock:
        if key not in _held:
            held = _held[key] = _Held([])
            for suffix, (start, length) in _RANGES.items():
                with contextlib.suppress(OSError):  # Not every file system has such locks.
                    held.descriptors.append(os.open(f"{path}{suffix}", os.O_RDONLY))
                    _set(held.descriptors[-1], start, length, locked=True)
        _held[key].connections += 1

    def let_go() -> None:
        with _lock:
            _held[key].connections -= 1
            # A forked child shares the descriptors, and must not unlock them for its parent.
            descriptors = [] if _held[key].connections or os.getpid() != key[0] else _held.pop(key).descriptors
            for descriptor in descriptors:  # Unlocked first, so that SQLite can tidy up if it is the last.
                with contextlib.suppress(OSError):
                    _set(descriptor, 0, 0, locked=False)
            close()
            for descriptor in descriptors:  # Closed last, since that drops SQLite's own locks.
                os.close(descriptor)

    return let_go


def _set(descriptor: int, start: int, length: int, *, locked: bool) -> None:
    if sys.platform == "linux":
        import fcntl

        kind = fcntl.F_RDLCK if locked else fcntl.F_UNLCK
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0))
