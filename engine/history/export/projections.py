"""Working out an enactment's projections from its log, for a store that did not see the log being written."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic_core import from_json

from enactor.engine.log.commands import CancelEnactment, Command, DeliverResult, StartWork
from enactor.engine.log.events import Body, Event, Kind
from enactor.engine.log.journal import ENGINE, Journal
from enactor.engine.log.state import State
from enactor.engine.log.store import Offer, Status

_SWEEPING = (Kind.FORKED, Kind.MIGRATED, Kind.ENDED)
"""These can open or close offers that they do not name."""

_DECIDING = (Kind.FIRED, Kind.HELD, Kind.RELEASED)


class Settled(NamedTuple):
    """How an offer came to be closed, or claimed."""

    at_ms: int
    by: str | None


class Rebuild:
    """A fold that keeps what a store projects. It has a journal list the offers, as the log's writer did."""

    def __init__(self, enactment: str, state: State, first: Event) -> None:
        """`state` is what the enactment inherits, and `first` its own first event. Raises DamagedLog."""
        state.replay(first)
        self.state, self.first_body = state, from_json(first.body)
        self.created_ms = self.updated_ms = first.at_ms
        self.offers: dict[str, Offer] = {}
        """The open ones, oldest first."""
        self.snapshot: tuple[int, str, bytes] | None = None
        self._starts: dict[str, Settled] = {}
        """By workitem: a start's claim on its offer outlasts the mail that made it."""
        self._journal = Journal(enactment, state, first.at_ms, state.seq)
        self._project(first, self.first_body)

    def replay(self, event: Event) -> list[tuple[Offer, Settled]]:
        """Apply the next event, and give the offers that it closes. Raises DamagedLog."""
        self.state.replay(event)
        return self._project(event, from_json(event.body))

    def status(self, recorded: Status, mail: Sequence[Command]) -> Status:
        """What the log and the mail imply, with nobody running it. `recorded` settles what they leave open."""
        if not self.state.ended and any(isinstance(command, CancelEnactment) for command in mail):
            return Status.CANCELLED
        if self.state.stop:
            return Status(self.state.stop.status)
        return recorded if recorded in (Status.WAITING, Status.IDLE) else Status.QUEUED

    def claims(self, mail: Sequence[Command]) -> Iterator[tuple[Offer, Settled | None]]:
        """Each open offer, and the claim that the mail has on it."""
        for offer in self.offers.values():
            claims = (self._starts.get(offer.id), *(_claim(command, offer) for command in mail))
            yield with_ticket(offer, mail), next(filter(None, claims), None)

    def _project(self, event: Event, body: Body) -> list[tuple[Offer, Settled]]:
        journal = self._journal
        journal.now_ms = self.updated_ms = event.at_ms
        keys = [body["work"]] if "work" in body and event.kind != Kind.LATE else []
        if event.kind in _SWEEPING:
            keys = [*(offer.work for offer in self.offers.values()), *self.state.work]
        opened, closed = journal.changed_offers(dict.fromkeys(keys))
        self.snapshot = journal.due_snapshot() or self.snapshot
        for offer in opened:
            self.offers[offer.id] = replace(offer, since_ms=self.offers.get(offer.id, offer).since_ms)
        by = event.actor if event.kind in _DECIDING and event.actor != ENGINE else None
        settled = Settled(body.get("decided_ms", event.at_ms), by)
        if "ticket_digest" in body:
            self._starts |= {offer.id: settled._replace(by=event.actor) for offer in opened}
        return [(self.offers.pop(each), self._starts.pop(each, settled)) for each in closed]


def with_ticket(offer: Offer, mail: Iterable[Command]) -> Offer:
    """The offer as a store has it while its start may still be in the mail."""
    digests = (each.ticket_digest for each in mail if isinstance(each, StartWork) and each.workitem == offer.id)
    return replace(offer, ticket_digest=next(digests, offer.ticket_digest))


def _claim(command: Command, offer: Offer) -> Settled | None:
    if isinstance(command, CancelEnactment):
        return Settled(command.at_ms, None)
    if isinstance(command, DeliverResult) and (command.work, command.attempt) == (offer.work, offer.started_as):
        return Settled(command.at_ms, f"its own late result, from {command.by}")
    return Settled(command.at_ms, command.by) if command.workitem == offer.id else None
