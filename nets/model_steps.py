"""A model request that another framework makes as a workflow's step, and how a dialog with such steps is shown.

Only what is new is recorded: the reply, and the user's message if it answers one. The framework builds each request
again from the recorded replies and results.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal

from pydantic import JsonValue, ValidationError

from enactor.nets.agent.messages import Frozen, Message, Output, Text, Usage, sparse

MODEL_STEP = "enactor.model"
UNNAMED_MODEL = "unknown"
ASK_AGAIN = "ask again"
NEXT_STEP = "next step"
"""These two are kinds of recorded value, which mean nothing to a reader."""

_PROVIDERS = {
    **dict.fromkeys(("gemini", "google_genai"), "google"),
    **dict.fromkeys(("google-cloud", "google_vertexai", "vertex_ai", "vertexai"), "vertex"),
    **dict.fromkeys(("amazon_bedrock", "bedrock_converse"), "bedrock"),
    "azureopenai": "azure",
    "ollama_chat": "ollama",
}
"""By what Pydantic AI, LangChain, LiteLLM and any-llm call them."""


class Reply(Frozen):
    """The result of a model step."""

    kind: Literal["reply"]
    data: JsonValue
    """The reply in the framework's own form."""
    prompt: str = sparse("")
    model: str | None = sparse(None)
    usage: Usage | None = sparse(None)

    def output(self, text: str) -> Output:
        billed = (self.model or UNNAMED_MODEL, self.usage)
        return Output(content=(Text(text=text, opaque=self.model_dump_json()),), billed=billed)


def model_name(provider: object, name: object) -> str | None:
    """As `provider:name`, as far as a framework says. A provider that Enactor has too gets Enactor's name."""
    provider = _PROVIDERS.get(str(provider), provider)
    return ":".join(each for each in (provider, name) if each and isinstance(each, str)) or None


def as_conversation(messages: Iterable[Any]) -> Iterator[Any]:
    """A dialog's messages as JSON data, with each model step as the user's message and the model's.

    Those are marked `is_chat`, since a workflow's own messages are its arguments and its steps.
    """
    for message in messages:
        match message:
            case {"parts": [{"type": "result", "content": [{"text": str(text), "opaque": str(opaque)}]}]}:
                yield from _exchange(text, opaque) if opaque.startswith('{"kind":"reply"') else [message]
            case {"role": "assistant", "parts": [], **rest} if not any(rest.values()):
                pass  # A workflow's function began no step. A model's empty reply would have its name.
            case {"role": "assistant", "parts": list(parts)} if any(map(_is_hidden, parts)):
                if shown := [part for part in parts if not _is_hidden(part)]:
                    yield {**message, "parts": shown}
            case _:
                yield message


def _exchange(text: str, opaque: str) -> Iterator[Any]:
    with suppress(ValidationError):  # It may have been erased.
        reply = Reply.model_validate_json(opaque)
        if reply.prompt:
            yield Message.user(reply.prompt).model_dump(mode="json") | {"is_chat": True}
        if text:
            said = Message(role="assistant", parts=(Text(text=text),), model=reply.model, usage=reply.usage)
            yield said.model_dump(mode="json") | {"is_chat": True}


def _is_hidden(part: Any) -> bool:
    match part:
        case {"type": "call", "name": "enactor.value", "arguments": {"of": kind}}:
            return kind in (ASK_AGAIN, NEXT_STEP)
    return isinstance(part, dict) and part.get("name") == MODEL_STEP
