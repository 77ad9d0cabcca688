from itertools import permutations

import pytest

from enactor import Agent, BadInput, Refused, Scripted, call, connect
from enactor.engine.log.store import Batch, CommitStatus, Status
from enactor.run import handle_of
from tests.support.agents import Gatepost, Shop
from tests.support.internals import delete_despite_forks, store_of
from tests.support.samples import office
from tests.support.sizes import sampled
from tests.support.tampering import dump, sql

pytestmark = pytest.mark.stores("sqlite", "postgres")

TABLES = ("enactments", "events", "labels", "offers", "commands", "snapshots")


def rows_left():
    return sum(sql(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES)


def agent():
    script = [call("find_order", order="17"), call("refund", order="17", cents=500), "The last word."]
    return Agent(Scripted(lambda dialog: script[len(dialog) // 2]), tools=Shop().tools)


def finished(run):
    while waiting := next(iter(run.wait().waiting), None):
        if waiting.kind == "in_doubt":  # A fork's repeat.
            waiting.resolve(retry=True)
        else:
            waiting.approve()
    return run


def test_a_run_goes_with_its_children_and_its_id_is_free_again(tmp_path):
    run = office.boss(tmp_path).run("Go", id="run", labels={"a": "b"})
    run.waiting[0].approve()
    child = connect().get(run.waiting[0].enactment)
    with pytest.raises(Refused, match="child of 'run', which has not ended"):
        child.delete()

    deletion = run.delete()
    assert (len(deletion.deleted), deletion.kept, rows_left()) == (3, [], 0)
    with pytest.raises(BadInput, match="no enactment"):
        run.delete()
    assert finished(agent().run("Other", id="run")).answer == "The last word."


def test_an_ended_parents_audit_says_that_a_child_has_gone(tmp_path):
    run = finished(office.boss(tmp_path).run("Go"))
    gone = connect().runs()[0].id
    connect().get(gone).delete()
    report = run.audit(witness=False)

    assert (report.ok, report.absent_children, len(report.children)) == (True, [gone], 1)


def test_a_running_run_is_refused():
    post = Gatepost()

    async def script(dialog):
        await post.hold()

    run = Agent(Scripted(script)).start("Go")
    post.await_arrival()
    with pytest.raises(Refused, match="is being run"):
        run.delete()
    run.stop()
    assert run.audit(witness=False).ok


@pytest.mark.stores("sqlite")
def test_the_file_shrinks_and_its_neighbours_are_unharmed():
    def size():
        return sum(each.stat().st_size for each in connect().path.parent.glob("*.db*"))

    large, small = Agent(Scripted(["Done."])).run("word " * 400_000), agent().run("Go")
    assert size() > 2_000_000
    large.delete()

    assert size() < 204_000  # Nearly all of that is the empty tables and indexes, at a page each.
    assert finished(small).audit(witness=False).ok


@pytest.mark.parametrize("order", sampled(map(list, permutations(range(3))), every=4))
def test_forks_outlive_their_ancestors_in_any_order_and_nothing_outlives_the_last(order):
    root = finished(agent().run("Go", id="root"))
    middle = finished(root.fork(10, id="middle"))
    runs = {0: root, 1: middle, 2: middle.fork(5 if order[1] else 12, id="leaf")}
    for index in order:
        histories = {each: list(run.history()) for each, run in runs.items()}
        delete_despite_forks(runs.pop(index))
        assert {each.id for each in connect().runs()} == {run.id for run in runs.values()}
        for each, run in runs.items():
            assert list(run.history()) == histories[each]
            assert finished(run).audit(witness=False).faults == []
    assert rows_left() == 0


def test_nothing_that_an_unended_fork_reads_is_deleted(tmp_path):
    run = finished(office.boss(tmp_path).run("Go", id="run"))
    child = connect().get(connect().runs()[0].id)
    middle = run.fork(1, id="middle")
    leaf = middle.fork(1, id="leaf")
    middle.cancel()
    before = dump()
    for each in (run, child, middle):
        with pytest.raises(Refused, match="fork 'leaf' has not ended"):
            each.delete()
    assert dump() == before

    leaf.cancel()
    assert (child.delete().deleted, run.delete().kept) == ([child.id], ["run"])


def test_a_hidden_ancestor_keeps_its_id_and_no_more_than_its_forks_need():
    run = finished(agent().run("Go", id="run"))
    run.fork(10, id="run-2").cancel()
    assert run.delete().kept == ["run"]
    before = dump()
    assert "The last word" not in str(before)

    for use in (
        lambda: connect().get("run"),
        lambda: agent().run("Go", id="run"),
        lambda: agent().enqueue("Go", id="run"),
    ):
        with pytest.raises(BadInput, match="was deleted"):
            use()
    with pytest.raises(BadInput):
        run.fork(3)
    assert dump() == before


def test_a_fork_of_an_erased_and_deleted_run_passes_its_audit_in_another_store(tmp_path):
    run = finished(agent().run("Use sk-12345", id="run"))
    early, fork = run.fork(3), run.fork(10, id="fork")
    run.erase("sk-12345")
    early.cancel(), fork.cancel()
    run.delete()
    early.delete()
    fork.export(tmp_path / "fork.jsonl")
    (other := connect(":memory:")).import_(tmp_path / "fork.jsonl")

    assert other.get("fork").audit(fork.audit(witness=False).head, witness=False).faults == []


def test_a_log_that_was_cut_back_ends_there_so_that_no_copy_can_go_on():
    run = finished(agent().run("Go"))
    run.fork(13).cancel()
    run.delete()

    assert [(each.seq, each.kind) for each in handle_of(run).log.history(13)] == [(14, "ended")]


def test_a_stalled_owner_of_a_deleted_run_cannot_write_to_the_next_one():
    store, run = store_of(connect()), agent().enqueue("Go")
    lease = store.claim(run.id, "1 stalled elsewhere", 0)
    run.delete()
    store.release(store.claim(agent().enqueue("Go").id, "2 busy elsewhere", 60))

    assert store.commit([Batch(lease, [], Status.FAILED)])[0].verdict is CommitStatus.FENCED
