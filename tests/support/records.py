"""Batches, offers and commands made by hand, for testing a store without the engine."""

from dataclasses import replace

from enactor.engine.log.commands import CompleteWork, DeliverResult
from enactor.engine.log.events import Event
from enactor.engine.log.store import Batch, CommitStatus, NewEnactment, Offer, Status
from enactor.engine.net.structure import structure_of
from tests.support.samples.jobs import jobs

ANN, BOB = "1 ann elsewhere", "2 bob elsewhere"
STRUCTURE = structure_of(jobs(None))


def happening(seq, *values):
    return Event(seq, "fired", 1000 + seq, "engine", "{}", list(values) or (), bytes([seq % 256]) * 32)


def birth(id, *, labels=None, status=Status.WAITING, **rest):
    return Batch(NewEnactment(id, ANN, 10, "jobs", labels or {}), [happening(1)], status, structure=STRUCTURE, **rest)


def bear(store, id, **rest):
    verdict, lease = store.commit([birth(id, **rest)])[0]
    assert verdict is CommitStatus.WRITTEN
    return lease


def write(store, lease, *events, status=Status.WAITING, **rest):
    return store.commit([Batch(lease, events, status, **rest)])[0].verdict


def offering(id, enactment="one", *, took=("1.0",), **rest):
    offer = Offer(id, enactment, f"{id}|role", 1, "role", False, None, list(took), list(took), {"t": {}}, None, 1000)
    return replace(offer, **rest)


def decision(offer, by="ann"):
    return CompleteWork(offer.enactment, by, 1000, **address(offer), transition="t", binding={"x": [1]})


def delivery(work="", attempt=1):
    return DeliverResult("one", "tool", 1000, work=work, attempt=attempt, transition="t", binding={})


def address(offer):
    return {"workitem": offer.id, "work": offer.work, "attempt": offer.attempt}


def ids(found):
    return [each.id for each in found]
