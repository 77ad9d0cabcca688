"""Refusing a tool's call in a thread or a process that a workflow's function has handed work to.

There the call cannot be a step, so the tool would simply run: past the gate, and again at each replay. Python has no
hook for this, so the standard library's ways to start a thread or a process, and to give a pool a job, are wrapped.
In a rerun, the wrappers apply its restrictions to such work too. Anywhere else they change nothing.
"""

import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from enactor.drivers.tools.context import in_rerun, interceptor
from enactor.drivers.workflow.instance import current
from enactor.engine.errors import BadInput

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


@functools.cache
def install_guards() -> None:
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from multiprocessing.pool import Pool
    from multiprocessing.process import BaseProcess

    _guard_start(threading.Thread)
    _guard_start(BaseProcess)
    _guard_jobs(ThreadPoolExecutor, "submit")
    _guard_jobs(ProcessPoolExecutor, "submit")
    for name in _POOL_METHODS:
        _guard_jobs(Pool, name, keyword="func")
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_after_fork)


def refuse_if_handed_off(name: str) -> None:
    """For work that is a step in a workflow's function, and simply runs outside one."""
    if interceptor.get() is _refuse_tool:
        _refuse(name)


def _guard_start(kind: Any) -> None:
    start = kind.start

    @functools.wraps(start)
    def guarded(self: Any) -> None:
        guard = _guard_here()
        # Enactor's own threads outlive the rerun that happened to start them, and serve real runs.
        if guard and not (guard is _in_rerun and self.name.startswith("enactor-")):
            vars(self)["run"] = functools.partial(guard, self.run)
        start(self)

    kind.start = guarded


def _guard_jobs(kind: Any, name: str, keyword: str | None = None) -> None:
    """The method's first argument is the job. If it can be given by name, that is `keyword`."""
    method = getattr(kind, name)

    @functools.wraps(method)
    def guarded(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (guard := _guard_here()) is None:
            return method(pool, *args, **kwargs)
        if args:
            args = (functools.partial(guard, args[0]), *args[1:])
        elif keyword in kwargs:
            kwargs[keyword] = functools.partial(guard, kwargs[keyword])
        # In an empty context, since a worker that the pool starts now may later serve others.
        return contextvars.Context().run(method, pool, *args, **kwargs)

    setattr(kind, name, guarded)


def _guard_here() -> Callable[..., Any] | None:
    """What a job that is handed off from here must run inside, if anything."""
    if interceptor.get():
        return _without_tools
    return _in_rerun if in_rerun.get() else None


def _in_rerun(job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    install_guards()
    token = in_rerun.set(True)
    try:
        return job(*args, **kwargs)
    finally:
        in_rerun.reset(token)


def _without_tools(job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    install_guards()  # A spawned process has none yet, and may hand the work on.
    token = interceptor.set(_refuse_tool)
    try:
        return job(*args, **kwargs)
    finally:
        interceptor.reset(token)


def _after_fork() -> None:
    """The child has a copy of the function but not of its driver, so a step would wait for ever."""
    if interceptor.get():
        interceptor.set(_refuse_tool)
        current.set(None)


def _refuse_tool(tool: Any, *_: object) -> NoReturn:
    _refuse(tool.name)


def _refuse(name: str) -> NoReturn:
    raise BadInput(
        f"{name} was called in a thread of the workflow's own, or in a process, where it cannot be a step, so it did "
        "not run. For parallel steps, make the workflow and its tools async, and use asyncio.gather."
    )
