"""The commands that only look. They need none of the user's code, and never make a store."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from enactor.cli import parsing
from enactor.cli.context import Cli
from enactor.engine.errors import BadInput

if TYPE_CHECKING:
    from enactor.engine.store import Summary


def inbox(
    cli: Cli, id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this run and its children.")] = None
) -> None:
    """Show what runs are waiting for a person to decide."""
    from itertools import groupby

    from enactor.cli import advice

    if id is not None:
        rows = cli.database().get(id).waiting
    elif _is_unused(cli):
        rows = []
    else:
        rows = cli.database().inbox()
    if cli.json:
        cli.emit_each(row.json() for row in rows)
        return
    for index, (enactment, group) in enumerate(groupby(rows, lambda row: row.enactment)):
        cli.out.line("\n" if index else "", (f"Run {enactment}", "bold"))
        advice.show_waiting(cli, cli.out, group)
    if not rows:
        cli.err.line("Nothing is waiting.")


def list_runs(
    cli: Cli,
    status: Annotated[str | None, typer.Option("--status", metavar="STATUS", help="Such as waiting or failed.")] = None,
    labels: parsing.Labels = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="At most this many.")] = None,
) -> None:
    """List runs, newest first."""
    from enactor.cli.wording import local_time, status_span
    from enactor.engine.log.reading import moment
    from enactor.engine.store import Status

    if status not in (None, *Status):
        raise BadInput(f"There is no status {status!r}. Choose from {', '.join(Status)}.")
    if limit is not None and not 0 <= limit <= sys.maxsize:
        raise BadInput(f"--limit must be a count, from 0 up, not {limit}.")
    wanted = parsing.labels(labels)
    runs = [] if _is_unused(cli) else cli.database().runs(status=status, labels=wanted, limit=limit)
    if cli.json:
        cli.emit_each(map(_summary_json, runs))
    elif not runs:
        cli.err.line("There are no such runs." if status or wanted else "There are no runs.")
    else:
        rows = (
            (
                each.id,
                status_span(each.status),
                each.net,
                str(each.seq),
                local_time(moment(each.updated_ms)),
                " ".join(f"{name}={value}" for name, value in each.labels.items()),
            )
            for each in runs
        )
        cli.out.table(("ID", "STATUS", "NET", "EVENTS", "UPDATED", "LABELS"), rows)


def show(
    cli: Cli,
    id: parsing.RunId,
    at: Annotated[int | None, typer.Option(metavar="SEQ", help="As it was after this event.")] = None,
) -> None:
    """Show a run: its dialog, to-dos, token use and marking, and what it waits for."""
    from enactor.cli.portrait import Portrait

    portrait = Portrait(cli.database().get(id), at)
    if cli.json:
        cli.emit(portrait.json())
    else:
        portrait.draw(cli)


def history(
    cli: Cli,
    id: parsing.RunId,
    everything: Annotated[bool, typer.Option("--all", help="Standing offers too, as --json always has.")] = False,
) -> None:
    """List a run's events, oldest first."""
    from enactor.cli.chronicle import event_line, without_standing_offers

    entries = cli.database().get(id).history()
    if cli.json:
        cli.emit_each(entry.json() for entry in entries)
    else:
        width = cli.out.width if cli.out.is_terminal else None
        for entry in entries if everything else without_standing_offers(entries):
            cli.out.line(*event_line(entry, width))


def _is_unused(cli: Cli) -> bool:
    """No store at the default path means that nothing has run here. At a named path it is more likely a slip."""
    return cli.named_db is None and not cli.has_store


def _summary_json(summary: "Summary") -> dict[str, Any]:
    from enactor.engine.log.reading import iso, moment

    return {
        "id": summary.id,
        "status": summary.status,
        "net": summary.net,
        "seq": summary.seq,
        "created": iso(moment(summary.created_ms)),
        "updated": iso(moment(summary.updated_ms)),
        "due": None if summary.due_ms is None else iso(moment(summary.due_ms)),
        "labels": summary.labels,
    }


COMMANDS = {"inbox": inbox, "list": list_runs, "show": show, "history": history}
