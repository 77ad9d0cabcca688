import json
from typing import Literal

import jsonschema
from pydantic import BaseModel, Field

from enactor.drivers.models.providers.schemas import inline_references


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Home(BaseModel):
    default: Cat = Field(description="The usual one.")
    definitions: list[Dog]
    pet: Cat | Dog = Field(discriminator="kind")


class Tree(BaseModel):
    size: int
    branches: list["Tree"] = []


def test_references_are_written_out_even_under_properties_named_like_keywords():
    schema = Home.model_json_schema()
    inlined = inline_references(schema)
    assert "$" not in json.dumps(inlined)
    assert inlined["properties"]["default"] == Cat.model_json_schema() | {"description": "The usual one."}
    assert inlined["properties"]["definitions"]["items"] == Dog.model_json_schema()
    assert schema == Home.model_json_schema()


def test_a_recursive_schema_keeps_its_meaning():
    inlined = inline_references(Tree.model_json_schema())
    validator = jsonschema.Draft202012Validator(inlined)
    assert inlined["properties"]["size"]["type"] == "integer"
    assert validator.is_valid({"size": 1, "branches": [{"size": 2, "branches": [{"size": 3}]}]})
    assert not validator.is_valid({"size": 1, "branches": [{"size": 2, "branches": [{"size": "x"}]}]})


def test_data_that_looks_like_a_reference_is_left_alone():
    properties = {"link": {"default": {"$ref": "#/$defs/A"}}}
    assert inline_references({"$defs": {"A": {}}, "properties": properties}) == {"properties": properties}
