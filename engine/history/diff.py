"""How two points differ: in one log, in two branches, or in runs that have nothing in common."""

import json
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import takewhile
from typing import Any

from enactor.engine.history.points import Point, StoredToken, log_of, state_of, token_at
from enactor.engine.history.selection import Selection
from enactor.engine.log.events import Kind, position
from enactor.engine.log.reading import Entry

_MOVING_TOKENS = Selection(kind=(Kind.FIRED, Kind.EDITED, Kind.MIGRATED))


@dataclass(frozen=True)
class SequenceChange:
    """A place's one list, such as a dialog, by its items: after the `shared` first ones, `gone` became `come`."""

    place: str
    shared: int
    gone: list[Any]
    come: list[Any]


class Diff:
    """From point `a` to point `b`. Tokens are compared by place and value, whichever firing made them."""

    def __init__(self, a: Point, b: Point) -> None:
        self.a, self.b = a, b
        self.parted_at = _last_shared_event(a, b)
        """The last event that both have in their past, or 0 if there is none."""
        self.gone, self.come = _unmatched(self._own_tokens(a, b), self._own_tokens(b, a))
        self.sequences = self._take_out_sequences()
        before, after = a.settings, b.settings
        self.settings = {
            name: (before.get(name), after.get(name)) for name in before | after if before.get(name) != after.get(name)
        }
        """Those that differ, such as the models, each with its two values."""

    @property
    def same_marking(self) -> bool:
        return not (self.gone or self.come or self.sequences)

    def firings(self, side: Point) -> Iterator[Entry]:
        """What has moved tokens since the parting, on the way to `a` or to `b`: firings, edits and migrations."""
        return map(log_of(side).entry, filter(_MOVING_TOKENS.admits, log_of(side).events(self.parted_at, side.seq)))

    def json(self) -> dict[str, Any]:
        a, b = ({**side.json(), "firings": [each.json() for each in self.firings(side)]} for side in (self.a, self.b))
        return {
            "a": a,
            "b": b,
            "parted_at": self.parted_at,
            "gone": [asdict(each) for each in self.gone],
            "come": [asdict(each) for each in self.come],
            "sequences": [asdict(each) for each in self.sequences],
            "settings": {name: {"a": was, "b": now} for name, (was, now) in self.settings.items()},
        }

    def __repr__(self) -> str:
        changes = f"{len(self.gone)} gone, {len(self.come)} come, {len(self.sequences)} changed"
        return f"<Diff {self.a} to {self.b}, parted at {self.parted_at}: {changes}>"

    def _own_tokens(self, side: Point, other: Point) -> list[StoredToken]:
        """After the parting, one id names a different token on each side."""
        return [
            token_at(side, each)
            for each in state_of(side).tokens
            if position(each)[0] > self.parted_at or each not in state_of(other).tokens
        ]

    def _take_out_sequences(self) -> list[SequenceChange]:
        before, after = _lone_lists(self.gone), _lone_lists(self.come)
        changes = []
        for place in [place for place in before if place in after]:
            was, now = before[place], after[place]
            shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(was, now, strict=False)))
            changes.append(SequenceChange(place, shared, was[shared:], now[shared:]))
        taken = {change.place for change in changes}
        self.gone, self.come = ([each for each in side if each.place not in taken] for side in (self.gone, self.come))
        return changes


def _last_shared_event(a: Point, b: Point) -> int:
    """Each hash covers all before it, so two logs that have parted never agree again."""
    events = range(1, min(a.seq, b.seq) + 1)
    return bisect_left(events, True, key=lambda seq: log_of(a).event(seq).hash != log_of(b).event(seq).hash)


def _unmatched(left: list[StoredToken], right: list[StoredToken]) -> tuple[list[StoredToken], list[StoredToken]]:
    """What remains of each multiset when equal tokens have cancelled out."""
    equals: defaultdict[tuple[str, str], deque[str]] = defaultdict(deque)
    for token in right:
        equals[_identity(token)].append(token.id)
    gone, matched = [], set()
    for token in left:
        if candidates := equals[_identity(token)]:
            matched.add(candidates.popleft())
        else:
            gone.append(token)
    return gone, [token for token in right if token.id not in matched]


def _identity(token: StoredToken) -> tuple[str, str]:
    return token.place, json.dumps(token.value, sort_keys=True)


def _lone_lists(tokens: list[StoredToken]) -> dict[str, list[Any]]:
    by_place = defaultdict(list)
    for token in tokens:
        by_place[token.place].append(token.value)
    return {place: first for place, (first, *others) in by_place.items() if isinstance(first, list) and not others}
