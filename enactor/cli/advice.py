"""The exact commands that take a run further."""

from collections.abc import Iterable

from enactor.cli.context import Cli
from enactor.drivers.human.questions import Previewer, is_approval, no_preview, present
from enactor.drivers.human.screen import Screen
from enactor.engine.store import IN_DOUBT, Status
from enactor.inbox import Waiting
from enactor.run import Run

WORKSPACE = "workspace"
"""The setting that marks a run as the built-in agent's. Any other needs --app."""


def resume_line(cli: Cli, id: str, *options: str) -> str:
    """A child is resumed through the run that it belongs to."""
    return cli.command_line("resume", id.partition("/")[0], *options, *(["--app", cli.app] if cli.app else []))


def how_to_resume(cli: Cli, run: Run) -> str:
    """`resume_line`, with what the log shows that it will need."""
    log = cli.database().get(run.id.partition("/")[0]).log
    state = log.state()
    if cli.app:
        return resume_line(cli, run.id)
    if WORKSPACE not in state.settings:
        return resume_line(cli, run.id, "--app", "MODULE:ATTRIBUTE")
    if state.stop and (state.stop.status, state.stop.cause) == (Status.PAUSED, "max_steps"):
        return resume_line(cli, run.id, "--max-steps", str(2 * log.settings(state)["agent"]["max_steps"]))
    return resume_line(cli, run.id)


def show_waiting(cli: Cli, screen: Screen, rows: Iterable[Waiting], preview: Previewer = no_preview) -> None:
    for row in rows:
        present(screen, row, preview)
        for command, *options in _decisions(row):
            screen.line("  ", (cli.command_line(command, row.workitem, *options), "cyan"))


def _decisions(row: Waiting) -> list[list[str]]:
    if row.kind == IN_DOUBT:
        return [["resolve", "--retry"], ["resolve", "--result", "TEXT"], ["resolve", "--fail"]]
    if is_approval(row):
        return [["approve"], ["deny"]]
    return [
        ["complete", *(["--transition", name] if len(row.transitions) > 1 else []), *_binding(free)]
        for name, free in row.free.items()
    ]


def _binding(free: dict[str, str]) -> list[str]:
    fields = ", ".join(f'"{name}": <{colour}>' for name, colour in free.items())
    return ["--binding", f"{{{fields}}}"] if free else []
