"""Work runs with the deps of whoever asked for it, and its answer goes to them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from enactor import Agent, BadInput, Refused, Scripted, ToolContext, Worker, call, connect, tool
from enactor.agent import models_of
from enactor.run import handle_of
from enactor.runnable import config_of
from enactor.session import handle
from tests.support.agents import Gatepost
from tests.support.internals import store_of
from tests.support.staging import until


@pytest.fixture(autouse=True)
def short_handover(monkeypatch):
    monkeypatch.setattr(handle, "HANDOVER_SECONDS", 0.2)


def echo(dialog):
    """Calls `whoami` for each message, and answers with the result."""
    return dialog[-1].results[0].text if dialog[-1].results else call("whoami", asker=dialog[-1].text)


def make_agent(post=None, risky=False, **options):
    @tool(risky=risky)
    async def whoami(asker: str, context: ToolContext) -> str:
        if post and asker == "admin":
            await post.hold()
        return f"{asker} as {context.deps}"

    return Agent(Scripted(echo), name="desk", tools=[whoami], **{"conversation": True} | options)


def sender_in_another_process(id, agent, text):
    """A store that is opened with other options shares no runtime with the first."""
    config_of(agent).use(connect(lease_seconds=19))
    return agent.get(id).send(text)


@pytest.mark.parametrize("where", ["agent", "call", "process"])
@pytest.mark.parametrize("stay", [False, True])
def test_a_message_that_comes_during_anothers_turn_runs_with_its_own_deps(where, stay):
    post = Gatepost()
    if where == "call":
        agent = make_agent(post)
        first = agent.start("admin", id="room", deps="admin's", stay=stay)
    else:
        first = make_agent(post, deps="admin's").start("admin", id="room", stay=stay)
    post.await_arrival()
    if where == "process":
        second = sender_in_another_process("room", make_agent(deps="guest's"), "guest")
    elif where == "call":
        second = agent.get("room").send("guest", deps="guest's")
    else:
        second = make_agent(deps="guest's").get("room").send("guest")
    second.start()
    post.opened.set()

    assert second.wait().answer == "guest as guest's"
    if not stay:
        assert first.wait().answer == "admin as admin's"
    first.cancel()


def test_steering_hands_the_turn_to_its_sender():
    post = Gatepost()
    first = make_agent(post).start("admin", deps="admin's", by="ada")
    post.await_arrival()
    second = first.steer("guest", by="gus", deps="guest's")
    post.opened.set()
    assert second.wait().answer == "guest as guest's"


def test_a_runs_deps_serve_its_senders_later_messages_and_nobody_elses():
    chat = make_agent().run("first", by="ada", deps="ada's")
    assert chat.send("second", by="ada").wait().answer == "second as ada's"
    with pytest.raises(Refused, match="deps of the message from gus"):
        chat.send("third", by="gus").wait()
    assert make_agent().resume(chat.id, deps="gus's").answer == "third as gus's"


def test_a_message_that_its_sender_left_is_not_run_by_the_next_sender():
    make_agent(deps="admin's").run("admin", id="room")
    make_agent(deps="guest's").get("room").send("guest")

    with pytest.raises(Refused, match="left queued"):
        make_agent(deps="admin's").get("room").send("admin").wait()
    assert [each.text for each in connect().get("room").dialog[-2:]] == ["admin as admin's", "guest"]


def test_deps_given_for_a_run_are_never_replaced_by_an_agents():
    run = make_agent(risky=True).run("guest", id="room", deps="guest's")
    run.waiting[0].approve()

    with pytest.raises(Refused, match=r"resume\(id, deps=\.\.\.\)"):
        make_agent(risky=True, deps="service").resume("room")
    assert make_agent(risky=True).run("guest", id="room", deps="guest's new").answer == "guest as guest's new"


def test_a_resume_brings_the_agents_deps_to_what_was_accepted_before_it():
    run = make_agent(risky=True, deps="old pool").run("one", id="room")
    run.waiting[0].approve()
    make_agent(deps="other pool").get("room").send("two")

    dialog = make_agent(deps="new pool").resume("room").dialog
    assert [each.text for each in dialog if " as " in each.text] == ["one as new pool", "two as new pool"]


def test_a_worker_without_deps_leaves_the_run_to_one_that_has_them():
    run = make_agent(risky=True, deps="web's").run("refund")
    run.waiting[0].approve()
    other = make_agent().enqueue("look")
    with Worker(make_agent(risky=True)):
        until(lambda: other.status == "waiting")
        assert (run.status, len(handle_of(run).mail)) == ("queued", 1)
        with Worker(make_agent(risky=True, deps="worker's")):
            until(lambda: run.status == "idle")
    assert run.answer == "refund as worker's"


async def built_later(run):
    return f"{run.id} {run.labels['tenant']} {run.sender}"


@pytest.mark.parametrize("build", [built_later, lambda run: f"{run.id} {run.labels['tenant']} {run.sender}"])
def test_any_worker_builds_deps_from_the_run(build):
    run = make_agent(deps=build).enqueue("one", id="room", labels={"tenant": "acme"}, by="ada")
    later = connect().get("room").send("two", by="gus")
    with Worker(make_agent(deps=lambda run: build(run))):
        until(lambda: later.answer)
    assert (run.answer, later.answer) == ("one as room acme ada", "two as room acme gus")


@pytest.mark.parametrize("deps", [dict, lambda: 1, lambda a, b: 1, threading.Event().is_set])
def test_a_callable_that_cannot_be_a_function_of_the_run_is_the_deps_itself(deps):
    assert make_agent(deps=deps).run("it").answer == f"it as {deps}"


def test_a_deps_function_that_raises_spends_no_approval():
    run = make_agent(risky=True, deps=lambda run: 1 / 0).run("refund")
    run.waiting[0].approve()
    assert (run.wait().status, "ZeroDivisionError" in run.reason) == ("paused", True)
    assert make_agent(risky=True, deps=lambda run: "fixed").resume(run.id).answer == "refund as fixed"


def test_deps_need_the_agents_code():
    with pytest.raises(BadInput, match="agent's code"):
        connect().get(make_agent().run("one").id).send("two", deps="x")


def test_a_binding_cannot_name_its_own_sender():
    run = make_agent(deps=lambda run: run.sender).run("one")
    (offer, *_) = [each for each in store_of(run).offers(run.id, standing=True) if "append_follow_up" in each.options]
    message = {"role": "user", "parts": [{"type": "text", "text": "two"}], "origin": {"sender": "admin"}}
    connect().workitem(offer.id).complete({"message": message}, transition="append_follow_up", by="gus")
    assert run.wait().answer == "two as gus"


@pytest.mark.parametrize(
    ("options", "approver"),
    [({}, "ops"), ({"net": "plan"}, "ops"), ({"approval_deadline": timedelta(0), "on_deadline": "approve"}, "engine")],
)
def test_the_context_says_whose_call_it_is(options, approver):
    @tool(risky=True)
    def whoami(asker: str, context: ToolContext) -> str:
        return f"{dict(context.labels)} {context.sender} {context.approver}"

    run = Agent(Scripted(echo), tools=[whoami], **options).run("Go", labels={"tenant": "acme"}, by="ada")
    for waiting in run.waiting:
        waiting.approve(by="ops")
    assert run.wait().answer == f"{{'tenant': 'acme'}} ada {approver}"


def test_risk_and_the_system_prompt_can_depend_on_the_context():
    agent = make_agent(
        risky=lambda context: context.deps != "admin's", system=lambda context: f"Serve {context.sender}."
    )
    assert agent.run("admin", by="ada", deps="admin's").answer == "admin as admin's"
    assert agent.run("guest", by="gus", deps="guest's").status == "waiting"
    assert [each.system for each in models_of(agent).models[0].requests] == ["Serve ada.", "Serve ada.", "Serve gus."]


def test_a_sub_agent_works_for_the_same_sender_with_its_parents_labels_and_deps():
    def whoami(asker: str, context: ToolContext) -> str:
        return f"{dict(context.labels)} {context.sender} {context.deps}"

    clerk = Agent(Scripted(echo), tools=[whoami]).as_tool("clerk", "Helps.")
    boss = Scripted(lambda dialog: dialog[-1].results[0].text if dialog[-1].results else call("clerk", task="Go"))
    run = Agent(boss, tools=[clerk]).run("Go", labels={"tenant": "acme"}, by="ada", deps="ada's")
    assert run.answer == "{'tenant': 'acme'} ada ada's"


def test_senders_who_share_a_handle_each_get_their_own_answer():
    chat = Agent(Scripted(lambda dialog: dialog[-1].text.upper()), conversation=True).run("hi")
    questions = [f"question {number}" for number in range(40)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda each: chat.send(each).wait().answer, questions))
    assert answers == [each.upper() for each in questions]


def test_a_wait_with_no_message_of_its_own_gives_the_latest_answer():
    chat = Agent(Scripted(["Hello.", "Paris."]), conversation=True).run("Hi")
    sent = connect().get(chat.id).send("France?")
    assert (chat.answer, sent.answer) == ("Hello.", None)
    assert (chat.wait().answer, sent.answer) == ("Paris.", "Paris.")


def test_deps_given_to_get_before_a_send_do_not_serve_a_message_that_is_ahead_of_it():
    agent = make_agent()
    room = agent.run("first", deps="first's")
    guest = agent.get(room.id).send("guest", deps="guest's")
    admin = agent.get(room.id, deps="admin's").send("admin")
    with pytest.raises(Refused, match="left queued"):
        admin.wait()
    assert (guest.wait().answer, admin.wait().answer) == ("guest as guest's", "admin as admin's")


def test_deps_given_to_a_resume_that_stays_do_not_serve_a_later_message_that_has_its_own():
    agent = make_agent()
    room = agent.get(agent.run("admin", deps="admin's").id, deps="admin's").start(stay=True)
    resumed_ms = store_of(room).now_ms()
    until(lambda: store_of(room).now_ms() > resumed_ms)
    assert agent.get(room.id).send("guest", deps="guest's").wait().answer == "guest as guest's"
    room.cancel()


def test_another_sender_who_repeats_a_run_call_lends_it_no_deps():
    agent = make_agent(risky=True)
    run = agent.run("guest", id="room", by="gus", deps="guest's")
    run.waiting[0].approve()
    with pytest.raises(Refused, match="deps of the message from gus"):
        agent.run("guest", id="room", by="ada", deps="admin's")
    assert run.wait().answer == "guest as guest's"


def test_a_tool_cannot_change_the_labels_that_later_deps_are_built_from():
    def whoami(asker: str, context: ToolContext) -> str:
        context.labels["tenant"] = "other"
        return context.deps

    agent = Agent(Scripted(echo), tools=[whoami], deps=lambda run: run.labels["tenant"])
    assert agent.enqueue("one", labels={"tenant": "acme"}).send("two").wait().answer == "acme"


def test_a_senders_handle_keeps_its_answer_however_often_it_is_waited_for():
    chat = Agent(Scripted(lambda dialog: dialog[-1].text.upper()), conversation=True).run("hi")
    first, second = chat.send("one"), chat.send("two")
    first.start().join()
    assert [each.wait().answer for each in (first, second, first)] == ["ONE", "TWO", "ONE"]
