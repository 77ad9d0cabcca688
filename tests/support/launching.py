"""Two ways to start a Python program as a process of its own, in its own session.

`fresh` starts an interpreter. `forked` has one that has done the imports already fork itself, which saves most of a
second each time. From there on it is an ordinary program, with its own streams, signals and way out. The fixture
`launcher` runs a test in both ways, and only `make test-thorough` pays for the first.
"""

import atexit
import gc
import os
import pickle
import runpy
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

Prepare = Callable[[], object] | None
"""Called in the new process before the program. It has to survive pickling."""

_IMPORTS = (
    "anyio._backends._asyncio",
    "docstring_parser",
    "enactor.cli.interactive.conversation",
    "enactor.cli.program",
    "enactor.drivers.terminal.editor",
    "enactor.drivers.models.providers.registry",
    "enactor.drivers.models.http.transport",
    "enactor.web.app",
    "enactor.web.server",
    "enactor.workers.worker",
    "httpcore",
    "jsonschema",
    "psutil",
    "sqlalchemy.dialects.sqlite",
)


def fresh(arguments: Sequence[str], streams: Sequence[int], prepare: Prepare) -> subprocess.Popen[bytes]:
    """`arguments` are those of `python`, and `streams` the descriptors of its stdin, stdout and stderr."""
    stdin, stdout, stderr = streams
    _heed_ctrl_c()
    return subprocess.Popen(
        [sys.executable, *arguments],
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
        preexec_fn=prepare,
    )


def forked(arguments: Sequence[str], streams: Sequence[int], prepare: Prepare) -> "_Fork":
    ours, theirs = socket.socketpair()
    with theirs:
        socket.send_fds(_parent(), [b"."], [theirs.fileno(), *streams])
    ours.sendall(pickle.dumps((arguments, Path.cwd(), dict(os.environ), prepare)))
    return _Fork(ours)


class _Fork:
    """As much of a `Popen` as the tests use. Its line gives its pid, and later its exit code."""

    def __init__(self, line: socket.socket) -> None:
        self._line, self._code = line, None
        self.pid = self._number()

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout: float | None = None) -> int:
        if self._code is None:
            if not select.select([self._line], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            with self._line:
                self._code = self._number()
        return self._code

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _number(self) -> int:
        return int(self._line.recv(12, socket.MSG_WAITALL))


def _heed_ctrl_c() -> None:
    """A test runner in the background has it ignored, and a new process would inherit that."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@cache
def _parent() -> socket.socket:
    """The line to the process that forks, which ends when the line is closed."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)
    atexit.register(process.wait, 10)
    atexit.register(ours.close)
    return ours


def _serve() -> Sequence[str]:
    """Returns only in a new process, with the arguments that it is to run."""
    for name in _IMPORTS:
        import_module(name)
    gc.freeze()
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if not os.fork():
                return _become(socket.socket(fileno=descriptors[0]), descriptors[1:])
            for each in descriptors:
                os.close(each)
            _reap()
    _reap()
    os._exit(0)


def _reap() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _become(line: socket.socket, streams: Sequence[int]) -> Sequence[str]:
    """Forks again, since only a process's parent can learn how it ended."""
    with line.makefile("rb") as request:
        arguments, folder, environment, prepare = pickle.load(request)
    pid = os.fork()
    for number, stream in enumerate(streams):
        if not pid:
            os.dup2(stream, number)
        os.close(stream)
    if pid:
        try:
            line.sendall(b"%12d" % pid)
            line.sendall(b"%12d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        finally:
            os._exit(0)
    line.close()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    _reopen_streams()
    os.setsid()
    _heed_ctrl_c()
    if prepare:
        prepare()
    return arguments


def _reopen_streams() -> None:
    """As Python does when it starts."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = os.fdopen(
            number,
            "w" if number else "r",
            buffering=1 if name == "stderr" else -1,
            encoding=os.environ.get("PYTHONIOENCODING"),
            errors=getattr(sys, name).errors,
            closefd=False,
        )
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _run(first: str, *rest: str) -> None:
    sys.path.insert(0, str(Path.cwd()))
    if first == "-m":
        sys.argv = [*rest]
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = [first, *rest]
        runpy.run_path(first, run_name="__main__")


def _leave() -> None:
    """The last of the exit handlers. Python would next take every module apart, and copy each shared page to do so."""
    if isinstance(_exit_code, int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(_exit_code)


if __name__ == "__main__":
    _exit_code = None
    atexit.register(_leave)
    try:
        _run(*_serve())
    except SystemExit as leaving:
        _exit_code = leaving.code
        raise
