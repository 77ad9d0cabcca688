"""What a user can claim of a net. Places and transitions are given as themselves or by name."""

import inspect
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Any, Self

from enactor.engine.analysis.findings import Evidence, Finding, Verdict
from enactor.engine.analysis.rules import Rules
from enactor.engine.analysis.search import StateSpace, holds
from enactor.engine.analysis.system import Step
from enactor.engine.errors import BadInput
from enactor.engine.net.definition import Ending, Net, endings_of
from enactor.engine.net.marking import Marking
from enactor.engine.net.places import Place
from enactor.engine.net.transitions import Transition

PlaceName = Place[Any] | str
Condition = PlaceName | Callable[[Marking], object]
TransitionNames = str | Callable[..., Any] | Sequence[str | Callable[..., Any]]


class Property(ABC):
    claim: str
    places: Sequence[str] = ()

    def named(self, claim: str) -> Self:
        """The same property, with this wording in the report."""
        renamed = copy(self)
        renamed.claim = claim
        return renamed

    def within(self, net: Net) -> Self:
        """The property as it applies to this net. Raises BadInput if it names what the net does not have."""
        if unknown := [name for name in self.places if name not in net.places]:
            raise BadInput(f"Net {net.name!r} has no place {unknown[0]!r}. It has {', '.join(net.places)}.")
        return self

    @property
    def caps(self) -> Mapping[str, int]:
        """How far the structural check must count, in which places."""
        return {}

    def proof(self, rules: Rules) -> str | None:
        """An argument from the arcs alone, if there is one."""
        return None

    @abstractmethod
    def examine(self, evidence: Evidence) -> Finding: ...


class _OnMarkings(Property):
    def __init__(self, conditions: Sequence[Condition]) -> None:
        self.places = _places(each for each in conditions if isinstance(each, Place | str))
        self._tests = [each for each in conditions if not isinstance(each, Place | str)]
        self._wording = " and ".join([*self.places, *(getattr(each, "__name__", "a test") for each in self._tests)])

    def within(self, net: Net) -> Self:
        for test in self._tests:
            if not callable(test) or any(test is each.body for each in net.transitions.values()):
                what = getattr(test, "__name__", test)
                raise BadInput(f"{what!r:.80} is neither a place nor a predicate. For a transition, use never_fires.")
        return super().within(net)

    def _condition(self, net: Net) -> Ending:
        return Ending(tuple(net.places[name] for name in self.places), (), self._tests)

    def _where(self, evidence: Evidence) -> Iterable[int]:
        """The states in which the conditions may all hold."""
        condition, states = self._condition(evidence.net), enumerate(evidence.space.states)
        return (number for number, state in states if holds(condition, evidence.system, state) is not False)


class never(_OnMarkings):
    """No reachable marking has all these places marked and all these predicates true."""

    def __init__(self, condition: Condition, *more: Condition) -> None:
        super().__init__([condition, *more])
        self.claim = f"never {self._wording}"

    def proof(self, rules: Rules) -> str | None:
        return _prove_bound(rules, self.places, len({*self.places}) - 1) if self.places else None

    def examine(self, evidence: Evidence) -> Finding:
        return evidence.first(
            self.claim, self._where(evidence), "it can reach", real=self._condition(evidence.net).holds
        )


class can_finish(_OnMarkings):
    """From every reachable marking it can still get to an end or, if conditions are given, to where they hold."""

    def __init__(self, *conditions: Condition) -> None:
        super().__init__(conditions)
        self.claim = f"it can always get to {self._wording}" if conditions else "it can always finish"

    def examine(self, evidence: Evidence) -> Finding:
        space = evidence.space
        goals = self._where(evidence) if self._wording else [*space.ended, *filter(evidence.is_proper, evidence.stops)]
        return cannot_reach(self.claim, evidence, goals)


def cannot_reach(claim: str, evidence: Evidence, goals: Iterable[int]) -> Finding:
    space = evidence.space
    # Where the search stopped short, a state that was not explored may lead anywhere.
    reaches = space.reaching([*goals, *range(len(space.explored), len(space.states))])
    finding = evidence.first(claim, (each for each in space.explored if not reaches[each]), "not from", needs_all=True)
    return evidence.with_assumptions(finding, evidence.unhandled(space.steps))


class at_most(Property):
    """These places never hold more than so many tokens between them."""

    def __init__(self, count: int, place: PlaceName, *more: PlaceName) -> None:
        if not isinstance(count, int) or count < 0:
            raise BadInput(f"The number of tokens comes first, and is 0 or more, not {count!r}.")
        self.places, self._count = _places([place, *more]), count
        self.claim = f"at most {count} in {' and '.join(self.places)}"

    @property
    def caps(self) -> Mapping[str, int]:
        return dict.fromkeys(self.places, self._count)

    def proof(self, rules: Rules) -> str | None:
        return _prove_bound(rules, self.places, self._count)

    def examine(self, evidence: Evidence) -> Finding:
        bad = (state for state, total in enumerate(evidence.totals(self.places)) if self._is_bad(total))
        return evidence.first(self.claim, bad, "it can reach")

    def _is_bad(self, total: int) -> bool:
        return total > self._count


class always(at_most):
    """These places always hold exactly so many tokens between them."""

    def __init__(self, count: int, place: PlaceName, *more: PlaceName) -> None:
        super().__init__(count, place, *more)
        self.claim = f"always exactly {count} in {' and '.join(self.places)}"

    def proof(self, rules: Rules) -> str | None:
        cells = rules.cells_of(self.places)
        is_kept = rules.tokens_in(cells) == self._count and all(rule.gain(cells) == (0, 0) for rule in rules.rules)
        return "every firing puts back as many tokens there as it takes" if is_kept else None

    def _is_bad(self, total: int) -> bool:
        return total != self._count


class ends_empty(Property):
    """It never ends with a token in these places."""

    def __init__(self, place: PlaceName, *more: PlaceName) -> None:
        self.places = _places([place, *more])
        self.claim = f"it ends with nothing in {' or '.join(self.places)}"

    def examine(self, evidence: Evidence) -> Finding:
        space, marked = evidence.space, [total > 0 for total in evidence.totals(self.places)]
        left = (state for state in sorted([*space.ended, *evidence.stops]) if marked[state])

        def has_ended(marking: Marking) -> bool:
            return any(each.holds(marking) for each in endings_of(evidence.net)) or evidence.is_stuck(marking)

        if not (finding := evidence.first(self.claim, left, "it can end at", real=has_ended)).ok:
            return finding
        if unhandled := evidence.unhandled(_under_way(evidence.space, marked)):  # A failed run would keep the tokens.
            finding = replace(finding, verdict=Verdict.BOUNDED)
        return evidence.with_assumptions(finding, unhandled)


def _under_way(space: StateSpace, marked: Sequence[bool]) -> Iterator[Step]:
    """The steps whose work may be under way in a marked state. Some may have started earlier, and been disabled."""
    leads_there = space.reaching(compress(space.explored, marked))
    for state in compress(space.explored, leads_there):
        for step, _ in space.edges(state):
            if marked[state] or not step.transition.only_takes:
                yield step


class only_after(Property):
    """Each firing of `later` uses up an earlier firing of `earlier`. Either may be several transitions."""

    later: Collection[str]
    earlier: Collection[str]

    def __init__(self, later: TransitionNames, earlier: TransitionNames) -> None:
        self._given = _listed(later), _listed(earlier)
        self.claim = f"{_wording(self._given[0])} only after {_wording(self._given[1])}, once for each"

    def within(self, net: Net) -> Self:
        bound = copy(self)
        bound.later, bound.earlier = (_transitions(net, each) for each in self._given)
        if {*bound.later} & {*bound.earlier}:
            raise BadInput("A transition cannot be both the later one and the earlier.")
        return bound

    def proof(self, rules: Rules) -> str | None:
        cells = rules.bounded_cells(frozenset(), lambda transition: self._credit(transition.name), 0)
        return None if cells is None else f"each needs a token in {_named(rules, cells)}, where one comes only that way"

    def examine(self, evidence: Evidence) -> Finding:
        """Credit is the firings of `earlier` less those of `later`. A state is revisited if it is reached with less."""
        space, least = evidence.space, {0: 0}
        pending: deque[tuple[int, int, Any]] = deque([(0, 0, None)])
        while pending:
            state, credit, past = pending.popleft()
            for step, target in space.edges(state) if state in space.explored else ():
                left = credit + (self._credit(step.transition.name) if step.action == "fire" else 0)
                if left < 0:
                    return evidence.found(
                        self.claim, f"{step.transition.name} can fire without one", _unrolled((step, past))
                    )
                if left < least.get(target, left + 1):
                    least[target] = left
                    pending.append((target, left, (step, past)))
        return evidence.nothing_found(self.claim)

    def _credit(self, transition: str) -> int:
        return (transition in self.earlier) - (transition in self.later)


class never_fires(Property):
    """These transitions never fire or, given a variant, never take a token of it."""

    transitions: Collection[str]

    def __init__(self, transitions: TransitionNames, *, taking: type | None = None) -> None:
        if not isinstance(taking, type | None):
            raise BadInput(f"`taking` is one class, not {taking!r}.")
        self._given, self._variant = _listed(transitions), taking
        self.claim = f"{_wording(self._given)} never {f'takes a {taking.__name__}' if taking else 'fires'}"

    def within(self, net: Net) -> Self:
        bound = copy(self)
        bound.transitions = _transitions(net, self._given)
        return bound

    def proof(self, rules: Rules) -> str | None:
        for rule in (rule for rule in rules.rules if rule.transition.name in self.transitions):
            if self._is_bad(Step(rule.transition, kinds=rules.kinds_taken(rule))):
                return None
        return "no arc of theirs admits one"

    def examine(self, evidence: Evidence) -> Finding:
        space = evidence.space
        for state in space.explored:
            for step, _ in space.edges(state):
                if step.action == "fire" and step.transition.name in self.transitions and self._is_bad(step):
                    return evidence.found(self.claim, f"{step.transition.name} can", [*space.path(state), step])
        return evidence.nothing_found(self.claim)

    def _is_bad(self, step: Step) -> bool:
        return self._variant is None or step.may_take(self._variant)


def _prove_bound(rules: Rules, places: Sequence[str], most: int) -> str | None:
    cells = rules.bounded_cells(rules.cells_of(places), lambda transition: 0, most)
    return None if cells is None else f"no firing adds to the {rules.tokens_in(cells)} in {_named(rules, cells)}"


def _named(rules: Rules, cells: Iterable[int]) -> str:
    return ", ".join(rules.places_of(cells))


def _places(places: Iterable[PlaceName]) -> list[str]:
    names = [each.name if isinstance(each, Place) else each for each in places]
    if not all(isinstance(each, str) for each in names):
        raise BadInput("Give each place as an argument of its own, as itself or by name.")
    return list(dict.fromkeys(names))


def _listed(given: TransitionNames) -> list[str | Callable[..., Any]]:
    if not (listed := list(given) if isinstance(given, list | tuple) else [given]):
        raise BadInput("Name at least one transition.")
    return listed  # type: ignore[return-value]


def _wording(given: Iterable[object]) -> str:
    return " or ".join(getattr(each, "__name__", str(each)) for each in given)


def _transitions(net: Net, given: Iterable[object]) -> list[str]:
    """A function stands for the transition whose body it is, whatever that is called."""
    names = []
    for each in given:
        found = [name for name, transition in net.transitions.items() if each in (name, *_bodies(transition))]
        if not found:
            raise BadInput(
                f"Net {net.name!r} has no transition {_wording([each])!r}. It has {', '.join(net.transitions)}."
            )
        names += found
    return names


def _bodies(transition: Transition) -> list[object]:
    return [transition.body, inspect.unwrap(transition.body)]


def _unrolled(link: Any) -> list[Step]:
    steps = []
    while link:
        step, link = link
        steps.append(step)
    return steps[::-1]
