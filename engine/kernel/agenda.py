"""The agenda: a marking, and all that is enabled in it.

Enabled bindings are of three sorts. Those of automatic transitions fire at once. Delayed ones sit on a
timer until they are due. Those with a role are grouped into **choices**: the bindings of one role that
compete for the same tokens.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count
from operator import attrgetter
from typing import Any

from enactor.engine.errors import FiringError, locate
from enactor.engine.kernel.enabling import AutomaticMatcher, Index, Matcher, WaitingMatcher
from enactor.engine.kernel.limits import Backlog
from enactor.engine.net.colours import Value
from enactor.engine.net.definition import Net, endings_of
from enactor.engine.net.marking import Binding, Marking, Rank, Token

Choice = dict[str, Binding]
"""The alternatives, by transition name. Never empty."""

ByToken = dict[Token, dict[Binding, None]]
DirtyMatchers = dict[Any, None]


class Agenda:
    """Methods that ask what is enabled run the net's own code, and may raise FiringError."""

    def __init__(self, net: Net, constants: Mapping[str, Value], tokens: Iterable[Token] = ()) -> None:
        self.net, self.constants = net, constants
        self.marking = Marking(net.places)
        self.reserved: set[str] = set()
        self._matchers: dict[str, Matcher] = {}
        # The matchers that must search again, because their tokens have changed.
        self._dirty_automatic: dict[AutomaticMatcher, None] = {}
        self._dirty_waiting: dict[WaitingMatcher, None] = {}
        self._arcs_from: dict[str, list[tuple[Matcher, Index, DirtyMatchers]]] = {name: [] for name in net.places}
        backlog, indexes = Backlog(), dict[Hashable, Index]()
        for name, transition in net.transitions.items():
            if transition.failure_of:
                continue
            kind = AutomaticMatcher if transition.urgent else WaitingMatcher
            matcher = self._matchers[name] = kind(transition, constants, self.reserved, backlog, indexes)
            dirty: DirtyMatchers = self._dirty_automatic if transition.urgent else self._dirty_waiting
            dirty[matcher] = None
            for index in matcher.indexes:
                self._arcs_from[index.arc.place.name].append((matcher, index, dirty))
        self._distinguishing_reads = _distinguishing_reads(net)
        self._unindexed: dict[str, Token] = {}
        self._urgent: dict[Matcher, Binding] = {}
        self._choices: dict[str, list[Binding]] = {}
        self._keys: dict[Binding, str] = {}
        self._changed: dict[str, None] = {}
        self._due_ms: dict[Binding, int] = {}
        self._timers: list[tuple[int, Rank, int, Binding]] = []
        self._tiebreaks = count()
        # By token: the timers that would take it, and the offered bindings that need it. These give deadlines.
        self._expiring: ByToken = {}
        self._needing: ByToken = {}
        self._has_timers = any(each.role is None and not each.urgent for each in net.transitions.values())
        self.move((), tokens)

    def move(self, taken: Iterable[Token], made: Iterable[Token]) -> None:
        """Change the marking. This runs none of the net's code, so it cannot fail half-way."""
        for token in taken:
            self.marking.remove(token)
            self.reserved.discard(token.id)
            self._unindexed.pop(token.id, None)
            holders = [  # Found first, because indexes can share their tokens.
                (matcher, index, dirty, index.partition_of[token.id])
                for matcher, index, dirty in self._arcs_from[token.place]
                if token.id in index.partition_of
            ]
            for matcher, index, dirty, partition in holders:
                index.discard(token)
                matcher.note_removal(index, partition)
                dirty[matcher] = None
        for token in made:
            self.marking.add(token)
            self._unindexed[token.id] = token

    def reserve(self, token_ids: Iterable[str], reserved: bool = True) -> None:
        """Keep tokens from being taken by anything else, or free them. They stay in the marking."""
        for token_id in token_ids:
            if (token := self.marking.tokens.get(token_id)) and reserved != (token_id in self.reserved):
                self.reserved ^= {token_id}
                for matcher, index, dirty in self._arcs_from[token.place]:
                    if index.contested and token_id in index.partition_of:
                        matcher.disturb(index, index.partition_of[token_id])
                        dirty[matcher] = None

    def is_reserved(self, binding: Binding) -> bool:
        return bool(self.reserved) and any(token.id in self.reserved for token in binding.taken)

    def allows(self, binding: Binding) -> bool:
        """Whether a binding that was enabled still is, reservations aside."""
        self._index()
        return self._matchers[binding.transition.offered_as.name].allows(binding)

    def has_ended(self) -> bool:
        try:
            endings = endings_of(self.net)
            return bool(endings) and any(ending.holds(self.marking) for ending in endings)
        except (Exception, SystemExit) as error:
            raise FiringError(None, f"The net's end condition raised {locate(error)}") from error

    def next_automatic(self) -> Binding | None:
        if self._unindexed:
            self._index()
        for matcher in list(self._dirty_automatic):
            if binding := matcher.first():
                self._urgent[matcher] = binding
            else:
                self._urgent.pop(matcher, None)
            del self._dirty_automatic[matcher]
        if len(self._urgent) > 1:
            return min(self._urgent.values(), key=lambda binding: binding.rank)
        return next(iter(self._urgent.values()), None)

    def next_due(self, now_ms: int) -> Binding | None:
        """The automatic binding whose delay ran out first. Due bindings with a role join their choices."""
        while (due_ms := self.due_ms()) is not None and due_ms <= now_ms:
            binding = self._timers[0][-1]
            if binding.transition.role is None:
                return binding
            del self._due_ms[binding]
            self._offer(binding)
        return None

    def due_ms(self) -> int | None:
        """When the next delay runs out."""
        self._list()
        while self._timers and self._timers[0][-1] not in self._due_ms:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else None

    def bindings(self, key: str) -> Sequence[Binding]:
        """All the bindings of a choice. Bindings of one transition differ only in what they read."""
        self._list()
        return self._choices.get(key, ())

    def choice(self, key: str) -> Choice | None:
        """For each transition, the binding that reads the oldest tokens."""
        if not (bindings := self.bindings(key)):
            return None
        choice: Choice = {}
        for binding in sorted(bindings, key=_name) if len(bindings) > 1 else bindings:
            rival = choice.setdefault(binding.transition.name, binding)
            if rival is not binding and _read_ages(binding) < _read_ages(rival):
                choice[binding.transition.name] = binding
        return choice

    def changed_choices(self) -> dict[str, None]:
        """The keys of the choices that have come, gone or changed since the last call."""
        self._list()
        changed, self._changed = self._changed, {}
        return changed

    def deadline_ms(self, choice: Choice) -> int | None:
        """When a timer will take away a token that this choice needs."""
        needed = (token for binding in choice.values() for token in (*binding.taken, *binding.read))
        return min((self._due_ms[timer] for token in needed for timer in self._expiring.get(token, ())), default=None)

    def _index(self) -> None:
        for token in list(self._unindexed.values()):
            for matcher, index, dirty in self._arcs_from[token.place]:
                if matcher.add(index, token):
                    dirty[matcher] = None
            del self._unindexed[token.id]
        self._unindexed.clear()  # An emptied dict still walks over all that it once held.

    def _list(self) -> None:
        if self._unindexed:
            self._index()
        if self._dirty_waiting:
            for matcher in list(self._dirty_waiting):
                self._relist(matcher)

    def _relist(self, matcher: WaitingMatcher) -> None:
        gone, come = matcher.changes()
        del self._dirty_waiting[matcher]
        for binding in gone:
            if self._due_ms.pop(binding, None) is None:
                self._retract(binding)
            elif binding.transition.role is None:
                _remove_by_token(self._expiring, binding.taken, binding)
        for binding, due_ms in come.items():
            if due_ms is None:
                self._offer(binding)
            else:
                self._schedule(binding, due_ms)
        if matcher.transition.role is None:  # Deadlines have moved.
            for token in dict.fromkeys(token for timer in (*gone, *come) for token in timer.taken):
                self._changed |= dict.fromkeys(map(self._keys.__getitem__, self._needing.get(token, ())))

    def _schedule(self, binding: Binding, due_ms: int) -> None:
        if len(self._timers) > 2 * len(self._due_ms) + 16:  # Most of the heap is timers that are no longer enabled.
            self._timers = sorted(timer for timer in self._timers if timer[-1] in self._due_ms)
        self._due_ms[binding] = due_ms
        heapq.heappush(self._timers, (due_ms, binding.rank, next(self._tiebreaks), binding))
        if binding.transition.role is None:
            _add_by_token(self._expiring, binding.taken, binding)

    def _offer(self, binding: Binding) -> None:
        key = self._keys[binding] = self._key(binding)
        self._choices.setdefault(key, []).append(binding)
        self._changed[key] = None
        if self._has_timers:
            _add_by_token(self._needing, (*binding.taken, *binding.read), binding)

    def _retract(self, binding: Binding) -> None:
        key = self._keys.pop(binding)
        self._choices[key].remove(binding)
        if not self._choices[key]:
            del self._choices[key]
        self._changed[key] = None
        if self._has_timers:
            _remove_by_token(self._needing, (*binding.taken, *binding.read), binding)

    def _key(self, binding: Binding) -> str:
        """Names a choice by its tokens and role, as `12.0 12.1|role`, so it is the same after a restart."""
        transition = binding.transition
        key = f"{' '.join([token.id for token in binding.taken])}|{transition.role}"
        for name in self._distinguishing_reads[transition.name]:
            key += f"|{binding.tokens[name][0].id}"
        return key if binding.taken else f"{key}|{transition.name}"


def _distinguishing_reads(net: Net) -> dict[str, list[str]]:
    """For each transition, the read variables that tell one choice from another.

    `assign(task=take(...), worker=read(...))` offers a choice for each worker. But a place that only some
    of the rivals read must not split them: `approve`, which reads a budget, and `deny` are one choice.
    """
    rivals = defaultdict(list)
    for each in net.transitions.values():
        places = tuple(each.inputs[name].place for name in each.consuming)
        rivals[each.role, places or each.name].append(each)
    telling = {}
    for group in rivals.values():
        shared = set.intersection(*({each.inputs[name].place for name in each.reading} for each in group))
        for each in group:
            telling[each.name] = [name for name in each.reading if each.inputs[name].place in shared]
    return telling


_name = attrgetter("transition.name")


def _read_ages(binding: Binding) -> list[tuple[int, int]]:
    return [token.age for token in binding.read]


def _add_by_token(table: ByToken, tokens: Iterable[Token], binding: Binding) -> None:
    for token in tokens:
        table.setdefault(token, {})[binding] = None


def _remove_by_token(table: ByToken, tokens: Iterable[Token], binding: Binding) -> None:
    for token in tokens:
        del table[token][binding]
        if not table[token]:
            del table[token]
