"""Turning a stop signal, such as Ctrl-C, into an exception: at once, or at the next safe moment."""

import signal
from collections.abc import Callable
from contextlib import AbstractContextManager

from enactor.session.signals import on_stop


class Interrupted(BaseException):
    """Not a KeyboardInterrupt, which Typer would swallow."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def raising() -> AbstractContextManager[None]:
    """Make a stop signal raise Interrupted at once."""

    def interrupt(number: int) -> None:
        raise Interrupted(number)

    return on_stop(interrupt)


class Deferred:
    """Holds a signal back until `check`, which then raises it. A second Ctrl-C is raised at once.

    So is the first if `give_up` returns True, meaning that it aborted a wait during which `check` is not called.
    """

    def __init__(self, give_up: Callable[[], bool] = lambda: False) -> None:
        self._give_up = give_up
        self._received: list[int] = []

    def holding(self) -> AbstractContextManager[None]:
        return on_stop(self._note)

    def check(self) -> None:
        if self._received:
            raise Interrupted(self._received[0])

    def take_ctrl_c(self) -> bool:
        """If all that has come is one Ctrl-C, forget it and say so: the caller has another meaning for it."""
        if is_alone := self._received == [signal.SIGINT]:
            self._received.remove(signal.SIGINT)
        return is_alone

    def _note(self, number: int) -> None:
        self._received.append(number)
        if number == signal.SIGINT and (self._give_up() or len(self._received) > 1):
            raise Interrupted(number)
