"""Finding the answer to one message, in a run that others send messages to as well."""

import threading

from pydantic_core import from_json

from enactor.engine.log.events import Body, Kind
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Offer


class Question:
    """Follows a message through the log: into its queue, into the dialog, and on to the next answer."""

    def __init__(self, offer: Offer | None = None, after: int = 0) -> None:
        """The standing offer that the message completed, after that event. The first prompt has none."""
        self._seq, self._lock = after, threading.Lock()
        self._work = offer and (offer.work, offer.attempt)
        self._queued: str | None = None
        self._answer: str | None = None
        self.is_lost = False
        """A migration has renamed the tokens that it was followed by."""
        self.is_sent = offer is not None
        """It came by mail, and is not the first prompt."""
        self.is_done = False
        """A wait has ended with nothing more to do for it."""

    def answer_ref(self, log: Log) -> str | None:
        """Where the answer is stored, once there is one. No event is read twice."""
        with self._lock:
            for event in () if self._answer or self.is_lost else log.events(self._seq):
                self._seq = event.seq
                if event.kind == Kind.MIGRATED and (self._work or self._queued):
                    self.is_lost = True
                elif event.kind == Kind.FIRED:
                    self._follow(event.seq, from_json(event.body))
                if self._answer or self.is_lost:
                    break
            return self._answer

    def _follow(self, seq: int, body: Body) -> None:
        if self._work:
            if (body.get("work"), body.get("attempt", 1)) == self._work:
                self._work, self._queued = None, f"{seq}.0"
        elif self._queued:
            if self._queued in body["took"]:
                self._queued = None
        else:
            self._answer = next((ref for place, ref in body["put"] if place == "answer"), None)
