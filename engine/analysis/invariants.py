"""Place invariants: weighted sums of tokens that no firing changes, by Farkas's elimination."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice, product
from math import gcd

from enactor.engine.analysis.rules import Rules, Use

MAX_ROWS = 1000
"""Their number can be exponential. Beyond this some are dropped, so those found are true but may not be all."""

Vector = dict[str, int]


@dataclass(frozen=True)
class Invariant:
    weights: Vector
    total: int

    def __str__(self) -> str:
        terms = (place if weight == 1 else f"{weight} {place}" for place, weight in self.weights.items())
        return f"{' + '.join(terms)} = {self.total}"


def place_invariants(rules: Rules) -> list[Invariant]:
    """Those of minimal support, among the places whose arcs all have fixed counts."""
    uses = [use for rule in rules.rules for use in (*rule.takes, *rule.outputs)]
    varying = {place for use in uses if use.least != use.most for place in _places(rules, use)}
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
        for places in product(*(_places(rules, use) for use, _ in uses)):
            effects.append(effect := Counter[str]())
            for place, (use, sign) in zip(places, uses, strict=True):
                effect[place] += sign * use.least
    return effects


def _places(rules: Rules, use: Use) -> list[str]:
    return list(dict.fromkeys(rules.cells[cell][0] for cell in sorted(use.cells)))


def _cancelled(gain: int, up: Vector, loss: int, down: Vector) -> Vector:
    row = {place: -loss * up.get(place, 0) + gain * down.get(place, 0) for place in up.keys() | down.keys()}
    divisor = gcd(*row.values())
    return {place: weight // divisor for place, weight in row.items()}
