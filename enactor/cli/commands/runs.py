"""The commands that run something: they call models and tools."""

from typing import Annotated, TypedDict, Unpack

import typer

from enactor.cli import parsing
from enactor.cli.context import Cli
from enactor.engine.errors import BadInput

NewId = Annotated[str | None, typer.Option("--id", metavar="ID", help="Name the run. If it exists, carry on.")]
AppSpec = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:ATTRIBUTE", help="Your own Agent or Net. A path to a .py file works too."),
]


class AgentSettings(TypedDict, total=False):
    """The built-in agent's options that `resume` may change. Each is a field of `builtin.options.Options`."""

    model: Annotated[list[str], typer.Option(metavar="PROVIDER:NAME", help="Such as ollama:llama3.1. Several race.")]
    base_url: Annotated[
        list[str], typer.Option(metavar="URL", help="Such as http://host:8000/v1. Once for all models, or once each.")
    ]
    stagger: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="Start each model this long after the last; with inf, only if it fails."),
    ]
    context_tokens: Annotated[int, typer.Option(metavar="N", help="The models' window, to compact in time.")]
    max_output_tokens: Annotated[int, typer.Option(metavar="N", help="The most that one reply may hold.")]
    max_steps: Annotated[int, typer.Option(metavar="N", help="Pause after this many model steps; at first 40.")]
    max_tokens: Annotated[int, typer.Option(metavar="N", help="Pause after this many tokens on one prompt.")]
    max_seconds: Annotated[float, typer.Option(metavar="SECONDS", help="Pause this long after the prompt.")]
    pass_env: Annotated[list[str], typer.Option(metavar="NAME", help="Give run_bash this variable. May be repeated.")]


class NewAgentSettings(AgentSettings, total=False):
    """Those, and the ones that are fixed when a run is created."""

    net: Annotated[
        str,
        typer.Option(
            metavar="gate|plan|plan+gate|react",
            help="gate, the default, holds risky calls for approval; plan has every call reviewed.",
        ),
    ]
    workspace: Annotated[str, typer.Option(metavar="DIR", help="Where the tools work; by default here.")]
    system: Annotated[str, typer.Option(metavar="TEXT", help="Replace the system prompt.")]
    allow_risky: Annotated[
        bool, typer.Option("--allow-risky", help="Let --net react run risky tools unasked. This is recorded.")
    ]


def run(
    cli: Cli,
    prompt: Annotated[
        str, typer.Argument(metavar="PROMPT", help="The task. For a Net, a JSON object of places and their tokens.")
    ],
    id: NewId = None,
    labels: parsing.Labels = None,
    app: AppSpec = None,
    detach: Annotated[bool, typer.Option("--detach", help="Only enqueue it, and print its id.")] = False,
    **settings: Unpack[NewAgentSettings],
) -> int:
    """Run the built-in agent, or your own with --app.

    At a terminal it asks when a person is needed, and typing steers it. Otherwise it stops there, and says how
    to go on.
    """
    from enactor.builtin.options import Options
    from enactor.cli.apps import App
    from enactor.cli.interactive.foreground import Foreground
    from enactor.cli.text.outcome import report_enqueued

    options = Options(**settings)
    checked_labels = parsing.labels(labels)
    code, existing = App.for_id(cli, app, options, id)
    if detach:
        return report_enqueued(cli, code.enqueue(prompt, id, checked_labels))
    open_run = code.starting(prompt, id, checked_labels)
    return Foreground(cli, code, existing).main(open_run)


def chat(
    cli: Cli,
    id: NewId = None,
    labels: parsing.Labels = None,
    app: AppSpec = None,
    **settings: Unpack[NewAgentSettings],
) -> int:
    """Talk with the built-in agent, or your own with --app.

    The conversation is one durable run. With piped input, each line is a turn.
    """
    from enactor.builtin.options import Options
    from enactor.cli.apps import App
    from enactor.cli.interactive import conversation
    from enactor.cli.text import advice
    from enactor.cli.text.outcome import report

    options = Options(**settings)
    checked_labels = parsing.labels(labels)
    code, existing = App.for_id(cli, app, options, id, conversation=True)
    if existing and not existing.settings.get("agent", {}).get("conversation"):
        raise BadInput(f"Run {id!r} is not a conversation. Give another id, or: {advice.how_to_resume(cli, existing)}")
    if not code.is_conversation:
        raise BadInput(f"--app {app} cannot chat. It must be an Agent with conversation=True.")
    if existing and existing.status.ended:
        return report(cli, existing)
    return conversation.chat(cli, code, existing, id, checked_labels)


def resume(cli: Cli, id: parsing.RunId, app: AppSpec = None, **settings: Unpack[AgentSettings]) -> int:
    """Carry on with a run, with the settings that it had.

    A setting given here replaces the recorded one from now on. A run that has ended is only reported. At a
    terminal, a conversation goes on as a chat.
    """
    from enactor.builtin.options import Options
    from enactor.cli.apps import App
    from enactor.cli.interactive import conversation
    from enactor.cli.interactive.foreground import Foreground
    from enactor.cli.text.outcome import report

    options = Options(**settings)
    # The app is loaded this early only if it may be what says where the store is.
    code = App.named(cli, app, options) if app is not None and cli.named_db is None else None
    existing = cli.get_run(id)
    if existing.status.ended:
        return report(cli, existing)
    code = code or (App.built_in(cli, options, existing) if app is None else App.named(cli, app, options))
    if code.is_conversation and cli.is_interactive:
        return conversation.chat(cli, code, existing)
    return Foreground(cli, code, existing).main(code.resuming(existing.id))
