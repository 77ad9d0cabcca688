"""Shorthand for building dialogs and putting them to a model."""

import pytest

from enactor.drivers.models.model import ModelError, Request, ToolSpec
from enactor.nets.agent.messages import Call, Message, Result, Text

HELLO = Message.user("Hello")

WEATHER = ToolSpec(
    "get_weather",
    "Get the current weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


def calling(*ids, by=None):
    calls = tuple(Call(id=id, name="get_weather", arguments={"city": "Paris"}) for id in ids)
    return Message(role="assistant", parts=calls, model=by)


def answering(*ids, text="Sunny"):
    return Message(role="tool", parts=tuple(Result(call_id=id, content=(Text(text=text),)) for id in ids))


async def ask(model, *dialog, preview=lambda delta: None, **request):
    """The model's reply, which must survive being stored."""
    reply = await model.reply(Request(dialog or (HELLO,), **request), preview)
    assert Message.model_validate_json(reply.model_dump_json()) == reply
    return reply


async def error_from(model, *dialog, **request):
    with pytest.raises(ModelError) as caught:
        await ask(model, *dialog, **request)
    return caught.value
