"""Ctrl-C, SIGTERM and a hang-up all mean the same: stop, and lose nothing."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def on_stop(handler: Callable[[int], object]) -> Iterator[None]:
    """Call `handler` with each such signal. Only the main thread can. One that is ignored, as by nohup, stays so."""
    stops = _STOPS if threading.current_thread() is threading.main_thread() else ()
    heeded = [each for each in stops if signal.getsignal(each) is not signal.SIG_IGN]
    pid = os.getpid()

    def handle(number: int, _: object) -> None:
        if os.getpid() == pid:
            handler(number)
        else:  # A forked child, such as a process pool's, which its pool must be able to end.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    before = {each: signal.signal(each, handle) for each in heeded}
    try:
        yield
    finally:
        for each, previous in before.items():
            signal.signal(each, previous)
