"""Adding to a log from outside, with a store and none of the net's code: names, edits, and the like."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from enactor.engine.control.validation import as_json, checked_actor
from enactor.engine.errors import BadInput, Owned, Refused
from enactor.engine.log.commands import (
    NameSnapshot,
)
from enactor.engine.log.events import Kind
from enactor.engine.log.journal import Journal
from enactor.engine.log.owners import new_owner
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Batch, CommitStatus, Lease, Mail, Store, Summary

MAX_NAME_CHARS = 200
BRIEF_LEASE_SECONDS = 10


@dataclass(frozen=True)
class Edit:
    """A change to a marking that no transition makes."""

    took: Sequence[str] = ()
    put: Sequence[tuple[str, Any]] = ()
    """JSON data, each with its place."""


@dataclass(frozen=True)
class Draft:
    """An enactment as it was found under a lease, with a journal to append to."""

    lease: Lease
    summary: Summary
    mail: Mail
    log: Log
    journal: Journal


def amend(
    store: Store,
    enactment: str,
    change: Callable[[Draft], None],
    finish: Callable[[Batch], None] = lambda batch: None,
) -> None:
    """Take the lease, have `change` append events, and commit them. Raises Owned if a process is running it.

    Mail stays in the mailbox, unless `finish` says otherwise. If some comes that the events would undo,
    `change` is called again, afresh.
    """

    def write(draft: Draft) -> Batch:
        change(draft)
        finish(batch := draft.journal.flush(draft.lease, draft.summary.status, draft.summary.due_ms))
        return batch

    if commit_draft(store, enactment, write) is CommitStatus.FENCED:
        raise Refused(f"Another process took over enactment {enactment!r}, and nothing was changed. Try again.")


def commit_draft(store: Store, enactment: str, write: Callable[[Draft], Batch]) -> CommitStatus | None:
    """Take the lease, and commit what `write` gives, afresh if mail overrules it. None if the enactment is gone."""
    lease = store.claim(enactment, new_owner(), BRIEF_LEASE_SECONDS)
    try:
        while summary := store.summary(enactment):
            log, mail = Log(store, enactment), store.mail(enactment)
            journal = Journal(enactment, log.state(), log.snapshot_seq)
            journal.now_ms = store.now_ms()
            batch = write(Draft(lease, summary, mail, log, journal))
            batch.mail_count = mail.count
            if (verdict := store.commit([batch])[0].verdict) is not CommitStatus.CONFLICT:
                return verdict
        return None
    finally:
        store.release(lease)


def name_point(store: Store, enactment: str, name: str, at: int | str | None, by: str) -> int:
    """Name the state after an event, by default the latest, and give that event's number. Safe to repeat."""
    if not (0 < len(name) <= MAX_NAME_CHARS and name.isprintable()) or name.strip().lstrip("+-").isdecimal():
        raise BadInput(f"A snapshot's name is up to {MAX_NAME_CHARS} printable characters, and not a number.")
    log = Log(store, enactment)
    seq = log.point(at)
    if (named := log.names().get(name)) == seq:
        return seq
    if named is not None:
        raise BadInput(f"Enactment {enactment!r} has a snapshot named {name!r} already. Choose another name.")
    command = NameSnapshot(enactment, checked_actor(by), store.now_ms(), binding={"of": seq}, note=name)
    try:
        amend(store, enactment, lambda draft: draft.journal.apply(command))
    except Owned:
        store.post(command)
    return seq


def edit_marking(journal: Journal, log: Log, edit: Edit, by: str) -> None:
    """Record an edit. Its values are checked against their colours when the enactment is next loaded."""
    state, packer = journal.state, journal.packer()
    places = log.store.structure(state.fingerprint)["places"]
    if unknown := {place for place, _ in edit.put} - places.keys():
        raise BadInput(f"The net has no place {min(unknown)!r}. Its places: {', '.join(places)}.")
    reserved = {token for work in state.work.values() if work.reserves for token in work.took}
    for token in edit.took:
        if token in reserved:
            place = state.tokens[token].place
            raise BadInput(
                f"Token {token} in {place!r} belongs to work in doubt. Resolve that, or choose another point."
            )
        pieces: dict[str, str] = {}
        log.values.get(state.tokens[token].ref, pieces)
        packer.learn(pieces)
    put = [(place, packer.data(as_json(data))) for place, data in edit.put]
    journal.append(Kind.EDITED, {"took": list(edit.took), "put": put}, by, packer)
    journal.withdraw_stale_offers()
