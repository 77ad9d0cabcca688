"""Streamed text, kept for the pages that ask for it. It exists only in the process that is running the run."""

import asyncio
import itertools
import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from enactor.engine.log.events import Event, Kind
from enactor.engine.log.store import Store
from enactor.engine.runtime.subscriptions import Preview, Subscription
from enactor.nets.agent.steering import SEND
from enactor.session.session import Session

MAX_DRAFTS = 1000

_CLOSING = frozenset({Kind.FIRED, Kind.RELEASED, Kind.PAUSED, Kind.FAILED, Kind.ENDED})
_numbers = itertools.count(1)
_lock = threading.Lock()


@dataclass
class Draft:
    workitem: str
    number: int = field(default_factory=lambda: next(_numbers))
    pieces: list[tuple[str, str]] = field(default_factory=list)
    """Channel and text. Only ever appended to."""


class Drafts(Subscription):
    """The reply that each run's model is writing. It calls no user code, so unlike its base it needs no thread."""

    def __init__(self) -> None:
        super().__init__(lambda notice: None)
        self._drafts: dict[str, Draft] = {}

    @classmethod
    def of(cls, session: Session) -> "Drafts":
        """The session's one instance. From the first call on, it observes every run of the session."""
        with _lock:
            if (drafts := next((each for each in session.observers if isinstance(each, cls)), None)) is None:
                session.observers.append(drafts := cls())
            return drafts

    def get(self, enactment: str) -> Draft | None:
        return self._drafts.get(enactment)

    def publish(self, store: Store, enactment: str, events: Sequence[Event], loop: asyncio.AbstractEventLoop) -> None:
        if enactment in self._drafts and any(map(_ends_a_reply, events)):
            with _lock:
                self._drafts.pop(enactment, None)

    def show(self, preview: Preview, loop: asyncio.AbstractEventLoop) -> None:
        with _lock:
            draft = self._drafts.pop(preview.enactment, None)
            if preview.channel == "reset":
                return
            if draft is None or draft.workitem != preview.workitem:
                draft = Draft(preview.workitem)
            draft.pieces.append((preview.channel, preview.text))
            self._drafts[preview.enactment] = draft
            if len(self._drafts) > MAX_DRAFTS:
                del self._drafts[next(iter(self._drafts))]


def _ends_a_reply(event: Event) -> bool:
    return event.kind in _CLOSING and json.loads(event.body).get("transition") != SEND
