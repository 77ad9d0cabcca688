"""A dialog as the body of a generateContent request."""

import re
from collections.abc import Iterator

from enactor.drivers.models.http.fields import Json, unpack
from enactor.drivers.models.http.history import images_apart, images_in, portable, prompted
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.wire import patched
from enactor.drivers.models.model import Request, ToolSpec
from enactor.drivers.models.providers.output_schemas import Subset
from enactor.drivers.models.providers.schemas import tool_parameters
from enactor.nets.agent.messages import Call, Image, Message, Reasoning, Result, Text

SIGNATURE = "thoughtSignature"
NOT_SIGNED = "skip_thought_signature_validator"
"""What Google documents to send in place of a signature, for a call that its model did not make."""

_SCHEMAS = Subset(
    bounds=("minimum", "maximum", "minItems", "maxItems"),
    formats=("date-time", "date", "time"),
    recursion=True,
    loose_shapes=True,
)


def request_body(request: Request, settings: Settings) -> Json:
    generation = _generation(settings.name)
    # Before Gemini 3, a request may have tools or a schema but not both.
    schema = None if request.tools and (generation or 0) < 3 else _SCHEMAS.rewrite(request.output_schema)
    config = {
        "temperature": settings.temperature,
        "maxOutputTokens": settings.max_output_tokens,
        "responseMimeType": schema and "application/json",
        "responseJsonSchema": schema,
    }
    body = {
        "systemInstruction": {"parts": [{"text": request.system}]} if request.system else None,
        "contents": list(_History(request, settings.spec, generation)),
        "tools": [{"functionDeclarations": [_declaration(tool) for tool in request.tools]}] if request.tools else None,
        "generationConfig": patched({}, config) or None,
    }
    return patched(body, {**settings.extra_body, "stream": None})


def _generation(name: str) -> int | None:
    """None for an alias such as `gemini-flash-latest`, which is sent only what every generation accepts."""
    found = re.search(r"gemini-(\d+)", name)
    return int(found[1]) if found else None


def _declaration(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool_parameters(tool)}


class _History:
    """One pass over a dialog, giving the protocol's contents."""

    def __init__(self, request: Request, model: str, generation: int | None) -> None:
        self._request, self._model = request, model
        self._modern = generation is not None and generation >= 3
        self._checks_signatures = generation is None or self._modern
        self._labels: dict[str, Json] = {}

    def __iter__(self) -> Iterator[Json]:
        dialog = prompted(portable(self._request, self._model))
        for message in dialog if self._modern else images_apart(dialog):
            if message.role == "assistant":
                yield {"role": "model", "parts": self._written(message)}
                continue
            if results := message.results:  # Their content may hold nothing else.
                yield {"role": "user", "parts": [self._result(result) for result in results]}
            if prompt := [_plain(part) for part in message.parts if isinstance(part, Text | Image)]:
                yield {"role": "user", "parts": prompt}

    def _written(self, message: Message) -> list[Json]:
        own = message.model == self._model
        parts = []
        for part in message.parts:
            if isinstance(part, Call):
                parts.append(self._call(part, own) | _signature(part))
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
        text = result.text or "(see the images)"
        response = {
            **self._labels.get(result.call_id, {}),
            "response": {"error" if result.is_error else "output": text},
        }
        if self._modern and (images := images_in(result)):
            response["parts"] = [_plain(image) for image in images]
        return {"functionResponse": response}


def _plain(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    return {"inlineData": {"mimeType": part.media_type, "data": part.data}}


def _signature(part: Text | Reasoning | Call) -> Json:
    signature = unpack(part.opaque).get(SIGNATURE)
    return {SIGNATURE: signature} if signature else {}
