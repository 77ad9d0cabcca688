"""Noticing that the files which a connection has open are no longer those at the store's path.

SQLite would go on committing to a file that has been deleted, and nobody could read what it wrote.
"""

import os
from pathlib import Path

SUFFIXES = ("", "-wal", "-shm")

_COMPARED_BYTES = 64 * 1024
"""Enough for the root page of every table."""


class Identity:
    def __init__(self, path: Path, descriptors: dict[str, int]) -> None:
        """`descriptors` are open on the files, by suffix. Without them, a copy over the file is not noticed."""
        self._path, self._descriptors = path, descriptors
        self._inodes = {name: inode for suffix in SUFFIXES if (inode := _inode(name := f"{path}{suffix}"))}
        self._seen: tuple[int, bytes] = (0, b"")
        self._content: bytes | None = None
        self._is_overwritten()

    def change(self) -> str | None:
        """What has happened to the files, if anything."""
        for name, inode in self._inodes.items():
            if (found := _inode(name)) != inode:
                return f"{Path(name).name} was {'replaced' if found else 'deleted or moved'}"
        return f"{self._path.name} was overwritten" if self._is_overwritten() else None

    @property
    def has_lost_a_file(self) -> bool:
        """Whether one is gone, and no other connection can have begun a log of its own."""
        changed = {name: found for name, inode in self._inodes.items() if (found := _inode(name)) != inode}
        return bool(changed) and not any(found for name, found in changed.items() if name != str(self._path))

    def _is_overwritten(self) -> bool:
        """Only a checkpoint may change the file, and the index of the log records each one."""
        if len(self._descriptors) < 2:
            return False
        file, (_, before) = self._descriptors[""], self._seen
        seen = os.fstat(file).st_mtime_ns, self._checkpoints()
        if seen == self._seen:
            return False
        content, checkpoints = os.pread(file, _COMPARED_BYTES, 0), seen[1]
        is_at_rest = checkpoints == self._checkpoints() and checkpoints[8:12] == checkpoints[12:]
        if is_at_rest and checkpoints == before and self._content not in (None, content):
            return True
        self._seen, self._content = seen, content if is_at_rest else None
        return False

    def _checkpoints(self) -> bytes:
        """The log's salt, and how far checkpoints have got and have set out to get (sqlite.org/walformat.html)."""
        index = os.pread(self._descriptors["-shm"], 132, 0)
        return index[32:40] + index[96:100] + index[128:132]


def _inode(name: str) -> int | None:
    try:
        return os.stat(name).st_ino  # noqa: PTH116  (Path costs more than the call, and this is in every commit.)
    except (FileNotFoundError, NotADirectoryError):
        return None
