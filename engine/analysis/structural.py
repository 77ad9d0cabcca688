"""Exploring by the arcs alone. This finds all that the net can do, and perhaps more.

A cell counts its tokens up to a cap, beyond which it knows only that there are more. So the space is finite
even where a model may make any number of calls.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import Any

from enactor.engine.analysis.rules import Arc, Rule, Rules
from enactor.engine.analysis.system import State, Step, System, Unknowable, level, reservation_conflicts
from enactor.engine.net.arcs import ArcKind

Counts = tuple[int, ...]


class Structural(System):
    def __init__(self, rules: Rules, reserving: Collection[str], caps: Mapping[str, int]) -> None:
        """`caps` says how far some places must be counted, at the least."""
        super().__init__(rules.net, is_abstract=True)
        self.initial = tuple(rules.initial)
        self._cells = [sorted(rules.cells_of([name])) for name in self.numbers]
        self._many = [
            max(cap, caps.get(place, 0)) + 1 for cap, (place, _) in zip(_caps(rules), rules.cells, strict=True)
        ]
        self._steps = [(rule, Step(rule.transition, kinds=rules.kinds_taken(rule))) for rule in rules.rules]
        # A driver may have reserved the token that such a transition wants, and then lower levels can fire.
        self._delayable = {urgent for _, urgent in reservation_conflicts(rules.net, reserving)}

    def successors(self, state: Counts) -> list[tuple[Step, State]]:
        enabled = [(rule, step) for rule, step in self._steps if _may_be_enabled(rule, state)]
        certain = [rule.transition for rule, _ in enabled if rule.is_exact and rule.transition not in self._delayable]
        highest = max(map(level, certain), default=(0, 0))
        return [
            (step, after)
            for rule, step in enabled
            if level(rule.transition) >= highest
            for after in sorted(self._fire(rule, state))
        ]

    def counts(self, state: Counts) -> Sequence[int]:
        return [sum([state[cell] for cell in cells]) for cells in self._cells]

    def values(self, state: Counts, place: int) -> tuple[Any, ...]:
        if any(state[cell] for cell in self._cells[place]):
            raise Unknowable
        return ()

    def is_capped(self, state: Counts, place: int) -> bool:
        return any(state[cell] == self._many[cell] for cell in self._cells[place])

    def may_be_stuck(self, state: Counts) -> bool:
        return not any(rule.is_exact and _may_be_enabled(rule, state) for rule, _ in self._steps)

    def _fire(self, rule: Rule, state: Counts) -> set[Counts]:
        states = {state}
        for use in rule.takes:
            if use.kind is ArcKind.TAKE_ALL and use.is_exact:
                states = {tuple(0 if cell in use.cells else held for cell, held in enumerate(each)) for each in states}
            else:
                states = self._repeat(use, states, -1)
        for use in rule.outputs:
            states = self._repeat(use, states, +1)
        return states

    def _repeat(self, use: Arc, states: set[Counts], change: int) -> set[Counts]:
        """Where taking or putting from `least` to `most` tokens can lead."""
        for _ in range(use.least):
            states = set(self._one(use, states, change))
        reached, done = set(states), use.least
        while states and done < use.most:
            states, done = set(self._one(use, states, change)) - reached, done + 1
            reached |= states
        return reached

    def _one(self, use: Arc, states: Iterable[Counts], change: int) -> Iterator[Counts]:
        for state in states:
            for cell in use.cells:
                if state[cell] == self._many[cell]:
                    yield state
                if 0 <= (held := state[cell] + change) <= self._many[cell]:
                    yield (*state[:cell], held, *state[cell + 1 :])


def _may_be_enabled(rule: Rule, state: Counts) -> bool:
    for use in rule.inputs:
        held = sum([state[cell] for cell in use.cells])
        if held < use.least or (held and use.is_exact and use.kind is ArcKind.INHIBIT):
            return False
    return True


def _caps(rules: Rules) -> list[int]:
    """How far to count in each cell.

    That is enough for every weight and, unless any number of tokens can arrive there, for all that the net could hold.
    """
    unlimited: set[int] = set()
    while more := {
        cell
        for rule in rules.rules
        for use in rule.outputs
        if use.most == inf or (rule.takes and all(each.cells <= unlimited for each in rule.takes))
        for cell in use.cells - unlimited
    }:
        unlimited |= more
    caps = [max(held, 1) for held in rules.initial]
    for rule in rules.rules:
        for use in (*rule.inputs, *rule.outputs):
            for cell in use.cells:
                caps[cell] = max(caps[cell], use.least if use.most == inf else int(use.most))
    ample = sum(rules.initial) * max(caps, default=1) + 2
    return [cap if cell in unlimited else ample for cell, cap in enumerate(caps)]
