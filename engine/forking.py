"""Forks. A fork is a pointer to a point in another log, and its own events go on from that point's hash.

It rewinds the marking, never the world, so it inherits no right to an effect. Work that was under way is put
in doubt here. Work that was merely enabled can be known only with the net's code, so the state marks the
inherited tokens, and the dispatcher puts such work in doubt where it would otherwise have started it.
"""

from collections.abc import Callable, Mapping

from enactor.engine.amending import Edit, edit_marking
from enactor.engine.errors import BadInput
from enactor.engine.log.events import Body, Kind
from enactor.engine.log.journal import Journal
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.work import Phase, Safety
from enactor.engine.mailbox import checked_actor, now_ms
from enactor.engine.store import Birth, Status, Store, Verdict

UNDER_WAY = "This was under way at the point of the fork, and may have had its effect in the original."


def fork(
    store: Store,
    parent: str,
    at: int | str | None,
    enactment: str,
    by: str,
    labels: Mapping[str, str],
    edit: Callable[[State], Edit] | None = None,
) -> None:
    """Make `enactment` a fork of `parent` after an event, atomically. `edit` is given the state there."""
    log, by = Log(store, parent), checked_actor(by)
    seq = log.point(at)
    journal = Journal(enactment, state := log.state(seq))
    journal.now_ms = now_ms()
    body: Body = {"id": enactment, "parent": parent, "parent_seq": seq}
    journal.begin_fork(body | ({"labels": labels} if labels else {}), by)
    for key, work in list(state.work.items()):
        if work.phase is Phase.STARTED and work.safety is Safety.READ_ONLY:
            journal.move(Kind.RELEASED, key, {}, reason="It was under way at the point of the fork.")
        elif work.phase in (Phase.STARTED, Phase.SUSPENDED):
            journal.move(Kind.DOUBTED, key, {}, reason=UNDER_WAY)
    journal.withdraw_stale_offers()
    if edit:
        edit_marking(journal, log, edit(state), by)
    birth = Birth(enactment, "", 0, store.structure(state.fingerprint)["name"], labels, parent, seq, state.fingerprint)
    batch = journal.flush(birth, Status.QUEUED)
    batch.release = True
    if (verdict := store.commit([batch])[0].verdict) is Verdict.EXISTS:
        raise BadInput(f"There is an enactment {enactment!r} already. Choose another id for the fork.")
    if verdict is not Verdict.WRITTEN:
        raise BadInput(f"Enactment {parent!r} was deleted while it was being forked.")
