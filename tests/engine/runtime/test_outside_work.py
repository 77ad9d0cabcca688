"""Work that is started from outside the owner's process."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

from enactor import Agent, BadInput, Net, Refused, Scripted, Stale, Tokens, call, connect, free, take
from enactor.engine.control import outside_work
from enactor.engine.log.work import Safety
from enactor.run import handle_of
from tests.support.agents import Shop
from tests.support.cli import enactor
from tests.support.internals import store_of
from tests.support.samples.jobs import jobs
from tests.support.samples.payments import due, net, suspicions, unchecked
from tests.support.sizes import sampled
from tests.support.staging import until

DAY_SECONDS = 24 * 3600
PAST_THE_LIMIT = timedelta(seconds=outside_work.TIMEOUT_SECONDS + 1)


@pytest.fixture
def run(db):
    run = net.run(due(500), id="bill", db=db)
    yield run
    assert_sound(run)


def row(run, kind):
    (found,) = [each for each in run.waiting if each.kind == kind]
    return found


def outcome(run):
    return run.at().marking.get("closed")


def story(run):
    return [(each.kind, each.actor) for each in run.history(1) if each.kind not in ("offered", "withdrawn")]


def copy_of(run):
    run.export(exported := io.StringIO(), format="jsonl")
    (other := connect(":memory:")).import_(io.StringIO(exported.getvalue()))
    return other


def assert_sound(run):
    for audit in (run.audit(), copy_of(run).get(run.id).audit()):
        assert audit.ok, audit.json()
    assert run.replay().divergence is None


def test_started_work_outlasts_restarts_and_is_completed_by_its_starter(run):
    work = row(run, "bank").start(by="teller")
    for _ in range(2):
        assert (run.wait().status, run.at().status, run.waiting) == ("waiting", "waiting", [])
    assert run.summary.due_ms == round(work.deadline.timestamp() * 1000)
    work.complete({"receipt": "R-1"})
    assert outcome(run.wait()) == ["paid 500: R-1"]
    assert story(run) == [("started", "teller"), ("fired", "teller"), ("ended", "engine")]


def test_work_can_be_started_and_completed_with_no_owner_at_all(run):
    row(run, "bank").start().complete({"receipt": "R-1"})
    assert_sound(run)
    assert outcome(run.wait()) == ["paid 500: R-1"]


def test_of_competing_starters_and_their_rivals_exactly_one_wins(run):
    def start(each):
        with suppress(Stale):
            return each.start()

    with ThreadPoolExecutor(8) as pool:
        assert len([won for won in pool.map(start, run.waiting * 4) if won]) == 1


@pytest.mark.parametrize("is_applied", [False, True])
def test_nobody_else_can_complete_it_or_its_rival(run, is_applied):
    bank, clerk = row(run, "bank"), row(run, "clerk")
    bank.start(by="teller")
    if is_applied:
        run.wait()
    with pytest.raises(Stale, match="started by teller"):
        bank.complete({"receipt": "forged"})
    with pytest.raises(Stale):
        clerk.complete()
    with pytest.raises(BadInput, match="not a ticket"):
        outside_work.redeem(store_of(run), bank.workitem, "guess")


def test_no_timer_takes_its_tokens(run, skip):
    work = row(run, "bank").start(timeout_seconds=DAY_SECONDS)
    skip(timedelta(hours=2))
    assert outcome(run.wait()) is None
    work.complete({"receipt": "R-1"})
    assert outcome(run.wait()) == ["paid 500: R-1"]


def test_an_earlier_decision_in_the_mail_cannot_lead_to_its_tokens_being_taken(db):
    run = net.run(due(500) + suspicions(1), db=db)
    row(run, "police").complete()
    work = row(run, "bank").start()
    assert outcome(run.wait()) is None
    work.complete({"receipt": "R-1"})
    assert outcome(run.wait()) == ["paid 500: R-1"]
    assert_sound(run)


def test_its_tokens_can_be_read_until_its_result_comes(db):
    run = net.run(due(500) + unchecked(1, 2), db=db)
    work = row(run, "bank").start()
    first, second = run.wait().waiting
    first.complete()
    work.complete({"receipt": "R-1"})
    with pytest.raises(Stale, match="decided first"):
        second.complete()
    assert outcome(run.wait()) == ["checked 500", "paid 500: R-1"]


def test_unsafe_work_is_in_doubt_once_its_time_is_up_and_a_retry_has_the_same_key(run, skip):
    first = row(run, "bank").start()
    skip(PAST_THE_LIMIT)
    (doubt,) = run.wait().waiting
    assert (doubt.kind, doubt.deadline) == ("in_doubt", None) and "time limit" in doubt.reason
    with pytest.raises(Refused, match="in doubt"):
        doubt.start()
    doubt.resolve(retry=True)
    assert row(run.wait(), "bank").start().key == first.key


@pytest.mark.parametrize("is_doubted", [False, True])
def test_a_result_past_the_limit_still_counts_if_nobody_has_decided(run, skip, is_doubted):
    work = row(run, "bank").start()
    run.wait()
    skip(PAST_THE_LIMIT)
    if is_doubted:
        run.wait()
    work.complete({"receipt": "slow"})
    assert run.waiting == []
    assert outcome(run.wait()) == ["paid 500: slow"]


@pytest.mark.parametrize("safety", ["idempotent", "read_only"])
def test_safe_work_is_offered_again_and_the_first_result_is_only_recorded(run, skip, safety):
    first = row(run, "bank").start(safety=safety)
    skip(PAST_THE_LIMIT)
    second = row(run.wait(), "bank").start(safety=safety)
    assert second.key == first.key
    with pytest.raises(Stale, match="recorded as late"):
        first.complete({"receipt": "first"})
    second.complete({"receipt": "second"})
    assert outcome(run.wait()) == ["paid 500: second"]
    assert [each.details["free"] for each in run.history(kind="late")] == [{"receipt": "first"}]


def test_a_second_result_is_refused_and_recorded(run):
    work = row(run, "bank").start()
    work.complete({"receipt": "first"})
    with pytest.raises(Stale, match="recorded as late"):
        work.complete({"receipt": "second"})
    with pytest.raises(Stale):
        work.fail("No.")
    assert outcome(run.wait()) == ["paid 500: first"]
    assert len(list(run.history(kind="late"))) == 1


def test_a_cancel_names_the_work_that_it_cut_off_and_its_result_is_kept(run):
    bank = row(run, "bank")
    work = bank.start(by="teller")
    run.cancel(by="boss")
    with pytest.raises(Stale, match="cancelled"):
        work.complete({"receipt": "R-1"})
    assert story(run) == [("started", "teller"), ("ended", "boss"), ("late", "teller")]
    assert next(run.history(kind="ended")).details["in_doubt"] == [bank.workitem]


def test_failing_it_offers_it_again_or_fails_the_run(run):
    row(run, "bank").start().fail("The line was busy.", retry=True)
    assert row(run.wait(), "bank").reason == "The line was busy."
    row(run, "bank").start().fail("No such account.")
    assert (run.wait().status, run.reason) == ("failed", "No such account.")
    assert row(run.wait(), "bank")


def test_nothing_starts_in_a_failed_run(db):
    run = net.run(due(500) + suspicions(1), db=db)
    row(run, "police").start().fail("No.")
    with pytest.raises(Refused, match="is failed"):
        row(run.wait(), "bank").start()


def test_a_result_in_the_mail_overrules_a_batch_that_times_the_work_out(run, skip, monkeypatch):
    work = row(run, "bank").start(safety="idempotent")
    run.wait()
    skip(PAST_THE_LIMIT)
    commit = store_of(run).commit

    def overtaken(batches, **options):
        monkeypatch.setattr(store_of(run), "commit", commit)
        assert [event.kind for event in batches[0].events][0] == "released"  # noqa: RUF015
        work.complete({"receipt": "just in time"})
        return commit(batches, **options)

    monkeypatch.setattr(store_of(run), "commit", overtaken)
    assert outcome(run.wait()) == ["paid 500: just in time"]


def test_a_live_owner_keeps_the_time_limit(run):
    run.start(stay=True)
    work = row(run, "bank").start(timeout_seconds=0.05)
    until(lambda: [each for each in run.waiting if each.kind == "in_doubt"])
    work.complete({"receipt": "slow"})
    assert run.join(60) and outcome(run) == ["paid 500: slow"]


def test_a_fork_inherits_neither_the_ticket_nor_the_right_to_start(run):
    work = row(run, "bank").start()
    before, during = run.fork(), run.wait().fork()
    with pytest.raises(Refused, match="is a fork"):
        row(before, "bank").start()
    work.complete({"receipt": "R-1"})
    for fork in (before, during):
        row(fork.wait(), "in_doubt").resolve(retry=True)
        again = row(fork.wait(), "bank").start()
        again.complete({"receipt": fork.id})
        assert outcome(fork.wait()) == [f"paid 500: {fork.id}"] and again.key != work.key
        assert_sound(fork)
    assert outcome(run.wait()) == ["paid 500: R-1"]


def test_read_only_work_starts_in_a_fork(run):
    row(fork := run.fork(), "bank").start(safety="read_only").complete({"receipt": "R-1"})
    assert outcome(fork.wait()) == ["paid 500: R-1"]


@pytest.mark.parametrize("is_applied", [False, True])
def test_a_ticket_holds_in_a_store_that_imports_the_run_and_is_not_in_the_export(run, is_applied):
    bank = row(run, "bank")
    ticket = outside_work.start(store_of(run), bank._offer, "teller", outside_work.Safety.UNSAFE, 300).ticket
    if is_applied:
        run.wait()
    run.export(exported := io.StringIO(), format="jsonl")
    assert ticket not in exported.getvalue()
    other = copy_of(run)
    with pytest.raises(Stale, match="started by teller"):
        other.workitem(bank.workitem)
    outside_work.complete(
        store_of(other), outside_work.redeem(store_of(other), bank.workitem, ticket), None, {"receipt": "R"}, "t"
    )
    assert outcome(net.resume(run.id, db=other)) == ["paid 500: R"]


def test_a_child_s_time_limit_wakes_its_parent(db, skip):
    outer = Net("outer")
    asked, done = outer.place("asked", int, initial=[500]), outer.place("done", int)

    @outer.transition(puts=[done], role="delegate")
    def delegate(cents: int = take(asked), count: int = free()) -> Tokens:
        return done(count)

    outer.driver("delegate", idempotent=True)(lambda cents: net.child(due(cents), result=lambda marking: 1))
    work = row(run := outer.run(db=db), "bank").start()
    assert run.wait().summary.due_ms == round(work.deadline.timestamp() * 1000)
    skip(PAST_THE_LIMIT)
    assert row(run.wait(), "in_doubt")
    work.complete({"receipt": "R-1"})
    assert run.wait().status == "finished"


def test_a_review_that_is_cut_off_approves_nothing(db, skip):
    shop = Shop()
    run = Agent(Scripted([call("refund", order="17", cents=5), "Done."]), tools=shop.tools, db=db).run("Go")
    outside_work.start(store_of(db), row(run, "approval")._offer, "ann", Safety.UNSAFE, 300)  # `Waiting` would refuse.
    skip(PAST_THE_LIMIT)
    row(run.wait(), "in_doubt").resolve(retry=True)
    assert row(run.wait(), "approval") and shop.refunds == []
    assert [each.outcome for each in run.audit().calls] == ["waiting"]


def test_the_command_line_shows_it_as_under_way_and_not_as_cut_off(run, path):
    row(run, "bank").start()
    run.wait()
    assert [each["phase"] for each in enactor("show", run.id, "--db", str(path), "--json").json["under_way"]] == [
        "started"
    ]
    assert "cut off" not in enactor("inbox", "--db", str(path)).err


@pytest.mark.parametrize("wrong", [{"timeout_seconds": 0}, {"timeout_seconds": float("nan")}, {"safety": "safe"}])
def test_bad_terms_start_nothing(run, wrong):
    with pytest.raises(BadInput):
        row(run, "bank").start(**wrong)
    assert not handle_of(run).mail


@pytest.mark.parametrize("seed", sampled(range(6), every=3))
def test_in_any_order_a_result_fires_if_it_was_accepted_and_is_late_if_not(seed, skip):
    draw = random.Random(seed)
    run = net.run(due(1, 2, 3, 4), db=connect(":memory:"))
    seen, started, accepted, refused = [], [], [], []
    for step in range(40):
        seen += run.waiting
        with suppress(Refused, IndexError):
            match draw.choice(["start"] * 3 + ["complete"] * 2 + ["fail", "void", "retry", "skip"] + ["resume"] * 3):
                case "start":
                    bank = draw.choice([each for each in seen[-8:] if each.kind == "bank"])
                    started.append(bank.start(safety=draw.choice(["unsafe", "idempotent"]), timeout_seconds=100))
                case "complete":
                    work = draw.choice(started)
                    refused.append(str(step))
                    work.complete({"receipt": str(step)})
                    accepted.append(refused.pop())
                case "fail":
                    draw.choice(started).fail("No.", retry=True)
                case "void":
                    draw.choice([each for each in seen if each.kind == "clerk"]).complete()
                case "retry":
                    draw.choice([each for each in seen if each.kind == "in_doubt"]).resolve(retry=True)
                case "skip":
                    skip(timedelta(seconds=101))
                case "resume":
                    run.wait()
    assert_sound(run)
    for kind, expected in (("fired", accepted), ("late", refused)):
        results = run.wait().history(kind=kind, transition="pay")
        assert sorted(each.details["free"]["receipt"] for each in results) == sorted(expected)


def test_a_password_in_the_reason_for_a_failure_is_not_stored(db):
    run = jobs(db).run()
    run.waiting[0].start().fail("cannot reach postgresql://ann:s3cret-pw@db/x")
    assert "s3cret-pw" not in str(handle_of(run).mail)
    assert run.wait().reason == "cannot reach postgresql://[hidden]@db/x"


def test_unsafe_work_that_failed_its_run_is_started_again_only_after_a_decision(db):
    run = jobs(db).run()
    run.waiting[0].start().fail("Given up.")
    assert (run.wait().status, run.wait().status) == ("failed", "waiting")

    with pytest.raises(Refused, match="failed before its run was resumed"):
        run.waiting[0].start()
    (doubt,) = run.wait().waiting
    assert (doubt.kind, "failed before" in doubt.reason) == ("in_doubt", True)
    doubt.resolve(retry=True)
    run.wait().waiting[0].start().complete({"result": "done"})
    assert run.wait().marking["done"] == ("done",)
