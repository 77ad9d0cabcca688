"""Colours and their values: Python on one side, JSON on the other, and nothing lost between.

A value is written by taking it to JSON and back. What the net then sees is the copy that came back, so
a live run and a resumed one work on the same thing, and the writer keeps no way to change it.
"""

import json
import re
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json

from enactor.engine.errors import ColourMismatch, describe
from enactor.engine.net import seq
from enactor.engine.net.annotations import adapter_for
from enactor.engine.net.seq import Seq
from enactor.engine.net.value_scan import (
    MAX_DEPTH,
    MAX_TOKEN_BYTES,
    TOO_LARGE,
    InvalidValue,
    ValueScan,
    bad_number,
    brief,
    canonical,
    difference,
    lost,
    unserialisable,
)


class Value:
    """A value of a colour, checked and immutable."""

    __slots__ = ("canonical", "colour", "frozen", "has_time", "python", "text")

    def __init__(
        self, colour: "Colour", python: Any, text: str, frozen: bool, has_time: bool = False, canonical: str = ""
    ) -> None:
        self.colour, self.python, self.frozen, self.has_time = colour, python, frozen, has_time
        self.text = text
        """Its JSON. Empty for a Seq, which is never serialised whole."""
        self.canonical = canonical
        """If it holds a set, whose JSON can come in any order: a text that is the same for equal values."""

    @property
    def identity(self) -> str:
        """Equal for the tokens of a colour that are interchangeable, in any process."""
        return self.canonical or self.text or seq.digest(self.python)

    @property
    def key(self) -> Hashable:
        """Like `identity`, within one process. It seldom has to read a sequence's items."""
        return self.canonical or self.text or seq.Key(self.python)

    @property
    def json(self) -> str:
        """Its JSON, whole."""
        return self.text or whole([cell.json for cell in seq.cells_of(self.python)])

    def get(self) -> Any:
        """The Python value: shared if it is frozen all the way down, and otherwise a fresh copy."""
        return self.python if self.frozen else self.colour.adapter.validator.validate_json(self.text)

    def without_text(self) -> "Value":
        """An equal value that takes less memory, for an item of a sequence that has been stored."""
        return self if type(self) is not Value or len(self.text) < LONG_CHARS else _Item(self)


class _Item(Value):
    """Its JSON is made again whenever it is needed, which is seldom."""

    __slots__ = ()

    def __init__(self, value: Value) -> None:
        self.colour, self.python, self.frozen = value.colour, value.python, value.frozen
        self.has_time, self.canonical = value.has_time, value.canonical

    @property
    def text(self) -> str:  # type: ignore[override]
        return self.colour._dump(self.python).decode()


LONG_CHARS = 256
"""From this length on, a run does not keep a second copy of a text."""

Stored = str | list[str]
"""A value's JSON, or that of each item of a sequence."""

Known = Mapping[int, Value]
"""The values given to a body, by the id() of their Python objects. One that it returns unchanged is not rechecked."""

ITEMS_READ_AT_LOAD = 8
"""Enough that a changed class is usually noticed before the run goes on, and that a next step seldom reads more."""

_PLAIN = (str, int, bool, type(None))
"""The types whose values need no round trip through JSON to check them, within the limits that `_literal` sets."""


class Colour:
    """Any type that pydantic takes to JSON and back. A `where` argument is the start of the error message."""

    _plain: type | None = None

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.name = _name(annotation)
        self.adapter: TypeAdapter[Any] = adapter_for(annotation)
        self._plain = _plain_member(annotation)

    @cached_property
    def schema(self) -> dict[str, Any]:
        try:
            return self.adapter.json_schema(schema_generator=_with_enum_names())
        except PydanticUserError:  # Not every type has a schema. The colour still checks its values.
            return {}

    def write(self, python: Any, where: str, known: Known | None = None) -> Value:
        """Check a value of exactly this colour, or raise ColourMismatch."""
        try:
            return self._checked(python, known)
        except Exception as error:
            raise _mismatch(where, error) from None

    def adopt(self, python: Any, where: str, known: Known) -> Value:
        """`write`, for a value that is sure to come back from JSON and that nobody will change. It checks the size."""
        try:
            return self._adopted(python, known)
        except Exception as error:
            raise _mismatch(where, error) from None

    def accept(self, python: Any, where: str) -> Value:
        """Like `write`, but first convert as pydantic does: a dict to a model, a list to a tuple."""
        try:
            return self._converted(python)
        except Exception as error:
            raise _mismatch(where, error) from None

    def accept_trusted(self, python: Any, where: str) -> Value:
        """`accept`, for a colour that has no sets or times. An instance of the colour's class skips `ValueScan`."""
        if type(python) is self.annotation and self._plain is None:
            with suppress(Exception):  # `accept` says why.
                text, back = self._round_trip(python, strict=True)
                if not _may_be_too_deep(text):
                    return Value(self, back, text.decode(), frozen=False)
        return self.accept(python, where)

    def parse(self, data: Any, where: str) -> Value:
        """Like `accept`, for JSON data."""
        try:
            ValueScan(data)
            return self._write(self.adapter.validate_json(to_json(data)), None)
        except Exception as error:
            raise _mismatch(where, error) from None

    def read(self, data: Any, where: str) -> Value:
        """Bring back stored JSON, or raise ColourMismatch if today's class would lose any of it."""
        return self.load(to_json(data).decode(), where)

    def load(self, stored: Stored, where: str) -> Value:
        """`read`, from text."""
        try:
            return self._load(stored)
        except Exception as error:
            raise _mismatch(where, error) from None

    def _converted(self, python: Any) -> Value:
        if type(python) is self._plain:
            return self._write(python, None)
        if type(python) is tuple and not python and (empty := self._empty_tuple):
            return empty
        scan, valid = ValueScan(python), self.adapter.validator.validate_python(python)
        return self._write(valid, None, scan if valid is python else None)

    @cached_property
    def _empty_tuple(self) -> Value | None:
        """The value `()`, if the colour is a bare `tuple[T, ...]`. It has no item to check, so it is made once."""
        is_bare = get_origin(self.annotation) is tuple and get_args(self.annotation)[1:] == (...,)
        return Value(self, (), "[]", frozen=True) if is_bare else None

    def _checked(self, python: Any, known: Known | None) -> Value:
        value = known.get(id(python)) if known else None
        if value and value.colour is self and (value.frozen or self._is_unchanged(python, value)):
            return value
        return self._write(python, known)

    def _adopted(self, python: Any, known: Known) -> Value:
        if (value := known.get(id(python))) and value.colour is self:
            return value
        text = self._dump(python)
        if len(text) > MAX_TOKEN_BYTES or _may_be_too_deep(text):
            return self._write(python, known)
        return Value(self, python, text.decode(), frozen=False)

    def _is_unchanged(self, copy: Any, value: Value) -> bool:
        """Whether a copy that was given to a body is certainly unchanged.

        Equality alone would take 1 for True, and neither it nor JSON shows that a time has been given a zone.
        """
        try:
            return not value.has_time and copy == value.python and self._dump(copy).decode() == value.text
        except PydanticSerializationError:  # `_write` says why.
            return False

    def _load(self, stored: Stored) -> Value:
        text = whole(stored).encode()
        python = self.adapter.validator.validate_json(text)
        again = self._dump(python)
        if again != text and (invalid := lost(from_json(text), from_json(again))):
            raise invalid
        return self._value(python, text, ValueScan(python))

    def _write(self, python: Any, known: Known | None, scan: ValueScan | None = None) -> Value:
        if type(python) is self._plain and (literal := _literal(python)):
            return Value(self, python, literal, frozen=True)
        scan = scan or ValueScan(python)
        try:
            text, back = self._round_trip(python, strict=True)
        except Exception as error:
            raise self._why_refused(python, error) from None
        # The token is what came back, and a frozenset can come back as an equal set.
        return self._value(back, text, ValueScan(back) if scan.has_set else scan)

    def _value(self, python: Any, json: bytes, scan: ValueScan) -> Value:
        stand_in = canonical(python) if scan.has_set else ""
        return Value(self, python, json.decode(), scan.frozen, scan.has_time, stand_in)

    def _dump(self, python: Any, *, strict: bool = True) -> bytes:
        return self.adapter.serializer.to_json(python, by_alias=True, round_trip=True, warnings=strict and "error")

    def _round_trip(self, python: Any, *, strict: bool) -> tuple[bytes, Any]:
        text = self._dump(python, strict=strict)
        if len(text) > MAX_TOKEN_BYTES:
            raise InvalidValue(TOO_LARGE)
        try:
            back = self.adapter.validator.validate_json(text)
        except ValidationError as error:
            raise bad_number(python) or _as_invalid(error) from None
        if back != python:
            raise bad_number(python) or difference(python, back)
        return text, back

    def _why_refused(self, python: Any, error: Exception) -> InvalidValue:
        if not overlap(type(python), self.annotation):
            return self._unexpected(python)
        if isinstance(error, InvalidValue):
            return error
        try:  # The serialiser's error names no field. A lenient round trip may find it.
            self._round_trip(python, strict=False)
        except InvalidValue as invalid:
            return invalid
        except Exception:
            return unserialisable(python) or _as_invalid(error)
        return InvalidValue(f"{brief(python)} is not exactly of this colour: {' '.join(describe(error).split())}")

    def _unexpected(self, python: Any) -> InvalidValue:
        return InvalidValue(f"expected {self.name}, found {type(python).__name__} {brief(python)}")


class SeqColour(Colour):
    """`Seq[T]`: each item is written once, when it joins the sequence."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.name = _name(annotation)
        self.item = colour_of((*get_args(annotation), Any)[0])

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:  # type: ignore[override]
        return TypeAdapter(self.annotation)

    def load_lazily(self, count: int, item_json: Callable[[int], str], where: str) -> Value:
        """Like `load`, but only the newest items are read and checked now. The rest are when they are first used."""

        def read(position: int) -> Value:
            stored = item_json(position)
            try:
                return self.item._load(stored).without_text()
            except Exception as error:
                raise _mismatch(where, _as_invalid(error).within(position)) from None

        sequence = seq.stored(count, read)
        seq.cells_of(sequence, max(count - ITEMS_READ_AT_LOAD, 0))
        return Value(self, sequence, "", frozen=True)

    def _converted(self, python: Any) -> Value:
        """Of a sequence that a driver has extended, only the new items are converted."""
        return self._extend(python, self.item._converted) if isinstance(python, Seq) else super()._converted(python)

    def _load(self, stored: Stored) -> Value:
        if isinstance(stored, str):
            if not isinstance(data := from_json(stored), list):
                raise self._unexpected(data)
            stored = [to_json(item).decode() for item in data]
        return self._extend(Seq(stored), self.item._load)

    def _write(self, python: Any, known: Known | None, scan: ValueScan | None = None) -> Value:
        if not isinstance(python, Seq):
            raise self._unexpected(python)
        return self._extend(python, lambda item: self.item._checked(item, known))

    def _adopted(self, python: Any, known: Known) -> Value:
        if (value := known.get(id(python))) and value.colour is self:
            return value
        return self._extend(python, lambda item: self.item._adopted(item, known))

    def _extend(self, sequence: Seq[Any], check: Callable[[Any], Value]) -> Value:
        """Check the items that have not been written as this colour yet."""
        if (last := seq.last_cell(sequence)) and last.colour is not self.item:
            sequence = Seq(sequence)
        tail, cells = seq.tail_of(sequence), []
        try:
            for item in tail:
                cells.append(check(item))
        except Exception as error:
            raise _as_invalid(error).within(len(sequence) - len(tail) + len(cells)) from None
        return Value(self, seq.extended(sequence, cells), "", frozen=True)


def _with_enum_names() -> Any:
    """A schema generator that keeps the names of an enum's members, for a form to show, where values do not tell."""
    from pydantic.json_schema import GenerateJsonSchema

    class Generator(GenerateJsonSchema):
        def enum_schema(self, schema: Any) -> dict[str, Any]:
            made, members = super().enum_schema(schema), schema["members"]
            if any(each.name.lower() != str(each.value).lower() for each in members):
                made["x-enum-varnames"] = [each.name for each in members]
            return made

    return Generator


def whole(stored: Stored) -> str:
    return stored if isinstance(stored, str) else f"[{','.join(stored)}]"


def colour_of(annotation: Any) -> Colour:
    """The colour of a type. Equal types share one, so that tokens move between their places unchecked."""
    try:
        hash(annotation)
    except TypeError:
        return _colour_of.__wrapped__(annotation, "")
    return _colour_of(annotation, repr(annotation))


@lru_cache(maxsize=4096)
def _colour_of(annotation: Any, spelling: str) -> Colour:
    """`A | B` equals `B | A`, but pydantic can read the same JSON differently by each."""
    return SeqColour(annotation) if Seq in (annotation, get_origin(annotation)) else Colour(annotation)


def classes_of(annotation: Any) -> list[type] | None:
    """The classes in a union, or None if the annotation is neither a class nor a union of them."""
    if get_origin(annotation) is Annotated:
        return classes_of(annotation.__origin__)
    origin = get_origin(annotation)
    if origin in (Union, UnionType):
        parts = [classes_of(each) for each in get_args(annotation)]
        return None if None in parts else [member for part in parts for member in part or ()]
    plain = type(None) if annotation is None else origin or annotation
    return [plain] if isinstance(plain, type) and plain is not Any else None


def overlap(one: Any, other: Any) -> bool:
    """Whether a value could be of both types. True if that cannot be told."""
    left, right = classes_of(one), classes_of(other)
    if left is None or right is None:
        return True
    try:
        return any(issubclass(a, b) or issubclass(b, a) or {a, b} == {int, float} for a in left for b in right)
    except TypeError:  # Protocols and typed dicts cannot be asked.
        return True


def _plain_member(annotation: Any) -> type | None:
    """The colour itself if it is plain, or `str` if a union begins with it: no later member is then offered a text."""
    if get_origin(annotation) in (Union, UnionType):
        return str if get_args(annotation)[0] is str else None
    return next((each for each in _PLAIN if each is (annotation or type(None))), None)


def _may_be_too_deep(text: bytes) -> bool:
    return text.count(b"{") + text.count(b"[") >= MAX_DEPTH


def _literal(plain: Any) -> str | None:
    """The JSON of a plain value, or None if it needs a closer look."""
    if type(plain) is str:
        is_safe = plain.isascii() and len(plain) < MAX_TOKEN_BYTES // 8
    else:
        is_safe = plain is None or plain.bit_length() <= 64
    return to_json(plain).decode() if is_safe else None


def _name(annotation: Any) -> str:
    if isinstance(annotation, type) and not get_args(annotation):
        return annotation.__name__
    if get_origin(annotation) is Annotated:
        return _name(annotation.__origin__)
    return re.sub(r"(?:[\w<>]+\.)+(?=[A-Za-z_])| at 0x\w+", "", str(annotation))


def _mismatch(where: str, error: Exception) -> ColourMismatch:
    invalid = _as_invalid(error)
    return ColourMismatch(where, invalid.field, invalid.problem)


def first_error(error: ValidationError) -> Mapping[str, Any]:
    """Pydantic can only list every error, at a kilobyte each. If there are many, take the first from its JSON."""
    if error.error_count() <= 1000:
        return error.errors()[0]
    listed = error.json(include_url=False, include_context=False, include_input=False)
    first: Mapping[str, Any] = json.JSONDecoder().raw_decode(listed, 1)[0]
    return first


def _as_invalid(error: Exception) -> InvalidValue:
    """A colour's validators and serialisers are the user's code, and can raise anything."""
    if isinstance(error, InvalidValue):
        return error
    if not isinstance(error, ValidationError):
        return InvalidValue(describe(error))
    first = first_error(error)
    found = "" if first["type"] == "missing" or "input" not in first else f", found {brief(first['input'])}"
    return InvalidValue(first["msg"] + found, *first["loc"])
