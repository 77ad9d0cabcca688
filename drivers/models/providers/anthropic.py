"""Anthropic's Messages protocol, which Ollama and llama.cpp imitate."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from enactor.drivers.models.http.fields import Json, as_count, as_object, as_objects, as_text, pack, parse_json, unpack
from enactor.drivers.models.http.history import attachments_in, portable, prompted, with_parts, without_final_reasoning
from enactor.drivers.models.http.reader import PART_BYTES, CallDraft, Draft, Reader, TextDraft, block_draft
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.vendor_tools import Paused, block_in
from enactor.drivers.models.http.wire import WireFormat, bearer, merge_body, versioned_url
from enactor.drivers.models.model import Delta, ModelError, Request
from enactor.drivers.models.providers.anthropic_prefix import Prefix, mark_for_cache, plain
from enactor.drivers.models.providers.openrouter import is_alibaba_at_openrouter
from enactor.drivers.models.providers.output_schemas import Subset
from enactor.drivers.models.providers.schemas import declaration
from enactor.nets.agent.messages import Call, Image, Message, Part, Pdf, Reasoning, Result, Text, Usage

VERSION = "2023-06-01"
"""Anthropic's SDK is on 2026-10-21, which refuses a temperature, and which Bedrock lacks before Claude 4.7."""
TOKEN_VARIABLE = "ANTHROPIC_AUTH_TOKEN"

_OUTPUT_LIMITS = {
    r"claude-3-(haiku|sonnet|opus)": 4_096,
    r"claude-3[-.]5": 8_192,
    r"claude-(opus-4|4-opus)(?![-.][5-9]\b)": 32_000,
    r"claude-3[-.]7|claude-(\w+-)?4(?![-.][6-9]\b)": 64_000,
    r"claude-(\w+-)?\d": 128_000,
    r"claude": 32_000,
    r"": 16_000,
}
"""The protocol demands a limit, and thinking counts against it. The first match gives the model's own."""

_PARAMETER_NAME = r"[A-Za-z0-9_.-]{1,64}"
"""A request is refused if a tool has a parameter with any other name."""

_SCHEMAS = Subset(formats=("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"))


@dataclass
class MessagesReader(Reader):
    _block_at: dict[int, Draft] = field(default_factory=dict)
    _vendor_blocks: dict[int, tuple[int, Json, list[str]]] = field(default_factory=dict)
    """The blocks of the vendor's own tools: each one's place in `drafts`, its fields, and the pieces of its input."""
    _compaction_counts: Counter[str] = field(default_factory=Counter)
    _counts: dict[str, int] = field(default_factory=dict)
    _explanation: str = ""

    @cached_property
    def _prefix(self) -> str:
        messages = self.body["messages"]
        is_continued = messages[-1]["role"] == "assistant"  # Then this reply becomes a part of that message.
        return Prefix(self.body, messages[:-1] if is_continued else messages).fingerprint()

    def message(self) -> Message:
        for place, block, pieces in self._vendor_blocks.values():
            if pieces:
                block["input"] = as_object(parse_json("".join(pieces)))
            self.drafts[place] = block_draft(block, block.get("name"), block.get("input"))
        return super().message()

    def _checked(self, reply: Message) -> Message:
        if self.stop_reason == "pause_turn" and not reply.calls:
            raise Paused(reply)
        return super()._checked(reply)

    def _may_pass_limit(self) -> bool:
        """The server calls the model again after its own tool or compaction, and the limit is for each call."""
        return bool(self._vendor_blocks) or super()._may_pass_limit()

    def _take(self, chunk: Json) -> None:
        index = as_count(chunk.get("index"))
        match chunk.get("type"):
            case "message_start":
                self._count(as_object(chunk.get("message")))
            case "content_block_start":
                self._open(index, as_object(chunk.get("content_block")))
            case "content_block_delta" if index in self._block_at:
                self._add(self._block_at[index], as_object(chunk.get("delta")))
            case "content_block_delta" if index in self._vendor_blocks:
                self._add_to_vendor_block(index, as_object(chunk.get("delta")))
            case "content_block_stop" if chunk.get("incomplete"):
                self._vendor_blocks.pop(index, None)  # A call of ours stays, so that the model is told of the cut.
            case "message_delta":
                self._count(chunk)
                self._stop(as_object(chunk.get("delta")))
            case "message_stop":
                self.ended = True
            case "message":
                self._count(chunk)
                self._stop(chunk)
                for index, block in enumerate(as_objects(chunk.get("content"))):
                    self._open(index, block)

    def _is_cut_off(self) -> bool:
        match self.stop_reason:
            case "refusal":
                raise ModelError("refused", f"the model refused: {self._explanation or 'it gave no reason'}")
            case "model_context_window_exceeded":
                raise ModelError("overflow", "the reply ran into the end of the context window")
            case "schema_enforcement_failed":
                raise ModelError("broken", "the server could not hold the reply to its schema", retryable=True)
        return self.stop_reason == "max_tokens"

    def _open(self, index: int, block: Json) -> None:
        draft: Draft
        if as_text(block.get("type")).endswith("tool_use") or block.get("data"):
            self._note_output()
        if block.get("type") == "fallback":
            self._drop_declined(index)
            self._note("model", as_object(block.get("to")).get("model"))
        match block.get("type"):
            case "text":
                draft = TextDraft("text")
            case "thinking" | "redacted_thinking":
                draft = TextDraft("reasoning")
            case "tool_use":
                draft = CallDraft(as_text(block.get("id")), as_text(block.get("name")), block.get("input"))
            case _:
                self._vendor_blocks[index] = len(self.drafts), block, []
                self.drafts.append(TextDraft("reasoning"))
                self.event_bytes += PART_BYTES
                return
        self.drafts.append(draft)
        self.event_bytes += PART_BYTES + len(str(block.get("input") or ""))
        self._block_at[index] = draft
        self._add(draft, block)

    def _drop_declined(self, index: int) -> None:
        """Another model takes over at `index`. Of the one that declined, only text and finished vendor's calls stay.

        A draft is emptied and not removed, since the vendor's blocks are known by their places.
        """
        unfinished = self._block_at.pop(index, None)
        for place, draft in enumerate(self.drafts):
            if draft is unfinished or isinstance(draft, CallDraft) or draft.kind == "reasoning":
                self.drafts[place] = TextDraft("reasoning")
        answered = {as_text(block.get("tool_use_id")) for _, block, _ in self._vendor_blocks.values()}
        for at, (_, block, _) in list(self._vendor_blocks.items()):
            kind = as_text(block.get("type"))
            if kind == "connector_text" or (kind.endswith("tool_use") and as_text(block.get("id")) not in answered):
                del self._vendor_blocks[at]
        if isinstance(unfinished, TextDraft) and unfinished.kind == "text":
            self.preview(Delta("reset", ""))
            self.preview(Delta("text", self.so_far().text))

    def _add_to_vendor_block(self, index: int, delta: Json) -> None:
        _, block, pieces = self._vendor_blocks[index]
        if delta.get("type") == "compaction_delta":  # It holds the whole summary.
            block |= {name: value for name, value in delta.items() if name != "type"}
            self.event_bytes += len(as_text(delta.get("content")))
        else:
            pieces.append(as_text(delta.get("partial_json")))
            self.event_bytes += len(pieces[-1])

    def _add(self, draft: Draft, piece: Json) -> None:
        """A block and the deltas that extend it name their fields alike."""
        if isinstance(draft, CallDraft):
            draft.pieces.append(as_text(piece.get("partial_json")))
            self.event_bytes += len(draft.pieces[-1])
        elif draft.kind == "text":
            if citations := as_objects(piece.get("citations") or [piece.get("citation")]):
                self.event_bytes += PART_BYTES
                draft.opaque = pack({"citations": unpack(draft.opaque).get("citations", []) + citations})
            self._write(draft, as_text(piece.get("text")))
        else:
            for name in ("signature", "data"):
                if more := as_text(piece.get(name)):
                    self.event_bytes += len(draft.opaque or "")  # Counts only if a signature keeps growing.
                    draft.opaque = pack({name: unpack(draft.opaque).get(name, "") + more, "prefix": self._prefix})
            self._write(draft, as_text(piece.get("thinking")))

    def _stop(self, fields: Json) -> None:
        self.stop_reason = as_text(fields.get("stop_reason")) or self.stop_reason
        self._explanation = as_text(as_object(fields.get("stop_details")).get("explanation"))

    def _count(self, fields: Json) -> None:
        """The counts are running totals, and each event may leave some out."""
        if not (usage := as_object(fields.get("usage"))):
            return
        details = as_object(usage.get("output_tokens_details"))
        self.event_bytes += len(usage) + len(details)
        given = {name: as_count(value) for name, value in (usage | details).items() if value is not None}
        # A zero is a true count only beside a count of the input. Otherwise it may stand for "not given".
        self._counts |= {name: count for name, count in given.items() if count or given.get("input_tokens")}
        if iterations := as_objects(usage.get("iterations")):  # The totals leave out the server's own compactions.
            self._compaction_counts.clear()
            for each in iterations:
                if each.get("type") == "compaction":
                    self._compaction_counts.update({name: as_count(value) for name, value in each.items()})
        counts = Counter(self._counts) + self._compaction_counts
        fresh, read, written = (counts[f"{kind}input_tokens"] for kind in ("", "cache_read_", "cache_creation_"))
        self.usage = Usage(
            input_tokens=fresh + read + written,
            output_tokens=counts["output_tokens"],
            cached_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=counts["thinking_tokens"],
        )


class Messages(WireFormat):
    reader = MessagesReader

    def url(self) -> str:
        return versioned_url(self.settings.base_url, "/v1", "/messages")

    def headers(self, key: str | None) -> dict[str, str]:
        """Anthropic takes a key in either header, but a token only as the bearer."""
        is_token = callable(self.settings.api_key) or key == os.environ.get(TOKEN_VARIABLE, "").strip()
        return {"anthropic-version": VERSION} | ({"x-api-key": key} if key and not is_token else bearer(key))

    def body(self, request: Request) -> Json:
        has_own_marks = any("cache_control" in str(self.settings.extra_body.get(key)) for key in ("system", "tools"))
        wants_marks = _is_claude(self.settings) or is_alibaba_at_openrouter(self.settings)
        defaults = {
            "model": self.settings.name,
            "system": request.system if request.system and request.system.strip() else None,
            "tools": [declaration(tool, "input_schema", _PARAMETER_NAME) for tool in request.tools] or None,
            "output_config": _output_config(request, self.settings),
            "temperature": self.settings.temperature,
            "max_tokens": self.settings.max_output_tokens or _output_limit(self.settings.name),
            "cache_control": {"type": "ephemeral"} if wants_marks and not has_own_marks else None,
            "stream": True,
        }
        body = merge_body(defaults, self.settings.extra_body)
        dialog = list(prompted(portable(request, self.settings.spec)))
        body["messages"] = _messages(prompted(_without_stray_blocks(dialog)), Prefix(body))
        if as_object(body.get("thinking")).get("type") == "enabled" and _turn_began_without_thinking(body["messages"]):
            del body["thinking"]  # Thinking on a budget cannot be switched on in the middle of a turn.
        if not has_own_marks and (mark := as_object(body.pop("cache_control", None))):
            mark_for_cache(body, mark)
        return body


def _is_claude(settings: Settings) -> bool:
    return settings.at_vendor or settings.provider != "anthropic" or "claude" in settings.name


def _output_limit(name: str) -> int:
    return next(limit for pattern, limit in _OUTPUT_LIMITS.items() if re.search(pattern, name))


def _output_config(request: Request, settings: Settings) -> Json | None:
    """Only Claude is known to go on calling tools while its answer is held to a schema."""
    if request.tools and not _is_claude(settings):
        return None
    schema = _SCHEMAS.rewrite(request.output_schema)
    return schema and {"format": {"type": "json_schema", "schema": schema}}


def _without_stray_blocks(dialog: Sequence[Message]) -> Iterator[Message]:
    """Leave out a vendor's call that has no result, or a result whose call was summarised. The server refuses both.

    Only the last reply may have a call that is still open, and only if nothing but results follows.
    """
    blocks = [[block_in(part) for part in message.parts] for message in dialog]
    called = {as_text(block.get("id")) for row in blocks for block in row}
    answered = {as_text(block.get("tool_use_id")) for row in blocks for block in row}
    still_open = len(dialog) - (2 if dialog[-1].role == "tool" else 1)

    def is_stray(block: Json, position: int) -> bool:
        if as_text(block.get("type")).endswith("tool_use"):
            return position != still_open and as_text(block.get("id")) not in answered
        return "tool_use_id" in block and as_text(block["tool_use_id"]) not in called

    for position, (message, row) in enumerate(zip(dialog, blocks, strict=True)):
        kept = (part for part, block in zip(message.parts, row, strict=True) if not is_stray(block, position))
        if parts := without_final_reasoning(kept):
            yield with_parts(message, parts)


def _messages(dialog: Iterable[Message], prefix: Prefix) -> list[Json]:
    """Neighbours of one role are left for the server to merge, which keeps results ahead of any text."""
    messages = []
    for message in dialog:
        role = "assistant" if message.role == "assistant" else "user"
        messages.append({"role": role, "content": _content(message.parts, prefix)})
        prefix.extend(messages[-1])
    return messages


def _content(parts: Iterable[Part], prefix: Prefix) -> str | list[Json]:
    return plain([block for part in parts if (block := _block(part, prefix))])


def _block(part: Part, prefix: Prefix) -> Json | None:
    match part:
        case Text():
            return {"type": "text", "text": part.text, **unpack(part.opaque)} if part.text.strip() else None
        case Image():
            return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.data}}
        case Pdf():
            return {"type": "document", "source": {"type": "base64", "media_type": part.media_type, "data": part.data}}
        case Reasoning():
            return block_in(part) or _thinking(part, prefix)
        case Call():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case Result():
            if part.is_error and attachments_in(part):  # A result with the error flag may hold only text.
                part = Result(call_id=part.call_id, content=(Text(text="Error:"), *part.content))
            content = _content(part.content, prefix)
            return {"type": "tool_result", "tool_use_id": part.call_id, "content": content, "is_error": part.is_error}


def _thinking(part: Reasoning, prefix: Prefix) -> Json | None:
    stored = unpack(part.opaque)
    if stored.get("prefix") != prefix.fingerprint():
        return None
    if "data" in stored:
        return {"type": "redacted_thinking", "data": stored["data"]}
    return {"type": "thinking", "thinking": part.text, "signature": stored["signature"]}


def _turn_began_without_thinking(messages: Sequence[Json]) -> bool:
    """Whether the dialog ends in a run of replies with calls, of which the first has no thinking."""
    opening = None
    for message in reversed(messages):
        if message["role"] == "assistant":
            kinds = [block["type"] for block in as_objects(message["content"])]
            if "tool_use" not in kinds:
                break
            opening = kinds[0]
    return opening not in (None, "thinking", "redacted_thinking")
