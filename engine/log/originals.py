"""The work with effects that a fork's original has started since the point, so that the fork does not repeat it.

The original's own originals count too, and so do the children of each. A child's originals are those of its top-level
enactment. They may all still be running.

Reading all that an original did takes time. So a start may record digests of its effect. If the same work would have
recorded a digest that is nowhere in the original, the original is not read.
"""

import operator
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from pydantic_core import from_json

from enactor.engine.errors import UnknownId
from enactor.engine.log.erased import MARK, restored
from enactor.engine.log.events import Kind
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.store import Store
from enactor.engine.log.work import Work

Variables = Mapping[str, Any]
"""The tokens that a piece of work is given, as JSON data."""


class Precedent(NamedTuple):
    """Where an original started a piece of work."""

    enactment: str
    seq: int
    work: str


Starts = dict[tuple[str, str], tuple[Precedent, str, Variables]]
"""The first start of each piece of work, with its role and variables, by enactment and work key."""


@dataclass
class _Digests:
    """Those of the effects that one enactment has started after an event."""

    seq: int
    found: set[str] | None
    """None if they rule nothing out."""

    def catch_up(self, store: Store, enactment: str) -> Self:
        if self.found is not None:
            self.seq, new = store.effects(enactment, self.seq)
            if new is None:
                self.found = None
            else:
                self.found.update(new)
        return self

    def may_hold(self, digests: Collection[str]) -> bool:
        return self.found is None or self.found.issuperset(digests)


class Originals:
    """Its methods block. No event is read twice."""

    def __init__(self, store: Store, enactment: str) -> None:
        self._store, self._enactment, self._lock = store, enactment, threading.Lock()
        self._progress: dict[str, tuple[State, Starts]] = {}
        """For each log, how far it has been read, and where its starts are noted."""
        self._theirs: Starts = {}
        self._ours: Starts = {}
        self._digests: dict[str, _Digests] = {}
        self._has_erasure = False

    def find(
        self,
        key: str,
        role: str,
        variables: Callable[[], Variables],
        is_same: Callable[[Variables, Variables], bool] = operator.eq,
        digests: Collection[str] = (),
    ) -> Precedent | None:
        """A start of the same work. If there were several, the fork's second call matches the second, and so on.

        `digests` are those that any start of the same work has recorded, if it has recorded any.
        """
        with self._lock:
            if digests and not self._may_have_started(digests):
                return None
            for enactment, seq in (*self._outer_points, *self._points):
                self._read(enactment, seq, self._theirs)
            if not self._theirs:
                return None
            ours = variables()

            def same_in(starts: Starts) -> list[Precedent]:
                return [start for start, by, given in starts.values() if by == role and is_same(ours, given)]

            if len(theirs := same_in(self._theirs)) > 1:
                self._read(top_level(self._enactment), 0 if self._outer_points else self._points[0][1], self._ours)
                for precedent, start in zip(theirs, same_in(self._ours), strict=False):
                    if (start.enactment, start.work) == (self._enactment, key):
                        return precedent
            return next(iter(theirs), None)

    def find_erased(
        self,
        role: str,
        variables: Callable[[], Variables],
        is_same: Callable[[Variables, Variables], bool],
        digests: Collection[str],
    ) -> Precedent | None:
        """A start that may have been of the same work before a text was erased. It searches what `find` has read."""
        with self._lock:
            if not self._has_erasure:
                return None
            ours = variables()
            needed = () if MARK in str(ours) else digests  # Digests are of the text before any erasure.
            for start, by, given in self._theirs.values():
                if by == role and is_same(ours, restored(given, like=ours)) and self._may_have_digests(start, needed):
                    return start
            return None

    def _may_have_digests(self, start: Precedent, digests: Collection[str]) -> bool:
        """False only if the start recorded digests, and one of these is not among them."""
        body = from_json(Log(self._store, start.enactment).event(start.seq).body)
        return body.get("work") != start.work or "effect" not in body or set(digests) <= set(body["effect"])

    @cached_property
    def _points(self) -> list[tuple[str, int]]:
        return self._store.fork_points(top_level(self._enactment))

    @cached_property
    def _outer_points(self) -> list[tuple[str, int]]:
        """If the oldest original is a child: the originals of that child's top-level enactment."""
        outer: list[tuple[str, int]] = []
        points, seen = self._points, set[str]()  # A fork may have been given the id of a deleted parent.
        while points and "/" in (oldest := points[0][0]) and oldest not in seen:
            seen.add(oldest)
            points = self._store.fork_points(top_level(oldest))
            outer[:0] = points
        return outer

    def _may_have_started(self, digests: Collection[str]) -> bool:
        if "/" in self._enactment or self._outer_points:  # The same work would be in a child of an original.
            return True
        for enactment, point in self._points:
            if enactment not in self._digests:
                self._digests[enactment] = _Digests(point, None if self._had_effect_under_way(point) else set())
            if self._digests[enactment].catch_up(self._store, enactment).may_hold(digests):
                return True
        return False

    def _had_effect_under_way(self, point: int) -> bool:
        """This reads the fork's log, which is the same up to there, and has a snapshot of the point."""
        state = Log(self._store, self._enactment).state(point)
        return any(work.has_effect or work.child for work in _live_work(state).values())

    def _read(self, enactment: str, point: int, starts: Starts) -> None:
        log = Log(self._store, enactment)
        if enactment in self._progress:  # The fork's log may name a child of an original, whose starts stay theirs.
            state, starts = self._progress[enactment]
        else:
            try:
                state = log.state(point) if point else State()
            except UnknownId:  # It has been deleted.
                return
            self._progress[enactment] = state, starts
            for key, work in _live_work(state).items():
                _note(log, state, key, work, starts)
        children = {work.child for work in _live_work(state).values() if work.child}
        for event in log.events(state.seq):
            state.replay(event)
            if event.kind == Kind.STARTED or (event.kind == Kind.DOUBTED and starts is self._ours):
                key = from_json(event.body)["work"]
                _note(log, state, key, state.work[key], starts)
            elif event.kind == Kind.SUSPENDED:
                children.add(from_json(event.body)["child"])
            elif event.kind == Kind.ERASED:
                self._has_erasure = True
        for child in sorted(children):
            self._read(child, 0, starts)


def top_level(enactment: str) -> str:
    return enactment.partition("/")[0]


def _live_work(state: State) -> dict[str, Work]:
    """The work that is open or under way. If the enactment has ended, what was so at that moment."""
    return state.work or state.cut_off


def _note(log: Log, state: State, key: str, work: Work, starts: Starts) -> None:
    if work.has_effect and (log.enactment, key) not in starts:
        start = Precedent(log.enactment, state.seq, key)
        starts[log.enactment, key] = start, work.role, variables_of(log, state, work)


def variables_of(log: Log, state: State, work: Work) -> Variables:
    def values(token_ids: list[str]) -> Iterator[Any]:
        return (log.values.get(state.tokens[each].ref) for each in token_ids if each in state.tokens)

    return {
        name: next(values([ids]), None) if isinstance(ids, str) else list(values(ids))
        for variables in work.options.values()
        for name, ids in variables.items()
    }


def recorded_result(log: Log, key: str) -> tuple[str, dict[str, Any]] | None:
    """For work in doubt: the transition and free binding that the same work gave in an original, if it gave any."""
    summary = log.store.summary(top_level(log.enactment))
    if not (summary and summary.fork_of) or (work := (state := log.state()).work.get(key)) is None:
        return None
    if work.repeats:
        start: Precedent | None = Precedent(*work.repeats)
    else:
        start = Originals(log.store, log.enactment).find(key, work.role, lambda: variables_of(log, state, work))
    if start is None:
        return None
    original = Log(log.store, start.enactment)
    for event in original.events(start.seq):
        body = from_json(event.body)
        if body.get("work") == start.work and "transition" in (result := body.get("result", body)):
            return result["transition"], {
                name: original.values.get(ref) for name, ref in result.get("free", {}).items()
            }
    return None
