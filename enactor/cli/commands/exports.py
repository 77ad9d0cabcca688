"""`export` and `import`: copying runs from one store to another."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from enactor.cli import parsing
from enactor.cli.context import Cli
from enactor.cli.parsing import STREAM
from enactor.cli.progress import progress_on
from enactor.engine.errors import BadInput


def export(
    cli: Cli,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="The runs' ids.")] = None,
    output: parsing.Output = STREAM,
    format: Annotated[
        str | None, typer.Option(metavar="jsonl|xes|csv", help="By default from the file's suffix, or else jsonl.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every run in the store.")] = False,
    labels: parsing.Labels = None,
) -> None:
    """Write runs out: as JSON Lines to import elsewhere, or as XES or CSV for process mining."""
    from enactor.session.exports import format_for
    from enactor.views.wording import counted

    format, wanted = format_for(output, format), parsing.labels(labels)
    if bool(ids) == bool(everything or wanted):
        raise BadInput("Say which runs to export: either by their ids, or with --all or --label.")
    if cli.json and output == STREAM:
        raise BadInput("With --json, stdout is for the report. Name a file for the export with -o.")
    database = cli.database()
    chosen = [cli.get_run(id).id for id in ids] if ids else [each.id for each in database.runs(labels=wanted)]
    if wanted and not chosen:
        raise BadInput("No run has those labels. `enactor list` shows what there is.")
    stdout = getattr(cli.out.stream, "buffer", cli.out.stream)
    # Progress would be drawn into the very text that is going to the terminal.
    with progress_on(cli.err, "Exporting", shown=not (output == STREAM and cli.out.is_terminal)) as progress:
        database.export(chosen, stdout if output == STREAM else output, format=format, progress=progress)
    if cli.json:
        cli.emit({"file": output, "format": format, "runs": chosen})
    elif output != STREAM:
        cli.err.line(f"Exported {counted(len(set(chosen)), 'run')} to {output}.")


def import_(
    cli: Cli, file: Annotated[str, typer.Argument(metavar="FILE", help="A JSON Lines export, or - for stdin.")]
) -> None:
    """Bring in the runs of an export: all of them, or none."""
    from enactor.database import session_of
    from enactor.session.exports import checked

    if file == STREAM and (sys.stdin is None or sys.stdin.isatty()):
        raise BadInput("Nothing is piped in. Name a file, or pipe an export to `enactor import -`.")
    source = getattr(sys.stdin, "buffer", sys.stdin) if file == STREAM else file
    # Checked before the store is opened, so that a bad file does not even make one.
    with progress_on(cli.err, "Importing") as progress, checked(source, progress) as reading:
        imported = session_of(cli.database(create=True)).store.receive(reading)
    if cli.json:
        cli.emit(asdict(imported))
        return
    outcomes = {"Imported": imported.added, "Brought up to date": imported.advanced, "Here already": imported.present}
    for outcome, ids in outcomes.items():
        for id in ids:
            cli.out.line(f"{outcome}: {id}")
    if not any(outcomes.values()):
        cli.err.line("The export holds no runs.")
