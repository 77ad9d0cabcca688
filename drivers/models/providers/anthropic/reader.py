"""Messages events, gathered into a message."""

from collections.abc import Iterable
from typing import Literal

from enactor.drivers.models.http.faults import Overflow
from enactor.drivers.models.http.fields import Json, as_count, as_object, as_objects, as_text, pack, unpack
from enactor.drivers.models.http.reading import PART_BYTES, CallDraft, Draft, Prose, Reader
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.model import Delta, ModelError
from enactor.nets.agent.messages import Usage


class MessagesReader(Reader):
    """`prefix` is the fingerprint of the request, which is stored with each signature."""

    def __init__(self, settings: Settings, position: int, prefix: str) -> None:
        super().__init__(settings, position)
        self._prefix = prefix
        self._blocks: list[Draft] = []
        self._block_at: dict[int, Draft] = {}
        self._counts: dict[str, int] = {}
        self._explanation = ""

    def _take(self, chunk: Json) -> list[Delta]:
        index = as_count(chunk.get("index"))
        match chunk.get("type"):
            case "message_start":
                self._count(as_object(chunk.get("message")))
            case "content_block_start":
                return self._open(index, as_object(chunk.get("content_block")))
            case "content_block_delta" if index in self._block_at:
                return self._add(self._block_at[index], as_object(chunk.get("delta")))
            case "message_delta":
                self._count(chunk)
                self._stop(as_object(chunk.get("delta")))
            case "message_stop":
                self.ended = True
            case "message":
                self._count(chunk)
                self._stop(chunk)
                blocks = enumerate(as_objects(chunk.get("content")))
                return [delta for index, block in blocks for delta in self._open(index, block)]
        return []

    def _judge_stop(self) -> Literal["whole", "cut off"]:
        match self._stop_reason:
            case "refusal":
                raise ModelError("refused", f"the model refused: {self._explanation or 'it gave no reason'}")
            case "model_context_window_exceeded":
                raise Overflow("the reply ran into the end of the context window")
            case "schema_enforcement_failed":
                raise ModelError("broken", "the server could not hold the reply to its schema", retryable=True)
        return "cut off" if self._stop_reason in ("max_tokens", "pause_turn") else "whole"

    def _drafts(self) -> Iterable[Draft]:
        return self._blocks

    def _open(self, index: int, block: Json) -> list[Delta]:
        draft: Draft
        match block.get("type"):
            case "text":
                draft = Prose("text")
            case "thinking" | "redacted_thinking":
                draft = Prose("reasoning")
            case "tool_use":
                draft = CallDraft(as_text(block.get("id")), as_text(block.get("name")), block.get("input"))
            case _:
                return []
        self._blocks.append(draft)
        self._unshown_bytes += PART_BYTES + len(str(block.get("input") or ""))
        self._block_at[index] = draft
        return self._add(draft, block)

    def _add(self, draft: Draft, piece: Json) -> list[Delta]:
        """A block and the deltas that extend it name their fields alike."""
        if isinstance(draft, CallDraft):
            draft.pieces.append(as_text(piece.get("partial_json")))
            self._unshown_bytes += len(draft.pieces[-1])
            return []
        if draft.kind == "text":
            return draft.add(as_text(piece.get("text")))
        for field in ("signature", "data"):
            if more := as_text(piece.get(field)):
                self._unshown_bytes += len(draft.opaque or "")  # A signature comes whole, unless it is endless.
                draft.opaque = pack({field: unpack(draft.opaque).get(field, "") + more, "prefix": self._prefix})
        return draft.add(as_text(piece.get("thinking")))

    def _stop(self, fields: Json) -> None:
        self._stop_reason = as_text(fields.get("stop_reason")) or self._stop_reason
        self._explanation = as_text(as_object(fields.get("stop_details")).get("explanation"))

    def _count(self, fields: Json) -> None:
        """The counts are running totals, and each event may leave some out."""
        if not (usage := as_object(fields.get("usage"))):
            return
        details = as_object(usage.get("output_tokens_details"))
        self._unshown_bytes += len(usage) + len(details)
        self._counts |= {name: count for name, value in (usage | details).items() if (count := as_count(value))}
        fresh, read, written = (
            self._counts.get(f"{kind}input_tokens", 0) for kind in ("", "cache_read_", "cache_creation_")
        )
        self._usage = Usage(
            input_tokens=fresh + read + written,
            output_tokens=self._counts.get("output_tokens", 0),
            cached_tokens=read,
            reasoning_tokens=self._counts.get("thinking_tokens", 0),
        )
