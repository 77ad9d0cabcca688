import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from benchmarks.history import fetch
from benchmarks.payload import store_bytes
from enactor import Agent, BadInput, Net, Scripted, Stale, call, connect, take, tool
from enactor.run import handle_of
from tests.support.agents import Gatepost, Shop, firings, results, said
from tests.support.sizes import thorough
from tests.support.staging import until

REFUND = call("refund", order="17", cents=500)


def refunding(dialog):
    if dialog[-1].role == "user" and len(dialog) > 1:
        return f"Heard: {dialog[-1].text}"
    return [[call("find_order", order="17"), call("mail")], REFUND, "Done."][len(dialog) // 2]


class Office(Shop):
    mails = 0

    @tool
    def mail(self) -> None:
        self.mails += 1

    def agent(self, script=refunding, **options):
        return Agent(Scripted(script), tools=[*self.tools, self.mail], **options)

    def finished(self, **options):
        run = self.agent(**options).run("Go")
        while run.waiting:
            run.waiting[0].approve()
            run.wait()
        return run


@pytest.mark.parametrize("net", ["gate", *thorough("plan+gate")])
def test_a_fork_at_any_event_equals_its_parent_there_and_repeats_no_risky_call_unasked(net):
    office = Office()
    parent = office.finished(net=net)
    history, asked = list(parent.history()), set()
    for entry in history:
        fork = parent.fork(entry.seq)
        assert handle_of(fork).log.marking(handle_of(fork).log.state()) == handle_of(parent).log.marking(
            handle_of(parent).log.state(entry.seq)
        )
        assert [each.json() for each in fork.history()][: entry.seq] == [each.json() for each in history[: entry.seq]]

        while fork.wait().status == "waiting":
            waiting = fork.waiting[0]
            asked.add((waiting.kind, waiting.call.name))
            if waiting.kind == "in_doubt":
                waiting.resolve(result="It was done in the original.")
            else:
                waiting.approve() if waiting.kind == "plan" else waiting.deny()
        assert (fork.status, fork.answer, len(office.refunds)) == ("finished", "Done.", 1), entry.seq

    assert {("approval", "refund"), ("in_doubt", "refund"), ("in_doubt", "mail")} <= asked
    assert ("in_doubt", "find_order") not in asked
    assert list(parent.history()) == history


def at(run, kind, transition):
    return next(entry.seq for entry in run.history() if (entry.kind, entry.transition) == (kind, transition))


def test_a_new_decision_lets_a_fork_have_the_effect_and_a_fork_of_that_asks_again():
    office = Office()
    parent = office.finished()
    fork = parent.fork(at(parent, "fired", "approve")).wait()
    fork.waiting[0].resolve(retry=True)
    assert (fork.wait().answer, len(office.refunds)) == ("Done.", 2)

    again = fork.fork(at(fork, "released", None)).wait()
    assert ([each.kind for each in again.waiting], len(office.refunds)) == (["in_doubt"], 2)


def test_a_deadline_that_approves_gives_a_fork_no_right_to_the_effect():
    office = Office()
    parent = office.agent(approval_deadline=timedelta(seconds=0.05), on_deadline="approve").run("Go", stay=True)
    fork = parent.fork(at(parent, "fired", "approve_at_deadline") - 1).wait()

    assert ([each.kind for each in fork.waiting], len(office.refunds)) == (["in_doubt"], 1)


def test_branches_see_neither_each_others_events_nor_approvals(tmp_path):
    office = Office()
    parent = office.agent().run("Go", id="parent")
    (offered,) = parent.waiting
    offered.approve(by="ada")
    fork = parent.fork(id="fork")
    (own,) = fork.waiting
    assert own.workitem != offered.workitem

    assert parent.wait().answer == "Done."
    assert fork.wait().status == "waiting"
    own.deny(by="bob")
    fork.wait()

    reloaded = connect(connect().path, lease_seconds=19)
    for name, decider, decision in (("parent", "ada", "approve"), ("fork", "bob", "deny")):
        decided = [
            (each.actor, each.transition) for each in reloaded.get(name).history() if each.actor in ("ada", "bob")
        ]
        assert decided == [(decider, decision)]
    assert len(office.refunds) == 1
    with pytest.raises(Stale):
        offered.deny()


def test_a_finished_run_goes_on_in_a_fork_with_a_message_given_then_or_later():
    parent = Office().finished()

    assert parent.fork(message="Thanks").wait().answer == "Heard: Thanks"
    assert parent.fork().send("One").send("Two").wait().answer == "Heard: Two"
    assert said(parent.fork(1, message="Early").wait().dialog) == ["Go", "Early"]
    assert (parent.status, said(parent.dialog)) == ("finished", ["Go"])


def test_a_fork_goes_on_with_another_model():
    office = Office()
    parent = office.finished()
    fork = parent.fork(at(parent, "fired", "think_answer") - 1)

    assert office.agent(["Otherwise."]).resume(fork.id).answer == "Otherwise."


def test_a_cancelled_run_can_be_forked_and_every_call_still_gets_one_result():
    parent = Office().agent().run("Go")
    parent.cancel()
    fork = parent.fork()
    fork.waiting[0].deny()

    assert fork.wait().answer == "Done."
    assert len(results(fork)) == 3


def test_a_fork_shares_no_live_child():
    shop = Shop()
    clerk = Agent(Scripted(lambda dialog: "Paid." if dialog[-1].results else REFUND), tools=shop.tools)
    boss = Scripted(lambda dialog: "Done." if dialog[-1].results else call("clerk", task="Pay"))
    parent = Agent(boss, tools=[clerk.as_tool("clerk", "Pays.")]).run("Go")
    fork = parent.fork()
    (doubt,) = fork.waiting
    doubt.resolve(retry=True)

    assert fork.wait().waiting[0].enactment != parent.waiting[0].enactment
    fork.cancel()
    parent.waiting[0].approve()
    assert (parent.wait().answer, len(shop.refunds)) == ("Done.", 1)


def test_an_edited_marking_is_a_recorded_event_and_is_held_to_its_colour():
    net = Net("sum")
    numbers, total = net.place("numbers", int, initial=[1, 2]), net.place("total", int, initial=[0])
    net.transition(puts=[total], name="add")(lambda n=take(numbers), so_far=take(total): total(so_far + n))
    parent = net.run()

    fork = parent.fork(1, marking={numbers: [10, 20]}, by="ada").wait()
    assert fork.marking[total] == (30,)
    assert [(each.actor, len(each.details["put"])) for each in fork.history() if each.kind == "edited"] == [("ada", 2)]
    with pytest.raises(BadInput, match="numbers"):
        parent.fork(1, marking={"numbers": ["ten"]})
    assert len(connect().runs()) == 2


def test_an_edited_dialog_can_grow_and_be_loaded_again():
    parent = Agent(Scripted(lambda dialog: f"Heard: {dialog[-1].text}"), conversation=True).run("Hi")
    edited = [{"role": "user", "parts": [{"type": "text", "text": "Ho"}]}]
    fork = parent.fork(1, marking={"dialog": [edited]}).wait().send("Hum").wait()

    assert [message.text for message in fork.dialog] == ["Ho", "Heard: Ho", "Hum", "Heard: Hum"]


def test_a_named_snapshot_is_an_event_that_forks_inherit_and_start_from():
    office = Office()
    parent = office.agent().run("Go")
    seq = parent.snapshot("before paying", by="ada")
    assert parent.status == "waiting"
    parent.waiting[0].approve()
    parent.wait().snapshot("after the end")

    fork = parent.fork().fork("before paying")
    assert (fork.summary.fork_seq, fork.waiting[0].kind) == (seq, "approval")
    assert firings(fork) == firings(parent)[: firings(parent).index("approve")]
    with pytest.raises(BadInput, match="already"):
        parent.snapshot("before paying")


def test_a_run_can_be_named_and_forked_while_it_is_running():
    post = Gatepost()

    async def work() -> None:
        await post.hold()

    parent = Agent(Scripted([call("work"), "Done."]), tools=[work]).start("Go")
    post.await_arrival()
    parent.snapshot("busy")
    fork = parent.fork("busy")
    until(lambda: "named" in [each.kind for each in parent.history()])
    post.opened.set()

    assert (parent.wait().answer, fork.waiting[0].kind) == ("Done.", "in_doubt")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": 0}, "events 1 to"),
        ({"at": 999}, "no event 999"),
        ({"at": "nowhere"}, "no snapshot"),
        ({"id": "parent"}, "already"),
        ({"marking": {"nowhere": []}}, "no place"),
        ({"marking": {"ready": 1}}, "list of tokens"),
    ],
)
def test_a_bad_fork_is_refused_with_its_cause_and_stores_nothing(options, cause):
    parent = Agent(Scripted(["Done."])).run("Go", id="parent")
    with pytest.raises(BadInput, match=cause):
        parent.fork(**options)
    assert len(connect().runs()) == 1


@pytest.mark.parametrize("turns", [60, *thorough(200)])
def test_a_fork_copies_nothing(turns):
    script = Scripted(lambda dialog: call("fetch", query="q") if len(dialog) < 2 * turns else "Done.")
    parent = Agent(script, tools=[fetch], max_steps=999).run("Go")
    before = store_bytes(connect().path)
    fork = parent.fork(parent.summary.seq // 2)

    assert store_bytes(connect().path) - before < 16_000
    with closing(sqlite3.connect(connect().path)) as store:
        assert store.execute("SELECT count(*) FROM events").fetchone()[0] <= parent.summary.seq + 2
    assert fork.dialog == parent.dialog[: len(fork.dialog)] and len(fork.dialog) > turns - 10


def test_a_lock_or_a_lookup_on_the_way_does_not_clear_an_inherited_approval():
    net, paid = Net("till"), []
    approved, priced = net.place("approved", int, initial=[1, 2]), net.place("priced", int)
    till = net.place("till", initial=[None])
    net.transition(puts=[priced], role="rates", name="price")(lambda n=take(approved): priced(n))
    net.transition(puts=[till], role="bank", name="pay")(lambda n=take(priced), key=take(till): till(None))
    net.driver("rates", read_only=True)(lambda: None)
    net.driver("bank")(lambda n: paid.append(n))

    fork = net.run().fork(1)
    for _ in range(2):
        (doubt,) = fork.wait().waiting
        doubt.resolve(result="Paid in the original.")
    assert (fork.wait().status, sorted(paid)) == ("finished", [1, 2])


def test_a_token_of_the_wrong_colour_is_refused_for_an_agent_without_its_code():
    Agent(Scripted(["Hello."])).run("Hi", id="job")

    with pytest.raises(BadInput, match="dialog"):
        connect().get("job").fork(marking={"dialog": [5]})
    assert len(connect().runs()) == 1
