"""A dialog as the body of a chat-completions request."""

from collections.abc import Iterator, Sequence

from enactor.drivers.models.http.fields import Json, unpack
from enactor.drivers.models.http.history import images_apart, portable
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.wire import patched
from enactor.drivers.models.model import Request
from enactor.drivers.models.providers.openai_common import (
    answer_format,
    data_url,
    declaration,
    invocation,
    is_reasoning_model,
    result_text,
)
from enactor.nets.agent.messages import Call, Image, Message, Reasoning, Text

ECHOED_REASONING = "reasoning_content"
"""The field for reasoning that its model wants back, and the `opaque` mark on a part that came in it."""


def request_body(request: Request, settings: Settings) -> Json:
    answer = answer_format(request, settings)
    body = {
        "model": settings.name,
        "messages": list(_messages(request, settings)),
        "tools": [{"type": "function", "function": declaration(tool)} for tool in request.tools] or None,
        "response_format": answer and {"type": "json_schema", "json_schema": answer},
        "temperature": settings.temperature,
        _output_limit_field(settings): settings.max_output_tokens,
        "stream": True,
        "stream_options": {"include_usage": True} if settings.extra_body.get("stream", True) else None,
    }
    return patched(body, settings.extra_body)


def _output_limit_field(settings: Settings) -> str:
    """OpenAI's reasoning models refuse the old name, and Ollama silently ignores the new one."""
    hosted_by_openai = settings.host.endswith((".openai.com", ".azure.com"))
    named_by_openai = settings.provider == "openai" and is_reasoning_model(settings.name)
    return "max_completion_tokens" if hosted_by_openai or named_by_openai else "max_tokens"


def _messages(request: Request, settings: Settings) -> Iterator[Json]:
    # DeepSeek refuses a turn with calls that lacks the field, even a turn that another model wrote.
    requires_reasoning = "deepseek" in f"{settings.host} {settings.name}".lower()
    if request.system:
        yield {"role": "system", "content": request.system}
    for message in images_apart(portable(request, settings.spec)):
        if message.role == "assistant":
            yield _assistant(message, requires_reasoning)
            continue
        for result in message.results:
            yield {"role": "tool", "tool_call_id": result.call_id, "content": result_text(result)}
        if prompt := [part for part in message.parts if isinstance(part, Text | Image)]:
            yield {"role": "user", "content": _content(prompt)}


def _assistant(message: Message, requires_reasoning: bool) -> Json:
    sent: Json = {"role": "assistant", "content": message.text or None}
    if calls := message.calls:
        sent["tool_calls"] = [_call(call) for call in calls]
        thoughts = (part for part in message.parts if isinstance(part, Reasoning))
        reasoning = "".join(part.text for part in thoughts if part.opaque == ECHOED_REASONING)
        if reasoning or requires_reasoning:
            sent[ECHOED_REASONING] = reasoning
    return sent


def _call(call: Call) -> Json:
    sent: Json = {"id": call.id, "type": "function", "function": invocation(call)}
    if call.opaque:
        sent["extra_content"] = unpack(call.opaque)
    return sent


def _content(parts: Sequence[Text | Image]) -> str | list[Json]:
    """A plain string where that will do, since servers without vision may accept nothing else."""
    texts = [part.text for part in parts if isinstance(part, Text)]
    if len(texts) == len(parts):
        return "\n\n".join(texts)
    return [
        {"type": "text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "image_url", "image_url": {"url": data_url(part)}}
        for part in parts
    ]
