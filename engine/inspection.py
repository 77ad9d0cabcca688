"""Looking inside a Python value: whether it can change, and which field JSON would not bring back."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json

from enactor.engine.seq import Seq

MAX_DEPTH = 100

_PLAIN = frozenset({str, int, bool, float, bytes, type(None)})
_ATOMS = (Enum, Decimal, UUID, PurePath, date, time, timedelta, str, int, float, bytes)


class Flaw(Exception):
    """Something in a value that cannot be stored. `path` is filled in on the way out."""

    def __init__(self, problem: str, *path: object) -> None:
        self.problem, self.path = problem, list(path)

    @property
    def field(self) -> str:
        return ".".join(map(str, self.path[:8])) + ("..." if len(self.path) > 8 else "")


def is_frozen(value: Any, depth: int = 0) -> bool:
    """Whether nothing in the value can be changed in place. Raises Flaw for what equality would miss."""
    if type(value) in _PLAIN:
        return True
    if depth >= MAX_DEPTH:
        raise Flaw(f"it is nested more than {MAX_DEPTH} levels deep")
    frozen, children = _open(value)
    for name, child in children:
        if type(child) not in _PLAIN:
            try:
                frozen &= is_frozen(child, depth + 1)
            except Flaw as flaw:
                flaw.path.insert(0, name)
                raise
    return frozen


def unstorable(value: Any) -> Flaw | None:
    """The first leaf that JSON has no form for."""
    for name, child in _open(value)[1]:
        if flaw := unstorable(name) or unstorable(child):
            flaw.path.insert(0, ascii(name).strip("'"))
            return flaw
    if isinstance(value, float) and not math.isfinite(value):
        return Flaw(f"JSON has no {value}; use None or a string")
    if isinstance(value, int) and value.bit_length() > 14_000:
        return Flaw("the number has too many digits; store it as a string")
    if isinstance(value, str | bytes):
        try:
            to_json(value)
        except PydanticSerializationError:
            if isinstance(value, str):
                return Flaw("the text holds a lone surrogate, which is not Unicode")
            return Flaw("the bytes are not UTF-8; set ser_json_bytes and val_json_bytes to 'base64' on the model")
    return None


def difference(sent: Any, back: Any) -> Flaw:
    """Where two unequal values part."""
    if type(sent) is type(back) and not isinstance(sent, set | frozenset):
        others = dict(_open(back)[1])
        for name, child in _open(sent)[1]:
            if name in others and child != others[name]:
                flaw = difference(child, others[name])
                flaw.path.insert(0, name)
                return flaw
    return Flaw(f"{brief(sent)} would come back from JSON as {brief(back)}; give it a more exact type")


def lost(stored: Any, kept: Any) -> Flaw | None:
    """The first piece of stored JSON that its colour, as now defined, would drop or alter."""
    if isinstance(stored, dict) and isinstance(kept, dict):
        for name, child in stored.items():
            flaw = lost(child, kept[name]) if name in kept else Flaw("the colour no longer has this field")
            if flaw:
                flaw.path.insert(0, name)
                return flaw
        return None
    if isinstance(stored, list) and isinstance(kept, list) and len(stored) == len(kept):
        for index, pair in enumerate(zip(stored, kept, strict=True)):
            # A set comes back in any order.
            if (flaw := lost(*pair)) and all(lost(pair[0], other) for other in kept):
                flaw.path.insert(0, index)
                return flaw
        return None
    return None if stored == kept else Flaw(f"{brief(stored)} would be read as {brief(kept)}")


def brief(value: Any, limit: int = 80) -> str:
    try:
        text = repr(value).encode(errors="backslashreplace").decode()
    except Exception:
        return f"a {type(value).__name__}"
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def _open(value: Any) -> tuple[bool, Iterable[tuple[Any, Any]]]:
    """Whether this level is immutable, and its children by name."""
    if isinstance(value, tuple | frozenset):
        return True, enumerate(value)
    if isinstance(value, list | set | Seq):
        return False, enumerate(value)
    if isinstance(value, dict):
        return False, value.items()
    if isinstance(value, BaseModel):
        extra = value.__pydantic_extra__
        sealed = bool(value.model_config.get("frozen")) and not extra and not value.__pydantic_private__
        return sealed, ({**vars(value), **extra} if extra else vars(value)).items()
    if isinstance(value, datetime | time) and getattr(value.tzinfo, "key", "UTC") != "UTC":
        raise Flaw(
            f"JSON keeps an offset but not the zone {value.tzinfo}; "
            "convert the time with .astimezone(UTC), and keep the zone in a field of its own"
        )
    if isinstance(value, _ATOMS) or value is None:
        return True, ()
    if dataclasses.is_dataclass(value):
        fields = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
        return getattr(value, "__dataclass_params__").frozen, fields  # noqa: B009
    return False, value.items() if isinstance(value, Mapping) else ()
