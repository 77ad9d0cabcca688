"""A lane: the inside of a region, which records what is built in it so that it can all be stopped and emptied."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from enactor.engine.net.arcs import Input
from enactor.engine.net.definition import B, Fragment
from enactor.engine.net.places import Place
from enactor.nets.patterns.steps import Flow, is_flow


@dataclass(eq=False)
class Lane(Fragment):
    """The fragments that are made from a lane share its `stop` and its records."""

    outer: Fragment
    """Where it builds. That may itself be a lane."""
    stop: Place[None]
    cleared: list[Flow[Any]] = field(default_factory=list)
    """The places that are emptied when the lane is stopped."""
    awaited: list[Flow[Any]] = field(default_factory=list)
    """The places of unstoppable parts, which the lane waits to see empty."""
    worked_on: set[Place[Any]] = field(default_factory=set)
    """The places from which a driver or a person takes tokens."""
    is_unstoppable: bool = False

    def __post_init__(self) -> None:
        super().__init__(self.outer)

    def fragment(self, name: str) -> "Lane":
        return replace(self, outer=self.outer.fragment(name))

    def place(self, name: str, colour: Any = None, *, initial: Iterable[Any] = ()) -> Place[Any]:
        place: Place[Any] = self.outer.place(name, colour, initial=initial)
        if is_flow(place):
            (self.awaited if self.is_unstoppable else self.cleared).append(place)
        return place

    def transition(self, **options: Any) -> Callable[[B], B]:
        if self.is_unstoppable or not options.get("role"):
            return self.outer.transition(**options)
        options["stop_when"] = options.get("stop_when") or self.stop
        add = self.outer.transition(**options)

        def define(body: B) -> B:
            arcs = (each.default for each in inspect.signature(body).parameters.values())
            self.worked_on |= {arc.place for arc in arcs if isinstance(arc, Input) and arc.consumes}
            return add(body)

        return define

    def relative(self, place: Place[Any]) -> str:
        """A place's name within this fragment, which is the same in every lane of a region."""
        return place.name.removeprefix(self._prefix)


def unstoppable(net: Fragment) -> Fragment:
    """The same fragment, for a part that an enclosing region must wait for rather than stop."""
    return replace(net, is_unstoppable=True) if isinstance(net, Lane) else net


def enclosing(net: Fragment) -> Lane | None:
    """The lane that could stop what is built in this fragment."""
    return net if isinstance(net, Lane) and not net.is_unstoppable else None
