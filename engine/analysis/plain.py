"""Place/transition nets, whose tokens are all alike.

A marking is one integer, with a field of 32 bits for each place. With the top bit of every field set, one
subtraction compares all places at once: a field that holds too little borrows from its own top bit.
"""

import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, compress
from typing import Any

from enactor.engine.analysis.system import State, Step, System, by_level, reservation_conflicts
from enactor.engine.errors import FiringError
from enactor.engine.kernel.firing import Produced, fire
from enactor.engine.net.arcs import ArcKind
from enactor.engine.net.definition import Net
from enactor.engine.net.marking import Binding, Token
from enactor.engine.net.transitions import Transition, high_level_features

_FIELD_BITS = 32
_FIELD_MASK = 2**_FIELD_BITS - 1
MAX_WEIGHT = 1_000_000
_FEW_TRANSITIONS = 40

_Rule = tuple[int, int, int, Step]
"""The tokens needed, a mask of the inhibiting places, and the change."""


def is_plain(net: Net, reserving: Collection[str]) -> bool:
    return (
        all(place.colour.annotation in (None, type(None)) for place in net.places.values())
        and all(map(_only_counts, net.transitions.values()))
        and not reservation_conflicts(net, reserving)
    )


class Plain(System):
    def __init__(self, net: Net, marking: Produced) -> None:
        super().__init__(net)
        self._bytes = len(net.places) * _FIELD_BITS // 8
        self._tops = self._pack(dict.fromkeys(net.places, 2 ** (_FIELD_BITS - 1)))
        self.initial = self._pack(Counter(place for place, _ in marking))
        self._levels = [self._level(same) for same in by_level(net)]

    def successors(self, state: int) -> list[tuple[Step, State]]:
        tops = self._tops
        topped = state | tops
        for rules, by_place in self._levels:
            if by_place:
                rules = [*rules, *chain.from_iterable(compress(by_place, self.counts(state)))]
            if found := [
                (step, state + change)
                for needed, inhibiting, change, step in rules
                if (topped - needed) & tops == tops and not state & inhibiting
            ]:
                return found
        return []

    def counts(self, state: int) -> Sequence[int]:
        counts = memoryview(state.to_bytes(self._bytes, sys.byteorder)).cast("I")
        return counts if sys.byteorder == "little" else counts[::-1]

    def values(self, state: int, place: int) -> tuple[Any, ...]:
        return (None,) * self.counts(state)[place]

    def covers(self, state: int, earlier: int) -> bool:
        return ((state | self._tops) - earlier) & self._tops == self._tops

    def _level(self, transitions: list[Transition]) -> tuple[list[_Rule], list[list[_Rule]]]:
        """The rules to try in every state and, if there are many, those to try only where a place is marked."""
        always: list[_Rule] = []
        by_place: list[list[_Rule]] = [[] for _ in self.numbers] if len(transitions) > _FEW_TRANSITIONS else []
        for transition in transitions:
            place = next((arc.place.name for arc in transition.inputs.values() if arc.required), None)
            (by_place[self.numbers[place]] if by_place and place else always).append(self._rule(transition))
        return always, by_place

    def _rule(self, transition: Transition) -> _Rule:
        needed, taken, inhibiting = Counter[str](), Counter[str](), {}
        for arc in transition.inputs.values():
            if arc.kind is ArcKind.INHIBIT:
                inhibiting[arc.place.name] = _FIELD_MASK
            needed[arc.place.name] += arc.weight
            taken[arc.place.name] += arc.weight * arc.consumes
        put = {output.places[0].name: output.least for output in transition.outputs}
        return self._pack(needed), self._pack(inhibiting), self._pack(put) - self._pack(taken), Step(transition)

    def _pack(self, counts: Mapping[str, int]) -> int:
        return sum(count << _FIELD_BITS * self.numbers[place] for place, count in counts.items())


def _only_counts(transition: Transition) -> bool:
    arcs = transition.inputs
    if any(high_level_features(transition)) or transition.constants:
        return False
    if any(arc.kind is ArcKind.TAKE_ALL or arc.weight > MAX_WEIGHT for arc in arcs.values()):
        return False
    if any(each.least > MAX_WEIGHT for each in transition.outputs):
        return False
    # Its body gets the same arguments every time, so one call shows that it puts what it declares.
    tokens = {
        name: (Token(0, 0, arc.place.name, arc.place.colour.write(None, name), 0),) * arc.weight
        for name, arc in arcs.items()
    }
    try:
        fire(Binding(transition, tokens, {}), {})
    except FiringError:
        return False
    return True
