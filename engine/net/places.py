"""Places and constants, and the tokens that a transition's body returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from enactor.engine.net.colours import Colour, Value

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Place(Generic[T]):
    """Holds a multiset of tokens of one colour. Call it to make tokens for it: `approved(refund)`."""

    name: str
    colour: Colour
    initial: tuple[Value, ...] = ()

    def __call__(self, *values: T) -> "Tokens":
        return Tokens([(self, values)])

    def __repr__(self) -> str:
        return f"Place({self.name!r}, {self.colour.name})"


def name_of(place: Place[Any] | str) -> str:
    return place if isinstance(place, str) else place.name


@dataclass(frozen=True, eq=False)
class Constant(Generic[T]):
    """A value that is fixed when an enactment is created, and that any transition can see."""

    name: str
    colour: Colour
    default: Value | None


class Tokens:
    """A multiset of values bound for places. Add them up: `dialog(longer) + ready(None)`."""

    __slots__ = ("_groups",)

    def __init__(self, groups: Iterable[tuple[Place[Any], tuple[Any, ...]]] = ()) -> None:
        self._groups = tuple(groups)

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(self._groups + other._groups) if isinstance(other, Tokens) else NotImplemented

    def __iter__(self) -> Iterator[tuple[Place[Any], tuple[Any, ...]]]:
        return iter(self._groups)

    def __repr__(self) -> str:
        return " + ".join(f"{place.name}({', '.join(map(repr, values))})" for place, values in self) or "Tokens()"
