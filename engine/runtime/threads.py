"""Calling users' functions, sync or async, from the event loop.

A thread cannot be stopped from outside. So awaiting one here outlasts cancellation, and a task that
is done really has stopped: that is how the runtime tells failed work from work in doubt. The threads
are daemons, unlike a ThreadPoolExecutor's, so that one stuck tool cannot keep the process alive.
"""

import asyncio
import contextlib
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 30

_Job = Callable[[], Callable[[], None]]
"""Does the work and returns how to announce it."""

_idle: list[queue.SimpleQueue[_Job]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function on this loop, or run a plain one in a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    result = await in_thread(lambda: function(*args, **kwargs))
    return await result if inspect.isawaitable(result) else result


async def in_thread(function: Callable[[], T]) -> T:
    """Give what `function` returns or raises, even if this task is cancelled meanwhile.

    A second cancellation, such as a closing loop sends, does get through.
    """
    loop, context, done = asyncio.get_running_loop(), contextvars.copy_context(), asyncio.Event()
    returned: list[T] = []
    raised: list[BaseException] = []

    def announce() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is listening.
            loop.call_soon_threadsafe(done.set)

    def job() -> Callable[[], None]:
        try:
            returned.append(context.run(function))
        except BaseException as error:
            raised.append(error)
        return announce

    _submit(job)
    try:
        await done.wait()
    except asyncio.CancelledError:
        await done.wait()
    if raised:
        raise raised[0]
    return returned[0]


def _submit(job: _Job) -> None:
    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(jobs,), name="enactor-driver", daemon=True).start()
    jobs.put(job)


def _serve(jobs: queue.SimpleQueue[_Job]) -> None:
    while True:
        try:
            announce = jobs.get(timeout=IDLE_SECONDS)()
        except queue.Empty:
            with contextlib.suppress(ValueError):  # Taken at the last moment: a job is on its way.
                _idle.remove(jobs)
                return
        else:
            _idle.append(jobs)  # Before announcing, so that the next job finds this thread.
            announce()
            del announce
