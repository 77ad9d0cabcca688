"""Whether what `list` and `inbox` show of an enactment follows from its log."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from enactor.engine.history.audit.admin import Projection
from enactor.engine.history.export.projections import with_ticket
from enactor.engine.log.commands import Verb
from enactor.engine.log.journal import offer_of
from enactor.engine.log.state import State
from enactor.engine.log.store import Offer, Status

_GOING = (Status.QUEUED, Status.RUNNING, Status.WAITING, Status.IDLE)


def projection_faults(enactment: str, stored: Projection, state: State, facts: Mapping[str, Any]) -> Iterator[str]:
    """`facts` are the other columns of the summary, and the labels, as the log has them."""
    expected = {**facts, "seq": state.seq, "fingerprint": state.fingerprint}
    for name, found in {**stored.row, "labels": stored.labels}.items():
        if name in expected and found != expected[name]:
            yield f"its summary gives {name} as {found!r}, and its log as {expected[name]!r}"
    if None in stored.mail:
        yield "some of its mail cannot be read"
    verbs = {command.verb for command in stored.mail if command}
    allowed = (Status.CANCELLED,) if Verb.CANCEL in verbs else (state.stop.status,) if state.stop else _GOING
    if stored.row["status"] not in allowed:
        yield f"its summary says that it is {stored.row['status']}, and its log that it is {' or '.join(allowed)}"
    yield from _offer_faults(enactment, stored, state)
    decided = {command.workitem for command in stored.mail if command and command.workitem}
    decided |= {each for each, offer in stored.offers.items() if offer and offer.ticket_digest}
    if verbs.isdisjoint((Verb.CANCEL, Verb.DELIVER)):  # These claim offers without naming them.
        yield from (f"workitem {each} is marked as decided, with no decision" for each in stored.claimed - decided)
    for each in (decided & stored.offers.keys()) - stored.claimed:
        yield f"workitem {each} is open, though its mail holds a decision on it"


def _offer_faults(enactment: str, stored: Projection, state: State) -> Iterator[str]:
    opened = (offer_of(enactment, state, key, 0) for key, work in state.work.items() if work.has_offer)
    expected = {offer.id: with_ticket(offer, filter(None, stored.mail)) for offer in opened}
    for each in sorted(expected.keys() | stored.offers.keys(), key=str):
        if each not in expected:
            yield f"workitem {each} is in the inbox, and its log does not offer it"
        elif each not in stored.offers:
            yield f"workitem {each} is on offer in its log, and missing from the inbox"
        elif not ((found := stored.offers[each]) and _agree(found, expected[each], state)):
            yield f"workitem {each} is shown in the inbox as other than its log has it"


def _agree(found: Offer, expected: Offer, state: State) -> bool:
    work = state.work[expected.work]
    # Work in doubt can outlive a token that it read, and its row then still shows that token.
    options = found.options if work.token_ids - state.tokens.keys() else expected.options
    return found == replace(expected, since_ms=found.since_ms, options=options) and all(
        found.options.get(transition, {}).get(name) == refs
        for transition, variables in expected.options.items()
        for name, refs in variables.items()
    )
