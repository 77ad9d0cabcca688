from enactor import Agent, Scripted, call
from enactor.nets.agent.transcript import Called, Decided, Prompted, Returned, Said, Sent, Transcript
from enactor.run import handle_of
from tests.support.agents import Shop

REFUND = call("refund", order="17", cents=500)


def items(run, after=0):
    return list(filter(None, map(Transcript(handle_of(run).log).read, run.history(after))))


def test_a_gated_call_is_said_decided_called_and_returned():
    run = Agent(Scripted([REFUND, "Done."]), tools=Shop().tools).run("Go")
    run.waiting[0].approve()
    prompt, asked, decided, called, returned, answer = items(run.wait())
    assert prompt == Prompted("Go", is_steering=False, turn_after=0)
    assert (asked.kind, answer.kind, answer.reply.text) == ("calls", "answer", "Done.")
    assert (decided, called) == (Decided("approved", "approval"), Called(asked.reply.calls[0]))
    assert returned == Returned(called.call, run.dialog[2].results[0], "tool")


def test_a_call_made_before_the_first_entry_read_is_found_in_the_log():
    run = Agent(Scripted([REFUND, "Done."]), tools=Shop().tools).run("Go")
    run.waiting[0].approve()
    started = next(run.wait().history(kind="started"))
    assert items(run, started.seq)[0].call == run.dialog[1].calls[0]


def test_steering_between_turns_begins_one_as_a_follow_up_does():
    run = Agent(Scripted(["A.", "B.", "C."]), conversation=True).run("One")
    run.send("Two").wait()
    run.steer("Three").wait()
    found = items(run)
    assert [type(each) for each in found] == [Prompted, Said, *[Sent, Prompted, Said] * 2]
    prompts = [each for each in found if isinstance(each, Prompted)]
    assert [(each.text, each.is_steering) for each in prompts] == [("One", False), ("Two", False), ("Three", True)]
    assert [len(run.at(each.turn_after).dialog) for each in prompts[1:]] == [2, 4]
