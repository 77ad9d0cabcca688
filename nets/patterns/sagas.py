"""Sagas: steps with effects, which are undone if a later one fails."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from enactor.engine.arcs import inhibit, take
from enactor.engine.net import Fragment
from enactor.engine.places import Tokens
from enactor.nets.patterns.branches import split
from enactor.nets.patterns.choices import choose
from enactor.nets.patterns.lanes import enclosing, sheltered
from enactor.nets.patterns.steps import A, Case, Flow, Step, colour_in, flow
from enactor.nets.patterns.wiring import require_some, with_arcs


@dataclass(frozen=True, kw_only=True)
class Stage:
    do: Step[Any, Any]
    """It is given the result of the stage before."""
    succeeded: Callable[[Any], object]
    """A test of its result. A stage that fails must have had no effect."""
    undo: Step[Any, Any] | None = None
    """It is given the result of `do`. The last stage is never undone."""


def saga(net: Fragment, source: Flow[A], /, **stages: Stage) -> tuple[Flow[Any], Flow[A]]:
    """Do the stages in order. If one fails, undo those that succeeded, one at a time and last first.

    Gives the places (committed, undone), with the last stage's result and the value that the case came in with.
    A region does not stop a saga that has begun, since that would leave its effects: it waits for the end.
    """
    require_some(stages, "stage")
    own = sheltered(net)
    entry, begun = flow(own, "entry", colour_in(source)), flow(own, "begun", colour_in(source))
    *earlier, last = stages
    failures: dict[str, Flow[Any]] = {}
    receipts: dict[str, Flow[Any]] = {}
    onward = entry
    for name, stage in stages.items():
        part = own.fragment(name)
        onward, failures[name] = choose(part, stage.do(part.fragment("do"), onward), succeeded=stage.succeeded)
        if stage.undo and name != last:
            onward, receipts[name] = split(part, onward, "next", "keep")

    unwinding = [failures[last]]
    for name in reversed(earlier):
        if undo := stages[name].undo:
            part = own.fragment(name)
            unwinding = [undo(part.fragment("undo"), _recall(part, unwinding, receipts[name], "to_undo"))]
        unwinding.append(failures[name])
    committed = flow(net, "committed", colour_in(onward))

    @own.transition(puts=[entry, begun])
    @with_arcs({"stop": inhibit(lane.stop)} if (lane := enclosing(net)) else {})
    def begin(case: Case[A] = take(source), **unless: None) -> Tokens:
        return entry(case) + begun(case)

    @own.transition(puts=[committed])
    @with_arcs({f"kept_{number}": take(kept, key="id") for number, kept in enumerate([begun, *receipts.values()])})
    def commit(case: Case[Any] = take(onward, key="id"), **kept: object) -> Tokens:
        return committed(case)

    return committed, _recall(net, unwinding, begun, "undone")


def _recall(net: Fragment, triggers: list[Flow[Any]], kept: Flow[A], name: str) -> Flow[A]:
    """When a case comes to any of the triggers, go on with the value that was kept for it."""
    out = flow(net, name, colour_in(kept))
    for number, trigger in enumerate(triggers, 1):

        @net.transition(puts=[out], name=f"unwind_{number}")
        def unwind(cause: Case[Any] = take(trigger, key="id"), case: Case[A] = take(kept, key="id")) -> Tokens:
            return out(case)

    return out
