"""The run_bash tool. It is not a sandbox: a command can do whatever this process's user can."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from enactor.drivers.tools.builtin import watchdog
from enactor.drivers.tools.results import MAX_CHARACTERS
from enactor.drivers.tools.tool import Tool, ToolError, tool
from enactor.engine.errors import BadInput, InDoubt
from enactor.engine.runtime.threads import start_thread

HARMLESS_VARIABLES = (
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER", "VIRTUAL_ENV"),
    *("LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME"),
)

HEAD_BYTES = 30_000
TAIL_BYTES = MAX_CHARACTERS - HEAD_BYTES - 400
"""The end is kept too, since that is where a build or a test run prints its result."""

DRAIN_SECONDS = 0.5
"""How long output may go on after the shell has exited."""

KILLED_CHARACTERS = 9_000
"""How much of a killed command's output is kept. It must fit in the reason for a failure."""

_WRAPPER = 'echo $$ >&0 && exec bash -c -- "$1" </dev/null'
"""The shell tells the watchdog its own id before the command begins, so it is watched from the start."""


def shell_tool(root: Path, pass_env: Iterable[str]) -> Tool:
    names = [*HARMLESS_VARIABLES, *pass_env]
    if not all(isinstance(name, str) and name.isidentifier() for name in names):
        raise BadInput("Give only the names of the variables to pass to run_bash, such as GITHUB_TOKEN, and no values.")

    @tool(risky=True, preview=lambda command: command)
    async def run_bash(command: str) -> str:
        """Run a command in a new bash shell, in the workspace. Gives output and errors, and the exit code.

        It is not sandboxed, and it has no terminal and no input. Redirect the output of a background job.

        Args:
            command: What to run. Nothing carries over to the next call, not even `cd`.
        """
        return await _run(command, root, {name: os.environ[name] for name in names if name in os.environ})

    return run_bash


class _Output(asyncio.Protocol):
    """The beginning and the end of what comes through a pipe, however much lies between."""

    def __init__(self) -> None:
        self.closed = asyncio.Event()
        self._kept, self._dropped = bytearray(), 0

    def data_received(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - HEAD_BYTES - TAIL_BYTES) > 0:
            del self._kept[HEAD_BYTES : HEAD_BYTES + excess]
            self._dropped += excess

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    async def drain(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await self.closed.wait()

    def __str__(self) -> str:
        mark = f"\n[Cut here: {self._dropped:,} bytes are left out.]\n".encode() if self._dropped else b""
        return (self._kept[:HEAD_BYTES] + mark + self._kept[HEAD_BYTES:]).decode(errors="replace")


async def _run(command: str, folder: Path, environment: Mapping[str, str]) -> str:
    # Not asyncio's subprocess, whose wait() lasts until every background child has closed the pipe.
    with subprocess.Popen(
        [sys.executable, "-I", "-S", watchdog.__file__, str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,  # A signal to this process's group must not reach it.
    ) as watcher:
        try:
            shell = subprocess.Popen(
                ["/bin/sh", "-c", _WRAPPER, "sh", command],
                cwd=folder,
                env=environment,
                stdin=watcher.stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            return await _wait_for(shell)
        finally:
            watcher.kill()


async def _wait_for(shell: "subprocess.Popen[bytes]") -> str:
    exited, output = start_thread(shell.wait), _Output()
    with contextlib.ExitStack() as stack:
        try:
            pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: output, shell.stdout)
            stack.callback(pipe.close)
            code = await asyncio.shield(exited)
            await output.drain()
            return _report(str(output), code, lingering=not output.closed.is_set())
        except asyncio.CancelledError:
            if not watchdog.kill_session(shell.pid):
                raise InDoubt("A part of the command runs as another user, and could not be killed.") from None
        except BaseException:
            watchdog.kill_session(shell.pid)
            raise
        await exited  # A task that is done must really have stopped.
        await output.drain()
    text = str(output)
    shown = text if len(text) <= KILLED_CHARACTERS else f"[...]{text[-KILLED_CHARACTERS:]}"
    raise ToolError(f"The command was killed before it ended. Its output so far:\n{shown or '[None.]'}")


def _report(output: str, code: int, *, lingering: bool) -> str:
    rows = [output.removesuffix("\n")] if output else []
    if lingering:
        rows.append("[A background job is still running. Unless redirected, its next output will fail.]")
    rows.append(f"[exit code {code}]" if code >= 0 else f"[exit code {128 - code}: killed by signal {-code}]")
    return "\n".join(rows)
