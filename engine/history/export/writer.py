"""Writing enactments out as JSON Lines.

An export takes no lease and holds no lock. It notes the head and mail of each family at one instant, and then reads
the events up to those heads, which no later commit moves. So a live run gives what a crash would have left.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import Protocol

from enactor.engine.errors import DamagedLog, Refused, no_enactment
from enactor.engine.history.export.records import EventRecord, Head, Header, NetRecord, Record, Trailer
from enactor.engine.history.tombstones import UnsealedTombstones
from enactor.engine.log.events import GENESIS, Event, Kind
from enactor.engine.log.originals import top_level
from enactor.engine.log.state import BadEvent, State
from enactor.engine.log.store import Catalog, LogStore
from enactor.engine.progress import Progress


class ExportSource(LogStore, Catalog, Protocol):
    def heads(self, enactment: str) -> list[Head]:
        """Where an enactment and its descendants stand, with their mail, all at one instant."""


def gather(store: ExportSource, ids: Iterable[str], *, ancestors: bool) -> list[Head]:
    """These enactments and their children, in the order of their ids. Raises UnknownId.

    An ancestor brings its children too: resumed without them, it would start their work again.
    """
    found: dict[str, Head] = {}

    def add(enactment: str, wanted: bool) -> None:
        if enactment in found:
            return
        family = {head.id: replace(head, wanted=wanted) for head in store.heads(enactment)}
        if enactment not in family or (wanted and family[enactment].deleted_ms is not None):
            raise no_enactment(enactment)
        found.update(family | {each: found[each] for each in family if each in found})

    for enactment in sorted(ids):
        add(enactment, wanted=True)
    while ancestors and (missing := _originals(store, found.values()) - found.keys()):
        for enactment in sorted(missing):
            add(enactment, wanted=False)
    return [found[each] for each in sorted(found)]


def _originals(store: ExportSource, heads: Iterable[Head]) -> set[str]:
    """For a fork of a child, also the child's top-level enactment, if that is a fork: its originals count too."""
    direct = {head.fork_of for head in heads if head.fork_of}
    return direct | {top for each in direct if (top := top_level(each)) != each and store.fork_points(top)}


def records(store: ExportSource, ids: Iterable[str], progress: Progress | None) -> Iterator[Record]:
    """A whole export. It raises rather than finish one that could not be imported."""
    heads = _ancestors_first(gather(store, ids, ancestors=True))
    total = sum(head.seq - head.inherited for head in heads)
    tick, nets = ticker(progress, total), set[str]()
    yield Header()
    yield from (head.sealed() for head in heads)
    for head in heads:
        tombstones = UnsealedTombstones()
        for event in checked_events(store, head, head.inherited, tick):
            tombstones.note(event)
            if (net := net_of(event)) and net not in nets:
                nets.add(net)
                yield NetRecord(fingerprint=net, structure=json.dumps(store.structure(net), separators=(",", ":")))
            yield EventRecord.of(head.id, event)
        if tombstones.digests:
            raise Refused(
                f"Value {min(tombstones.digests)} of {head.id!r} was erased during the export, or changed off the "
                "record. Export it again, and if this recurs, audit it."
            )
    yield Trailer(enactments=len(heads), events=total)


def checked_events(store: LogStore, head: Head, after: int, tick: Callable[[], object]) -> Iterator[Event]:
    """Up to the head. Raises DamagedLog where the chain is broken."""
    chain = State(after, next((event.hash for event in store.events(head.id, after - 1, after)), GENESIS))
    try:
        for event in store.events(head.id, after, head.seq):
            chain.check_next(event)
            chain.seq, chain.hash = event.seq, event.hash
            yield event
            tick()
        if chain.seq < head.seq:
            raise BadEvent(chain.seq + 1, "is missing")
    except DamagedLog as error:
        raise DamagedLog(f"Enactment {head.id!r} cannot be exported. {error}") from None


def ticker(progress: Progress | None, total: int, done: int = 0) -> Callable[[], object]:
    """A function to call for each event that is done."""
    numbers = count(done + 1)
    return lambda: progress and progress(next(numbers), total)


def net_of(event: Event) -> str | None:
    """The fingerprint of the net that an event brings in, if it brings one."""
    return json.loads(event.body).get("net") if event.kind in (Kind.CREATED, Kind.CONFIGURED, Kind.MIGRATED) else None


def _ancestors_first(heads: list[Head]) -> list[Head]:
    parents = {head.id: head.fork_of for head in heads}

    def depth(head: Head) -> int:
        above = head.fork_of
        for generations in range(len(heads)):
            if above is None:
                return generations
            above = parents[above]
        raise DamagedLog(f"Enactment {head.id!r} is recorded as its own ancestor. Restore the store from a backup.")

    return sorted(heads, key=depth)
