"""Replaying a run: its net and, for a workflow, its function too."""

from enactor.drivers.workflow.driver import WorkflowDriver
from enactor.drivers.workflow.instance import Diverged, NotAwaited, Raised
from enactor.engine.errors import locate
from enactor.engine.history.replay.findings import Cause, Divergence, Replay
from enactor.engine.history.replay.replayer import replay
from enactor.engine.kernel.driver import Program
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Status
from enactor.engine.progress import Progress
from enactor.nets.agent.marking import AgentMarking
from enactor.nets.agent.transcript import messages_added
from enactor.nets.workflow import FUNCTION


def replay_program(
    log: Log, program: Program, until: int | str | None = None, progress: Progress | None = None
) -> Replay:
    report = replay(log, program.net, until, progress)
    if not (report.ok and isinstance(driver := program.drivers.get(FUNCTION), WorkflowDriver)):
        return report
    state = log.state(log.point(until))
    dialog = AgentMarking(log, state).dialog
    outcome, position = driver.replayed(dialog)
    if isinstance(outcome, Diverged):
        seq = _event_that_added(log, position)
        report.divergence = Divergence(seq, Cause.OTHER_STEP, None, outcome.difference, None, None)
    elif isinstance(outcome, NotAwaited):
        explanation = f"The function never awaits {outcome.call}, so the run would pause."
        report.divergence = Divergence(state.seq, Cause.RAISES, None, explanation, None, None)
    elif isinstance(outcome, Raised) and state.stop and state.stop.status == Status.FAILED:
        report.notes.append(f"The run failed, and would fail again: the function raises {locate(outcome.error)}")
    elif isinstance(outcome, Raised):
        explanation = f"After the recorded steps, the function raises {locate(outcome.error)}"
        report.divergence = Divergence(state.seq, Cause.RAISES, None, explanation, None, None)
    return report


def replay_unended(log: Log, program: Program) -> Replay:
    """A run whose net has changed cannot go on, even if its past comes out the same."""
    if (report := replay_program(log, program)).ok and report.changes:
        explanation = "Its net has changed, so it must be migrated before this code can run it."
        report.divergence = Divergence(log.point(None), Cause.MISFIT, None, explanation, None, None)
    return report


def _event_that_added(log: Log, position: int) -> int:
    """The event that put the message at this position in the dialog."""
    for entry in log.history():
        if (position := position - len(messages_added(entry))) < 0:
            break
    return entry.seq
