"""Streamed text, kept for the pages that ask for it. It exists only in the process that owns a run."""

import itertools
import threading
from dataclasses import dataclass, field

from enactor.engine.log.events import Kind
from enactor.engine.runtime.subscriptions import Notice, Preview, Subscription

MAX_DRAFTS = 1000

_CLOSING = (Kind.FIRED, Kind.RELEASED, Kind.PAUSED, Kind.FAILED, Kind.ENDED)
_numbers = itertools.count(1)


@dataclass
class Draft:
    workitem: str
    number: int = field(default_factory=lambda: next(_numbers))
    pieces: list[tuple[str, str]] = field(default_factory=list)
    """Channel and text. Only ever appended to."""


class Previews:
    def __init__(self) -> None:
        self._drafts: dict[str, Draft] = {}
        self._lock = threading.Lock()
        self.subscription = Subscription(self._hear, [Preview.kind, *_CLOSING])

    def draft(self, enactment: str) -> Draft | None:
        return self._drafts.get(enactment)

    def _hear(self, notice: Notice) -> None:
        with self._lock:
            draft = self._drafts.get(notice.enactment)
            if not isinstance(notice, Preview):
                if notice.transition != "append_follow_up":  # It alone leaves the model's reply in flight.
                    self._drafts.pop(notice.enactment, None)
            elif notice.channel == "reset":
                self._drafts.pop(notice.enactment, None)
            elif draft and draft.workitem == notice.workitem:
                draft.pieces.append((notice.channel, notice.text))
            else:
                self._drafts[notice.enactment] = Draft(notice.workitem, pieces=[(notice.channel, notice.text)])
                if len(self._drafts) > MAX_DRAFTS:
                    del self._drafts[next(iter(self._drafts))]
