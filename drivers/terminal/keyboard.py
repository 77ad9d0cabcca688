"""What a person types is one of two things: a message, which they begin, or an answer, which they are asked for."""

from collections.abc import Callable
from typing import Protocol

TICK_SECONDS = 0.03

PROMPT = "you> "


class Keyboard(Protocol):
    @property
    def has_ended(self) -> bool:
        """No more input will come."""

    def end(self) -> None:
        """Take no more input, and drop any that is unread."""

    def message(self, activity: str | None) -> str | None:
        """The next message, if one comes within a tick. `activity` says what is going on, unless nothing is."""

    def answer(self, prompt: str, meanwhile: Callable[[], object]) -> str:
        """Wait for a line that was begun after this prompt appeared. Raises EOFError if none will come.

        `meanwhile` is called every tick, and may raise.
        """
