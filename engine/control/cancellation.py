"""Applying the mail of enactments that are over, which have no owner to do it."""

from enactor.engine.control.edits import Draft, commit_draft
from enactor.engine.control.validation import as_json, checked_actor
from enactor.engine.errors import Owned
from enactor.engine.log.commands import CancelEnactment, precedence
from enactor.engine.log.store import Batch, Status, Store


def cancel(store: Store, enactment: str, by: str, note: str | None = None) -> None:
    """End an enactment and its descendants by force. Raises Stale if it has ended already."""
    store.post(CancelEnactment(enactment, checked_actor(by), store.now_ms(), note=as_json(note)))
    tidy(store, enactment)


def tidy(store: Store, enactment: str) -> None:
    """Apply the mail of an enactment and its descendants, where they are over and no live owner will."""
    for each in (enactment, *(child.id for child in store.summaries(under=enactment))):
        _tidy(store, each)


def _tidy(store: Store, enactment: str) -> None:
    while (summary := store.summary(enactment)) and summary.status.ended and store.mail(enactment).commands:
        try:
            commit_draft(store, enactment, _with_mail_applied)
        except Owned:
            return


def _with_mail_applied(draft: Draft) -> Batch:
    journal = draft.journal
    for command in sorted(draft.mail.commands, key=precedence):
        journal.apply(command)
    batch = journal.flush(draft.lease, Status(stop.status) if (stop := journal.state.stop) else draft.summary.status)
    batch.applied_mail = batch.release = True
    return batch
