"""OpenAI's Responses protocol, the one in which its reasoning models can call tools.

It is used without state: nothing is stored at the vendor, and reasoning travels encrypted in the dialog. So no item
is sent with the `id` that the server gave it, which the server would look for in its store.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from enactor.drivers.models.http.errors import stream_error
from enactor.drivers.models.http.fields import Json, as_object, as_objects, as_text, pack, unpack
from enactor.drivers.models.http.history import images_in, portable, prompt_in
from enactor.drivers.models.http.reader import BYTES_PER_TOKEN, PART_BYTES, CallDraft, Draft, Reader, TextDraft
from enactor.drivers.models.http.wire import WireFormat, merge_body
from enactor.drivers.models.model import ModelError, Request
from enactor.drivers.models.providers.openai_common import (
    answer_format,
    check_refusal,
    data_url,
    invocation,
    result_text,
    route_url,
    text_of,
    usage_from,
)
from enactor.drivers.models.providers.schemas import declaration
from enactor.nets.agent.messages import Call, Image, Message, Reasoning, Result, Text

_ITEM_FRAME_BYTES = 200
"""About what an item's ids and field names take."""

_WITHOUT_REASONING = ("gpt-3", "gpt-4", "chatgpt-")
"""Models that refuse to be asked for encrypted reasoning."""


@dataclass
class ResponsesReader(Reader):
    """Deltas are only previewed, since each item comes again whole."""

    _items: list[Json] = field(default_factory=list)
    _tokens_before_item: float = 0

    def _take(self, chunk: Json) -> None:
        match chunk.get("type"):
            case "response.output_text.delta":
                self._write(TextDraft("text"), as_text(chunk.get("delta")))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._write(TextDraft("reasoning"), as_text(chunk.get("delta")))
            case "response.reasoning_summary_part.added" if chunk.get("summary_index"):
                self._write(TextDraft("reasoning"), "\n\n")
            case "response.output_item.done":
                self._items.append(item := as_object(chunk.get("item")))
                size = len(str(item)) - len(as_text(item.get("encrypted_content"))) - _ITEM_FRAME_BYTES
                streamed = round((self.tokens - self._tokens_before_item) * BYTES_PER_TOKEN)
                self.event_bytes += PART_BYTES + max(size - streamed, 0)
                self._tokens_before_item = self.tokens + self.event_bytes / BYTES_PER_TOKEN
            case "response.function_call_arguments.delta" | "response.refusal.delta":
                self.event_bytes += len(as_text(chunk.get("delta")))
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._finish({"status": kind.removeprefix("response.")} | as_object(chunk.get("response")))
            case None if "output" in chunk:
                self._finish(chunk)
                for draft in self.drafts:
                    if isinstance(draft, TextDraft):
                        self._write(TextDraft(draft.kind), draft.part().text)

    def _finish(self, response: Json) -> None:
        if response.get("error"):
            raise stream_error(response)
        self._items = as_objects(response.get("output")) or self._items
        self.drafts = list(self._drafts())
        if usage := as_object(response.get("usage")):
            self.usage = usage_from(usage, "input_tokens", "output_tokens")
        reason = as_object(response.get("incomplete_details")).get("reason")
        self.stop_reason, self.ended = as_text(reason) or as_text(response.get("status")), True

    def _is_cut_off(self) -> bool:
        contents = (as_objects(item.get("content")) for item in self._items)
        check_refusal("".join(text_of(content, "refusal") for content in contents), self.stop_reason)
        if self.stop_reason not in ("completed", "incomplete", "max_output_tokens"):
            raise ModelError("server", f"the server gave up the reply: {self.stop_reason}", retryable=True)
        return self.stop_reason != "completed"

    def _drafts(self) -> Iterator[Draft]:
        for item in self._items:
            match item.get("type"):
                case "message":
                    yield TextDraft("text", [text_of(item.get("content"))], pack({"phase": item.get("phase")}))
                case "reasoning":
                    text = text_of(item.get("summary"), separator="\n\n") or text_of(item.get("content"))
                    yield TextDraft("reasoning", [text], pack({"encrypted_content": item.get("encrypted_content")}))
                case "function_call":
                    yield CallDraft(as_text(item.get("call_id")), as_text(item.get("name")), item.get("arguments"))


class Responses(WireFormat):
    reader = ResponsesReader

    def url(self) -> str:
        return route_url(self.settings.base_url, "/responses")

    def body(self, request: Request) -> Json:
        answer = answer_format(request, self.settings)
        body = {
            "model": self.settings.name,
            "instructions": request.system or None,
            "input": [item for message in portable(request, self.settings.spec) for item in _items(message)],
            # Left to itself this protocol is strict, which would make a tool's optional arguments required.
            "tools": [{"type": "function", **declaration(tool), "strict": False} for tool in request.tools] or None,
            "text": answer and {"format": {"type": "json_schema", **answer}},
            "temperature": self.settings.temperature,
            "max_output_tokens": self.settings.max_output_tokens,
            "store": False,
            "include": None if self.settings.name.startswith(_WITHOUT_REASONING) else ["reasoning.encrypted_content"],
            "stream": True,
        }
        return merge_body(body, self.settings.extra_body)


def _assistant_items(message: Message) -> Iterator[Json]:
    for part in message.parts:
        match part:
            case Text():
                content = [{"type": "output_text", "text": part.text}]
                yield {"type": "message", "role": "assistant", "content": content, **unpack(part.opaque)}
            case Reasoning() if encrypted := unpack(part.opaque):
                summary = [{"type": "summary_text", "text": part.text}] if part.text else []
                yield {"type": "reasoning", "summary": summary, **encrypted}
            case Call():
                yield {"type": "function_call", "call_id": part.id, **invocation(part)}


def _items(message: Message) -> Iterator[Json]:
    if message.role == "assistant":
        yield from _assistant_items(message)
        return
    for result in message.results:
        yield {"type": "function_call_output", "call_id": result.call_id, "output": _output(result)}
    if content := [_input(part) for part in prompt_in(message)]:
        yield {"type": "message", "role": "user", "content": content}


def _output(result: Result) -> str | list[Json]:
    text, images = result_text(result), images_in(result)
    return [_input(Text(text=text)), *map(_input, images)] if images else text


def _input(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": data_url(part)}
