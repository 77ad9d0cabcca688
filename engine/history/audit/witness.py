"""Firing a recorded history again in SNAKES, which shares none of the kernel's enabling or firing.

SNAKES is given each firing's tokens, in their recorded order, and its free binding. It must allow the firing,
and put what was recorded. It starts afresh from the recorded marking wherever no transition made that.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass

from enactor.engine.errors import ColourMismatch, locate
from enactor.engine.history.audit.examination import Step
from enactor.engine.history.replay.comparison import Comparison
from enactor.engine.interchange.to_snakes import Bound, Datum, Referee
from enactor.engine.log.events import Kind
from enactor.engine.log.packing import Unpacker
from enactor.engine.log.state import State
from enactor.engine.net.arcs import Input
from enactor.engine.net.colours import Colour, Value
from enactor.engine.net.definition import Net
from enactor.engine.net.structure import differences, structure_of
from enactor.engine.net.transitions import Transition


@dataclass
class Witnessed:
    """A stretch of events whose firings all came out in SNAKES as recorded."""

    first: int
    last: int
    firings: int = 0


class Witness:
    """An audit's watcher, which reports the first firing that SNAKES does not reproduce."""

    def __init__(self, values: Unpacker, nets: Callable[[State], Iterable[Net]], tainted: Set[str]) -> None:
        """`nets` gives the code that may be that of a state. `tainted` is the examination's, and grows with it."""
        self.stretches: list[Witnessed] = []
        self._values, self._nets, self._tainted = values, nets, tainted
        self._snakes: _SnakesNet | None = None
        self._has_objected = False

    def __call__(self, step: Step) -> Iterator[str]:
        if self._has_objected:
            return
        kind, snakes = step.event.kind, self._snakes
        reconfigured = kind == Kind.CONFIGURED and (snakes is None or "constants" in step.body)
        if kind in (Kind.CREATED, Kind.EDITED, Kind.MIGRATED) or reconfigured:
            self._begin(step)
        elif snakes is None:
            return
        elif kind != Kind.FIRED or (objection := snakes.fire(step)) is None:
            self.stretches[-1].last = step.event.seq
            self.stretches[-1].firings += kind == Kind.FIRED
        elif self._touches_erased(step):  # What the body made of the original cannot be made of what is left.
            self._begin(step, after=True)
        else:
            self._has_objected = True
            yield f"fires {step.body['transition']!r}, and in SNAKES, with the code at hand, {objection}"

    def _begin(self, step: Step, *, after: bool = False) -> None:
        self._snakes = None
        fitting = (
            net for net in self._nets(step.state) if not any(differences(step.structure, structure_of(net).data))
        )
        if (net := next(fitting, None)) is None:
            return
        try:
            self._snakes = _SnakesNet(net, step.state, self._values)
        except ColourMismatch:  # This code could not have run from here either.
            return
        self.stretches.append(Witnessed(step.event.seq + after, step.event.seq))

    def _touches_erased(self, step: Step) -> bool:
        body, state = step.body, step.state
        tokens = [*step.took.values(), *(state.tokens[each] for each in body.get("read", ()))]
        refs = [*(token.ref for token in tokens), *body.get("free", {}).values(), *state.constants.values()]
        return not self._tainted.isdisjoint([*refs, *(ref for _, ref in body["put"])])


class _SnakesNet:
    """A SNAKES net, and which of its tokens each of the log's is."""

    def __init__(self, net: Net, state: State, values: Unpacker) -> None:
        self._net, self._values = net, values
        self._tokens = {
            token_id: Datum.of(self._read(net.places[token.place].colour, token.ref))
            for token_id, token in state.tokens.items()
        }
        constants = {name: self._read(net.constants[name].colour, ref) for name, ref in state.constants.items()}
        marking = ((state.tokens[token_id].place, datum) for token_id, datum in self._tokens.items())
        self._referee = Referee(net, constants, marking)

    def fire(self, step: Step) -> str | None:
        """Gives an objection, if there is one."""
        try:
            return self._fire(step, self._net.transitions[step.body["transition"]])
        except ColourMismatch as error:
            return f"a value is not of its colour: {error}"
        except Exception as error:  # A guard, key or count is the user's code.
            return f"that raises {locate(error)}"

    def _fire(self, step: Step, transition: Transition) -> str | None:
        body = step.body
        tokens = {**step.took, **{each: step.state.tokens[each] for each in body.get("read", ())}}
        comparison = Comparison(self._values, {token.ref: self._tokens[each].value for each, token in tokens.items()})
        free = {name: Datum.of(self._read(each.colour, body["free"][name])) for name, each in transition.free.items()}
        objection = "that is not enabled, or its body raises"
        for bound in self._bindings(step, transition):
            if (produced := self._referee.outcome(transition.name, bound, free)) is None:
                continue
            made, differing = comparison.pair(body["put"], produced)
            if differing:
                objection = f"that puts something else in {min(differing)!r}"
                continue
            self._referee.fire(transition.name, bound, free)
            for token_id in step.took:
                del self._tokens[token_id]
            self._tokens |= {f"{step.event.seq}.{index}": Datum.of(value) for index, value in enumerate(made)}
            return None
        return objection

    def _bindings(self, step: Step, transition: Transition) -> Iterator[Bound]:
        """The log lists tokens arc after arc. Two computed counts on one place leave open where the first ends."""
        fixed: Bound = dict.fromkeys(transition.inputs, ())
        for name, token_id in zip(transition.reading, step.body.get("read", ()), strict=True):
            fixed[name] = (self._tokens[token_id],)
        arcs = [transition.inputs[name] for name in transition.consuming]
        data = tuple(self._tokens[token_id] for token_id in step.took)
        for shares in _shares(arcs, [token.place for token in step.took.values()], 0):
            yield fixed | {name: data[share] for name, share in zip(transition.consuming, shares, strict=True)}

    def _read(self, colour: Colour, ref: str) -> Value:
        return colour.read(self._values.get(ref), f"value {ref}")


def _shares(arcs: Sequence[Input], places: Sequence[str], start: int) -> Iterator[tuple[slice, ...]]:
    """Each way to deal out the tokens from `start` on, in order, to these arcs."""
    if not arcs:
        yield from [()] if start == len(places) else []
        return
    arc, end = arcs[0], start
    while end < len(places) and places[end] == arc.place.name:
        end += 1
    count = 1 if arc.single else arc.count
    for stop in range(end, start - 1, -1):
        if not isinstance(count, int) or stop - start == count:
            yield from ((slice(start, stop), *rest) for rest in _shares(arcs[1:], places, stop))
