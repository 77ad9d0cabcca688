"""Ctrl-C, SIGTERM and a hang-up all mean the same: stop, and lose nothing."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(BaseException):
    """Not a KeyboardInterrupt, which Typer would swallow."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def raising() -> AbstractContextManager[None]:
    """Have each of these signals raise Interrupted at once."""

    def interrupt(number: int) -> None:
        raise Interrupted(number)

    return _handling(interrupt)


@contextmanager
def deferred() -> Iterator[Callable[[], None]]:
    """Hold a signal back until the yielded function is called, which then raises it. A second Ctrl-C cannot wait."""
    received: list[int] = []

    def note(number: int) -> None:
        if received and number == signal.SIGINT:
            raise Interrupted(number)
        received.append(number)

    def check() -> None:
        if received:
            raise Interrupted(received[0])

    with _handling(note):
        yield check


@contextmanager
def _handling(handler: Callable[[int], None]) -> Iterator[None]:
    heeded = [each for each in _STOPS if signal.getsignal(each) is not signal.SIG_IGN]  # As nohup asks.
    before = {each: signal.signal(each, lambda number, _: handler(number)) for each in heeded}
    try:
        yield
    finally:
        for each, previous in before.items():
            signal.signal(each, previous)
