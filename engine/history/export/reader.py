"""Reading an export as enactments, checking each line as it passes.

Nothing here is trusted until the last line has been read. So an export is read twice: once to check it, which holds
no lock, and once more inside the store's transaction.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from hashlib import sha256
from typing import IO, NamedTuple

from enactor.engine.history.export.lines import BadExport, Lines
from enactor.engine.history.export.projections import Rebuild, Settled
from enactor.engine.history.export.records import EventRecord, Head, NetRecord, Trailer
from enactor.engine.history.export.writer import net_of, ticker
from enactor.engine.history.tombstones import UnsealedTombstones
from enactor.engine.log.events import Event, Kind
from enactor.engine.log.state import MALFORMED, BadEvent, State
from enactor.engine.log.store import Offer
from enactor.engine.net.structure import Structure
from enactor.engine.progress import Progress


class Step(NamedTuple):
    event: Event
    closed: list[tuple[Offer, Settled]]


@dataclass
class ExportedLog:
    """One enactment of an export. `rebuild` is complete once `steps` has run out."""

    head: Head
    needed: int
    """The last of its events that a fork in this export builds on, or 0."""
    rebuild: Rebuild
    steps: Iterator[Step]


@dataclass(frozen=True)
class Imported:
    """The ids in an export, by what became of them. Deleted ancestors stay hidden, here too."""

    added: list[str]
    advanced: list[str]
    """The store had them at an earlier point."""
    present: list[str]
    """The store had them already, and they are as they were."""


class Export:
    """One pass over an export. Every method raises BadExport."""

    def __init__(self, file: IO[str], source: str, progress: Progress | None, *, is_second: bool = False) -> None:
        """`progress` counts through both passes."""
        self._lines = Lines(file, source)
        self.nets: dict[str, Structure] = {}
        """Those read so far."""
        self.erased: set[str] = set()
        """The enactments read so far that have an erasure on record."""
        self._heads: dict[str, Head] = {}
        self._fork_points: defaultdict[str, dict[int, State]] = defaultdict(dict)
        """For each enactment, the states that forks begin from. They are filled in as the events pass."""
        while head := self._lines.take(Head):
            self._list(head)
        self._total = sum(head.seq - head.inherited for head in self._heads.values())
        self._tick = ticker(progress, 2 * self._total, self._total if is_second else 0)

    def logs(self) -> Iterator[ExportedLog]:
        """Ancestors first. Steps that the caller leaves unread are checked all the same."""
        originals = {head.fork_of for head in self._heads.values()}
        for head in self._heads.values():
            first = self._event(head, head.inherited + 1)
            rebuild = self._begin(head, first)
            steps = self._steps(head, rebuild, first)
            # A fork from before its original's own events still finds its past by way of that original.
            needed = max(self._fork_points[head.id], default=first.seq if head.id in originals else 0)
            yield ExportedLog(head, needed, rebuild, steps)
            for _ in steps:
                pass
        if self._lines.take(Trailer) != Trailer(enactments=len(self._heads), events=self._total):
            raise self._damage(f"a trailer for {len(self._heads)} enactments and {self._total} events should be here")
        self._lines.expect_end()

    def check(self) -> None:
        for _ in self.logs():
            pass

    def fault(self, problem: str) -> BadExport:
        return self._lines.fault(problem)

    def _list(self, head: Head) -> None:
        if head != head.sealed():
            raise self._damage(f"enactment {head.id!r:.80} does not match its checksum")
        if head.id in self._heads:
            raise self._damage(f"enactment {head.id!r} is listed twice")
        if head.fork_of is not None:
            if head.fork_of not in self._heads or not 0 < head.inherited <= self._heads[head.fork_of].seq:
                raise self._damage(f"{head.id!r} is a fork of {head.fork_of!r} at {head.inherited}, which is missing")
            self._fork_points[self._holder(head)][head.inherited] = State()
        self._heads[head.id] = head

    def _holder(self, fork: Head) -> str:
        """The ancestor whose own events include the one that a fork follows."""
        holder = fork
        while holder.fork_of is not None and holder.inherited >= fork.inherited:
            holder = self._heads[holder.fork_of]
        return holder.id

    def _begin(self, head: Head, first: Event) -> Rebuild:
        state = deepcopy(self._fork_points[self._holder(head)][head.inherited]) if head.fork_of else State()
        with self._replaying(head):
            rebuild = Rebuild(head.id, state, first)
        origin = first.kind, *map(rebuild.first_body.get, ("id", "fork_of", "fork_seq"))
        if origin != (Kind.FORKED if head.fork_of else Kind.CREATED, head.id, head.fork_of, head.fork_seq):
            raise self._damage(f"this is not the event that began {head.id!r}")
        return rebuild

    def _steps(self, head: Head, rebuild: Rebuild, first: Event) -> Iterator[Step]:
        points, tombstones = self._fork_points[head.id], UnsealedTombstones()
        for seq in range(first.seq, head.seq + 1):
            event = first if seq == first.seq else self._event(head, seq)
            with self._replaying(head):
                closed = [] if event is first else rebuild.replay(event)
                tombstones.note(event)
            if (net := net_of(event)) and net not in self.nets:
                raise self._damage(f"the net {net:.12} should have come before this line")
            if event.kind == Kind.ERASED:
                self.erased.add(head.id)
            if seq in points:
                points[seq] = deepcopy(rebuild.state)
            self._tick()
            yield Step(event, closed)
        if tombstones.digests:
            raise self._damage(f"value {min(tombstones.digests)} of {head.id!r} was replaced, and not by an erasure")

    def _event(self, head: Head, seq: int) -> Event:
        if net := self._lines.take(NetRecord):
            self._learn(net)
        record = self._lines.take(EventRecord)
        if record is None or (record.enactment, record.seq) != (head.id, seq):
            raise self._damage(f"event {seq} of {head.id!r} should be here")
        return record.event()

    def _learn(self, net: NetRecord) -> None:
        if sha256(net.structure.encode()).hexdigest() != net.fingerprint:
            raise self._damage("the net does not match its fingerprint")
        try:
            name = json.loads(net.structure)["name"]
        except (ValueError, TypeError, KeyError):
            raise self._damage("this is not the structure of a net") from None
        self.nets[net.fingerprint] = Structure(name=name, text=net.structure, fingerprint=net.fingerprint)

    @contextmanager
    def _replaying(self, head: Head) -> Iterator[None]:
        try:
            yield
        except BadEvent as error:
            raise self._damage(f"event {error.seq} of {head.id!r} {error.problem}") from None
        except MALFORMED as error:
            raise self._damage(f"this event of {head.id!r} is malformed ({error!r:.200})") from None

    def _damage(self, problem: str) -> BadExport:
        return self.fault(f"The export is damaged: {problem}.")
