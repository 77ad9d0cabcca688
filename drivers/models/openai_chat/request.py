"""A dialog as the body of a chat-completions request."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from enactor.drivers.models.call_ids import CallIds
from enactor.drivers.models.model import Request, ToolSpec
from enactor.drivers.models.schemas import inline_references
from enactor.drivers.models.settings import Settings
from enactor.nets.messages import Call, Image, Message, Reasoning, Result, Text

Json = dict[str, Any]

ECHOED_REASONING = "reasoning_content"
"""The field for reasoning that its model wants back, and the `opaque` mark on a part that came in it."""


def request_body(request: Request, settings: Settings) -> Json:
    body = {
        "model": settings.name,
        "messages": list(_History(request, settings)),
        "tools": [_tool(tool) for tool in request.tools] or None,
        "temperature": settings.temperature,
        _output_limit_field(settings): settings.max_output_tokens,
        "stream": True,
        "stream_options": {"include_usage": True} if settings.extra_body.get("stream", True) else None,
        **settings.extra_body,
    }
    return {field: value for field, value in body.items() if value is not None}


def _output_limit_field(settings: Settings) -> str:
    """OpenAI's reasoning models refuse the old name, and Ollama silently ignores the new one."""
    hosted_by_openai = settings.host.endswith((".openai.com", ".azure.com"))
    named_by_openai = settings.provider == "openai" and re.match(r"(o\d|gpt-[5-9])\b", settings.name)
    return "max_completion_tokens" if hosted_by_openai or named_by_openai else "max_tokens"


def _tool(tool: ToolSpec) -> Json:
    parameters = {"type": "object", "properties": {}} | inline_references(tool.parameters)
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
    }


class _History:
    """One pass over a dialog, giving the protocol's messages."""

    def __init__(self, request: Request, settings: Settings) -> None:
        self._request, self._model = request, settings.spec
        self._ids = CallIds()
        self._offered = {tool.name for tool in request.tools}
        # DeepSeek refuses a turn with calls that lacks the field, even a turn that another model wrote.
        self._requires_reasoning = "deepseek" in f"{settings.host} {settings.name}".lower()

    def __iter__(self) -> Iterator[Json]:
        if self._request.system:
            yield {"role": "system", "content": self._request.system}
        for message in self._request.dialog:
            if message.role != "assistant":
                yield from self._results_and_prompt(message)
            elif message.text or message.calls:  # One interrupted while reasoning has nothing to send.
                yield self._assistant(message)

    def _assistant(self, message: Message) -> Json:
        sent: Json = {"role": "assistant", "content": message.text or None}
        if calls := message.calls:
            own = message.model == self._model
            sent["tool_calls"] = [self._call(call, own) for call in calls]
            reasoning = _echoed_reasoning(message) if own else ""
            if reasoning or self._requires_reasoning:
                sent[ECHOED_REASONING] = reasoning
        return sent

    def _call(self, call: Call, own: bool) -> Json:
        # A model can invent a name that the server then refuses to find in the history.
        name = call.name if call.name in self._offered else re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64]
        sent: Json = {
            "id": self._ids.call(call.id, own=own),
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
        }
        if own and call.opaque:
            sent["extra_content"] = json.loads(call.opaque)
        return sent

    def _results_and_prompt(self, message: Message) -> Iterator[Json]:
        """A result can hold only text, and nothing may come between results. So their images follow them."""
        prompt: list[Text | Image] = []
        for result in message.results:
            call_id = self._ids.result(result.call_id)
            images = [part for part in result.content if isinstance(part, Image)]
            yield {"role": "tool", "tool_call_id": call_id, "content": _result_text(result, bool(images))}
            if images:
                prompt += [Text(text=f"Images from call {call_id}:"), *images]
        prompt += [part for part in message.parts if isinstance(part, Text | Image)]
        if prompt:
            yield {"role": "user", "content": _content(prompt)}


def _echoed_reasoning(message: Message) -> str:
    parts = (part for part in message.parts if isinstance(part, Reasoning))
    return "".join(part.text for part in parts if part.opaque == ECHOED_REASONING)


def _result_text(result: Result, has_images: bool) -> str:
    text = result.text or ("(see the images below)" if has_images else "(no output)")
    return f"Error: {text}" if result.is_error and not text.startswith("Error") else text


def _content(parts: Sequence[Text | Image]) -> str | list[Json]:
    """A plain string where that will do, since servers without vision may accept nothing else."""
    texts = [part.text for part in parts if isinstance(part, Text)]
    if len(texts) == len(parts):
        return "\n\n".join(texts)
    return [
        {"type": "text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "image_url", "image_url": {"url": f"data:{part.media_type};base64,{part.data}"}}
        for part in parts
    ]
