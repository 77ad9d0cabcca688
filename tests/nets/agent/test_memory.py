import sqlite3
from contextlib import closing

import pytest

from enactor import Agent, Scripted, call
from enactor.nets.agent.marking import AgentMarking
from enactor.nets.agent.memory import SYSTEM, TOOLS
from enactor.nets.agent.messages import Call
from enactor.run import handle_of
from tests.support.agents import Shop, results


def planned(*replies, **options):
    return Agent(Scripted([*replies, "Done."]), planning=True, **options).run("Go")


def todos(run, at=None):
    log = handle_of(run).log
    return [(todo.id, todo.status) for todo in AgentMarking(log, log.state(at)).todos]


@pytest.mark.parametrize("net", ["react", "gate"])
def test_the_calls_of_one_reply_change_memory_in_call_order(net):
    calls = [
        call("read_scratchpad"),
        call("todo_append", id=1, content="First"),
        call("write_scratchpad", content="one"),
        call("todo_list"),
        call("find_order", order="17"),
        call("todo_update", id="1", status="done"),
        call("write_scratchpad", content="two"),
        call("todo_list"),
        call("read_scratchpad"),
    ]
    run = planned(calls, net=net, tools=[Shop().find_order])

    texts = [result.text for result in results(run)]
    assert not any(result.is_error for result in results(run))
    assert (texts[0], texts[-1]) == ("The scratchpad is empty.", "two")
    assert ("First" in texts[3], "First" in texts[7]) == (True, False)
    assert todos(run) == [("1", "done")]


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (call("todo_append", id="a", content="Again"), "already"),
        (call("todo_append", id="b"), "content"),
        (call("todo_update", id="b", status="done"), "no item"),
        (call("todo_update", id="a", status="finished"), "status"),
        (call("todo_list", everything=True), "everything"),
        (call("write_scratchpad", content=["x"]), "content"),
        (Call(id="", name="todo_list", arguments={}, problem="It was cut off."), "cut off"),
        (Call(id="", name="read_scratchpad", arguments={}, problem="It was cut off."), "cut off"),
    ],
)
def test_a_bad_call_is_an_error_result_and_changes_nothing(bad, complaint):
    run = planned([call("todo_append", id="a", content="First"), bad])

    assert (run.answer, todos(run)) == ("Done.", [("a", "pending")])
    assert results(run)[-1].is_error
    assert complaint in results(run)[-1].text


def test_items_keep_the_order_they_were_added_in():
    appends = [call("todo_append", id=id, content="x") for id in "ba"]
    assert todos(planned(appends, call("todo_update", id="b", status="failed"))) == [("b", "failed"), ("a", "pending")]


def test_memory_can_be_read_as_it_was_at_any_event():
    run = planned(call("todo_append", id="a", content="x"), call("todo_update", id="a", status="done"))
    changes = [entry.seq for entry in run.history() if entry.transition == "use_todos"]
    assert [todos(run, at) for at in (1, *changes)] == [[], [("a", "pending")], [("a", "done")]]


def test_memory_outlasts_a_restart_and_no_other_run_shares_it():
    notes = [call("write_scratchpad", content="mine"), call("todo_append", id="a", content="x")]
    first = planned(notes, conversation=True)
    later = Agent(Scripted([call("read_scratchpad"), "Done."]), planning=True, conversation=True).get(first.id)
    other = planned(call("read_scratchpad"))

    assert results(later.send("And?").wait())[-1].text == "mine"
    assert (results(other)[0].text, todos(other)) == ("The scratchpad is empty.", [])


def test_a_planning_agent_is_given_the_five_tools_and_the_default_prompt():
    Agent(model := Scripted(["Done."]), planning=True).run("Go")
    (request,) = model.requests
    assert (request.system, [spec.name for spec in request.tools]) == (SYSTEM, list(TOOLS))
    assert all(word in SYSTEM for word in ("three steps", "one item in_progress", "replan", "verify"))


def test_a_change_stores_only_itself_however_long_the_list(tmp_path):
    appends = [call("todo_append", id=f"{number:03}", content="Something to do") for number in range(100)]
    planned(appends, db=tmp_path / "store.db")

    query = "SELECT length(body) + length(payload) FROM events WHERE body LIKE '%use_todos%' ORDER BY seq"
    with closing(sqlite3.connect(tmp_path / "store.db")) as store:
        sizes = [size for (size,) in store.execute(query)]
    assert len(sizes) == 100
    assert sizes[-1] < 1.2 * sizes[0]
