"""Transitions: how a function's signature is read as arcs, and all that can be wrong with it."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, wraps
from typing import Any

from enactor.engine.errors import ColourMismatch, describe
from enactor.engine.net.annotations import resolve
from enactor.engine.net.arcs import ANY, ArcKind, Free, Input, Inscription, Output
from enactor.engine.net.colours import Colour, Value, classes_of, colour_of, overlap
from enactor.engine.net.places import Constant, Place, Tokens

Body = Callable[..., Tokens | None]
Owns = Callable[[object], bool]
"""Says whether something is a place or constant of the net."""

REASON = "reason"
"""The free variable by which a failure transition is told why the work failed."""


@dataclass(frozen=True)
class FreeVariable:
    colour: Colour
    default: Value | None


@dataclass(eq=False)
class Transition:
    name: str
    body: Body
    outputs: tuple[Output, ...]
    role: str | None
    guard: Inscription | None
    priority: int
    after: timedelta | Inscription | None
    standing: bool
    stop_when: Place[Any] | None = None
    inputs: dict[str, Input] = field(default_factory=dict)
    free: dict[str, FreeVariable] = field(default_factory=dict)
    constants: dict[str, Constant[Any]] = field(default_factory=dict)
    on_failure: "Transition | None" = field(default=None, repr=False)
    """Fires in its place, on the same tokens, when its work has failed for good."""
    failure_of: "Transition | None" = field(default=None, repr=False)
    """Set on such a failure transition, which is never offered to a driver or a person."""
    trusted: bool = False
    """Its body is Enactor's own: it changes no input, and builds its outputs from checked values with validating
    constructors. So it is given no copies, and what it returns is not taken to JSON and back. Its colours hold
    no sets or times."""

    @property
    def offered_as(self) -> "Transition":
        """The transition whose workitem leads to this one's firing."""
        return self.failure_of or self

    @cached_property
    def urgent(self) -> bool:
        """Whether it fires the moment it is enabled, before any driver or timer."""
        return self.role is None and self.after is None

    @cached_property
    def only_takes(self) -> bool:
        """Whether all its input arcs are plain takes. If so, it stays enabled once its tokens are reserved."""
        return all(arc.kind is ArcKind.TAKE for arc in self.inputs.values())

    @cached_property
    def targets(self) -> list[Place[Any]]:
        """The places that it may put tokens in."""
        return [place for output in self.outputs for place in output.places]

    @cached_property
    def consuming(self) -> tuple[str, ...]:
        return self._by_place(name for name, arc in self.inputs.items() if arc.consumes)

    @cached_property
    def reading(self) -> tuple[str, ...]:
        return self._by_place(name for name, arc in self.inputs.items() if arc.kind is ArcKind.READ)

    def _by_place(self, variables: Iterable[str]) -> tuple[str, ...]:
        """Choices are named by their tokens in this order, so it must not depend on that of the parameters."""
        return tuple(sorted(variables, key=lambda name: (self.inputs[name].place.name, name)))


def failure_transition(name: str, work: Transition, function: Body, outputs: tuple[Output, ...]) -> Transition:
    """It has the arcs of `work`, whose variables the function asks for by name."""
    asking = Inscription(function)
    body = wraps(function)(lambda **variables: asking(variables))
    failure = Transition(name, body, outputs, work.role, work.guard, work.priority, None, False, failure_of=work)
    failure.inputs, failure.constants = work.inputs, work.constants
    if REASON in asking.needs and REASON not in {*work.inputs, *work.constants}:
        failure.free[REASON] = FreeVariable(colour_of(str), colour_of(str).write("It failed.", REASON))
    return failure


def failure_faults(failure: Transition, function: Body, owns: Owns) -> Iterator[str]:
    work = failure.offered_as
    if work.role is None or work.failure_of:
        yield f"{work.name!r} has no work that could fail: name a transition with a role"
    if work.on_failure:
        yield f"{work.name!r} already has a failure transition, {work.on_failure.name!r}"
    if not is_plain_function(function):
        yield "its body is async, but bodies are pure"
    for name in Inscription(function).needs:
        if name not in {*failure.inputs, *failure.constants, REASON}:
            yield f"it asks for {name!r}, which is neither {REASON!r} nor bound by an arc of {work.name!r}"
    yield from _output_faults(failure, owns)


def read_signature(transition: Transition, scope: Mapping[str, Any]) -> Iterator[str]:
    """Fill in a transition's variables from its body's parameters, yielding each fault."""
    for name, parameter in inspect.signature(transition.body).parameters.items():
        declared = parameter.default
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            yield f"parameter {name!r} must be one that can be passed by name"
        elif isinstance(declared, Input):
            transition.inputs[name] = declared
            yield from _annotation_faults(name, declared, _annotation(transition.body, parameter, scope))
        elif isinstance(declared, Constant):
            transition.constants[name] = declared
        elif not isinstance(declared, Free):
            yield f"parameter {name!r} needs a default of take, read, take_all, inhibit, const or free"
        elif (annotation := _annotation(transition.body, parameter, scope)) is ANY:
            yield f"free variable {name!r} needs an annotation that can be resolved, as its colour"
        else:
            try:
                colour = colour_of(annotation)
                given = declared.default is not ANY
                default = colour.write(declared.default, f"default of {name!r}") if given else None
                transition.free[name] = FreeVariable(colour, default)
            except ColourMismatch as error:
                yield str(error)
            except Exception as error:
                yield f"free variable {name!r} has no usable colour: {describe(error).splitlines()[0]}"


def faults_of(transition: Transition, owns: Owns) -> Iterator[str]:
    yield from _input_faults(transition, owns)
    yield from _output_faults(transition, owns)
    bound = {*transition.inputs, *transition.constants}
    for what, inscription in (("guard", transition.guard), ("delay", transition.after)):
        if isinstance(inscription, Inscription):
            if not is_plain_function(inscription.function):
                yield f"its {what} must be a plain function, not {inscription.function!r}"
            for name in inscription.needs:
                if name not in bound:
                    yield f"its {what} asks for {name!r}, which no arc or constant binds"
    if inspect.iscoroutinefunction(transition.body):
        yield "its body is async, but bodies are pure: give it a role, and do the work in a driver"
    if transition.role is None and transition.free:
        yield f"nobody can supply {', '.join(map(repr, transition.free))}: give the transition a role"
    if transition.role is None and transition.standing:
        yield "only a transition with a role can be a standing offer"
    if transition.stop_when is not None and not (transition.role and owns(transition.stop_when)):
        yield "stop_when needs a place of this net, and a role whose work there is to stop"
    if transition.role is not None and not is_name(transition.role):
        yield f"its role must be a name, not {transition.role!r}"
    if transition.role == "in_doubt":
        yield "its role cannot be 'in_doubt', which is what the inbox calls work that was cut off"
    if not isinstance(transition.priority, int):
        yield f"its priority must be a whole number, not {transition.priority!r}"
    if transition.urgent and all(arc.kind is ArcKind.READ for arc in transition.inputs.values()):
        yield "it takes nothing and has no role, so it would fire for ever"
    if transition.after is not None:
        if not isinstance(transition.after, timedelta | Inscription):
            yield f"its delay must be a timedelta or a function, not {transition.after!r}"
        if not any(arc.consumes and arc.required for arc in transition.inputs.values()):
            yield "its delay needs a token to count from, so it must take one"


def high_level_features(transition: Transition) -> Iterator[str]:
    """What it does with values, which no transition of a place/transition net can."""
    arcs = transition.inputs.values()
    if transition.guard:
        yield "has a guard"
    if transition.free:
        yield "has free variables"
    if any(arc.variant or arc.inspects for arc in arcs):
        yield "chooses among tokens"
    if any(callable(arc.count) for arc in arcs):
        yield "computes how many tokens it takes"
    if any(len(output.places) > 1 or output.least != output.most for output in transition.outputs):
        yield "decides where its tokens go, or how many"


def is_name(text: object) -> bool:
    return isinstance(text, str) and text != "" and text.isprintable()


def is_plain_function(function: object) -> bool:
    """An async test would pass every time, since a coroutine is true."""
    return callable(function) and not inspect.iscoroutinefunction(function)


def _input_faults(transition: Transition, owns: Owns) -> Iterator[str]:
    earlier = set(transition.constants)
    for name, constant in transition.constants.items():
        if not owns(constant):
            yield f"{name!r} uses constant {constant.name!r} of another net"
    for name, arc in transition.inputs.items():
        if isinstance(arc.place, Place) and owns(arc.place):
            yield from _match_faults(name, arc)
        else:
            yield f"{name!r} comes from {arc.place!r}, which is not a place of this net"
        if isinstance(arc.count, Inscription):
            for needed in arc.count.needs:
                if needed not in earlier:
                    yield f"the count of {name!r} asks for {needed!r}, which no earlier parameter binds"
        elif arc.count is not None and (not isinstance(arc.count, int) or arc.count < 1):
            yield f"the count of {name!r} must be 1 or more, not {arc.count!r}"
        earlier.add(name)
    arcs = transition.inputs.values()
    keyed = [arc for arc in arcs if arc.key is not None]
    if keyed and not any(arc.required for arc in keyed):
        yield "its key has no source: a take or a read must have a key too"
    for name, arc in transition.inputs.items():
        if arc.kind is ArcKind.TAKE_ALL and any(
            other is not arc and other.place is arc.place and other.kind is not ArcKind.INHIBIT for other in arcs
        ):
            yield f"{name!r} takes all of {arc.place!r}, so no other arc can bind a token there"


def _match_faults(name: str, arc: Input) -> Iterator[str]:
    colour = arc.place.colour
    if arc.variant is not None and not (isinstance(arc.variant, type) and overlap(arc.variant, colour.annotation)):
        yield f"{name!r} asks for the variant {arc.variant!r}, which {arc.place!r} cannot hold"
    if arc.equals is not ANY:
        try:
            colour.write(arc.equals, f"the literal of {name!r}")
        except ColourMismatch as error:
            yield str(error)
    if arc.where is not None and not is_plain_function(arc.where):
        yield f"the `where` of {name!r} must be a plain function, not {arc.where!r}"
    if isinstance(arc.key, str):
        for member in classes_of(arc.variant or colour.annotation) or ():
            fields = getattr(member, "model_fields", None) or getattr(member, "__dataclass_fields__", None)
            if fields is not None and arc.key not in fields and not hasattr(member, arc.key):
                yield f"{name!r} is keyed by {arc.key!r}, which {member.__name__} does not have"
    elif arc.key is not None and not is_plain_function(arc.key):
        yield f"the key of {name!r} must be a field's name or a plain function, not {arc.key!r}"


def _output_faults(transition: Transition, owns: Owns) -> Iterator[str]:
    for place in transition.targets:
        if not (isinstance(place, Place) and owns(place)):
            yield f"it puts tokens in {place!r}, which is not a place of this net"
    for place, times in Counter(place for place in transition.targets if isinstance(place, Place)).items():
        if times > 1:
            yield f"puts names {place.name!r} {times} times; write exactly({times}, ...) or many(...)"
    for output in transition.outputs:
        least, most = output.least, output.least if output.most is None else output.most
        if not (output.places and isinstance(least, int) and isinstance(most, int) and 0 <= least <= most):
            yield "an output arc declares a count that no firing could meet"


def _annotation(body: Body, parameter: inspect.Parameter, scope: Mapping[str, Any]) -> Any:
    """A parameter's annotation, also when it is postponed, or ANY if it has none that can be resolved."""
    if parameter.annotation is parameter.empty:
        return ANY
    try:
        return resolve(parameter.annotation, getattr(body, "__globals__", {}), dict(scope))
    except Exception:  # A postponed annotation is any expression.
        return ANY


def _annotation_faults(name: str, arc: Input, annotation: Any) -> Iterator[str]:
    checkable = arc.single and annotation is not ANY and isinstance(arc.place, Place)
    if checkable and not overlap(annotation, arc.variant or arc.place.colour.annotation):
        wanted = getattr(annotation, "__name__", annotation)
        yield f"{name!r} is annotated {wanted}, but {arc.place.name!r} holds {arc.place.colour.name}"
