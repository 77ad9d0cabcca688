"""OpenAI's Responses protocol, the one in which its reasoning models can call tools.

It is used without state: nothing is stored at the vendor, and reasoning travels encrypted in the dialog. So an item
keeps the `id` that the server gave it only where the protocol demands one: on reasoning, and on the vendor's own tools.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from enactor.drivers.models.http.errors import Rejected, stream_error
from enactor.drivers.models.http.fields import Json, as_object, as_objects, as_text, pack, unpack
from enactor.drivers.models.http.history import attachments_in, portable, prompt_in
from enactor.drivers.models.http.reader import PART_BYTES, CallDraft, Draft, Reader, TextDraft, block_draft
from enactor.drivers.models.http.vendor_tools import block_in
from enactor.drivers.models.http.wire import merge_body
from enactor.drivers.models.model import ModelError, Request
from enactor.drivers.models.providers.openai_common import (
    OpenAIWire,
    answer_format,
    check_refusal,
    data_url,
    file_fields,
    invocation,
    is_reasoning_model,
    result_text,
    text_of,
    usage_from,
)
from enactor.drivers.models.providers.openrouter import is_claude_at_openrouter
from enactor.drivers.models.providers.schemas import declaration
from enactor.drivers.models.replies import BYTES_PER_TOKEN
from enactor.nets.agent.messages import Call, Content, Image, Message, Pdf, Reasoning, Result, Text

_ITEM_FRAME_BYTES = 200
"""About what an item's ids and field names take."""

_WRITTEN_BY_MODEL = ("message", "reasoning", "function_call")
_NEEDS_CLIENT = ("computer_call", "local_shell_call", "apply_patch_call", "custom_tool_call", "mcp_approval_request")
"""Calls of OpenAI's built-in tools that it leaves to the client."""

_LIMITS = ("incomplete", "max_output_tokens", "max_messages", "reasoning_deadline_exceeded")
"""Reasons to stop that a retry would only meet again, at the same cost."""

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
            case "response.output_item.added":
                self._note_item(as_object(chunk.get("item")))
            case "response.output_item.done":
                self._items.append(item := as_object(chunk.get("item")))
                self._note_item(item)
                size = len(str(item)) - len(as_text(item.get("encrypted_content"))) - _ITEM_FRAME_BYTES
                size = size if item.get("type") in _WRITTEN_BY_MODEL else 0
                streamed = round((self.tokens - self._tokens_before_item) * BYTES_PER_TOKEN)
                self.event_bytes += PART_BYTES + max(size - streamed, 0)
                self._tokens_before_item = self.tokens + self.event_bytes / BYTES_PER_TOKEN
            case "response.function_call_arguments.delta" | "response.refusal.delta":
                if chunk.get("delta"):
                    self._note_output()
                self.event_bytes += len(as_text(chunk.get("delta")))
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._finish({"status": kind.removeprefix("response.")} | as_object(chunk.get("response")))
            case None if "output" in chunk:
                self._finish(chunk)
                for draft in self.drafts:
                    if isinstance(draft, TextDraft):
                        self._write(TextDraft(draft.kind), draft.part().text)

    def _note_item(self, item: Json) -> None:
        is_call = as_text(item.get("type")).endswith("_call")
        if is_call or item.get("encrypted_content") or text_of(item.get("content")) or text_of(item.get("summary")):
            self._note_output()

    def _finish(self, response: Json) -> None:
        if response.get("error"):
            raise stream_error(response)
        self._items = as_objects(response.get("output")) or self._items
        for item in self._items:
            self._note_item(item)
        self.drafts = list(self._drafts())
        if usage := as_object(response.get("usage")):
            self.usage = usage_from(usage, "input_tokens", "output_tokens")
        reason = as_object(response.get("incomplete_details")).get("reason")
        self.stop_reason, self.ended = as_text(reason) or as_text(response.get("status")), True

    def _is_cut_off(self) -> bool:
        contents = (as_objects(item.get("content")) for item in self._items)
        check_refusal("".join(text_of(content, "refusal") for content in contents), self.stop_reason)
        if self.stop_reason not in ("completed", *_LIMITS):
            raise ModelError("server", f"the server gave up the reply: {self.stop_reason}", retryable=True)
        return self.stop_reason != "completed"

    def _drafts(self) -> Iterator[Draft]:
        for item in self._items:
            match item.get("type"):
                case "message":
                    yield TextDraft("text", [text_of(item.get("content"))], pack({"phase": item.get("phase")}))
                case "reasoning":
                    text = text_of(item.get("summary"), separator="\n\n") or text_of(item.get("content"))
                    sealed = {name: item.get(name) for name in ("id", "encrypted_content")}
                    yield TextDraft("reasoning", [text], pack(sealed) if sealed["encrypted_content"] else None)
                case "function_call":
                    yield CallDraft(as_text(item.get("call_id")), as_text(item.get("name")), item.get("arguments"))
                case kind if kind in _NEEDS_CLIENT or _is_local(item):
                    raise Rejected(f"the model sent a {kind}, but extra_body may hold only tools that the vendor runs")
                case str(kind):
                    yield block_draft(item, item.get("name") or kind, item.get("action") or item.get("arguments"))


def _is_local(item: Json) -> bool:
    """The shell and the search for tools may run on either side."""
    is_local_shell = item.get("type") == "shell_call" and "container_id" not in as_object(item.get("environment"))
    return is_local_shell or item.get("execution") == "client"


class Responses(OpenAIWire):
    reader, route = ResponsesReader, "/responses"

    def body(self, request: Request) -> Json:
        answer = answer_format(request, self.settings)
        # From GPT-6.2, `instructions` is left out of the prompt cache. Local servers may not know the developer role.
        is_openai = self.settings.at_vendor or is_reasoning_model(self.settings.name.rpartition("/")[2])
        system = {"type": "message", "role": "developer", "content": request.system}
        leading: list[Json] = [system] if request.system and is_openai else []
        body = {
            "model": self.settings.name,
            "instructions": None if leading else request.system or None,
            "input": leading + [item for message in portable(request, self.settings.spec) for item in _items(message)],
            # Left to itself this protocol is strict, which would make a tool's optional arguments required.
            "tools": [{"type": "function", **declaration(tool), "strict": False} for tool in request.tools] or None,
            "text": answer and {"format": {"type": "json_schema", **answer}},
            "temperature": self.settings.temperature,
            "max_output_tokens": self.settings.max_output_tokens,
            "store": False,
            "include": None if self.settings.name.startswith(_WITHOUT_REASONING) else ["reasoning.encrypted_content"],
            "cache_control": {"type": "ephemeral"} if is_claude_at_openrouter(self.settings) else None,
            "stream": True,
        }
        return merge_body(body, self.settings.extra_body)


def _assistant_items(message: Message) -> Iterator[Json]:
    for part in message.parts:
        match part:
            case Text():
                yield {"type": "message", "role": "assistant", "content": part.text, **unpack(part.opaque)}
            case Reasoning() if block := block_in(part):
                yield block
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
    text, attachments = result_text(result), attachments_in(result)
    return [_input(Text(text=text)), *map(_input, attachments)] if attachments else text


def _input(part: Content) -> Json:
    match part:
        case Text():
            return {"type": "input_text", "text": part.text}
        case Image():
            return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
        case Pdf():
            return {"type": "input_file", **file_fields(part)}
