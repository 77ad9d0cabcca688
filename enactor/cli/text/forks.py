"""A new fork, and the tree of forks, as text."""

from collections.abc import Iterator

from enactor.builtin.options import WORKSPACE
from enactor.cli.context import Cli
from enactor.cli.text import advice
from enactor.cli.text.spans import status_span
from enactor.drivers.human.screen import Screen
from enactor.engine.history.fork_tree import Branch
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
            (f"{lead}{branch.id}{' *' * (branch.id == run.id)}", "bold" if branch.id == run.id else ""),
            status_span(branch.summary.status),
            str(branch.summary.fork_seq or ""),
            str(branch.summary.seq),
            local_time(branch.summary.updated),
        )
        for lead, branch in _outline(run.tree())
    ]
    screen.table(("ID", "STATUS", "FORKED AT", "EVENTS", "UPDATED"), rows)


def _outline(root: Branch) -> Iterator[tuple[str, Branch]]:
    """Each branch with the lines that lead to it."""
    stack = [("", "", root)]
    while stack:
        lead, below, branch = stack.pop()
        yield lead, branch
        for index, fork in enumerate(reversed(branch.forks)):
            stack.append((f"{below}|- ", f"{below}|  ", fork) if index else (f"{below}`- ", f"{below}   ", fork))
