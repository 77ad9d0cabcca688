"""Events and their hash chain.

An event has a body and a list of values. The body holds only names, numbers, token ids and references
to values; everything that a user, model or tool said is a value. The hash covers each value through its
digest, so a value can be taken out of the store and the chain still verifies. It leaves a tombstone:

    {"@":null,"erased":"<the digest of what was here>","as":<what is read instead>}

The chain vouches for the digest only. What is read instead is vouched for by an `erased` event.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from hashlib import sha256
from typing import Any

GENESIS = bytes(32)

POSITION = r"[0-9]{1,18}\.[0-9]{1,18}"
"""The pattern of a token's id, and of a value's reference."""

# No value can pass for one: packing gives a user's "@" key a second "@".
_ERASED = '{"@":null,"erased":'
_TOMBSTONE = re.compile(re.escape(_ERASED) + r'"([0-9a-f]{64})","as":(.+)\}')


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
        return sha256(b"".join([previous, head.encode(), *map(_digest, self.values)])).digest()


Body = dict[str, Any]


def position(name: str) -> tuple[int, int]:
    """The event and index that a token id or value reference names."""
    seq, _, index = name.partition(".")
    return int(seq), int(index)


def tombstone(stored: str, instead: str) -> str:
    """The text to keep in place of a stored one, which may be a tombstone itself."""
    return f'{_ERASED}"{_digest(stored).hex()}","as":{instead}}}'


def is_tombstone(stored: str) -> bool:
    return _TOMBSTONE.fullmatch(stored) is not None


def legible(stored: str) -> str:
    """The JSON that a stored text is read as."""
    return found[2] if stored.startswith(_ERASED) and (found := _TOMBSTONE.fullmatch(stored)) else stored


def _digest(stored: str) -> bytes:
    found = stored.startswith(_ERASED) and _TOMBSTONE.fullmatch(stored)
    return bytes.fromhex(found[1]) if found else sha256(stored.encode()).digest()
