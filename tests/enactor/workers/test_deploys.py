"""What was accepted before or after a deploy is carried out, with only the new code."""

from contextlib import suppress

import pytest

from enactor import Agent, InDoubt, Net, Owned, Refused, Scripted, Worker, call, connect, free, take, tool
from enactor.run import handle_of
from tests.support.samples import fleet
from tests.support.samples.fleet import effects
from tests.support.staging import until


def chat(script=lambda dialog: f"Re: {dialog[-1].text}", **options):
    return Agent(Scripted(script), name="chat", conversation=True, **options)


def payments(version="1", *, approved="approved", deciding="approve", bank=None, closing=str):
    net = Net("payments", version=version)
    asked, cleared, closed = net.place(f"asked_{version}", int), net.place(approved, int), net.place("closed", str)
    net.transition(puts=[cleared], role="manager", name=deciding)(lambda cents=take(asked): cleared(cents))

    @net.transition(puts=[closed], role="bank")
    def pay(cents: int = take(cleared), receipt: str = free()):
        return closed(closing(receipt))

    if bank:
        net.driver("bank")(bank)
    return net


def approved(net, *amounts):
    run = net.run(net.places["asked_1"](*amounts or [500]), id="run")
    run.waiting[-1].approve(by="ada")
    return run


def is_sound(run):
    return run.audit().ok and run.replay().ok and not handle_of(run).mail


@pytest.mark.stores("sqlite", "postgres")
def test_messages_from_before_and_after_a_deploy_are_answered_by_a_worker_that_has_only_the_new_agent():
    chat().run("Hello", id="chat").send("One")
    new = chat(planning=True)
    run = new.get("chat").send("Two")
    with pytest.raises(Refused, match="migrate"):
        run.wait()
    with Worker(new):
        assert "migrate" in until(lambda: run.reason)
        new.migrate("chat")
        until(lambda: run.status == "idle")
    assert [each.text for each in run.dialog[2:]] == ["One", "Re: One", "Two", "Re: Two"]
    assert (run.reason, is_sound(run)) == (None, True)


@pytest.mark.parametrize("moved", [None, "steering_capacity", "follow_up_queue"])
@pytest.mark.parametrize("is_queued", [False, True], ids=["in the mailbox", "in the queue"])
def test_each_sender_gets_their_own_answer_across_a_migration(is_queued, moved):
    def script(dialog):
        return call("sign") if len(dialog) == 1 else f"Re: {dialog[-1].text}"

    @tool(risky=True)
    def sign() -> str:
        """Sign."""
        return "signed"

    run = chat(script, tools=[sign]).run("Hello", id="chat")
    sent = [run.send("One", by="ada"), run.send("Two", by="gus"), run.send("Three", by="ada")]
    if is_queued:
        run.wait()
    run.waiting[0].approve()
    chat(script, tools=[sign], planning=True).migrate("chat", mapping={moved: moved} if moved else {}).wait()
    assert [each.answer for each in sent] == ["Re: One", "Re: Two", "Re: Three"]


def test_a_message_to_a_conversation_that_had_failed_is_answered():
    run = chat(lambda dialog: 1 / 0).run("Hello", id="chat")
    assert run.send("Anyone?").status == "failed"
    moved = chat(planning=True).migrate("chat").wait()
    assert (moved.answer, moved.audit().ok) == ("Re: Anyone?", True)


def test_a_message_is_answered_by_an_agent_that_no_longer_converses():
    chat().run("Hello", id="chat").send("Bye")
    run = Agent(Scripted(["Goodbye."]), name="chat").migrate("chat").wait()
    assert (run.status, run.answer, is_sound(run)) == ("finished", "Goodbye.", True)


def test_an_approval_in_a_child_is_carried_out_once_the_child_is_migrated(tmp_path):
    def boss_of(helper):
        model = Scripted(lambda dialog: "Done." if dialog[-1].results else call("helper", task=dialog[0].text))
        return Agent(model, name="boss", tools=[helper.as_tool("helper", "Helps.")])

    def migrated(id):
        with suppress(Owned):  # The worker holds the child for a moment each time that it tries it.
            return helper.migrate(id)

    run, helper = boss_of(fleet.make_agent()).run(f"risky|{tmp_path}|pay"), fleet.make_agent(planning=True)
    (row,) = run.waiting
    row.approve()
    with Worker(boss_of(helper)):
        reason = until(lambda: run.reason)
        assert row.enactment in reason and "migrate" in reason
        until(lambda: migrated(row.enactment))
        assert run.status != "waiting"
        until(lambda: run.status == "finished")
    assert (effects(tmp_path), run.audit().ok) == (["pay"], True)


def test_a_decision_follows_its_own_token_to_another_place_and_hooks_hear_of_it():
    approved(payments(), 1, 2)
    new, heard = payments("2"), []
    new.on("fired")(heard.append)
    run = new.migrate("run", mapping={"asked_1": "asked_2"})
    assert (run.marking["asked_2"], run.marking["approved"], is_sound(run)) == ((1,), (2,), True)
    assert [(each.transition, each.actor) for each in until(lambda: heard)] == [("approve", "ada")]


def test_a_decision_that_the_new_net_has_no_transition_for_is_kept_and_the_refusal_says_how_to_go_on():
    run = approved(payments())
    with pytest.raises(Refused, match=r"ada decided.*no approve for manager.*a net that keeps that transition"):
        payments("2", deciding="sign").migrate("run", mapping={"asked_1": "asked_2"})
    assert len(handle_of(run).mail) == 1
    assert payments("2").migrate("run", mapping={"asked_1": "asked_2"}).marking["approved"] == (500,)


@pytest.mark.parametrize("error", [InDoubt("The line went dead."), ValueError("No.")])
@pytest.mark.parametrize(
    ("decision", "closed", "payments_made"),
    [({"retry": True}, ("new",), 1), ({"result": "by hand"}, ("by hand",), 0), ({"fail": True}, (), 0)],
)
def test_work_in_doubt_that_would_be_changed_is_resolved_with_no_code_and_then_moves(
    error, decision, closed, payments_made
):
    def broken():
        raise error

    approved(payments(bank=broken)).wait()
    paid = []
    new = payments("2", approved="cleared", bank=lambda cents: paid.append(cents) or "new")
    with pytest.raises(Refused, match=r"in doubt.*resolve it first"):
        new.migrate("run", mapping={"approved": "cleared"})
    connect().inbox()[0].resolve(**decision)
    run = new.migrate("run", mapping={"approved": "cleared"}).wait()
    assert (run.marking["closed"], len(paid), is_sound(run)) == (closed, payments_made, True)


def test_work_that_was_declared_failed_is_not_run_again_because_its_token_has_moved():
    run = approved(payments(bank=lambda: 1 / 0)).wait()
    run.waiting[0].resolve(fail=True)
    payments("2").migrate("run")
    paid = []
    new = payments("3", approved="cleared", bank=lambda cents: paid.append(cents) or "new")
    moved = new.migrate("run", mapping={"approved": "cleared"}).wait()
    assert ([row.kind for row in moved.waiting], paid, is_sound(moved)) == (["in_doubt"], [], True)


def test_a_result_that_a_broken_body_left_held_fires_on_the_new_net_and_is_not_asked_for_again():
    paid = []

    def bank(cents):
        paid.append(cents)
        return "receipt"

    assert approved(payments(bank=bank, closing=int)).wait().status == "failed"
    run = payments("2", approved="cleared", bank=bank).migrate("run", mapping={"approved": "cleared"}).wait()
    assert (run.marking["closed"], paid, is_sound(run)) == (("receipt",), [500], True)
