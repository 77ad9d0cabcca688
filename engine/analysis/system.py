"""The interface of the three explorers (plain, exact, structural), and the scheduling rules that they share.

The runtime fires automatic transitions before anything else, highest priority first. Among those of one
priority it takes the oldest tokens, but which are oldest depends on timing, so every order is explored.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal

from enactor.engine.net.arcs import ArcKind
from enactor.engine.net.colours import Value
from enactor.engine.net.definition import Net, endings_of
from enactor.engine.net.places import Place, name_of
from enactor.engine.net.transitions import Transition
from enactor.engine.net.value_scan import brief

State = Any
"""Any hashable value. Each explorer has its own form."""


@dataclass(frozen=True, eq=False)
class Step:
    """An edge of the state space."""

    transition: Transition
    action: Literal["fire", "start", "release"] = "fire"
    """A start reserves the tokens. It is a step of its own only where an automatic transition wants them too."""
    bound: Mapping[str, tuple[Value, ...]] | None = None
    """The values on each input arc, where they are known."""
    free: Mapping[str, Value] = field(default_factory=dict)
    kinds: Collection[type] = ()
    """Where the values are not known, the classes that those taken may be of."""
    fault: str | None = None

    def may_take(self, variant: type) -> bool:
        if self.bound is None:
            return any(issubclass(kind, variant) or issubclass(variant, kind) for kind in self.kinds)
        return any(isinstance(each.python, variant) for name in self.transition.consuming for each in self.bound[name])

    def __str__(self) -> str:
        shown = {
            name: values[0].python if self.transition.inputs[name].single else tuple(each.python for each in values)
            for name, values in (self.bound or {}).items()
            if any(each.python is not None for each in values)
        } | {name: value.python for name, value in self.free.items()}
        arguments = ", ".join(f"{name}={brief(value, 60)}" for name, value in shown.items())
        name = self.transition.name + (f"({arguments})" if arguments else "")
        return {"fire": name, "start": f"a driver starts {name}", "release": f"the driver gives up {name}"}[self.action]


class Unknowable(Exception):
    """A predicate asked for what this way of exploring does not keep."""


class MarkingView(Mapping[str, tuple[Any, ...]]):
    """A state, as a predicate on markings sees it."""

    def __init__(self, system: "System", state: State) -> None:
        self._system, self._state, self._counts = system, state, system.counts(state)

    def count(self, place: Place[Any] | str) -> int:
        number = self._system.numbers[name_of(place)]
        if self._system.is_capped(self._state, number):
            raise Unknowable
        return self._counts[number]

    def __getitem__(self, place: Place[Any] | str) -> tuple[Any, ...]:
        return self._system.values(self._state, self._system.numbers[name_of(place)])

    def one(self, place: Place[Any] | str) -> Any:
        (value,) = self[place]
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._system.numbers)

    def __len__(self) -> int:
        return len(self._counts)


class System(ABC):
    """A net as a transition system: an initial state, and the steps that lead on from each state."""

    initial: Hashable

    def __init__(self, net: Net, *, is_abstract: bool = False) -> None:
        self.net = net
        self.numbers = {name: number for number, name in enumerate(net.places)}
        """Each place's position in `counts`."""
        self.is_abstract = is_abstract
        """Whether it may show behaviour that the net does not have."""
        self.bounds: list[str] = []
        """Why it may miss behaviour that the net has."""
        self.faults: dict[State, Step] = {}
        """States in which the net's own code raises."""

    @abstractmethod
    def successors(self, state: State) -> Iterable[tuple[Step, State]]: ...

    @abstractmethod
    def counts(self, state: State) -> Sequence[int]: ...

    @abstractmethod
    def values(self, state: State, place: int) -> tuple[Any, ...]:
        """Raises Unknowable."""

    def is_capped(self, state: State, place: int) -> bool:
        """Whether its count stands for that many tokens or more."""
        return False

    def may_be_stuck(self, state: State) -> bool:
        """Whether a state that has successors could stand for one that has none."""
        return False

    def covers(self, state: State, earlier: State) -> bool:
        """Whether it surely holds every token of the earlier one."""
        return False


def level(transition: Transition) -> tuple[int, int]:
    """Of the transitions that are enabled, only those of the highest level can fire."""
    return (1, transition.priority) if transition.urgent else (0, 0)


def by_level(net: Net) -> list[list[Transition]]:
    """The transitions, grouped by level, highest first."""
    return [list(same) for _, same in groupby(sorted(net.transitions.values(), key=level, reverse=True), level)]


def reservation_conflicts(net: Net, reserving: Collection[str]) -> list[tuple[Transition, Transition]]:
    """Each pair of a driver's transition and an automatic one that it can block, by reserving a token."""
    places = {each: {arc.place for arc in each.inputs.values() if arc.consumes} for each in net.transitions.values()}
    driven, urgent = [each for each in places if each.role in reserving], [each for each in places if each.urgent]
    return [(one, other) for one in driven for other in urgent if places[one] & places[other]]


def can_repeat(net: Net, steps: Sequence[Step], grown: Collection[str]) -> bool:
    """Whether steps that only added tokens, to the `grown` places, could be taken again for ever.

    More tokens can disable a step: by an inhibitor, by enabling a transition that goes first, or by ending the net.
    """
    lowest, fired = min(level(step.transition) for step in steps), {step.transition for step in steps}
    for transition in net.transitions.values():
        for arc in transition.inputs.values():
            is_test = arc.kind in (ArcKind.INHIBIT, ArcKind.TAKE_ALL)
            if arc.place.name in grown and ((is_test and transition in fired) or level(transition) > lowest):
                return False
    return not any(each.predicates or any(place.name in grown for place in each.marked) for each in endings_of(net))
