"""The commands that run something: they call models and tools."""

from typing import Annotated

import typer

from enactor.cli import parsing
from enactor.cli.context import Cli
from enactor.engine.errors import BadInput

NETS = ("gate", "react")

AppSpec = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:ATTRIBUTE", help="Your own Agent or Net. A path to a .py file works too."),
]
Models = Annotated[
    list[str] | None, typer.Option("--model", metavar="PROVIDER:NAME", help="The model, such as ollama:llama3.1.")
]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="The model's server, such as http://host:8000/v1.")]
MaxSteps = Annotated[int | None, typer.Option(metavar="N", help="Pause after this many model steps; at first 40.")]


def run(
    cli: Cli,
    prompt: Annotated[
        str, typer.Argument(metavar="PROMPT", help="The task. For a Net, a JSON object of places and their tokens.")
    ],
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="Name the run. If it exists, carry on.")] = None,
    net: Annotated[
        str | None, typer.Option(metavar="gate|react", help="gate, the default, holds risky calls for approval.")
    ] = None,
    models: Models = None,
    base_url: BaseUrl = None,
    workspace: Annotated[str | None, typer.Option(metavar="DIR", help="Where the tools work; by default here.")] = None,
    max_steps: MaxSteps = None,
    system: Annotated[str | None, typer.Option(metavar="TEXT", help="Replace the system prompt.")] = None,
    allow_risky: Annotated[
        bool, typer.Option("--allow-risky", help="Let --net react run risky tools unasked. This is recorded.")
    ] = False,
    labels: parsing.Labels = None,
    app: AppSpec = None,
) -> int:
    """Run the built-in agent, or your own with --app.

    At a terminal it asks when a person is needed. Otherwise it stops there, and says how to go on.
    """
    from enactor.cli.apps import App
    from enactor.cli.attending import attend
    from enactor.cli.builtin import Options

    if net not in (None, *NETS):
        raise BadInput(f"--net is {' or '.join(NETS)}, not {net!r}.")
    options = Options(net, _only(models), base_url, workspace, _limit(max_steps), system, allow_risky or None)
    checked_labels = parsing.labels(labels)
    named = None if app is None else App.named(cli, app, options)
    existing = cli.database().find(id) if id is not None and cli.has_store else None
    code = named or App.built_in(cli, options, existing)
    return attend(cli, code, code.starting(prompt, id, checked_labels), existing)


def resume(
    cli: Cli,
    id: parsing.RunId,
    max_steps: MaxSteps = None,
    models: Models = None,
    base_url: BaseUrl = None,
    app: AppSpec = None,
) -> int:
    """Carry on with a run, with the settings that it had.

    A setting given here replaces the recorded one from now on. A run that has ended is only reported.
    """
    from enactor.cli.apps import App
    from enactor.cli.attending import attend
    from enactor.cli.builtin import Options
    from enactor.cli.outcome import report

    options = Options(model=_only(models), base_url=base_url, max_steps=_limit(max_steps))
    # The app is loaded this early only if it may be what says where the store is.
    code = App.named(cli, app, options) if app is not None and cli.named_db is None else None
    existing = cli.database().get(id)
    if existing.status.ended:
        return report(cli, existing)
    code = code or (App.built_in(cli, options, existing) if app is None else App.named(cli, app, options))
    return attend(cli, code, code.resuming(existing.id), existing)


def _only(models: list[str] | None) -> str | None:
    if models and len(models) > 1:
        raise BadInput("Give --model once: a run has one model.")
    return models[0] if models else None


def _limit(max_steps: int | None) -> int | None:
    if max_steps is not None and max_steps < 1:
        raise BadInput(f"--max-steps must be 1 or more, not {max_steps}.")
    return max_steps


COMMANDS = {"run": run, "resume": resume}
