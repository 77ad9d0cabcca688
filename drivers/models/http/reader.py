"""The base class that assembles a reply from a stream of JSON events. Each wire format has a subclass.

A plain JSON answer reads as a stream of one event.

Python's JSON reader accepts more than the store can keep: NaN, half a surrogate pair, any depth.
In prose the damage is replaced. In arguments it is not, since the call would then do something that the
model did not ask for: the call gets a `problem` instead, and the model can try again.
"""

import json
import math
import re
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal

from enactor.drivers.models.http.errors import stream_error
from enactor.drivers.models.http.fields import Json, as_object
from enactor.drivers.models.http.guardrails import GuardrailReport
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.sse import Event
from enactor.drivers.models.http.vendor_tools import packed_block
from enactor.drivers.models.model import Delta, ModelError, Preview, ResponseNote
from enactor.drivers.models.replies import BYTES_PER_TOKEN, runnable, with_problem
from enactor.nets.agent.messages import Call, Message, Reasoning, Text, Usage

PART_BYTES = 40
"""What the start of a call or a block counts as, so that an endless stream of empty ones hits the limit too."""
MAX_ARGUMENT_DEPTH = 32

_IDENTIFIER = re.compile(r"[!-~]{1,256}")
_NOTED: tuple[tuple[Literal["id", "model"], str], ...] = (("id", "responseId"), ("model", "modelVersion"))
"""The fields of a response that go into its note, each with Gemini's name for it."""


@dataclass
class TextDraft:
    """Text or reasoning that is still arriving."""

    kind: Literal["text", "reasoning"]
    pieces: list[str] = field(default_factory=list)
    opaque: str | None = None

    def part(self) -> Text | Reasoning:
        kind = Text if self.kind == "text" else Reasoning
        return kind(text=fix_surrogates("".join(self.pieces)), opaque=self.opaque)


@dataclass
class CallDraft:
    """A call that is still arriving. The arguments come as `pieces` of JSON text, or as a finished `value`."""

    id: str = ""
    name: str = ""
    value: object = None
    pieces: list[str] = field(default_factory=list)
    opaque: str | None = None

    def part(self) -> Call:
        """If the name or the arguments are unusable, the call says why."""
        name = fix_surrogates(self.name) or "unnamed"
        call = Call(id=fix_surrogates(self.id), name=name, arguments={}, opaque=self.opaque)
        if not self.name:
            return with_problem(call, "The call does not name a tool.")
        try:
            return call.model_copy(update={"arguments": _parse_arguments("".join(self.pieces) or self.value)})
        except RecursionError:
            return with_problem(call, "The arguments are nested too deeply.")
        except UnicodeError:
            return with_problem(call, "The arguments hold text that is not valid Unicode.")
        except ValueError as error:
            return with_problem(call, f"The arguments are not a valid JSON object: {error}.")


Draft = TextDraft | CallDraft


def block_draft(block: Json, tool: object = None, arguments: object = None) -> TextDraft:
    """A block of a vendor's own tool as a part of a reply. If it is a call, the text says what was called."""
    text = f"{tool} {json.dumps(arguments, ensure_ascii=False) if arguments else ''}".rstrip() if tool else ""
    return TextDraft("reasoning", [text], packed_block(block))


@dataclass
class Reader(ABC):
    """Assembles one reply. A subclass's `_take` fills in `drafts`, `usage` and `stop_reason` from each event."""

    settings: Settings
    body: Json
    """Of the request."""
    position: int
    """The index that the reply will have in the dialog."""
    preview: Preview
    drafts: list[Draft] = field(default_factory=list)
    """The parts of the reply, in order."""
    usage: Usage | None = None
    stop_reason: str = ""
    ended: bool = False
    """The server has said that no event follows."""
    event_bytes: int = 0
    """What the current event adds to the reply. A subclass adds what it does not preview, such as arguments."""
    tokens: float = 0
    """An estimate of what has been written. Any event counts as at least one."""
    note: ResponseNote = field(default_factory=ResponseNote)
    guardrail: GuardrailReport = field(default_factory=GuardrailReport)
    began: float = field(default_factory=lambda: time.monotonic())

    @property
    def complete(self) -> bool:
        """The model has said why it stopped. Only usage can follow, so a broken connection no longer matters."""
        return bool(self.stop_reason)

    def read(self, event: Event) -> None:
        """Consume an event. Raises ModelError if it reports one."""
        self.event_bytes = 0
        self.ended |= event.data.strip() == "[DONE]"
        if not (self.ended or self._ignores(event.name)) and (chunk := self._chunk_in(event)):
            self._note_response(chunk)
            self.guardrail.take(chunk)
            self._take(chunk)
        self.tokens += max(1, self.event_bytes / BYTES_PER_TOKEN)

    def _note_output(self) -> None:
        """Call this when an event holds something that the model wrote. A role, an id or a signature is not that."""
        if self.settings.streams and "first_chunk_ms" not in self.note:
            self.note["first_chunk_ms"] = round((time.monotonic() - self.began) * 1000)

    def _note_response(self, chunk: Json) -> None:
        for name, at_gemini in _NOTED:
            if name not in self.note:
                # Anthropic and Responses open a stream with the response inside an event.
                response = chunk.get("message") or chunk.get("response")
                found = (response if isinstance(response, dict) else chunk).get(name) or chunk.get(at_gemini)
                self._note(name, found)

    def _note(self, name: Literal["id", "model"], found: object) -> None:
        if isinstance(found, str) and _IDENTIFIER.fullmatch(found):
            self.note[name] = found

    def _chunk_in(self, event: Event) -> Json:
        try:
            chunk = as_object(json.loads(event.data))
        except (ValueError, RecursionError):
            if self.complete:
                return {}
            raise ModelError("broken", f"the server sent unreadable JSON: {event.data}", retryable=True) from None
        if chunk.get("error") or "error" in (event.name, chunk.get("type"), chunk.get("object")):
            raise stream_error(chunk)
        return chunk

    def _write(self, draft: TextDraft, piece: str) -> None:
        """Add a piece to a draft, and preview it."""
        if piece:
            self._note_output()
            draft.pieces.append(piece)
            self.event_bytes += len((shown := fix_surrogates(piece)).encode())
            self.preview(Delta(draft.kind, shown))

    def continuation(self) -> Json:
        """Once the body is over: the fields to add to the same request, if the reply goes on in another response."""
        return {}

    def so_far(self) -> Message:
        written = [draft.part() for draft in self.drafts]
        parts = [part for part in written if isinstance(part, Call) or part.text or part.opaque]
        return Message(role="assistant", parts=tuple(parts), model=self.settings.spec, usage=self.usage, partial=True)

    def message(self) -> Message:
        """The reply, once the body is over. Raises ModelError if there is no usable one."""
        reply = self.so_far()
        if refusal := self.guardrail.refusal(self.stop_reason, reply.text):
            refusal.reply = reply
            raise refusal
        if not self.complete:
            raise ModelError("broken", "the reply ended without a finish reason", retryable=True)
        try:
            return self._checked(reply)
        except ModelError as error:
            error.reply = reply
            raise

    def _checked(self, reply: Message) -> Message:
        return runnable(reply, self.position, cut_off=self._is_cut_off() or self._limit_cut_a_call(reply))

    def _limit_cut_a_call(self, reply: Message) -> bool:
        """Some servers report an ordinary stop for a call that the limit cut, so the token count is checked too."""
        limit = self.settings.max_output_tokens
        is_reached = bool(limit and self.usage and self.usage.output_tokens >= limit)
        return is_reached and bool(reply.calls) and not self._may_pass_limit()

    def _may_pass_limit(self) -> bool:
        """Whether the count of the output holds tokens that the limit leaves out. Grok's leaves out its reasoning."""
        return "grok" in self.settings.name.lower()

    def _ignores(self, event_name: str) -> bool:
        return event_name == "ping"

    @abstractmethod
    def _take(self, chunk: Json) -> None:
        """Record the chunk's parts, usage and stop reason. Text goes through `_write`."""

    @abstractmethod
    def _is_cut_off(self) -> bool:
        """Whether `stop_reason` means that the output limit was hit. Raises ModelError if the reply is unusable."""


def fix_surrogates(text: str) -> str:
    """Join surrogate pairs that arrived in halves, and replace the halves that have no partner."""
    return text if text.isascii() else _as_utf16(text).decode("utf-16-le", "replace")


def _parse_arguments(arguments: object) -> Json:
    if isinstance(arguments, str):
        arguments = json.loads(_as_utf16(arguments).decode("utf-16-le")) if arguments.strip() else None
    if arguments is None:
        return {}
    if not isinstance(arguments, dict):
        raise ValueError("expected names and values in braces")
    _check_storable(arguments, MAX_ARGUMENT_DEPTH)
    return arguments


def _check_storable(value: object, levels_left: int) -> None:
    if isinstance(value, str):
        value.encode()
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("numbers must be finite")
    elif isinstance(value, dict | list):
        if not levels_left:
            raise RecursionError
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_storable(item, levels_left - 1)


def _as_utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")
