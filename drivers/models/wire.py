"""What a protocol supplies to be spoken over HTTP. Nothing behind these interfaces does I/O.

A wire's errors are plain statements that may quote the server at any length. The HTTP layer hides the
secrets in them, shortens them, and adds the model's name and what to try.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from enactor.drivers.models.model import Delta, ModelError, Request
from enactor.drivers.models.sse import Event
from enactor.nets.messages import Message


class Reader(Protocol):
    """Gathers one reply from its events."""

    @property
    def complete(self) -> bool:
        """The model has said why it stopped. Only accounting can follow, so the reply survives a cut."""

    @property
    def ended(self) -> bool:
        """The server has said that no event follows."""

    def read(self, event: Event) -> Sequence[Delta]:
        """Take in an event and give what it adds to the preview. Raises ModelError if it reports one."""

    def message(self) -> Message:
        """The reply, once the body is over. Raises ModelError if there is no usable one."""


class Wire(Protocol):
    """One protocol, set up for one model."""

    def url(self) -> str:
        """Where requests are posted."""

    def headers(self, key: str | None) -> dict[str, str]: ...

    def body(self, request: Request) -> dict[str, Any]: ...

    def reader(self, request: Request) -> Reader: ...

    def error(self, status: int, body: str) -> ModelError:
        """What a response other than 2xx means."""
