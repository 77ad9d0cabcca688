"""Using a connection from any thread or event loop.

A connection belongs to the loop that made it, and each run may have a loop of its own. So every connection
lives on one shared loop, in a background thread.
"""

import asyncio
import atexit
import concurrent.futures
import os
import threading
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from enactor.drivers.tools.mcp.connection import Connection
from enactor.drivers.tools.mcp.endpoints import Endpoint

T = TypeVar("T")

CLOSE_SECONDS = 15
"""Longer than the SDK takes to ask a process to exit, then to terminate it, and then to kill it."""


class Server:
    """Its connection is closed when it is garbage-collected, or at exit if that comes first."""

    def __init__(self, endpoint: Endpoint, connect_seconds: float) -> None:
        self.endpoint, self._connect_seconds = endpoint, connect_seconds
        self._connections: dict[_LoopThread, Connection] = {}
        """A forked child gets one of its own, and leaves its parent's alone."""

    def submit(self, use: Callable[[Connection], Coroutine[Any, Any, T]]) -> concurrent.futures.Future[T]:
        """Run `use` on the connection's loop. Cancelling the future cancels it."""
        if (thread := _loop_thread()) not in self._connections:
            connection = self._connections[thread] = Connection(self.endpoint, self._connect_seconds)
            thread.connections.add(connection)
            weakref.finalize(self, thread.close, connection).atexit = False
        return asyncio.run_coroutine_threadsafe(use(self._connections[thread]), thread.loop)

    def close(self) -> None:
        concurrent.futures.wait([self.submit(Connection.close)], CLOSE_SECONDS)


class _LoopThread:
    def __init__(self) -> None:
        self.connections: set[Connection] = set()
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, name="enactor-mcp", daemon=True).start()

    def close(self, connection: Connection) -> concurrent.futures.Future[None]:
        """It does not block, since the garbage collector may call it in any thread."""
        closing = asyncio.run_coroutine_threadsafe(connection.close(), self.loop)
        closing.add_done_callback(lambda _: self.connections.discard(connection))
        return closing


_threads: dict[int, _LoopThread] = {}
"""By process id, because a forked child does not inherit the thread."""
_lock = threading.Lock()


def _loop_thread() -> _LoopThread:
    with _lock:
        if os.getpid() not in _threads:
            _threads[os.getpid()] = _LoopThread()
        return _threads[os.getpid()]


@atexit.register
def _close_all() -> None:
    if thread := _threads.get(os.getpid()):
        concurrent.futures.wait([thread.close(each) for each in thread.connections.copy()], CLOSE_SECONDS)
