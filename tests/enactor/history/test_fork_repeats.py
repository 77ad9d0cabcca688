"""A fork does not repeat, unasked, what its original has done since the point."""

from decimal import Decimal
from typing import Annotated
from uuid import uuid4

import pytest
from pydantic import AfterValidator, Field, StringConstraints

from enactor import Agent, Net, Refused, Scripted, call, free, take, tool
from enactor.engine.log.state import State
from tests.support.agents import results
from tests.support.samples.jobs import offer


class Bank:
    def __init__(self, **options):
        self.paid = []

        @tool(**options)
        def pay(invoice: int, memo: str = "") -> str:
            self.paid.append(invoice)
            return f"receipt {len(self.paid)}"

        self.pay = pay

    def agent(self, **arguments):
        return answering(call("pay", **arguments), self.pay)


def answering(first, *tools):
    return Agent(Scripted(lambda dialog: dialog[-1].results[0].text if dialog[-1].results else first), tools=tools)


@pytest.mark.parametrize("options", [{}, {"idempotent": True}])
@pytest.mark.parametrize(("decision", "answer"), [("recorded", "receipt 1"), ("retry", "receipt 2")])
def test_a_person_chooses_between_the_recorded_result_and_running_it_again(options, decision, answer):
    bank = Bank(**options)
    fork = bank.agent(invoice=17).run("Pay").fork(1).wait().wait()
    doubt = offer(fork, "in_doubt")
    assert (bank.paid, doubt.recorded) == ([17], {"result": "receipt 1"})

    doubt.resolve(**{decision: True})
    assert (fork.wait().answer, fork.audit().ok) == (answer, True)


def test_the_same_call_is_known_however_it_is_spelt_and_another_just_runs():
    bank = Bank()
    run = bank.agent(invoice=17).run("Pay")
    assert bank.agent(memo="", invoice="17").resume(run.fork(1).id).status == "waiting"
    assert bank.agent(invoice=18).resume(run.fork(1).id).status == "finished"
    assert bank.paid == [17, 18]


def test_what_came_before_the_point_and_what_is_read_only_just_run():
    bank, reader = Bank(), Bank(read_only=True)
    assert bank.agent(invoice=17).run("Pay").fork(message="Once more").wait().answer == "receipt 2"
    assert reader.agent(invoice=17).run("Pay").fork(1).wait().answer == "receipt 2"


def test_an_approval_in_the_fork_does_not_repeat_what_the_original_did_after_it_was_forked():
    bank = Bank(risky=True)
    run = bank.agent(invoice=17).run("Pay")
    fork = run.fork()
    for each in (run, fork):
        each.waiting[0].approve()
        each.wait()
    assert (bank.paid, offer(fork, "in_doubt").recorded) == ([17], {"result": "receipt 1"})


def test_every_point_of_every_generation_offers_the_result_and_repeats_nothing():
    bank = Bank()
    run = bank.agent(invoice=17).run("Pay")
    for seq in range(1, run.summary.seq + 1):
        fork = run.fork(seq).fork().wait()
        for doubt in fork.waiting:
            doubt.resolve(recorded=True)
        assert (fork.wait().answer, bank.paid) == ("receipt 1", [17])


def test_a_forks_snapshot_of_the_point_shows_the_call_that_was_under_way_there(monkeypatch):
    monkeypatch.setattr("enactor.engine.log.journal.SNAPSHOT_EVERY_EVENTS", 1)
    bank = Bank()
    run = bank.agent(invoice=17).run("Pay")
    first = run.fork(next(iter(run.history(kind="started"))).seq)
    twice = Agent(Scripted(lambda _: call("pay", invoice=17)), tools=[bank.pay])

    for fork in (twice.get(first.fork().id), twice.get(first.id)):
        offer(fork.wait(), "in_doubt").resolve(recorded=True)
        assert (fork.wait().status, bank.paid, fork.audit(witness=False).snapshot) == ("waiting", [17], "whole")


def test_a_call_of_the_originals_sub_agent_counts_in_the_forks():
    bank = Bank()
    clerk = bank.agent(invoice=17).as_tool("clerk", "Pays.")
    run = answering(call("clerk", task="Pay it"), clerk).run("Go")
    fork = answering(call("clerk", task="See to the invoice"), clerk).resume(run.fork(1).id)

    offer(fork, "in_doubt").resolve(recorded=True)
    assert (results(fork.wait())[0].text, bank.paid) == ("receipt 1", [17])


def test_with_no_result_in_the_original_there_is_none_to_use():
    def pay():
        raise TimeoutError

    doubt = offer(answering(call("pay"), pay).run("Pay").fork(1).wait(), "in_doubt")
    assert doubt.recorded is None
    with pytest.raises(Refused, match="no recorded result"):
        doubt.resolve(recorded=True)


def payout():
    net = Net("payout")
    asked, cleared, closed = net.place("asked", int, initial=[500]), net.place("cleared", int), net.place("closed", str)

    @net.transition(puts=[cleared], role="manager")
    def clear(cents: int = take(asked)):
        return cleared(cents)

    @net.transition(puts=[closed], role="bank")
    def pay(cents: int = take(cleared), receipt: str = free()):
        return closed(receipt)

    return net


def test_a_nets_driver_is_not_called_again_with_the_same_arguments():
    paid = []
    run = payout().run(drivers={"bank": lambda cents: paid.append(cents) or "R-1"})
    fork = run.fork()
    for each in (run, fork):
        offer(each, "manager").complete()
        each.wait()

    offer(fork, "in_doubt").resolve(recorded=True)
    assert (fork.wait().marking["closed"], paid) == (("R-1",), [500])


def test_nor_is_work_started_again_from_outside():
    run = payout().run()
    fork = run.fork()
    for each in (run, fork):
        offer(each, "manager").complete()
        each.wait()
    offer(run, "bank").start().complete({"receipt": "R-1"})
    run.wait()

    with pytest.raises(Refused, match="is a fork"):
        offer(fork, "bank").start()
    assert offer(fork.wait(), "in_doubt").recorded == {"receipt": "R-1"}


@pytest.mark.parametrize("at_once", [False, True])
def test_the_results_of_a_call_that_was_made_twice_are_offered_in_order(at_once):
    bank, pay = Bank(), call("pay", invoice=17)
    script = [[pay, pay], "Done."] if at_once else [pay, pay, "Done."]
    run = Agent(Scripted(lambda dialog: script[len(dialog) // 2]), tools=[bank.pay]).run("Pay")
    for seq in range(1, run.summary.seq):
        for fork in (run.fork(seq), run.fork(seq).fork(), run.fork().fork(seq)):
            while doubts := fork.wait().waiting:
                doubts[0].resolve(recorded=True)
            assert [each.text for each in results(fork)] == [each.text for each in results(run)]
    assert bank.paid == [17, 17]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"amount": "1.50"}, {"amount": 1.5}),
        ({"to": {"a": 1, "b": 2}}, {"to": {"b": 2, "a": 1}}),
        ({"amount": 1, "to": {}}, {"to": {}, "amount": 1.0}),
        ({}, {}),
    ],
)
def test_equal_arguments_are_the_same_call_even_beside_a_default_that_changes(theirs, ours):
    def unique():
        return uuid4().hex if theirs == ours else ""

    @tool
    def pay(amount: Decimal = Decimal(0), to: dict | None = None, key: str = Field(default_factory=unique)) -> str:
        return "paid"

    run = answering(call("pay", **theirs), pay).run("Pay")
    assert answering(call("pay", **ours), pay).resume(run.fork(1).id).status == "waiting"


def test_the_same_call_is_known_after_its_tool_has_gained_a_parameter():
    run = Bank().agent(invoice=17).run("Pay")

    @tool
    def pay(invoice: int, memo: str = "", currency: str = "EUR") -> str:
        return "paid again"

    assert answering(call("pay", invoice="17"), pay).resume(run.fork(1).id).status == "waiting"


@pytest.mark.parametrize("system", [None, "Be brief."])
def test_a_new_call_runs_without_reading_what_the_original_did(monkeypatch, system):
    bank, replayed, replay = Bank(), [], State.replay
    run = Agent(Scripted([*(call("pay", invoice=n) for n in range(30)), "Done."]), tools=[bank.pay]).run("Pay")
    monkeypatch.setattr(State, "replay", lambda state, event: replayed.append(event) or replay(state, event))

    other = Agent(Scripted([call("pay", invoice=99), "Done."]), tools=[bank.pay], system=system)
    assert other.resume(run.fork(1).id).status == "finished"

    assert len(replayed) < 30 and bank.paid[-1] == 99


def mailer(sent, address=str):
    @tool
    def mail(to: address, copies: int = 1) -> str:
        sent.append(to)
        return "sent"

    return mail


@pytest.mark.parametrize(
    "address",
    [Annotated[str, AfterValidator(str.lower)], Annotated[str, StringConstraints(to_lower=True)]],
    ids=["validator", "constraint"],
)
def test_the_same_call_is_known_after_a_change_of_code_that_the_schema_does_not_show(address):
    sent = []
    run = answering(call("mail", to="Bob@example.com"), mailer(sent)).run("Write")
    fork = answering(call("mail", to="BOB@example.com"), mailer(sent, address)).resume(run.fork(1).id)
    assert (fork.status, sent) == ("waiting", ["Bob@example.com"])


def test_the_same_call_is_known_in_a_fork_of_the_fork_that_changed_the_tool():
    run = Bank().agent(invoice=17).run("Pay")

    @tool
    def pay(invoice: int, memo: str = "", currency: str = "EUR") -> str:
        return "paid again"

    first = answering("Nothing to pay.", pay).resume(run.fork(1).id)
    configured = next(iter(first.history(kind="configured"))).seq
    assert answering(call("pay", invoice="17"), pay).resume(first.fork(configured).id).status == "waiting"


def test_the_same_call_is_known_after_its_argument_was_erased():
    sent = []
    model = Scripted(lambda dialog: "Sent." if dialog[-1].results else call("mail", to=dialog[0].text))
    run = Agent(model, tools=[mailer(sent)]).run("bob@example.com")
    run.erase("bob@example.com")
    assert (run.fork(1).wait().status, sent) == ("waiting", ["bob@example.com"])


def test_a_validator_is_not_run_for_the_sake_of_a_digest():
    seen = []
    address = Annotated[str, AfterValidator(lambda to: seen.append(to) or to)]
    answering(call("mail", to="bob"), mailer([], address)).run("Write")
    assert seen == ["bob"]


@pytest.mark.parametrize("spelt", ["17", " 17 ", 17.0, "17.00", "1_7", "+17", "017"])
def test_a_number_is_the_same_however_it_is_written(spelt):
    bank = Bank()
    fork = bank.agent(invoice=17).resume(bank.agent(invoice=spelt).run("Pay").fork(1).id)
    assert (fork.status, bank.paid) == ("waiting", [17])
