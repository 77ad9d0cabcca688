"""Setting aside an enactment that keeps killing the workers that run it.

The store counts each takeover from an owner that did not let go. Nothing tells which of a dead worker's runs killed
it, so each is a **suspect**, and has a **trial**: a worker runs it with no other run beside it, until it comes to
rest or has had TRIAL_SECONDS and finished all the work then under way. Letting go of it clears it, and progress
alone does not. So only the culprit's count goes on rising, and the later crashes cost no other run anything.
"""

from contextlib import suppress

from enactor.engine.control import cancellation
from enactor.engine.control.edits import Draft, edit_log
from enactor.engine.errors import Refused
from enactor.engine.log.commands import CancelEnactment
from enactor.engine.log.events import Kind
from enactor.engine.log.journal import Journal
from enactor.engine.log.store import Lease, Status, Store
from enactor.engine.log.work import Phase

MAX_CRASHES = 7
TRIAL_SECONDS = 5
CAUSE = "crashes"


def set_aside(store: Store, lease: Lease, now_ms: int) -> None:
    """Pause it, on the record, and let go of the lease. This runs none of its code, and leaves its mail as it is."""

    def pause(draft: Draft) -> None:
        journal = draft.journal
        if not (journal.state.stop or any(isinstance(command, CancelEnactment) for command in draft.mail)):
            journal.now_ms = now_ms
            journal.append(Kind.PAUSED, {"cause": CAUSE}, reason=_reason(journal))
            draft.status, draft.due_ms, draft.release = Status.PAUSED, None, True

    with suppress(Refused):  # Another worker has taken it over.
        edit_log(store, lease.enactment, pause, lease)
    cancellation.tidy(store, lease.enactment)


def _reason(journal: Journal) -> str:
    under_way = (work for work in journal.state.work.values() if work.phase in (Phase.STARTED, Phase.SUSPENDED))
    names = ", ".join(sorted({name for work in under_way for name in work.options}))
    return (
        f"It was set aside: {MAX_CRASHES} workers in a row died or stalled while running it"
        f"{f', with {names} under way' if names else ''}. Mend the cause, and resume it."
    )
