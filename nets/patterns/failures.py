"""Failure paths for all the work in a step, so that a saga learns that a stage has failed.

`attempt` builds a step, and gives each transition in it that has a role a failure transition. When one fires:

    1. it waits until no other work of that case in the step is running or in doubt
    2. the case's tokens are taken out of the step, and its permits go back
    3. the case comes out in the place `failed`

A pattern that must see to a failure itself, as a race does, attempts its own steps and then calls `pass_on`.
Outside a saga nothing is added, and a failure fails the run.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from enactor.engine.net.arcs import exactly, inhibit, many, take, take_all
from enactor.engine.net.definition import Fragment, Net, failure_path
from enactor.engine.net.generated import Signed
from enactor.engine.net.places import Place, Tokens
from enactor.engine.net.transitions import Transition
from enactor.nets.patterns.steps import A, B, Case, Flow, Step, build, flow, is_flow
from enactor.nets.patterns.wiring import together, with_arcs

FIRST = 2
"""A priority above that of every other transition in a pattern."""


@dataclass
class Notes:
    """What patterns record as they build a net, for the parts that later take a case out of them."""

    loans: dict[Flow[Any], Place[None]] = field(default_factory=dict)
    """For a place whose tokens each stand for a permit, where the permit came from."""
    awaited: set[Place[Any]] = field(default_factory=set)
    """Places that must empty by themselves first."""
    depths: Counter[Place[Any]] = field(default_factory=Counter)
    """For each place, how many fan-outs have added a position to the ids in it."""
    passed_on: set[Flow[None]] = field(default_factory=set)
    """Places of failed cases that no attempt has taken up yet."""
    exempt: set[str] = field(default_factory=set)
    """Transitions whose failure fails the run, even within an attempt."""
    is_attempting: bool = False


_notes: WeakKeyDictionary[Net, Notes] = WeakKeyDictionary()


def notes_of(net: Fragment) -> Notes:
    return _notes.setdefault(net._net, Notes())


def attempt(each: Step[A, B], net: Fragment, source: Flow[A]) -> tuple[Flow[B], Flow[None] | None]:
    """`build`, giving the places (results, failed). There is no second if the step has no work that could fail."""
    notes, own = notes_of(net), net.fragment("_failure")
    with _added(net) as (places, transitions), _attempting(notes, True):
        results = build(each, net, source)
    work = [it for it in transitions if _case_of(it) and it.name not in notes.exempt]
    inner = [place for place in places if place in notes.passed_on]
    if not (work or inner):
        return results, None
    notes.passed_on -= {*inner}
    with failure_path(net):
        raised = flow(own, "raised", None)
        for transition in work:
            _on_failure(net, transition, raised)
        for number, place in enumerate(inner, 1):
            _take_up(own, f"from_{number}", place, raised)
        inside = [place for place in places if place is not results and (is_flow(place) or place in notes.awaited)]
        return results, _clear(own, raised, inside) if inside else raised


def attempt_if_wanted(each: Step[A, B], net: Fragment, source: Flow[A]) -> tuple[Flow[B], Flow[None] | None]:
    """`attempt`, if this is within another attempt, to which the failure can be passed on."""
    return attempt(each, net, source) if notes_of(net).is_attempting else (build(each, net, source), None)


def pass_on(net: Fragment) -> Flow[None]:
    """Add a place for failed cases, which the enclosing attempt takes up."""
    notes_of(net).passed_on.add(failed := flow(net, "failed", None))
    return failed


@contextmanager
def exempt(net: Fragment) -> Iterator[None]:
    """No enclosing attempt gives a failure path to the work that is added in this block."""
    notes = notes_of(net)
    with _added(net) as (_, transitions), _attempting(notes, False):
        yield
    notes.exempt |= {each.name for each in transitions}


@contextmanager
def fanned_out(net: Fragment, *entries: Flow[Any]) -> Iterator[None]:
    """These places, and those that are added in this block, hold the parts of cases."""
    with _added(net) as (places, _):
        yield
    notes_of(net).depths.update([*entries, *places])


def is_on_failure_path(net: Fragment, place: Place[Any]) -> bool:
    return place.name in net._net._failure_path


def failure_path_last(net: Fragment, places: Iterable[Place[Any]]) -> list[Place[Any]]:
    """For numbering arcs and transitions, so that a failure path changes the name of no other."""
    return sorted(places, key=lambda place: is_on_failure_path(net, place))


@contextmanager
def _added(net: Fragment) -> Iterator[tuple[list[Place[Any]], list[Transition]]]:
    """Two lists, which after the block hold what it added."""
    whole, places, transitions = net._net, list[Place[Any]](), list[Transition]()
    had_places, had_transitions = len(whole.places), len(whole.transitions)
    yield places, transitions
    places += islice(whole.places.values(), had_places, None)
    transitions += islice(whole.transitions.values(), had_transitions, None)


@contextmanager
def _attempting(notes: Notes, is_attempting: bool) -> Iterator[None]:
    before, notes.is_attempting = notes.is_attempting, is_attempting
    try:
        yield
    finally:
        notes.is_attempting = before


def _case_of(work: Transition) -> str | None:
    """The variable that holds the case, if this is work on one and has no failure path yet."""
    if work.role is None or work.on_failure or work.failure_of:
        return None
    return next((name for name, arc in work.inputs.items() if arc.consumes and arc.single and is_flow(arc.place)), None)


def _id_outside(net: Fragment, place: Flow[Any]) -> Callable[[Case[Any]], tuple[int, ...]]:
    """Gives the id that a case in this place has outside the step."""
    depth = notes_of(net).depths[place]
    return lambda case: case.id[: len(case.id) - depth]


def _on_failure(net: Fragment, work: Transition, raised: Flow[None]) -> None:
    """What the work took that is not a case, such as a permit, goes back."""
    case = _case_of(work) or ""
    id_of = _id_outside(net, work.inputs[case].place)
    lent = {name: arc for name, arc in work.inputs.items() if arc.consumes and not is_flow(arc.place)}

    def fail(bound: Any) -> Tokens:
        back = (arc.place(bound[name]) if arc.single else arc.place(*bound[name]) for name, arc in lent.items())
        return raised(Case(id_of(bound[case]), None)) + together(back)

    puts = [exactly(1, raised), *map(many, dict.fromkeys(arc.place for arc in lent.values()))]
    net._net.on_failure(work.name, puts=puts, name=f"{work.name}._failed")(Signed(fail, work.inputs))


def _take_up(net: Fragment, name: str, inner: Flow[None], raised: Flow[None]) -> None:
    id_of = _id_outside(net, inner)

    @net.transition(puts=[raised], priority=FIRST, name=name)
    def take_up(case: Case[None] = take(inner)) -> Tokens:
        return raised(Case(id_of(case), None))


def _clear(net: Fragment, raised: Flow[None], inside: list[Place[Any]]) -> Flow[None]:
    notes = notes_of(net)
    failing, failed = flow(net, "failing", None), flow(net, "failed", None)
    arcs = {
        f"inside_{number}": (inhibit if place in notes.awaited else take_all)(place, key=_id_outside(net, place))
        if is_flow(place)
        else inhibit(place)
        for number, place in enumerate(inside)
    }
    loans = {name: notes.loans[place] for name, place in zip(arcs, inside, strict=True) if place in notes.loans}

    @net.transition(puts=[failing], priority=FIRST)
    def begin(case: Case[None] = take(raised, key="id"), known: None = inhibit(failing, key="id")) -> Tokens:
        return failing(case)

    @net.transition(puts=[failed, *map(many, dict.fromkeys(loans.values()))], priority=FIRST)
    @with_arcs(arcs)
    def clear(
        case: Case[None] = take(failing, key="id"), others: object = take_all(raised, key="id"), **found: Any
    ) -> Tokens:
        return failed(case) + together(lock(None) for name, lock in loans.items() for _ in found[name])

    return failed
