"""Google's generateContent protocol. Each event is a response of its own, holding the new parts."""

import re
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

from enactor.drivers.models.http.errors import SignatureRefused
from enactor.drivers.models.http.fields import Json, as_count, as_object, as_objects, as_text, pack, unpack
from enactor.drivers.models.http.history import attachments_apart, attachments_in, portable, prompt_in, prompted
from enactor.drivers.models.http.reader import PART_BYTES, CallDraft, Reader, TextDraft, block_draft
from enactor.drivers.models.http.vendor_tools import MAX_PAUSES, block_in, total
from enactor.drivers.models.http.wire import WireFormat, merge_body, versioned_url
from enactor.drivers.models.model import ModelError, Request
from enactor.drivers.models.providers.output_schemas import Subset
from enactor.drivers.models.providers.schemas import declaration
from enactor.nets.agent.messages import Call, Content, Message, Reasoning, Result, Text, Usage

_BLOCKED = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE"),
    *("MODEL_ARMOR", "ESCALATION", "PUP_LIMITED_DISABLED"),
)

_VENDOR_TOOL_PARTS = ("toolCall", "toolResponse", "executableCode", "codeExecutionResult")

SIGNATURE = "thoughtSignature"
NOT_SIGNED = "skip_thought_signature_validator"
"""What Google documents to send in place of a signature, for a call that its model did not make."""

_SCHEMAS = Subset(
    bounds=("minimum", "maximum", "minItems", "maxItems"),
    formats=("date-time", "date", "time"),
    recursion=True,
    loose_shapes=True,
)


class GeminiReader(Reader):
    _token = ""
    _used_tokens: tuple[str, ...] = ()
    _earlier_usage: Usage | None = None

    def continuation(self) -> Json:
        """At the limit for one request, the server gives a token to go on from. An old one would only repeat."""
        is_new = self._token and self._token not in self._used_tokens
        if not (self.stop_reason == "CONTINUATION" and is_new and len(self._used_tokens) < MAX_PAUSES):
            return {}
        self._used_tokens += (self._token,)
        self.stop_reason, self.ended, self._earlier_usage = "", False, self.usage
        return {"continuationToken": self._token}

    def so_far(self) -> Message:
        return super().so_far().model_copy(update={"continued": bool(self._used_tokens)})

    def _take(self, chunk: Json) -> None:
        if reason := as_object(chunk.get("promptFeedback")).get("blockReason"):
            raise ModelError("refused", f"the provider's content filter blocked the prompt: {reason}")
        if usage := as_object(chunk.get("usageMetadata")):
            self.usage = total(self._earlier_usage, _usage(usage))
        candidate = next((each for each in as_objects(chunk.get("candidates")) if not each.get("index")), {})
        self.stop_reason = as_text(candidate.get("finishReason")) or self.stop_reason
        self._token = as_text(candidate.get("continuationToken")) or self._token
        for part in as_objects(as_object(candidate.get("content")).get("parts")):
            self._add(part)

    def _is_cut_off(self) -> bool:
        match self.stop_reason:
            case "STOP":
                return False
            case "MAX_TOKENS" | "CONTINUATION":
                return True
            case "MISSING_THOUGHT_SIGNATURE":
                raise SignatureRefused("the model found a thought signature missing")
            case reason if reason.removeprefix("IMAGE_") in _BLOCKED:
                raise ModelError("refused", f"the provider's content filter stopped the reply: {reason}")
        raise ModelError("broken", f"the model gave up the reply: {self.stop_reason}", retryable=True)

    def _add(self, part: Json) -> None:
        signed = {SIGNATURE: part.get(SIGNATURE)}
        if "functionCall" in part:
            self._note_output()
            call = as_object(part["functionCall"])
            id, name = as_text(call.get("id")), as_text(call.get("name"))
            self.drafts.append(CallDraft(id, name, call.get("args"), opaque=pack({**signed, "id": id})))
            self.event_bytes += PART_BYTES + len(str(call))
            return
        if not part.keys().isdisjoint(_VENDOR_TOOL_PARTS):
            self._note_output()
            call, code = as_object(part.get("toolCall")), part.get("executableCode")
            self.drafts.append(block_draft(part, "code" if code else call.get("toolType"), code or call.get("args")))
            self.event_bytes += PART_BYTES
            return
        prose = TextDraft("reasoning" if part.get("thought") else "text", opaque=pack(signed))
        match self.drafts:  # A signature covers its own part, so only unsigned pieces are joined.
            case [*_, TextDraft(opaque=None) as last] if last.kind == prose.kind and not prose.opaque:
                prose = last
            case _:
                self.drafts.append(prose)
                self.event_bytes += PART_BYTES
        self._write(prose, as_text(part.get("text")))


class GenerateContent(WireFormat):
    reader = GeminiReader

    def url(self) -> str:
        """Here the address, and not the body, names the model and asks for a stream."""
        collection = "tunedModels" if self.settings.name.startswith("tunedModels/") else "models"
        name = quote(self.settings.name.removeprefix(f"{collection}/"), safe="")
        streams = self.settings.streams
        route = f"/{collection}/{name}:{'streamGenerateContent' if streams else 'generateContent'}"
        url = urlsplit(versioned_url(self.settings.base_url, "/v1beta", route))
        return url._replace(query=f"{url.query}&alt=sse".lstrip("&") if streams else url.query).geturl()

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def body(self, request: Request) -> Json:
        generation = _generation(self.settings.name)
        # Before Gemini 3, a request may have tools or a schema but not both.
        schema = None if request.tools and (generation or 0) < 3 else _SCHEMAS.rewrite(request.output_schema)
        config = {
            "temperature": self.settings.temperature,
            "maxOutputTokens": self.settings.max_output_tokens,
            "responseMimeType": schema and "application/json",
            "responseJsonSchema": schema,
        }
        tools = [declaration(tool, "parametersJsonSchema") for tool in request.tools]
        # From Gemini 3, Google's tools work beside ours only with this flag. Vertex AI has no such flag.
        mixes_tools = tools and self.settings.extra_body.get("tools") and self.settings.provider == "google"
        mixes_tools = mixes_tools and (generation or 3) >= 3
        body = {
            "systemInstruction": {"parts": [{"text": request.system}]} if request.system else None,
            "contents": list(_Contents(request, self.settings.spec, generation)),
            "tools": [{"functionDeclarations": tools}] if request.tools else None,
            "toolConfig": {"includeServerSideToolInvocations": True} if mixes_tools else None,
            "generationConfig": merge_body({}, config) or None,
        }
        return merge_body(body, {**self.settings.extra_body, "stream": None})


def _usage(usage: Json) -> Usage:
    thoughts = as_count(usage.get("thoughtsTokenCount"))
    return Usage(
        input_tokens=as_count(usage.get("promptTokenCount")) + as_count(usage.get("toolUsePromptTokenCount")),
        output_tokens=as_count(usage.get("candidatesTokenCount")) + thoughts,
        cached_tokens=as_count(usage.get("cachedContentTokenCount")),
        reasoning_tokens=thoughts,
    )


def _generation(name: str) -> int | None:
    """None for an alias such as `gemini-flash-latest`, which is sent only what every generation accepts."""
    found = re.search(r"gemini-(\d+)", name)
    return int(found[1]) if found else None


class _Contents:
    """One pass over a dialog, giving the protocol's contents."""

    def __init__(self, request: Request, model: str, generation: int | None) -> None:
        self._request, self._model = request, model
        self._modern = generation is not None and generation >= 3
        self._checks_signatures = generation is None or self._modern
        self._labels: dict[str, Json] = {}

    def __iter__(self) -> Iterator[Json]:
        dialog = prompted(portable(self._request, self._model))
        for message in dialog if self._modern else attachments_apart(dialog):
            if message.role == "assistant":
                yield {"role": "model", "parts": self._model_parts(message)}
                continue
            if results := message.results:  # Their content may hold nothing else.
                yield {"role": "user", "parts": [self._result(result) for result in results]}
            if prompt := [_plain(part) for part in prompt_in(message)]:
                yield {"role": "user", "parts": prompt}

    def _model_parts(self, message: Message) -> list[Json]:
        own = message.model == self._model
        parts = []
        for part in message.parts:
            if isinstance(part, Call):
                parts.append(self._call(part, own) | _signature(part))
            elif block := block_in(part):
                parts.append(block)
            elif isinstance(part, Text | Reasoning):
                thought = {"thought": True} if isinstance(part, Reasoning) else {}
                parts.append({"text": part.text, **thought, **_signature(part)})
        if self._checks_signatures and (calls := [part for part in parts if "functionCall" in part]):
            calls[0].setdefault(SIGNATURE, NOT_SIGNED)
        return parts

    def _call(self, call: Call, own: bool) -> Json:
        """A model that gave no id gets none back, and matches results to calls by their order."""
        has_id = "id" in unpack(call.opaque) if own else self._modern
        label = self._labels[call.id] = {"name": call.name} | ({"id": call.id} if has_id else {})
        return {"functionCall": {**label, "args": call.arguments}}

    def _result(self, result: Result) -> Json:
        text = result.text or "(see the attachments)"
        response = {
            **self._labels.get(result.call_id, {}),
            "response": {"error" if result.is_error else "output": text},
        }
        if self._modern and (attachments := attachments_in(result)):
            response["parts"] = [_plain(each) for each in attachments]
        return {"functionResponse": response}


def _plain(part: Content) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    return {"inlineData": {"mimeType": part.media_type, "data": part.data}}


def _signature(part: Text | Reasoning | Call) -> Json:
    signature = unpack(part.opaque).get(SIGNATURE)
    return {SIGNATURE: signature} if signature else {}
