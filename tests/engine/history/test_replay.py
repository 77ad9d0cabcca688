from datetime import timedelta

import pytest
from pydantic import BaseModel

from enactor import Agent, BadInput, Net, Scripted, Seq, connect, free, inhibit, many, read, take
from enactor.database import Database
from enactor.engine.history.replay.replayer import replay
from enactor.engine.log.reading import Log
from enactor.run import handle_of
from enactor.storage.store import SqlStore
from enactor.testing import assert_replays
from tests.enactor.history.test_forks import Office
from tests.support.samples.jobs import jobs, request
from tests.support.samples.random_nets import seeded
from tests.support.samples.walks import walk
from tests.support.sizes import thorough
from tests.support.staging import until


def orders(*, price=lambda cents: cents, guard=None, ends="paid", version="1", extra=lambda net: None):
    """asked -> quote (by a driver) -> quoted -> pay -> paid"""
    net = Net("orders", version=version)
    asked, quoted, paid = net.place("asked", str, initial=["a"]), net.place("quoted", int), net.place("paid", int)

    @net.transition(puts=[quoted], role="clerk")
    def quote(order: str = take(asked), cents: int = free()):
        return quoted(cents)

    @net.transition(puts=[paid], guard=guard)
    def pay(cents: int = take(quoted)):
        return paid(price(cents))

    extra(net)
    if ends:
        net.ends_when(net.places[ends])
    return net


def record(net, id="job"):
    return net.run(id=id, drivers={"clerk": lambda: 500})


def waiving(net):
    net.transition(name="waive", priority=1)(lambda cents=take(net.places["quoted"]): None)


def archiving(net):
    net.transition(name="archive", role="clerk")(lambda cents=take(net.places["paid"]): None)


@pytest.mark.parametrize(
    ("change", "cause", "transition", "words"),
    [
        ({"price": lambda cents: cents + 1}, "other_tokens", "pay", "501"),
        ({"price": lambda cents: cents // 0}, "raises", "pay", "ZeroDivisionError"),
        ({"guard": lambda cents: cents < 100}, "not_enabled", "pay", "no longer enabled"),
        ({"extra": waiving}, "other_transition", "pay", "'waive' was added"),
        ({"ends": "quoted"}, "earlier_end", "pay", "would have ended"),
        ({"ends": None, "extra": archiving}, "later_end", None, "'archive' is enabled"),
    ],
)
def test_the_first_difference_is_reported_with_what_was_recorded_and_what_came_out(change, cause, transition, words):
    before = list(record(orders()).history())
    found = (run := orders(**change).get("job")).replay()

    assert (found.ok, found.divergence.cause, found.divergence.transition) == (False, cause, transition)
    assert words in str(found) and found.divergence.recorded
    assert list(run.history()) == before


def test_a_changed_structure_that_behaves_the_same_replays():
    record(orders())
    net = Net("orders", version="2")
    asked, quoted, paid = net.place("asked", str), net.place("quoted", int), net.place("paid", int)
    rate, stopped = net.place("rate", int, initial=[1]), net.place("stopped")

    @net.transition(puts=[quoted], role="sales")
    def quote(renamed: str = take(asked), cents: int = free(), note: str = free("")):
        return quoted(cents)

    @net.transition(puts=[paid])
    def pay(cents: int = take(quoted), times: int = read(rate), halted: None = inhibit(stopped)):
        return paid(cents * times)

    found = net.get("job").replay()
    assert (found.ok, found.firings) == (True, 2) and "place 'rate' was added" in found.changes


def test_a_colour_may_gain_a_field_but_not_lose_one():
    def counting(colour):
        net = Net("counting")
        start, end = net.place("start", int, initial=[1]), net.place("end", colour)
        net.transition(puts=[end], name="count")(lambda n=take(start): end(colour()))
        return net

    class Old(BaseModel):
        tags: frozenset[str] = frozenset("abc")

    class Wider(Old):
        note: str = ""

    class Bare(BaseModel):
        pass

    counting(Old).run(id="job")
    assert counting(Wider).get("job").replay() and not counting(Bare).get("job").replay()


@pytest.mark.parametrize("net", [*thorough("gate"), "plan+gate"])
def test_an_agent_and_its_forks_replay_from_the_store_alone_and_call_nothing(net):
    office = Office()
    parent = office.finished(net=net)
    forks = [parent.fork(seq).wait() for seq in range(1, parent.summary.seq, 3)]
    forks += [parent.fork(message="Thanks").wait(), parent.fork().send("Later").wait(), parent.fork()]
    effects = office.mails, list(office.refunds)

    for run in (parent, *forks):
        found = connect(read_only=True).get(run.id).replay()
        assert (found.divergence, found.firings) == (None, len(list(run.history(kind="fired"))))
    assert (office.mails, office.refunds) == effects


def test_unchanged_code_never_differs_on_random_nets_with_timers_crashes_and_held_results():
    store, firings = SqlStore(":memory:"), 0
    store.now_ms = lambda: 0
    for seed in range(20):
        name, net = walk(store, seed)
        with seeded(seed):
            found = replay(Log(store, name), net)
            assert found.ok, str(found)
        firings += found.firings
    store.close()
    assert firings > 100


def test_a_timer_is_held_to_the_recorded_times():
    request(None, expires=timedelta(milliseconds=20)).run(id="lapsed", stay=True)
    decided = request(None, expires=timedelta(days=1)).run(id="decided")
    until(lambda: decided.fork().summary.created_ms > decided.summary.created_ms + 5)
    next(each for each in decided.waiting if each.kind == "manager").approve()
    decided.wait()

    assert request(None, expires=timedelta(milliseconds=20)).get("lapsed").replay() and decided.replay()
    assert "not be due yet" in str(request(None, expires=timedelta(days=1)).get("lapsed").replay())
    assert "before 'approve' was decided" in str(
        request(None, expires=timedelta(milliseconds=1)).get("decided").replay()
    )


def test_a_failed_run_says_whether_it_would_fail_again():
    broken = orders(price=lambda cents: cents // 0)
    assert record(broken).status == "failed"

    assert "would fail again" in str(broken.get("job").replay())
    assert "'pay' can fire now" in str(orders().get("job").replay())
    assert orders().resume("job").replay().firings == 2


def test_a_migrated_run_replays_from_its_migration_and_before_it_on_the_old_net():
    old, new = orders(), orders(version="2")
    run = old.run(id="job")
    seq = run.summary.seq
    new.migrate("job").waiting[0].complete({"cents": 5})

    found = new.resume("job").replay()
    assert (found.ok, found.firings) == (True, 2) and "migrated" in found.notes[0]
    assert old.get("job").replay(until=seq).changes == []


def test_what_rests_on_an_erased_value_is_taken_as_recorded_and_the_rest_is_still_checked():
    def measuring(bonus):
        net = Net("measuring")
        text, size, score = (
            net.place("text", str, initial=["hunter2!!"]),
            net.place("size", int),
            net.place("score", int),
        )
        net.transition(puts=[size], name="measure")(lambda secret=take(text): size(len(secret)))
        net.transition(puts=[score], name="rate")(lambda n=take(size): score(n + bonus))
        return net

    measuring(0).run(id="job").erase("hunter2")
    found = measuring(0).get("job").replay()
    assert (found.ok, found.firings) == (True, 1) and "erased" in found.notes[0]
    assert measuring(1).get("job").replay().divergence.transition == "rate"


def appending(count, item=lambda n: f"item {n}"):
    net = Net("appending")
    left, items = net.place("left", int, initial=[count]), net.place("items", Seq[str], initial=[Seq()])

    @net.transition(puts=[many(left), items])
    def append(n: int = take(left), so_far: Seq[str] = take(items)):
        return left(*[n - 1] * (n > 1)) + items(so_far.append(item(n)))

    return net


def test_a_sequence_is_compared_by_what_was_appended(monkeypatch):
    run, reads = appending(200).run(id="job"), []
    monkeypatch.setattr("enactor.engine.log.packing.Unpacker._items", lambda *given: reads.append(given) or [])
    assert run.replay().firings == 200 and len(reads) == 1

    monkeypatch.undo()
    found = (
        appending(200, lambda n: f"item {n}" if n != 7 else "odd")
        .get(run.id, db=Database(handle_of(run).session))
        .replay()
    )
    assert found.divergence.replayed["put"][-1]["value"] == {"appended": ["odd"]}


def test_a_production_run_becomes_a_regression_test(tmp_path):
    record(orders()).export(exported := tmp_path / "job.jsonl")
    Agent(Scripted(["Hi."])).run("Hello")

    for source in (exported, connect().path, connect()):
        assert [each.enactment for each in assert_replays(orders(), source)] == ["job"]
        with pytest.raises(AssertionError, match=r"(?s)at event \d+.*'pay' puts other tokens.*500.*499"):
            assert_replays(orders(price=lambda cents: cents - 1), source, "job")
    with pytest.raises(BadInput, match="no run of net 'jobs'"):
        assert_replays(jobs(None), exported)


def test_a_net_that_is_not_an_agents_has_to_be_given():
    record(orders())
    with pytest.raises(BadInput, match="needs its net"):
        connect().get("job").replay()
