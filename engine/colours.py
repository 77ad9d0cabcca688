"""Colours and their values: Python on one side, JSON on the other, and nothing lost between.

A value is written by taking it to JSON and back. What the net then sees is the copy that came back, so
a live run and a resumed one work on the same thing, and the writer keeps no way to change it.
"""

import re
from collections.abc import Hashable, Mapping
from functools import cached_property, lru_cache
from typing import Any, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from enactor.engine import seq
from enactor.engine.errors import ColourMismatch, describe
from enactor.engine.inspection import Flaw, brief, difference, is_frozen, lost, unstorable
from enactor.engine.seq import Seq

MAX_TOKEN_BYTES = 16 * 1024 * 1024


class Value:
    """A value of a colour, checked and immutable."""

    __slots__ = ("colour", "frozen", "identity", "python", "text")

    def __init__(self, colour: "Colour", python: Any, text: str, frozen: bool) -> None:
        self.colour, self.python, self.frozen = colour, python, frozen
        self.text = text
        """Its JSON. Empty for a Seq, which is never serialised whole."""
        self.identity: Hashable = text or object()
        """Equal for tokens that are interchangeable."""

    @property
    def json(self) -> str:
        """Its JSON, whole."""
        return self.text or f"[{','.join(cell.json for cell in seq.cells_of(self.python))}]"

    def get(self) -> Any:
        """The Python value: shared if it is frozen all the way down, and otherwise a fresh copy."""
        return self.python if self.frozen else self.colour.adapter.validate_json(self.text)


Known = Mapping[int, Value]
"""Frozen values at hand, by the id() of their Python object. Passing one on needs no second check."""


class Colour:
    """Any type that pydantic takes to JSON and back. `where` arguments open the error message."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.name = _name(annotation)
        self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)

    @cached_property
    def schema(self) -> dict[str, Any]:
        try:
            return self.adapter.json_schema()
        except PydanticUserError:  # Not every type has a schema. The colour still checks its values.
            return {}

    def write(self, python: Any, where: str, known: Known | None = None) -> Value:
        """Check a value of exactly this colour, or raise ColourMismatch."""
        if known and (value := known.get(id(python))) and value.colour is self:
            return value
        try:
            return self._write(python, where, known)
        except Flaw as flaw:
            raise ColourMismatch(where, flaw.field, flaw.problem) from None

    def accept(self, python: Any, where: str) -> Value:
        """Like `write`, but first convert as pydantic does: a dict to a model, a list to a tuple."""
        try:
            converted = self.adapter.validate_python(python)
        except ValidationError as error:
            raise _mismatch(where, error) from None
        except Exception as error:
            raise ColourMismatch(where, "", describe(error)) from error
        return self.write(converted, where)

    def parse(self, data: Any, where: str) -> Value:
        """Like `accept`, for JSON data."""
        try:
            return self.write(self.adapter.validate_json(to_json(data)), where)
        except ValidationError as error:
            raise _mismatch(where, error) from None

    def read(self, data: Any, where: str) -> Value:
        """Bring back stored JSON, or raise ColourMismatch if today's class would lose any of it."""
        text = to_json(data)
        try:
            python = self.adapter.validate_json(text)
            again = self._dump(python)
            if again != text and (flaw := lost(data, from_json(again))):
                raise flaw
            return Value(self, python, text.decode(), is_frozen(python))
        except ValidationError as error:
            raise _mismatch(where, error) from None
        except Flaw as flaw:
            raise ColourMismatch(where, flaw.field, flaw.problem) from None

    def _write(self, python: Any, where: str, known: Known | None) -> Value:
        frozen = is_frozen(python)
        try:
            text = self._dump(python)
            if len(text) > MAX_TOKEN_BYTES:
                raise Flaw(f"it takes {len(text):,} bytes, over the limit of 16 MB; store a path or URL instead")
            back = self.adapter.validate_json(text)
        except Flaw:
            raise
        except Exception as error:
            raise unstorable(python) or self._flaw(python, error) from None
        if back != python:
            raise unstorable(python) or difference(python, back)
        return Value(self, back, text.decode(), frozen)

    def _dump(self, python: Any) -> bytes:
        return self.adapter.serializer.to_json(python, by_alias=True, round_trip=True, warnings="error")

    def _flaw(self, python: Any, error: Exception) -> Flaw:
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            return Flaw(f"{first['msg']}, found {brief(first['input'])}", *first["loc"])
        if field := re.search(r"Expected `(.+?)`.*field_name='(.+?)', input_value=(.*), input_type", str(error)):
            return Flaw(f"expected {field[1]}, found {field[3]}", field[2])
        if "UnexpectedValue" in str(error):
            return Flaw(f"expected {self.name}, found {type(python).__name__} {brief(python)}")
        return Flaw(f"JSON cannot hold it ({error})", *_foreign_path(python))


class SeqColour(Colour):
    """`Seq[T]`: each item is written once, when it joins the sequence."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.name = _name(annotation)
        self.item = colour_of((*get_args(annotation), Any)[0])

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:  # type: ignore[override]
        return TypeAdapter(self.annotation)

    def read(self, data: Any, where: str) -> Value:
        if not isinstance(data, list):
            raise ColourMismatch(where, "", f"expected {self.name}, found {brief(data)}")
        cells = [self.item.read(item, f"{where}, item {index}") for index, item in enumerate(data)]
        return Value(self, seq.of_cells(list(cells)), "", True)

    def _write(self, python: Any, where: str, known: Known | None) -> Value:
        if not isinstance(python, Seq):
            raise Flaw(f"expected {self.name}, found {type(python).__name__} {brief(python)}")
        if any(cell.colour is not self.item for cell in seq.cells_of(python, 0, 1)):
            python = Seq(python)
        return Value(self, seq.written(python, lambda item: self.item.write(item, where, known)), "", True)


def colour_of(annotation: Any) -> Colour:
    """The colour of a type. Equal types share one, so that tokens move between their places unchecked."""
    try:
        hash(annotation)
    except TypeError:
        return _colour_of.__wrapped__(annotation)
    return _colour_of(annotation)


@lru_cache(maxsize=4096)
def _colour_of(annotation: Any) -> Colour:
    return SeqColour(annotation) if Seq in (annotation, get_origin(annotation)) else Colour(annotation)


def _name(annotation: Any) -> str:
    if isinstance(annotation, type) and not get_args(annotation):
        return annotation.__name__
    if hasattr(annotation, "__metadata__"):
        return _name(annotation.__origin__)
    return re.sub(r"(?:[\w<>]+\.)+(?=[A-Za-z_])| at 0x\w+", "", str(annotation))


def _mismatch(where: str, error: ValidationError) -> ColourMismatch:
    first = error.errors()[0]
    found = "" if first["type"] == "missing" else f", found {brief(first['input'])}"
    return ColourMismatch(where, ".".join(map(str, first["loc"])), first["msg"] + found)


def _foreign_path(python: Any) -> list[object]:
    """The path to the first object that pydantic cannot serialise."""
    children = python if isinstance(python, dict) else getattr(python, "__dict__", {})
    for name, child in enumerate(python) if isinstance(python, list | tuple) else children.items():
        try:
            to_json(child)
        except ValueError:
            return [name, *_foreign_path(child)]
    return []
