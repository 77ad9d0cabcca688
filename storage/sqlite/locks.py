"""Keeping SQLite's claim on a store when other code in this process opens its files.

POSIX drops all of a process's locks on a file when any descriptor of it is closed, so a tool that copies or
searches the store's folder would make SQLite's connection invisible. The next process to close the store would
then delete the write-ahead log from under it. Linux and macOS have locks that belong to one descriptor and survive
this. We hold those on the two ranges by which SQLite sees that a store is in use. Windows has only such locks.
"""

import contextlib
import os
import struct
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

_RANGES = {"": (0x40000002, 510), "-shm": (128, 1)} if sys.platform in ("linux", "darwin") else {}
"""By file suffix: SQLite's shared lock on the database, and its "dead man's switch" on the index."""

_F_OFD_SETLK_ON_MACOS = 90


@dataclass
class _Held:
    descriptors: dict[str, int]
    connections: int = 0


_held: dict[tuple[int, ...], _Held] = {}
_lock = threading.RLock()


class Hold:
    """Backs up an open connection's locks."""

    def __init__(self, path: Path) -> None:
        files = [file.stat() for suffix in _RANGES if (file := Path(f"{path}{suffix}")).exists()]
        self._key = (os.getpid(), *(number for each in files for number in (each.st_dev, each.st_ino)))
        with _lock:
            if self._key not in _held:
                held = _held[self._key] = _Held({})
                for suffix, (start, length) in _RANGES.items():
                    with contextlib.suppress(OSError):  # Not every file system has such locks.
                        held.descriptors[suffix] = os.open(f"{path}{suffix}", os.O_RDONLY)
                        _set(held.descriptors[suffix], start, length, locked=True)
            _held[self._key].connections += 1
            self.descriptors = _held[self._key].descriptors

    def let_go(self, close: Callable[[], None], *, tidy: bool) -> None:
        """With `tidy`, the last connection to close copies the log into the file and deletes it, as usual."""
        with _lock:
            _held[self._key].connections -= 1
            # A forked child shares the descriptors, and must not unlock them for its parent.
            is_last = not _held[self._key].connections and os.getpid() == self._key[0]
            descriptors = list(_held.pop(self._key).descriptors.values()) if is_last else []
            for descriptor in descriptors if tidy else ():
                with contextlib.suppress(OSError):
                    _set(descriptor, 0, 0, locked=False)
            close()
            for descriptor in descriptors:  # Closed last, since that drops SQLite's own locks.
                os.close(descriptor)


def _set(descriptor: int, start: int, length: int, *, locked: bool) -> None:
    import fcntl

    kind = fcntl.F_RDLCK if locked else fcntl.F_UNLCK
    if sys.platform == "linux":
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0))
    else:
        fcntl.fcntl(descriptor, _F_OFD_SETLK_ON_MACOS, struct.pack("qqihh", start, length, 0, kind, os.SEEK_SET))
