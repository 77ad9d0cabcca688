"""Holding up an exit for the threads that call users' hooks, for as long as each keeps getting on."""

import atexit
import concurrent.futures.thread  # noqa: F401  Its exit handler must be registered before ours.
import contextlib
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

STUCK_SECONDS = 20
"""A call that has lasted this long is no longer waited for."""
POLL_SECONDS = 0.01

logger = logging.getLogger("enactor")

_threads: WeakKeyDictionary[threading.Thread, "HookThread"] = WeakKeyDictionary()


class HookThread(ABC):
    """Calls a user's function from a daemon thread."""

    _busy_since: float | None = None
    """When the present call, or read of the store, began."""
    _is_exiting = False

    @property
    def _is_stuck(self) -> bool:
        return (since := self._busy_since) is not None and time.monotonic() - since >= STUCK_SECONDS

    @abstractmethod
    def _goal(self) -> Callable[[], bool]:
        """A test of whether it is closed, or has heard of all that is committed at the time of this call."""

    @abstractmethod
    def _missed(self) -> str:
        """Its name, and what it has yet to hear of."""

    @abstractmethod
    def close(self) -> None: ...

    def _start(self, target: Callable[[], None], name: str) -> None:
        _threads[thread := threading.Thread(target=target, name=name, daemon=True)] = self
        atexit.unregister(hold_exit)
        atexit.register(hold_exit)  # The last to be registered runs first, and so while the store is open.
        thread.start()


def at_work() -> list[HookThread]:
    return [_threads[thread] for thread in threading.enumerate() if thread in _threads]


def is_in_hook() -> bool:
    return threading.current_thread() in _threads


def wait_for(listeners: Iterable[HookThread], is_hurried: Callable[[], bool] = lambda: False) -> list[HookThread]:
    """Wait until each has heard of all that is committed now, or is stuck. Gives those that are still behind."""
    goals = {each: each._goal() for each in listeners}
    with contextlib.suppress(KeyboardInterrupt):
        while not (is_hurried() or all(is_met() or each._is_stuck for each, is_met in goals.items())):
            time.sleep(POLL_SECONDS)
    return [each for each, is_met in goals.items() if not is_met()]


def hold_exit() -> None:
    for listener in (listeners := at_work()):
        listener._is_exiting = True
    for listener in wait_for(listeners):
        logger.warning("Exiting without waiting any longer for %s.", listener._missed())
        listener.close()


# Thread pools close before `atexit` runs, and an async hook needs one even to look up a host. This runs before they do.
# The handler in `atexit` is for the events that other threads commit after the main one has ended.
with contextlib.suppress(RuntimeError):  # It was imported after that.
    threading._register_atexit(hold_exit)  # type: ignore[attr-defined]
