"""Reading lines from a terminal, without being stuck there when the answer is no longer needed."""

import os
import select
import termios
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

POLL_SECONDS = 0.05


class Keyboard:
    """It reads the descriptor itself: a buffered stream would hold typed-ahead lines where they cannot be dropped."""

    def __init__(self, stream: TextIO) -> None:
        self._descriptor, self._encoding = stream.fileno(), stream.encoding

    def discard(self) -> None:
        """Drop whatever has been typed so far, a half-typed line included."""
        with suppress(termios.error):  # The terminal has gone, which the next read reports.
            termios.tcflush(self._descriptor, termios.TCIFLUSH)

    def read_line(self, meanwhile: Callable[[], object]) -> str:
        """Wait for a line, and raise EOFError if none will come. `meanwhile` is called often, and may raise."""
        typed = b""
        while not typed.endswith(b"\n"):
            meanwhile()
            if select.select([self._descriptor], [], [], POLL_SECONDS)[0]:
                typed += self._read()
        return typed.decode(self._encoding, "replace").rstrip("\r\n")

    def _read(self) -> bytes:
        with suppress(OSError):  # A terminal that has hung up gives EIO.
            if data := os.read(self._descriptor, 4096):
                return data
        raise EOFError
