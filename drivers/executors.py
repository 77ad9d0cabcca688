"""Calling users' functions elsewhere, on any `concurrent.futures.Executor`.

An executor may run a task more than once: Dask does when a worker dies, or a result is lost. So a call that is not
retry-safe carries a **ticket**, an empty file that must be deleted before the function is entered. Only one deletion
can succeed, whatever the executor does. If ours does, the call has not begun and never will. If it does not, and
no outcome comes back, the work is in doubt. A process that cannot see the file runs nothing.
"""

import asyncio
import concurrent.futures
import inspect
import os
import secrets
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from enactor.engine.errors import BadInput, DriverError, EnactorError, InDoubt, describe, locate
from enactor.engine.kernel.doubt import outcome_is_unknown
from enactor.engine.runtime.threads import in_thread

TICKET_FOLDER = "ENACTOR_TICKET_DIR"
WATCH_SECONDS = 0.05

Executors = Executor | Callable[[], Executor]
"""An executor, or a function that makes one: at first use, and again whenever the last has broken."""


class ExecutorCaller:
    """Calls functions on an executor, and replaces it if it breaks and a function to make one was given."""

    def __init__(self, given: Any) -> None:
        is_executor = hasattr(given, "submit") and not isinstance(given, type)
        if not (is_executor or callable(given)):
            raise BadInput(
                f"An executor is a concurrent.futures.Executor, or a function that makes one: {given!r:.80}."
            )
        self._given: Callable[[], Executor] = given
        self._current: Executor | None = given if is_executor else None
        self._can_replace, self._lock = not is_executor, threading.Lock()

    async def call(
        self, function: Callable[..., Any], arguments: Mapping[str, Any], cancelled: threading.Event, *, once: bool
    ) -> Any:
        """Like a call in a thread, this outlasts cancellation unless it can be shown not to have begun.

        Raises what the function did, DriverError if it never ran, and InDoubt if that cannot be told.
        """
        _make_findable(function)
        return await in_thread(lambda: self._call(_RemoteCall(function, arguments, _Ticket(once)), cancelled))

    def _call(self, call: "_RemoteCall", cancelled: threading.Event) -> Any:
        try:
            outcome = _outcome_of(self._submit(call), call.ticket, cancelled)
        except BaseException as error:  # Even a KeyboardInterrupt is another process's: this is no main thread.
            if call.ticket.claim():
                raise DriverError(f"It did not run on its executor. {describe(error)}", retryable=True) from error
            raise InDoubt(f"Its executor gave no result, and it may have had its effect. {describe(error)}") from error
        return outcome.unwrap()

    def _submit(self, call: "_RemoteCall") -> "concurrent.futures.Future[_Outcome]":
        with self._lock:
            self._current = executor = self._current or self._given()
        try:
            return executor.submit(_execute, call)
        except BrokenExecutor:
            if not self._can_replace:
                raise
        with self._lock:
            if self._current is executor:
                self._current = self._given()
            return self._current.submit(_execute, call)


class _Ticket:
    """Its name is new each time, with or without a file, so no executor can take two calls for the same."""

    def __init__(self, is_needed: bool) -> None:
        self.path = Path(os.environ.get(TICKET_FOLDER) or tempfile.gettempdir()) / f"enactor-{secrets.token_hex(16)}"
        self.is_needed = is_needed
        if is_needed:
            self.path = self.path.absolute()
            self.path.touch(exist_ok=False)

    def claim(self) -> bool:
        """True for one caller at most, in any process."""
        try:
            self.path.unlink()
        except OSError:
            return False
        return True


@dataclass
class _RemoteCall:
    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    ticket: _Ticket


@dataclass
class _Outcome:
    """What the function itself did, so that anything else that a future raises is known to be the executor's."""

    returned: Any = None
    raised: tuple[type[EnactorError], tuple[Any, ...], dict[str, Any]] | None = None
    """In pieces, because an exception with arguments of its own does not survive pickling."""

    def unwrap(self) -> Any:
        if self.raised is None:
            return self.returned
        kind, args, attributes = self.raised
        error = kind.__new__(kind, *args)
        vars(error).update(attributes)
        raise error


def _execute(call: _RemoteCall) -> _Outcome:
    """This is what runs on the executor."""
    if call.ticket.is_needed and not call.ticket.claim():
        raise DriverError(
            f"The executor was refused, as its ticket is not in {call.ticket.path.parent}: either it has begun this "
            f"call once already, or it cannot write to that folder. {TICKET_FOLDER} names one that all machines share."
        )
    try:
        returned = call.function(**call.arguments)
        return _Outcome(asyncio.run(returned) if inspect.iscoroutine(returned) else returned)
    except (Exception, SystemExit) as raised:
        if isinstance(raised, EnactorError):
            error = raised
        elif call.ticket.is_needed and outcome_is_unknown(raised):
            error = InDoubt(f"It raised {locate(raised)}")
        else:
            error = DriverError(locate(raised), retryable=True)
        return _Outcome(raised=(type(error), error.args, vars(error)))


def _outcome_of(future: "concurrent.futures.Future[_Outcome]", ticket: _Ticket, cancelled: threading.Event) -> _Outcome:
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    while not done.wait(WATCH_SECONDS):
        # That a future says it was cancelled proves nothing: Dask's say so while the task runs on.
        if cancelled.is_set() and (ticket.claim() if ticket.is_needed else future.cancel()):
            future.cancel()
            stopped = DriverError("It had not begun.")
            return _Outcome(raised=(DriverError, stopped.args, vars(stopped)))
    return future.result()


def _make_findable(function: Callable[..., Any]) -> None:
    """Pickle finds a function by name. If a decorator's result has taken that name, point at its `__wrapped__`."""
    if inspect.isfunction(function):
        found, name = sys.modules.get(function.__module__), function.__qualname__
        for part in name.split("."):
            found = getattr(found, part, None)
        if getattr(found, "__wrapped__", None) is function:
            function.__qualname__ = f"{name}.__wrapped__"
