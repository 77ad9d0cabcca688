"""Adding transitions that come from data, and so have no function whose signature could declare their arcs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

from enactor.engine.net.arcs import ArcKind, Input, Output
from enactor.engine.net.definition import Net
from enactor.engine.net.places import Tokens

DEFAULT_ROLE = "operator"

Variables = Mapping[str, Any]


@dataclass(frozen=True)
class TransitionSpec:
    name: str
    inputs: Mapping[str, Input]
    puts: Sequence[Output]
    body: Callable[[Variables], Tokens]
    guard: Callable[[Variables], object] | None = None


class GeneratedFunction:
    """Wraps a function of a mapping of variables, so that its signature has a parameter for each input arc."""

    def __init__(self, function: Callable[[Variables], Any], inputs: Mapping[str, Input]) -> None:
        self.function = function
        self.__signature__ = Signature(
            [Parameter(name, Parameter.KEYWORD_ONLY, default=arc) for name, arc in inputs.items()]
        )

    def __call__(self, **variables: Any) -> Any:
        return self.function(variables)


def add_transitions(net: Net, specs: Sequence[TransitionSpec], role: str | None) -> None:
    """Add these transitions, all automatic or all of one role.

    One that takes nothing cannot be automatic. If it alone had a role the others would always go before it,
    which is another state space, so then they all get one.
    """
    if role is None and any(all(arc.kind is ArcKind.READ for arc in each.inputs.values()) for each in specs):
        role = DEFAULT_ROLE
    for each in specs:
        guard = GeneratedFunction(each.guard, each.inputs) if each.guard else None
        net.transition(name=each.name, puts=each.puts, role=role, guard=guard)(
            GeneratedFunction(each.body, each.inputs)
        )
