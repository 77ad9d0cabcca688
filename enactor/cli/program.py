"""The Typer program, made of all the commands, and the one place where any error becomes a message and an exit code."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import Field, fields, is_dataclass
from typing import Annotated, Any

import typer

from enactor.cli import signals
from enactor.cli.commands import (
    audit,
    check,
    comparisons,
    decisions,
    demo,
    draw,
    exports,
    forks,
    housekeeping,
    limits,
    migration,
    queries,
    reruns,
    runs,
    schedules,
    server,
    trial,
    usage,
    worker,
)
from enactor.cli.context import Cli, Exit
from enactor.cli.diagnostics import logging_to
from enactor.cli_agent.options import flag
from enactor.engine.errors import BadInput, EnactorError, locate

COMMANDS: dict[str, Callable[..., int | None]] = {
    "run": runs.run,
    "chat": runs.chat,
    "resume": runs.resume,
    "worker": worker.worker,
    "schedules": schedules.schedules,
    "limit": limits.limit,
    "unlimit": limits.unlimit,
    "limits": limits.limits,
    "approve": decisions.approve,
    "deny": decisions.deny,
    "override": decisions.override,
    "resolve": decisions.resolve,
    "complete": decisions.complete,
    "steer": decisions.steer,
    "signal": decisions.signal,
    "cancel": decisions.cancel,
    "inbox": queries.inbox,
    "list": queries.list_runs,
    "show": queries.show,
    "history": queries.history,
    "usage": usage.usage,
    "diff": comparisons.diff,
    "lineage": comparisons.lineage,
    "replay": comparisons.replay,
    "rerun": reruns.rerun,
    "snapshot": forks.snapshot,
    "fork": forks.fork,
    "tree": forks.tree,
    "migrate": migration.migrate,
    "try-rules": trial.try_rules,
    "export": exports.export,
    "import": exports.import_,
    "audit": audit.audit,
    "erase": audit.erase,
    "delete": audit.delete,
    "prune": housekeeping.prune,
    "backup": housekeeping.backup,
    "check": check.check,
    "draw": draw.draw,
    "serve": server.serve,
    "demo": demo.demo,
}

DbOption = Annotated[
    str | None,
    typer.Option("--db", metavar="PATH|URL", help="The store. By default ENACTOR_DB, or else .enactor/enactor.db."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document, and all else on stderr.")]


def invoke(arguments: Sequence[str]) -> int:
    """Carry out a command line, and give its exit code."""
    # A guess until the line has been parsed, so that a usage error can be reported as JSON too.
    cli = Cli(json="--json" in arguments)
    try:
        with signals.raising(), logging_to(cli.err):
            program = _program(cli, arguments[0] if arguments else None)
            code = program(list(arguments) or ["--help"], prog_name="enactor", standalone_mode=False)
            return int(code or Exit.DONE)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "enactor")
        error.add_note(f"`{command} --help` shows the usage.")
        return _fail(cli, error, _without_urls(error.format_message(), arguments), Exit.BAD_INPUT)
    except signals.Interrupted as error:
        return _fail(cli, error, "Interrupted.", error.exit_code)
    except EnactorError as error:
        return _fail(cli, error, str(error), Exit.BAD_INPUT if isinstance(error, BadInput) else Exit.FAILED)
    except OSError as error:
        return _fail(cli, error, str(error), Exit.FAILED)
    except Exception as error:
        return _fail(cli, error, f"Something unexpected went wrong: {locate(error)}", Exit.FAILED)


def _without_urls(message: str, arguments: Sequence[str]) -> str:
    """A usage error quotes the argument that is out of place, and a store's URL may hold a password."""
    for argument in arguments:
        if found := re.search(r"postgres[\w+]*:.+", argument, re.DOTALL):
            for form in (found[0], repr(found[0])[1:-1]):
                message = message.replace(form, "postgresql://...")
    return message


def _fail(cli: Cli, error: BaseException, message: str, code: int) -> int:
    notes = getattr(error, "__notes__", [])
    cli.err.line(("error: ", "bold red"), message)
    for note in notes:
        cli.err.line(note)
    if cli.json:
        with suppress(OSError):
            cli.emit({"error": "\n".join([message, *notes])})
    return code


def _program(cli: Cli, first_word: str | None = None) -> typer.Typer:
    """Typer takes a millisecond to set up each command, so if `first_word` names one, only that one is set up."""
    program = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )

    @program.callback()
    def enactor(db: DbOption = None, json: JsonOption = False) -> None:
        """Run durable agents and workflows. Generated ids may be shortened to a unique prefix.

        Exit codes: 0 done, 1 failed or refused, 2 bad usage or input, 3 waiting or paused.
        """
        cli.db = db

    for name in [first_word] if first_word in COMMANDS else COMMANDS:
        program.command(name)(_with_shared_options(COMMANDS[name], cli))
    return program


def _with_shared_options(command: Callable[..., int | None], cli: Cli) -> Callable[..., int | None]:
    """The command as Typer sees it: without its first parameter, and with --db and --json.

    Typer has no groups of options, so a parameter whose type is a dataclass becomes an option for each field.
    """
    parameters = list(inspect.signature(command).parameters.values())[1:]
    groups = [each for each in parameters if is_dataclass(each.annotation)]

    def call(*, context: typer.Context, db: DbOption = None, json: JsonOption = False, **own: Any) -> int | None:
        from enactor.engine.runtime.hook_threads import hold_exit  # It imports asyncio, which --help does not need.

        cli.db = cli.db if db is None else db
        cli.json = json or context.find_root().params["json"]
        for group in groups:
            own[group.name] = group.annotation(**{each.name: own.pop(each.name) for each in fields(group.annotation)})
        try:
            with cli.stdout_reserved(), cli.db_in_environment():
                try:
                    return command(cli, **own)
                finally:
                    hold_exit()  # Here, so that what a hook prints stays out of the JSON.
        except BrokenPipeError:
            return 141  # As a shell reports a program that SIGPIPE ended.

    own = [each for each in parameters if each not in groups]
    own += [_option(each) for group in groups for each in fields(group.annotation)]
    shared = list(inspect.signature(call).parameters.values())[:-1]
    call.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
    call.__doc__ = command.__doc__
    return call


def _option(field: Field[Any]) -> inspect.Parameter:
    annotation = Annotated[field.type, typer.Option(flag(field.name), **field.metadata)]  # type: ignore[name-defined]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
