"""What sub-agents spend is their parent's, in its usage and against its budget."""

import pytest

from enactor import Agent, Reply, Scripted, ToolContext, Usage, call, tool
from enactor.engine.kernel.driver import MAX_DEPTH
from tests.support.agents import Shop, results
from tests.support.internals import store_of
from tests.support.samples.jobs import jobs

TEN = Usage(input_tokens=6, output_tokens=4)


def tokens(run):
    return {name: each.input_tokens + each.output_tokens for name, each in run.usage.items()}


def delegating(fan_out, **budget):
    """An agent that hands every task on to itself."""

    @tool(idempotent=True)
    def delegate():
        return agent.child("Go")

    model = Scripted(lambda dialog: "Done." if dialog[-1].results else [call("delegate")] * fan_out)
    agent = Agent(model, tools=[delegate], **budget)
    return agent, model


def boss_of(clerk, *script, **budget):
    model = Scripted(lambda dialog: script[len(dialog) // 2], name="boss")
    return Agent(model, tools=[clerk.as_tool("clerk", "Helps.")], **budget)


def test_usage_includes_children_and_a_forks_is_its_own():
    clerk = Agent(Scripted(lambda dialog: Reply("Read.", usage=TEN), name="clerk"))
    run = boss_of(clerk, Reply(calls=[call("clerk", task="Go")] * 2, usage=TEN), Reply("Done.", usage=TEN)).run("Go")
    assert tokens(run) == {"scripted:boss": 20, "scripted:clerk": 20}

    (merged,) = run.history(transition="merge_result")
    assert tokens(run.fork(merged.seq)) == {}
    assert tokens(run.fork(merged.seq).wait()) == {"scripted:boss": 10}


def test_delegation_stops_at_a_stated_depth():
    agent, _ = delegating(1)
    run = agent.run("Go")

    deepest = agent.db.get(max((each.id for each in store_of(run).summaries(under=run.id)), key=len))
    assert (run.answer, deepest.id.count("/")) == ("Done.", MAX_DEPTH)
    assert f"depth is {MAX_DEPTH}" in results(deepest)[0].text


def test_a_tree_of_sub_agents_shares_one_budget_across_resumes():
    agent, model = delegating(3, max_steps=10)
    run = agent.run("Go")
    assert (run.status, len(model.requests)) == ("paused", 10)
    assert "parent's budget" in run.reason and "max_steps" in run.reason

    for _ in range(3):
        assert (agent.resume(run.id).status, len(model.requests)) == ("paused", 10)


@pytest.mark.parametrize("budget", [{"max_steps": 4}, {"max_tokens": 40}])
def test_a_sub_agent_that_has_finished_still_counts(budget):
    clerk = Agent(Scripted(lambda dialog: Reply("Read.", usage=TEN)))
    script = [*[Reply(calls=[call("clerk", task="Go")], usage=TEN)] * 2, "Done."]
    run = boss_of(clerk, *script, **budget).run("Go")

    assert (run.status, sum(tokens(run).values())) == ("paused", 40)
    assert boss_of(clerk, *script).resume(run.id).answer == "Done."


def test_a_sub_agent_that_waited_for_a_person_goes_on_with_what_is_left():
    refund, find = call("refund", order="17", cents=1), call("find_order", order="17")
    model = Scripted(lambda dialog: find if dialog[-1].results else refund)
    boss = boss_of(Agent(model, tools=Shop().tools), call("clerk", task="Go"), max_steps=5)
    run = boss.run("Go")
    run.waiting[0].approve()

    assert (boss.resume(run.id).status, len(model.requests)) == ("paused", 4)


def test_a_net_between_two_agents_passes_on_the_budget_and_the_deps():
    seen = []

    @tool(idempotent=True)
    def delegate(context: ToolContext):
        seen.append((context.sender, context.deps))
        return jobs(None, lambda: agent.child("Go"), todo=("a", "b"), idempotent=True).child()

    model = Scripted(lambda dialog: "Done." if dialog[-1].results else call("delegate"))
    agent = Agent(model, tools=[delegate], max_steps=10)

    assert (agent.run("Go", by="ada", deps="ada's").status, len(model.requests)) == ("paused", 10)
    assert set(seen) == {("ada", "ada's")} and len(seen) > 1
