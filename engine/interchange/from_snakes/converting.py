"""A SNAKES net, arc by arc. The kernel draws the tokens; SNAKES's own annotations match them and make the new ones.

    Value, Variable, Tuple   take, where the token matches; arcs that share a variable are joined on it by key
    MultiArc                 one take for each component
    Test                     read
    Flush                    take all; under a Test, the tokens are put back
    Inhibitor                inhibit; one of several tokens has to see the whole place, so takes all and puts it back

As in SNAKES, a binding is not enabled if it would put a token in a place whose type forbids it.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from keyword import iskeyword
from typing import Any

from snakes import nets

from enactor.engine.errors import MalformedNet
from enactor.engine.interchange.from_snakes.annotations import (
    Annotation,
    condition,
    inner,
    is_black,
    is_multiple,
    is_single,
    modes,
    names,
    parts,
)
from enactor.engine.interchange.from_snakes.tokens import colour
from enactor.engine.interchange.pnml.model import MAX_TOKENS
from enactor.engine.interchange.to_snakes import PetriNet
from enactor.engine.net.arcs import ArcKind, Input, Output, exactly, many
from enactor.engine.net.definition import Net
from enactor.engine.net.generated import TransitionSpec, Variables, add_transitions
from enactor.engine.net.places import Place, Tokens

_FIRING_RULE = {nets.Place: ("add", "remove", "check"), nets.Transition: ("modes", "enabled", "fire", "_check")}


def convert(net: Net, petri: PetriNet, role: str | None) -> None:
    """Add all of `petri` to the net, and seal it. Raises MalformedNet with all that cannot be kept faithfully."""
    if faults := list(_faults(petri)):
        raise MalformedNet(net.name, faults)
    with net:
        places = {each.name: _add_place(net, each) for each in petri.place()}
        add_transitions(net, [_Rule(each, places).spec() for each in petri.transition()], role)


def _add_place(net: Net, place: Any) -> Place[Any]:
    """A place that can hold only black tokens has no colour, so that a plain net gets the fast check."""
    arriving = [part for label in place.pre.values() for part in parts(label)]
    is_used = bool(arriving or place.tokens or any(is_black(each) for each in place.post.values()))
    only_black = all(map(is_black, arriving)) and all(isinstance(each, nets.BlackToken) for each in place.tokens)
    if place.checker() is nets.tBlackToken or (is_used and only_black and place.checker()(nets.dot)):
        return net.place(str(place.name), initial=[None] * len(place.tokens))
    return net.place(str(place.name), colour(place.checker()), initial=sorted(place.tokens, key=repr))


def _to_snakes(place: Place[Any], value: Any) -> Any:
    return nets.dot if place.colour.annotation is None else value


def _from_snakes(place: Place[Any], token: Any) -> Any:
    return None if place.colour.annotation is None else token


@dataclass(frozen=True)
class _Arc:
    """An input arc whose tokens bind variables, or decide whether there is a mode."""

    place: Place[Any]
    annotation: Annotation
    is_whole: bool = False
    restores: bool = False

    def modes(self, drawn: Any) -> list[Any]:
        values = sorted(drawn, key=repr) if self.is_whole else [drawn]
        return modes(self.annotation, nets.MultiSet([_to_snakes(self.place, value) for value in values]))

    def value_of(self, variable: str, drawn: Any) -> Any:
        return self.modes(drawn)[0][variable]


class _Rule:
    def __init__(self, transition: Any, places: Mapping[str, Place[Any]]) -> None:
        self._name, self._guard = str(transition.name), transition.guard
        self._outputs = [(places[place.name], place.checker(), label) for place, label in transition.output()]
        self._inputs: dict[str, Input] = {}
        self._arcs: dict[str, _Arc] = {}
        labels = sorted(
            ((places[place.name], label) for place, label in transition.input()), key=lambda arc: arc[0].name
        )
        uses = Counter(name for _, label in labels for part in _patterns(label) for name in sorted(names(part)))
        self._key = next((name for name, times in uses.most_common(1) if times > 1), None)
        for place, label in labels:
            self._add_input(place, label)

    def spec(self) -> TransitionSpec:
        is_certain = not self._arcs and str(self._guard) == "True" and all(map(_always_fits, self._outputs))
        return TransitionSpec(
            self._name, self._inputs, list(self._puts()), self._body, None if is_certain else self._allows
        )

    def _add_input(self, place: Place[Any], label: Annotation) -> None:
        if isinstance(label, nets.Inhibitor) and is_single(inner(label)):
            self._add_inhibitor(place, label)
        elif not (patterns := _patterns(label)):
            restores = isinstance(label, nets.Test)
            self._add(Input(ArcKind.TAKE_ALL, place), _Arc(place, label, is_whole=True, restores=restores))
        elif place.colour.annotation is None and all(map(is_black, patterns)) and not isinstance(label, nets.Test):
            self._add(Input(ArcKind.TAKE, place, count=len(patterns) if is_multiple(label) else None))
        else:
            for pattern in patterns:
                self._add_pattern(ArcKind.READ if isinstance(label, nets.Test) else ArcKind.TAKE, place, pattern)

    def _add_inhibitor(self, place: Place[Any], label: Annotation) -> None:
        arc = _Arc(place, label)
        is_total = place.colour.annotation is None and is_black(inner(label)) and str(condition(label)) == "True"
        self._add(Input(ArcKind.INHIBIT, place, where=None if is_total else lambda value: not arc.modes(value)))

    def _add_pattern(self, kind: ArcKind, place: Place[Any], pattern: Annotation) -> None:
        arc, variables = _Arc(place, pattern), names(pattern)
        is_total = isinstance(pattern, nets.Variable) or (place.colour.annotation is None and is_black(pattern))
        key = partial(arc.value_of, self._key) if self._key and self._key in variables else None
        self._add(Input(kind, place, where=None if is_total else arc.modes, key=key), arc if variables else None)

    def _add(self, input: Input, arc: _Arc | None = None) -> None:
        """A driver asks for an arc's token by name: that of its variable, if it is one, and a new one."""
        name = f"arc{len(self._inputs) + 1}"
        if arc and isinstance(arc.annotation, nets.Variable | nets.Flush):
            name = next(iter(names(arc.annotation)))
        while name in self._inputs or iskeyword(name):
            name += "_"
        self._inputs[name] = input
        if arc:
            self._arcs[name] = arc

    def _puts(self) -> Iterator[Output]:
        counts: dict[Place[Any], int | None] = {
            place: len(parts(label)) if all(map(is_single, parts(label))) else None for place, _, label in self._outputs
        }
        counts |= {arc.place: None for arc in self._arcs.values() if arc.restores}
        return (many(place) if count is None else exactly(count, place) for place, count in counts.items())

    def _mode(self, variables: Variables) -> Any:
        """None if the arcs do not agree on one."""
        mode = nets.Substitution()
        for name, arc in self._arcs.items():
            if not (found := arc.modes(variables[name])):
                return None
            try:
                mode += found[0]
            except nets.DomainError:
                return None
        return mode

    def _allows(self, variables: Variables) -> bool:
        mode = self._mode(variables)
        if mode is None or not self._guard(mode):
            return False
        try:
            return all(all(map(admits, label.flow(mode))) for _, admits, label in self._outputs)
        except ValueError:  # SNAKES takes this, from an output's expression, for a token of the wrong type.
            return False

    def _body(self, variables: Variables) -> Tokens:
        mode = self._mode(variables)
        restored = [(arc.place, variables[name]) for name, arc in self._arcs.items() if arc.restores]
        made = [
            (place, tuple(_from_snakes(place, token) for token in sorted(label.flow(mode), key=repr)))
            for place, _, label in self._outputs
        ]
        return Tokens([*restored, *made])


def _patterns(label: Annotation) -> list[Annotation]:
    """One for each token that an input arc binds, or none if it looks at the whole place."""
    if isinstance(label, nets.Inhibitor):
        return []
    found = parts(inner(label) if isinstance(label, nets.Test) else label)
    return found if all(map(is_single, found)) else []


def _always_fits(output: tuple[Place[Any], Callable[[Any], object], Annotation]) -> bool:
    _, admits, label = output
    return all(isinstance(part, nets.Value) and admits(part.value) for part in parts(label))


def _faults(petri: PetriNet) -> Iterator[str]:
    if (tokens := sum(len(place.tokens) for place in petri.place())) > MAX_TOKENS:  # SNAKES only counts equal ones.
        yield f"it starts with {tokens:,} tokens, and the limit is {MAX_TOKENS:,}"
    for base, nodes in ((nets.Place, petri.place()), (nets.Transition, petri.transition())):
        for node in nodes:
            what = f"{base.__name__.lower()} {node.name!r}"
            if changed := [name for name in _FIRING_RULE[base] if getattr(type(node), name) is not getattr(base, name)]:
                yield f"{what}: a plugin or subclass changes its {changed[0]}(), and so the firing rule"
            elif base is nets.Transition:
                yield from (f"{what}: {fault}" for fault in _transition_faults(node))


def _transition_faults(transition: Any) -> Iterator[str]:
    if not transition.input():
        yield "it has no input arc, so SNAKES finds no mode for it; give it a Test of a place that is marked"
    bound: set[str] = set()
    for place, label in transition.input():
        if not _is_known_input(label):
            yield f"the arc from {place.name!r} is {label!r}, which has no counterpart here"
        elif isinstance(label, nets.Inhibitor) and (unbound := names(condition(label)) - names(inner(label))):
            yield f"the inhibitor on {place.name!r} uses {min(unbound)!r}, but SNAKES shows it only its own variables"
        bound |= names(label)
    used = names(transition.guard)
    for place, label in transition.output():
        if not all(is_single(part) or isinstance(part, nets.Flush) for part in parts(label)):
            yield f"the arc to {place.name!r} is {label!r}, which has no counterpart here"
        used |= names(label)
    for name in sorted(used - bound):
        yield f"it uses {name!r}, which no input arc binds and the net does not declare"


def _is_known_input(label: Annotation) -> bool:
    wrapped = inner(label) if isinstance(label, nets.Test) else label
    if isinstance(wrapped, nets.Flush):
        return not isinstance(label, nets.Inhibitor)
    return all(is_single(part) and part.input_allowed for part in parts(wrapped))
