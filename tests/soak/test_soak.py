"""A tiny soak, so that the long one does not rot, and proof that its judge can fail."""

import contextlib
import random

import pytest

from enactor import connect
from tests.simulation import people
from tests.simulation.record import Note
from tests.simulation.workload import Fate, Workload
from tests.soak.effects import Reader, RealWorld
from tests.soak.fleet import Fleet
from tests.soak.soak import Sizes, Soak
from tests.soak.verdict import verdict
from tests.support.internals import store_of
from tests.support.servers.postgres import Server


@pytest.mark.postgres
@pytest.mark.parametrize("on_postgres", [False, True])
def test_a_tiny_soak_passes(tmp_path, on_postgres):
    sizes = Sizes(runs=12, workers=2, blows=3, restarts=1, lease_seconds=2, limit_seconds=100)
    with Server() if on_postgres else contextlib.nullcontext() as server, Soak(tmp_path, sizes, server=server) as soak:
        soak.run()
        figures, violations = soak.verdict()
    assert violations == []
    assert figures["runs finished"] + figures["runs in doubt"] == figures["runs"] >= 12
    assert figures["SIGKILL"] == figures["SIGSTOP past the lease"] == figures["SIGSTOP within the lease"] == 1
    assert figures.get("server crashes", 0) == on_postgres
    assert min(figures["risky tool calls"], figures["events that subscribers heard of"]) > 0


@pytest.mark.thorough
def test_work_that_turns_up_as_the_workers_drain_is_done_before_the_verdict(tmp_path, monkeypatch):
    drain = Fleet.drain
    with Soak(tmp_path, Sizes(runs=0, workers=1, blows=0, limit_seconds=100)) as soak:
        monkeypatch.setattr(Fleet, "drain", lambda fleet: (drain(fleet), soak.agent.enqueue("look", id="late")))
        soak.run()
        figures, violations = soak.verdict()
    assert (violations, figures["runs finished"]) == ([], 1)


class Approving(random.Random):
    def random(self):
        return 0.5


@pytest.fixture
def honest(tmp_path):
    """An agent whose one run went without a fault, and the record of that."""
    world = RealWorld(tmp_path / "effects")
    world.fate = lambda driver: Fate()
    agent = Workload(world, timeout_seconds=None, db=connect(":memory:")).agent
    run = agent.run("pay+upsert", id="run")
    people.decide(world, run.waiting[0], Approving())
    last = list(run.wait().history())[-1]
    world.note("heard", enactment="run", seq=last.seq, hash=last.hash)
    return agent, Reader(tmp_path / "effects").catch_up()


def again(record, what, of_driver=None, **changes):
    original = next(note for note in record if (note.what, note.driver) == (what, of_driver))
    record.append(Note({**original, **changes}))


def accept_a_rival(record, agent):
    again(record, "sent", by="rival")
    again(record, "accepted", by="rival")


def alter_an_event(record, agent):
    change = "UPDATE events SET actor = 'mallory' WHERE seq = 2"
    store_of(agent.db).database.write(lambda connection: connection.exec_driver_sql(change))


FORGERIES = {
    "had the effect of job 0.0 again": lambda record, _: again(record, "began", "pay"),
    "with no start committed": lambda record, _: again(record, "began", "upsert"),
    "do not pair off": lambda record, _: again(record, "began", "upsert", key="another"),
    "with no approval": lambda record, _: again(record, "began", "pay", arguments={"job": "0.0", "cents": 101}),
    "is lost": lambda record, _: again(record, "returned", "pay", receipt="receipt-0"),
    "with the result of": lambda record, _: again(record, "returned", "pay", job="0.1"),
    "heard of event 99": lambda record, _: again(record, "heard", seq=99),
    "not in the log as it was told": lambda record, _: again(record, "heard", hash="0" * 64),
    "was refused, and yet": lambda record, _: record.note("refused", **_accepted(record)),
    "2 decisions on": accept_a_rival,
    "rival was accepted, and is not in the log": accept_a_rival,
    "acknowledged, and does not exist": lambda record, _: record.note("enqueued", enactment="other"),
    "it is queued": lambda _, agent: agent.enqueue("pay", id="other"),
    "it is waiting": lambda _, agent: agent.run("pay", id="other"),
    "audit, in run": alter_an_event,
}


def _accepted(record):
    return {"enactment": "run", "by": next(note.by for note in record if note.what == "accepted")}


def test_the_judge_passes_an_honest_record(honest):
    agent, record = honest
    assert verdict(record, agent, "")[1] == []


@pytest.mark.parametrize("charge", FORGERIES)
def test_the_judge_fails_a_forged_record(honest, charge):
    agent, record = honest
    FORGERIES[charge](record, agent)
    assert charge in "\n".join(map(str, verdict(record, agent, "")[1]))


def test_a_line_that_a_kill_has_torn_spoils_no_other(tmp_path):
    (path := tmp_path / "effects").write_text('\n{"what": "beg')
    RealWorld(path).note("died")
    assert [note.what for note in Reader(path).catch_up()] == ["died"]
