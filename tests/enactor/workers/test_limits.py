"""Limits as users meet them: real workers, kills, models over HTTP, and the command line."""

import json
import subprocess
import sys
from contextlib import ExitStack
from itertools import accumulate

import pytest

from enactor import Agent, BadInput, ModelError, Scripted, UnknownId, Worker, call, connect, race
from enactor import model as remote
from enactor.drivers.agent import budget, request_limits
from enactor.engine.control import queue
from enactor.storage import lanes
from tests.support import OpenAIServer
from tests.support.cli import enactor
from tests.support.internals import store_of
from tests.support.staging import until

APP = """
import os, time
from pathlib import Path
from enactor import tool, workflow

def note(line):
    with open("log", "a") as log:
        log.write(f"{line} {os.getpid()}\\n")

@tool(idempotent=True)
def work(tenant: str) -> None:
    note(f"+1 {tenant}")
    while not Path("go").exists():
        time.sleep(0.01)
    time.sleep(0.02)
    note(f"-1 {tenant}")

@workflow
def job(tenant: str) -> None:
    work(tenant)
"""


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def db(request, tmp_path, monkeypatch):
    location = str(tmp_path / "store.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    monkeypatch.setenv("ENACTOR_DB", location)
    monkeypatch.setattr(request_limits, "LONGEST_SLEEP_SECONDS", 0.01)
    yield (database := connect())
    database.close()


def test_a_limit_holds_over_processes_and_a_killed_ones_slots_come_back(db, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (log := tmp_path / "log").touch()
    exec(APP, app := {"__name__": "app"})
    db.limits.set(label="tenant", runs=2)
    runs = [app["job"].enqueue(tenant, labels={"tenant": tenant}) for tenant in "ab" for _ in range(8)]
    command = [sys.executable, "-m", "enactor", "worker", "--app", "app.py:job"]
    with ExitStack() as stack:

        def start():
            worker = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True))
            stack.callback(worker.kill)
            return worker

        first = start()
        until(lambda: log.read_text().count("+1") == 4)
        for other in (start(), start()):
            assert any("is ready" in line for line in other.stderr)
        assert (
            runs[5].reason == "It is held by the limit of 2 runs at once for each tenant. No slot is free for tenant=a."
        )
        assert "held by the limit" in enactor("show", runs[5].id).out
        first.kill()
        first.wait()
        assert log.read_text().count("+1") == 4
        (tmp_path / "go").touch()
        until(lambda: all(run.status == "finished" for run in runs))
    lines = [line.split() for line in log.read_text().splitlines()[4:]]
    for tenant in "ab":
        assert max(accumulate(int(change) for change, its, _ in lines if its == tenant)) <= 2
    assert len(lines) == 2 * len(runs)


def test_queueing_leaves_no_backlog_for_a_claim_to_sort(db, monkeypatch):
    monkeypatch.setattr(queue, "SORT_EVERY", 5)
    agent, store = Agent(Scripted([])), store_of(db)
    for _ in range(12):
        agent.enqueue("Go")
    assert len(store.database.read(lambda connection: lanes.unsorted(connection, store.now_ms(), 99))) == 2


def test_a_worker_takes_an_agents_urgent_run_first(db):
    model = Scripted(lambda dialog: "Done.")
    agent = Agent(model)
    runs = [agent.enqueue(str(priority), priority=priority) for priority in (0, -1, 2, 1)]
    with Worker(agent, concurrency=1):
        until(lambda: all(run.status == "finished" for run in runs))
    assert [request.dialog[0].text for request in model.requests] == ["2", "1", "0", "-1"]


def held(run):
    until(lambda: "held by the limit of" in (run.reason or ""))
    assert not run.join(0.2)


def test_waiting_for_a_model_is_no_failure_and_has_no_time_limit(db, monkeypatch):
    monkeypatch.setattr(budget, "MAX_REPLY_SECONDS", 0.1)
    db.limits.set(model="scripted:model", requests_per_minute=1)
    agent = Agent(model := Scripted(lambda dialog: "Done."), retries=0)
    agent.run("Go")
    held(run := agent.start("Go"))
    assert len(model.requests) == 1
    store, real = store_of(db), store_of(db).now_ms
    monkeypatch.setattr(store, "now_ms", lambda: real() + 60_000)
    assert run.join(60) and run.answer == "Done."
    assert "failed" not in [entry.kind for entry in run.history()]


def test_retries_and_sub_agents_count(db):
    db.limits.set(model="scripted:model", requests_per_minute=3)
    helper = Agent(Scripted(["Found."]), name="helper")
    busy = ModelError("server", "Busy.", retryable=True, retry_after_seconds=0.01)
    model = Scripted([busy, call("helper", task="Look"), "Done."])
    held(run := Agent(model, tools=[helper.as_tool("helper", "Looks.")]).start("Go"))
    until(lambda: run.dialog[-1].role == "tool")
    assert not run.join(0.2) and len(model.requests) == 2
    db.limits.remove(model="scripted:model")
    assert run.join(60) and run.answer == "Done."


def test_a_summary_counts(db):
    model = Scripted(lambda dialog: "word " * 100, context_tokens=1000)
    db.limits.set(model=model.name, requests_per_minute=100)
    run = Agent(model, conversation=True).run("Go")
    for _ in range(12):
        run.send("Go on").wait()
    sent = len(model.requests)
    assert sent > 13
    for most, is_spent in ((sent, True), (sent + 1, False)):
        db.limits.set(model=model.name, requests_per_minute=most)
        assert bool(store_of(db).spent_models()) is is_spent


def test_a_rival_that_is_at_its_limit_is_not_asked(db):
    db.limits.set(model="scripted:first", requests_per_minute=0)
    first = Scripted(["First."], "first")
    assert Agent(race(first, Scripted(["Second."], "second"))).run("Go").answer == "Second."
    assert first.requests == []


def test_a_request_over_http_counts_once(db):
    with OpenAIServer(lambda body: "Done.") as server:
        agent = Agent(remote("openai:m", base_url=server.base_url, api_key="key"))
        db.limits.set(model="openai:m", requests_per_minute=2)
        assert [agent.run("Go").answer for _ in range(2)] == ["Done."] * 2
        held(run := agent.start("Go"))
        assert len(server.requests) == 2
        run.stop()


def test_a_limit_for_a_model_without_its_provider_is_questioned(db, caplog):
    for model in ("openai:gpt-5", "gpt-5"):
        db.limits.set(model=model, requests_per_minute=1)
    assert [each.message.partition(",")[0] for each in caplog.records] == ["gpt-5 has no provider"]


def test_limits_are_set_listed_and_removed_from_the_command_line(db):
    assert (
        enactor("limit", "--label", "tenant", "--runs", "9").out == "The limit is now 9 runs at once for each tenant.\n"
    )
    enactor("limit", "--label", "tenant", "--runs", "5")
    enactor("limit", "--label", "tenant=a=b", "--runs", "1")
    enactor("limit", "--model", "openai:m", "--requests-per-minute", "500")
    assert enactor("limits").out.splitlines() == [
        "5 runs at once for each tenant",
        "1 run at once for tenant=a=b",
        "500 requests a minute to openai:m",
    ]
    assert [enactor("unlimit", "--label", "tenant").code for _ in range(2)] == [0, 2]
    assert json.loads(enactor("limits", "--json").out) == [
        {"kind": "runs", "name": "tenant", "value": "a=b", "most": 1},
        {"kind": "requests", "name": "openai:m", "value": None, "most": 500},
    ]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"runs": 1}, "either a label"),
        ({"label": "a", "model": "m", "runs": 1}, "either a label"),
        ({"model": "m", "value": "v", "requests_per_minute": 1}, "either a label"),
        ({"label": "a"}, "number of runs"),
        ({"model": "m", "runs": 1}, "requests per minute"),
        ({"label": "a", "runs": -1}, "whole number"),
        ({"label": "a", "runs": 1.5}, "whole number"),
        ({"label": "a", "value": "", "runs": 1}, "printable text"),
        ({"label": "a\0", "runs": 1}, "printable text"),
    ],
)
def test_a_bad_limit_is_refused(options, problem):
    limits = connect(":memory:").limits
    with pytest.raises(BadInput, match=problem):
        limits.set(**options)
    with pytest.raises(UnknownId, match="no limit for the label 'a=b'"):
        limits.remove(label="a", value="b")
    assert list(limits) == []
