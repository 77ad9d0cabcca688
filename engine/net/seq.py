"""The persistent sequence colour."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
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

    @property
    def identity(self) -> str: ...

    def get(self) -> Any: ...


@dataclass(slots=True, eq=False)
class _Version:
    """The first `count` cells of a list that it shares with the versions before and after it."""

    count: int
    cells: list[Cell]
    digests: list[str]
    """A chained hash of each prefix of the cells, computed on demand."""


_EMPTY = _Version(0, [], [])


class Seq(Sequence[T], Generic[T]):
    """An immutable sequence that grows in O(1), in memory and in the store.

    In a place of colour `Seq[T]`, `seq + items` is stored as "that token plus these items", and its
    past is neither checked nor written again. Nested in another colour, it is a plain JSON array.

    `+` only notes the new items; they become cells when the engine writes the token.
    """

    __slots__ = ("_parent", "_tail", "_written")

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._written, self._tail = _EMPTY, tuple(items)
        self._parent: _Version | None = None  # The version that it extends.

    def __add__(self, items: Iterable[T]) -> "Seq[T]":
        if isinstance(items, (str, bytes)):
            raise TypeError("`+` would add this text a character at a time; use .append(text)")
        longer = Seq((*self._tail, *items))
        longer._written = self._written
        return longer

    def append(self, *items: T) -> "Seq[T]":
        """A new sequence with these items at its end."""
        return self + items

    def __len__(self) -> int:
        return self._written.count + len(self._tail)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[T, ...]: ...
    def __getitem__(self, index: int | slice) -> T | tuple[T, ...]:
        count = self._written.count
        position = range(count + len(self._tail))[index]
        if isinstance(position, range):
            return tuple(self[each] for each in position)
        item: T = self._written.cells[position].get() if position < count else self._tail[position - count]
        return item

    def __iter__(self) -> Iterator[T]:
        for cell in islice(self._written.cells, self._written.count):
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
    longer._written = longer._parent = base = seq._written
    if added:
        with _growing:
            # The first extension of a version takes over its lists. A second, a branch, needs its own.
            # So does the extension of the empty one, which would keep a run's items alive.
            cells, digests = base.cells, base.digests
            if not 0 < base.count == len(cells):
                cells, digests = cells[: base.count], digests[: base.count]
            cells += added
        longer._written = _Version(base.count + len(added), cells, digests)
    return longer


def tail_of(seq: Seq[T]) -> tuple[T, ...]:
    """The items that are not yet cells."""
    return seq._tail


def digest(seq: Seq[Any]) -> str:
    """Equal for written sequences whose items are."""
    count, cells, digests = seq._written.count, seq._written.cells, seq._written.digests
    while (known := len(digests)) < count:
        chained = sha256(((digests[known - 1] if known else "") + cells[known].identity).encode()).hexdigest()
        digests[known : known + 1] = [chained]  # Another thread may have got there first.
    return digests[count - 1] if count else ""


def lineage(seq: Seq[Any]) -> int:
    """If this is equal for two written sequences that both still exist, the shorter is a prefix of the longer."""
    return id(seq._written.cells)


def grew_from(seq: Seq[Any], parent: Seq[Any]) -> bool:
    return seq._parent is parent._written


def cells_of(seq: Seq[Any], start: int = 0, stop: int | None = None) -> list[Any]:
    count = seq._written.count
    return seq._written.cells[start : count if stop is None else min(stop, count)]
