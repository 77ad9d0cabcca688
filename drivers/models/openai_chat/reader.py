"""Chat-completions events, gathered into a message. A plain JSON answer reads as a stream of one event."""

import json
from dataclasses import dataclass, field

from enactor.drivers.models.model import Delta, ModelError
from enactor.drivers.models.openai_chat.errors import stream_error
from enactor.drivers.models.openai_chat.request import ECHOED_REASONING, Json
from enactor.drivers.models.replies import assistant_message, checked_call, storable, token_count
from enactor.drivers.models.settings import Settings
from enactor.drivers.models.sse import Event
from enactor.nets.messages import Call, Message, Reasoning, Text, Usage

_ABANDONED = ("error", "abort", "insufficient_system_resource")
"""Finish reasons with which compatible servers say that they, and not the model, stopped the reply."""


class ChatReader:
    def __init__(self, settings: Settings, position: int) -> None:
        self._settings, self._position = settings, position
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._refusal: list[str] = []
        self._echo_reasoning = False
        self._calls: list[_CallDraft] = []
        self._call_at: dict[int, _CallDraft] = {}
        self._usage: Usage | None = None
        self._finish_reason = ""
        self.ended = False

    @property
    def complete(self) -> bool:
        return bool(self._finish_reason)

    def read(self, event: Event) -> list[Delta]:
        self.ended |= event.data.strip() == "[DONE]"
        if self.ended or event.name not in ("message", "error", "unframed"):
            return []
        try:
            chunk = _object(json.loads(event.data))
        except (ValueError, RecursionError):
            if self.complete:
                return []
            raise ModelError("broken", f"the server sent unreadable JSON: {event.data}", retryable=True) from None
        if chunk.get("error") or event.name == "error" or chunk.get("object") == "error":
            raise stream_error(chunk)
        if usage := _object(chunk.get("usage")):
            self._usage = _usage(usage)
        choice = next((choice for choice in _objects(chunk.get("choices")) if not choice.get("index")), {})
        self._finish_reason = _string(choice.get("finish_reason")) or self._finish_reason
        streamed = "delta" in choice
        return self._add(_object(choice.get("delta" if streamed else "message")), streamed)

    def message(self) -> Message:
        if not self.complete:
            raise ModelError("broken", "the reply ended without a finish reason", retryable=True)
        if self._finish_reason in _ABANDONED:
            raise ModelError("server", f"the server gave up the reply: {self._finish_reason}", retryable=True)
        if self._refusal:
            raise ModelError("refused", f"the model refused: {''.join(self._refusal)}")
        if self._finish_reason == "content_filter":
            raise ModelError("refused", "the provider's content filter stopped the reply")
        parts: list[Reasoning | Text | Call] = []
        if self._reasoning:
            mark = ECHOED_REASONING if self._echo_reasoning else None
            parts.append(Reasoning(text=storable("".join(self._reasoning)), opaque=mark))
        if self._text:
            parts.append(Text(text=storable("".join(self._text))))
        parts += [draft.call() for draft in self._calls]
        return assistant_message(
            parts,
            model=self._settings.spec,
            usage=self._usage,
            cut_off=self._cut_off(),
            position=self._position,
        )

    def _cut_off(self) -> bool:
        """vLLM can report `tool_calls` for a call that the limit cut, so the token count is heeded too."""
        limit = self._settings.max_output_tokens
        spent = bool(self._calls and limit and self._usage and self._usage.output_tokens >= limit)
        return spent or self._finish_reason == "length"

    def _add(self, delta: Json, streamed: bool) -> list[Delta]:
        previews = []
        echoed = _string(delta.get(ECHOED_REASONING))
        self._echo_reasoning |= bool(echoed)
        if reasoning := echoed or _string(delta.get("reasoning")):
            self._reasoning.append(reasoning)
            previews.append(Delta("reasoning", storable(reasoning)))
        if text := _text(delta.get("content")):
            self._text.append(text)
            previews.append(Delta("text", storable(text)))
        if refusal := _string(delta.get("refusal")):
            self._refusal.append(refusal)
        fragments = _objects(delta.get("tool_calls"))
        if not fragments and (legacy := _object(delta.get("function_call"))):
            fragments = [{"function": legacy}]
        for place, fragment in enumerate(fragments):
            self._add_fragment(fragment, token_count(fragment.get("index")) if streamed else place)
        return previews

    def _add_fragment(self, fragment: Json, index: int) -> None:
        function = _object(fragment.get("function"))
        id, name, arguments = (
            _string(fragment.get("id")),
            _string(function.get("name")),
            function.get("arguments"),
        )
        draft = self._call_at.get(index)
        if draft is None or draft.is_followed_by(id, name, arguments):
            draft = self._call_at[index] = _CallDraft()
            self._calls.append(draft)
        draft.id, draft.name = draft.id or id, draft.name or name
        if isinstance(arguments, str):
            draft.pieces.append(arguments)
        elif arguments is not None:
            draft.value = arguments
        if extra := fragment.get("extra_content"):  # Gemini's signature, which it wants back.
            draft.opaque = _opaque(extra)


@dataclass
class _CallDraft:
    """The arguments come as `pieces` of JSON text or, from some servers, as a finished `value`."""

    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    value: object = None
    opaque: str | None = None

    def is_followed_by(self, id: str, name: str, arguments: object) -> bool:
        """Whether a fragment with this call's index starts another call.

        Some gateways put parallel calls at one index, some give each fragment a new id, and some repeat the
        name. So it takes a name, and then a different id, a different name, or a second set of arguments.
        """
        if not (name and self.name):
            return False
        if name != self.name:
            return True
        if id and self.id:
            return id != self.id
        opens = isinstance(arguments, dict) or _string(arguments).startswith("{")
        return opens and bool(self.value or any(self.pieces)) and not self.call().problem

    def call(self) -> Call:
        return checked_call(self.id, self.name, "".join(self.pieces) or self.value, self.opaque)


def _usage(usage: Json) -> Usage:
    return Usage(
        input_tokens=token_count(usage.get("prompt_tokens")),
        output_tokens=token_count(usage.get("completion_tokens")),
        cached_tokens=token_count(_object(usage.get("prompt_tokens_details")).get("cached_tokens")),
        reasoning_tokens=token_count(_object(usage.get("completion_tokens_details")).get("reasoning_tokens")),
    )


def _opaque(value: object) -> str | None:
    try:
        return json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return None


def _text(content: object) -> str:
    return _string(content) or "".join(_string(part.get("text")) for part in _objects(content))


# Servers differ in what they omit, set to null or give another type. All of those read as empty.


def _string(value: object) -> str:
    return value if isinstance(value, str) else ""


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
