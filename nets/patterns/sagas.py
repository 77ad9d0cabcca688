"""Sagas: steps with effects, which are undone if a later one fails."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from enactor.engine.arcs import inhibit, take
from enactor.engine.errors import BadInput
from enactor.engine.net import Fragment
from enactor.engine.places import Tokens
from enactor.nets.patterns.branches import split
from enactor.nets.patterns.choices import choose
from enactor.nets.patterns.lanes import enclosing, sheltered
from enactor.nets.patterns.steps import A, Case, Flow, Step, build, colour_in, flow
from enactor.nets.patterns.wiring import require_some, with_arcs


@dataclass(frozen=True, kw_only=True)
class Stage:
    do: Step[Any, Any]
    """It is given the result of the stage before."""
    succeeded: Callable[[Any], object] | None = None
    """A test of its result, if it can fail. A stage that fails must have had no effect."""
    undo: Step[Any, Any] | None = None
    """It is given the result of `do`. It runs only when a later stage fails."""


def saga(net: Fragment, source: Flow[A], /, **stages: Stage) -> tuple[Flow[Any], Flow[A]]:
    """Do the stages in order. If one fails, undo those that succeeded, one at a time and last first.

    Gives the places (committed, undone), with the last stage's result and the value that the case came in with.
    A region does not stop a saga that has begun, since that would leave its effects: it waits for the end.
    """
    earlier = _before_last_failure(stages)
    own = sheltered(net)
    entry, begun = flow(own, "entry", colour_in(source)), flow(own, "begun", colour_in(source))
    failures: dict[str, Flow[Any]] = {}
    receipts: dict[str, Flow[Any]] = {}
    onward = entry
    for name, stage in stages.items():
        onward = build(stage.do, own.fragment(name), onward)
        part = _around(own, name)
        if stage.succeeded:
            onward, failures[name] = choose(part, onward, succeeded=stage.succeeded)
        if stage.undo and name in earlier:
            onward, receipts[name] = split(part, onward, "next", "keep")

    unwinding: list[Flow[Any]] = []
    for name in reversed(stages):
        if name in receipts and (undo := stages[name].undo):
            recalled = _recall(_around(own, name), unwinding, receipts[name], "to_undo")
            unwinding = [build(undo, own.fragment(name).fragment("undo"), recalled)]
        if name in failures:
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


def _before_last_failure(stages: dict[str, Stage]) -> list[str]:
    """The stages that may have to be undone: those before the last that can fail. Raises BadInput if none can."""
    require_some(stages, "stage")
    for name, stage in stages.items():
        if not isinstance(stage, Stage):
            raise BadInput(f"The saga's {name!r} must be a Stage, as in Stage(do=step(task, {name!r})).")
    if not (fallible := [number for number, stage in enumerate(stages.values()) if stage.succeeded]):
        raise BadInput(
            "No stage of this saga can fail, so none would ever be undone. Give a stage `succeeded`, a test of its "
            "result: a driver that raises only fails the run."
        )
    return list(stages)[: fallible[-1]]


def _around(net: Fragment, stage: str) -> Fragment:
    """Where the saga's own wiring goes, so that a stage's step has the stage's name to itself, as in a sequence."""
    return net.fragment(stage).fragment("_saga")


def _recall(net: Fragment, triggers: list[Flow[Any]], kept: Flow[A], name: str) -> Flow[A]:
    """When a case comes to any of the triggers, go on with the value that was kept for it."""
    out = flow(net, name, colour_in(kept))
    for number, trigger in enumerate(triggers, 1):

        @net.transition(puts=[out], name=f"unwind_{number}")
        def unwind(cause: Case[Any] = take(trigger, key="id"), case: Case[A] = take(kept, key="id")) -> Tokens:
            return out(case)

    return out
