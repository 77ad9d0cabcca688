"""Nothing that is later done to a rerun runs a tool or troubles a person, and it is never taken for a real run."""

import asyncio
import contextvars
import subprocess
import sys
from datetime import timedelta

import pytest

from enactor import Agent, BadInput, Price, Refused, Reply, Scripted, Stale, Usage, call, connect, model
from enactor.testing import Clock
from tests.support.reruns import FIND, REFUND, agent, decided, effects, find
from tests.support.servers.openai_server import OpenAIServer

__all__ = ["effects"]

OTHER = call("refund", order="9", cents=1)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def db(request):
    return connect(request.getfixturevalue("postgres_url") if request.param == "postgres" else None)


@pytest.fixture
def run(db, effects):
    made = decided(agent(FIND, REFUND, "Refunded.", db=db).run("Refund secret", id="t", labels={"tenant": "acme"}))
    effects.clear()
    return made


def test_a_rerun_that_stopped_cannot_be_carried_on_here_or_after_an_import(db, run, effects, tmp_path):
    new, heard = agent(OTHER, "Done.", db=db), []
    new.on()(heard.append)
    new.on_waiting(heard.append)
    report = run.rerun(new)
    db.get(report.id).export(path := tmp_path / "rerun.jsonl")
    (other := connect(":memory:")).import_(path)
    for store, app in ((db, new), (other, agent(OTHER, "Done.", db=other))):
        rerun = store.get(report.id)
        seq = rerun.summary.seq
        for attempt in (
            lambda: app.resume(report.id),  # noqa: B023
            lambda: app.run("Refund secret", id=report.id),  # noqa: B023
            lambda: app.migrate(report.id),  # noqa: B023
            lambda: rerun.send("Go on"),  # noqa: B023
            lambda: rerun.fork(2),  # noqa: B023
            lambda: rerun.rerun(app),  # noqa: B023
            rerun.fork,
            rerun.wait,
        ):
            with pytest.raises((BadInput, Refused, Stale)):
                attempt()
        named = store.select(net="enactor.rerun")
        assert (len(named), named.resume().done, app.resume_all(named).done, app.migrate_all(named).done) == (
            1,
            [],
            [],
            [],
        )
        with Clock(app) as clock:  # It runs the app as a worker does.
            clock.advance(timedelta(days=1))
        assert (store.inbox(), rerun.summary.seq, rerun.rerun_report(), rerun.audit().ok) == ([], seq, report, True)
    assert (effects, heard) == ([], [])


def test_a_kill_leaves_nothing_that_could_go_on():
    run = decided(agent(FIND, REFUND, "Refunded.").run("Refund", id="t"))
    program = """if True:
        import os, sys
        from enactor import Agent, Scripted, connect
        from tests.support.reruns import FIND, REFUND, find, refund
        script = lambda dialog: os._exit(9) if len(dialog) > 3 else [FIND, REFUND][len(dialog) // 2]
        connect().get("t").rerun(Agent(Scripted(script), tools=[find, refund]))
    """
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 9
    assert ([each.id for each in connect().runs()], run.reruns(), connect().inbox()) == (["t"], [], [])


async def test_one_that_is_cancelled_is_stored_as_ended_with_what_it_spent(db, run):
    asked = asyncio.Event()

    async def script(dialog):
        if len(dialog) == 1:
            return Reply(calls=[FIND], usage=Usage(input_tokens=7))
        asked.set()
        return await asyncio.Event().wait()

    task = asyncio.create_task(run.rerun_async(Agent(Scripted(script), tools=[find])))
    await asked.wait()
    assert db.runs(net="enactor.rerun") == []
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    (report,) = run.reruns()
    assert (report.stopped, report.rerun.tokens, db.get(report.id).status) == ("It was interrupted.", 7, "cancelled")


def test_it_is_in_no_list_and_no_tenants_usage_but_its_cost_is_in_the_total(db, run):
    reply = Reply(calls=[FIND], usage=Usage(input_tokens=1000))
    report = run.rerun(
        agent(
            reply, Reply("No.", usage=Usage(input_tokens=1000)), prices={"scripted:model": Price(input=1000, output=1)}
        )
    )
    assert [each.id for each in db.runs()] == [each.id for each in db.select(status="finished")] == ["t"]
    assert [each.id for each in db.runs(net="enactor.rerun")] == [report.id]
    assert db.usage(labels={"tenant": "acme"}).total.known_cost == 0
    assert (db.usage().total.known_cost, db.usage().total.tool_calls, run.usage) == (2, 2, {})
    assert db.usage(labels={"rerun_of": "t"}).total.cost == db.get(report.id).cost == 2


@pytest.mark.parametrize("through", ["original", "rerun"])
def test_erasing_reaches_both_and_deleting_takes_the_rerun_along(db, run, through):
    report = run.rerun(agent(FIND, REFUND, "Done."))
    assert (run if through == "original" else db.get(report.id)).erase("secret").elsewhere == []
    after = db.get(report.id).rerun_report()
    assert after.same and after.original.steps[0].text == after.rerun.steps[0].text == "Refund [erased]"
    assert db.get(report.id).audit().ok
    assert db.select(labels={"tenant": "acme"}).delete().done == ["t"]
    assert db.runs(net="enactor.rerun") == []


def test_text_that_is_erased_during_a_rerun_does_not_come_back(run):
    somebody_else = contextvars.Context()
    with pytest.raises(Refused, match="erased"):
        run.rerun(Agent(Scripted(lambda dialog: somebody_else.run(run.erase, "secret") and "Done.")))
    assert run.reruns() == []


def test_its_requests_count_against_the_stores_limit(db, run):
    db.limits.set(model="scripted:limited", requests_per_minute=1)
    run.rerun(Agent(Scripted(["Done."], name="limited")))
    assert run._store.admit_request("scripted:limited") > 0


def test_tools_that_a_vendor_would_run_are_refused(run):
    with OpenAIServer(["Done."]) as server:

        def rerun(body, **options):
            return run.rerun(
                Agent(model("openai:m", api_key="k", base_url=server.base_url, extra_body=body)), **options
            )

        for name, body in {
            "mcp": {"tools": [{"type": "web_search"}, {"type": "mcp", "server_label": "search"}]},
            "mcp_servers": {"mcp_servers": [{"type": "url", "name": "search"}]},
            "shell": {"tools": [{"type": "shell"}]},
            "codeExecution": {"tools": [{"googleSearch": {}, "codeExecution": {}}]},
            "nova_code_interpreter": {"toolConfig": {"tools": [{"systemTool": {"name": "nova_code_interpreter"}}]}},
            "prompt": {"prompt": {"id": "kept-by-the-vendor"}},
        }.items():
            with pytest.raises(BadInput, match=f"run {name}, which may have an effect"):
                rerun(body, run_read_only=True)
        with pytest.raises(BadInput, match=r"run web_search_options.*run_read_only"):
            rerun({"web_search_options": {}})
        assert not server.requests
        rerun({"web_search_options": {}}, run_read_only=True)
        assert len(server.requests) == 1
