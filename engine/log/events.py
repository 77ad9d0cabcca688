"""Events and their hash chain.

An event has a body and a list of values. The body holds only names, numbers, token ids and references
to values; everything that a user, model or tool said is a value. The hash covers each value through its
digest, so a value can be taken out of the store and the chain still verifies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from hashlib import sha256
from typing import Any

GENESIS = bytes(32)


class Kind(StrEnum):
    CREATED = "created"
    CONFIGURED = "configured"
    FIRED = "fired"
    OFFERED = "offered"
    STARTED = "started"
    SUSPENDED = "suspended"
    HELD = "held"
    DOUBTED = "doubted"
    RELEASED = "released"
    WITHDRAWN = "withdrawn"
    LATE = "late"
    PAUSED = "paused"
    FAILED = "failed"
    RESUMED = "resumed"
    ENDED = "ended"
    NAMED = "named"
    FORKED = "forked"
    EDITED = "edited"
    MIGRATED = "migrated"
    ERASED = "erased"


@dataclass(slots=True)
class Event:
    seq: int
    kind: str
    at_ms: int
    actor: str
    body: str
    """JSON, exactly as hashed."""
    values: Sequence[str]
    """JSON texts. The reference `seq.index` names one."""
    hash: bytes

    def expected_hash(self, previous: bytes) -> bytes:
        # The actor is prefixed by its length and JSON holds no raw newline, so no two events read alike.
        head = f"{self.seq} {self.kind} {self.at_ms} {len(self.actor)} {self.actor}\n{self.body}\n"
        digests = [sha256(text.encode()).digest() for text in self.values]
        return sha256(b"".join([previous, head.encode(), *digests])).digest()


Body = dict[str, Any]


def position(name: str) -> tuple[int, int]:
    """The event and index that a token id or value reference names."""
    seq, _, index = name.partition(".")
    return int(seq), int(index)
