"""Choosing events from a log, as it is or as it grows. They are streamed, so memory stays bounded."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime

from pydantic_core import from_json

from enactor.engine.clock import moment
from enactor.engine.errors import BadInput
from enactor.engine.log.events import Event, Kind
from enactor.engine.log.reading import Entry, Log
from enactor.engine.log.store import LEASE_SECONDS, Store
from enactor.engine.progress import Progress

POLL_SECONDS = 0.05

Names = str | Collection[str] | None
"""One name, or any of several. None stands for all."""


def _listed(names: Names) -> Collection[str]:
    return (names,) if isinstance(names, str) else names or ()


@dataclass(frozen=True)
class Selection:
    """An event must meet every condition. `since` is inclusive and `before` is not; without a zone, they are local."""

    transition: Names = None
    actor: Names = None
    kind: Names = None
    since: datetime | None = None
    before: datetime | None = None

    def __post_init__(self) -> None:
        if unknown := [kind for kind in _listed(self.kind) if kind not in list(Kind)]:
            raise BadInput(f"There is no kind of event {unknown[0]!r}. Choose from {', '.join(Kind)}.")
        if not all(isinstance(each, datetime | None) for each in (self.since, self.before)):
            raise BadInput("`since` and `before` are datetimes.")
        if self.since and self.before and self.since.timestamp() > self.before.timestamp():
            raise BadInput(f"Nothing can be both since {self.since} and before {self.before}.")

    def admits(self, event: Event) -> bool:
        return (
            (not self.kind or event.kind in _listed(self.kind))
            and (not self.actor or event.actor in _listed(self.actor))
            and (not self.since or moment(event.at_ms).timestamp() >= self.since.timestamp())
            and (not self.before or moment(event.at_ms).timestamp() < self.before.timestamp())
            and (not self.transition or not _transitions(event).isdisjoint(_listed(self.transition)))
        )


def select(
    log: Log, selection: Selection, after: int = 0, until: int | None = None, progress: Progress | None = None
) -> Iterator[Entry]:
    """The selected events after `after`, up to `until` or to the end of the log as it is now."""
    summary = log.store.summary(log.enactment) if progress else None
    for event in log.events(after, until):
        if progress:
            progress(event.seq, max(event.seq, summary.seq if summary else 0))
        if selection.admits(event):
            yield log.entry(event)


def follow(
    store: Store,
    enactment: str,
    after: int = 0,
    selection: Selection = Selection(),
    progress: Progress | None = None,
    sleep: Callable[[float], object] = time.sleep,
) -> Iterator[Entry]:
    """`select`, and then each event that any process commits, until the enactment has ended or is deleted.

    Each time that it has caught up it calls `sleep`, which may return early, or raise to stop it.
    """
    give_up_at = math.inf
    while summary := store.summary(enactment):
        if summary.seq > after:
            # A new Log each time, since one keeps the values that it has read, and those may be erased meanwhile.
            yield from select(Log(store, enactment), selection, after, summary.seq, progress)
            after = summary.seq
        if summary.status.ended:
            give_up_at = min(give_up_at, time.monotonic() + LEASE_SECONDS)  # A dead runner never applies its mail.
            if after >= last_seq(store, enactment) or time.monotonic() > give_up_at:
                return
        sleep(POLL_SECONDS)


def last_seq(store: Store, enactment: str) -> float:
    """The number of the event that a follower can stop at: infinite while more may come, and 0 if it is deleted.

    The status is `cancelled` as soon as that command is in the mailbox, which is before the log says so.
    """
    summary = store.summary(enactment)
    if summary and (not summary.status.ended or store.mail(enactment).commands):
        return math.inf
    summary = store.summary(enactment)  # Again, since the mail may have been applied after the first read.
    return summary.seq if summary else 0


def _transitions(event: Event) -> set[str]:
    """The one that fired or has a result, or else all those of the choice."""
    body = from_json(event.body)
    name = body.get("result", body).get("transition")
    return {name} if name else set(body.get("options", ()))
