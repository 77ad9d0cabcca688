"""Running an async hook on an enactment's event loop, from the hook's own thread."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any

POLL_SECONDS = 0.05

Call = Coroutine[Any, Any, object]

_tasks: set[asyncio.Task[None]] = set()
"""A loop holds its tasks only weakly."""


class _Task(asyncio.Task[None]):
    """`asyncio.run` ends by cancelling each task, with the loop stopped, and waiting for it. This one carries on."""

    is_holding_loop = False

    def cancel(self, msg: Any = None) -> bool:
        if self.get_loop().is_running():
            return super().cancel(msg)
        self.is_holding_loop = True
        return False


class Relay:
    """One task makes all the calls until `close`, so that the loop cannot close between two of them."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._calls: asyncio.Queue[tuple[Call, concurrent.futures.Future[object]] | None] = asyncio.Queue()
        self._task: _Task | None = None
        self._on_loop(self._begin)

    def run(self, call: Call, is_stuck: Callable[[], bool], is_exiting: Callable[[], bool]) -> None:
        """Run it to its end: on the loop, or in this thread if the loop has stopped."""
        outcome: concurrent.futures.Future[object] = concurrent.futures.Future()
        self._on_loop(lambda: self._calls.put_nowait((call, outcome)))
        while not outcome.done():
            task = self._task
            is_gone = task.done() if task else False
            is_held = task is not None and task.is_holding_loop
            is_stopped = not (is_held or self.loop.is_running())
            if (is_gone or is_stopped) and outcome.cancel():
                asyncio.run(call)
                return
            if is_stopped and (self.loop.is_closed() or is_exiting()) and not outcome.done():
                raise RuntimeError("Its event loop stopped before it had finished.")
            if task and is_held and is_stuck():
                self._on_loop(task.cancel)
            concurrent.futures.wait([outcome], timeout=POLL_SECONDS)
        outcome.result()

    def close(self) -> None:
        self._on_loop(lambda: self._calls.put_nowait(None))

    def _on_loop(self, action: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(action)

    def _begin(self) -> None:
        self._task = _Task(self._serve())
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
