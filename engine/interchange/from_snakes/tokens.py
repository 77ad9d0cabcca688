"""SNAKES's tokens as JSON. A token is never a list or a dict, so those can encode tuples, sets and `dot`."""

import json
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator
from snakes.nets import BlackToken, dot

_SCALARS = (type(None), bool, int, float, str)
_BLACK = {"token": "dot"}


def colour(admits: Callable[[Any], object]) -> Any:
    """The colour of a SNAKES place of this type."""

    def validate(data: Any) -> Any:
        if not admits(token := decode(data)):
            raise ValueError(f"the place's type is {admits!r}")
        return token

    return Annotated[Any, PlainValidator(validate), PlainSerializer(encode)]


def encode(token: Any) -> Any:
    if type(token) in _SCALARS:
        return token
    if type(token) is tuple:
        return list(map(encode, token))
    if type(token) is frozenset:
        return {"set": sorted(map(encode, token), key=json.dumps)}
    if isinstance(token, BlackToken):
        return _BLACK
    raise ValueError(
        f"a {type(token).__name__} cannot be kept as JSON; use None, booleans, numbers, text, dot, tuples or frozensets"
    )


def decode(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(decode, data))
    if isinstance(data, dict):
        return dot if data == _BLACK else frozenset(map(decode, data["set"]))
    return data
