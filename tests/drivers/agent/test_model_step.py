"""A model step: its budgets and typed answers."""

import time
from datetime import date

import pytest
from pydantic import BaseModel

from enactor import Agent, BadInput, Reply, Scripted, call
from enactor.nets.agent.messages import Usage
from tests.support.agents import Shop, firings, said

FIND = call("find_order", order="17")


def limit_of(run):
    return [entry.details["cause"] for entry in run.history() if entry.kind == "paused"][-1]


def test_a_token_budget_is_a_named_pause_that_a_higher_one_lifts():
    step = Reply(calls=[FIND], usage=Usage(input_tokens=90, output_tokens=10))
    script = Scripted([step, step, step, "Done."], "m")
    run = Agent(script, tools=Shop().tools, max_tokens=150).run("Go")
    assert (run.status, limit_of(run), len(script.requests)) == ("paused", "max_tokens", 2)

    assert Agent(script, tools=Shop().tools, max_tokens=1000).resume(run.id).answer == "Done."
    assert run.usage == {"scripted:m": Usage(input_tokens=270, output_tokens=30)}


def test_a_time_budget_counts_from_the_prompt_across_steps_and_restarts(monkeypatch):
    now_ns, hours = time.time_ns, [0]
    monkeypatch.setattr(time, "time_ns", lambda: now_ns() + hours[0] * 3600 * 10**9)
    refund = call("refund", order="17", cents=1)
    script = Scripted([refund, refund, "Done."])
    run = Agent(script, tools=Shop().tools, max_seconds=5400).run("Go")
    for _ in range(2):
        hours[0] += 1
        run.waiting[0].deny()
        run.wait()
    assert (run.status, limit_of(run)) == ("paused", "max_seconds")

    assert Agent(script, tools=Shop().tools).resume(run.id).answer == "Done."


def test_the_default_is_forty_steps():
    script = Scripted(lambda dialog: FIND)
    assert limit_of(Agent(script, tools=Shop().tools).run("Go")) == "max_steps"
    assert len(script.requests) == 40


class Trip(BaseModel):
    city: str
    day: date


def test_an_invalid_answer_goes_back_to_the_model_field_by_field():
    script = Scripted(
        ['{"city": "Paris", "day": "soon"}', 'Here:\n```json\n{"city": "Paris", "day": "2030-01-02"}\n```']
    )
    run = Agent(script, output=Trip).run("Plan a trip")

    assert run.answer == Trip(city="Paris", day=date(2030, 1, 2))
    assert firings(run) == ["reject_answer", "think_answer"]
    assert "- day:" in said(run.dialog)[1]
    assert script.requests[0].output_schema == Trip.model_json_schema()


def test_any_type_can_be_an_answer():
    script = Scripted(['{"value": [1, 2]}'])
    assert Agent(script, output=list[int]).run("Count").answer == [1, 2]
    assert script.requests[0].output_schema["type"] == "object"


def test_invalid_answers_are_sent_back_a_bounded_number_of_times():
    script = Scripted(["no"] * 4 + ['{"value": 3}'])
    run = Agent(script, output=int).run("Count")
    assert (run.status, run.answer, len(script.requests)) == ("failed", None, 4)
    assert "no valid answer" in run.reason

    assert run.wait().answer == 3


@pytest.mark.parametrize(
    "options", [{"output": Shop}, {"max_steps": 0}, {"max_tokens": "many"}, {"steering_slots": -1}]
)
def test_an_unusable_setting_is_refused(options):
    with pytest.raises(BadInput):
        Agent(Scripted([]), **options)
