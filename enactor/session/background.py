"""The event loop behind the blocking calls. It has a thread of its own, so they work inside any other loop.

anyio's blocking portal would not do: it ends on a task's SystemExit, and is slower to import.
"""

import asyncio
import contextlib
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from enactor.engine.errors import BadInput

T = TypeVar("T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process id, because a forked child does not inherit the thread."""
_lock = threading.Lock()


def submit(coroutine: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None) -> Future[T]:
    """Run a coroutine on a loop that this thread is then free to block on."""
    loop = loop or shared_loop()
    if loop is running_loop():
        coroutine.close()
        raise BadInput("This call would block the event loop that it has to run on. Await its _async form.")
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def shared_loop() -> asyncio.AbstractEventLoop:
    with _lock:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=_keep_running, args=(loop,), name="enactor-loop", daemon=True).start()
        return _loops[os.getpid()]


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """SystemExit and KeyboardInterrupt in a task stop the loop. One user's `sys.exit` must not hang the other runs."""
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
