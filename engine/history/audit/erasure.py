"""Taking a leaked text out of the store, on the record.

Each value that holds it becomes a tombstone, which keeps the old digest, so no hash changes. The enactment
that holds those rows gets an `erased` event, which gives the digest of each tombstone. Without that, a tombstone
would be a way to rewrite any value unseen.

Forks share rows, and carry their text on into rows of their own. So an erasure covers all that are linked by
forking, in one transaction.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import from_json, to_json

from enactor.engine.control.validation import checked_actor
from enactor.engine.errors import BadInput, DamagedLog
from enactor.engine.history.audit.admin import Redaction, StoreAdmin
from enactor.engine.history.export.records import Head
from enactor.engine.history.export.writer import net_of
from enactor.engine.history.tombstones import ErasureRecords, tombstone_digest
from enactor.engine.log.commands import Command, CompleteWork, DeliverResult, NameSnapshot, SendSignal, StartWork
from enactor.engine.log.erased import MARK, MIN_CHARS
from enactor.engine.log.events import POSITION, Body, Kind, is_tombstone, legible, position, tombstone
from enactor.engine.log.journal import Journal
from enactor.engine.log.packing import Unpacker
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.store import Lease, Store
from enactor.engine.log.work import Phase
from enactor.engine.net.structure import Json


class Secret:
    """A text, in each form that it takes when it is quoted in JSON or by Python."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or len(text.strip()) < MIN_CHARS or text in MARK:
            raise BadInput(f"The text to erase needs {MIN_CHARS} characters or more, and cannot be part of {MARK}.")
        forms = {text, repr(text)[1:-1]}
        for _ in range(2):  # A tool's JSON, in a string of another's.
            forms |= {json.dumps(form, ensure_ascii=ascii)[1:-1] for form in forms for ascii in (True, False)}
        self._said = _any_of(forms)
        self._stored = _any_of(forms | {json.dumps(form, ensure_ascii=False)[1:-1] for form in forms})

    def may_be_in(self, stored: str) -> bool:
        return self._stored.search(stored) is not None

    def is_in(self, data: Any) -> bool:
        return bool(self.taken_from(data) != data)

    def taken_from(self, data: Any, *, packed: bool = False) -> Any:
        """JSON data without it. A number stays a number, 0, so that it still suits its colour."""
        if type(data) is str:
            return self._said.sub(MARK, data)
        if type(data) is list:
            return [self.taken_from(child, packed=packed) for child in data]
        if type(data) is dict:
            return {
                self.taken_from(name): child if packed and name == "@" else self.taken_from(child, packed=packed)
                for name, child in data.items()
            }
        return 0 if type(data) in (int, float) and self._said.search(to_json(data).decode()) else data


@dataclass(frozen=True)
class Erasure:
    values: Mapping[str, Sequence[str]]
    """The references of the values that were changed, by the enactment that holds them."""
    mail: int
    """How many commands that were not yet applied were changed."""
    elsewhere: Sequence[str]
    """The enactments whose rows still hold the text."""

    def json(self) -> dict[str, Any]:
        return {"values": dict(self.values), "mail": self.mail, "elsewhere": list(self.elsewhere)}


@dataclass(frozen=True)
class Prospect:
    """A live enactment that an erasure is about to change."""

    enactment: str
    state: State
    structure: Json
    altered: Mapping[str, Any]
    """What each token that changes will hold, by its id."""
    mail: Sequence[Command]
    secret: Secret


Veto = Callable[[Prospect], None]
"""Raises if the enactment could not rightly go on afterwards."""


def erase(store: Store, admin: StoreAdmin, enactment: str, text: str, by: str, vetoes: Sequence[Veto]) -> Erasure:
    """Raises BadInput, Owned if one of the enactments is running, or what a veto does, and then changes nothing."""
    secret, by = Secret(text), checked_actor(by)
    while True:
        heads = admin.relatives(enactment)
        # One for each enactment, even if it does not change, so that all are locked.
        redactions = [_redaction(store, secret, head, by, vetoes) for head in heads]
        has_changes = any(each.batch.events for each in redactions) or any(map(secret.is_in, admin.previewed(heads)))
        if not has_changes or admin.redact(redactions):
            break
    events = (event for head in heads for event in store.events(head.id, head.inherited, head.seq))
    if has_changes or any(event.kind == Kind.ERASED for event in events):  # An earlier one may have been cut short.
        admin.purge()
    elsewhere = admin.holders(secret.may_be_in)
    if not has_changes:
        others = f" It is in {', '.join(elsewhere)}; ids, labels and names cannot be erased." if elsewhere else ""
        raise BadInput(f"No value of {enactment!r} holds that text, so nothing was erased.{others}")
    values = {each.head.id: list(each.tombstones) for each in redactions if each.tombstones}
    return Erasure(values, sum(_changed(each.head.mail, each.mail) for each in redactions), elsewhere)


def text_at(log: Log, ref: str) -> str:
    """The text that a reference names. Raises BadInput."""
    seq, index = position(ref) if re.fullmatch(POSITION, ref) else (0, 0)
    if index >= len(log.store.values(log.enactment, seq, seq).get(seq, ())):
        raise BadInput(f"{log.enactment!r} has no value {ref!r:.40}. A reference is an event and an index, as in 12.0.")
    pieces: dict[str, str] = {}
    if isinstance(data := log.values.get(ref, pieces), str):
        return data
    inner = ", ".join(each for text, each in pieces.items() if text.startswith('"'))
    advice = f"Give the text itself{f', or one of the texts in it: {inner:.200}' if inner else ''}."
    raise BadInput(f"Value {ref} is not text, and a run could not go on without its shape. {advice}")


def _redaction(store: Store, secret: Secret, head: Head, by: str, vetoes: Sequence[Veto]) -> Redaction:
    log, tombstones = Log(store, head.id), dict(_tombstones(store, secret, head))
    mail = [_without(secret, command) for command in head.mail]
    journal = Journal.open(log, head.seq)
    state = journal.state
    body: Body = {"values": {ref: tombstone_digest(text) for ref, text in tombstones.items()}}
    if changed := _changed(head.mail, mail):
        body["mail"] = changed
    if tombstones or changed:
        journal.append(Kind.ERASED, body, by)
    if not head.status.ended:
        altered, structure = _altered_tokens(log.values, state, secret), store.structure(state.fingerprint)
        for veto in vetoes:
            veto(Prospect(head.id, state, structure, altered, head.mail, secret))
        _ask_again(journal, altered, head.mail, by)
    batch = journal.flush(Lease(head.id, "", 0, 0), head.status, head.due_ms)
    return Redaction(head, tombstones, mail, batch)


def _tombstones(store: Store, secret: Secret, head: Head) -> Iterator[tuple[str, str]]:
    """For each of the enactment's own values that holds the secret: its reference, and what to store instead."""
    records = ErasureRecords(store)
    for event in store.events(head.id, head.inherited, head.seq):
        if (net := net_of(event)) and secret.is_in(store.structure(net)):
            raise BadInput(
                "That text is part of the net's own definition, as a field's name is, so it cannot be erased. "
                "If it is part of a secret, give more of that."
            )
        for index, text in enumerate(event.values):
            if not secret.may_be_in(text):
                continue
            ref, data = f"{event.seq}.{index}", from_json(legible(text))
            if is_tombstone(text) and not records.cover(head.id, ref, text):
                raise DamagedLog(f"Value {ref} of {head.id!r} was changed off the record. Audit it.")
            if (left := secret.taken_from(data, packed=True)) != data:
                yield ref, tombstone(text, to_json(left).decode())


def _altered_tokens(values: Unpacker, state: State, secret: Secret) -> dict[str, Any]:
    held = ((token_id, values.get(token.ref)) for token_id, token in state.tokens.items())
    return {token_id: left for token_id, data in held if (left := secret.taken_from(data)) != data}


def _ask_again(journal: Journal, altered: Mapping[str, Any], mail: Sequence[Command], by: str) -> None:
    """What someone may be looking at is no longer what they would decide on, so it gets a new id."""
    settled = {command.work for command in mail}
    for key, work in list(journal.state.work.items()):
        if not work.listed or work.standing or key in settled or work.token_ids.isdisjoint(altered):
            continue
        if work.phase is Phase.IN_DOUBT:
            journal.move(Kind.DOUBTED, key, {"reason": work.reason} if work.reason else {}, by)
        else:
            deadline = {} if work.deadline_ms is None else {"deadline_ms": work.deadline_ms}
            journal.move(Kind.WITHDRAWN, key, {}, by)
            journal.move(Kind.OFFERED, key, {"role": work.role, "options": work.options, **deadline})


def _without(secret: Secret, command: Command) -> Command:
    if isinstance(command, CompleteWork | DeliverResult | SendSignal):
        command = replace(command, binding={name: secret.taken_from(data) for name, data in command.binding.items()})
    if isinstance(command, NameSnapshot | SendSignal | StartWork):
        return command
    return replace(command, note=secret.taken_from(command.note))


def _changed(before: Sequence[Command], after: Sequence[Command]) -> int:
    return sum(one != other for one, other in zip(before, after, strict=True))


def _any_of(forms: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))
