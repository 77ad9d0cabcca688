"""What the engine asks of a store.

The log is the truth. Summaries, offers and snapshots are projections of it, written in the same
transaction. Every method is blocking, safe from any thread, waits out locks and outages, and raises StoreError.
A write that returns was made exactly once, even if the connection broke in the middle of it.
"""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, StrEnum, auto
from typing import NamedTuple, Protocol

from enactor.engine.clock import moment
from enactor.engine.errors import StoreError
from enactor.engine.log.commands import Command
from enactor.engine.log.effects import Effects
from enactor.engine.log.events import Event
from enactor.engine.log.limits import SharedLimits
from enactor.engine.log.previews import Activity, Piece
from enactor.engine.net.structure import Json, Structure

LEASE_SECONDS = 20.0
DEFER_SECONDS = 30
"""How long all workers leave an enactment that one of them could not run."""
SCHEDULE_NET = "enactor.schedule"
"""The name of every schedule's net. Schedules are listed only by this name, so no filter of runs picks one up."""
SCHEDULE_PREFIX = "schedule:"
"""Before a schedule's id, this makes the id of its own log."""
RERUN_NET = "enactor.rerun"
"""The name of every rerun's net. Like schedules, reruns are listed only by this name."""
RERUN_OF = "rerun_of"
"""A rerun's only label, which holds the id of its original."""


class StoreClosed(StoreError):
    """Unlike other trouble with a store, this will not pass."""


class Status(StrEnum):
    QUEUED = "queued"
    """It could go on, but no process is running it."""
    RUNNING = "running"
    WAITING = "waiting"
    """For a person or a timer."""
    PAUSED = "paused"
    """At a limit."""
    IDLE = "idle"
    """Only standing offers are open, as between the turns of a conversation."""
    FINISHED = "finished"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self in (Status.FINISHED, Status.CANCELLED)


@dataclass(frozen=True)
class Summary:
    id: str
    net: str
    fingerprint: str
    status: Status
    seq: int
    created_ms: int
    updated_ms: int
    due_ms: int | None
    labels: Mapping[str, str]
    fork_of: str | None = None
    fork_seq: int | None = None

    @property
    def created(self) -> datetime:
        return moment(self.created_ms)

    @property
    def updated(self) -> datetime:
        return moment(self.updated_ms)

    @property
    def due(self) -> datetime | None:
        """When its next timer runs out."""
        return None if self.due_ms is None else moment(self.due_ms)


class Segment(NamedTuple):
    """The events of a log that one enactment holds: the log's own, or an ancestor's."""

    enactment: str
    first: int
    last: int | None


class Lease(NamedTuple):
    """The right to write. Each new owner raises the epoch, which fences off the one before."""

    enactment: str
    owner: str
    epoch: int
    handle: int
    """The store's own key for the enactment."""


@dataclass(frozen=True)
class Offer:
    """A choice, or a piece of work in doubt, that anyone may decide. Once it is started, only its starter may."""

    id: str
    enactment: str
    work: str
    attempt: int
    kind: str
    """The role, or `in_doubt`."""
    standing: bool
    deadline_ms: int | None
    took: Sequence[str]
    needs: Sequence[str]
    """The tokens that it takes or reads."""
    options: Mapping[str, Mapping[str, str | list[str]]]
    """For each transition, references to the values of its variables."""
    reason: str | None
    since_ms: int
    started_as: int | None = None
    """For work in doubt, the attempt whose late result would still settle it."""
    ticket_digest: str | None = None
    """Set once it is started from outside."""
    claimed_by: str | None = field(default=None, compare=False)
    fingerprint: str = field(default="", compare=False)
    """Of the net that its enactment was on, when a store listed it."""
    notice_failure: str | None = field(default=None, compare=False)
    """How the `on_waiting` function had last failed for it by then, unless it had succeeded since."""


IN_DOUBT = "in_doubt"


class Mail(NamedTuple):
    commands: Sequence[Command]
    count: int  # type: ignore[assignment]
    """How many times the enactment has been sent anything, these commands included."""


@dataclass
class NewEnactment:
    """What the first batch of an enactment brings."""

    id: str
    owner: str
    lease_seconds: float
    net: str
    labels: Mapping[str, str]
    fork_of: str | None = None
    fork_seq: int | None = None
    fingerprint: str | None = None
    """Of a fork's net, which is stored already."""


@dataclass
class Batch:
    """Everything that one step changed. It is written whole or not at all."""

    lease: Lease | NewEnactment
    events: Sequence[Event]
    status: Status
    due_ms: int | None = None
    structure: Structure | None = None
    opened: Sequence[Offer] = ()
    """New offers, and new versions of open ones."""
    closed: Sequence[str] = ()
    cancels: Sequence[Command] = ()
    """For the children that are no longer waited for. Posted with the batch, so that no crash leaves an orphan."""
    snapshot: tuple[int, str, bytes] | None = None
    mail_count: int = 0
    """The mail up to here has been applied."""
    applied_mail: bool = False
    release: bool = False


class CommitStatus(Enum):
    WRITTEN = auto()
    MORE_MAIL = auto()
    """Written, but mail has come meanwhile, so the lease was kept."""
    CONFLICT = auto()
    """Not written: it would undo a decision that has been promised to someone. Read the mail, and redo it."""
    FENCED = auto()
    """Not written: the lease has passed to another owner, or the parent of a new child has ended."""
    EXISTS = auto()
    """Not written: the id is taken."""


class ClaimQuery(NamedTuple):
    """What a worker is ready to take on."""

    owner: str
    lease_seconds: float
    nets: Sequence[str]
    """An enactment of another net is claimed only once, when no other worker has, to note what code it needs."""
    programs: Sequence[str]
    """The keys of its code. An enactment that is known to need any other is left alone."""
    ready_by_ms: int
    """An enactment whose timer runs out later than this is left alone."""
    most: int
    running: Sequence[str] = ()
    """What it is at work on, and must not be given again even if the lease has run out."""
    dead: Sequence[str] = ()
    """Owners whose leases need not be waited out."""
    takes_over: bool = True
    """Whether it takes what any other owner's lease has run out on."""


class Claim(NamedTuple):
    lease: Lease
    crashes: int
    """How many owners in a row have gone without releasing it. See `control.quarantine`."""


class SkipReason(NamedTuple):
    """Why the last worker that claimed an enactment did not run it. One of the two is set."""

    program: str | None = None
    """The key of the code that it needs, which that worker lacked."""
    cause: str | None = None
    """The error for which it was deferred."""


class Receipt(NamedTuple):
    verdict: CommitStatus
    lease: Lease | NewEnactment


class LogStore(Protocol):
    """The logs themselves."""

    def commit(self, batches: Sequence[Batch], /, *, wait: bool = True) -> list[Receipt]:
        """Write batches in one durable transaction. Unless told to `wait`, raise StoreBusy at a lock or a network."""

    def events(self, enactment: str, after: int = 0, until: int | None = None) -> Iterator[Event]:
        """In order, a page at a time, holding no lock between pages."""

    def bodies(self, enactment: str, after: int, kinds: Sequence[str]) -> Sequence[tuple[int, str, str]]:
        """The seq, kind and body of its later events of these kinds, in order. Much quicker than `events`."""

    def effects(self, enactment: str, after: int) -> Effects:
        """Those that its later events start. Of most of those events it reads only an index."""

    def lineage(self, enactment: str) -> list[Segment]:
        """Where a log's events are, oldest first. `events` and `values` read through a fork to its ancestors."""

    def fork_points(self, enactment: str) -> list[tuple[str, int]]:
        """A fork's originals, deleted or not, oldest first, each with the last event that the fork shares with it."""

    def values(self, enactment: str, first: int, last: int) -> Mapping[int, Sequence[str]]: ...

    def values_at(self, events: Collection[tuple[str, int]]) -> Mapping[tuple[str, int], Sequence[str]]:
        """The values of a few events, each named by enactment and seq. Those that a fork inherits are left out."""

    def snapshot(self, enactment: str, until: int | None = None) -> tuple[str, bytes] | None:
        """The latest, or the latest that is no later than an event. A fork falls back on its ancestors'."""

    def structure(self, fingerprint: str) -> Json: ...


class Catalog(Protocol):
    """Finding enactments and offers."""

    def summary(self, enactment: str) -> Summary | None: ...

    def summaries(
        self,
        *,
        status: Status | None = None,
        labels: Mapping[str, str] | None = None,
        under: str | None = None,
        net: str | None = None,
        search: str = "",
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Summary]:
        """Newest first, going on `after` the one with that id. `under` keeps only that enactment's descendants.

        Schedules and reruns are left out unless `net` is theirs.
        `search` is a part of the id, the net's or agent's name, or a label as NAME=VALUE, in any case.
        The one whose id is just that comes first.
        """

    def forks(self, enactment: str) -> list[Summary]:
        """Its own forks, in the order of the events that they were forked at."""

    def find_enactment(self, id: str, /) -> str:
        """The id itself, if it is there and not deleted. Raises UnknownId."""

    def last_id(self, prefix: str, chars: int) -> str | None:
        """The greatest id of this length that has a digit after this prefix."""

    def find_offer(self, prefix: str) -> Offer:
        """Raises UnknownId, or Stale, saying who decided, if it is no longer open."""

    def started(self, workitem: str) -> Offer | None:
        """The offer with just this id if it was started from outside, whatever has become of it since."""

    def offers(
        self,
        enactment: str | None = None,
        *,
        standing: bool = False,
        kind: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Offer]:
        """The open ones, oldest first: of one enactment and its descendants, or of all. `after` may have closed."""


class Leases(Protocol):
    """Who may write to each log."""

    def claim(self, enactment: str, owner: str, lease_seconds: float) -> Lease:
        """Take the lease if it is free, has run out, or its owner is known to be dead. Raises Owned."""

    def renew(self, leases: Sequence[Lease], lease_seconds: float) -> None: ...

    def release(self, lease: Lease) -> None: ...


class WorkQueue(Protocol):
    """Handing enactments to workers."""

    def claim_ready(self, query: ClaimQuery, /) -> list[Claim]:
        """Lease top-level enactments that could go on, within the limits: by priority, then by turns, then by age.

        One that has crashed is given alone.
        """

    def sort_queue(self) -> bool:
        """Do some of the sorting of newly ready enactments that the next claim would do. Says whether more is left."""

    def hand_back(self, lease: Lease, skip_reason: SkipReason) -> None:
        """Release a lease. The enactment is left to workers that have the program, or else for DEFER_SECONDS."""

    def skip_reasons(self, enactments: Collection[str]) -> Mapping[str, SkipReason]:
        """For those of them that were handed back."""

    def dead_owners(self) -> list[str]:
        """Those that hold leases, and were processes on this host."""

    def ended_with_mail(self) -> list[str]:
        """The enactments that have ended, and still have mail."""


class Mailbox(Protocol):
    """Commands that are final, and not yet applied."""

    def post(self, command: Command) -> None:
        """Claim the command's offer and keep the command, atomically. Raises Stale, writing nothing.

        A cancel goes to the enactment's descendants too. Its ancestors are woken.
        """

    def mail(self, enactment: str) -> Mail: ...

    def mail_counts(self, owner: str) -> Mapping[str, int]:
        """For each enactment that this owner holds."""

    def watch(self, wakeup: threading.Event, /) -> float:
        """Set `wakeup` when mail is posted or an enactment is left for someone to run. Held weakly. Never waits.

        Not every store is notified of other processes' writes, so this gives the seconds after which to poll anyway.
        """


class PreviewStore(Protocol):
    """Work in progress, for other processes to show. A crash may lose it."""

    def write_previews(
        self, added: Sequence[tuple[Lease, Piece]], removed: Sequence[tuple[Lease, str]], *, sweep: bool
    ) -> None:
        """Add pieces, and remove those of some workitems. With `sweep`, also remove all whose lease is over."""

    def activity(self, after: Mapping[str, int], /) -> Mapping[str, Activity]:
        """In one query: for each of these enactments that exists, its pieces after the given number."""


class Store(LogStore, PreviewStore, Catalog, Leases, WorkQueue, SharedLimits, Mailbox, Protocol):
    def now_ms(self) -> int:
        """By the clock that all its users share, which any time that is to be waited for must go by. Never waits."""
