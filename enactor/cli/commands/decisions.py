"""The commands that record a decision. They run nothing: the run's live owner, or its next resume, acts on it."""

from typing import TYPE_CHECKING, Annotated

import typer

from enactor.cli import parsing
from enactor.cli.context import Cli
from enactor.drivers.human.screen import one_line
from enactor.engine.errors import BadInput

if TYPE_CHECKING:
    from enactor.inbox import Waiting
    from enactor.run import Run

Workitem = Annotated[str, typer.Argument(metavar="WORKITEM", help="Its id from `enactor inbox`, or a unique prefix.")]


def approve(
    cli: Cli,
    workitem: Workitem,
    arguments: Annotated[str | None, typer.Option(metavar="JSON", help="Run it with these arguments instead.")] = None,
    by: parsing.By = None,
) -> None:
    """Let a risky call run, or a plan go ahead."""
    edit = None if arguments is None else parsing.json_object(arguments, "--arguments", '{"command": "ls"}')
    row = cli.database().workitem(workitem)
    row.approve(arguments=edit, by=by)
    _confirm(cli, row, "approve", "Approved", by)


def deny(
    cli: Cli,
    workitem: Workitem,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Tell the model why, or what to do instead.")] = None,
    by: parsing.By = None,
) -> None:
    """Refuse a risky call, or a plan."""
    row = cli.database().workitem(workitem)
    row.deny(note, by=by)
    _confirm(cli, row, "deny", "Denied", by)


def override(
    cli: Cli,
    workitem: Workitem,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What the model should do instead.")],
    by: parsing.By = None,
) -> None:
    """Set a plan aside, and say what to do instead."""
    row = cli.database().workitem(workitem)
    row.override(text, by=by)
    _confirm(cli, row, "override", "Set aside", by)


def resolve(
    cli: Cli,
    workitem: Workitem,
    retry: Annotated[bool, typer.Option("--retry", help="Run it again.")] = False,
    result: Annotated[str | None, typer.Option(metavar="TEXT", help="It was done, and this is its result.")] = None,
    fail: Annotated[bool, typer.Option("--fail", help="Count it as failed.")] = False,
    recorded: Annotated[bool, typer.Option("--recorded", help="In a fork: use the original's result.")] = False,
    by: parsing.By = None,
) -> None:
    """Settle work that was cut off, and is in doubt."""
    if [retry, result is not None, fail, recorded].count(True) != 1:
        raise BadInput("Give exactly one of --retry, --result TEXT, --fail and --recorded.")
    row = cli.database().workitem(workitem)
    if recorded:
        row.resolve(recorded=True, by=by)
        _confirm(cli, row, "result", "Used the recorded result of", by)
    elif result is not None:
        row.resolve(result=result, by=by)
        _confirm(cli, row, "result", "Recorded the result of", by)
    else:
        row.resolve(retry=retry, fail=fail, by=by)
        _confirm(cli, row, "retry" if retry else "fail", "Allowed a retry of" if retry else "Failed", by)


def complete(
    cli: Cli,
    workitem: Workitem,
    binding: Annotated[str | None, typer.Option(metavar="JSON", help="A value for each free variable.")] = None,
    transition: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which one fires, if the binding suits several.")
    ] = None,
    by: parsing.By = None,
) -> None:
    """Complete a workitem of any net."""
    free = {} if binding is None else parsing.json_object(binding, "--binding", '{"receipt": "R-17"}')
    row = cli.database().workitem(workitem)
    row.complete(free, transition=transition, by=by)
    _confirm(cli, row, "complete", "Completed", by, transition)


def steer(
    cli: Cli,
    id: parsing.RunId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message.")],
    follow_up: Annotated[bool, typer.Option("--follow-up", help="Hold it until the agent would finish.")] = False,
    by: parsing.By = None,
) -> None:
    """Give an agent a message before its next model step."""
    run = cli.get_run(id)
    (run.send if follow_up else run.steer)(text, by=by)
    decision, what = ("follow_up", "a follow-up") if follow_up else ("steer", "a message")
    _acknowledge(cli, run, None, decision, f"Queued {what} for run {run.id}.", by)


def cancel(
    cli: Cli,
    id: parsing.WholeRunId,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the log.")] = None,
    by: parsing.By = None,
) -> None:
    """End a run and its children for good."""
    run = cli.database().get(id)
    run.cancel(note, by=by)
    _acknowledge(cli, run, None, "cancel", f"Cancelled run {run.id}.", by)


def _confirm(cli: Cli, row: "Waiting", decision: str, done: str, by: str | None, chosen: str | None = None) -> None:
    subject = ", ".join(call.name for call in row.calls) or chosen or f"workitem {row.workitem}"
    run = cli.database().get(row.enactment)
    _acknowledge(cli, run, row.workitem, decision, f"{done} {one_line(subject)} in run {run.id}.", by)


def _acknowledge(cli: Cli, run: "Run", workitem: str | None, decision: str, sentence: str, by: str | None) -> None:
    from enactor.cli.text import advice
    from enactor.engine.log.store import Status
    from enactor.views.documents import decision_json

    if cli.json:
        cli.emit(decision_json(run, workitem, decision, by))
        return
    cli.out.line(sentence)
    if run.status in (Status.QUEUED, Status.PAUSED, Status.FAILED):
        cli.out.line("Carry on with: ", (advice.how_to_resume(cli, run), "cyan"))


COMMANDS = {each.__name__: each for each in (approve, deny, override, resolve, complete, steer, cancel)}
