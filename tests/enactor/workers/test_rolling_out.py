"""Runs that outlive the code, the clock or the connection that they began with."""

import logging
import socket
import time
from datetime import timedelta

import pytest

from enactor import Agent, Scripted, Worker, call, connect, workspace_tools
from enactor.engine.errors import LeaseLost, StoreBusy
from enactor.engine.log.store import ClaimQuery
from enactor.engine.runtime import children
from enactor.engine.runtime.runtime import Runtime
from enactor.storage import database
from tests.support.cli import enactor
from tests.support.internals import store_of
from tests.support.samples import fleet
from tests.support.samples.fleet import effects
from tests.support.samples.jobs import jobs
from tests.support.staging import until


def reach(status, run):
    until(lambda: run.status == status)


def boss_of(helper):
    def script(dialog):
        return "Done." if dialog[-1].results else call("helper", task=dialog[0].text)

    return Agent(Scripted(script), name="boss", tools=[helper.as_tool("helper", "Helps.")])


@pytest.mark.stores("sqlite", "postgres")
def test_a_worker_that_lacks_a_childs_net_leaves_the_family_to_one_that_has_it(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(children, "DEFER_SECONDS", 0.2)
    old, new = boss_of(fleet.make_agent()), boss_of(fleet.make_agent(planning=True))
    run = old.run(f"risky|{tmp_path}|pay")
    run.waiting[0].approve()
    with Worker(new):
        until(lambda: "started on a different net" in (run.reason or ""))
    assert "started on a different net" in caplog.text
    assert (run.status != "failed", effects(tmp_path)) == (True, [])
    with Worker(old):
        reach("finished", run)
    assert (effects(tmp_path), run.audit().ok) == (["pay"], True)


def test_a_child_whose_lease_was_lost_does_not_fail_its_parent(tmp_path, monkeypatch):
    monkeypatch.setattr(children, "OWNED_RETRY_MS", 10)
    run_it, lost = Runtime.run, []

    async def lose_once(runtime, enactment, *arguments, **options):
        if "/" in enactment and not lost:
            lost.append(enactment)
            raise LeaseLost(enactment)
        return await run_it(runtime, enactment, *arguments, **options)

    monkeypatch.setattr(Runtime, "run", lose_once)
    run = boss_of(fleet.make_agent()).run(f"unsafe|{tmp_path}|pay", stay=True)
    assert (run.status, len(lost), effects(tmp_path)) == ("finished", 1, ["pay"])


def test_a_run_goes_to_the_agent_that_resumed_it_even_if_that_has_fewer_settings(tmp_path):
    run = fleet.agent_with(*workspace_tools(tmp_path)).enqueue(f"risky|{tmp_path}|pay")
    new = fleet.make_agent()
    new.resume(run.id).waiting[0].approve()
    assert "working folder" not in run.settings
    with Worker(new):
        reach("finished", run)
    assert new.get(run.id).audit().ok


def test_the_built_in_agent_is_not_given_a_run_that_an_app_has_taken_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        where = ["--model", "openai:none", "--base-url", f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"]
        assert enactor("run", f"risky|{tmp_path}|pay", "--id", "job", "--detach", *where).code == 0
    ours = fleet.make_agent(name="ours", planning=True)
    (run := ours.resume("job")).waiting[0].approve()
    assert "workspace" not in run.settings
    with Worker(), Worker(ours):
        reach("finished", run)
    assert effects(tmp_path) == ["pay"]


@pytest.mark.stores("postgres")
@pytest.mark.parametrize("hours", [-2, 2])
def test_a_machine_whose_clock_is_wrong_neither_delays_a_run_nor_shortens_a_deadline(tmp_path, monkeypatch, hours):
    agent, time_ns = fleet.make_agent(approval_deadline=timedelta(hours=1)), time.time_ns
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: time_ns() + hours * 3600 * 10**9)
        run = agent.enqueue(f"risky|{tmp_path}|pay")
        fork = run.fork()
        with Worker(agent):
            reach("waiting", run)
            reach("waiting", fork)
        started = jobs(connect()).run().waiting[0].start(timeout_seconds=600)
    assert abs(started.deadline.timestamp() - time.time() - 600) < 300


@pytest.mark.stores("sqlite", "postgres")
def test_after_an_outage_the_living_get_time_to_renew_and_the_dead_do_not(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "enactor")
    store, agent = store_of(connect()), fleet.make_agent()
    for name in ("living", "dead"):
        store.claim(agent.enqueue("Go", id=name).id, f"1 {name} elsewhere", -1)
    demand = ClaimQuery("1 us here", 60, ["gate"], [], store.now_ms(), 9, dead=["1 dead elsewhere"])
    attempt, troubles = store.database._attempt, [StoreBusy("It is away.")]

    def falter(action, wait):
        if troubles:
            raise troubles.pop()
        return attempt(action, wait)

    monkeypatch.setattr(store.database, "_attempt", falter)
    monkeypatch.setattr(database, "QUIET_SECONDS", 0)
    monkeypatch.setattr(database, "SETTLING_SECONDS", 600)
    assert [claim.lease.enactment for claim in store.claim_ready(demand)] == ["dead"]
    assert "is back" in caplog.text
    monkeypatch.setattr(database, "SETTLING_SECONDS", 0)
    assert [claim.lease.enactment for claim in store.claim_ready(demand)] == ["living"]
