"""What every model provider is asked, and how it answers or fails."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from enactor.engine.errors import DriverError
from enactor.nets.agent.messages import Message


@dataclass(frozen=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is the JSON Schema of an object."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    dialog: Sequence[Message]
    system: str | None = None
    tools: Sequence[ToolSpec] = ()
    output_schema: Mapping[str, Any] | None = None
    """The JSON Schema, of an object, that the final answer should match. The system prompt says so too."""
    report: Callable[[float], None] = field(default=lambda tokens: None, repr=False, compare=False)
    """For a model that writes more than it previews: to be told of about how many more tokens have come."""


@dataclass(frozen=True)
class Delta:
    """A piece of a reply that is still being written. It is a preview: the reply may never count."""

    kind: Literal["text", "reasoning", "reset"]
    """A reset takes back all that has been shown of this reply."""
    text: str


Fault = Literal[
    "unreachable", "auth", "billing", "rate_limit", "overflow", "rejected", "server", "broken", "refused", "empty"
]

Blame = Literal["dialog", "length", "other"]
"""What was said, the length of the reply, or anything else: the settings, the account, the server."""


class ModelError(DriverError):
    """A request gave no usable reply. The message names the cause and the way out, and never a key."""

    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        retryable: bool = False,
        retry_after_seconds: float | None = None,
        is_outage: bool = False,
        blames: Blame | None = None,
        reply: Message | None = None,
    ) -> None:
        """`reply` is what the model had written, and was billed for, all the same."""
        self.fault, self.is_outage = fault, is_outage or fault in ("server", "rate_limit")
        self.reply = reply
        self.blames: Blame = blames or ("dialog" if fault in ("rejected", "refused", "overflow") else "other")
        super().__init__(message, retryable=retryable, retry_after_seconds=retry_after_seconds)


class Model(Protocol):
    @property
    def name(self) -> str:
        """`provider:name`, as the log credits it."""

    def settings(self) -> dict[str, Any]:
        """JSON for the log, from which the same model can be made again. It holds no secret."""

    async def reply(self, request: Request, preview: Callable[[Delta], None]) -> Message:
        """Make one attempt at an assistant message, or raise ModelError. The runtime does the retrying.

        Cancelling the call closes its connection.
        """
