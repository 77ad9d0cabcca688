"""Why workers do not run an enactment that could go on."""

from collections.abc import Iterable
from contextlib import suppress

from enactor.engine.control.edits import BRIEF_LEASE_SECONDS
from enactor.engine.errors import Owned, StoreError, UnknownId
from enactor.engine.log.owners import new_owner
from enactor.engine.log.store import DEFER_SECONDS, SkipReason, Status, Store, Summary, WorkQueue


def defer_child(store: Store, child: str, cause: str) -> None:
    """Note why a worker could not run a child, whose lease it no longer has."""
    with suppress(Owned, StoreError, UnknownId):
        store.hand_back(store.claim(child, new_owner(is_worker=True), BRIEF_LEASE_SECONDS), SkipReason(cause=cause))


def why_queued(store: WorkQueue, summaries: Iterable[Summary]) -> dict[str, str]:
    """For each that is queued, and that a worker has handed back. A child is held up with its first ancestor."""
    roots = {each.id: each.id.partition("/")[0] for each in summaries if each.status is Status.QUEUED}
    found = store.skip_reasons({*roots, *roots.values()}) if roots else {}
    return {id: _explain(it) for id, root in roots.items() if (it := found.get(id) or found.get(root))}


def why_held_up(store: Store, summary: Summary) -> str | None:
    """`why_queued`, also for an enactment that waits with a timer overdue, or for a child that is deferred."""
    if summary.status is not Status.WAITING or summary.due_ms is None:  # The next try at a child is a timer too.
        return why_queued(store, [summary]).get(summary.id)
    found = dict(store.skip_reasons([summary.id, *(each.id for each in store.summaries(under=summary.id))]))
    if (own := found.pop(summary.id, None)) and summary.due_ms <= store.now_ms():
        return _explain(own)
    return next((f"Child {child}: {_explain(skip_reason)}" for child, skip_reason in found.items()), None)


def _explain(skip_reason: SkipReason) -> str:
    if skip_reason.cause is not None:
        return f"A worker could not run it, and tries again every {DEFER_SECONDS:g} s. {skip_reason.cause}"
    return (
        f"No worker with its code has taken it. It needs {skip_reason.program}. "
        "Start a worker that has that, or migrate it to the code that replaced it and resume it with that."
    )
