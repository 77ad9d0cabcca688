"""A net's structure as arithmetic: what each transition may take from, and put in, each cell.

A **cell** is a place, or one variant of a place whose colour is a union. Firing enforces the declared
counts, so these rules hold whatever the guards, bodies and drivers do.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from math import inf

from enactor.engine.kernel.firing import Produced
from enactor.engine.net.arcs import ANY, ArcKind, Input
from enactor.engine.net.colours import classes_of
from enactor.engine.net.definition import Net
from enactor.engine.net.places import Place
from enactor.engine.net.transitions import Transition

MAX_PROOF_STEPS = 5000


@dataclass(frozen=True)
class Use:
    """An arc: so many tokens, from or to any of these cells."""

    cells: frozenset[int]
    least: int
    most: float
    kind: ArcKind | None = None
    sure: bool = True
    """Whether it admits every token in those cells."""


@dataclass(frozen=True)
class Rule:
    transition: Transition
    inputs: tuple[Use, ...]
    outputs: tuple[Use, ...]
    sure: bool
    """Whether counts alone say that it is enabled."""

    @property
    def takes(self) -> list[Use]:
        return [use for use in self.inputs if use.kind in (ArcKind.TAKE, ArcKind.TAKE_ALL)]

    def gain(self, cells: frozenset[int]) -> tuple[float, float]:
        """The least and the most by which a firing can change the number of tokens in these cells."""
        (least_put, most_put), (least_taken, most_taken) = _within(self.outputs, cells), _within(self.takes, cells)
        return least_put - most_taken, most_put - least_taken


class Rules:
    def __init__(self, net: Net, marking: Produced) -> None:
        self.net = net
        self.cells = [(place.name, kind) for place in net.places.values() for kind in _kinds(net, place)]
        self._of_place: dict[str, list[int]] = {}
        for number, (place, _) in enumerate(self.cells):
            self._of_place.setdefault(place, []).append(number)
        self.initial = [0] * len(self.cells)
        for place, value in marking:
            ancestry = type(value.python).__mro__  # Its most exact variant.
            fitting = [each for each in self._of_place[place] if self.cells[each][1] in ancestry]
            nearest = min(
                fitting, key=lambda each: ancestry.index(self.cells[each][1]), default=self._of_place[place][0]
            )
            self.initial[nearest] += 1
        self.rules = list(map(self._rule, net.transitions.values()))

    def cells_of(self, places: Iterable[str]) -> frozenset[int]:
        return frozenset(cell for place in places for cell in self._of_place[place])

    def tokens_in(self, cells: Collection[int]) -> int:
        return sum(self.initial[cell] for cell in cells)

    def kinds_taken(self, rule: Rule) -> set[type]:
        return {self.cells[cell][1] for use in rule.takes for cell in use.cells}

    def fence(self, cells: frozenset[int], allowed: Callable[[Transition], int], most: int) -> frozenset[int] | None:
        """Cells, these among them, that start with `most` tokens or fewer and gain no more at a firing than is allowed.

        Such a set proves a bound by induction, with no state explored. It is grown by adding, for a transition
        that gains too much, one of the arcs that it takes from.
        """
        untried, seen = [cells], {cells}
        while untried and len(seen) < MAX_PROOF_STEPS:
            if self.tokens_in(fence := untried.pop()) > most:
                continue
            leak = next((rule for rule in self.rules if rule.gain(fence)[1] > allowed(rule.transition)), None)
            if leak is None:
                return fence
            wider = {fence | use.cells for use in leak.takes if use.least} - seen
            seen |= wider
            untried += sorted(wider, key=sorted)
        return None

    def _rule(self, transition: Transition) -> Rule:
        arcs = list(transition.inputs.values())
        inputs = tuple(map(self._input, arcs))
        outputs = tuple(
            Use(self.cells_of(place.name for place in each.places), each.least, inf if each.most is None else each.most)
            for each in transition.outputs
        )
        binding = [arc.place for arc in arcs if arc.kind is not ArcKind.INHIBIT]
        counted = all(use.sure and (use.least or use.kind is not ArcKind.TAKE) for use in inputs)
        return Rule(transition, inputs, outputs, counted and not transition.guard and len({*binding}) == len(binding))

    def _input(self, arc: Input) -> Use:
        variant = arc.variant or object
        kinds = {cell: self.cells[cell][1] for cell in self._of_place[arc.place.name]}
        cells = frozenset(
            cell for cell, kind in kinds.items() if issubclass(kind, variant) or issubclass(variant, kind)
        )
        filtered = arc.equals is not ANY or arc.where or arc.key is not None
        sure = not filtered and all(issubclass(kinds[cell], variant) for cell in cells)
        weight = arc.count if isinstance(arc.count, int) else int(arc.single)
        return Use(cells, weight, weight if arc.required else inf, arc.kind, sure)


def _within(uses: Iterable[Use], cells: frozenset[int]) -> tuple[float, float]:
    least = most = 0.0
    for use in uses:
        if use.cells & cells:
            least, most = least + use.least * (use.cells <= cells), most + use.most
    return least, most


def _kinds(net: Net, place: Place[object]) -> list[type]:
    """A place is split only if some arc tells its variants apart."""
    arcs = (arc for each in net.transitions.values() for arc in each.inputs.values() if arc.place is place)
    kinds = list(dict.fromkeys(classes_of(place.colour.annotation) or ()))
    variants = [arc.variant for arc in arcs if arc.variant]
    try:
        issubclass(object, tuple(kinds))
    except TypeError:  # A typed dict or a protocol.
        return [object]
    return kinds if len(kinds) == 1 or (kinds and variants) else [object]
