import asyncio
import subprocess
import sys
import threading

import pytest

import enactor
from enactor import (
    Agent,
    BadInput,
    Image,
    InDoubt,
    Refused,
    Scripted,
    ToolContext,
    call,
    connect,
    tool,
    workspace_tools,
)
from enactor.database import Database
from enactor.run import handle_of
from tests.support.agents import Shop, results
from tests.support.internals import store_of

REFUND = call("refund", order="17", cents=500)


async def test_a_blocking_call_works_where_an_event_loop_is_running():
    assert asyncio.get_running_loop().is_running()
    assert Agent(Scripted(["Hello."])).run("Hi").answer == "Hello."


async def test_async_tools_run_on_the_callers_loop():
    async def where(context: ToolContext) -> bool:
        return asyncio.get_running_loop() is context.deps

    agent = Agent(Scripted([call("where"), "Done."]), tools=[where], deps=asyncio.get_running_loop())
    run = await agent.run_async("Go")
    assert run.dialog[2].results[0].text == "true"


def test_an_id_with_the_same_prompt_is_carried_on_and_with_another_is_an_error():
    shop, script = Shop(), Scripted([REFUND, "Done."])
    agent = Agent(script, tools=shop.tools)
    agent.run("Refund 17", id="ticket-17").waiting[0].approve()

    with pytest.raises(BadInput, match="other input"):
        agent.run("Refund 18", id="ticket-17")
    assert agent.run("Refund 17", id="ticket-17").answer == "Done."
    assert agent.run("Refund 17", id="ticket-17").answer == "Done."
    assert (len(shop.refunds), len(script.requests)) == (1, 2)


def test_settings_are_recorded_when_they_change_and_only_then():
    script = Scripted([REFUND])
    run = Agent(script, tools=Shop().tools, system="Be brief.").run("Go")
    Agent(script, tools=Shop().tools, system="Be brief.").resume(run.id)
    Agent(script, tools=Shop().tools, system="Be kind.").resume(run.id)

    changes = [entry.details["settings"] for entry in run.history() if entry.kind == "configured"]
    assert changes == [{"system": "Be kind."}]


def test_a_run_can_be_read_and_decided_without_its_code_but_not_run():
    Agent(Scripted([REFUND]), tools=Shop().tools).run("Go", id="ticket-17", labels={"tenant": "acme"})
    db = connect()

    assert [summary.id for summary in db.runs(labels={"tenant": "acme"}, status="waiting")] == ["ticket-17"]
    assert db.get("ticket-17").marking["pending_call"][0]["call"]["name"] == "refund"
    db.inbox()[0].deny()
    assert db.get("ticket-17").status == "queued"
    with pytest.raises(BadInput, match="needs its code"):
        db.get("ticket-17").wait()


def test_a_store_that_was_deleted_is_made_anew_not_written_to_unseen(tmp_path):
    path = tmp_path / "store.db"
    first = Agent(Scripted(["One."]), db=path).run("Go")
    for file in tmp_path.glob("store.db*"):
        file.unlink()

    second = Agent(Scripted(["Two."]), db=path).run("Go")
    assert path.exists()
    assert [summary.id for summary in connect(path).runs()] == [second.id] != [first.id]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"prompt": "  "}, "empty"),
        ({"prompt": 5}, "A prompt is text"),
        ({"prompt": "a\ud800"}, "surrogate"),
        ({"prompt": "Go", "id": "a/b"}, "cannot be an id"),
        ({"prompt": "Go", "id": ""}, "cannot be an id"),
        ({"prompt": "Go", "labels": {"n": 5}}, "label"),
    ],
)
def test_a_bad_start_is_refused_with_its_cause_and_stores_nothing(arguments, cause):
    with pytest.raises(BadInput, match=cause):
        Agent(Scripted([])).run(**arguments)
    assert connect().runs() == []


def test_every_public_name_can_be_imported():
    assert all(getattr(enactor, name) is not None for name in enactor.__all__)


def test_a_programs_id_is_never_taken_for_a_prefix():
    agent = Agent(Scripted([REFUND]), tools=Shop().tools)
    agent.run("Go", id="ticket-17")
    with pytest.raises(BadInput, match="Did you mean 'ticket-17'"):
        agent.resume("ticket-1")
    with pytest.raises(BadInput, match="Did you mean 'ticket-17'"):
        agent.db.get("ticket-1")


def test_resuming_with_the_wrong_agent_does_not_spend_an_approval():
    shop, script = Shop(), Scripted([REFUND, "Done."])
    run = Agent(script, tools=shop.tools).run("Go")
    run.waiting[0].approve()

    assert Agent(script).resume(run.id).status == "paused"
    assert (run.wait().answer, shop.refunds) == ("Done.", [("17", 500)])


def test_an_approved_call_does_not_follow_the_agent_to_another_folder(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    script = Scripted([call("write_file", path="f", content="new"), "Done."])
    run = Agent(script, tools=workspace_tools(tmp_path / "a")).run("Go")
    run.waiting[0].approve()

    with pytest.raises(Refused, match="working folder"):
        Agent(script, tools=workspace_tools(tmp_path / "b")).resume(run.id)
    assert run.wait().answer == "Done."
    assert [path.parent.name for path in tmp_path.glob("*/f")] == ["a"]


@pytest.mark.parametrize("stranger", ["billing", None])
def test_an_approval_given_to_one_agent_is_not_used_by_another(stranger):
    script, ours, theirs = Scripted([REFUND, "Done."]), Shop(), Shop()
    run = Agent(script, tools=ours.tools, name="support").run("Go")
    run.waiting[0].approve()

    with pytest.raises(Refused, match="agent name was support"):
        Agent(script, tools=theirs.tools, name=stranger).resume(run.id)
    assert (run.wait().answer, len(ours.refunds), theirs.refunds) == ("Done.", 1, [])


def test_an_approval_cannot_be_started_and_so_put_in_doubt():
    run = Agent(Scripted([REFUND]), tools=Shop().tools).run("Go")

    with pytest.raises(Refused, match="Approve or deny it"):
        run.waiting[0].start()
    with pytest.raises(Refused, match="takes a message"):
        Database(handle_of(run).session).workitem(store_of(run).offers(run.id, standing=True)[0].id).start()
    assert [each.kind for each in run.waiting] == ["approval"]


@pytest.mark.parametrize(
    "returned", [{"receipt": "R1"}, {"content": []}, None, "{}", [Image(media_type="a/b", data="")]]
)
def test_a_result_given_for_a_call_in_doubt_is_read_as_if_the_tool_had_returned_it(returned):
    def unsure():
        raise InDoubt("The line went dead.")

    runs = [
        Agent(Scripted([call("pay"), "Done."]), tools=[tool(pay, name="pay")]).run("Go")
        for pay in (unsure, lambda: returned)
    ]
    runs[0].waiting[0].resolve(result=returned)

    assert results(runs[0].wait()) == results(runs[1])


def test_file_tools_keep_out_of_a_store_in_their_folder_unasked(tmp_path):
    script = Scripted([[call("list_files"), call("read_file", path="store.db")], "Done."])
    listing, reading = results(Agent(script, tools=workspace_tools(tmp_path), db=tmp_path / "store.db").run("Go"))

    assert "store.db" not in listing.text
    assert "belongs to Enactor's store" in reading.text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no locks that belong to one descriptor")
def test_a_tool_that_opens_the_stores_files_loses_no_commit(tmp_path):
    path = tmp_path / "store.db"
    query = "print(*store.execute('SELECT count(*) FROM events').fetchone())"
    count = f"import sqlite3; store = sqlite3.connect({str(path)!r}); {query}; store.close()"

    def events_seen_from_outside():
        return int(subprocess.check_output([sys.executable, "-c", count]))

    def back_up() -> int:
        for file in tmp_path.glob("store.db*"):
            file.read_bytes()
        return events_seen_from_outside()

    run = Agent(Scripted([call("back_up"), "Done."]), tools=[back_up], db=path).run("Go")
    assert events_seen_from_outside() == run.summary.seq


def test_a_tool_that_gives_up_when_the_run_is_stopped_runs_again_if_it_is_retry_safe():
    started = threading.Event()

    @tool(read_only=True)
    def search(context: ToolContext) -> str:
        if not started.is_set():
            started.set()
            context.cancelled.wait(60)
        context.raise_if_cancelled()
        return "found"

    agent = Agent(Scripted([call("search"), "Done."]), tools=[search])
    run = agent.start("Go")
    assert started.wait(60)
    run.stop()

    assert [result.text for result in results(agent.resume(run.id))] == ["found"]
