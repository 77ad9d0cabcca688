import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from enactor import (
    Agent,
    BadInput,
    Net,
    Scripted,
    ToolContext,
    UnknownId,
    Worker,
    ask,
    connect,
    const,
    take,
    tool,
    workflow,
)
from enactor.testing import Clock
from tests.support.cli import enactor
from tests.support.internals import store_of
from tests.support.staging import die, until

MONDAY = datetime(2030, 1, 7, 8, 0, 1, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def echo(name="echo", **options):
    return Agent(Scripted(lambda dialog: dialog[0].text), name=name, **options)


def ids(app):
    return sorted(each.id for each in app.db.runs())


@pytest.mark.stores("sqlite", "postgres")
def test_each_tick_has_one_run_however_many_workers_there_are():
    agent = echo()
    with Clock(at=MONDAY) as clock, Worker(agent), Worker(agent), Worker(agent):
        schedule = agent.schedule("0 9 * * *", "Report", id="daily", labels={"tenant": "acme"}, priority=2)
        clock.advance(3 * DAY)

        assert ids(agent) == [f"daily@2030-01-0{day}T09:00Z" for day in (7, 8, 9)]
        assert schedule.next_tick == datetime(2030, 1, 10, 9, tzinfo=UTC)
        assert (schedule.last_run.id, schedule.last_run.answer) == ("daily@2030-01-09T09:00Z", "Report")
        assert schedule.last_run.summary.labels == {"tenant": "acme", "schedule": "daily"}
        assert next(schedule.last_run.history()).details["priority"] == 2
        assert agent.db.get("schedule:daily").audit().ok


@pytest.mark.parametrize(
    ("cron", "tick"),
    [
        ("@hourly", "2030-01-07T09:00"),
        (" @Daily", "2030-01-08T00:00"),
        ("@weekly", "2030-01-13T00:00"),
        ("@monthly", "2030-02-01T00:00"),
        ("@yearly", "2031-01-01T00:00"),
        ("0 9 * * sat-sun", "2030-01-12T09:00"),
        ("*/60 * * * MON-SUN", "2030-01-07T09:00"),
    ],
)
def test_the_usual_short_forms(cron, tick):
    with Clock(at=MONDAY):
        assert echo().schedule(cron, "Report", id="s").next_tick == datetime.fromisoformat(f"{tick}Z")


def test_nets_and_workflows_get_their_typed_input():
    class Order(BaseModel):
        price: Decimal

    with Net("billing") as net:
        orders, totals = net.place("orders", Order), net.place("totals", Decimal)
        count = net.constant("count", int)

        @net.transition(puts=[totals])
        def total(order=take(orders), count=const(count)):
            return totals(order.price * count)

    @workflow
    def double(order: Order) -> Decimal:
        return 2 * order.price

    with Clock(net, double, at=MONDAY) as clock:
        first = net.schedule("0 9 * * *", orders(Order(price="1.10")), constants={"count": 3}, id="net")
        second = double.schedule("0 9 * * *", Order(price="1.10"), id="flow")
        clock.advance(HOUR)

    assert net.get(first.last_run.id).marking.one(totals) == Decimal("3.30")
    assert double.get(second.last_run.id).answer == Decimal("2.20")


def test_a_scheduled_run_gets_the_deps_of_its_sender():
    @tool(read_only=True)
    def whose(context: ToolContext) -> str:
        return context.deps

    @workflow(deps=lambda run: f"{run.sender} of {run.labels['tenant']}")
    def ask_whose() -> str:
        return whose()

    with Clock(ask_whose, at=MONDAY) as clock:
        schedule = ask_whose.schedule("0 9 * * *", id="who", by="ada", labels={"tenant": "acme"})
        clock.advance(HOUR)
    assert schedule.last_run.answer == "ada of acme"


@pytest.mark.parametrize(
    ("options", "days"), [({}, [9]), ({"missed": "skip"}, []), ({"missed": "all", "overlap": "allow"}, [7, 8, 9])]
)
def test_missed_ticks(options, days):
    agent = echo()
    with Clock(agent, at=MONDAY) as clock:
        schedule = agent.schedule("0 9 * * *", "Report", id="daily", **options)
        clock.jump(3 * DAY)
        agent.schedule("0 9 * * *", "Report", id="daily", **options)  # The app starts again.
        clock.advance(timedelta(0))

        assert ids(agent) == [f"daily@2030-01-0{day}T09:00Z" for day in days]
        assert ("No worker came" in (schedule.reason or "")) == (not days)
        clock.advance(HOUR)
        assert schedule.last_run.id == "daily@2030-01-10T09:00Z"


@pytest.mark.parametrize(("overlap", "runs"), [("skip", 1), ("allow", 2)])
def test_overlap(overlap, runs):
    approve = workflow(lambda: ask("Pay?"), name="approve")
    with Clock(approve, at=MONDAY) as clock:
        schedule = approve.schedule("0 9 * * *", id="pay", overlap=overlap)
        clock.advance(2 * DAY)

        assert len(ids(approve)) == len(approve.db.inbox()) == runs
        assert ("pay@2030-01-07T09:00Z was still waiting" in (schedule.reason or "")) == (overlap == "skip")
        schedule.last_run.cancel()
        clock.advance(DAY)
        assert (len(ids(approve)), schedule.reason) == (runs + 1, None)


def test_a_failed_run_does_not_hold_up_the_next():
    broken = workflow(lambda: 1 / 0, name="broken")
    with Clock(broken, at=MONDAY) as clock:
        broken.schedule("0 9 * * *", id="daily")
        clock.advance(2 * DAY)
    assert [each.status for each in broken.db.runs()] == ["failed", "failed"]


@pytest.mark.parametrize(
    ("cron", "start", "hours", "ticks"),
    [
        ("30 2 * * *", "2030-03-30T00:00Z", 49, ["03-30T01:30", "03-31T01:00", "04-01T00:30"]),  # 02:30 is left out.
        ("30 2 * * *", "2030-10-26T00:00Z", 50, ["10-26T00:30", "10-27T00:30", "10-28T01:30"]),  # It comes twice.
        ("30 2 * * *", "2030-10-27T01:15Z", 25, ["10-28T01:30"]),  # It is made between the two.
        ("30 * * * *", "2030-10-27T00:00Z", 3, ["10-27T00:30", "10-27T01:30", "10-27T02:30"]),
    ],
)
def test_daylight_saving(cron, start, hours, ticks):
    agent = echo()
    with Clock(agent, at=datetime.fromisoformat(start)) as clock:
        agent.schedule(cron, "Report", id="s", timezone="Europe/Paris")
        clock.advance(hours * HOUR)
    assert ids(agent) == [f"s@2030-{tick}Z" for tick in ticks]


def test_the_latest_missed_tick_is_found_in_a_repeated_hour():
    agent = echo()
    with Clock(agent, at=datetime(2030, 10, 20, tzinfo=UTC)) as clock:
        agent.schedule("30 2 * * *", "Report", id="s", timezone="Europe/Paris")
        clock.jump(datetime(2030, 10, 27, 1, 15, tzinfo=UTC))
        clock.advance(HOUR)
    assert ids(agent) == ["s@2030-10-27T00:30Z"]


def test_scheduling_again_writes_nothing_unless_something_changed():
    agent = echo(deps="key")
    with Clock(agent, at=MONDAY) as clock:
        schedule = agent.schedule("0 9 * * *", "Old", id="s")
        log = agent.db.get("schedule:s")
        seq = log.summary.seq
        echo(deps="another process's").schedule("0  9 * * *", "Old", id="s")
        assert log.summary.seq == seq

        agent.schedule("30 8 * * *", "New", id="s")
        clock.advance(2 * HOUR)
        assert (ids(agent), schedule.last_run.answer) == (["s@2030-01-07T08:30Z"], "New")
        with pytest.raises(BadInput, match="runs agent 'echo'"):
            echo("other").schedule("0 9 * * *", "Mine", id="s")
        assert log.audit().ok


def test_a_schedule_waits_for_a_worker_with_its_code_and_follows_a_deploy():
    old, new = echo(None, system="Old"), echo(None, system="New")
    with Clock(new, at=MONDAY) as clock:
        schedule = old.schedule("0 9 * * *", "Report", id="s")
        clock.advance(2 * HOUR)
        assert (ids(new), "It needs an unnamed agent" in schedule.reason) == ([], True)

        new.schedule("0 9 * * *", "Report", id="s")
        clock.advance(timedelta(0))
        assert schedule.last_run.settings["system"] == "New"


@pytest.mark.stores("sqlite", "postgres")
def test_pausing_unpausing_and_removing():
    agent = echo()
    with Clock(agent, at=MONDAY) as clock:
        schedule = agent.schedule("0 9 * * *", "Report", id="s")
        clock.jump(2 * HOUR)
        schedule.pause()
        agent.schedule("0 10 * * *", "Report", id="s")
        clock.advance(2 * DAY)
        assert (schedule.paused, schedule.next_tick, ids(agent), agent.db.inbox()) == (True, None, [], [])

        schedule.unpause()
        clock.advance(DAY)
        assert agent.db.get("schedule:s").audit().ok
        schedule.remove()
        clock.advance(DAY)
        assert (ids(agent), agent.db.schedules()) == (["s@2030-01-10T10:00Z"], [])
        with pytest.raises(UnknownId, match="no schedule 's'"):
            schedule.pause()


def test_a_schedule_is_not_a_run_to_filters_and_forks():
    agent = echo()
    agent.schedule("0 9 * * *", "Report", id="s", labels={"tenant": "acme"})

    assert agent.db.runs() == agent.db.runs(status="waiting") == agent.db.runs(labels={"tenant": "acme"}) == []
    assert agent.db.inbox() == []
    with pytest.raises(BadInput, match="cannot be forked"):
        agent.db.get("schedule:s").fork()
    with pytest.raises(BadInput, match="only workers run"):
        agent.resume("schedule:s")
    with pytest.raises(BadInput, match="is a schedule"):
        agent.db.get("schedule:s").rerun(agent)
    with pytest.raises(BadInput, match="is a schedule"):
        agent.migrate("schedule:s")
    for edit in ({"message": "Go"}, {"marking": {"next_tick": []}}):
        with pytest.raises(BadInput, match="is a schedule"):
            agent.db.get("schedule:s").fork(**edit)
    agent.db.get("schedule:s").cancel()
    assert agent.db.schedules() == []
    assert not agent.schedule("0 9 * * *", "Report", id="s").paused


def test_a_schedule_survives_export_and_import(tmp_path):
    there = echo(db=tmp_path / "there.db")
    with Clock(there, at=MONDAY) as clock:
        echo().schedule("0 9 * * *", "Report", id="s")
        connect().export("schedule:s", tmp_path / "s.jsonl")
        there.db.import_(tmp_path / "s.jsonl")
        clock.advance(HOUR)
    assert there.db.schedule("s").last_run.answer == "Report"


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"cron": "61 9 * * *"}, "Bad minute"),
        ({"cron": "0 0 9 * * *"}, "five fields"),
        ({"cron": "0 9 30 2 *"}, "Bad day-of-month"),
        ({"cron": "0 9 */20 * 1#2"}, "matches no day"),
        ({"cron": "@reboot"}, "one of @hourly"),
        ({"cron": "*/90 * * * *"}, "minute can be at most 60"),
        ({"cron": "0 */48 * * *"}, "hour can be at most 24"),
        ({"cron": None}, "not a cron line"),
        ({"timezone": "Mars/Olympus"}, "no time zone"),
        ({"timezone": "../etc"}, "no time zone"),
        ({"timezone": "Europe"}, "no time zone"),
        ({"missed": "some"}, "missed is one of"),
        ({"missed": "all"}, "overlap='allow'"),
        ({"labels": {"schedule": "mine"}}, "holds the schedule's id"),
        ({"id": None}, "needs an id"),
        ({"id": "a/b"}, "cannot be an id"),
    ],
)
def test_bad_input_changes_nothing(options, problem):
    agent = echo()
    schedule = agent.schedule("0 9 * * 1", "Report", id="s")
    before = schedule.json()
    with pytest.raises(BadInput, match=problem):
        agent.schedule(**{"cron": "0 10 * * *", "prompt": "Other", "id": "s"} | options)
    assert [each.json() for each in agent.db.schedules()] == [before]


def test_a_tick_that_cannot_be_queued_is_skipped_and_the_schedule_goes_on():
    agent = echo()
    with Clock(agent, at=MONDAY) as clock:
        schedule = agent.schedule("0 9 * * *", "Report", id="s")
        store, commit = store_of(agent.db), store_of(agent.db).commit

        def refusing(batches, **options):
            if getattr(batches[0].lease, "id", "") == "s@2030-01-07T09:00Z":
                raise BadInput("It does not fit.")
            return commit(batches, **options)

        store.commit = refusing
        clock.advance(2 * HOUR)
        assert "It does not fit." in schedule.reason
        clock.advance(DAY)
    assert ids(agent) == ["s@2030-01-08T09:00Z"]


def _die_at_commit(number):
    agent = echo()
    store, commit, count = store_of(agent.db), store_of(agent.db).commit, iter(range(1, 100))

    def dying(*args, **options):
        receipts = commit(*args, **options)
        return die() if next(count) == number else receipts

    store.commit = dying
    with Clock(agent, at=MONDAY + HOUR) as clock:
        clock.advance(timedelta(0))


@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize("is_changed", [False, True])
def test_a_worker_that_is_killed_at_any_commit_of_a_tick_leaves_one_run(processes, number, is_changed):
    agent = echo()
    with Clock(agent, at=MONDAY) as clock:
        schedule = agent.schedule("0 9 * * *", "Report", id="s")
        process = processes.start(_die_at_commit, number)
        until(lambda: process.exitcode)
        clock.jump(MONDAY + HOUR + timedelta(minutes=1))
        agent.schedule("0 9 * * *", "Changed" if is_changed else "Report", id="s")
        clock.advance(HOUR)

        assert (ids(agent), schedule.last_run.status, schedule.reason) == (["s@2030-01-07T09:00Z"], "finished", None)
        assert agent.db.inbox() == []


def test_a_tick_stores_and_reads_no_more_as_the_schedule_ages():
    waits = workflow(lambda text: ask("Go?"), name="waits")
    with Clock(waits, at=MONDAY) as clock:
        schedule = waits.schedule("* * * * *", "long " * 1000, id="s")
        clock.advance(timedelta(minutes=70))
        store, read = store_of(waits.db), []
        assert sum("long long" in text for each in store.events("schedule:s") for text in each.values) == 1

        events = store.events
        store.events = lambda *args: (read.append(each) or each for each in events(*args))
        assert schedule.next_tick == datetime(2030, 1, 7, 9, 11, tzinfo=UTC)
        assert len(read) < 128 < waits.db.get("schedule:s").summary.seq


def test_the_command_line():
    agent = echo(db=connect())
    assert "There are no schedules" in enactor("schedules").err
    with Clock(agent, at=MONDAY) as clock:
        agent.schedule("0 9 * * 1", "Report", id="weekly")
        clock.advance(DAY)

        assert "weekly@2030-01-07T09:00Z (finished)" in enactor("schedules").out
        assert "paused" in enactor("schedules", "pause", "weekly", "--by", "ada").out
        assert [each.actor for each in agent.db.get("schedule:weekly").history(transition="pause", kind="fired")] == [
            "ada"
        ]
        unpaused = json.loads(enactor("schedules", "unpause", "weekly", "--json").out)
        assert unpaused["next_tick"] == "2030-01-14T09:00:00.000Z"
        assert json.loads(enactor("schedules", "--json").out) == [unpaused]
        for bad in (["pause"], ["pause", "other"], ["weekly"]):
            assert enactor("schedules", *bad).code == 2
        assert enactor("schedules", "remove", "weekly").code == 0
        assert agent.db.schedules() == []
