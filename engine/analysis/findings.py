"""Verdicts, and the one place that decides how much a search may claim."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from enactor.engine.analysis.ends import Ends
from enactor.engine.analysis.exact import Exact
from enactor.engine.analysis.search import Space
from enactor.engine.analysis.system import Step
from enactor.engine.analysis.traces import Trace
from enactor.engine.driver import Start
from enactor.engine.errors import EnactorError, FiringError

IF_PATHS_ARE_OPEN = "provided that guards, bodies and drivers can take every path that the arcs allow"
IF_ANY_DELAY_MAY_WIN = "provided that its delays can run out in any order"


class Verdict(StrEnum):
    PROVED = "proved"
    BOUNDED = "holds within bounds"
    WAIVED = "waived"
    """It does not hold, by a choice that is on the record."""
    UNKNOWN = "unknown"
    POSSIBLE = "possibly violated"
    VIOLATED = "violated"


@dataclass(frozen=True)
class Finding:
    claim: str
    verdict: Verdict
    detail: str = ""
    trace: Trace | None = None

    @property
    def ok(self) -> bool:
        return self.verdict in (Verdict.PROVED, Verdict.BOUNDED, Verdict.WAIVED)

    @property
    def is_settled(self) -> bool:
        return self.verdict in (Verdict.PROVED, Verdict.VIOLATED)

    @property
    def holds(self) -> bool | None:
        return self.ok if self.ok or self.is_settled else None

    def json(self) -> dict[str, Any]:
        trace = self.trace and [str(step) for step in self.trace.steps]
        return {"property": self.claim, "verdict": self.verdict.value, "detail": self.detail, "trace": trace}


class Evidence:
    """A state space, as properties question it."""

    def __init__(self, space: Space, ends: Ends, start: Start) -> None:
        self.space, self.system, self.net, self.ends, self._start = space, space.system, space.system.net, ends, start
        self.is_structural = self.system.is_abstract and not isinstance(self.system, Exact)

    @cached_property
    def has_rival_delays(self) -> bool:
        """Whether two delays can ever be running at once. Time is not modelled, so either may then seem to win."""
        if all(each.after is None for each in self.net.transitions.values()):
            return False
        for state in self.space.explored:
            timed = {
                (step.transition, id(step.bound))
                for step, _ in self.space.edges(state)
                if step.transition.after is not None
            }
            if len(timed) > 1:
                return True
        return False

    @cached_property
    def stops(self) -> list[int]:
        """The states in which nothing might be enabled, although no end condition holds."""
        space, system = self.space, self.system
        return [
            state
            for state in space.explored
            if (space.is_dead(state) or (self.is_structural and system.may_be_stuck(space.states[state])))
            and not space.ended.get(state)
            and space.states[state] not in system.faults
        ]

    def is_proper(self, state: int) -> bool:
        return self.ends.is_proper(self.system.counts(self.space.states[state]))

    def nothing_found(self, claim: str, *, needs_paths: bool = False) -> Finding:
        """`needs_paths`: the claim is that something can happen, which an abstraction cannot show."""
        if self.space.limit:
            return Finding(
                claim, Verdict.UNKNOWN, f"no violation was found before the search stopped: {self.space.limit}"
            )
        bounds = list(self.system.bounds)
        if needs_paths:
            bounds += [IF_PATHS_ARE_OPEN] * self.is_structural + [IF_ANY_DELAY_MAY_WIN] * self.has_rival_delays
        return Finding(claim, Verdict.BOUNDED, "; ".join(bounds)) if bounds else Finding(claim, Verdict.PROVED)

    def found(self, claim: str, what: str, steps: Sequence[Step], *, needs_all: bool = False) -> Finding:
        """`needs_all`: it is a violation only if no other binding would have led out of it."""
        trace, doubts = Trace(steps, self.net, self._start), []
        if isinstance(self.system, Exact) and self.system.is_abstract:
            trace = Trace(steps, self.net, self._start, self.system.reduced)
            doubts += ["with the reduced tokens"] * (not _replays(trace))
        doubts += ["if guards, bodies and drivers allow these steps"] * self.is_structural
        doubts += ["unless a value that was not tried leads on"] * (needs_all and bool(self.system.bounds))
        if self.has_rival_delays and any(step.transition.after is not None for step in steps):
            doubts.append("if its delays can run out in this order")
        return Finding(claim, Verdict.POSSIBLE if doubts else Verdict.VIOLATED, ", ".join([what, *doubts]), trace)

    def first(self, claim: str, states: Iterable[int], what: str, *, needs_all: bool = False) -> Finding:
        """The verdict, given the states that violate a claim, nearest first."""
        for state in states:
            return self.found(claim, f"{what} {self.describe(state)}", self.space.path(state), needs_all=needs_all)
        return self.nothing_found(claim, needs_paths=needs_all)

    def describe(self, state: int) -> str:
        system, found = self.system, self.space.states[state]
        held = [
            f"{place}: {count}{' or more' * system.is_vague(found, number)}"
            for number, (place, count) in enumerate(zip(system.numbers, system.counts(found), strict=True))
            if count
        ]
        return "{" + ", ".join(held) + "}"


def _replays(trace: Trace) -> bool:
    try:
        trace.replay()
    except FiringError:
        return bool(trace.steps[-1].fault)
    except EnactorError:
        return False
    return True
