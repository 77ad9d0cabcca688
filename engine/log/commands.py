"""Commands: the changes that any process can ask of an enactment, by posting them to its mailbox.

Whoever holds the lease applies them. `Journal.apply` records those that need none of the net's code, and
`Outcomes.apply` builds on it to apply them all. One that comes too late to have its effect is recorded as late.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, Literal, get_args

from enactor.engine.log.work import Phase, Work

SIGNAL = "signal"
"""The role of a standing transition with no input arcs that any number of `SendSignal` commands may fire."""


class Verb(StrEnum):
    START = "start"
    COMPLETE = "complete"
    RETRY = "retry"
    FAIL = "fail"
    CANCEL = "cancel"
    NAME = "name"
    DELIVER = "deliver"
    SIGNAL = "signal"


@dataclass(frozen=True)
class BaseCommand:
    """The stored form, which is also what `Run.mail` shows. A type takes the fields that it declares again.

    No type adds a field, so all inherit `==`, `hash` and `repr`, which would be slow to generate for each.
    """

    verb: Verb = field(init=False)
    enactment: str
    by: str
    at_ms: int
    workitem: str | None = field(default=None, init=False)
    work: str = field(default="", init=False)
    attempt: int = field(default=1, init=False)
    transition: str | None = field(default=None, init=False)
    binding: Mapping[str, Any] = field(default_factory=dict, init=False)
    note: Any = field(default=None, init=False)
    """JSON data: a person's words, or a driver's notes."""
    ticket_digest: str | None = field(default=None, init=False)
    """Of the ticket that a start gives, or that its starter has shown."""

    def json(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def settles(self, work: Work) -> bool:
        """Whether this decides what becomes of the work, as the work now stands."""
        return False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CancelEnactment(BaseCommand):
    verb: Literal[Verb.CANCEL] = Verb.CANCEL
    note: Any = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NameSnapshot(BaseCommand):
    """Give the name `note` to the state after event `binding["of"]`."""

    verb: Literal[Verb.NAME] = Verb.NAME
    binding: Mapping[str, Any]
    note: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OfferCommand(BaseCommand):
    """Posting one claims the offer whose id is `workitem`."""

    workitem: str | None
    work: str
    attempt: int
    ticket_digest: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StartWork(OfferCommand):
    """A driver outside the runner's process takes the work up. `binding` has its `safety` and `deadline_ms`."""

    verb: Literal[Verb.START] = Verb.START
    binding: Mapping[str, Any]

    def can_start(self, work: Work) -> bool:
        return work.phase is Phase.OFFERED and work.attempt == self.attempt


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Decision(OfferCommand):
    note: Any = None

    def settles(self, work: Work) -> bool:
        return work.has_offer and work.attempt == self.attempt


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CompleteWork(Decision):
    verb: Literal[Verb.COMPLETE] = Verb.COMPLETE
    transition: str
    binding: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RetryWork(Decision):
    verb: Literal[Verb.RETRY] = Verb.RETRY


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FailWork(Decision):
    verb: Literal[Verb.FAIL] = Verb.FAIL


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DeliverResult(BaseCommand):
    """The result of an attempt that outlived its runner or its time limit. It names no offer."""

    verb: Literal[Verb.DELIVER] = Verb.DELIVER
    work: str
    attempt: int
    transition: str
    binding: Mapping[str, Any]
    note: Any = None

    def settles(self, work: Work) -> bool:
        return work.started_as == self.attempt


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SendSignal(BaseCommand):
    """Fire a transition whose role is `SIGNAL`. It takes no token, so this has no rival and claims no offer."""

    verb: Literal[Verb.SIGNAL] = Verb.SIGNAL
    transition: str
    binding: Mapping[str, Any]


Command = StartWork | CompleteWork | RetryWork | FailWork | CancelEnactment | NameSnapshot | DeliverResult | SendSignal

_TYPES: dict[str, type[Command]] = {kind.verb: kind for kind in get_args(Command)}


def command_from(data: Mapping[str, Any]) -> Command:
    """The inverse of `json`. Raises LookupError or ValueError if the data is not a command's."""
    kind = _TYPES[data["verb"]]
    command = kind(**{each.name: data[each.name] for each in fields(kind) if each.init and each.name != "verb"})
    if command.json() != data:
        raise ValueError(f"a {command.verb} command has fields that it does not take")
    return command


def precedence(command: Command) -> int:
    """A start has been granted, so its work is under way whatever else has come. After that, a cancel is final."""
    return -1 if isinstance(command, StartWork) else 0 if isinstance(command, CancelEnactment) else 2
