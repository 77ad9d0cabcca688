"""Choosing events from a log, as it is or as it grows. They are streamed, so memory stays bounded."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime

from pydantic_core import from_json

from enactor.engine.clock import moment
from enactor.engine.errors import BadInput
from enactor.engine.log.events import Event, Kind
from enactor.engine.log.reading import Entry, Log
from enactor.engine.progress import Progress

POLL_SECONDS = 0.05

Names = str | Collection[str] | None
"""One name, or any of several. None stands for all."""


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
    log: Log, selection: Selection, after: int = 0, *, follow: bool = False, progress: Progress | None = None
) -> Iterator[Entry]:
    """The events after `after`. To `follow` is to wait for more, until the enactment ends or is deleted."""
    while True:
        # Read first, so that if it has ended, the events read next include the end.
        summary = log.store.summary(log.enactment)
        for event in log.events(after):
            after = event.seq
            if progress:
                progress(event.seq, max(event.seq, summary.seq if summary else 0))
            if selection.admits(event):
                yield log.entry(event)
        if not follow or summary is None or summary.status.ended:
            return
        time.sleep(POLL_SECONDS)


def _transitions(event: Event) -> set[str]:
    """The one that fired or has a result, or else all those of the choice."""
    body = from_json(event.body)
    name = body.get("result", body).get("transition")
    return {name} if name else set(body.get("options", ()))


def _listed(names: Names) -> Collection[str]:
    return (names,) if isinstance(names, str) else names or ()
