"""Finding the answer to one message, in a run that others send messages to as well."""

import threading
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from enactor.engine.log.events import Body, Kind
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Offer
from enactor.nets.agent.messages import Message
from enactor.nets.agent.steering import QUEUES, Queued


class AnswerTracker:
    """Follows a message through the log: into its queue, into the dialog, and on to the next answer.

    A migration can replace the message's offer or its token. The replacement is found by what the message says.
    """

    def __init__(self, offer: Offer | None = None, after: int = 0, message: Message | None = None) -> None:
        """`offer` is the standing offer that `message` completed, after event `after`. A first prompt has none."""
        self._seq, self._lock, self._message = after, threading.Lock(), message
        self._work = offer and (offer.work, offer.attempt)
        """Until the firing that queues the message is seen, the workitem that it will complete."""
        self._is_withdrawn = False
        """That workitem is gone, so the message will complete another."""
        self._queued: str | None = None
        """While the message is queued, the id of its token."""
        self._answer: str | None = None
        self.is_sent = offer is not None
        """It was sent through the mailbox, and is not the first prompt."""
        self.is_done = False
        """A wait has ended with nothing left to run for this message."""

    def answer_ref(self, log: Log) -> str | None:
        """Where the answer is stored, once there is one. No event is read twice."""
        with self._lock:
            for event in () if self._answer else log.events(self._seq):
                self._seq = event.seq
                if event.kind == Kind.FIRED:
                    self._follow(log, from_json(event.body))
                elif event.kind == Kind.WITHDRAWN and self._work:
                    self._is_withdrawn |= from_json(event.body)["work"] == self._work[0]
                elif event.kind == Kind.MIGRATED and self._queued in (body := from_json(event.body))["took"]:
                    self._queued = self._token_put(log, body) or self._queued
                if self._answer:
                    break
            return self._answer

    def _follow(self, log: Log, body: Body) -> None:
        if self._work:
            is_completed = (body.get("work"), body.get("attempt", 1)) == self._work
            if is_completed or (self._is_withdrawn and body["transition"] in QUEUES and self._token_put(log, body)):
                self._work, self._queued = None, f"{self._seq}.0"
        elif self._queued:
            if self._queued in body["took"]:
                self._queued = None
        else:
            self._answer = next((ref for place, ref in body["put"] if place == "answer"), None)

    def _token_put(self, log: Log, body: Body) -> str | None:
        """The id of the token that holds the message, if the current event puts one in a queue."""
        queues = {f"{kind}_queue" for kind in QUEUES.values()}
        for index, (place, ref) in enumerate(body["put"]):
            if place in queues and self._holds_message(log.values.get(ref)):
                return f"{self._seq}.{index}"
        return None

    def _holds_message(self, queued: Any) -> bool:
        try:
            return Queued.model_validate(queued).message == self._message
        except ValidationError:
            return False
