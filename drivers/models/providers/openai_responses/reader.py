"""Responses events, gathered into a message. Deltas are only previewed, since each item comes again whole."""

from collections.abc import Iterator
from typing import Literal

from enactor.drivers.models.http.fields import Json, as_object, as_objects, as_text, pack
from enactor.drivers.models.http.reading import BYTES_PER_TOKEN, PART_BYTES, CallDraft, Draft, Prose, Reader
from enactor.drivers.models.http.refusals import stream_error
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.model import Delta, ModelError
from enactor.drivers.models.providers.openai_common import check_refusal, text_of, usage_from

_ITEM_FRAME_BYTES = 200
"""About what an item's ids and field names take."""


class ResponsesReader(Reader):
    def __init__(self, settings: Settings, position: int) -> None:
        super().__init__(settings, position)
        self._items: list[Json] = []
        self._tokens_before_item = 0.0

    def _take(self, chunk: Json) -> list[Delta]:
        match chunk.get("type"):
            case "response.output_text.delta":
                return Prose("text").add(as_text(chunk.get("delta")))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                return Prose("reasoning").add(as_text(chunk.get("delta")))
            case "response.reasoning_summary_part.added" if chunk.get("summary_index"):
                return [Delta("reasoning", "\n\n")]
            case "response.output_item.done":
                self._items.append(item := as_object(chunk.get("item")))
                size = len(str(item)) - len(as_text(item.get("encrypted_content"))) - _ITEM_FRAME_BYTES
                streamed = round((self.tokens - self._tokens_before_item) * BYTES_PER_TOKEN)
                self._unshown_bytes += PART_BYTES + max(size - streamed, 0)
                self._tokens_before_item = self.tokens + self._unshown_bytes / BYTES_PER_TOKEN
            case "response.function_call_arguments.delta" | "response.refusal.delta":
                self._unshown_bytes += len(as_text(chunk.get("delta")))
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._finish({"status": kind.removeprefix("response.")} | as_object(chunk.get("response")))
            case None if "output" in chunk:
                self._finish(chunk)
                parts = [(draft.kind, draft.part().text) for draft in self._drafts() if isinstance(draft, Prose)]
                return [Delta(kind, text) for kind, text in parts if text]
        return []

    def _finish(self, response: Json) -> None:
        if response.get("error"):
            raise stream_error(response)
        self._items = as_objects(response.get("output")) or self._items
        if usage := as_object(response.get("usage")):
            self._usage = usage_from(usage, "input_tokens", "output_tokens")
        reason = as_object(response.get("incomplete_details")).get("reason")
        self._stop_reason, self.ended = as_text(reason) or as_text(response.get("status")), True

    def _judge_stop(self) -> Literal["whole", "cut off"]:
        contents = (as_objects(item.get("content")) for item in self._items)
        check_refusal("".join(text_of(content, "refusal") for content in contents), self._stop_reason)
        if self._stop_reason not in ("completed", "incomplete", "max_output_tokens"):
            raise ModelError("server", f"the server gave up the reply: {self._stop_reason}", retryable=True)
        return "whole" if self._stop_reason == "completed" else "cut off"

    def _drafts(self) -> Iterator[Draft]:
        for item in self._items:
            match item.get("type"):
                case "message":
                    yield Prose("text", [text_of(item.get("content"))], pack({"phase": item.get("phase")}))
                case "reasoning":
                    text = text_of(item.get("summary"), separator="\n\n") or text_of(item.get("content"))
                    yield Prose("reasoning", [text], pack({"encrypted_content": item.get("encrypted_content")}))
                case "function_call":
                    yield CallDraft(as_text(item.get("call_id")), as_text(item.get("name")), item.get("arguments"))
