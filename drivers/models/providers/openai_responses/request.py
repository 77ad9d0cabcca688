"""A dialog as the body of a Responses request.

No item is sent with the `id` that the server gave it, since the server would look for it in its store.
"""

from collections.abc import Iterator

from enactor.drivers.models.http.fields import Json, unpack
from enactor.drivers.models.http.history import images_in, portable
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.wire import patched
from enactor.drivers.models.model import Request
from enactor.drivers.models.providers.openai_common import answer_format, data_url, declaration, invocation, result_text
from enactor.nets.agent.messages import Call, Image, Message, Reasoning, Result, Text

_WITHOUT_REASONING = ("gpt-3", "gpt-4", "chatgpt-")
"""Models that refuse to be asked for encrypted reasoning."""


def request_body(request: Request, settings: Settings) -> Json:
    answer = answer_format(request, settings)
    body = {
        "model": settings.name,
        "instructions": request.system or None,
        "input": [item for message in portable(request, settings.spec) for item in _items(message)],
        # Left to itself this protocol is strict, which would make a tool's optional arguments required.
        "tools": [{"type": "function", **declaration(tool), "strict": False} for tool in request.tools] or None,
        "text": answer and {"format": {"type": "json_schema", **answer}},
        "temperature": settings.temperature,
        "max_output_tokens": settings.max_output_tokens,
        "store": False,
        "include": None if settings.name.startswith(_WITHOUT_REASONING) else ["reasoning.encrypted_content"],
        "stream": True,
    }
    return patched(body, settings.extra_body)


def _items(message: Message) -> Iterator[Json]:
    if message.role == "assistant":
        return _written(message)
    return _given(message)


def _written(message: Message) -> Iterator[Json]:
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


def _given(message: Message) -> Iterator[Json]:
    for result in message.results:
        yield {"type": "function_call_output", "call_id": result.call_id, "output": _output(result)}
    if content := [_input(part) for part in message.parts if isinstance(part, Text | Image)]:
        yield {"type": "message", "role": "user", "content": content}


def _output(result: Result) -> str | list[Json]:
    text, images = result_text(result), images_in(result)
    return [_input(Text(text=text)), *map(_input, images)] if images else text


def _input(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": data_url(part)}
