"""Between rows and the engine's records, and the conditions that several queries share."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Connection, Row, and_, bindparam, case, select

from enactor.engine.errors import UnknownId, no_enactment
from enactor.engine.log.commands import Command, command_from
from enactor.engine.log.events import Event
from enactor.engine.log.store import Lease, Offer
from enactor.storage.prepared import Prepared
from enactor.storage.schema import enactments, notices, offers

OPEN, CLAIMED, CLOSED = "open", "claimed", "closed"

_BETWEEN_VALUES = ",\n"
"""Compact JSON holds no raw newline, so this splits a payload into the very texts that were hashed."""

_DETAIL = ("work", "attempt", "took", "needs", "options", "reason", "started_as")

KEY_OF_ID = select(enactments.c.key).where(enactments.c.id == bindparam("id")).scalar_subquery()
_ROW = "SELECT * FROM enactments WHERE id = :id"
_BY_ID, _LOCKED_BY_ID = Prepared(_ROW), Prepared(f"{_ROW} FOR UPDATE")
HELD = "UPDATE enactments SET {changes} WHERE key = :handle AND epoch = :held_epoch"
"""Changes the row only while a lease, given by `held`, is still the newest."""
VISIBLE = enactments.c.deleted_ms.is_(None)
NOTICE_FAILURE = select(notices.c.failure).where(notices.c.workitem == offers.c.id).label("notice_failure")
"""A column for a query of offers, from format 2 on."""
CRASHES = case(
    (enactments.c.owner.is_(None), enactments.c.crashes), (enactments.c.crashes < 0, 1), else_=enactments.c.crashes + 1
)
"""Counts one more crash if the last owner did not release its lease."""


def held(lease: Lease) -> dict[str, int]:
    return {"handle": lease.handle, "held_epoch": lease.epoch}


def event_row(key: int, event: Event) -> dict[str, Any]:
    return {
        "enactment": key,
        "seq": event.seq,
        "kind": event.kind,
        "at_ms": event.at_ms,
        "actor": event.actor,
        "body": event.body,
        "hash": event.hash,
        "payload": payload_of(event.values),
    }


def payload_of(values: Sequence[str]) -> str | None:
    return f"[{_BETWEEN_VALUES.join(values)}]" if values else None


def event_of(row: Sequence[Any]) -> Event:
    _, seq, kind, at_ms, actor, body, digest, payload = row
    return Event(seq, kind, at_ms, actor, body, values_of(payload), digest)


def values_of(payload: str | None) -> Sequence[str]:
    if payload is None:
        return ()
    # The brackets are not hashed. Without them it is read as one empty text, which matches no hash.
    return payload[1:-1].split(_BETWEEN_VALUES) if payload[:1] == "[" and payload[-1:] == "]" else ("",)


def offer_detail(offer: Offer) -> str:
    return to_json({name: getattr(offer, name) for name in _DETAIL}).decode()


def offer_of(row: Row[Any], enactment: str, fingerprint: str = "") -> Offer:
    columns = {name: getattr(row, name) for name in ("kind", "standing", "deadline_ms", "since_ms", "ticket_digest")}
    columns["notice_failure"] = getattr(row, NOTICE_FAILURE.name, None)
    return Offer(
        row.id, enactment, claimed_by=row.decided_by, fingerprint=fingerprint, **columns, **from_json(row.detail)
    )


def command_row(key: int, number: int, command: Command) -> dict[str, Any]:
    return {
        "enactment": key,
        "number": number,
        "verb": command.verb.value,
        "workitem": command.workitem,
        "command": command_text(command),
    }


def command_text(command: Command) -> str:
    return to_json(command.json()).decode()


def command_of(text: str) -> Command:
    return command_from(from_json(text))


def find_row(connection: Connection, enactment: str, *, lock: bool = False) -> Any:
    """Its row of `enactments`, even if it was deleted, or None."""
    return next(iter((_LOCKED_BY_ID if lock else _BY_ID).named_rows(connection, {"id": enactment})), None)


def enactment_row(connection: Connection, enactment: str, *, lock: bool = False) -> Any:
    return existing(find_row(connection, enactment, lock=lock), enactment)


def existing(row: Any, enactment: str) -> Any:
    if row is None:
        raise no_enactment(enactment)
    if row.deleted_ms is not None:
        raise UnknownId(f"Enactment {enactment!r} was deleted. Its id stays taken until its forks are deleted too.")
    return row


def starts_with(column: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    """A range, not LIKE: it uses the index, minds case, and has no wildcards to escape."""
    return and_(column >= prefix, column < f"{prefix}\U0010ffff")


def below(enactment: str) -> ColumnElement[bool]:
    """A child's id is its parent's, a slash, and a name."""
    return starts_with(enactments.c.id, f"{enactment}/")


def ancestors(enactment: str) -> list[str]:
    return [enactment[:cut] for cut, character in enumerate(enactment) if character == "/"]
