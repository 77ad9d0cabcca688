"""Opening a store's file only to read it.

SQLite reads a WAL database through two side files, which it makes if they are missing. Which way of opening
is safe therefore depends on what is there:

    the side files exist          `mode=ro`. A writer is at work or has crashed, and its log is read as it is.
    they do not, and we may write `mode=rw`, with queries only. `mode=ro` would make them and leave them behind.
    they do not, and we may not   `immutable`. We could not make them, or would make ones that lock the owner out.

The last takes no locks and ignores a writer who comes later, so such a view is checked after every read.
"""

import os
from pathlib import Path


class ReadOnlyView:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp = has_log, _ = self._look()
        may_write = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
        self.is_immutable = not (has_log or may_write)
        mode = "mode=ro" if has_log else "mode=rw" if may_write else "mode=ro&immutable=1"
        self.uri = f"{path.as_uri()}?{mode}"

    @property
    def is_current(self) -> bool:
        """Whether nobody has written since it was opened."""
        return self._look() == self._stamp

    def _look(self) -> tuple[bool, tuple[int, int]]:
        has_log, status = Path(f"{self._path}-wal").exists(), self._path.stat()
        return has_log, (status.st_mtime_ns, status.st_size)
