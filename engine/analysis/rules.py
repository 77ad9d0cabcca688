"""A net's structure as arithmetic: what each transition may take from, and put in, each cell.

A **cell** is a place, or one variant of a place whose colour is a union. Firing enforces the declared
counts, so these rules hold whatever the guards, bodies and drivers do.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import islice, product
from math import gcd, inf

from enactor.engine.kernel.firing import Produced
from enactor.engine.net.arcs import ANY, ArcKind, Input
from enactor.engine.net.colours import classes_of
from enactor.engine.net.definition import Net
from enactor.engine.net.places import Place
from enactor.engine.net.transitions import Transition

MAX_PROOF_STEPS = 5000
MAX_ROWS = 1000
"""There can be exponentially many invariants. Beyond this some are dropped: those found are true, but not all."""

Vector = dict[str, int]


@dataclass(frozen=True)
class Arc:
    """Between `least` and `most` tokens, from or to any of these cells."""

    cells: frozenset[int]
    least: int
    most: float
    kind: ArcKind | None = None
    is_exact: bool = True
    """Whether it admits every token in those cells."""


@dataclass(frozen=True)
class Rule:
    transition: Transition
    inputs: tuple[Arc, ...]
    outputs: tuple[Arc, ...]
    is_exact: bool
    """Whether counts alone say that it is enabled."""

    @property
    def takes(self) -> list[Arc]:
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

    def places_of(self, cells: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(self.cells[cell][0] for cell in sorted(cells)))

    def tokens_in(self, cells: Collection[int]) -> int:
        return sum(self.initial[cell] for cell in cells)

    def kinds_taken(self, rule: Rule) -> set[type]:
        return {self.cells[cell][1] for use in rule.takes for cell in use.cells}

    def bounded_cells(
        self, cells: frozenset[int], allowed: Callable[[Transition], int], most: int
    ) -> frozenset[int] | None:
        """A superset of `cells` that starts with at most `most` tokens, and gains no more at a firing than `allowed`.

        Such a set proves a bound by induction, with no state explored. It is grown by adding, for a transition
        that gains too much, one of the arcs that it takes from.
        """
        untried, seen = [cells], {cells}
        while untried and len(seen) < MAX_PROOF_STEPS:
            if self.tokens_in(candidate := untried.pop()) > most:
                continue
            gaining = next((rule for rule in self.rules if rule.gain(candidate)[1] > allowed(rule.transition)), None)
            if gaining is None:
                return candidate
            wider = {candidate | use.cells for use in gaining.takes if use.least} - seen
            seen |= wider
            untried += sorted(wider, key=sorted)
        return None

    def _rule(self, transition: Transition) -> Rule:
        arcs = list(transition.inputs.values())
        inputs = tuple(map(self._input, arcs))
        outputs = tuple(
            Arc(self.cells_of(place.name for place in each.places), each.least, inf if each.most is None else each.most)
            for each in transition.outputs
        )
        binding = [arc.place for arc in arcs if arc.kind is not ArcKind.INHIBIT]
        counted = all(use.is_exact and (use.least or use.kind is not ArcKind.TAKE) for use in inputs)
        return Rule(transition, inputs, outputs, counted and not transition.guard and len({*binding}) == len(binding))

    def _input(self, arc: Input) -> Arc:
        variant = arc.variant or object
        kinds = {cell: self.cells[cell][1] for cell in self._of_place[arc.place.name]}
        cells = frozenset(
            cell for cell, kind in kinds.items() if issubclass(kind, variant) or issubclass(variant, kind)
        )
        filtered = arc.equals is not ANY or arc.where or arc.key is not None
        is_exact = not filtered and all(issubclass(kinds[cell], variant) for cell in cells)
        return Arc(cells, arc.weight, arc.weight if arc.required else inf, arc.kind, is_exact)


def _within(uses: Iterable[Arc], cells: frozenset[int]) -> tuple[float, float]:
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


@dataclass(frozen=True)
class Invariant:
    """A weighted sum of tokens that no firing changes."""

    weights: Vector
    total: int

    def __str__(self) -> str:
        terms = (place if weight == 1 else f"{weight} {place}" for place, weight in self.weights.items())
        return f"{' + '.join(terms)} = {self.total}"


def place_invariants(rules: Rules) -> list[Invariant]:
    """Those of minimal support, by Farkas's elimination, among the places whose arcs all have fixed counts."""
    uses = [use for rule in rules.rules for use in (*rule.takes, *rule.outputs)]
    varying = {place for use in uses if use.least != use.most for place in rules.places_of(use.cells)}
    rows: list[Vector] = [{place: 1} for place in rules.net.places if place not in varying]
    for effect in _effects(rules):
        gains = [(sum(row.get(place, 0) * change for place, change in effect.items()), row) for row in rows]
        rows = [row for gain, row in gains if not gain]
        pairs = product([each for each in gains if each[0] > 0], [each for each in gains if each[0] < 0])
        for row in sorted((_cancelled(*up, *down) for up, down in islice(pairs, 4 * MAX_ROWS)), key=len):
            if len(rows) < MAX_ROWS and not any(kept.keys() <= row.keys() for kept in rows):
                rows.append(row)
    ordered = [{place: row[place] for place in rules.net.places if place in row} for row in rows]
    held = {place: rules.tokens_in(rules.cells_of([place])) for place in rules.net.places}
    return [Invariant(row, sum(weight * held[place] for place, weight in row.items())) for row in ordered]


def _effects(rules: Rules) -> list[Counter[str]]:
    """One for each way that a transition can fire: `one_of` gives several."""
    effects = []
    for rule in rules.rules:
        uses = [*((use, -1) for use in rule.takes), *((use, +1) for use in rule.outputs)]
        for places in product(*(rules.places_of(use.cells) for use, _ in uses)):
            effects.append(effect := Counter[str]())
            for place, (use, sign) in zip(places, uses, strict=True):
                effect[place] += sign * use.least
    return effects


def _cancelled(gain: int, up: Vector, loss: int, down: Vector) -> Vector:
    row = {place: -loss * up.get(place, 0) + gain * down.get(place, 0) for place in up.keys() | down.keys()}
    divisor = gcd(*row.values())
    return {place: weight // divisor for place, weight in row.items()}
