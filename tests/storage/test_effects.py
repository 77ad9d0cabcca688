"""The index of effects says just what the events do, wherever a fork begins and whichever rows there are."""

from contextlib import closing

import pytest
from sqlalchemy import delete, select, update

from enactor import Agent, Scripted, call, connect, tool
from enactor.database import session_of
from enactor.engine.log.effects import KINDS, digests_in
from enactor.storage.schema import effects, events, snapshots


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("enactor.storage.effects.BLOCK_EVENTS", 8)


@pytest.fixture
def db(location):
    with closing(connect(location)) as opened:
        yield opened


@tool
def pay(invoice: int) -> str:
    return "paid"


def payer(db, invoices, **options):
    """It pays the invoice for each turn that the dialog has not had yet."""

    def script(dialog):
        return call("pay", invoice=invoices[turn]) if (turn := len(dialog) // 2) < len(invoices) else "Done."

    return Agent(Scripted(script), tools=[pay], db=db, **options)


def after_turn(run, turn):
    return list(run.history(transition="merge_result"))[turn - 1].seq


def execute(db, statement):
    session_of(db).store.database.write(lambda connection: connection.execute(statement).close())


def rows_in(db):
    query = select(effects.c.seq, effects.c.digests).order_by(effects.c.enactment, effects.c.seq)
    return session_of(db).store.database.read(lambda connection: connection.execute(query).all())


def assert_agrees_from_every_point(db, run):
    store = session_of(db).store
    for after in range(run.summary.seq + 1):
        seq, digests = store.effects(run.id, after)
        assert digests == digests_in(store.bodies(run.id, after, KINDS))
        assert digests is None or (seq >= after and store.effects(run.id, seq).digests == [])


@pytest.mark.parametrize("missing", [(), (16,), (8, 16, 40), range(100)], ids=["none", "one", "several", "all"])
def test_it_agrees_with_the_events_of_a_fork_and_its_original_whichever_rows_are_missing(db, missing):
    run = payer(db, range(10)).run("Pay")
    fork = payer(db, range(20, 32)).resume(run.fork(after_turn(run, 5)).id)
    assert len(rows_in(db)) >= 8

    execute(db, delete(effects).where(effects.c.seq.in_(missing)))

    assert len(session_of(db).store.effects(fork.id, 0).digests) == 12
    for each in (run, fork):
        assert_agrees_from_every_point(db, each)
        assert each.audit(witness=False).ok


def test_a_fork_repeats_no_call_since_the_point_and_runs_one_from_before_it(db):
    run = payer(db, range(10)).run("Pay")
    forks = [payer(db, [invoice] * 4).resume(run.fork(after_turn(run, 3)).id) for invoice in range(11)]
    assert [fork.status for fork in forks] == ["finished"] * 3 + ["waiting"] * 7 + ["finished"]


def test_a_block_with_an_effect_that_has_no_digests_rules_nothing_out(db, monkeypatch):
    with monkeypatch.context() as as_format_1:
        as_format_1.setattr("enactor.engine.kernel.driver.Policy.digests", property(lambda _: None, lambda *_: None))
        run = payer(db, range(10)).run("Pay")

    assert {digests for _, digests in rows_in(db)} == {"null"}
    assert_agrees_from_every_point(db, run)
    assert payer(db, [6]).resume(run.fork(1).id).status == "waiting"


def test_a_fork_sees_the_blocks_that_its_original_completes_between_its_calls(db):
    run = payer(db, range(12)).enqueue("Pay")

    async def script(dialog):
        if len(dialog) > 1:
            await run.wait_async()
        return call("pay", invoice=99 if len(dialog) == 1 else 7)

    fork = Agent(Scripted(script), tools=[pay], db=db).resume(run.fork(1).id)
    assert (fork.status, len(list(fork.history(transition="merge_result")))) == ("waiting", 1)


def test_an_import_has_the_same_rows_and_a_deletion_leaves_none(db, tmp_path):
    run = payer(db, range(10)).run("Pay")
    stored = rows_in(db)
    run.export(tmp_path / "run.jsonl")

    run.delete()
    assert rows_in(db) == []
    db.import_(tmp_path / "run.jsonl")
    assert rows_in(db) == stored != []


def test_the_audit_finds_a_changed_row(db):
    run = payer(db, range(10)).run("Pay")
    execute(db, update(effects).where(effects.c.seq == 16).values(digests="[]"))
    (fault,) = run.audit(witness=False).faults
    assert "row 16 of the table `effects`" in fault.problem


@pytest.mark.parametrize("body", ["{", "[]", "{}", '{"safety":"unsafe","effect":5}'])
def test_a_damaged_start_rules_nothing_out_and_stops_no_commit(db, monkeypatch, body):
    monkeypatch.setattr("enactor.storage.effects.BLOCK_EVENTS", 32)
    monkeypatch.setattr("enactor.engine.log.journal.SNAPSHOT_EVERY_EVENTS", 1)
    run = payer(db, range(12), max_steps=4).run("Pay")
    first = next(iter(run.history(kind="started"))).seq  # Loading does not meet it, as a snapshot comes later.
    execute(db, update(events).where(events.c.seq == first).values(body=body))

    assert payer(db, range(12), max_steps=99).resume(run.id).answer == "Done."
    assert rows_in(db)[0] == (32, "null")


def test_what_an_erasure_adds_to_a_deleted_original_goes_with_its_last_fork(db, monkeypatch):
    monkeypatch.setattr("enactor.storage.effects.BLOCK_EVENTS", 1)
    monkeypatch.setattr("enactor.engine.log.journal.SNAPSHOT_EVERY_EVENTS", 1)
    run = payer(db, []).run("Pay Annabel")
    fork = run.fork()
    fork.cancel()
    run.delete()
    fork.erase("Annabel")
    fork.delete()

    assert rows_in(db) == []
    assert session_of(db).store.database.read(lambda connection: connection.execute(select(snapshots)).all()) == []
