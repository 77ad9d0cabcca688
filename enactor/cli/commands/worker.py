"""`worker`: runs whatever is ready, until it is stopped."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from enactor.cli.context import Cli
from enactor.cli.diagnostics import show_info
from enactor.engine.errors import BadInput

if TYPE_CHECKING:
    from enactor.workers.worker import Worker

AppSpecs = Annotated[
    list[str] | None,
    typer.Option("--app", metavar="MODULE:ATTRIBUTE", help="An Agent or Net whose runs it takes. Give any number."),
]


def worker(
    cli: Cli,
    apps: AppSpecs = None,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="Runs at work at once; by default 32.")] = None,
    role_limits: Annotated[
        list[str] | None,
        typer.Option("--role-limit", metavar="ROLE=N", help="Workitems of a role at once, such as model=8."),
    ] = None,
    grace_seconds: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How long work may go on after SIGTERM; by default 25.")
    ] = None,
    lease_seconds: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How soon others take over if it dies; by default 20.")
    ] = None,
) -> None:
    """Run what is queued, decided on, due or left by a dead process.

    Without --app it takes the built-in agent's runs. SIGTERM or Ctrl-C lets the work under way finish, and a
    second one stops it at once.
    """
    given = {"concurrency": concurrency, "grace_seconds": grace_seconds}
    options = {name: value for name, value in given.items() if value is not None}
    made = make_worker(cli, apps or (), lease_seconds, role_limits=_limits(role_limits or ()), **options)
    show_info()
    made.run()
    if cli.json:
        cli.emit({"stopped": True})


def make_worker(cli: Cli, specs: Sequence[str], lease_seconds: float | None = None, **options: Any) -> "Worker":
    """A worker for the apps that --app names, on the store that --db names, or else on theirs."""
    from enactor.cli.loader import load
    from enactor.runnable import config_of
    from enactor.workers.worker import Worker, database_of

    apps = [load(spec) for spec in dict.fromkeys(specs)]
    if cli.named_db is not None:
        for app in apps:  # So that a tool which enqueues on its own app writes to this store too.
            config_of(app).use(cli.named_db)
    made = Worker(*apps, db=cli.named_db, lease_seconds=lease_seconds, **options)
    cli.app_db = database_of(made)
    if not cli.database().runs(limit=1):  # It may start before its first client, but a mistyped --db looks the same.
        cli.err.line((f"There are no runs yet in {cli.location or 'memory'}.", "yellow"))
    return made


def _limits(pairs: Sequence[str]) -> dict[str, int]:
    limits = {}
    for pair in pairs:
        role, _, number = pair.rpartition("=")
        if not (role and number.isdecimal()):
            raise BadInput(f"--role-limit takes ROLE=N, such as model=8, not {pair!r}.")
        limits[role] = int(number)
    return limits
