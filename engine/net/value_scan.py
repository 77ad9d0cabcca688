"""Looking inside a Python value: its size, whether it can change, and which field JSON would not bring back."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import to_json

from enactor.engine.net.seq import Seq

MAX_DEPTH = 100
MAX_TOKEN_BYTES = 16 * 1024 * 1024
TOO_LARGE = "it is over the limit of 16 MB; store a path or URL instead"

_SCALARS = frozenset({int, bool, float, type(None)})
_ATOMS = (Enum, Decimal, UUID, PurePath, date, time, timedelta, str, int, float, bytes, type(None))
_SETS = (set, frozenset)
_REMEMBERED_FROM_BYTES = 4096

_Children = tuple[bool, Iterable[tuple[Any, Any]] | None]
"""Whether one level of a value is immutable, and its children by name: None for a leaf."""


class InvalidValue(Exception):
    """Something in a value that cannot be stored, and the path to it."""

    def __init__(self, problem: str, *path: object) -> None:
        self.problem, self.path = problem, list(path)

    def within(self, name: object) -> "InvalidValue":
        self.path.insert(0, name)
        return self

    @property
    def field(self) -> str:
        return ".".join(map(str, self.path[:8])) + ("..." if len(self.path) > 8 else "")


class ValueScan:
    """One walk over a value, before anything is serialised.

    Raises InvalidValue if the value is past a limit, or holds what JSON would lose without making it unequal.
    """

    __slots__ = ("_seen", "frozen", "has_set", "has_time")

    def __init__(self, value: Any) -> None:
        self.frozen, self.has_set, self.has_time = True, False, False
        # Parts can be shared, and forty rounds of `x = [x, x]` make a value too large to walk.
        # Each large part is kept beside its size, so that its id is not reused.
        self._seen: dict[tuple[int, int], tuple[int, object]] = {}
        self._least_bytes(value, 0)

    def _least_bytes(self, value: Any, depth: int) -> int:
        if self._seen and (seen := self._seen.get((id(value), depth))):
            return seen[0]
        frozen, children = _reader(type(value))(value)
        if not frozen:
            self.frozen = False
        if children is None:
            return self._leaf_bytes(value)
        if depth >= MAX_DEPTH:
            raise InvalidValue(f"it is nested more than {MAX_DEPTH} levels deep, or holds itself")
        if isinstance(value, _SETS):
            self.has_set = True
        size = 1
        for name, child in children:
            if (kind := type(child)) in _SCALARS and type(name) is str:  # Most fields, so they are let through first.
                size += 2
                continue
            try:
                if type(name) is not str and type(name) is not int:
                    self._check_zone(name)
                if kind is str:
                    size += 1 + len(child)
                elif kind in _SCALARS or (kind is tuple and not child):
                    size += 2
                else:
                    size += 1 + self._least_bytes(child, depth + 1)
            except InvalidValue as invalid:
                raise invalid.within(name) from None
            if size > MAX_TOKEN_BYTES:
                raise InvalidValue(TOO_LARGE, *([name] if kind is str and len(child) > MAX_TOKEN_BYTES else ()))
        if size > _REMEMBERED_FROM_BYTES:
            self._seen[id(value), depth] = size, value
        return size

    def _leaf_bytes(self, value: Any) -> int:
        if not isinstance(value, (str, bytes)):
            self._check_zone(value)
            return 1
        if len(value) > MAX_TOKEN_BYTES:
            raise InvalidValue(TOO_LARGE)
        return len(value)

    def _check_zone(self, value: Any) -> None:
        if isinstance(value, (datetime, time)):
            self.has_time = True
            if value.tzinfo and value.tzinfo.utcoffset(None) is None:  # Only a fixed offset can be told without a date.
                raise InvalidValue(
                    f"JSON keeps an offset but not the zone {value.tzinfo}; "
                    "convert the time with .astimezone(UTC), and keep the zone in a field of its own"
                )


def canonical(value: Any) -> str:
    """A text that, unlike its JSON, does not depend on the order in which the value's sets happen to be."""
    children = _children(value)[1]
    if children is None:
        return repr(value)
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(canonical, value)))}}}"
    return f"{type(value).__name__}({', '.join(f'{name!r}: {canonical(child)}' for name, child in children)})"


def unserialisable(value: Any) -> InvalidValue | None:
    """The first leaf that pydantic refuses to serialise."""
    return _first(value, _refused)


def bad_number(value: Any) -> InvalidValue | None:
    """The first number that pydantic serialises, but cannot read back."""
    return _first(value, _unreadable)


def difference(sent: Any, back: Any) -> InvalidValue:
    """The first field in which two unequal values differ."""
    if type(sent) is type(back) and not isinstance(sent, set | frozenset):
        others = dict(_children(back)[1] or ())
        for name, child in _children(sent)[1] or ():
            if name in others and child != others[name]:
                return difference(child, others[name]).within(name)
    return InvalidValue(f"{brief(sent)} would come back from JSON as {brief(back)}; give it a more exact type")


def lost(stored: Any, kept: Any) -> InvalidValue | None:
    """The first piece of stored JSON that its colour, as now defined, would drop or alter."""
    if isinstance(stored, dict) and isinstance(kept, dict):
        for name, child in stored.items():
            if (
                invalid := lost(child, kept[name])
                if name in kept
                else InvalidValue("the colour no longer has this field")
            ):
                return invalid.within(name)
        return None
    if isinstance(stored, list) and isinstance(kept, list) and len(stored) == len(kept):
        intact = set(map(to_json, kept))  # A set comes back in any order.
        for index, (item, counterpart) in enumerate(zip(stored, kept, strict=True)):
            invalid = None if to_json(item) in intact else lost(item, counterpart)
            if invalid and all(lost(item, other) for other in kept):
                return invalid.within(index)
        return None
    return None if stored == kept else InvalidValue(f"{brief(stored)} would be read as {brief(kept)}")


def brief(value: Any, limit: int = 80) -> str:
    try:
        text = repr(value).encode(errors="backslashreplace").decode()
    except Exception:
        return f"a {type(value).__name__}"
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def _children(value: Any) -> _Children:
    return _reader(type(value))(value)


def _reader_of(kind: type) -> Callable[[Any], _Children]:
    if issubclass(kind, (tuple, frozenset)):
        return lambda value: (True, enumerate(value))
    if issubclass(kind, (list, set, deque, Seq)):
        return lambda value: (False, enumerate(value))
    if issubclass(kind, dict):
        return lambda value: (False, value.items())
    if issubclass(kind, _ATOMS):
        return lambda _: (True, None)
    if issubclass(kind, BaseModel):
        return partial(_model_children, bool(kind.model_config.get("frozen")))
    if dataclasses.is_dataclass(kind):
        frozen = getattr(kind, "__dataclass_params__").frozen  # noqa: B009
        names = [field.name for field in dataclasses.fields(kind)]
        return lambda value: (frozen, [(name, getattr(value, name)) for name in names])
    return lambda value: (False, value.items() if isinstance(value, Mapping) else None)


_reader: Callable[[type], Callable[[Any], _Children]] = lru_cache(maxsize=4096)(_reader_of)


def _model_children(frozen: bool, value: BaseModel) -> _Children:
    extra, fields = value.__pydantic_extra__, value.__dict__
    return frozen and extra is None and not value.__pydantic_private__, (fields | extra if extra else fields).items()


def _first(value: Any, problem_of: Callable[[Any], str | None]) -> InvalidValue | None:
    children = _children(value)[1]
    if children is None:
        problem = problem_of(value)
        return InvalidValue(problem) if problem else None
    for name, child in children:
        if invalid := _first(name, problem_of) or _first(child, problem_of):
            return invalid.within(name)
    return None


def _refused(leaf: Any) -> str | None:
    try:
        to_json(leaf)
    except ValueError:
        if isinstance(leaf, str):
            return "the text holds a lone surrogate, which is not Unicode"
        if isinstance(leaf, bytes):
            return "the bytes are not UTF-8; set ser_json_bytes and val_json_bytes to 'base64' on the model"
        return f"JSON cannot hold a {type(leaf).__name__}"
    return None


def _unreadable(leaf: Any) -> str | None:
    if isinstance(leaf, float) and not math.isfinite(leaf):
        return f"JSON has no {leaf}; use None or a string"
    if isinstance(leaf, int) and leaf.bit_length() > 14_000:
        return "the number has too many digits; store it as a string"
    return None
