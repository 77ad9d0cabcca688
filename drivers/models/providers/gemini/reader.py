"""generateContent events, gathered into a message. Each is a response of its own, holding the new parts."""

from collections.abc import Iterable
from typing import Literal

from enactor.drivers.models.http.faults import SignatureRefused
from enactor.drivers.models.http.fields import Json, as_count, as_object, as_objects, as_text, pack
from enactor.drivers.models.http.reading import PART_BYTES, CallDraft, Draft, Prose, Reader
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.model import Delta, ModelError
from enactor.drivers.models.providers.gemini.request import SIGNATURE
from enactor.nets.agent.messages import Usage

_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE")


class GeminiReader(Reader):
    def __init__(self, settings: Settings, position: int) -> None:
        super().__init__(settings, position)
        self._parts: list[Draft] = []

    def _take(self, chunk: Json) -> list[Delta]:
        if reason := as_object(chunk.get("promptFeedback")).get("blockReason"):
            raise ModelError("refused", f"the provider's content filter blocked the prompt: {reason}")
        if usage := as_object(chunk.get("usageMetadata")):
            self._usage = _usage(usage)
        candidate = next((each for each in as_objects(chunk.get("candidates")) if not each.get("index")), {})
        self._stop_reason = as_text(candidate.get("finishReason")) or self._stop_reason
        parts = as_objects(as_object(candidate.get("content")).get("parts"))
        return [delta for part in parts for delta in self._add(part)]

    def _judge_stop(self) -> Literal["whole", "cut off"]:
        match self._stop_reason:
            case "STOP":
                return "whole"
            case "MAX_TOKENS" | "CONTINUATION":
                return "cut off"
            case "MISSING_THOUGHT_SIGNATURE":
                raise SignatureRefused("the model found a thought signature missing")
            case reason if reason.removeprefix("IMAGE_") in _BLOCKED:
                raise ModelError("refused", f"the provider's content filter stopped the reply: {reason}")
        raise ModelError("broken", f"the model gave up the reply: {self._stop_reason}", retryable=True)

    def _drafts(self) -> Iterable[Draft]:
        return self._parts

    def _add(self, part: Json) -> list[Delta]:
        signed = {SIGNATURE: part.get(SIGNATURE)}
        if "functionCall" in part:
            call = as_object(part["functionCall"])
            id, name = as_text(call.get("id")), as_text(call.get("name"))
            self._parts.append(CallDraft(id, name, call.get("args"), opaque=pack({**signed, "id": id})))
            self._unshown_bytes += PART_BYTES + len(str(call))
            return []
        prose = Prose("reasoning" if part.get("thought") else "text", opaque=pack(signed))
        match self._parts:  # A signature covers its own part, so only unsigned pieces are joined.
            case [*_, Prose(opaque=None) as last] if last.kind == prose.kind and not prose.opaque:
                prose = last
            case _:
                self._parts.append(prose)
                self._unshown_bytes += PART_BYTES
        return prose.add(as_text(part.get("text")))


def _usage(usage: Json) -> Usage:
    thoughts = as_count(usage.get("thoughtsTokenCount"))
    return Usage(
        input_tokens=as_count(usage.get("promptTokenCount")),
        output_tokens=as_count(usage.get("candidatesTokenCount")) + thoughts,
        cached_tokens=as_count(usage.get("cachedContentTokenCount")),
        reasoning_tokens=thoughts,
    )
