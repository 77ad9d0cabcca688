"""What a newcomer is likely to get wrong is refused with what to write instead."""

import io
import json
from datetime import timedelta

import pytest

from enactor import Agent, BadInput, Board, Net, Scripted, call, connect, take, tool
from enactor import patterns as p
from enactor.database import find_run
from tests.support.samples.patterns import Bench


@tool(risky=True)
def refund() -> str:
    """Pay an order back."""
    return "Paid."


def agent(**options):
    return Agent(Scripted([call("refund"), "Done."]), **{"tools": [refund], **options})


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: agent(tools=[agent()]), r"as_tool\(name, description\)"),
        (lambda: agent(tools=[Board("b").tools]), "one flat list"),
        (lambda: agent(tools=[Board("b")]), "<Board 'b'> is not a tool: give its .tools"),
        (lambda: agent().resume(agent().enqueue("Go")), "An id is text, such as `run.id`, not <Run"),
        (lambda: Board(None), "needs an id"),
        (lambda: find_run(connect(), 17), "An id is text"),
        (lambda: connect().workitem(agent().run("Go").waiting[0]), "An id is text"),
        (lambda: agent().enqueue("Go").wait(timedelta(seconds=1)), "timeout_seconds is a number"),
        (lambda: call(refund), "the name of a tool"),
        (lambda: Net("n").driver(lambda: None), "needs its role"),
        (lambda: Net("n").transition(lambda: None), "needs brackets"),
        (lambda: Net("n").fragment("f").transition("pay"), "options by name"),
    ],
)
def test_a_mistake_is_told_with_its_remedy(mistake, advice):
    with pytest.raises(BadInput, match=advice):
        mistake()


@pytest.mark.parametrize(
    "pattern",
    [
        p.step(p.sequence, one="bank"),
        p.step(p.parallel, one="bank"),
        p.step(p.choose_many, one=(bool, "bank")),
        p.step(p.repeat, "bank", until=bool),
        p.step(p.retry, "bank", until=bool),
        p.step(p.deadline, "bank", after=timedelta(days=1)),
        lambda net, source: p.holding(net, source, p.mutex(net.fragment("lock")), "bank"),
    ],
)
def test_a_role_is_not_a_step(pattern):
    bench = Bench(7)
    with pytest.raises(BadInput, match="'bank' is not a step"):
        pattern(bench.part, bench.source)


def test_a_runs_id_in_place_of_a_workitems_gives_the_workitems():
    run = agent().run("Go", id="ticket")
    with pytest.raises(BadInput, match=f"'ticket' is a run.*{run.waiting[0].workitem}"):
        connect().workitem("ticket")


@pytest.mark.parametrize("script", [lambda dialog: dialog[5], lambda dialog: json.loads("{")])
def test_a_failure_names_the_users_line_and_not_a_librarys(script):
    reason = Agent(Scripted(script), retries=0).run("Go").reason
    assert reason.endswith(f"(test_first_mistakes.py, line {script.__code__.co_firstlineno})")


def test_a_failure_that_is_one_of_enactors_own_errors_reads_as_a_sentence():
    reason = Agent(Scripted(lambda dialog: 7), retries=0).run("Go").reason
    assert reason.startswith("The driver of 'model' raised BadInput: A script's step is text")


def test_a_check_with_no_tokens_asks_for_them():
    net = Net("n")
    asked, never_marked = net.place("asked", int), net.place("never_marked", int)
    net.transition(name="drop")(lambda n=take(asked): None)
    net.transition(name="dead")(lambda n=take(never_marked): None)
    assert "give the check the tokens" in repr(net.check())
    assert "dead can never fire\n" in repr(net.check(tokens=asked(1)))


def test_a_run_is_not_its_id_and_a_snapshots_name_is_a_point():
    run = agent().run("Go")
    with pytest.raises(BadInput, match="another run"):
        run.diff(run.id)
    with pytest.raises(BadInput, match="An id is text"):
        connect().export(connect().runs(), io.StringIO())

    seq = run.snapshot("asked")
    assert [entry.seq for entry in run.history("asked")] == [seq + 1]
    assert len(list(run.history(None))) == seq + 1
