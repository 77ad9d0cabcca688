"""What a model server can be told to do. All but `Raw` mean the same in every protocol."""

import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Ending = Literal["close", "cut", "stall"]
"""After the body: end the response properly, drop the connection, or go silent until the client leaves."""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    """JSON text, which need not be valid."""


@dataclass(frozen=True)
class Answer:
    """A completion. It is streamed if the request asks for that, unless `stream` says otherwise.

    `finish` may be "length" or "content_filter", which each server says in its own words.
    With `finish=None`, or an ending other than `close`, the stream stops short of its finish reason.
    With `hold`, nothing is sent until that event is set.
    """

    text: str = ""
    calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    finish: str | None = "auto"
    ending: Ending = "close"
    stream: bool | None = None
    hold: threading.Event | None = None


@dataclass(frozen=True)
class Raw:
    """Exactly these bytes. Each item of a list is sent as a chunk of its own."""

    body: bytes | Sequence[bytes]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "text/event-stream"})
    ending: Ending = "close"
    hold: threading.Event | None = None


@dataclass(frozen=True)
class Failure:
    """An error as the vendor words it: with its own status, or else `in_stream`, after a 200."""

    fault: Literal["auth", "billing", "rate_limit", "overflow", "rejected", "server"]
    retry_after_seconds: float | None = None
    in_stream: bool = False


Step = str | ToolCall | Sequence[ToolCall] | Answer | Failure | Raw


def tool_call(name: str, /, **arguments: Any) -> ToolCall:
    return ToolCall(name, json.dumps(arguments))
