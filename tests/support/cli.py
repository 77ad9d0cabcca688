"""Ways to use the `enactor` command in a test: in this process, as a subprocess, or at a terminal."""

import fcntl
import io
import json
import os
import pty
import re
import select
import shlex
import signal
import subprocess
import sys
import termios
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from enactor.cli.program import invoke

T = TypeVar("T")

PROGRAM = (sys.executable, "-m", "enactor")
PATIENCE_SECONDS = 60
"""Only so that a hang fails. Nothing asserts on time."""

_UNSEEN = re.compile(r"\x1b\[([0-9;]*m|\?\d+[hl]|\d q)")
"""Colours, modes and the cursor's shape."""
_MOVE = re.compile(r"(\x1b\[\d*[ABCD]|\x1b\[[JK]|[\r\n\x08])")


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    def __post_init__(self) -> None:
        assert "Traceback" not in self.out + self.err, self.err
        assert "Something unexpected" not in self.err, self.err

    @property
    def json(self) -> Any:
        """Fails unless stdout is exactly one document."""
        return json.loads(self.out)

    def advised(self, command: str) -> list[str]:
        """The arguments of the first such command that it told the user to run."""
        found = re.search(rf"enactor ({command} .*)", self.out + self.err)
        assert found, self
        return shlex.split(found[1])


def enactor(*arguments: str) -> Result:
    """Run a command in this process, which saves starting Python."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = invoke(arguments)
    return Result(code, out.getvalue(), err.getvalue())


def eventually(probe: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


class Process(subprocess.Popen[str]):
    """The command as a real process. Leaving its `with` block kills it, if it is still there."""

    def __init__(self, *arguments: str, prepare: Callable[[], object] = lambda: None, **streams: Any) -> None:
        def in_child() -> None:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # A test runner in the background has it ignored.
            prepare()

        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        super().__init__([*PROGRAM, *arguments], text=True, start_new_session=True, preexec_fn=in_child, **streams)

    def result(self) -> Result:
        out, err = self.communicate(timeout=PATIENCE_SECONDS)
        return Result(self.returncode, out or "", err or "")

    def __exit__(self, *exception: Any) -> None:
        self.kill()
        super().__exit__(*exception)


def spawned(*arguments: str, **options: Any) -> Result:
    with Process(*arguments, **options) as process:
        return process.result()


class Terminal:
    """The command at a pseudo-terminal of its own. `raw` is every byte that it has been sent."""

    def __init__(self, *arguments: str) -> None:
        self.raw, self._seen = b"", 0
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (24, 100))
        self._stack = ExitStack()
        self._stack.callback(os.close, self._master)
        try:
            self.process = self._stack.enter_context(
                Process(*arguments, prepare=_take_terminal, stdin=slave, stdout=slave, stderr=slave)
            )
        finally:
            os.close(slave)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def text(self) -> str:
        """What a person would read."""
        return _rendered(self.raw.decode(errors="replace"))

    def shows(self, text: str) -> None:
        """Wait until this is on the screen. Unlike `expect`, it suits what is later redrawn, such as a hint."""
        while text not in self.text:
            assert self._read(), f"{text!r} never appeared in:\n{self.text}"

    def expect(self, text: str) -> None:
        """Wait for this to appear, after whatever was last expected."""
        while (index := self.text.find(text, self._seen)) < 0:
            assert self._read(), f"{text!r} never appeared in:\n{self.text}"
        self._seen = index + len(text)

    def type(self, keys: str) -> None:
        os.write(self._master, keys.encode())

    def answer(self, prompt: str, line: str) -> None:
        self.expect(prompt)
        self.type(f"{line}\n")

    def say(self, line: str) -> None:
        """Type a message, and wait until it has been taken."""
        self.type(f"{line}\n")
        self.expect(f"you> {line}\n")

    def until_idle(self) -> None:
        while not self.text.endswith("\n\nyou> "):
            assert self._read(), f"It never came to rest in:\n{self.text}"

    def result(self) -> Result:
        while self._read():
            pass

        return Result(self.process.wait(PATIENCE_SECONDS), self.text, "")

    def _read(self) -> bool:
        data = b""
        if select.select([self._master], [], [], PATIENCE_SECONDS)[0]:
            with suppress(OSError):  # Linux gives EIO once the other end is closed.
                data = os.read(self._master, 65536)
        self.raw += data
        return bool(data)


def _rendered(output: str) -> str:
    """Play the line editor's cursor movements on an endless screen. Any other control sequence is left to be seen."""
    rows, row, column = [""], 0, 0
    for piece in _MOVE.split(_UNSEEN.sub("", output)):
        if not _MOVE.fullmatch(piece):
            rows[row] = rows[row][:column].ljust(column) + piece + rows[row][column + len(piece) :]
            column += len(piece)
            continue
        move, count = piece[-1], int(piece[2:-1] or 1)
        if move in "JK":
            rows[row : None if move == "J" else row + 1] = [rows[row][:column]]
        row += count * ((move in "B\n") - (move == "A"))
        column = 0 if move == "\r" else max(column + count * ((move == "C") - (move in "D\x08")), 0)
        rows += [""] * (row + 1 - len(rows))
    while len(rows) > row + 1 and not rows[-1].strip():
        rows.pop()
    return "\n".join(rows)


def _take_terminal() -> None:
    """Make stdin the controlling terminal, so that a typed Ctrl-C is a signal."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
