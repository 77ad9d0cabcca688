"""The exact commands that take a run further."""

import math
from collections.abc import Iterable
from contextlib import suppress

from enactor.builtin.options import LIMITS, WORKSPACE, flag
from enactor.cli.context import Cli
from enactor.drivers.human.questions import Previewer, has_lapsed, is_approval, is_review, no_preview, present
from enactor.drivers.human.screen import Screen
from enactor.engine.clock import now_ms
from enactor.engine.errors import DamagedLog
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.store import IN_DOUBT, Status
from enactor.inbox import Waiting
from enactor.nets.agent.calls import Ready
from enactor.run import Run, handle_of

QUEUED_RUNS_EXAMINED = 200
"""The inbox loads a log for each, and a backlog can be long."""


def resume_line(cli: Cli, id: str, *options: str) -> str:
    """A child is resumed through the run that it belongs to."""
    return cli.command_line("resume", id.partition("/")[0], *options, *(["--app", cli.app] if cli.app else []))


def how_to_resume(cli: Cli, run: Run) -> str:
    """`resume_line`, with what the log shows that it will need."""
    log = handle_of(cli.database().get(run.id.partition("/")[0])).log
    state = log.state()
    if cli.app:
        return resume_line(cli, run.id)
    if WORKSPACE not in state.settings:
        return resume_line(cli, run.id, "--app", "MODULE:ATTRIBUTE")
    if state.stop and state.stop.status == Status.PAUSED and (limit := state.stop.cause) in LIMITS:
        return resume_line(cli, run.id, flag(limit), str(_raised(log, state, limit)))
    return resume_line(cli, run.id)


def show_waiting(cli: Cli, screen: Screen, rows: Iterable[Waiting], preview: Previewer = no_preview) -> None:
    for row in rows:
        present(screen, row, preview)
        if has_lapsed(row):
            screen.line("  ", (how_to_resume(cli, cli.database().get(row.enactment)), "cyan"))
            continue
        for command, *options in _decisions(row):
            screen.line("  ", (cli.command_line(command, row.workitem, *options), "cyan"))


def point_to_orphans(cli: Cli, within: str | None = None) -> None:
    """Work that a dead process had started is in no inbox: it is the next owner who finds it in doubt."""
    database = cli.database()
    queued = database.runs(status=Status.QUEUED, limit=None if within else QUEUED_RUNS_EXAMINED)
    runs = (database.get(each.id) for each in queued if within is None or f"{each.id}/".startswith(f"{within}/"))
    orphans = {run.id.partition("/")[0]: run for run in runs if _has_started_work(run)}
    for id, run in orphans.items():
        cli.err.line((f"Run {id} was cut off in mid-work.", "bold yellow"), " What is in doubt shows only after:")
        cli.err.line("  ", (how_to_resume(cli, run), "cyan"))


def _has_started_work(run: Run) -> bool:
    with suppress(DamagedLog):  # That must not hide the other runs' inbox.
        return any(work.is_running_here for work in handle_of(run).log.state().work.values())
    return False


def _raised(log: Log, state: State, limit: str) -> int:
    """Twice what has been spent: one reply can cross a limit by far, and the clock runs while paused."""
    allowed: float = log.settings(state)["agent"][limit]
    tokens = [token for token in state.tokens.values() if token.place == "ready"]
    ready = Ready.model_validate(log.values.get(tokens[0].ref)) if tokens else Ready()
    seconds = (now_ms() - ready.prompted_ms) / 1000 if ready.prompted_ms else 0
    spent = {"max_steps": ready.steps, "max_tokens": ready.tokens, "max_seconds": seconds}[limit]
    return math.ceil(2 * max(allowed, spent))


def _decisions(row: Waiting) -> list[list[str]]:
    if row.kind == IN_DOUBT:
        reuse = [] if row.recorded is None else [["resolve", "--recorded"]]
        return [*reuse, ["resolve", "--retry"], ["resolve", "--result", "TEXT"], ["resolve", "--fail"]]
    if is_approval(row):
        return [["approve"], ["deny"]]
    if is_review(row):
        return [["approve"], ["deny"], ["override", "TEXT"]]
    return [
        ["complete", *(["--transition", name] if len(row.transitions) > 1 else []), *_binding(free)]
        for name, free in row.free.items()
    ]


def _binding(free: dict[str, str]) -> list[str]:
    fields = ", ".join(f'"{name}": <{colour}>' for name, colour in free.items())
    return ["--binding", f"{{{fields}}}"] if free else []
