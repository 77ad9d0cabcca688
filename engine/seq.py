"""The persistent sequence colour."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar, get_args, overload

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

T = TypeVar("T")

_growing = threading.Lock()
"""Enactments on different threads can extend one sequence: a net's initial token."""


class Cell(Protocol):
    """An item that has been checked against its colour."""

    identity: str

    def get(self) -> Any: ...


class Seq(Sequence[T], Generic[T]):
    """An immutable sequence that grows in O(1), in memory and in the store.

    In a place of colour `Seq[T]`, `seq + items` is stored as "that token plus these items", and its
    past is neither checked nor written again. Nested in another colour, it is a plain JSON array.

    Versions share one list of cells and differ in how many of them they see. `+` only notes the new
    items; they become cells when the engine writes the token.
    """

    __slots__ = ("_cells", "_count", "_digest", "_parent", "_tail")

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._cells: list[Cell] = []
        self._count = 0
        self._tail: tuple[T, ...] = tuple(items)
        self._digest = ""  # Of the cells, chained, so that equal sequences are known without comparing them.
        self._parent: str | None = None  # The digest of the version that this one was written from.

    def __add__(self, items: Iterable[T]) -> "Seq[T]":
        if isinstance(items, str | bytes):
            raise TypeError("`+` would add this text a character at a time; use .append(text)")
        longer = Seq((*self._tail, *items))
        longer._cells, longer._count, longer._digest = self._cells, self._count, self._digest
        return longer

    def append(self, *items: T) -> "Seq[T]":
        """A new sequence with these items at its end."""
        return self + items

    def __len__(self) -> int:
        return self._count + len(self._tail)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[T, ...]: ...
    def __getitem__(self, index: int | slice) -> T | tuple[T, ...]:
        position = range(self._count + len(self._tail))[index]
        if isinstance(position, range):
            return tuple(self[each] for each in position)
        item: T = self._cells[position].get() if position < self._count else self._tail[position - self._count]
        return item

    def __iter__(self) -> Iterator[T]:
        for cell in islice(self._cells, self._count):
            yield cell.get()
        yield from self._tail

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Seq) and len(self) == len(other) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(len(self))

    def __repr__(self) -> str:
        return f"Seq({list(self)!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        items = core_schema.list_schema(handler.generate_schema((*get_args(source), Any)[0]))
        as_list = core_schema.plain_serializer_function_ser_schema(list, return_schema=items)
        return core_schema.no_info_after_validator_function(cls, items, serialization=as_list)


def extended(seq: Seq[T], added: Sequence[Cell]) -> Seq[T]:
    """The cells of a sequence, and then these."""
    longer: Seq[T] = Seq()
    longer._count, longer._digest, longer._parent = seq._count + len(added), seq._digest, seq._digest
    for cell in added:
        longer._digest = sha256((longer._digest + cell.identity).encode()).hexdigest()
    with _growing:
        # The first extension of a version takes over its list. A second, a branch, needs its own.
        # So does the extension of an empty one, or a net's initial token would keep a run's items alive.
        longer._cells = seq._cells if 0 < seq._count == len(seq._cells) else seq._cells[: seq._count]
        longer._cells += added
    return longer


def tail_of(seq: Seq[T]) -> tuple[T, ...]:
    """The items that are not yet cells."""
    return seq._tail


def digest(seq: Seq[Any]) -> str:
    """Equal for written sequences whose items are."""
    return seq._digest


def lineage(seq: Seq[Any]) -> int:
    """Of two living, written sequences for which this is equal, the longer begins with the shorter."""
    return id(seq._cells)


def grew_from(seq: Seq[Any], parent: Seq[Any]) -> bool:
    return seq._parent == parent._digest


def cells_of(seq: Seq[Any], start: int = 0, stop: int | None = None) -> list[Any]:
    return seq._cells[start : seq._count if stop is None else min(stop, seq._count)]
