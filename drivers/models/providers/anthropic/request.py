"""A dialog as the body of a Messages request."""

from collections.abc import Iterable, Sequence

from enactor.drivers.models.http.fields import Json, as_object, as_objects, unpack
from enactor.drivers.models.http.history import portable, prompted
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.wire import patched
from enactor.drivers.models.model import Request, ToolSpec
from enactor.drivers.models.providers.anthropic.prefix import Prefix
from enactor.drivers.models.providers.output_schemas import Subset
from enactor.drivers.models.providers.schemas import tool_parameters
from enactor.nets.agent.messages import Call, Image, Message, Part, Reasoning, Result, Text

DEFAULT_OUTPUT_TOKENS = 16_000
"""The protocol demands a limit, and thinking counts against it."""

_SCHEMAS = Subset(formats=("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"))


def request_body(request: Request, settings: Settings) -> Json:
    ours = {
        "model": settings.name,
        "system": request.system if request.system and request.system.strip() else None,
        "tools": [_tool(tool) for tool in request.tools] or None,
        "output_config": _output_config(request, settings),
        "temperature": settings.temperature,
        "max_tokens": settings.max_output_tokens or DEFAULT_OUTPUT_TOKENS,
        "stream": True,
    }
    body = patched(ours, settings.extra_body)
    body["messages"] = _messages(prompted(portable(request, settings.spec)), Prefix(body))
    if as_object(body.get("thinking")).get("type") == "enabled" and _turn_began_without_thinking(body["messages"]):
        del body["thinking"]  # Thinking on a budget cannot be switched on in the middle of a turn.
    return body


def _tool(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool_parameters(tool)}


def _output_config(request: Request, settings: Settings) -> Json | None:
    """Only Claude is known to go on calling tools while its answer is held to a schema."""
    if request.tools and not (settings.at_vendor or "claude" in settings.name):
        return None
    schema = _SCHEMAS.rewrite(request.output_schema)
    return schema and {"format": {"type": "json_schema", "schema": schema}}


def _messages(dialog: Iterable[Message], prefix: Prefix) -> list[Json]:
    """Neighbours of one role are left for the server to merge, which keeps results ahead of any text."""
    messages = []
    for message in dialog:
        role = "assistant" if message.role == "assistant" else "user"
        messages.append({"role": role, "content": _content(message.parts, prefix)})
        prefix.extend(messages[-1])
    return messages


def _content(parts: Iterable[Part], prefix: Prefix) -> str | list[Json]:
    """A plain string where that will do. llama.cpp hands a list to the chat template, which may print it as one."""
    match [block for part in parts if (block := _block(part, prefix))]:
        case [{"type": "text", "text": str(text)}]:
            return text
        case blocks:
            return blocks


def _block(part: Part, prefix: Prefix) -> Json | None:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.data}}
        case Reasoning():
            return _thinking(part, prefix)
        case Call():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case Result():
            content = _content(part.content, prefix)
            return {"type": "tool_result", "tool_use_id": part.call_id, "content": content, "is_error": part.is_error}


def _thinking(part: Reasoning, prefix: Prefix) -> Json | None:
    seal = unpack(part.opaque)
    if seal.get("prefix") != prefix.fingerprint():
        return None
    if "data" in seal:
        return {"type": "redacted_thinking", "data": seal["data"]}
    return {"type": "thinking", "thinking": part.text, "signature": seal["signature"]}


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
