"""Ctrl-C, SIGTERM and a hang-up all mean the same: stop, and lose nothing.

A forked child, such as a process pool's, gets the system's defaults back, so that its pool can end it. A handler in
Python would not do: it waits for C code to return, and Python 3.13.0 may never run it in the child of a thread.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_installed: dict[object, list[signal.Signals]] = {}
"""The signals that each open `on_stop` block has taken over."""

_forking = threading.local()


@contextmanager
def on_stop(handler: Callable[[int], object]) -> Iterator[None]:
    """Call `handler` with each such signal.

    Outside the main thread this does nothing. A signal that is ignored, as under nohup, stays ignored.
    """
    stops = _STOPS if threading.current_thread() is threading.main_thread() else ()
    handled = [each for each in stops if signal.getsignal(each) is not signal.SIG_IGN]

    def handle(number: int, _: object) -> None:
        handler(number)

    before = {each: signal.signal(each, handle) for each in handled}
    try:
        _installed[handle] = handled
        yield
    finally:
        _installed.pop(handle, None)
        for each, previous in before.items():
            signal.signal(each, previous)


def _block() -> None:
    """Block signals during a fork, or one that reached the child before it had its defaults would be lost."""
    if _installed:
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)


def _unblock() -> None:
    if (mask := vars(_forking).pop("mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _restore_defaults() -> None:
    for each in chain(*_installed.values()):
        if callable(signal.getsignal(each)):  # Ours, or one that uvicorn has set over it.
            signal.signal(each, signal.SIG_DFL)
    _installed.clear()
    _unblock()


os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_restore_defaults)
