"""Examining one log in a single pass, with none of the net's code.

The projections are read first, at one moment, and the log is then read up to where it stood at that moment,
so others may write meanwhile. The pass stops at the first event that is not sound, since what follows rests on
it. What it holds in memory is the state, a bounded cache of values, and four bytes for each event.
"""

import json
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Literal

from pydantic_core import from_json

from enactor.engine.clock import iso, moment
from enactor.engine.errors import DamagedLog, Refused, StoreError
from enactor.engine.history.audit.admin import StoreAdmin
from enactor.engine.history.audit.legality import firing_faults
from enactor.engine.history.audit.projections import projection_faults
from enactor.engine.history.tombstones import ErasureRecords, UnsealedTombstones
from enactor.engine.log.events import Body, Event, Kind, is_tombstone, legible, position
from enactor.engine.log.packing import references
from enactor.engine.log.reading import Log
from enactor.engine.log.state import MALFORMED, BadEvent, Placed, State
from enactor.engine.log.store import StoreClosed
from enactor.engine.log.work import Phase
from enactor.engine.net.structure import Json
from enactor.engine.progress import Progress

PROGRESS_EVERY_EVENTS = 1000


@dataclass(frozen=True)
class Fault:
    enactment: str
    seq: int | None
    """The event at fault, unless the trouble is with no event."""
    problem: str

    def __str__(self) -> str:
        return f"{self.enactment}: {'' if self.seq is None else f'event {self.seq} '}{self.problem}"


@dataclass(frozen=True)
class Step:
    """A sound event, as watchers are shown it."""

    event: Event
    body: Body
    took: Mapping[str, Placed]
    phase: Phase | None
    """What its work was before it."""
    state: State
    """After it."""
    structure: Json


Watcher = Callable[[Step], Iterable[str]]
"""Gives what it finds wrong with an event."""


@dataclass
class Actor:
    """What one person, model or tool did."""

    first_ms: int
    last_ms: int
    did: Counter[str] = field(default_factory=Counter)
    """Its firings by transition, and its other events by kind."""

    def json(self) -> Json:
        return {"first": iso(moment(self.first_ms)), "last": iso(moment(self.last_ms)), "did": dict(self.did)}


class Examination:
    """The audit of one log. `run` fills in the public attributes."""

    def __init__(self, log: Log, admin: StoreAdmin) -> None:
        self.faults: list[Fault] = []
        self.events, self.head = 0, State().hash
        """How many events were sound, and the hash that vouches for them."""
        self.actors: dict[str, Actor] = {}
        self.erased: dict[str, tuple[str, int]] = {}
        """By the reference of each value that is a tombstone, the holder and number of the event that erased it."""
        self.tainted: set[str] = set()
        """Those, and the values that are made of them."""
        self.children: set[str] = set()
        """Those that its own events name."""
        self.snapshot: Literal["none", "whole", "rebuilt", "damaged"] = "none"
        self._log, self._admin, self._state = log, admin, State()
        self._projection = admin.projection(log.enactment)
        self._records, self._unsealed = ErasureRecords(log.store), UnsealedTombstones()
        self._value_counts, self._marked = array("I", [0]), Counter[str]()
        self._structure: Json = {}
        self._holder = ""
        self._facts: dict[str, Any] = {}

    def run(self, watchers: Sequence[Watcher], head: bytes | None, progress: Progress | None) -> None:
        enactment, state = self._log.enactment, self._state
        self.snapshot = "damaged" if self._projection.snapshots else "none"
        unproven, last, met_head = dict(self._projection.snapshots), self._last(), head is None
        try:
            holders = {each.first: each.enactment for each in self._log.store.lineage(enactment)}
            for event in self._events(last):
                self._examine(event, holders.get(event.seq), watchers)
                self.events, self.head = event.seq, self._unsealed.head(event.hash)
                met_head = met_head or head in (self.head, event.hash)
                if head == event.hash:
                    self._fault_erasures_since(event.seq)
                if event.seq in unproven and state.agrees_with(*unproven[event.seq]):
                    del unproven[event.seq]
                    self.snapshot = "damaged" if unproven else "whole"
                if event.seq % PROGRESS_EVERY_EVENTS == 0:
                    state.prune()
                if progress and (event.seq % PROGRESS_EVERY_EVENTS == 0 or event.seq == last):
                    progress(event.seq, last)
            if state.seq < last:
                raise BadEvent(state.seq + 1, "is missing")
            if self._holder != enactment:
                raise BadEvent(state.seq + 1, f"is missing: the events before it are those of {self._holder!r}")
        except BadEvent as error:
            self._fault(error.seq, error.problem)
        except (DamagedLog, TypeError) as error:  # From `lineage`, which trusts the rows that link forks.
            self._fault(None, f"its ancestors cannot be traced: {error}")
        else:
            self._conclude(head if not met_head else None)

    def _unsealed_erasures(self) -> list[tuple[str, int]]:
        return sorted({self.erased[ref] for ref in self._unsealed.digests})

    def _fault_erasures_since(self, head_seq: int) -> None:
        """Anyone who can write to the store can append an erasure, and with it make an earlier value say anything."""
        for holder, seq in self._unsealed_erasures():
            problem = (
                f"erases from values that the head (event {head_seq}) vouched for, so they may now say anything. "
                "If that erasure is honest, audit without a head and keep the new one"
            )
            if holder == self._log.enactment:
                self._fault(seq, problem)
            else:
                self._fault(None, f"event {seq} of its ancestor {holder!r} {problem}")

    def _conclude(self, unmet_head: bytes | None) -> None:
        if unmet_head is not None:
            causes = "the log was cut or rewritten, or is another"
            if erasures := ", ".join(f"event {seq} of {holder!r}" for holder, seq in self._unsealed_erasures()):
                causes += f"; or it was erased from since ({erasures}), after which a new head must be kept"
            self._fault(None, f"no event has the hash {unmet_head.hex()}: {causes}")
        if (held := self._projection.held) and held[0] != self._facts["first"]:
            self._fault(held[0], "is stored with this log, and is no part of it")
        facts = self._facts | {"net": self._structure["name"]}
        for problem in projection_faults(self._log.enactment, self._projection, self._state, facts):
            self._fault(None, problem)
        for seq in self._admin.wrongly_indexed(self._log.enactment):
            self._fault(None, f"its row {seq} of the table `effects` is not as its log has it, and should be deleted")
        if self.snapshot == "damaged":
            try:
                self._admin.replace_snapshots(self._log.enactment, self._state)
            except (StoreError, Refused):  # As when it is read-only.
                return
            self.snapshot = "rebuilt"

    def _last(self) -> int:
        """The further of where the events end and where the summary says that they do."""
        ends = self._projection.row["seq"], *(self._projection.held or ())
        return max([1, *(int(each) for each in ends if isinstance(each, int | float))])

    def _events(self, last: int) -> Iterator[Event]:
        """A row that cannot be read takes its whole page with it, so then they are read one by one."""
        store, enactment, state = self._log.store, self._log.enactment, self._state
        try:
            yield from store.events(enactment, 0, last)
        except StoreClosed:
            raise
        except StoreError:
            for seq in range(state.seq + 1, last + 1):
                try:
                    yield from store.events(enactment, seq - 1, seq)
                except StoreError as error:
                    raise BadEvent(seq, "cannot be read") from error

    def _examine(self, event: Event, new_holder: str | None, watchers: Sequence[Watcher]) -> None:
        self._state.check_next(event)
        self._log.values.remember(event.seq, event.values)
        try:
            body = from_json(event.body)
            self._check_belonging(event, body, new_holder)
            self._check_values(event, body)
            step = self._apply(event, body)
            for problem in (problem for watcher in watchers for problem in watcher(step)):
                self._fault(event.seq, problem)
            self._note(event, body)
        except BadEvent:
            raise
        except (*MALFORMED, DamagedLog) as error:
            raise BadEvent(event.seq, f"is malformed ({error!r})") from error

    def _check_belonging(self, event: Event, body: Body, new_holder: str | None) -> None:
        """Each holder's events begin by naming it, so no log can be passed off as another's."""
        if new_holder is None:
            if event.kind in (Kind.CREATED, Kind.FORKED):
                raise BadEvent(event.seq, f"begins {body['id']!r} in the middle of the log of {self._holder!r}")
            return
        if event.kind != (Kind.CREATED if event.seq == 1 else Kind.FORKED) or body["id"] != new_holder:
            raise BadEvent(event.seq, f"does not begin the log of {new_holder!r}, where it is stored")
        self._holder, self.children = new_holder, set()
        self._facts = {name: body.get(name) for name in ("fork_of", "fork_seq")}
        self._facts |= {"first": event.seq, "created_ms": event.at_ms, "labels": body.get("labels", {})}

    def _check_values(self, event: Event, body: Body) -> None:
        counts = self._value_counts
        counts.append(0)
        for index, text in enumerate(event.values):
            ref = f"{event.seq}.{index}"
            if is_tombstone(text):
                if not (erased_at := self._records.cover(self._holder, ref, text)):
                    raise BadEvent(event.seq, f"has had value {ref} replaced, and no erasure on record did that")
                self.erased[ref] = self._holder, erased_at
            data = from_json(legible(text))
            parts = list(references(data)) if '"@"' in text else []
            self._require_stored(event, parts)
            if ref in self.erased or not self.tainted.isdisjoint(parts):
                self.tainted.add(ref)
            counts[event.seq] += 1  # Only now, so that a value can refer to none but those before it.
        self._require_stored(event, _references_in(body))
        self._unsealed.note(event)

    def _require_stored(self, event: Event, refs: Iterable[str]) -> None:
        for ref in refs:
            seq, index = position(ref)
            if not (0 < seq <= event.seq and 0 <= index < self._value_counts[seq]):
                raise BadEvent(event.seq, f"refers to value {ref}, which is not there")

    def _apply(self, event: Event, body: Body) -> Step:
        state = self._state
        took = {each: state.tokens[each] for each in body.get("took", ()) if each in state.tokens}
        phase = work.phase if (work := state.work.get(body.get("work", ""))) else None
        state.apply(event, body)
        if "net" in body:
            self._structure = self._stored_structure(event, body["net"])
        if event.kind == Kind.FIRED:
            read = [state.tokens[each].place for each in body.get("read", ())]
            taken = [token.place for token in took.values()]
            for problem in firing_faults(self._structure, body, taken, read, self._marked):
                raise BadEvent(event.seq, problem)
        elif event.kind == Kind.CONFIGURED and ("took" in body or "put" in body):
            raise BadEvent(event.seq, "moves tokens, which a change of settings cannot")
        for token in took.values():
            self._marked[token.place] -= 1
        for place, _ in body.get("put", ()):
            if place not in self._structure["places"]:
                raise BadEvent(event.seq, f"puts a token in {place!r}, which its net does not have")
            self._marked[place] += 1
        return Step(event, body, took, phase, state, self._structure)

    def _stored_structure(self, event: Event, fingerprint: str) -> Json:
        text = self._admin.structure_text(fingerprint)
        if text is None or sha256(text.encode()).hexdigest() != fingerprint:
            raise BadEvent(event.seq, f"names the net {fingerprint[:12]}, which is missing from the store or changed")
        structure: Json = json.loads(text)
        return structure

    def _note(self, event: Event, body: Body) -> None:
        self._facts["updated_ms"] = event.at_ms
        if event.kind == Kind.SUSPENDED:
            self.children.add(body["child"])
        at_ms = body.get("decided_ms", event.at_ms)
        if (actor := self.actors.get(event.actor)) is None:
            actor = self.actors[event.actor] = Actor(at_ms, at_ms)
        actor.last_ms = at_ms
        actor.did[body["transition"] if event.kind == Kind.FIRED else event.kind] += 1

    def _fault(self, seq: int | None, problem: str) -> None:
        self.faults.append(Fault(self._log.enactment, seq, problem))


def _references_in(body: Body) -> Iterator[str]:
    for part in (body, body.get("result", {})):
        for name in ("free", "constants", "settings"):
            yield from part.get(name, {}).values()
        yield from (part[name] for name in ("reason", "notes") if name in part)
    yield from (ref for _, ref in body.get("put", ()))
