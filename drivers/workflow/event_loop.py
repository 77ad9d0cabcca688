"""The event loop of an async workflow. Given the same results in the same order, it does the same again.

It runs the function's tasks until all of them wait, and only then takes one result. Its timers are durable steps, so
`asyncio.sleep`, `wait_for` and `timeout` last across a restart. What would go to a thread is called at once.
"""

import asyncio
import contextvars
import selectors
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

StartTimer = Callable[[float, Callable[[], object]], Callable[[], None]]
"""Given seconds and a callback, it gives a function that cancels the timer."""


class _Selector(selectors.DefaultSelector):
    def __init__(self, on_idle: Callable[[], bool]) -> None:
        super().__init__()
        self._on_idle = on_idle

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        """The loop gives no timeout when it has nothing to run."""
        ready = super().select(0)
        if ready or timeout is not None or self._on_idle():
            return ready
        return super().select(None)


class _Timer(asyncio.TimerHandle):
    cancel_step: Callable[[], None]

    def cancel(self) -> None:
        super().cancel()
        self.cancel_step()


class WorkflowEventLoop(asyncio.SelectorEventLoop):
    """`on_idle` settles a future and gives True, or gives False if no step is under way."""

    def __init__(self, on_idle: Callable[[], bool], start_timer: StartTimer) -> None:
        super().__init__(_Selector(on_idle))
        self._start_timer, self._seconds, self._thread = start_timer, 0.0, threading.current_thread()
        self._tasks: dict[asyncio.Task[Any], None] = {}
        """Oldest first. The order of `all_tasks` differs from one process to the next."""

    @property
    def is_current(self) -> bool:
        return self.is_running() and threading.current_thread() is self._thread

    def time(self) -> float:
        """It moves only when a timer runs out."""
        return self._seconds

    def call_at(  # type: ignore[override]
        self, when: float, callback: Callable[..., object], *args: Any, context: contextvars.Context | None = None
    ) -> asyncio.TimerHandle:
        context = context or contextvars.copy_context()
        timer = _Timer(when, callback, args, self, context)

        def run_out() -> None:
            self._seconds = max(self._seconds, when)
            self.call_soon(lambda: timer.cancelled() or callback(*args), context=context)

        timer.cancel_step = self._start_timer(round(max(when - self._seconds, 0), 6), run_out)
        return timer

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def run_to_end(self, main: Awaitable[Any], on_return: Callable[[], None]) -> Any:
        """Then end the other tasks here. Left to the garbage collector, their `finally` blocks would run outside
        the workflow, where calling a tool simply runs it."""
        try:
            value = self.run_until_complete(main)
            on_return()
            return value
        finally:
            self.set_exception_handler(lambda loop, context: None)
            try:
                self._end_tasks()
            finally:
                for task in asyncio.all_tasks(self):
                    with suppress(BaseException):
                        task.get_coro().close()
                self.close()

    def _end_tasks(self) -> None:
        if tasks := [task for task in self._tasks if not task.done()]:
            for task in tasks:
                task.cancel()
            self.run_until_complete(asyncio.wait(tasks))
        self.run_until_complete(self.shutdown_asyncgens())

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = super().create_task(coro, **options)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task
