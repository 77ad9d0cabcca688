"""Cancelling, and applying the mail of enactments that have ended, which have no runner to do it."""

from enactor.engine.control.edits import Draft, edit_log
from enactor.engine.control.validation import as_json, checked_actor
from enactor.engine.errors import Refused
from enactor.engine.log.commands import CancelEnactment, precedence
from enactor.engine.log.store import Status, Store


def cancel(store: Store, enactment: str, by: str, note: str | None = None) -> None:
    """End an enactment and its descendants by force. Raises Stale if it has ended already."""
    store.post(CancelEnactment(enactment, checked_actor(by), store.now_ms(), note=as_json(note)))
    apply_final_mail(store, enactment)


def apply_final_mail(store: Store, enactment: str) -> None:
    """Apply the mail of an enactment and its descendants, where they have ended and no runner will."""
    for each in (enactment, *(child.id for child in store.summaries(under=enactment))):
        _apply_if_ended(store, each)


def _apply_if_ended(store: Store, enactment: str) -> None:
    while (summary := store.summary(enactment)) and summary.status.ended and store.mail(enactment).commands:
        try:
            edit_log(store, enactment, _apply_mail)
        except Refused:  # Another process has the lease, and applies the mail itself.
            return


def _apply_mail(draft: Draft) -> None:
    for command in sorted(draft.mail, key=precedence):
        draft.journal.apply(command)
    if stop := draft.journal.state.stop:
        draft.status = Status(stop.status)
    draft.due_ms, draft.applied_mail, draft.release = None, True, True
