"""The persistent sequence colour."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar, get_args, overload

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

T = TypeVar("T")


class Cell(Protocol):
    """An item that has been checked against its colour."""

    def get(self) -> Any: ...


class Seq(Sequence[T], Generic[T]):
    """An immutable sequence that grows in O(1), in memory and in the store.

    In a place of colour `Seq[T]`, `seq + items` is stored as "that token plus these items", and its
    past is neither checked nor written again. Nested in another colour, it is a plain JSON array.

    Versions share one list of cells and differ in how many of them they see. `+` only notes the new
    items; they become cells when the engine writes the token, so no other thread changes the list.
    """

    __slots__ = ("_cells", "_count", "_mark", "_parent", "_tail")

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._cells: list[Cell] = []
        self._count = 0
        self._tail: tuple[T, ...] = tuple(items)
        self._mark: object = None  # Stands for the written version that this is, or grew from.
        self._parent: object = None

    def __add__(self, items: Iterable[T]) -> "Seq[T]":
        longer = Seq((*self._tail, *items))
        longer._cells, longer._count, longer._mark = self._cells, self._count, self._mark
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
        position = range(len(self))[index]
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


def of_cells(cells: list[Cell]) -> Seq[Any]:
    """A written sequence that owns these cells."""
    written: Seq[Any] = Seq()
    written._cells, written._count, written._mark = cells, len(cells), object()
    return written


def written(seq: Seq[T], write: Callable[[T], Cell]) -> Seq[T]:
    """The same sequence with its new items turned into cells."""
    added = [write(item) for item in seq._tail]
    # The first extension of a version takes over the list. A second, a branch, needs its own.
    cells = seq._cells if len(seq._cells) == seq._count else seq._cells[: seq._count]
    cells += added
    result = of_cells(cells)
    result._parent = seq._mark
    return result


def grew_from(seq: Seq[Any], parent: Seq[Any]) -> bool:
    return seq._parent is not None and seq._parent is parent._mark


def cells_of(seq: Seq[Any], start: int = 0, stop: int | None = None) -> list[Any]:
    return seq._cells[start : seq._count if stop is None else min(stop, seq._count)]
