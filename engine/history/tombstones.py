"""Matching tombstones with `erased` events. A tombstone keeps its event's hash, so the chain does not vouch for it."""

from hashlib import sha256

from pydantic_core import from_json

from enactor.engine.errors import StoreError
from enactor.engine.log.events import Event, Kind, is_tombstone, position
from enactor.engine.log.state import MALFORMED
from enactor.engine.log.store import LogStore


class ErasureRecords:
    """What `erased` events vouch for. They come after their tombstones, maybe past the point of a fork."""

    def __init__(self, store: LogStore) -> None:
        self._store = store
        self._vouched: dict[tuple[str, str, str], int] = {}
        self._read_to: dict[str, int] = {}

    def cover(self, holder: str, ref: str, stored: str) -> int | None:
        """The event of the holder's that vouches for a tombstone, if one does."""
        claim = holder, ref, tombstone_digest(stored)
        if claim not in self._vouched:  # It may have been erased a moment ago.
            self._read_on(holder, position(ref)[0])
        return self._vouched.get(claim)

    def _read_on(self, holder: str, start: int) -> None:
        previous = None
        try:
            for event in self._store.events(holder, self._read_to.get(holder, start) - 1):
                if event.kind == Kind.ERASED and previous and event.hash == event.expected_hash(previous):
                    digests = from_json(event.body)["values"]
                    self._vouched |= {(holder, ref, digest): event.seq for ref, digest in digests.items()}
                previous, self._read_to[holder] = event.hash, event.seq
        except (*MALFORMED, StoreError):
            return  # What cannot be read vouches for nothing.


class UnsealedTombstones:
    """The tombstones in a log so far whose `erased` event is not: it comes later, or past the point of a fork."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        """Of each, by its reference."""
        self._sum = sha256()

    def note(self, event: Event) -> None:
        for index, text in enumerate(event.values):
            if is_tombstone(text):
                ref, digest = f"{event.seq}.{index}", tombstone_digest(text)
                self.digests[ref] = digest
                self._sum.update(f"{ref}={digest};".encode())
        if event.kind == Kind.ERASED:
            sealed = from_json(event.body)["values"]
            self.digests = {ref: digest for ref, digest in self.digests.items() if sealed.get(ref) != digest}
            self._sum = sha256("".join(f"{ref}={digest};" for ref, digest in self.digests.items()).encode())

    def head(self, chain: bytes) -> bytes:
        """A hash that vouches for the chain and for these too."""
        return sha256(chain + self._sum.digest()).digest() if self.digests else chain


def tombstone_digest(stored: str) -> str:
    return sha256(stored.encode()).hexdigest()
