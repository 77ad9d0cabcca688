"""`export` and `import`: copying runs from one store to another."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from enactor.cli import bulk, parsing
from enactor.cli.context import Cli, Exit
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
    *,
    chosen: bulk.Bulk,
) -> Exit:
    """Write runs out: as JSON Lines to import elsewhere, or as XES or CSV for process mining."""
    from enactor.selection import BulkResult
    from enactor.session.exports import format_for
    from enactor.views.wording import counted

    format, is_filtered = format_for(output, format), not chosen.parsed().is_empty
    if bool(ids) == (everything or is_filtered):
        raise BadInput("Say which runs to export: either by their ids, or with --all or filters such as --label.")
    if cli.json and output == STREAM and not chosen.dry_run:
        raise BadInput("With --json, stdout is for the report. Name a file for the export with -o.")
    database = cli.reader()
    selection = chosen.select(cli) if is_filtered else None
    if selection is None:
        result = BulkResult([cli.get_run(id).id for id in ids] if ids else [each.id for each in database.runs()])
    elif selection:
        bulk.announce(cli, bulk.EXPORT, selection)
        result = BulkResult([each.id for each in selection])
    else:
        raise BadInput("No run has those labels and meets the other filters. `enactor list` shows what there is.")
    if chosen.dry_run:
        return bulk.report(cli, chosen, bulk.EXPORT, result)
    to = getattr(cli.out.stream, "buffer", cli.out.stream) if output == STREAM else output
    # Progress would be drawn into the very text that is going to the terminal.
    with progress_on(cli.err, "Exporting", shown=not (output == STREAM and cli.out.is_terminal)) as progress:
        if selection is None:
            database.export(result.done, to, format=format, progress=progress)
        else:
            result = selection.export(to, format=format, progress=progress)
    bulk.show_exceptions(cli, result)
    if cli.json:
        left_out = {"skipped": result.skipped, "refused": result.refused} if is_filtered else {}
        cli.emit({"file": output, "format": format, "runs": result.done, **left_out})
    elif output != STREAM:
        cli.err.line(f"Exported {counted(len(set(result.done)), 'run')} to {output}.")
    return Exit.DONE if result.ok else Exit.FAILED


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
