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

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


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
        return _COLOUR.sub("", self.raw.decode(errors="replace")).replace("\r\n", "\n")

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


def _take_terminal() -> None:
    """Make stdin the controlling terminal, so that a typed Ctrl-C is a signal."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
