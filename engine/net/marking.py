"""Tokens, markings and bindings: the values that the kernel works on."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from enactor.engine.errors import BadInput
from enactor.engine.net.arcs import ArcKind
from enactor.engine.net.colours import Value
from enactor.engine.net.places import Place, name_of
from enactor.engine.net.transitions import Transition

T = TypeVar("T")

Rank = tuple[int, list[tuple[int, int]]]


class Token:
    """A value in a place. Its id, `seq.index`, names the event that made it, so it is never reused."""

    __slots__ = ("age", "at_ms", "id", "place", "value")

    def __init__(self, seq: int, index: int, place: str, value: Value, at_ms: int) -> None:
        self.id, self.age = f"{seq}.{index}", (seq, index)
        self.place, self.value, self.at_ms = place, value, at_ms


Bound = dict[str, tuple[Token, ...]]
"""The tokens on a transition's input arcs, by variable."""


class Marking(Mapping[str, tuple[Any, ...]]):
    """What each place holds, oldest first. Index it by a place or its name."""

    def __init__(self, places: Iterable[str]) -> None:
        self._places: dict[str, dict[str, Token]] = {name: {} for name in places}
        self.tokens: dict[str, Token] = {}

    def add(self, token: Token) -> None:
        self._places[token.place][token.id] = self.tokens[token.id] = token

    def count(self, place: Place[Any] | str) -> int:
        return len(self._places[name_of(place)])

    def __getitem__(self, place: Place[T] | str) -> tuple[T, ...]:
        if (tokens := self._places.get(name_of(place))) is None:
            raise KeyError(f"There is no place {name_of(place)!r}. The places: {', '.join(self._places)}.")
        return tuple(token.value.get() for token in tokens.values())

    def one(self, place: Place[T] | str) -> T:
        """The value of a place's only token."""
        if self.count(place) != 1:
            raise BadInput(f"Place {name_of(place)!r} holds {self.count(place)} tokens, not one.")
        return self[place][0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return f"Marking({ {name: list(values) for name, values in self.items() if values} })"


def tokens_by_place(marking: Marking) -> dict[str, dict[str, Token]]:
    """The marking's own table of tokens by place and id. It is a function because users see every member."""
    return marking._places


def values_of(
    names: Iterable[str],
    transition: Transition,
    tokens: Bound,
    constants: Mapping[str, Value],
    get: Callable[[Value], Any] = Value.get,
) -> dict[str, Any]:
    """The Python values of those of these variables that are bound. `get` gives a token's, copying a mutable one."""
    values = {}
    for name in names:
        if name in tokens:
            arc = transition.inputs[name]
            if arc.single:
                values[name] = get(tokens[name][0].value)
            elif arc.kind is ArcKind.INHIBIT:
                values[name] = None
            else:
                values[name] = tuple([get(token.value) for token in tokens[name]])
        elif name in transition.constants:
            values[name] = constants[transition.constants[name].name].get()
    return values


class Binding:
    """A transition, and the tokens on each of its input arcs."""

    __slots__ = ("constants", "read", "taken", "tokens", "transition")

    def __init__(self, transition: Transition, tokens: Bound, constants: Mapping[str, Value]) -> None:
        self.transition, self.tokens, self.constants = transition, tokens, constants
        self.taken: tuple[Token, ...] = ()
        self.read: tuple[Token, ...] = ()
        for name in transition.consuming:
            self.taken += tokens[name]
        for name in transition.reading:
            self.read += tokens[name]

    @property
    def variables(self) -> dict[str, Any]:
        return values_of((*self.tokens, *self.transition.constants), self.transition, self.tokens, self.constants)

    @property
    def signature(self) -> tuple[tuple[Token, ...], ...]:
        """Equal for two bindings of one transition to the same tokens."""
        return tuple(self.tokens.values())

    @property
    def rank(self) -> Rank:
        """Sorts the highest priority first, then the oldest tokens."""
        return -self.transition.priority, sorted([token.age for token in self.taken or self.read])
