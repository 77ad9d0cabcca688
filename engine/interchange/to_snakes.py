"""Any net as a SNAKES net: a second implementation of enabling and firing, to hold the kernel to.

SNAKES draws the tokens, finds the modes and moves the tokens. Nothing here uses the kernel's matching.

    take, read      a Variable; a token that is read is put back
    count           a variable for a sub-multiset, an annotation that SNAKES lacks and is given here
    take all        a Flush; the tokens that do not match are put back
    inhibit         a Test of a Flush, since SNAKES's own Inhibitor cannot see a key that another arc binds
    free variables  a Test of a Variable, on an extra place that holds samples

Variants, literals, keys and computed counts are part of the SNAKES guard. SNAKES evaluates its expressions,
so these are made of numbered names alone, as in `rule2.admits(v0, v1)`: never of a user's name or value.

SNAKES has no roles, priorities, time or end conditions, so it allows every firing that the kernel does, and
more. Nor have its tokens an age: a tuple of them is in the order of their JSON, not oldest first, unless
a `Referee` is told the order.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import combinations_with_replacement, product
from typing import Any

from enactor.engine.errors import BadInput
from enactor.engine.kernel.firing import Produced, bind_constants, bind_free, initial_marking
from enactor.engine.net.arcs import ANY, ArcKind, Input, Inscription
from enactor.engine.net.colours import Value
from enactor.engine.net.definition import Net, seal
from enactor.engine.net.places import Place, Tokens
from enactor.engine.net.transitions import Transition

PetriNet = Any
"""`snakes.nets.PetriNet`, which is untyped, and slow to import."""

Samples = Mapping[str, Iterable[Mapping[str, Any]]]
"""For each transition, the free bindings to try."""


@dataclass(frozen=True, order=True)
class Datum:
    """A token in SNAKES, which needs them hashable, and would take an iterable one for several."""

    identity: str
    value: Value = field(compare=False)

    @classmethod
    def of(cls, value: Value) -> "Datum":
        return cls(value.identity, value)

    def __repr__(self) -> str:
        return repr(self.value.get())


@dataclass(frozen=True)
class Sample:
    """The token that supplies a transition's free variables."""

    free: tuple[tuple[str, Datum], ...]


Bound = dict[str, tuple[Datum, ...]]


def to_snakes(
    net: Net,
    tokens: Tokens | None = None,
    *,
    constants: Mapping[str, Any] | None = None,
    samples: Samples | None = None,
) -> PetriNet:
    """The net, with its places' and transitions' names, marked as an enactment with these inputs would start.

    A transition needs `samples` unless all its free variables have defaults. A mode whose body raises, or
    breaks its colours or counts, cannot occur, and so is not enabled. Raises BadInput.
    """
    samples = samples or {}
    if unknown := samples.keys() - seal(net).transitions.keys():
        raise BadInput(f"Net {net.name!r} has no transition {min(unknown)!r} to take samples for.")
    values = bind_constants(net, constants or {})
    marking = [(name, Datum.of(value)) for name, value in initial_marking(net, tokens or Tokens())]
    return _build(
        net, marking, {_Rule(each, values): samples.get(name, [{}]) for name, each in net.transitions.items()}
    )


class Referee:
    """A net in SNAKES that is told each firing, and so searches for no modes."""

    def __init__(self, net: Net, constants: Mapping[str, Value], marking: Iterable[tuple[str, Datum]]) -> None:
        self._rules = {name: _Rule(each, constants) for name, each in seal(net).transitions.items()}
        self._petri = _build(net, marking, dict.fromkeys(self._rules.values(), ()))

    def outcome(self, transition: str, bound: Bound, free: Mapping[str, Datum]) -> Produced | None:
        """The new tokens that this firing would put, or None if SNAKES does not allow it."""
        rule, mode = self._rules[transition], self._mode(transition, bound, free)
        drawn = {name: mode[name] for name in rule.variables}
        if not self._petri.transition(transition).enabled(mode) or rule.bound(drawn) != bound:
            return None
        return rule.made(*drawn.values())

    def fire(self, transition: str, bound: Bound, free: Mapping[str, Datum]) -> None:
        self._petri.transition(transition).fire(self._mode(transition, bound, free))

    def _mode(self, transition: str, bound: Bound, free: Mapping[str, Datum]) -> Any:
        from snakes import nets

        rule, drawn = self._rules[transition], dict[str, Any]()
        for name, arc in rule.transition.inputs.items():
            tokens = bound[name]
            if arc.kind in (ArcKind.TAKE_ALL, ArcKind.INHIBIT):
                others = Counter(iter(self._petri.place(arc.place.name))) - Counter(tokens)
                tokens += tuple(others.elements())
            drawn[rule.variable_of[name]] = tokens[0] if arc.single else tokens
        if "free" in rule.variables:
            drawn["free"] = sample = Sample(tuple(free.items()))
            self._petri.place(_samples_place(rule.transition)).reset([sample])
        return nets.Substitution(drawn)


def _build(
    net: Net, marking: Iterable[tuple[str, Datum]], rules: Mapping["_Rule", Iterable[Mapping[str, Any]]]
) -> PetriNet:
    """`rules` has each transition's rule, with its samples."""
    from snakes import nets

    petri = nets.PetriNet(net.name)
    for name in net.places:
        petri.add_place(nets.Place(name))
    for name, datum in marking:
        petri.place(name).add([datum])
    for number, (rule, samples) in enumerate(rules.items()):
        petri.globals[called := f"rule{number}"] = rule
        _add_transition(petri, called, rule, samples)
    return petri


def _samples_place(transition: Transition) -> str:
    return f"{transition.name}\tsamples"  # No name in a net has a tab.


def _add_transition(petri: PetriNet, called: str, rule: "_Rule", samples: Iterable[Mapping[str, Any]]) -> None:
    from snakes import nets

    transition, arguments = rule.transition, ", ".join(rule.variables)
    petri.add_transition(nets.Transition(transition.name, nets.Expression(f"{called}.admits({arguments})")))
    for place in dict.fromkeys(arc.place for arc in transition.inputs.values()):
        arcs = {name: arc for name, arc in transition.inputs.items() if arc.place is place}
        labels = [_label(rule.variable_of[name], arc) for name, arc in arcs.items()]
        petri.add_input(place.name, transition.name, nets.MultiArc(labels))
    for number, place in enumerate(rule.targets):
        petri.add_output(place.name, transition.name, nets.Flush(f"{called}.put({number}, {arguments})"))
    if "free" in rule.variables:
        bindings = (bind_free(transition, sample) for sample in samples)
        held = dict.fromkeys(Sample(tuple((name, Datum.of(each[name])) for name in each)) for each in bindings)
        source = _samples_place(transition)
        petri.add_place(nets.Place(source, list(held)))
        petri.add_input(source, transition.name, nets.Test(nets.Variable("free")))


def _label(variable: str, arc: Input) -> Any:
    from snakes import nets

    if arc.kind is ArcKind.INHIBIT:
        return nets.Test(nets.Flush(variable))
    if arc.kind is ArcKind.TAKE_ALL:
        return nets.Flush(variable)
    if arc.count is None:
        return nets.Variable(variable)
    return _several()(variable, arc.count if isinstance(arc.count, int) else None)


@cache
def _several() -> Any:
    from snakes import nets

    class Several(nets.Variable):  # type: ignore[misc]
        """Binds a tuple to a sub-multiset: of one size, or of any. n Variables would try every permutation."""

        def __init__(self, name: str, size: int | None) -> None:
            super().__init__(name)
            self.size = size

        def copy(self) -> "Several":
            return Several(self.name, self.size)

        def bind(self, binding: Any) -> tuple[Any, ...]:
            return tuple(map(nets.Token, binding[self.name]))

        def modes(self, values: Iterable[Datum]) -> list[Any]:
            held = Counter(sorted(values))
            if self.size is not None:  # The MultiArc around this one drops what the place does not hold.
                drawn: Iterable[tuple[Datum, ...]] = combinations_with_replacement(held, self.size)
            else:
                shares = ([(datum,) * times for times in range(most + 1)] for datum, most in held.items())
                drawn = (sum(each, ()) for each in product(*shares))
            return [nets.Substitution({self.name: each}) for each in drawn]

    return Several


@dataclass(frozen=True)
class _Outcome:
    made: dict[Place[Any], list[Datum]]
    restored: dict[Place[Any], list[Datum]]


class _Rule:
    """A transition's inscriptions, as functions of what SNAKES has drawn for each of its `variables`."""

    def __init__(self, transition: Transition, constants: Mapping[str, Value]) -> None:
        self.transition = transition
        self.variable_of = {name: f"v{number}" for number, name in enumerate(transition.inputs)}
        self.variables = list(self.variable_of.values())
        if transition.free or not transition.inputs:  # SNAKES finds no mode for a transition without an arc.
            self.variables.append("free")
        restored = [arc.place for arc in transition.inputs.values() if arc.kind in (ArcKind.READ, ArcKind.TAKE_ALL)]
        self.targets = list(dict.fromkeys([*restored, *transition.targets]))
        self._constants = {name: constants[constant.name] for name, constant in transition.constants.items()}
        self._outcome = lru_cache(maxsize=64)(self._occur)  # SNAKES asks once for each output place.

    def admits(self, *drawn: Any) -> bool:
        return self._outcome(*drawn) is not None

    def put(self, target: int, *drawn: Any) -> list[Datum]:
        """All that a firing puts in a place: the new tokens, and those that go back."""
        outcome, place = self._outcome(*drawn), self.targets[target]
        return [*outcome.made[place], *outcome.restored[place]] if outcome else []

    def made(self, *drawn: Any) -> Produced | None:
        outcome = self._outcome(*drawn)
        return [(place.name, each.value) for place, data in outcome.made.items() for each in data] if outcome else None

    def bound(self, drawn: Mapping[str, Any]) -> Bound:
        """The tokens on each arc. An arc that is shown its whole place has those that match."""
        arcs, bound = self.transition.inputs, {}
        for name, arc in arcs.items():
            if arc.kind in (ArcKind.TAKE, ArcKind.READ):
                held = drawn[self.variable_of[name]]
                bound[name] = (held,) if arc.count is None else held
        keys = self._keys(bound)
        for name in arcs.keys() - bound.keys():
            arc, whole = arcs[name], drawn[self.variable_of[name]]
            matching = (datum for datum in (whole if type(whole) is tuple else sorted(whole)) if _matches(arc, datum))
            bound[name] = tuple(datum for datum in matching if arc.key is None or _key(arc, datum) in keys)
        return {name: bound[name] for name in arcs}

    def _keys(self, bound: Bound) -> set[Any]:
        arcs = self.transition.inputs
        pairs = ((arcs[name], datum) for name, data in bound.items() for datum in data)
        return {_key(arc, datum) for arc, datum in pairs if arc.key is not None and _matches(arc, datum)}

    def _occur(self, *values: Any) -> _Outcome | None:
        """None if there is no such firing."""
        drawn = dict(zip(self.variables, values, strict=True))
        bound = self.bound(drawn)
        if not self._enabled(bound):
            return None
        free = {name: datum.value.get() for name, datum in drawn.get("free", Sample(())).free}
        try:
            made = self._produced(self.transition.body(**self._arguments(bound), **free) or Tokens())
        except Exception:
            return None
        restored: dict[Place[Any], list[Datum]] = {place: [] for place in self.targets}
        for name, arc in self.transition.inputs.items():
            if arc.kind is ArcKind.READ:
                restored[arc.place] += bound[name]
            elif arc.kind is ArcKind.TAKE_ALL:
                taken = set(bound[name])
                restored[arc.place] += [datum for datum in drawn[self.variable_of[name]] if datum not in taken]
        return _Outcome(made, restored)

    def _enabled(self, bound: Bound) -> bool:
        arcs, guard = self.transition.inputs, self.transition.guard
        for name, arc in arcs.items():
            if (arc.kind is ArcKind.INHIBIT and bound[name]) or not all(_matches(arc, each) for each in bound[name]):
                return False
        if len(self._keys(bound)) > 1:
            return False
        for name, arc in arcs.items():
            if isinstance(arc.count, Inscription) and arc.count(self._arguments(bound)) != len(bound[name]):
                return False
        return guard is None or bool(guard(self._arguments(bound)))

    def _arguments(self, bound: Bound) -> dict[str, Any]:
        arguments = {name: value.get() for name, value in self._constants.items()}
        for name, arc in self.transition.inputs.items():
            values = tuple(datum.value.get() for datum in bound[name])
            arguments[name] = None if arc.kind is ArcKind.INHIBIT else values[0] if arc.single else values
        return arguments

    def _produced(self, tokens: Tokens) -> dict[Place[Any], list[Datum]]:
        put: dict[Place[Any], list[Datum]] = {place: [] for place in self.targets}
        for place, values in tokens:
            for value in values:
                if not any(place in output.places for output in self.transition.outputs):
                    raise ValueError(f"{place!r} is not declared")
                put[place].append(Datum.of(place.colour.write(value, place.name)))
        for output in self.transition.outputs:
            count = sum(len(put[place]) for place in output.places)
            if count < output.least or (output.most is not None and count > output.most):
                raise ValueError(f"{count} tokens are not {output}")
        return put


def _matches(arc: Input, datum: Datum) -> bool:
    value = datum.value.get()
    if arc.variant is not None and not isinstance(value, arc.variant):
        return False
    if arc.equals is not ANY and value != arc.equals:
        return False
    return arc.where is None or bool(arc.where(value))


def _key(arc: Input, datum: Datum) -> Any:
    value = datum.value.get()
    if isinstance(arc.key, str):
        return value[arc.key] if isinstance(value, Mapping) else getattr(value, arc.key)
    return arc.key and arc.key(value)
