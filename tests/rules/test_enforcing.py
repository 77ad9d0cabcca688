"""What each rule lets through, and that there is no way round it."""

import time
from datetime import timedelta
from typing import Any

import pytest
from pydantic import Field, SecretStr

from enactor import Agent, BadInput, Child, Net, NetChanged, Refused, call, free, take, tool
from enactor.rules import Rule, allow, approvals, limit, never_after, requires
from tests.support.agents import results
from tests.support.internals import delete_despite_forks
from tests.support.samples.back_office import Office, playing


@pytest.fixture
def office():
    return Office()


def refusals(run):
    return [each.text for each in results(run) if each.is_error]


def test_a_call_needs_a_successful_earlier_call_about_the_same_thing(office):
    rules = [requires(office.refund, after=office.verify, same="order")]
    replies = [call("refund", order="17"), call("verify", order=18), call("verify", order=666)]
    replies += [call("refund", order="666"), [call("verify", order="17"), call("refund", order="17")]]

    run = office.agent(rules, *replies).run("Go")

    assert office.did("refund") == [("17", 100)]
    assert refusals(run)[0] == (
        "This call breaks a rule, so it did not run.\n"
        "Rule requires(refund, after=verify, same='order'): A call of verify with order=\"17\" must succeed first."
    )


@pytest.mark.parametrize("where", ["own", "sub-agent", "before the rule"])
def test_a_check_that_returns_false_has_not_succeeded(office, where):
    @tool(read_only=True)
    def is_theirs(order: str) -> bool:
        """Check the customer."""
        return order == "1"

    checks, rules = [call("is_theirs", order=each) for each in "12"], [requires("refund", "is_theirs", same="order")]
    tools = [is_theirs, office.refund, office.wire, Agent(playing(checks), tools=[is_theirs]).as_tool("clerk", "Asks.")]
    first = call("clerk", task="Go") if where == "sub-agent" else checks
    replies = first, call("wire", cents=1), [call("refund", order=each) for each in "12"]
    run = office.agent([] if where == "before the rule" else rules, *replies, tools=tools).run("Go")
    run.waiting[0].deny()

    run = office.agent(rules, *replies, tools=tools).migrate(run.id).wait()

    assert (office.did("refund"), run.audit().ok) == ([("1", 100)], True)


def test_the_calls_of_one_reply_share_a_limit_in_their_order(office):
    run = office.agent([limit(office.refund, 3)], [call("refund", order=str(n)) for n in range(5)]).run("Go")

    assert [order for order, _ in office.did("refund")] == ["0", "1", "2"]
    assert "the limit of 3 is used up" in refusals(run)[0]


@pytest.mark.parametrize("amount", [-1, "-0.01", "NaN", "Infinity", "1e999999999", 0.31])
def test_a_sum_is_exact_and_nothing_can_lower_it(office, amount):
    replies = [call("charge", amount=each) for each in (amount, 0.1, "0.1", 0.1, 0.001)]

    office.agent([limit(office.charge, 0.3, of="amount")], *replies).run("Go")

    assert list(map(float, office.did("charge"))) == [0.1] * 3


def test_a_default_counts_and_an_invalid_call_does_not(office):
    replies = call("refund", cents="lots"), call("refund"), call("refund", cents="51"), call("refund", cents=50)

    run = office.agent([limit(office.refund, 150, of="cents")], *replies).run("Go")

    assert office.did("refund") == [("1", 100), ("1", 50)]
    assert "At most 50 is left" in refusals(run)[1]


@pytest.mark.parametrize(("more", "paid"), [({}, [1]), ({"additionalProperties": True}, [2, 1])])
def test_an_argument_cannot_pass_a_rule_under_another_name(office, more, paid):
    def pay(**arguments):
        """As a server that ignores case would."""
        office.done.append(("pay", {name.lower(): each for name, each in arguments.items()}["cents"]))

    tools = [tool(pay, schema={"type": "object", "properties": {"cents": {"type": "integer"}}, **more})]
    replies = call("pay", cents=1, CENTS=900), call("pay", cents=2, note="Hi"), call("pay", cents=1)

    office.agent([limit("pay", 10, of="cents")], *replies, tools=tools).run("Go")

    assert office.did("pay") == paid


@pytest.mark.parametrize("name", ["for", "pin"])
def test_arguments_that_have_an_alias_or_are_secret_are_compared_too(office, name):
    def act(pin: SecretStr, whom: str = Field(alias="for")) -> None:
        """Act."""

    right = {"for": "1", "pin": "1"}
    replies = call("check", **right), call("pay", **right | {name: "2"}), call("pay", **right)
    tools = [tool(act, name="check"), tool(act, name="pay")]

    run = office.agent([requires("pay", after="check", same=name)], *replies, tools=tools).run("Go")

    assert [each.is_refused for each in results(run)] == [False, True, False]


def test_nothing_follows_what_it_may_never_come_after_even_in_the_same_reply_or_a_later_turn(office):
    replies = call("post", text="before"), [call("read_payroll"), call("post", text="beside")], "Read.", call("post")
    run = office.agent([never_after(office.post, office.read_payroll)], *replies, conversation=True).run("Go")

    run.send("Now post it.").wait()

    assert (office.did("post"), len(refusals(run))) == (["before"], 2)


def test_two_approvals_are_two_people(office, monkeypatch):
    monkeypatch.setattr("enactor.inbox._require_new_approver", lambda *_: None)  # The net holds to it by itself.
    run = office.agent([approvals(office.wire, 2)], call("wire", cents=5)).run("Go")
    for name in ("ann", " ANN"):
        run.waiting[0].complete({}, transition="approve", by=name)
        assert (run.wait().status, office.done) == ("waiting", [])

    run.waiting[0].approve(by="bob")

    assert (run.wait().status, office.did("wire")) == ("finished", [5])


def test_an_edit_is_judged_again_and_needs_all_its_approvals_afresh(office):
    rules = [approvals(office.wire, 2), limit(office.wire, 100, of="cents")]
    run = office.agent(rules, call("wire", cents=5), call("wire", cents=5)).run("Go")
    run.waiting[0].approve(arguments={"cents": 101}, by="ann")
    assert "limit(wire" in refusals(run.wait())[0]

    run.waiting[0].approve(by="ann")
    run.wait().waiting[0].approve(arguments={"cents": 100}, by="bob")
    assert (run.wait().status, office.done) == ("waiting", [])
    run.waiting[0].approve(by="ann")

    assert (run.wait().status, office.did("wire")) == ("finished", [100])


def test_calls_that_wait_side_by_side_cannot_both_use_what_is_left(office):
    run = office.agent([limit(office.wire, 1)], [call("wire", cents=1), call("wire", cents=2)]).run("Go")
    for waiting in reversed(run.waiting):
        waiting.approve()

    assert (run.wait().status, len(office.done)) == ("finished", 1)


def test_a_person_may_overrule_a_rule_that_asks_but_only_having_seen_its_objection(office):
    rules = [limit(office.wire, 1, otherwise="ask")]
    run = office.agent(rules, [call("wire", cents=1), call("wire", cents=2)]).run("Go")
    for waiting in run.waiting:
        waiting.approve()
    assert (run.wait().status, office.did("wire")) == ("waiting", [1])

    run.waiting[0].approve()

    assert (run.wait().status, office.did("wire")) == ("finished", [1, 2])


@pytest.mark.parametrize("net", ["react", "gate"])
def test_a_rule_can_ask_about_a_call_that_is_not_risky_on_any_net(office, net):
    rules = [limit(office.refund, 0, otherwise="ask")]
    run = office.agent(rules, call("refund"), tools=[office.refund], net=net).run("Go")

    run.waiting[0].deny("No.")

    assert (refusals(run.wait()), office.done) == (
        ["The user denied this call, so it did not run. Their note: No."],
        [],
    )


@pytest.mark.parametrize(
    ("other", "status"),
    [(None, "finished"), (lambda wire: limit(wire, 0), "finished"), (lambda wire: approvals(wire, 1), "waiting")],
)
def test_no_allow_outranks_another_rule(office, other, status):
    rules = [allow(office.wire), *([other(office.wire)] if other else [])]

    assert office.agent(rules, call("wire", cents=5)).run("Go").status == status
    assert office.did("wire") == ([] if other else [5])


def test_a_predicate_chooses_the_calls_and_one_that_raises_lets_nothing_through(office):
    def small(cents):
        return 10 / cents > 1

    for rule in (allow(office.wire, when=small), approvals(office.refund, 1, when=lambda cents: not small(cents))):
        agents = (office.agent([rule], call(rule.tools[0], cents=cents)) for cents in (5, 50, 0))
        assert [each.run("Go").status for each in agents] == ["finished", "waiting", "waiting"]


def test_rules_may_differ_only_in_their_lambdas_unless_they_remember(office):
    whens = lambda cents: cents == 1, lambda cents: cents == 2
    replies = (call("wire", cents=cents) for cents in (1, 2, 3))

    run = office.agent([allow(office.wire, when=each) for each in whens], *replies).run("Go")

    assert (run.status, office.did("wire"), run.audit().ok) == ("waiting", [1, 2], True)
    with pytest.raises(BadInput, match="a function with a name of its own"):
        office.agent([limit(office.wire, 1, when=each) for each in whens])


def test_a_users_rule_remembers_and_one_that_raises_refuses(office):
    class Once(Rule):
        memory_type, memory = tuple[str, ...], ()

        def objection(self, call, memory):
            return "Say something new." if call.arguments["text"][0] in memory else None

        def remember(self, past, memory):
            return (*memory, past.call.arguments["text"][0])

    rule = Once("no repeats", office.post, watches=office.post, otherwise="refuse")
    run = office.agent([rule], *(call("post", text=text) for text in ("a", "b", "a", ""))).run("Go")

    assert office.did("post") == ["a", "b"]
    assert "The rule itself failed: IndexError" in refusals(run)[1]
    assert run.marking.one("rule no repeats") == ("a", "b")


@pytest.mark.parametrize(("rules", "wired"), [([limit("wire", 9)], [5]), ([approvals("wire", 1)], [])])
def test_a_deadline_approves_what_is_risky_and_never_stands_in_for_a_person(office, rules, wired):
    options = {"approval_deadline": timedelta(milliseconds=20), "on_deadline": "approve"}
    run = office.agent(rules, call("wire", cents=5), **options).run("Go")
    time.sleep(0.03)

    assert (run.wait(stay=True).status, office.did("wire")) == ("finished", wired)


@pytest.mark.parametrize("decision", [{"fail": True}, {"result": "done"}])
def test_work_in_doubt_counts_however_it_is_settled(office, decision):
    run = office.agent([limit(office.refund, 1)], [call("refund", order="cut"), call("refund")], call("refund")).run(
        "Go"
    )
    (doubt,) = run.waiting

    doubt.resolve(**decision)

    assert (run.wait().status, len(office.done)) == ("finished", 1)


def test_a_call_that_no_rule_tracks_does_not_wait_for_one_in_doubt(office):
    @tool(read_only=True)
    def look_up() -> dict[str, Any]:
        """Its type has `Any` in it, but is no sub-agent."""
        office.done.append(("look_up",))
        return {}

    calls = [call("refund", order="cut"), call("look_up")]

    office.agent([limit(office.refund, 1)], calls, tools=[office.refund, look_up]).run("Go")

    assert office.did("look_up") == [()]


def test_a_reviewed_plan_is_still_judged(office):
    run = office.agent([limit(office.refund, 1)], [call("refund"), call("refund")], net="plan").run("Go")

    run.waiting[0].approve()

    assert (run.wait().status, len(office.done)) == ("finished", 1)


def test_a_fork_remembers_what_came_before_its_point_and_its_new_calls_just_run(office):
    rules = [limit(office.refund, 2)]
    run = office.agent(rules, call("refund", order="1")).run("Go")
    later = office.agent(rules, None, None, call("refund", order="2"), call("refund", order="3"))

    assert later.resume(run.fork(message="More.").id).status == "finished"
    assert [order for order, _ in office.did("refund")] == ["1", "2"]


def test_no_point_of_a_run_can_be_forked_into_repeating_a_call_unasked(office):
    run = office.agent([limit(office.refund, 5)], call("refund")).run("Go")

    for seq in range(1, run.summary.seq + 1):
        run.fork(seq).wait()

    assert len(office.done) == 1


def test_an_interruption_drops_calls_at_every_stage_and_the_next_turn_goes_on(office):
    first = [call("refund", order="cut"), call("wire", cents=1), call("refund")]
    run = office.agent([limit(office.refund, 2)], first, call("refund", order="2"), conversation=True).run("Go")
    run.interrupt().wait()
    (doubt,) = run.waiting
    doubt.resolve(fail=True)

    assert run.wait().send("Again.").wait().answer == "Done."
    assert [order for order, _ in office.did("refund")] == ["cut", "2"]


def test_rules_cannot_be_dropped_from_a_waiting_run(office):
    run = office.agent([approvals(office.wire, 2)], call("wire", cents=5)).run("Go")

    for rules in ([], [approvals(office.wire, 1)]):
        with pytest.raises(NetChanged):
            office.agent(rules).resume(run.id)


def clerk(office, *replies, rules=(), name="clerk"):
    return office.agent(rules, *replies).as_tool(name, "Does things.")


def test_sub_agents_at_any_depth_share_their_ancestors_limit(office):
    two = [call("refund"), call("refund")]
    middle = Agent(playing([call("clerk", task="Go"), call("refund")]), tools=[clerk(office, two), office.refund])
    tools = [office.refund, middle.as_tool("middle", "Delegates."), clerk(office, two)]
    calls = [call("refund"), call("middle", task="Go"), call("clerk", task="Go"), call("clerk", task="Go")]

    run = office.agent([limit(office.refund, 5)], calls, call("refund"), tools=tools).run("Go")

    assert (run.status, len(office.done)) == ("finished", 5)


def test_what_a_sub_agent_did_counts_for_its_parent_even_if_it_is_cancelled(office):
    rules = [never_after(office.post, office.read_payroll), requires(office.refund, after=office.verify)]
    helper = clerk(office, [call("read_payroll"), call("verify", order=1)], call("wire", cents=1))
    tools = [office.post, office.refund, helper]
    agent = office.agent(rules, call("clerk", task="Go"), [call("post"), call("refund")], tools=tools)
    run = agent.run("Go")

    agent.db.get(run.waiting[0].enactment).cancel()

    assert (run.wait().status, office.did("post"), len(office.did("refund"))) == ("finished", [], 1)


@pytest.mark.parametrize("decision", [{"retry": True}, {"fail": True}])
def test_a_fork_does_not_forget_what_its_deleted_originals_sub_agent_did(office, decision):
    tools = [office.refund, clerk(office, call("refund"), call("wire", cents=1))]
    run = office.agent([limit("refund", 1)], call("clerk", task="Go"), call("refund"), tools=tools).run("Go")
    fork = run.fork().wait()
    run.cancel()
    delete_despite_forks(run.wait())

    fork.waiting[0].resolve(**decision)

    assert (fork.wait().status, "cannot know what it did" in fork.reason, len(office.done)) == ("paused", True, 1)


def test_a_fork_does_not_take_a_sub_agent_that_is_yet_to_be_created_for_a_deleted_one(office, monkeypatch):
    tools = [office.refund, clerk(office, call("wire", cents=1))]
    run = office.agent([limit("refund", 1)], call("clerk", task="Go"), call("refund"), tools=tools).run("Go")
    child, summary = run.waiting[0].enactment, run._store.summary
    fork = run.fork().wait()
    monkeypatch.setattr(run._store, "summary", lambda id: None if id == child else summary(id))

    fork.waiting[0].resolve(fail=True)

    assert (fork.wait().status, len(office.did("refund"))) == ("finished", 1)


def test_no_log_can_be_deleted_before_an_ancestors_rules_have_read_it(office):
    middle = Agent(playing(call("clerk", task="Go")), tools=[clerk(office, call("refund"), call("wire", cents=1))])
    agent = office.agent([limit("refund", 1)], call("middle", task="Go"), tools=[middle.as_tool("middle", "Asks.")])
    lowest = agent.run("Go").waiting[0].enactment
    agent.db.get(lowest.rpartition("/")[0]).cancel()

    with pytest.raises(Refused, match="has not ended"):
        agent.db.get(lowest).delete()


def test_a_sub_agent_is_bound_by_its_parents_rules_and_its_own_across_a_resume(office):
    def boss():
        helper = clerk(office, call("wire", cents=1), call("wire", cents=2), rules=[allow("wire"), limit("wire", 1)])
        rules = [approvals("wire", 1), limit("wire", 1)]
        return office.agent(rules, call("clerk", task="Go"), tools=[helper])

    run = boss().run("Go")
    assert office.done == []
    run.waiting[0].approve()

    assert (boss().resume(run.id).status, office.did("wire")) == ("finished", [1])


@pytest.mark.parametrize(("returns", "refunds"), [(Child, 1), (None, 1), (str, 0)])
def test_a_child_that_the_rules_could_not_foresee_makes_no_tracked_call(office, returns, refunds):
    def helper():
        return office.agent([], [call("refund"), call("refund")]).child("Go")

    helper.__annotations__ = {"return": returns} if returns else {}
    tools = [office.refund, tool(helper, idempotent=True)]

    assert office.agent([limit("refund", 1)], call("helper"), tools=tools).run("Go").status == "finished"
    assert len(office.done) == refunds


def test_an_agent_below_a_net_is_bound_too(office):
    net = Net("between")
    todo, answer = net.place("todo", initial=[None]), net.place("answer", str)

    @net.transition(puts=[answer], role="clerk")
    def work(job: None = take(todo), said: str = free()):
        return answer(said)

    net.driver("clerk", idempotent=True)(lambda: office.agent([], [call("refund"), call("post")]).child("Go"))
    tools = [office.refund, tool(lambda: net.child(), name="helper", idempotent=True)]

    assert office.agent([limit("refund", 0)], call("helper"), tools=tools).run("Go").status == "finished"
    assert office.done == [("post", "hello")]


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: limit("refnud", 1), "no tool 'refnud'. Did you mean 'refund'"),
        (lambda: limit("refund", 1, of="euros"), "refund has no argument 'euros'. It has: order, cents"),
        (lambda: requires("refund", after="post", same="order"), "post has no argument 'order'"),
        (lambda: allow("send_mail", from_trusted=["cc"]), "no argument 'cc'"),
        (lambda: allow("wire", when=lambda euros: True), "no argument 'euros'"),
        (lambda: limit("refund", -1), "zero or more"),
        (lambda: limit("refund", 1.5), "a whole number"),
        (lambda: approvals("wire", 0), "1 or more"),
        (lambda: never_after("post", []), "no earlier tool"),
        (lambda: type("Own", (Rule,), {"remember": lambda *_: 1})("once", "post"), "would remember nothing"),
        (lambda: limit("refund", 1, otherwise="warn"), "'refuse' or 'ask'"),
        (lambda: "no refunds", "is not a rule"),
    ],
)
def test_a_mistake_in_a_rule_is_refused_at_once(office, make, problem):
    with pytest.raises(BadInput, match=problem):
        office.agent([make()])
