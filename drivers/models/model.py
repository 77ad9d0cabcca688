"""What every model provider is asked, and how it answers or fails."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypedDict

from enactor.engine.errors import DriverError
from enactor.nets.agent.messages import Message, Usage


@dataclass(frozen=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is the JSON Schema of an object."""

    name: str
    description: str
    parameters: Mapping[str, Any]


class ResponseNote(TypedDict, total=False):
    id: str
    """The vendor's, by which its logs know the response."""
    model: str
    """The server's name for the model that answered. It may differ from the alias or deployment that was asked."""
    first_chunk_ms: int
    """From sending the request to the first event of a streamed response that holds output."""


async def _unlimited(model: str) -> None:
    pass


@dataclass(frozen=True)
class Request:
    """Nothing in it is a copy: the run, and other models, use the same objects. A model must change none of them."""

    dialog: Sequence[Message]
    """Older messages may be read from the store only when they are used."""
    system: str | None = None
    tools: Sequence[ToolSpec] = ()
    output_schema: Mapping[str, Any] | None = None
    """The JSON Schema, of an object, that the final answer should match. The system prompt says so too."""
    report: Callable[[float], None] = field(default=lambda tokens: None, repr=False, compare=False)
    """A model calls this with an estimate of the tokens that it has just written. It enforces the token budget."""
    note_response: Callable[[ResponseNote], None] = field(default=lambda note: None, repr=False, compare=False)
    """A model may call this once it has its reply. The note goes to the log and to traces, and not into the dialog."""
    note_usage: Callable[[Usage], None] = field(default=lambda usage: None, repr=False, compare=False)
    """A model may call this with the usage reported so far. It is counted if the model loses a race in mid-reply."""
    admit: Callable[[str], Awaitable[None]] = field(default=_unlimited, repr=False, compare=False)
    """Waits for room under the named model's limit. A model that sends more than one request awaits it before each."""


@dataclass(frozen=True)
class Delta:
    """A piece of a reply that is still being written. It is only a preview: the reply may yet be discarded."""

    kind: Literal["text", "reasoning", "reset"]
    """A reset withdraws everything that has been shown of this reply."""
    text: str


Preview = Callable[[Delta], None]


Fault = Literal[
    "unreachable", "auth", "billing", "rate_limit", "overflow", "rejected", "server", "broken", "refused", "empty"
]

Blame = Literal["dialog", "length", "other"]
"""What caused an error: the dialog, the length of the reply, or anything else, such as the settings or the server."""


class ModelError(DriverError):
    """A request gave no usable reply. The message names the cause and the fix, and never a key."""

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
        """`reply` is what the model had written before the failure. It was billed, so it is kept in the log."""
        self.fault, self.is_outage = fault, is_outage or fault in ("server", "rate_limit")
        self.reply = reply
        self.blames: Blame = blames or ("dialog" if fault in ("rejected", "refused", "overflow") else "other")
        super().__init__(message, retryable=retryable, retry_after_seconds=retry_after_seconds)

    @property
    def reply(self) -> Message | None:
        """If it is partial, its `failure` tells the log why it stopped: `length`, or else the fault."""
        if self._reply is None or self._reply.failure or not self._reply.partial:
            return self._reply
        return self._reply.model_copy(update={"failure": "length" if self.blames == "length" else self.fault})

    @reply.setter
    def reply(self, reply: Message | None) -> None:
        self._reply = reply


class Model(Protocol):
    """All that an agent needs of a model. It may also have `context_tokens`, the size of its context window."""

    name: str
    """Such as `provider:name`. The log records it as the actor of each step."""

    async def reply(self, request: Request, preview: Preview) -> Message:
        """Make one attempt at an assistant message, or raise. The runtime does the retrying.

        It must not change anything in the request, such as a call's `arguments`. Cancelling it closes its connection.
        """


class CheckedModel(ABC):
    """A `Model` that checks its own replies, and classes its own errors. `CustomModel` makes one of a user's model."""

    name: str
    url: str | None = None
    """Its server's, if Enactor makes the requests."""
    truncates = False
    """Whether its server cuts a dialog that is too long, rather than refusing it."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """What a run records of it."""

    @abstractmethod
    async def context_tokens(self) -> int | None: ...

    @abstractmethod
    async def reply(self, request: Request, preview: Preview) -> Message: ...


def limit_problem(name: str, limit: object) -> str | None:
    """What is wrong with an optional limit on tokens, if anything."""
    usable = limit is None or (type(limit) is int and limit > 0)
    return None if usable else f"{name} must be a whole number above 0, not {limit!r}"
