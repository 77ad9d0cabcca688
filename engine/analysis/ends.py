"""Where a net is meant to stop, so that stopping anywhere else can be called a deadlock."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from enactor.engine.errors import BadInput
from enactor.engine.kernel.firing import Produced
from enactor.engine.net.arcs import ArcKind
from enactor.engine.net.definition import Net, endings_of


class Ends:
    """Tells a proper end from a deadlock, by the first of these that the net has:

    1. its end conditions
    2. its final markings
    3. its sink, if it is a workflow net
    4. otherwise, it may stop when its only tokens are in places that nothing takes from, and in resources that
       are full again. A resource, such as a lock or a running total, is a place with initial tokens that are
       only ever taken together with others.
    """

    def __init__(self, net: Net, marking: Produced) -> None:
        if unknown := {place for counts in net.final_markings for place in counts} - net.places.keys():
            raise BadInput(f"A final marking names {min(unknown)!r}, which is no place of net {net.name!r}.")
        self._net, self._initial = net, Counter(place for place, _ in marking)
        arcs = [(each.name, arc) for each in net.transitions.values() for arc in each.inputs.values()]
        self._taken = {arc.place.name for _, arc in arcs if arc.consumes}
        flows = [(arc.place.name, name) for name, arc in arcs if arc.kind is not ArcKind.INHIBIT]
        put = [(each.name, place.name) for each in net.transitions.values() for place in each.targets]
        self._filled = {place for _, place in put}
        takes = [{each.inputs[name].place.name for name in each.consuming} for each in net.transitions.values()]
        alone = {place for places in takes if len(places) == 1 for place in places}
        self._resources = {name for name, place in net.places.items() if place.initial} & self._filled - alone
        self.sink = None if endings_of(net) else self._workflow_sink([*flows, *put])
        """The sink place, if it is a workflow net with one token, in its source, and no end condition of its own."""
        finals = net.final_markings or ([{self.sink: 1}] if self.sink else [])
        self._finals = [self.vector(each) for each in finals]

    @property
    def exist(self) -> bool:
        """Whether it is meant to stop at all."""
        return bool(endings_of(self._net) or self._finals or self._filled - self._taken)

    @property
    def caps(self) -> list[Mapping[str, int]]:
        """The counts that a proper end must have exactly, and so that must not be taken for "that many or more"."""
        return [*self._net.final_markings, {place: self._initial[place] for place in self._resources}]

    def vector(self, counts: Mapping[str, int]) -> list[int]:
        return [counts.get(place, 0) for place in self._net.places]

    def is_proper(self, counts: Sequence[int]) -> bool:
        """Whether it may stop here, although no end condition holds."""
        if endings_of(self._net) or self._finals:
            return not endings_of(self._net) and list(counts) in self._finals
        return all(
            not count or place not in self._taken or (place in self._resources and count == self._initial[place])
            for place, count in zip(self._net.places, counts, strict=True)
        )

    def _workflow_sink(self, arcs: list[tuple[str, str]]) -> str | None:
        """One source, one sink, and every node on a path between them."""
        places, nodes = self._net.places.keys(), {*self._net.places, *self._net.transitions}
        sources, sinks = places - {to for _, to in arcs}, places - {start for start, _ in arcs}
        if len(sources) != 1 or len(sinks) != 1 or self._initial != dict.fromkeys(sources, 1):
            return None
        connected = _reached(sources, arcs) == _reached(sinks, [(to, start) for start, to in arcs]) == nodes
        return sinks.pop() if connected else None


def _reached(starts: Iterable[str], arcs: list[tuple[str, str]]) -> set[str]:
    onward: dict[str, list[str]] = {}
    for start, to in arcs:
        onward.setdefault(start, []).append(to)
    reached, pending = set(), list(starts)
    while pending:
        if (node := pending.pop()) not in reached:
            reached.add(node)
            pending += onward.get(node, ())
    return reached
