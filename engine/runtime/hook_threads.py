"""The threads that call users' hooks. An exit waits for each to catch up, unless it is stuck in one call."""

import asyncio
import atexit
import concurrent.futures
import concurrent.futures.thread  # Its exit handler must be registered before ours.
import contextlib
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable
from typing import Any
from weakref import WeakKeyDictionary

from enactor.engine.runtime.threads import call_on

STUCK_SECONDS = 20
"""A call that has lasted this long is no longer waited for."""
CATCH_UP_POLL_SECONDS = 0.01
LOOP_POLL_SECONDS = 0.05

logger = logging.getLogger("enactor")

_Call = Coroutine[Any, Any, object]

_threads: WeakKeyDictionary[threading.Thread, "HookThread"] = WeakKeyDictionary()
_tasks: set[asyncio.Task[None]] = set()
"""Keeps the tasks of async hooks from being garbage-collected: a loop holds its tasks only weakly."""


class HookThread(ABC):
    """Calls a user's function from a daemon thread."""

    _busy_since: float | None = None
    """When the present call, or read of the store, began."""
    _is_exiting = False

    @property
    def _is_stuck(self) -> bool:
        return (since := self._busy_since) is not None and time.monotonic() - since >= STUCK_SECONDS

    @abstractmethod
    def _caught_up_test(self) -> Callable[[], bool]:
        """Gives a function that is true once the hook is closed, or has had every event committed before this call."""

    @abstractmethod
    def _describe_missed(self) -> str:
        """For a warning: the hook's name, and the events that it has yet to be called for."""

    @abstractmethod
    def close(self) -> None: ...

    def _start(self, target: Callable[[], None], name: str) -> None:
        _threads[thread := threading.Thread(target=target, name=name, daemon=True)] = self
        atexit.unregister(hold_exit)
        atexit.register(hold_exit)  # The last to be registered runs first, and so while the store is open.
        thread.start()


def running() -> list[HookThread]:
    return [_threads[thread] for thread in threading.enumerate() if thread in _threads]


def is_in_hook() -> bool:
    return threading.current_thread() in _threads


def wait_for(hooks: Iterable[HookThread], is_hurried: Callable[[], bool] = lambda: False) -> list[HookThread]:
    """Wait until each has been called for all that is committed now, or is stuck. Gives those that are still behind."""
    goals = {hook: hook._caught_up_test() for hook in hooks}
    with contextlib.suppress(KeyboardInterrupt):
        while not (is_hurried() or all(is_met() or hook._is_stuck for hook, is_met in goals.items())):
            time.sleep(CATCH_UP_POLL_SECONDS)
    return [hook for hook, is_met in goals.items() if not is_met()]


def hold_exit() -> None:
    """Delay the exit of the process until every hook has caught up or is stuck."""
    for hook in (hooks := running()):
        hook._is_exiting = True
    for hook in wait_for(hooks):
        logger.warning("Exiting without waiting any longer for %s.", hook._describe_missed())
        hook.close()


class _LoopHoldingTask(asyncio.Task[None]):
    """A task that keeps its loop open until the hook has caught up.

    `asyncio.run` ends by cancelling each task while the loop is stopped, and then waiting for them all. This task
    ignores that cancellation.
    """

    is_holding_loop = False

    def cancel(self, msg: Any = None) -> bool:
        if self.get_loop().is_running():
            return super().cancel(msg)
        self.is_holding_loop = True
        return False


class AsyncHookCaller:
    """Runs an async hook on an enactment's event loop, from the hook's own thread.

    One task makes all the calls until `close`, so that the loop cannot close between two of them.
    """

    def __init__(self, hook: HookThread, loop: asyncio.AbstractEventLoop) -> None:
        self._hook, self._loop = hook, loop
        self._calls: asyncio.Queue[tuple[_Call, concurrent.futures.Future[object]] | None] = asyncio.Queue()
        self._task: _LoopHoldingTask | None = None
        call_on(loop, self._start_task)

    def run(self, call: _Call) -> None:
        """Run one call to its end: on the loop, or in this thread if the loop has stopped."""
        outcome: concurrent.futures.Future[object] = concurrent.futures.Future()
        call_on(self._loop, lambda: self._calls.put_nowait((call, outcome)))
        while not outcome.done():
            task = self._task
            is_gone = task.done() if task else False
            is_held = task is not None and task.is_holding_loop
            is_stopped = not (is_held or self._loop.is_running())
            if (is_gone or is_stopped) and outcome.cancel():
                asyncio.run(call)
                return
            if is_stopped and (self._loop.is_closed() or self._hook._is_exiting) and not outcome.done():
                raise RuntimeError("Its event loop stopped before it had finished.")
            if task and is_held and self._hook._is_stuck:
                call_on(self._loop, task.cancel)
            concurrent.futures.wait([outcome], timeout=LOOP_POLL_SECONDS)
        outcome.result()

    def close(self) -> None:
        call_on(self._loop, lambda: self._calls.put_nowait(None))

    def _start_task(self) -> None:
        self._task = _LoopHoldingTask(self._serve())
        _tasks.add(self._task)
        self._task.add_done_callback(_tasks.discard)

    async def _serve(self) -> None:
        assert self._task
        while not self._task.cancelling() and (given := await self._calls.get()):
            call, outcome = given
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(await call)
                except BaseException as error:  # Even SystemExit, which would otherwise stop the loop.
                    outcome.set_exception(error)


# Thread pools close before `atexit` runs, and an async hook needs one even to look up a host. This runs before they do.
# The handler in `atexit` is for the events that other threads commit after the main one has ended.
with contextlib.suppress(RuntimeError):  # This module was imported after the main thread had ended.
    threading._register_atexit(hold_exit)  # type: ignore[attr-defined]
