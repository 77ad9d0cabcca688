"""Setting aside an enactment that keeps killing the workers that run it.

The store counts each takeover of a lease that was not released. Nothing tells which of a dead worker's runs killed
it, so each is a **suspect**, and has a **trial**: a worker runs it with no other run beside it, until it has nothing
to run, or has had TRIAL_SECONDS and finished all the work then under way. Releasing the lease clears the suspicion, and
progress alone does not. So only the guilty run's count goes on rising, and its later crashes harm no other run.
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


def set_aside(store: Store, lease: Lease) -> None:
    """Record a pause, and release the lease. This runs none of its code, and leaves its mail as it is."""

    def pause(draft: Draft) -> None:
        journal = draft.journal
        if not (journal.state.stop or any(isinstance(command, CancelEnactment) for command in draft.mail)):
            journal.append(Kind.PAUSED, {"cause": CAUSE}, reason=_reason(journal))
            draft.status, draft.due_ms, draft.release = Status.PAUSED, None, True

    with suppress(Refused):  # Another worker has taken it over.
        edit_log(store, lease.enactment, pause, lease)
    cancellation.apply_final_mail(store, lease.enactment)


def _reason(journal: Journal) -> str:
    under_way = (work for work in journal.state.work.values() if work.phase in (Phase.STARTED, Phase.SUSPENDED))
    names = ", ".join(sorted({name for work in under_way for name in work.options}))
    return (
        f"It was set aside: {MAX_CRASHES} workers in a row died or stalled while running it"
        f"{f', with {names} under way' if names else ''}. Fix the cause, and resume it."
    )
