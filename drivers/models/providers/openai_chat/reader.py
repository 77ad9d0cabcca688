"""Chat-completions events, gathered into a message."""

from typing import Literal

from enactor.drivers.models.http.fields import Json, as_count, as_object, as_objects, as_text, pack
from enactor.drivers.models.http.reading import PART_BYTES, CallDraft, Draft, Prose, Reader
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.model import Delta, ModelError
from enactor.drivers.models.providers.openai_chat.request import ECHOED_REASONING
from enactor.drivers.models.providers.openai_common import check_refusal, text_of, usage_from

_ABANDONED = ("error", "abort", "insufficient_system_resource")
"""Finish reasons with which compatible servers say that they, and not the model, stopped the reply."""


class ChatReader(Reader):
    def __init__(self, settings: Settings, position: int) -> None:
        super().__init__(settings, position)
        self._reasoning, self._text = Prose("reasoning"), Prose("text")
        self._refusal: list[str] = []
        self._calls: list[CallDraft] = []
        self._call_at: dict[int, CallDraft] = {}

    def _heeds(self, event_name: str) -> bool:
        return event_name in ("message", "error", "unframed")

    def _take(self, chunk: Json) -> list[Delta]:
        if usage := as_object(chunk.get("usage")):
            self._usage = usage_from(usage, "prompt_tokens", "completion_tokens")
        choice = next((choice for choice in as_objects(chunk.get("choices")) if not choice.get("index")), {})
        self._stop_reason = as_text(choice.get("finish_reason")) or self._stop_reason
        streamed = "delta" in choice
        return self._add(as_object(choice.get("delta" if streamed else "message")), streamed)

    def _judge_stop(self) -> Literal["whole", "cut off"]:
        if self._stop_reason in _ABANDONED:
            raise ModelError("server", f"the server gave up the reply: {self._stop_reason}", retryable=True)
        check_refusal("".join(self._refusal), self._stop_reason)
        return "cut off" if self._stop_reason in ("length", "model_length") else "whole"

    def _drafts(self) -> list[Draft]:
        return [self._reasoning, self._text, *self._calls]

    def _add(self, delta: Json, streamed: bool) -> list[Delta]:
        if echoed := as_text(delta.get(ECHOED_REASONING)):
            self._reasoning.opaque = ECHOED_REASONING
        if refusal := as_text(delta.get("refusal")):
            self._refusal.append(refusal)
            self._unshown_bytes += len(refusal)
        fragments = as_objects(delta.get("tool_calls"))
        if not fragments and (legacy := as_object(delta.get("function_call"))):
            fragments = [{"function": legacy}]
        for place, fragment in enumerate(fragments):
            self._add_fragment(fragment, as_count(fragment.get("index")) if streamed else place)
        reasoning = echoed or as_text(delta.get("reasoning"))
        return self._reasoning.add(reasoning) + self._text.add(text_of(delta.get("content")))

    def _add_fragment(self, fragment: Json, index: int) -> None:
        function = as_object(fragment.get("function"))
        id, name, arguments = as_text(fragment.get("id")), as_text(function.get("name")), function.get("arguments")
        draft = self._call_at.get(index)
        if draft is None or _starts_another_call(draft, id, name, arguments):
            draft = self._call_at[index] = CallDraft()
            self._calls.append(draft)
            self._unshown_bytes += PART_BYTES + len(name)
        self._unshown_bytes += len(str(arguments or "")) or 1
        draft.id, draft.name = draft.id or id, draft.name or name
        if isinstance(arguments, str):
            draft.pieces.append(arguments)
        elif arguments is not None:
            draft.value = arguments
        if extra := as_object(fragment.get("extra_content")):  # Gemini's signature, which it wants back.
            draft.opaque = pack(extra)


def _starts_another_call(draft: CallDraft, id: str, name: str, arguments: object) -> bool:
    """Whether a fragment with the index of `draft` is no part of it.

    Some gateways put parallel calls at one index, some give each fragment a new id, and some repeat the
    name. So it takes a name, and then a different id, a different name, or a second set of arguments.
    """
    if not (name and draft.name):
        return False
    if name != draft.name:
        return True
    if id and draft.id:
        return id != draft.id
    opens = isinstance(arguments, dict) or as_text(arguments).startswith("{")
    return opens and bool(draft.value or any(draft.pieces)) and not draft.part().problem
