"""The log is the truth: it reads without the net's code, and damage to it never passes for history."""

import json
import sqlite3
from contextlib import closing

import pytest

from enactor import Agent, Net, Scripted, call, connect, take
from enactor.engine.errors import DamagedLog, NetChanged
from enactor.engine.log import journal
from enactor.engine.log.reading import Log
from tests.support.internals import store_of
from tests.support.samples.jobs import done, jobs, kinds


@pytest.fixture
def db(tmp_path):
    with closing(connect(tmp_path / "store.db")) as database:
        yield database


def sql(db, statement):
    with closing(sqlite3.connect(db.path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def part_done(db, count, id="one"):
    """A run that has done all its jobs but the last, one commit each."""
    run = jobs(db, todo=[f"job {number}" for number in range(count + 1)]).run(id=id)
    for waiting in run.waiting[:-1]:
        waiting.complete({"result": f"did {waiting.variables['job']}"})
        run.wait()
    return run


@pytest.fixture
def snapshotted(db, monkeypatch):
    monkeypatch.setattr(journal, "SNAPSHOT_EVERY_EVENTS", 4)
    return part_done(db, 6)


def test_history_and_the_marking_at_any_point_need_none_of_the_nets_code(db):
    part_done(db, 2)
    run, log = db.get("one"), Log(store_of(db), "one")
    assert run.marking == {"todo": ("job 2",), "done": ("did job 0", "did job 1")}
    assert log.marking(log.state(at=5)) == {"todo": ["job 1", "job 2"], "done": ["did job 0"]}
    fired = json.loads(json.dumps([entry.json() for entry in run.history()]))[4]
    assert (fired["transition"], fired["took"], fired["free"]) == ("work", ["1.0"], {"result": "did job 0"})
    assert fired["put"] == [{"id": "5.0", "place": "done", "value": "did job 0"}]


def test_data_shaped_like_code_or_like_a_reference_stays_data(db):
    values = [{"py/object": "os.system", "args": ["false"]}, {"@": "1.0"}, {"@": None, "+": ["x"]}]
    net = Net("inert", db=db)
    held = net.place("held", dict, initial=values)
    net.transition(role="anyone", name="drop")(lambda _=take(held): None)
    run = net.run()
    assert net.resume(run.id).marking["held"] == db.get(run.id).marking["held"] == tuple(values)


def test_recovery_calls_no_body(db):
    calls, net = [], Net("once", db=db)
    first, second = net.place("first", initial=[None]), net.place("second")
    net.transition(puts=[second], name="step")(lambda _=take(first): calls.append("ran") or second(None))
    net.transition(role="anyone", name="finish")(lambda _=take(second): None)
    assert (net.run().wait().status, calls) == ("waiting", ["ran"])


def test_another_structure_is_refused_with_the_difference_and_the_run_is_unharmed(db):
    run, changed = part_done(db, 1), jobs(db)
    changed.place("extra", int)
    before = kinds(run)
    with pytest.raises(NetChanged, match="extra"):
        changed.resume("one")
    assert (kinds(run), run.wait().status) == (before, "waiting")


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("UPDATE events SET payload = replace(payload, 'did', 'hid') WHERE seq = 5", "event 5 does not match"),
        ("UPDATE events SET payload = NULL WHERE seq = 5", "event 5 does not match"),
        ("UPDATE events SET body = 'garbage' WHERE seq = 5", "event 5 does not match"),
        ("UPDATE events SET actor = 'someone else' WHERE seq = 5", "event 5 does not match"),
        ("UPDATE events SET at_ms = at_ms + 1 WHERE seq = 5", "event 5 does not match"),
        ("UPDATE events SET kind = 'late' WHERE seq = 5", "event 5 does not match"),
        ("UPDATE events SET hash = zeroblob(32) WHERE seq = 5", "event 5 does not match"),
        ("DELETE FROM events WHERE seq = 1", "event 1 is missing"),
        ("DELETE FROM events WHERE seq = 5", "event 5 is missing"),
        ("DELETE FROM events WHERE seq = 6", "event 6 is missing"),
        ("DELETE FROM events", "event 1 is missing"),
    ],
)
def test_a_changed_or_missing_event_is_caught_on_load_and_nothing_runs(db, damage, complaint):
    part_done(db, 2)
    sql(db, damage)
    calls, before = [], sql(db, "SELECT * FROM events")
    with pytest.raises(DamagedLog, match=complaint):
        jobs(db, lambda: calls.append("ran")).resume("one")
    assert (calls, sql(db, "SELECT * FROM events"), sql(db, "SELECT owner FROM enactments")) == ([], before, [(None,)])


def test_a_snapshot_gives_the_same_state_as_the_whole_log_and_holds_no_values(db, snapshotted):
    log = Log(store_of(db), "one")
    assert log.state() == Log(store_of(db), "one").state(use_snapshot=False)
    assert log.snapshot_seq > 5
    assert log.marking(log.state(at=1)) == {"todo": [f"job {number}" for number in range(7)]}
    assert "job 6" not in sql(db, "SELECT state FROM snapshots")[0][0]


def test_any_point_is_folded_from_the_last_snapshot_before_it(db, monkeypatch):
    monkeypatch.setattr(journal, "SNAPSHOT_EVERY_EVENTS", 4)
    run = Agent(Scripted([*[call("nothing")] * 6, "Done."]), db=db).run("Go", id="one")
    log, taken = Log(store_of(db), "one"), [seq for (seq,) in sql(db, "SELECT seq FROM snapshots")]
    assert len(taken) > 1
    for at in range(1, run.summary.seq + 1):
        assert (log.state(at).snapshot(), log.snapshot_seq) == (
            Log(store_of(db), "one").state(at, use_snapshot=False).snapshot(),
            max((seq for seq in taken if seq <= at), default=0),
        )


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE snapshots SET state = replace(state, 'todo', 'done')",
        "UPDATE snapshots SET state = substr(state, 1, 20)",
        "UPDATE snapshots SET state = x'ff00'",
        "UPDATE snapshots SET digest = 'nonsense'",
        "UPDATE snapshots SET (state, digest) = (SELECT state, digest FROM snapshots WHERE enactment = 2)",
        "DELETE FROM snapshots",
    ],
)
def test_a_damaged_snapshot_is_passed_over_and_rebuilt(db, snapshotted, damage):
    part_done(db, 3, id="other")
    sql(db, damage)
    log, expected = Log(store_of(db), "one"), [f"did job {number}" for number in range(6)]
    assert (log.marking(log.state())["done"], log.snapshot_seq) == (expected, 0)
    assert done(snapshotted.wait()) == expected
    assert log.state().seq == log.snapshot_seq
