import asyncio
import subprocess
import sys

import pytest

import enactor
from enactor import Agent, BadInput, Scripted, ToolContext, call, connect
from tests.support.agents import Shop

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
    assert db.get("tick").marking["pending_call"][0]["call"]["name"] == "refund"
    db.inbox()[0].deny()
    assert db.get("tick").status == "queued"
    with pytest.raises(BadInput, match="needs its code"):
        db.get("tick").wait()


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


def test_importing_the_package_loads_no_heavy_library():
    probe = "import sys, enactor; print({'sqlalchemy', 'httpx', 'pydantic', 'snakes'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
