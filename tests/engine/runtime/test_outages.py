"""A provider that is down or busy is waited for, on timers that are in the log."""

import socket
from datetime import timedelta

import pytest

from enactor import Agent, Scripted, Worker, call, model
from enactor.engine.kernel import retries
from tests.support.samples.jobs import entries
from tests.support.servers.openai_server import Answer, OpenAIServer, failure, rate_limited
from tests.support.staging import until

BUSY = failure(503, "Overloaded.")


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr(retries, "LONGEST_OUTAGE_BACKOFF_SECONDS", 0.001)


def agent_on(server, db, **options):
    return Agent(model("openai:m", base_url=server.base_url, api_key="k"), db=db, **options)


def test_an_outage_outlasts_any_count_of_attempts_and_is_announced_once(db, no_backoff, caplog):
    with OpenAIServer([*[BUSY] * 12, Answer("Back.")]) as server:
        run = agent_on(server, db).run("Hi")

    assert (run.answer, run.reason, len(entries(run, "released"))) == ("Back.", None, 12)
    (notice,) = [each.getMessage() for each in caplog.records if each.levelname == "WARNING"]
    assert "waits out an outage" in notice and "Overloaded." in notice


def test_a_long_delay_is_obeyed_with_no_process_running_and_the_run_says_why(db, skip):
    with OpenAIServer([rate_limited(600), Answer("Back.")]) as server:
        run = agent_on(server, db).run("Hi")
        assert run.wait().status == "waiting"
        assert run.summary.due - entries(run, "released")[0].at == timedelta(seconds=600)
        assert f"{run.summary.due:%H:%M:%S}" in run.reason and "Rate limit reached." in run.reason
        assert len(server.requests) == 1

        skip(timedelta(seconds=600))
        assert agent_on(server, db).resume(run.id).answer == "Back."


def test_an_outage_is_counted_from_its_first_failure_and_a_resume_begins_anew(db, skip):
    with OpenAIServer([rate_limited(2000), rate_limited(2000), Answer("Back.")]) as server:
        run = agent_on(server, db).run("Hi")
        skip(timedelta(seconds=2000))
        assert (run.wait().status, "max_outage_seconds" in run.reason) == ("failed", True)
        assert run.wait().answer == "Back."


def test_an_outage_that_goes_on_fails_the_run(db):
    with OpenAIServer([BUSY] * 3) as server:
        run = agent_on(server, db, max_outage_seconds=0.01).run("Hi")
    assert (run.status, "has lasted longer" in run.reason) == ("failed", True)


def test_a_worker_takes_other_runs_while_one_waits(db):
    with OpenAIServer([rate_limited(100), Answer("Served.")]) as server:
        agent = agent_on(server, db)
        first, second = agent.enqueue("One"), agent.enqueue("Two")
        with Worker(agent, concurrency=1):
            until(lambda: {first.status, second.status} == {"waiting", "finished"})


def test_a_parent_says_why_its_child_waits(db):
    with OpenAIServer([rate_limited(600)]) as server:
        clerk = agent_on(server, db).as_tool("clerk", "Helps.")
        run = Agent(Scripted([call("clerk", task="Go")]), tools=[clerk], db=db).run("Hi")
    assert (run.status, "Rate limit reached." in run.reason) == ("waiting", True)


def test_a_wrong_key_fails_at_once(db):
    with OpenAIServer([failure(401, "Incorrect API key provided.")]) as server:
        assert (agent_on(server, db).run("Hi").status, len(server.requests)) == ("failed", 1)


def test_a_local_server_that_is_not_running_is_no_outage(db, skip):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        run = Agent(model("ollama:m", base_url=f"http://127.0.0.1:{bound.getsockname()[1]}/v1"), db=db).start("Hi")
        until(lambda: skip(timedelta(seconds=1)) or run.status == "failed")
    assert (len(entries(run, "released")), "outage" in run.reason) == (4, False)
