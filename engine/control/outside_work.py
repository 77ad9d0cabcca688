"""Work that a driver outside the runner's process does, with a store and none of the net's code.

A start is mail like any decision: it claims its offer, so that one starter wins, and the runner applies it ahead of
all else, so that nothing takes its tokens first. The offer then stays claimed for as long as the work goes on. That
keeps rivals out, and lets the store turn down a batch that would time the work out while its result is in the mail.

The starter is given a **ticket**, of which the store and the log hold only a digest. It lasts through any restart
of the runner. Only the time limit ends it, and then the work is cut off as if by a crash.
"""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from hmac import compare_digest
from typing import Any, NamedTuple

from enactor.engine.control import cancellation, mailbox
from enactor.engine.control.validation import as_json
from enactor.engine.errors import BadInput, Refused, Stale
from enactor.engine.log.commands import DeliverResult, StartWork
from enactor.engine.log.originals import Originals, variables_of
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.store import IN_DOUBT, Offer, Store
from enactor.engine.log.work import Safety, Work, idempotency_key
from enactor.engine.redaction import hide_credentials

TIMEOUT_SECONDS = 300
MAX_TIMEOUT_SECONDS = 366 * 24 * 3600


class Grant(NamedTuple):
    ticket: str
    key: str
    deadline_ms: int


def start(store: Store, offer: Offer, by: str, safety: Safety, timeout_seconds: float) -> Grant:
    """Claim an offer and reserve its tokens, durably. Raises Stale if someone else was first."""
    if not 0 < timeout_seconds <= MAX_TIMEOUT_SECONDS:
        raise BadInput(f"The timeout must be positive, and no more than a year, not {timeout_seconds!r} seconds.")
    if offer.kind == IN_DOUBT:
        raise Refused(f"Workitem {offer.id} is in doubt. Resolve it: retry it, give its result, or fail it.")
    state = (log := Log(store, offer.enactment)).state()
    if state.stop and not state.ended:
        raise Refused(f"Enactment {offer.enactment!r} is {state.stop.status}. No work starts until it is resumed.")
    deadline_ms = store.now_ms() + round(timeout_seconds * 1000)
    command = mailbox.command_on(offer, StartWork, by, binding={"safety": safety, "deadline_ms": deadline_ms})
    if why := _why_in_doubt(log, state, offer, safety):
        store.post(command)
        raise Refused(f"{why} It is in doubt from now on, and can be started once someone resolves it with a retry.")
    ticket = secrets.token_hex(24)
    store.post(replace(command, ticket_digest=_digest(ticket)))
    return Grant(
        ticket, idempotency_key(state.origin, offer.work, state.work.get(offer.work, Work()).round), deadline_ms
    )


def redeem(store: Store, workitem: str, ticket: str) -> Offer:
    """The offer that a ticket was given for, however long ago. Raises BadInput."""
    offer = store.started(workitem)
    if not (offer and compare_digest(offer.ticket_digest or "", _digest(ticket))):
        raise BadInput(f"This is not a ticket that starting workitem {workitem!r:.80} gave.")
    return offer


def complete(store: Store, started: Offer, transition: str | None, binding: Mapping[str, Any], by: str) -> None:
    """Give the result. Past the time limit, it settles the doubt. If it raises Stale, it is recorded all the same."""
    result = mailbox.completion(store, started, transition, binding, by)
    try:
        store.post(replace(result, ticket_digest=started.ticket_digest))
    except Stale as stale:
        for doubt in store.offers(started.enactment, kind=IN_DOUBT):
            if (doubt.enactment, doubt.work, doubt.started_as) == (started.enactment, started.work, started.attempt):
                with suppress(Stale):
                    return store.post(replace(result, workitem=doubt.id, attempt=doubt.attempt))
        store.post(
            DeliverResult(
                result.enactment,
                result.by,
                result.at_ms,
                work=result.work,
                attempt=result.attempt,
                transition=result.transition,
                binding=result.binding,
            )
        )
        cancellation.apply_final_mail(store, started.enactment)
        raise Stale(f"{stale} This result is recorded as late.") from None


def fail(store: Store, started: Offer, reason: str, by: str, *, retry: bool) -> None:
    """Say that the work has stopped without a result. It is offered again, or else its enactment fails."""
    command = mailbox.retry_or_fail(started, by, hide_credentials(as_json(str(reason))), retry=retry)
    store.post(replace(command, ticket_digest=started.ticket_digest))


def _why_in_doubt(log: Log, state: State, offer: Offer, safety: Safety) -> str | None:
    """Set if starting this could repeat an effect."""
    if safety is Safety.UNSAFE and state.work.get(offer.work, Work()).failed:
        return "This work failed before its run was resumed, and is not retry-safe."
    if safety is not Safety.READ_ONLY and _may_repeat_original(log, state, offer):
        return f"Enactment {offer.enactment!r} is a fork, and this work may have had its effect in the original."
    return None


def _may_repeat_original(log: Log, state: State, offer: Offer) -> bool:
    if state.inherits(offer.work, offer.took or offer.needs):
        return True
    work, originals = state.work.get(offer.work, Work()), Originals(log.store, log.enactment)
    return not work.cleared and bool(originals.find(offer.work, work.role, lambda: variables_of(log, state, work)))


def _digest(ticket: str) -> str:
    return sha256(ticket.encode(errors="replace")).hexdigest()
