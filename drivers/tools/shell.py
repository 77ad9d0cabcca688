"""The run_bash tool. It is not a sandbox: a command can do whatever this process's user can."""

import asyncio
import contextlib
import os
import signal
import subprocess
from pathlib import Path

from enactor.drivers.tools.results import MAX_CHARACTERS
from enactor.drivers.tools.tool import Tool, tool
from enactor.engine.runtime.threads import in_thread

SECRET_VARIABLES = frozenset({"ANTHROPIC_AUTH_TOKEN", "ENACTOR_DB", "ENACTOR_TOKEN", "PGPASSWORD"})
SECRET_SUFFIX = "_API_KEY"

HEAD_BYTES = 30_000
TAIL_BYTES = MAX_CHARACTERS - HEAD_BYTES - 400
"""The end is kept too, since that is where a build or a test run gives its verdict."""

DRAIN_SECONDS = 0.5
"""How long output may go on after the shell has exited."""


def shell_tool(root: Path) -> Tool:
    @tool(risky=True, preview=lambda command: command)
    async def run_bash(command: str) -> str:
        """Run a command in a new bash shell, in the workspace. Gives output and errors, and the exit code.

        It is not sandboxed, and it has no terminal and no input. Redirect the output of a background job.

        Args:
            command: What to run. Nothing carries over to the next call, not even `cd`.
        """
        return await _run(command, root)

    return run_bash


class _Transcript(asyncio.Protocol):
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

    def __str__(self) -> str:
        mark = f"\n[Cut here: {self._dropped:,} bytes are left out.]\n".encode() if self._dropped else b""
        return (self._kept[:HEAD_BYTES] + mark + self._kept[HEAD_BYTES:]).decode(errors="replace")


async def _run(command: str, folder: Path) -> str:
    # Not asyncio's subprocess, whose wait() lasts until every background child has closed the pipe.
    shell = subprocess.Popen(
        ["bash", "-c", "--", command],
        cwd=folder,
        env=_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    exited, transcript = asyncio.create_task(in_thread(shell.wait)), _Transcript()
    try:
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: transcript, shell.stdout)
        with contextlib.closing(pipe):
            code = await asyncio.shield(exited)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(DRAIN_SECONDS):
                    await transcript.closed.wait()
            return _report(str(transcript), code, lingering=not transcript.closed.is_set())
    except BaseException:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(shell.pid, signal.SIGKILL)
        await exited  # A task that is done must really have stopped.
        raise


def _environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in SECRET_VARIABLES and not name.endswith(SECRET_SUFFIX)
    }


def _report(output: str, code: int, *, lingering: bool) -> str:
    rows = [output.removesuffix("\n")] if output else []
    if lingering:
        rows.append("[A background job is still running. Unless redirected, its next output will fail.]")
    rows.append(f"[exit code {code}]" if code >= 0 else f"[exit code {128 - code}: killed by signal {-code}]")
    return "\n".join(rows)
