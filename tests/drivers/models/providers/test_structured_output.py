"""A schema is sent natively wherever that can do no harm. The servers refuse keywords outside their subsets."""

import json
from datetime import date
from pathlib import Path
from typing import Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from enactor.drivers.models.providers.output_schemas import Subset
from enactor.drivers.models.providers.registry import model
from tests.support.dialogs import WEATHER, ask
from tests.support.servers.openai_server import failure


class Card(BaseModel):
    kind: Literal["card"]
    number: str = Field(pattern=r"(?:\d{4})+", max_length=16)


class Cash(BaseModel):
    kind: Literal["cash"]


class Order(BaseModel):
    payment: Card | Cash = Field(discriminator="kind")
    default: Cash = Field(description="Named like a keyword.")
    count: int = Field(1, gt=0, le=9)
    tags: set[str] = Field(min_length=2)
    due: date | None = None
    receipt: Path


class Tree(BaseModel):
    first: "Tree | None" = Field(description="The eldest.")
    rest: list["Tree"] = []


class Loose(BaseModel):
    counts: dict[str, int]
    pair: tuple[int, str]
    anything: Any


OPENAI, GEMINI = ["openai:gpt-4.1", "openai-responses:gpt-5"], ["google:gemini-3-pro", "google:gemini-2.5-pro"]
SPECS = ["ollama:m", *OPENAI, "anthropic:claude-opus", *GEMINI]


async def is_sent(chat, server, shape, **request):
    await ask(chat, output_schema=shape.model_json_schema(), **request)
    assert not server.rejections
    return f'"title": "{shape.__name__}"' in json.dumps(server.requests[-1].body)


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("shape", [Order, Tree, Loose])
async def test_a_schema_is_rewritten_for_the_vendor_or_left_out_if_it_cannot_be(hosted, spec, shape):
    expressible = {Order: True, Tree: "anthropic" not in spec, Loose: spec in GEMINI}[shape]
    assert await is_sent(*hosted(spec, "{}"), shape) == expressible


@pytest.mark.parametrize("spec", SPECS)
async def test_a_schema_goes_with_tools_only_to_models_that_can_have_both(hosted, spec):
    can = spec not in ("ollama:m", "google:gemini-2.5-pro")
    assert await is_sent(*hosted(spec, "{}"), Order, tools=[WEATHER]) == can


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
async def test_a_local_server_gets_no_schema_along_with_tools(serve, provider):
    server = serve("{}", "{}", provider=provider)
    chat = model(f"{provider}:qwen3", base_url=server.base_url)
    assert [await is_sent(chat, server, Order, tools=tools) for tools in ([WEATHER], [])] == [False, True]


async def test_a_schema_that_the_server_refuses_is_done_without_from_then_on(hosted):
    chat, server = hosted("openai:m", failure(400, "This response_format type is unavailable now"), "{}", "{}")
    for _ in range(2):
        assert not await is_sent(chat, server, Order)
    assert len(server.requests) == 3


def test_a_rewritten_schema_keeps_its_shape_and_tells_of_the_bounds_it_lost():
    original = Order.model_json_schema()
    schema = Subset(bounds=("maximum",)).rewrite(original)
    assert schema["properties"]["count"]["description"] == "(default: 1, exclusiveMinimum: 0)"
    order = {"payment": {"kind": "cash"}, "default": {"kind": "cash"}, "tags": ["a", "b"], "receipt": "r"}
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    assert is_valid(order) and Order.model_validate(order)
    assert not any(is_valid(order | wrong) for wrong in ({"count": 10}, {"payment": {"kind": "iou"}}, {"extra": 1}))
    assert original == Order.model_json_schema()
