from concurrent.futures import ThreadPoolExecutor

import pytest

from enactor import Agent, Refused, Scripted, call, connect
from tests.support.agents import Gatepost, Shop, firings, results, said

REFUND = call("refund", order="17", cents=500)


def test_steering_supersedes_a_model_call_in_flight():
    post = Gatepost()

    async def script(dialog):
        if len(dialog) == 1:
            await post.hold()
        return f"Heard: {dialog[-1].text}"

    run = Agent(Scripted(script)).start("Go left")
    post.await_arrival()
    connect().get(run.id).steer("Go right", by="ada")

    assert run.wait().answer == "Heard: Go right"
    assert post.cancelled.wait(30)
    assert firings(run) == ["append_steering", "inject_steering", "think_answer"]


def test_steering_never_interrupts_a_tool_and_comes_after_its_result():
    post = Gatepost()

    async def work() -> str:
        await post.hold()
        return "worked"

    agent = Agent(Scripted([call("work"), "Done."]), tools=[work])
    agent.on("fired")(lambda entry: entry.transition == "append_steering" and post.opened.set())
    run = agent.start("Go")
    post.await_arrival()
    run.steer("And then stop").wait()

    assert [result.text for result in results(run)] == ["worked"]
    assert [message.role for message in run.dialog] == ["user", "assistant", "tool", "user", "assistant"]


def test_a_full_queue_is_refused_and_a_slot_returns_when_its_message_is_injected():
    run = Agent(Scripted([REFUND, REFUND]), tools=Shop().tools).run("Go")
    for number in range(5):
        run.steer(f"note {number}")
    for _ in ("before an owner has applied them", "and after"):
        with pytest.raises(Refused, match="is full"):
            run.steer("one too many")
        run.wait()

    assert len(run.waiting) == 1, "standing offers are not listed"
    run.waiting[0].deny()
    assert said(run.wait().dialog) == ["Go", *(f"note {number}" for number in range(5))]
    run.steer("room again")


def test_of_many_senders_at_once_exactly_as_many_as_there_are_slots_are_accepted():
    run = Agent(Scripted(["Done."])).enqueue("Go")

    def steer(number):
        try:
            return run.steer(str(number)) and str(number)
        except Refused:
            return None

    with ThreadPoolExecutor(8) as pool:
        accepted = list(filter(None, pool.map(steer, range(16))))

    assert len(accepted) == 5
    assert sorted(said(run.wait().dialog)[1:]) == sorted(accepted)


def test_a_follow_up_is_held_until_the_agent_would_finish():
    script = Scripted([call("find_order", order="17"), "First.", "Second."])
    run = Agent(script, tools=Shop().tools).enqueue("Go").send("One more thing").wait()

    assert [message.text for message in run.dialog] == ["Go", "", "", "First.", "One more thing", "Second."]
    assert (run.status, run.answer) == ("finished", "Second.")


@pytest.mark.parametrize("verb", ["steer", "send"])
def test_a_message_accepted_as_the_agent_answers_is_not_lost_to_its_end(verb):
    def script(dialog):
        if len(dialog) == 1:  # Posted after the owner last looked at its mail, and before it commits the answer.
            getattr(connect().get("run"), verb)("Wait!")
        return f"Heard: {dialog[-1].text}"

    assert Agent(Scripted(script)).run("Go", id="run").answer == "Heard: Wait!"


def test_a_message_sent_while_the_run_has_failed_is_delivered_when_it_resumes():
    run = Agent(Scripted([RuntimeError("down"), "Done."]), retries=0).run("Go")
    assert run.status == "failed"
    assert said(run.steer("Try again").wait().dialog) == ["Go", "Try again"]


def test_messages_for_an_idle_conversation_all_arrive_in_order():
    run = Agent(Scripted(lambda dialog: "Yes."), conversation=True).run("Hi")
    run.steer("One").send("Two").send("Three").wait()

    assert (run.status, said(run.dialog)) == ("idle", ["Hi", "One", "Two", "Three"])


def test_an_agent_without_slots_says_so():
    with pytest.raises(Refused, match="takes no messages"):
        Agent(Scripted([]), steering_slots=0).enqueue("Go").steer("Hello")


@pytest.mark.parametrize("is_applied", [False, True], ids=["interrupt in the mailbox", "interrupt applied"])
def test_steering_that_follows_an_interrupt_is_answered_in_the_next_turn(is_applied):
    def wire() -> str:
        raise TimeoutError

    model = Scripted([call("wire"), "Nothing more is sent."])
    run = Agent(model, tools=[wire], conversation=True).run("Pay").interrupt()
    if is_applied:
        run.wait()
    steered = run.steer("Leave it")
    run.waiting[0].resolve(fail=True)
    assert steered.wait().answer == "Nothing more is sent."
