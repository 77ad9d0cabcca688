"""Noticing that the files which a connection has open are no longer those at the store's path.

SQLite would go on committing to a file that has been deleted, and nobody could read what it wrote.
"""

import os
import sys
from pathlib import Path

SUFFIXES = ("", "-wal", "-shm")

_COMPARED_BYTES = 64 * 1024
"""Enough for the root page of every table."""


class Identity:
    def __init__(self, path: Path, descriptors: dict[str, int]) -> None:
        """`descriptors` are open on the files, by suffix. Without them, a copy over the file is not noticed."""
        self._path, self._descriptors = path, descriptors
        self._inodes = {name: inode for suffix in SUFFIXES if (inode := _inode(name := f"{path}{suffix}"))}
        self._file, self._log = str(path), f"{path}-wal"
        self.log_bytes = 0
        """The size of the write-ahead log, as the last `change` found it."""
        self._seen: tuple[int, bytes] = (0, b"")
        self._content: bytes | None = None
        self._commits = 0
        self.change()  # This notes the state that later calls compare with.

    def change(self) -> str | None:
        """What has happened to the files, if anything."""
        modified_ns = 0
        for name, inode in self._inodes.items():
            if not (found := _stat(name)) or found.st_ino != inode:
                return f"{Path(name).name} was {'replaced' if found else 'deleted or moved'}"
            if name == self._log:
                self.log_bytes = found.st_size
            elif name == self._file:
                modified_ns = found.st_mtime_ns
        return f"{self._path.name} was overwritten" if self._is_overwritten(modified_ns) else None

    @property
    def has_lost_a_file(self) -> bool:
        """Whether one is gone, and no other connection can have begun a log of its own."""
        changed = {name: found for name, inode in self._inodes.items() if (found := _inode(name)) != inode}
        return bool(changed) and not any(found for name, found in changed.items() if name != self._file)

    def _is_overwritten(self, modified_ns: int) -> bool:
        """The log's index counts commits, and records each checkpoint. Nothing else may change the file."""
        if sys.platform == "win32" or len(self._descriptors) < 2:
            return False
        file, (_, before) = self._descriptors[""], self._seen
        index = self._index()
        if index[:48] == index[48:96]:  # Its header is kept twice, and the two differ while it is being written.
            if (commits := int.from_bytes(index[8:12], sys.byteorder)) < self._commits:
                return True
            self._commits = commits
        seen = modified_ns, _checkpoints(index)
        if seen == self._seen:
            return False
        content, checkpoints = os.pread(file, _COMPARED_BYTES, 0), seen[1]
        is_stable = checkpoints == _checkpoints(self._index()) and checkpoints[8:12] == checkpoints[12:]
        if is_stable and checkpoints == before and self._content not in (None, content):
            return True
        self._seen, self._content = seen, content if is_stable else None
        return False

    def _index(self) -> bytes:
        """The start of the `-shm` file, as laid out in sqlite.org/walformat.html."""
        if sys.platform == "win32":
            raise NotImplementedError
        return os.pread(self._descriptors["-shm"], 132, 0)


def _checkpoints(index: bytes) -> bytes:
    """The log's salt, how far checkpoints have got, and how far they have set out to get."""
    return index[32:40] + index[96:100] + index[128:132]


def _inode(name: str) -> int | None:
    return found.st_ino if (found := _stat(name)) else None


def _stat(name: str) -> os.stat_result | None:
    try:
        return os.stat(name)  # noqa: PTH116  (Path costs more than the call, and this is in every commit.)
    except (FileNotFoundError, NotADirectoryError):
        return None
