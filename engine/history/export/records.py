"""The lines of an export: a header, the enactments, their events, and a trailer. A net precedes its first use.

Whatever is hashed travels as a JSON string, so that no tool which reformats JSON can change it. Every line is
covered by a digest: a net by its fingerprint, an event by the chain, and an enactment by its checksum.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from typing import Annotated, Literal, Self

from pydantic import Field

from enactor.engine.log.commands import Command
from enactor.engine.log.events import Event
from enactor.engine.log.store import Status

FORMAT = "enactor"
VERSION = 1

Natural = Annotated[int, Field(ge=0, lt=2**63)]


@dataclass(kw_only=True)
class Header:
    record: Literal["header"] = "header"
    format: str = FORMAT
    version: int = VERSION


@dataclass(kw_only=True)
class NetRecord:
    record: Literal["net"] = "net"
    fingerprint: str
    structure: str


@dataclass(kw_only=True)
class Head:
    """Where an enactment stood at one instant, with all that its log cannot tell."""

    record: Literal["enactment"] = "enactment"
    id: str
    fork_of: str | None
    fork_seq: Natural | None
    seq: Natural
    status: Status
    """Only the net's code could tell `queued`, `waiting` and `idle` apart, or work out `due_ms`."""
    due_ms: Natural | None
    mail: Sequence[Annotated[Command, Field(discriminator="verb")]]
    deleted_ms: Natural | None
    """Set if it is kept, hidden, for its forks."""
    wanted: bool = True
    """False if it is there only for the sake of a fork."""
    checksum: str = ""

    @property
    def inherited(self) -> int:
        """How many of its events an ancestor holds."""
        return self.fork_seq or 0

    def sealed(self) -> Self:
        text = json.dumps({**asdict(self), "checksum": ""}, sort_keys=True, separators=(",", ":"))
        return replace(self, checksum=sha256(text.encode()).hexdigest())


@dataclass(kw_only=True)
class EventRecord:
    record: Literal["event"] = "event"
    enactment: str
    seq: Natural
    kind: str
    at_ms: Natural
    actor: str
    body: str
    values: list[Annotated[str, Field(pattern=r"^[^\n]+$")]]
    hash: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]

    @classmethod
    def of(cls, enactment: str, event: Event) -> Self:
        return cls(
            enactment=enactment,
            seq=event.seq,
            kind=event.kind,
            at_ms=event.at_ms,
            actor=event.actor,
            body=event.body,
            values=list(event.values),
            hash=event.hash.hex(),
        )

    def event(self) -> Event:
        return Event(self.seq, self.kind, self.at_ms, self.actor, self.body, self.values, bytes.fromhex(self.hash))


@dataclass(kw_only=True)
class Trailer:
    record: Literal["trailer"] = "trailer"
    enactments: int
    events: int


Record = Header | NetRecord | Head | EventRecord | Trailer

_ENCODER = json.JSONEncoder(
    separators=(",", ":"), default=lambda record: record.json() if isinstance(record, Command) else vars(record)
)


def line_of(record: Record) -> str:
    """All ASCII, so that it passes unharmed through a terminal, or a shell that guesses at encodings."""
    return _ENCODER.encode(record) + "\n"
