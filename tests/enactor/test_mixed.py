"""Seeded mixes of all that can happen to a conversation, against servers that reject what their vendors reject."""

import itertools
import random
from collections import Counter
from contextlib import ExitStack, suppress

import pytest

from enactor import Agent, Refused, ToolContext, connect, model, race, tool
from enactor.storage.store import SqlStore
from tests.support import SERVERS, Answer, Failure, ToolCall, tool_call
from tests.support.agents import firings, results, said
from tests.support.sizes import thorough
from tests.support.staging import Tally, die

ACTIONS = 30


def replies(seed):
    """What a vendor answers: calls of every sort, broken ones, faults, and now and then an answer."""
    rng = random.Random(seed)
    calls = [tool_call("look"), tool_call("pay"), tool_call("pay"), tool_call("todo_list"), tool_call("no_such_tool")]

    def reply(body):
        if body.dialog[-1].text.endswith("write the summary."):
            return "A summary."
        if body.dialog[-1].text == "Finish" or (roll := rng.random()) < 0.25:
            return Answer("An answer.", reasoning=rng.choice(["", "Hm."]))
        if roll < 0.35:
            return rng.choice([Failure("rate_limit", retry_after_seconds=0), Failure("overflow"), Failure("auth")])
        if roll < 0.4:
            return Answer(calls=[ToolCall("pay", "{}")], finish="length")
        return Answer(rng.choice(["", "Let me see."]), rng.choices(calls, k=rng.randint(1, 3)), rng.choice(["", "Hm."]))

    return reply


def agent_for(folder, net, vendors):
    def look() -> str:
        return ""

    @tool(risky=True)
    def pay(context: ToolContext) -> str:
        Tally(folder / "paid").add(context.key)
        return "paid"

    models = race(*(model(f"{name}:m", base_url=url, api_key="key") for name, url in vendors))
    return Agent(models, tools=[look, pay], net=net, conversation=True, planning=True, max_steps=6, db=folder / "db")


def crash(folder, net, vendors, commits, committed):
    """Resume, and be killed just before or just after so many commits, or else at rest."""
    count, commit = itertools.count(1), SqlStore.commit

    def fatal_commit(self, batches, **options):
        if (fatal := next(count) == commits) and not committed:
            die()
        receipts = commit(self, batches, **options)
        return die() if fatal else receipts

    SqlStore.commit = fatal_commit
    agent_for(folder, net, vendors).resume("run")
    die()


def decide(rng, waiting, accepted, note):
    if waiting.kind == "in_doubt":
        waiting.resolve(**rng.choice([{"result": "paid"}, {"fail": True}]))
    elif rng.random() < 0.6:
        waiting.approve()
    elif waiting.kind == "approval":
        waiting.deny("No.")
    else:
        rng.choice([waiting.deny, waiting.override])(note)
        accepted.append(note)


@pytest.mark.parametrize("seed", [2, *thorough(0, 1, *range(3, 8))])
def test_every_request_is_valid_and_no_accepted_message_is_lost_or_doubled(seed, tmp_path, processes):
    rng, net = random.Random(seed), ["gate", "plan", "plan+gate"][seed % 3]
    with ExitStack() as stack:
        servers = {name: stack.enter_context(kind(replies(f"{seed}{name}"))) for name, kind in SERVERS.items()}
        urls = [(name, server.base_url) for name, server in servers.items()]
        accepted = ["Begin"]
        run = agent_for(tmp_path, net, urls[:1]).enqueue("Begin", id="run")
        for number in range(ACTIONS):
            text, vendors = f"Message {number}", rng.sample(urls, rng.choice([1, 1, 2]))
            mode = rng.choices(["crash", "at rest", "in flight"], [1, 4, 4])[0]
            if mode == "crash":
                processes.run_to_death(crash, tmp_path, net, vendors, rng.randint(1, 3), rng.random() < 0.5)
            else:
                run = agent_for(tmp_path, net, vendors).get("run")
                run.wait() if mode == "at rest" else run.start()
            with suppress(Refused):
                if (waiting := run.waiting) and rng.random() < 0.7:
                    decide(rng, rng.choice(waiting), accepted, text)
                elif rng.random() < 0.2:
                    run.interrupt()
                else:
                    rng.choice([run.steer, run.send])(text)
                    accepted.append(text)
            run.join()

        for _ in range(50):  # Wind up every turn that is queued.
            if (run := agent_for(tmp_path, net, urls[:1]).resume("run")).status == "idle":
                break
            for waiting in [each for each in run.waiting if each.kind == "in_doubt"]:
                waiting.resolve(fail=True)
            with suppress(Refused):
                run.interrupt()
        for vendor in urls:
            assert agent_for(tmp_path, net, [vendor]).get("run").send("Finish").wait().answer == "An answer."

    assert {name: server.rejections for name, server in servers.items() if server.rejections} == {}
    assert Counter(said(run.dialog)) == Counter([*accepted, *["Finish"] * len(urls)])
    assert [result.call_id for result in results(run)] == [call.id for each in run.dialog for call in each.calls]
    paid = Tally(tmp_path / "paid").lines()
    assert len(paid) == len(set(paid))
    if net != "plan":
        assert len(paid) <= firings(run).count("approve")
    assert connect(tmp_path / "db").inbox() == []
