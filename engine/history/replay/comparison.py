"""Whether the tokens that a body produces today are those that a firing recorded."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic_core import from_json, to_json

from enactor.engine.errors import ColourMismatch
from enactor.engine.kernel.firing import Produced
from enactor.engine.log.events import is_tombstone, position
from enactor.engine.log.packing import Unpacker, references
from enactor.engine.log.reading import Log
from enactor.engine.net import seq
from enactor.engine.net.colours import Value


class Comparison:
    """For one firing. `inputs` are the values that it was given, by their references in the log."""

    def __init__(self, values: Unpacker, inputs: Mapping[str, Value]) -> None:
        self._values, self._inputs = values, inputs

    def pair(self, recorded: Sequence[tuple[str, str]], produced: Produced) -> tuple[list[Value], list[str]]:
        """Today's values in the recorded order, and the places whose tokens differ. Order counts only in a place."""
        waiting = defaultdict[str, deque[Value]](deque)
        for place, value in produced:
            waiting[place].append(value)
        paired, differing = [], []
        for place, ref in recorded:
            if waiting[place] and self._is(value := waiting[place].popleft(), ref):
                paired.append(value)
            else:
                differing.append(place)
        surplus = [place for place, values in waiting.items() if values]
        return paired, list(dict.fromkeys([*differing, *surplus]))

    def shown(self, value: Value) -> Any:
        """As JSON data. Like the log, this gives a sequence by what was appended to it."""
        if value.text:
            return from_json(value.text)
        parents = [each.python for each in self._inputs.values() if _grew(value, each)]
        added = seq.cells_of(value.python, len(parents[0]) if parents else 0)
        return {"appended": [from_json(cell.json) for cell in added]}

    def _is(self, value: Value, ref: str) -> bool:
        if (passed_on := self._inputs.get(ref)) and passed_on.identity == value.identity:
            return True
        # A sequence that grew from the same input is compared by its new items, or a dialog would cost O(n) a turn.
        if (base := self._inputs.get(self._values.extends(ref) or "")) and _grew(value, base):
            added, items = seq.cells_of(value.python, len(base.python)), self._values.brief(ref)["appended"]
            return len(added) == len(items) and all(map(_equals, added, items))
        return _equals(value, self._values.get(ref))


def rests_on_erasure(log: Log, refs: Iterable[str]) -> bool:
    """Whether any of these values holds a tombstone. Of a sequence, only what was appended last counts."""
    unread = list(refs)
    while unread:
        event_seq, index = position(unread.pop())
        if is_tombstone(text := log.event(event_seq).values[index]):
            return True
        data = from_json(text)
        unread += references(data["+"] if type(data) is dict and "@" in data and "+" in data else data)
    return False


def _grew(value: Value, parent: Value) -> bool:
    return not value.text and not parent.text and seq.grew_from(value.python, parent.python)


def _equals(value: Value, data: Any) -> bool:
    """Their JSON may differ all the same: in the order of a set, or by a new field with a default."""
    if to_json(data).decode() == value.json:
        return True
    try:
        return bool(value.colour.read(data, "").python == value.python)
    except ColourMismatch:
        return False
