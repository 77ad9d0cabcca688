"""OpenAI's chat-completions protocol, which Ollama, llama.cpp, vLLM and most gateways speak too."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from enactor.drivers.models.call_ids import portable_id
from enactor.drivers.models.http.errors import stream_error
from enactor.drivers.models.http.fields import Json, as_count, as_object, as_objects, as_text, pack, parse_json, unpack
from enactor.drivers.models.http.history import alternating, attachments_apart, portable, prompt_in, without_pdfs
from enactor.drivers.models.http.reader import PART_BYTES, CallDraft, Reader, TextDraft
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.wire import merge_body
from enactor.drivers.models.model import ModelError, Request
from enactor.drivers.models.providers.anthropic_prefix import mark_chat_for_cache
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
from enactor.drivers.models.providers.openrouter import is_alibaba_at_openrouter, is_claude_at_openrouter
from enactor.drivers.models.providers.schemas import declaration
from enactor.nets.agent.messages import Call, Content, Image, Message, Pdf, Text

_ABANDONED = ("error", "abort", "insufficient_system_resource")
"""Finish reasons with which compatible servers say that they, and not the model, stopped the reply."""

REASONING_FIELDS = ("reasoning_content", "reasoning")
"""Reasoning goes back in the field that it came in. That name is the part's `opaque` data."""
DETAILS = "reasoning_details"
"""OpenRouter's field for signed or encrypted reasoning, which must go back as it came."""

_MISTRAL = re.compile("mi[sx]tral|(code|dev|magi|mini)stral|(pi|vo)xtral")
"""Known to want alternating roles. Any other server says so by refusing a request."""


@dataclass
class ChatReader(Reader):
    _refusal: list[str] = field(default_factory=list)
    _call_at: dict[int, CallDraft] = field(default_factory=dict)
    _details: list[Json] = field(default_factory=list)
    _named_again: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._reasoning, self._text = TextDraft("reasoning"), TextDraft("text")
        self.drafts += [self._reasoning, self._text]

    def message(self) -> Message:
        self.drafts.insert(1, TextDraft("reasoning", opaque=pack({DETAILS: self._details})))
        return super().message()

    def _ignores(self, event_name: str) -> bool:
        return event_name not in ("message", "error", "unframed")

    def _take(self, chunk: Json) -> None:
        groq = as_object(chunk.get("x_groq"))
        if groq.get("error"):
            raise stream_error(groq)
        if usage := as_object(chunk.get("usage") or groq.get("usage")):
            self.usage = usage_from(usage, "prompt_tokens", "completion_tokens")
        choice = next((choice for choice in as_objects(chunk.get("choices")) if not choice.get("index")), {})
        if choice.get("error"):  # OpenRouter's place for it.
            raise stream_error(choice)
        self.stop_reason = as_text(choice.get("finish_reason")) or self.stop_reason
        streamed = "delta" in choice
        self._add(as_object(choice.get("delta" if streamed else "message")), streamed)

    def _is_cut_off(self) -> bool:
        if self.stop_reason in _ABANDONED:
            raise ModelError("server", f"the server gave up the reply: {self.stop_reason}", retryable=True)
        if self.stop_reason == "repetition":  # vLLM's.
            raise ModelError("broken", "the server stopped the reply for repeating itself", retryable=True)
        check_refusal("".join(self._refusal), self.stop_reason)
        return self.stop_reason in ("length", "model_length")

    def _add(self, delta: Json, streamed: bool) -> None:
        if refusal := as_text(delta.get("refusal")):
            self._note_output()
            self._refusal.append(refusal)
            self.event_bytes += len(refusal)
        for detail in as_objects(delta.get(DETAILS)):
            self._add_detail(detail, streamed)
        fragments = as_objects(delta.get("tool_calls"))
        if not fragments and (legacy := as_object(delta.get("function_call"))):
            fragments = [{"function": legacy}]
        for place, fragment in enumerate(fragments):
            self._add_fragment(fragment, self._index_of(fragment, place) if streamed else place)
        if name := next((name for name in REASONING_FIELDS if as_text(delta.get(name))), None):
            self._reasoning.opaque = name
            self._write(self._reasoning, delta[name])
        for part in as_objects(delta.get("content")):
            if part.get("type") == "thinking":  # Mistral's place for reasoning.
                signature = as_text(part.get("signature")) or unpack(self._reasoning.opaque).get("signature")
                self._reasoning.opaque = pack({"type": "thinking", "signature": signature})
                self._write(self._reasoning, text_of(part.get("thinking")))
        self._write(self._text, text_of(delta.get("content")))

    def _add_detail(self, piece: Json, streamed: bool) -> None:
        """A stream gives a text or a summary in pieces, and its signature last."""
        if any(piece.get(key) for key in ("text", "summary", "data")):
            self._note_output()
        last = self._details[-1] if streamed and self._details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(as_text(piece.get("type")))
        if name and all(last.get(key) == piece.get(key) for key in ("type", "index")) and not last.get("signature"):
            whole = as_text(last.get(name)) + as_text(piece.get(name))
            last |= {key: value for key, value in piece.items() if value} | {name: whole}
        else:
            self._details.append(piece)

    def _index_of(self, fragment: Json, place: int) -> int:
        """A fragment without an index continues the call with its id, or else the latest."""
        if fragment.get("index") is not None:
            return as_count(fragment["index"])
        id, name = as_text(fragment.get("id")), as_text(as_object(fragment.get("function")).get("name"))
        known = [index for index, draft in self._call_at.items() if not id or draft.id == id]
        if name and (place or not known):
            return max(self._call_at, default=-1) + 1
        return max(known or self._call_at, default=0)

    def _add_fragment(self, fragment: Json, index: int) -> None:
        function = as_object(fragment.get("function"))
        id, name, arguments = as_text(fragment.get("id")), as_text(function.get("name")), function.get("arguments")
        if name or arguments:
            self._note_output()
        draft = self._call_at.get(index)
        if draft is None or _is_another_call(draft, id, name):
            draft = self._start_call(index, name)
        elif name or index in self._named_again:
            # With ids that are missing or alike, only a second set of arguments shows a second call of one tool.
            opens = isinstance(arguments, dict) or as_text(arguments).lstrip().startswith("{")
            self._named_again.add(index)
            if opens and _is_whole(draft):
                is_resent = id and arguments in (draft.value, "".join(draft.pieces))
                draft = draft if is_resent else self._start_call(index, draft.name)
        self.event_bytes += len(str(arguments or "")) or 1
        draft.id, draft.name = draft.id or id, draft.name or name
        if isinstance(arguments, str):
            draft.pieces.append(arguments)
        elif arguments is not None:
            draft.value = arguments
        if extra := as_object(fragment.get("extra_content")):  # Gemini's signature, which it wants back.
            draft.opaque = pack(extra)

    def _start_call(self, index: int, name: str) -> CallDraft:
        draft = self._call_at[index] = CallDraft(name=name)
        self.drafts.append(draft)
        self._named_again.discard(index)
        self.event_bytes += PART_BYTES + len(name)
        return draft


class ChatCompletions(OpenAIWire):
    reader, route = ChatReader, "/chat/completions"

    def body(self, request: Request) -> Json:
        answer = answer_format(request, self.settings)
        messages = list(_messages(request, self.settings, self.must_alternate))
        at_mistral = self.settings.is_at("mistral.ai")
        # Mistral's API refuses `stream_options`, and reports usage unasked.
        asks_for_usage = self.settings.streams and not at_mistral
        wants_marks = is_alibaba_at_openrouter(self.settings)
        body = {
            "model": self.settings.name,
            "messages": messages,
            "tools": [{"type": "function", "function": declaration(tool)} for tool in request.tools] or None,
            "response_format": answer and {"type": "json_schema", "json_schema": answer},
            "temperature": self.settings.temperature,
            _output_limit_field(self.settings): self.settings.max_output_tokens,
            "stream": True,
            "cache_control": {"type": "ephemeral"} if wants_marks or is_claude_at_openrouter(self.settings) else None,
            # Mistral caches for requests that share a key. Those that start alike get the same one.
            "prompt_cache_key": portable_id(messages[:1]) if at_mistral else None,
            "stream_options": {"include_usage": True} if asks_for_usage else None,
        }
        merged = merge_body(body, self.settings.extra_body)
        if wants_marks and (mark := as_object(merged.pop("cache_control", None))):
            mark_chat_for_cache(messages, mark)
        return merged


def _is_another_call(draft: CallDraft, id: str, name: str) -> bool:
    """Whether a fragment with the index of `draft` is no part of it.

    Some gateways put parallel calls at one index, some give each fragment a new id, and some repeat the
    name. So it takes a name, and then a different name or a different id.
    """
    return bool(name and draft.name and (name != draft.name or (id and draft.id and id != draft.id)))


def _is_whole(draft: CallDraft) -> bool:
    return bool(draft.value) or (any(draft.pieces) and parse_json("".join(draft.pieces)) is not None)


def _output_limit_field(settings: Settings) -> str:
    """OpenAI's reasoning models refuse the old name, and Ollama silently ignores the new one."""
    hosts = ".openai.com", ".azure.com", ".azure.us", ".azure.cn"
    hosted_by_openai = settings.provider == "azure" or settings.host.endswith(hosts)
    named_by_openai = settings.provider == "openai" and is_reasoning_model(settings.name)
    return "max_completion_tokens" if hosted_by_openai or named_by_openai else "max_tokens"


def _messages(request: Request, settings: Settings, must_alternate: bool) -> Iterator[Json]:
    identity = f"{settings.host} {settings.name}".lower()
    # Given tools, DeepSeek refuses a reply that lacks the field, even one with no call or by another model.
    requires_reasoning = "deepseek" in identity
    if request.system:
        yield {"role": "system", "content": request.system}
    dialog = portable(request, settings.spec)
    dialog = attachments_apart(without_pdfs(dialog) if settings.provider == "ollama" else dialog)
    for message in alternating(dialog) if must_alternate or _MISTRAL.search(identity) else dialog:
        if message.role == "assistant":
            yield _assistant(message, bool(request.tools), requires_reasoning)
            continue
        for result in message.results:
            yield {"role": "tool", "tool_call_id": result.call_id, "content": result_text(result)}
        if prompt := prompt_in(message):
            yield {"role": "user", "content": _content(prompt, settings)}


def _assistant(message: Message, has_tools: bool, requires_reasoning: bool) -> Json:
    sent: Json = {"role": "assistant", "content": message.text or None}
    thoughts = [part for part in message.parts if part.type == "reasoning"]
    for part in thoughts:
        if (thinking := unpack(part.opaque)).get("type") == "thinking":
            thinking["thinking"] = [{"type": "text", "text": part.text}]
            sent["content"] = [thinking, {"type": "text", "text": message.text}] if message.text else [thinking]
    if details := [detail for part in thoughts for detail in as_objects(unpack(part.opaque).get(DETAILS))]:
        sent[DETAILS] = details
    if calls := message.calls:
        sent["tool_calls"] = [_call(call) for call in calls]
    if calls or has_tools:
        sent |= {part.opaque: part.text for part in thoughts if part.opaque in REASONING_FIELDS}
        if details:
            sent.pop("reasoning", None)  # The details repeat it.
        if requires_reasoning:
            sent.setdefault("reasoning_content", "")
    return sent


def _call(call: Call) -> Json:
    sent: Json = {"id": call.id, "type": "function", "function": invocation(call)}
    if call.opaque:
        sent["extra_content"] = unpack(call.opaque)
    return sent


def _content(parts: Sequence[Content], settings: Settings) -> str | list[Json]:
    """A plain string where that will do, since servers without vision may accept nothing else."""
    texts = [part.text for part in parts if isinstance(part, Text)]
    return "\n\n".join(texts) if len(texts) == len(parts) else [_part(part, settings) for part in parts]


def _part(part: Content, settings: Settings) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            return {"type": "image_url", "image_url": {"url": data_url(part)}}
        case Pdf() if settings.is_at("mistral.ai"):
            return {"type": "document_url", "document_url": data_url(part)}
        case Pdf():
            return {"type": "file", "file": file_fields(part)}
