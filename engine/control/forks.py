"""Forks. A fork is a pointer to a point in another log, and its own events go on from that point's hash.

It rewinds the marking, never the world, so it inherits no right to an effect. Work that was under way is put
in doubt here. Work that was merely enabled can be known only with the net's code, so the state marks the
inherited tokens, and the dispatcher puts such work in doubt where it would otherwise have started it.
For work that the fork comes to by itself, see `originals`.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from enactor.engine.control.edits import Edit, edit_marking
from enactor.engine.control.internal_nets import require_ordinary_run
from enactor.engine.control.validation import checked_actor
from enactor.engine.errors import BadInput, UnknownId
from enactor.engine.log.events import Body, Event, Kind
from enactor.engine.log.journal import Journal
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.store import CommitStatus, NewEnactment, Status, Store
from enactor.engine.log.work import Phase, Safety

UNDER_WAY = "This was under way at the point of the fork, and may have had its effect in the original."


def fork(
    store: Store,
    original: str,
    at: int | str | None,
    enactment: str,
    by: str,
    labels: Mapping[str, str],
    edit: Callable[[State], Edit] | None = None,
) -> None:
    """Make `enactment` a fork of `original` after an event, atomically. `edit` is given the state there.

    Safe to repeat: if that very fork exists, nothing is written.
    """
    log, by = Log(store, original), checked_actor(by)
    require_ordinary_run(store.summary(original))
    seq = log.point(at)
    journal = Journal(enactment, state := log.state(seq), store.now_ms())
    net = store.structure(state.fingerprint)["name"]
    snapshot = journal.due_snapshot()  # Of the point itself, which both the runner and `originals` will load.
    body: Body = {"id": enactment, "fork_of": original, "fork_seq": seq}
    optional: Body = {"labels": labels, "priority": log.priority()}
    journal.begin_fork(body | {name: item for name, item in optional.items() if item}, by)
    for key, work in list(state.work.items()):
        if work.phase is Phase.STARTED and work.safety is Safety.READ_ONLY:
            journal.move(Kind.RELEASED, key, {}, reason="It was under way at the point of the fork.")
        elif work.phase in (Phase.STARTED, Phase.SUSPENDED):
            journal.move(Kind.DOUBTED, key, {}, reason=UNDER_WAY)
    journal.withdraw_stale_offers()
    if edit:
        edit_marking(journal, log, edit(state), by)
    new = NewEnactment(enactment, "", 0, net, labels, original, seq, state.fingerprint)
    batch = journal.flush(new, Status.QUEUED)
    batch.release, batch.snapshot = True, batch.snapshot or snapshot
    if (verdict := store.commit([batch])[0].verdict) is CommitStatus.EXISTS:
        if not _began_with(store, enactment, batch.events):
            raise BadInput(
                f"There is an enactment {enactment!r} already, and it is not this fork of {original!r} at event {seq}. "
                "Choose another id for the fork."
            )
    elif verdict is not CommitStatus.WRITTEN:
        raise BadInput(f"Enactment {original!r} was deleted while it was being forked.")


def _began_with(store: Store, enactment: str, opening: Sequence[Event]) -> bool:
    """Whether it was forked by these events and no further edit, whoever made them and when."""

    def content(events: Sequence[Event]) -> list[tuple[str, str, list[Any]]]:
        return [(each.kind, each.body, [*map(_without_origin, each.values)]) for each in events]

    try:
        store.find_enactment(enactment)
    except UnknownId:  # It was deleted, and is kept only for its own forks.
        return False
    stored = content(list(store.events(enactment, opening[0].seq - 1, opening[-1].seq + 1)))
    if stored and stored[-1][0] != Kind.EDITED:
        del stored[len(opening) :]
    return stored == content(opening)


def _without_origin(value: str) -> Any:
    """A message's origin says who sent it, and when."""
    return json.loads(value, object_hook=lambda fields: {**fields, "origin": None} if "role" in fields else fields)
