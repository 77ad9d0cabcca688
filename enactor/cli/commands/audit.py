"""`audit`, `erase` and `delete`: checking a run's record, and removing data from it."""

import getpass
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from enactor.cli import bulk, parsing
from enactor.cli.context import Cli, Exit
from enactor.cli.progress import progress_on
from enactor.drivers.terminal.streams import is_terminal
from enactor.engine.errors import BadInput

if TYPE_CHECKING:
    from enactor.session.auditor import Audit


def audit(
    cli: Cli,
    id: parsing.RunId,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="A head that an earlier audit gave.")] = None,
    app: parsing.RunsCode = None,
    witness: Annotated[bool, typer.Option(help="Fire the history again in SNAKES, if the net is at hand.")] = True,
) -> int:
    """Check a run's record, and show who did what and who approved each risky call."""
    from enactor.cli.loader import stored_run
    from enactor.cli.text.audit import show_audit
    from enactor.database import session_of
    from enactor.run import Run, handle_of
    from enactor.session.handle import Handle

    run = stored_run(cli, id, app, read_only=True)
    with progress_on(cli.err, "Auditing") as progress:
        report = run.audit(head, witness=witness, progress=progress)
        if _has_damaged_snapshot(report) and cli.reopen_for_writing():  # An audit that can write rebuilds it.
            run = Run(Handle(session_of(cli.database()), run.id, handle_of(run).program))
            report = run.audit(head, witness=witness, progress=progress)
    cli.respond(report, show_audit)
    return Exit.DONE if report.ok else Exit.FAILED


def _has_damaged_snapshot(report: "Audit") -> bool:
    return report.snapshot == "damaged" or any(map(_has_damaged_snapshot, report.children))


def erase(
    cli: Cli,
    id: parsing.RunId,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="By default from stdin, to keep it out of shell history.")
    ] = None,
    ref: Annotated[str | None, typer.Option(metavar="SEQ.INDEX", help="The text of this value instead.")] = None,
    by: parsing.By = None,
    app: parsing.RunsCode = None,
) -> None:
    """Take a leaked text out of a run, its children and its forks, on the record."""
    from enactor.cli.loader import stored_run
    from enactor.views.wording import counted

    run = stored_run(cli, id, app)
    erasure = run.erase(_secret() if text in (None, parsing.STREAM) and ref is None else text, ref=ref, by=by)
    if cli.json:
        cli.emit(erasure.json())
        return
    for holder, refs in erasure.values.items():
        cli.out.line(f"Erased it from {counted(len(refs), 'value')} of {holder}.")
    if erasure.mail:
        cli.out.line(f"Erased it from {counted(erasure.mail, 'command')} in the mail.")
    if erasure.elsewhere:
        cli.err.line((f"It is still in: {', '.join(erasure.elsewhere)}.", "yellow"))
    cli.err.line("Revoke the secret too: models, tools, exports and backups that were given it still have it.")


def delete(cli: Cli, id: parsing.WholeRunId = None, *, chosen: bulk.Bulk) -> Exit:
    """Remove a run and its children for good, or all that match the filters."""
    chosen.require_one_way(id)
    if id is None:
        runs = chosen.select(cli)
        return bulk.carry_out(cli, chosen, bulk.DELETE, runs, lambda progress: runs.delete(progress=progress))
    deletion = cli.database().get(id).delete()
    if cli.json:
        cli.emit(asdict(deletion))
        return Exit.DONE
    for each in deletion.deleted:
        kept = " What its forks need is kept until the last of them is deleted." if each in deletion.kept else ""
        cli.out.line(f"Deleted {each}.{kept}")
    return Exit.DONE


def _secret() -> str:
    if sys.stdin is None:
        raise BadInput("Give the text to erase on stdin, as an argument, or with --ref.")
    try:
        typed = getpass.getpass("Text to erase: ") if is_terminal(sys.stdin) else sys.stdin.read()
    except (EOFError, UnicodeDecodeError):
        raise BadInput("The text to erase could not be read from stdin.") from None
    return typed.removeprefix("\ufeff").rstrip("\r\n")
