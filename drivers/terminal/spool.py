"""Buffers output while a line editor is drawing on the terminal, so that the editor can write it above its prompt."""

import io
import threading
from collections import deque
from typing import TextIO


class Spool(io.TextIOBase):
    """Stands in for a terminal's stream. Any thread may write: whole lines go to `lines`, and the rest is `tail`."""

    def __init__(self, terminal: TextIO, lines: deque[str]) -> None:
        self._terminal, self._lines, self._lock = terminal, lines, threading.Lock()
        self.tail = ""

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._terminal.encoding

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._terminal.fileno()

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        with self._lock:
            whole, newline, self.tail = (self.tail + text).rpartition("\n")
            if newline:
                self._lines.append(whole + newline)
        return len(text)
