"""A new fork, and the tree of forks, as text."""

from enactor.cli.context import Cli
from enactor.cli.text import advice
from enactor.cli.text.spans import status_span
from enactor.cli_agent.options import WORKSPACE
from enactor.drivers.terminal.screen import Screen
from enactor.run import Run
from enactor.views.wording import local_time

NO_REWIND = "A fork does not rewind the outside world: files, payments and all else that tools did stay as they are."


def explain_fork(cli: Cli, fork: Run) -> None:
    screen, summary = cli.err, fork.summary
    screen.line((f"Run {fork.id} is a fork of {summary.fork_of} at event {summary.fork_seq}.", "bold"))
    screen.line((NO_REWIND, "yellow"))
    screen.line("Work with effects that was under way or about to start there will wait for a new decision.")
    advice.show_waiting(cli, screen, waiting := fork.waiting)
    advice.show_resume(cli, screen, fork, "Then carry on with: " if waiting else "Carry on with: ")
    if WORKSPACE in fork.settings:
        screen.line("Or with another model: ", (advice.resume_line(cli, fork.id, "--model", "PROVIDER:NAME"), "cyan"))


def draw_tree(screen: Screen, run: Run) -> None:
    """The run itself is starred."""
    rows = [
        (
            (f"{_lead(depth)}{branch.id}{' *' * (branch.id == run.id)}", "bold" if branch.id == run.id else ""),
            status_span(branch.summary.status),
            str(branch.summary.fork_seq or ""),
            str(branch.summary.seq),
            local_time(branch.summary.updated),
        )
        for depth, branch in run.tree().walk()
    ]
    screen.table(("ID", "STATUS", "FORKED AT", "EVENTS", "UPDATED"), rows)


def _lead(depth: int) -> str:
    return f"{'   ' * (depth - 1)}`- " if depth else ""
