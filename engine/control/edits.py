"""Editing a log that nobody is running, with a store and none of the net's code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from enactor.engine.control.validation import as_json, checked_actor
from enactor.engine.errors import BadInput, Owned, Refused
from enactor.engine.log.commands import Command, NameSnapshot
from enactor.engine.log.events import Event, Kind
from enactor.engine.log.journal import Journal
from enactor.engine.log.owners import new_owner
from enactor.engine.log.reading import Log
from enactor.engine.log.store import CommitStatus, Lease, Status, Store

MAX_NAME_CHARS = 200
BRIEF_LEASE_SECONDS = 10


@dataclass(frozen=True)
class Edit:
    """A change to a marking that no transition makes."""

    took: Sequence[str] = ()
    put: Sequence[tuple[str, Any]] = ()
    """JSON data, each with its place."""


@dataclass
class Draft:
    """An enactment as it was found under a lease. An editor appends to `journal`, and may set the later fields."""

    log: Log
    mail: Sequence[Command]
    journal: Journal
    status: Status
    due_ms: int | None
    applied_mail: bool = False
    """Whether the commit takes `mail` out of the mailbox."""
    release: bool = False
    """Whether the commit counts as a runner's orderly stop, which clears what workers have noted against it."""


def edit_log(
    store: Store, enactment: str, editor: Callable[[Draft], None], lease: Lease | None = None
) -> Sequence[Event]:
    """Take the lease unless it is given, commit what `editor` appends, and release it. Gives the new events.

    If mail comes that those events would undo, `editor` is called again with a new draft. Raises Owned if a
    process is running the enactment, and Refused if one takes it over meanwhile.
    """
    lease = lease or store.claim(enactment, new_owner(), BRIEF_LEASE_SECONDS)
    try:
        while summary := store.summary(enactment):
            log, mail = Log(store, enactment), store.mail(enactment)
            editor(draft := Draft(log, mail.commands, Journal.open(log), summary.status, summary.due_ms))
            if not (draft.journal.pending or draft.applied_mail):
                break
            batch = draft.journal.flush(lease, draft.status, draft.due_ms)
            batch.mail_count, batch.applied_mail, batch.release = mail.count, draft.applied_mail, draft.release
            if (verdict := store.commit([batch])[0].verdict) is CommitStatus.FENCED:
                raise Refused(f"Another process took over enactment {enactment!r}, and nothing was changed. Try again.")
            if verdict is not CommitStatus.CONFLICT:
                return batch.events
        return ()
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
        edit_log(store, enactment, lambda draft: draft.journal.apply(command))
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
