"""What the readers of all protocols share: events that hold JSON, parts written piece by piece, and a stop reason.

A plain JSON answer reads as a stream of one event.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from enactor.drivers.models.http.fields import Json, as_object
from enactor.drivers.models.http.refusals import stream_error
from enactor.drivers.models.http.replies import assistant_message, checked_call, rejoined
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.sse import Event
from enactor.drivers.models.model import Delta, ModelError
from enactor.nets.agent.messages import Call, Message, Reasoning, Text, Usage

Written = Text | Reasoning | Call

BYTES_PER_TOKEN = 4
PART_BYTES = 40
"""What the start of a call or a block counts as, so that a stream of empty ones has an end too."""


@dataclass
class Prose:
    """Text or reasoning that is still arriving."""

    kind: Literal["text", "reasoning"]
    pieces: list[str] = field(default_factory=list)
    opaque: str | None = None

    def add(self, piece: str) -> list[Delta]:
        if not piece:
            return []
        self.pieces.append(piece)
        return [Delta(self.kind, rejoined(piece))]

    def part(self) -> Text | Reasoning:
        kind = Text if self.kind == "text" else Reasoning
        return kind(text=rejoined("".join(self.pieces)), opaque=self.opaque)


@dataclass
class CallDraft:
    """A call that is still arriving. The arguments come as `pieces` of JSON text, or as a finished `value`."""

    id: str = ""
    name: str = ""
    value: object = None
    pieces: list[str] = field(default_factory=list)
    opaque: str | None = None

    def part(self) -> Call:
        return checked_call(self.id, self.name, "".join(self.pieces) or self.value, self.opaque)


Draft = Prose | CallDraft


class Reader(ABC):
    """Gathers one reply from its events. `position` is the place that the reply will take in the dialog."""

    def __init__(self, settings: Settings, position: int) -> None:
        self._settings, self._position = settings, position
        self._stop_reason = ""
        self._usage: Usage | None = None
        self._unshown_bytes = 0
        """What the event being read adds to the reply and not to the preview, such as a call's arguments."""
        self.tokens = 0.0
        """An estimate of what has been written. Any event counts as at least one."""
        self.ended = False
        """The server has said that no event follows."""

    @property
    def complete(self) -> bool:
        """The model has said why it stopped. Only accounting can follow, so the reply survives a cut."""
        return bool(self._stop_reason)

    def read(self, event: Event) -> list[Delta]:
        """Take in an event and give what it adds to the preview. Raises ModelError if it reports one."""
        self._unshown_bytes = 0
        deltas = self._read(event)
        self.tokens += max(1, (self._unshown_bytes + sum(len(each.text.encode()) for each in deltas)) / BYTES_PER_TOKEN)
        return deltas

    def _read(self, event: Event) -> list[Delta]:
        self.ended |= event.data.strip() == "[DONE]"
        if self.ended or not self._heeds(event.name):
            return []
        try:
            chunk = as_object(json.loads(event.data))
        except (ValueError, RecursionError):
            if self.complete:
                return []
            raise ModelError("broken", f"the server sent unreadable JSON: {event.data}", retryable=True) from None
        if chunk.get("error") or "error" in (event.name, chunk.get("type"), chunk.get("object")):
            raise stream_error(chunk)
        return self._take(chunk)

    def message(self) -> Message:
        """The reply, once the body is over. Raises ModelError if there is no usable one."""
        if not self.complete:
            raise ModelError("broken", "the reply ended without a finish reason", retryable=True)
        written = [draft.part() for draft in self._drafts()]
        parts = [part for part in written if isinstance(part, Call) or part.text or part.opaque]
        try:
            cut_off = self._judge_stop() == "cut off"
        except ModelError as error:
            error.reply = Message(
                role="assistant", parts=tuple(parts), model=self._settings.spec, usage=self._usage, partial=True
            )
            raise
        return assistant_message(
            parts,
            model=self._settings.spec,
            usage=self._usage,
            cut_off=cut_off or self._spent_on_calls(parts),
            position=self._position,
        )

    def _spent_on_calls(self, parts: Iterable[Written]) -> bool:
        """Some servers report an ordinary stop for a call that the limit cut, so the token count is heeded too."""
        limit = self._settings.max_output_tokens
        spent = limit and self._usage and self._usage.output_tokens >= limit
        return bool(spent) and any(isinstance(part, Call) for part in parts)

    def _heeds(self, event_name: str) -> bool:
        return event_name != "ping"

    @abstractmethod
    def _take(self, chunk: Json) -> list[Delta]:
        """Note the chunk's pieces, usage and stop reason."""

    @abstractmethod
    def _judge_stop(self) -> Literal["whole", "cut off"]:
        """What the stop reason says of the reply. Raises ModelError if it says that the reply is unusable."""

    @abstractmethod
    def _drafts(self) -> Iterable[Draft]: ...
