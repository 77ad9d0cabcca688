"""Verdicts, and the rules for which verdict a search supports."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import compress
from typing import Any

from enactor.engine.analysis.ends import Ends
from enactor.engine.analysis.exact import Exact, bindings
from enactor.engine.analysis.search import StateSpace
from enactor.engine.analysis.structural import Structural
from enactor.engine.analysis.system import Step
from enactor.engine.analysis.traces import Trace
from enactor.engine.errors import EnactorError, FiringError
from enactor.engine.kernel.driver import Start
from enactor.engine.kernel.firing import bind_constants
from enactor.engine.net.marking import Marking
from enactor.engine.net.transitions import Transition

IF_PATHS_ARE_OPEN = "provided that guards, bodies and drivers can take every path that the arcs allow"
IF_ANY_RIVAL_MAY_WIN = "provided that either of two automatic transitions can win a token; the engine picks one"
IF_ANY_DELAY_MAY_WIN = "provided that its delays can run out in any order"
NO_FAULT = "no guard or body raises"
NO_CANCEL = "nobody cancels the run"

Test = Callable[[Marking], object]


class Verdict(StrEnum):
    PROVED = "proved"
    BOUNDED = "holds within bounds"
    WAIVED = "waived"
    """It does not hold, because the user chose that."""
    UNKNOWN = "unknown"
    POSSIBLE = "possibly violated"
    VIOLATED = "violated"


@dataclass(frozen=True)
class Finding:
    claim: str
    verdict: Verdict
    detail: str = ""
    trace: Trace | None = None
    assumes: tuple[str, ...] = ()
    """What must be true of a run, for a claim about how it ends to hold."""

    @property
    def assumption(self) -> str:
        return f"assuming that {'; '.join(self.assumes)}" if self.assumes else ""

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
        return {**vars(self), "verdict": self.verdict.value, "trace": trace, "assumes": list(self.assumes)}


class Evidence:
    """A state space, with the queries that properties make of it and the verdicts that it can support."""

    def __init__(self, space: StateSpace, ends: Ends, start: Start, handled: Collection[str] = ()) -> None:
        self._handled = handled
        self.space, self.system, self.net, self.ends, self._start = space, space.system, space.system.net, ends, start
        self.is_structural = isinstance(self.system, Structural)

    @cached_property
    def has_concurrent_delays(self) -> bool:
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
    def has_automatic_conflicts(self) -> bool:
        """Whether two automatic transitions can ever want one token. The engine may then always favour the same."""
        wanted = Counter(
            arc.place for each in self.net.transitions.values() if each.urgent for arc in each.inputs.values()
        )
        for state in self.space.explored if max(wanted.values(), default=0) > 1 else ():
            takers: dict[object, Transition] = {}
            for step, _ in self.space.edges(state):
                for token in _taken(step) if step.transition.urgent else ():
                    if takers.setdefault(token, step.transition) is not step.transition:
                        return True
        return False

    @cached_property
    def assumptions(self) -> list[str]:
        """What a claim that something can happen rests on."""
        holding = (self.is_structural, self.has_concurrent_delays, self.has_automatic_conflicts)
        return list(compress((IF_PATHS_ARE_OPEN, IF_ANY_DELAY_MAY_WIN, IF_ANY_RIVAL_MAY_WIN), holding))

    def is_stuck(self, marking: Marking) -> bool:
        constants, tokens = bind_constants(self.net, self._start.constants), marking.tokens.values()
        return not any(bindings(each, tokens, constants) for each in self.net.transitions.values())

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

    def totals(self, places: Iterable[str]) -> Iterator[int]:
        """For each state, the number of tokens in these places."""
        numbers = [self.system.numbers[name] for name in places]
        return (sum(map(self.system.counts(state).__getitem__, numbers)) for state in self.space.states)

    def nothing_found(self, claim: str, *, needs_paths: bool = False) -> Finding:
        """`needs_paths`: the claim is that something can happen, which an abstraction cannot show."""
        if self.space.limit:
            return Finding(
                claim, Verdict.UNKNOWN, f"no violation was found before the search stopped: {self.space.limit}"
            )
        bounds = [*self.system.bounds, *(self.assumptions if needs_paths else ())]
        return Finding(claim, Verdict.BOUNDED, "; ".join(bounds)) if bounds else Finding(claim, Verdict.PROVED)

    def unhandled(self, steps: Iterable[Step]) -> list[str]:
        """The transitions of these steps whose failure may fail the run."""
        seen = {step.transition for step in set(steps) if not step.transition.failure_of}
        return [
            name
            for name, each in self.net.transitions.items()
            if each in seen
            and each.role
            and each.role not in self._handled
            and not (each.on_failure and each.only_takes)
        ]

    def with_assumptions(self, finding: Finding, unhandled: Sequence[str]) -> Finding:
        """A run can also stop between firings, by a failure or a cancel. A claim about its end assumes it does not."""
        if not finding.ok:
            return finding
        work = f"the work of {', '.join(unhandled)} succeeds in the end, since its failure fails the run"
        needed = (unhandled, self.is_structural or self.system.faults, True)
        return replace(finding, assumes=tuple(compress((work, NO_FAULT, NO_CANCEL), needed)))

    def found(
        self, claim: str, what: str, steps: Sequence[Step], *, needs_all: bool = False, real: Test | None = None
    ) -> Finding:
        """`needs_all`: it is a violation only if no other binding would have led out of it.

        `real`: it depends on values, so if those were reduced, the marking really reached must pass this test.
        """
        trace, doubts = Trace(steps, self.net, self._start), []
        if isinstance(self.system, Exact) and self.system.is_abstract:
            trace = Trace(steps, self.net, self._start, self.system.reduced)
            if not _replays(trace, real):
                doubts.append("with the reduced tokens")
        if self.is_structural:
            doubts.append("if guards, bodies and drivers allow these steps (give samples for an exact check)")
        if needs_all and self.system.bounds:
            doubts.append("unless a value that was not tried leads on")
        if self.has_concurrent_delays and any(step.transition.after is not None for step in steps):
            doubts.append("if its delays can run out in this order")
        return Finding(claim, Verdict.POSSIBLE if doubts else Verdict.VIOLATED, ", ".join([what, *doubts]), trace)

    def first(
        self, claim: str, states: Iterable[int], what: str, *, needs_all: bool = False, real: Test | None = None
    ) -> Finding:
        """The verdict, given the states that violate a claim, nearest first."""
        for state in states:
            return self.found(
                claim, f"{what} {self.describe(state)}", self.space.path(state), needs_all=needs_all, real=real
            )
        return self.nothing_found(claim, needs_paths=needs_all)

    def describe(self, state: int) -> str:
        system, found = self.system, self.space.states[state]
        held = [
            f"{place}: {count}{' or more' * system.is_capped(found, number)}"
            for number, (place, count) in enumerate(zip(system.numbers, system.counts(found), strict=True))
            if count
        ]
        return "{" + ", ".join(held) + "}"


def _taken(step: Step) -> Iterator[object]:
    for name in step.transition.consuming:
        place = step.transition.inputs[name].place
        yield from [place] if step.bound is None else [(place, value.identity) for value in step.bound[name]]


def _replays(trace: Trace, real: Test | None) -> bool:
    try:
        marking = trace.replay()
        return real is None or bool(real(marking))
    except FiringError:
        return bool(trace.steps and trace.steps[-1].fault)
    except EnactorError:
        return False
