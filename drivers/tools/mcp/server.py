"""A server as seen from any thread or event loop.

A connection belongs to the loop that made it, and runs come and go on loops of their own. So every
connection lives on one loop, in a thread kept for them.
"""

import asyncio
import atexit
import concurrent.futures
import os
import threading
import weakref
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar

from mcp import Client, types

from enactor.drivers.tools.mcp.endpoints import Endpoint
from enactor.drivers.tools.mcp.link import Link

T = TypeVar("T")

CLOSE_SECONDS = 15
"""Longer than the SDK takes to ask a process to go, then to terminate it, and then to kill it."""


class Server:
    """Its connection is closed when it is collected, or at exit if that comes first."""

    def __init__(self, endpoint: Endpoint, connect_seconds: float) -> None:
        self.name, self.secrets = endpoint.name, endpoint.secrets
        self._endpoint, self._connect_seconds = endpoint, connect_seconds
        self._links: dict[_Home, Link] = {}

    def list_tools(self) -> list[types.Tool]:
        return _home().submit(self._link.list_tools()).result()

    async def reach(self) -> Client:
        return await asyncio.wrap_future(_home().submit(self._link.reach()))

    async def call(self, client: Client, name: str, arguments: Mapping[str, Any], key: str) -> types.CallToolResult:
        """Cancelling this tells the server to stop."""
        return await asyncio.wrap_future(_home().submit(self._link.call(client, name, arguments, key)))

    def close(self) -> None:
        concurrent.futures.wait([_home().close(self._link)], CLOSE_SECONDS)

    @property
    def _link(self) -> Link:
        """A forked child gets one of its own, and leaves its parent's alone."""
        if (home := _home()) not in self._links:
            link = self._links[home] = Link(self._endpoint, self._connect_seconds)
            home.links.add(link)
            weakref.finalize(self, home.close, link).atexit = False
        return self._links[home]


class _Home:
    def __init__(self) -> None:
        self.links: set[Link] = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="enactor-mcp", daemon=True).start()

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def close(self, link: Link) -> concurrent.futures.Future[None]:
        """It does not block, since the garbage collector may call it in any thread."""
        closing = self.submit(link.close())
        closing.add_done_callback(lambda _: self.links.discard(link))
        return closing


_homes: dict[int, _Home] = {}
"""By process id, because a forked child does not inherit the thread."""
_lock = threading.Lock()


def _home() -> _Home:
    with _lock:
        if os.getpid() not in _homes:
            _homes[os.getpid()] = _Home()
        return _homes[os.getpid()]


@atexit.register
def _close_all() -> None:
    if home := _homes.get(os.getpid()):
        concurrent.futures.wait([home.close(link) for link in home.links.copy()], CLOSE_SECONDS)
