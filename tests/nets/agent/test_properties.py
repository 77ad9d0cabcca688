"""The built-in agents keep their promises, and nets that are broken on purpose are caught."""

from dataclasses import astuple
from itertools import product
from typing import get_args

import pytest

from enactor import Agent, Net, Scripted, free, inhibit, read, take
from enactor.nets.agent import loop as fragments
from enactor.nets.agent.calls import Approved, Risky, settle
from enactor.nets.agent.gate import gate
from enactor.nets.agent.properties import check_agent
from enactor.nets.agent.shapes import NetName, Shape, agent_net
from enactor.nets.agent.steering import steering
from tests.support.sizes import sampled

SHAPES = [
    shape
    for shape in (
        Shape(*each)
        for each in product(
            get_args(NetName), (False, True), (0, 5), (False, True), (False, True), (None, "deny", "approve")
        )
    )
    if (shape.gated or not shape.on_deadline) and (shape.steering_slots or not shape.conversation)
]


@pytest.mark.parametrize(
    "shape",
    sampled(SHAPES, every=17),
    ids=lambda shape: "-".join(map(str, astuple(shape))),
)
def test_every_combination_of_fragments_keeps_the_promises(shape):
    report = check_agent(agent_net(shape)).require()
    proved = [each.claim for each in report.findings if each.verdict == "proved"]
    assert "there is exactly one dialog" in proved
    assert sum("risky" in claim for claim in proved) == 2 * shape.gated
    assert sum("review" in claim for claim in proved) == shape.reviewed
    # No sample calls for the scratchpad, and only a fork of a one-shot run can find its turn over.
    assert set(report.dead_transitions) <= {"use_scratchpad", *(() if shape.conversation else ["reopen"])}


def test_a_waived_gate_is_reported_as_such():
    report = Agent(Scripted([]), net="react", allow_risky=True).check()
    assert (report.findings[0].claim, report.findings[0].verdict) == (
        "no risky call runs without its approval",
        "waived",
    )


def broken(damage):
    net = Net("broken")
    loop = fragments.Loop(net)
    for fragment in (fragments.calling, fragments.answering, gate, fragments.merging):
        fragment(net, loop)
    queues = steering(net, loop)
    net.ends_when(loop.answer, empty=() if damage is answer_with_steering_queued else queues)
    damage(net, loop)
    return net


def path_round_the_approval(net, loop):
    approved = net.places["approved_call"]

    @net.transition(puts=[approved], role="anyone")
    def shortcut(pending=take(loop.pending_call, Risky)):
        return approved(Approved(index=pending.index, call=pending.call))


def tool_that_takes_any_call(net, loop):
    fragments.acting(net, loop)


def approval_used_twice(net, loop):
    del net.transitions["run_risky"]

    @net.transition(puts=[loop.tool_result], role="tools")
    def run_risky(pending=read(net.places["approved_call"]), once=inhibit(loop.tool_result), result: str = free()):
        return loop.tool_result(settle(pending, result))


def lost_ready_token(net, loop):
    del net.transitions["deny"]

    @net.transition(role="approval")
    def deny(pending=take(loop.pending_call, Risky), this_round=take(loop.round)):
        return None


def answer_with_steering_queued(net, loop):
    del net.transitions["inject_steering"]


@pytest.mark.parametrize(
    ("damage", "claim", "trace"),
    [
        (path_round_the_approval, "without its own approval", "think_tool shortcut run_risky"),
        (tool_that_takes_any_call, "round the gate", "think_tool run_tool"),
        (approval_used_twice, "without its own approval", "think_tool approve run_risky merge_result run_risky"),
        (lost_ready_token, "one turn", "think_tool deny"),
        (lost_ready_token, "no deadlock", "think_tool" + " append_steering" * 5 + " deny"),
        (answer_with_steering_queued, "message is lost", "append_steering think_answer"),
    ],
)
def test_a_broken_gate_is_caught_with_a_trace(damage, claim, trace):
    report = check_agent(broken(damage))
    (found,) = [each for each in report.findings if claim in each.claim]

    assert (report.ok, found.verdict, found.trace.transitions) == (False, "violated", trace.split())
    found.trace.replay()
