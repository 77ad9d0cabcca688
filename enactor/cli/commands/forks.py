"""`snapshot`, `fork` and `tree`. They run nothing."""

from typing import Annotated

import typer

from enactor.cli import parsing
from enactor.cli.context import Cli


def snapshot(
    cli: Cli,
    id: parsing.RunId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Any text that is not a number.")],
    at: parsing.At = None,
    by: parsing.By = None,
) -> None:
    """Name a point in a run, to look at or fork from later."""
    from enactor.views.models import Snapshot

    run = cli.get_run(id)
    seq = run.snapshot(name, at=at, by=by)
    if cli.json:
        cli.emit(Snapshot(id=run.id, name=name, seq=seq).json())
    else:
        cli.out.line(f"Event {seq} of {run.id} is now {name!r}.")
        cli.err.line("Fork there with: ", (cli.command_line("fork", run.id, "--at", name), "cyan"))


def fork(
    cli: Cli,
    id: parsing.RunId,
    at: parsing.At = None,
    new_id: Annotated[str | None, typer.Option("--id", metavar="NEW", help="Name the fork.")] = None,
    message: Annotated[str | None, typer.Option(metavar="TEXT", help="Give an agent this message there.")] = None,
    marking: Annotated[
        str | None, typer.Option(metavar="JSON", help='Replace the tokens of these places: {"place": [token]}.')
    ] = None,
    by: parsing.By = None,
) -> None:
    """Make a new run that shares this one's past up to a point, and print its id.

    It copies nothing, and it does not rewind the outside world.
    """
    from enactor.cli.text.forks import explain_fork
    from enactor.views.runs import view_fork

    places = None if marking is None else parsing.json_object(marking, "--marking", '{"place": [token]}')
    branch = cli.get_run(id).fork(at, id=new_id, message=message, marking=places, by=by)
    if not cli.json:
        cli.out.line(branch.id)
    explain_fork(cli, branch)
    if cli.json:
        cli.emit(view_fork(branch).json())


def tree(cli: Cli, id: parsing.RunId) -> None:
    """Show the forks that a run is related to, from their first ancestor down."""
    from enactor.cli.text.forks import draw_tree
    from enactor.views.runs import view_tree

    run = cli.get_run(id, read_only=True)
    if cli.json:
        cli.emit_each(branch.json() for branch in view_tree(run))
    else:
        draw_tree(cli.out, run)
