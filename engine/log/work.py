"""The workitem lifecycle, as the log records it.

    enabled    nothing is recorded until something happens to it, or it was released for another attempt
    offered    no driver here takes it, so it is in the inbox
    started    a driver is running it, and its tokens are reserved
    suspended  it waits for a child enactment
    held       its result is recorded, but cannot fire yet
    in doubt   it may have had its effect, and only a decision says what follows

A workitem's id is a hash of its enactment's origin, its tokens and its attempt. Every move that puts it before
someone anew counts an attempt, so no id comes back, and a decision meant for one cannot reach the next.
"""

import re
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from hashlib import sha256
from typing import Any, NamedTuple

from enactor.engine.log.events import Kind


class Safety(StrEnum):
    """What happens if work runs twice."""

    READ_ONLY = "read_only"
    IDEMPOTENT = "idempotent"
    """Harmless, given the same key."""
    UNSAFE = "unsafe"

    @classmethod
    def of(cls, *, read_only: bool, idempotent: bool) -> "Safety":
        return cls.READ_ONLY if read_only else cls.IDEMPOTENT if idempotent else cls.UNSAFE


class Phase(StrEnum):
    ENABLED = "enabled"
    OFFERED = "offered"
    STARTED = "started"
    SUSPENDED = "suspended"
    HELD = "held"
    IN_DOUBT = "in_doubt"


class Move(NamedTuple):
    sources: frozenset[Phase]
    target: Phase
    new_attempt: bool = False


_ANY = frozenset(Phase)
_OPEN = frozenset({Phase.ENABLED, Phase.OFFERED})
_LISTED = frozenset({Phase.OFFERED, Phase.IN_DOUBT})
_EFFECTIVE = frozenset({Safety.UNSAFE, Safety.IDEMPOTENT})

MOVES: dict[str, Move] = {
    Kind.OFFERED: Move(_OPEN, Phase.OFFERED),
    Kind.STARTED: Move(_OPEN, Phase.STARTED),
    Kind.SUSPENDED: Move(frozenset({Phase.STARTED}), Phase.SUSPENDED),
    Kind.HELD: Move(_ANY - {Phase.HELD}, Phase.HELD),
    Kind.DOUBTED: Move(_ANY - _OPEN, Phase.IN_DOUBT, new_attempt=True),
    Kind.RELEASED: Move(_ANY, Phase.ENABLED, new_attempt=True),
    Kind.WITHDRAWN: Move(_ANY - {Phase.ENABLED}, Phase.ENABLED, new_attempt=True),
    Kind.FIRED: Move(_ANY, Phase.ENABLED, new_attempt=True),
}

Options = dict[str, dict[str, str | list[str]]]
"""For each transition of a choice, the token id or ids bound to each variable."""


@dataclass(slots=True)
class Work:
    """What the log knows of one choice."""

    phase: Phase = Phase.ENABLED
    attempt: int = 1
    round: int = 0
    """How often it has fired. Only a choice that takes no token can fire twice."""
    failures: int = 0
    not_before_ms: int = 0
    outage_since_ms: int | None = None
    role: str = ""
    took: list[str] = field(default_factory=list)
    options: Options = field(default_factory=dict)
    standing: bool = False
    deadline_ms: int | None = None
    safety: Safety | None = None
    """As declared when it was started."""
    started_as: int | None = None
    """The attempt whose result is still wanted."""
    ticket_digest: str | None = None
    """Set while a driver outside the runner's process runs it, which it may do until `deadline_ms`."""
    child: str | None = None
    reason: str | None = None
    result: dict[str, Any] | None = None
    cleared: bool = False
    """A decision in this very enactment has said to run it again."""
    repeats: tuple[str, int, str] | None = None
    """In a fork: the enactment, event and key at which an original started the same work."""
    failed: bool = False
    """Its last attempt failed the enactment, which has been resumed since."""

    @property
    def is_open(self) -> bool:
        """Whether anyone could yet take it up."""
        return self.phase in _OPEN

    @property
    def reserves(self) -> bool:
        # A held result's effect was had for these tokens, so nothing else may take them.
        return self.phase not in _OPEN and (self.phase is not Phase.HELD or self.has_effect)

    @property
    def has_effect(self) -> bool:
        return self.safety in _EFFECTIVE

    @property
    def listed(self) -> bool:
        return self.phase in _LISTED

    @property
    def is_running_here(self) -> bool:
        """Whether it was started by the enactment's runner, and so stops when that does."""
        return self.phase is Phase.STARTED and self.ticket_digest is None

    @property
    def has_offer(self) -> bool:
        """Whether mail can settle it: anyone's, or its starter's."""
        return self.listed or self.ticket_digest is not None

    @property
    def token_ids(self) -> set[str]:
        bound = [ids for variables in self.options.values() for ids in variables.values()]
        return {each for ids in bound for each in ([ids] if isinstance(ids, str) else ids)}

    def changes(self) -> dict[str, Any]:
        """The fields that differ from their defaults. A snapshot holds only these, so the format fixes the defaults."""
        return {name: value for name, default in _DEFAULTS.items() if (value := getattr(self, name)) != default}


_DEFAULTS = asdict(Work())


def workitem_id(origin: bytes, key: str, attempt: int) -> str:
    return sha256(origin + f"{key}\n{attempt}".encode()).hexdigest()[:16]


def is_workitem_id(text: str) -> bool:
    """Whether it has the form of a whole one."""
    return re.fullmatch("[0-9a-f]{16}", text) is not None


def idempotency_key(origin: bytes, key: str, work_round: int) -> str:
    """The same for every attempt at one piece of work, even if it reads other tokens, and different for any other."""
    taken, _, rest = key.partition("|")
    subject = f"{taken}|{_READS.sub('', rest)}" if taken else key
    return sha256(origin + f"{subject}\nround {work_round}".encode()).hexdigest()[:32]


_READS = re.compile(r"(\|\d+\.\d+)+$")
