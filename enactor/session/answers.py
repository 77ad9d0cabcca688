"""Finding the answer to one message, in a run that others send messages to as well."""

import threading

from pydantic_core import from_json

from enactor.engine.log.events import Body, Kind
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Offer


class AnswerTracker:
    """Follows a message through the log: into its queue, into the dialog, and on to the next answer."""

    def __init__(self, offer: Offer | None = None, after: int = 0) -> None:
        """`offer` is the standing offer that the message completed, after event `after`. A first prompt has none."""
        self._seq, self._lock = after, threading.Lock()
        self._work = offer and (offer.work, offer.attempt)
        """Until the firing that queues the message is seen, the workitem that it will complete."""
        self._queued: str | None = None
        """While the message is queued, the id of its token."""
        self._answer: str | None = None
        self.is_lost = False
        """A migration has replaced the tokens, so the message can no longer be followed."""
        self.is_sent = offer is not None
        """It was sent through the mailbox, and is not the first prompt."""
        self.is_done = False
        """A wait has ended with nothing left to run for this message."""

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
