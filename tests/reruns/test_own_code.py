"""The user's code that a rerun does run has no effect through Enactor."""

import pytest

from enactor import Agent, Scripted, call, connect, receive, tool, workflow
from tests.support.reruns import FIND, agent, effects, find, refund

__all__ = ["effects"]


@pytest.fixture
def run(effects):
    made = agent(FIND, "Found.").run("Find", id="t")
    effects.clear()
    return made


@workflow
def waits() -> None:
    receive("go")


def test_a_system_function_or_a_model_calls_no_tool_that_has_an_effect(run, effects):
    for app in (agent("No.", system=lambda context: refund("9", 1)), Agent(Scripted(lambda dialog: refund("9", 1)))):
        assert "called refund" in run.rerun(app).stopped
    assert effects == []


def test_a_stand_in_may_call_any_tool(run, effects):
    report = run.rerun(agent(call("find", order="9"), "Paid."), stand_in=lambda call: refund("9", 1))
    assert (report.rerun.answer, effects) == ("Paid.", ["refund 9"])


CHANGES = {
    "Starting a run": lambda other: waits.run(),
    "Sending a signal": lambda other: other.signal("go"),
    "Cancelling a run": lambda other: other.cancel(),
    "Interrupting a run": lambda other: other.interrupt(),
    "Taking a snapshot": lambda other: other.snapshot("here"),
    "Erasing text": lambda other: other.erase("go"),
    "Deleting a run": lambda other: other.delete(),
}


@pytest.mark.parametrize("what", CHANGES)
def test_neither_a_read_only_tool_nor_a_workflows_function_changes_another_run(run, what):
    @tool(read_only=True)
    def check() -> None:
        CHANGES[what](other)

    def version(hook):
        @workflow(name="hooked")
        def hooked() -> None:
            hook()
            find("17")

        return hooked

    other, hooked = waits.run(), version(lambda: None).run()
    before = other.summary.seq, len(connect().runs())
    assert what in run.rerun(Agent(Scripted([call("check")]), tools=[check]), run_read_only=True).stopped
    assert what in hooked.rerun(version(lambda: CHANGES[what](other))).stopped
    assert (other.wait().summary.seq, len(connect().runs())) == before
