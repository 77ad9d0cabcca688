"""A run as the text of `show`."""

from enactor.cli.context import Cli
from enactor.cli.text import advice
from enactor.cli.text.spans import status_span
from enactor.cli.text.transcript import draw_message, draw_todos
from enactor.drivers.human.screen import Screen, one_line
from enactor.engine.clock import moment
from enactor.engine.history.points import state_of
from enactor.engine.log.store import Status
from enactor.views.run import QUEUES, RunView, call_of
from enactor.views.wording import as_text, call_line, counted, local_time

TOKENS_SHOWN = 10

_SHOWN_ELSEWHERE = ("dialog", "answer", "todos", "steering_capacity", *QUEUES.values())


def draw_portrait(cli: Cli, portrait: RunView) -> None:
    screen, summary = cli.out, portrait.summary
    screen.line((f"Run {portrait.run.id}", "bold"), "  ", status_span(portrait.status))
    started = local_time(summary.created)
    labels = "".join(f", {name}={value}" for name, value in summary.labels.items())
    net = f"Agent {portrait.agent_name} on net {summary.net}" if portrait.agent_name else f"Net {summary.net}"
    facts = f"{net}, started {started}, at event {portrait.past.seq} of {summary.seq}{labels}"
    screen.line((facts, "dim"))
    if summary.fork_of:
        screen.line((f"A fork of {summary.fork_of} at event {summary.fork_seq}", "dim"))
    if names := state_of(portrait.past).names:
        screen.line((f"Snapshots: {', '.join(f'{name} ({seq})' for name, seq in names.items())}", "dim"))
    if portrait.reason:
        _heading(screen, "Reason")
        screen.quote(portrait.reason.split("\n"))
    if portrait.dialog:
        _heading(screen, "Dialog")
        for message in portrait.dialog:
            draw_message(screen, message)
    _draw_agent(screen, portrait)
    _draw_marking(screen, portrait)
    if portrait.answer is not None:
        _heading(screen, "Answer")
        screen.quote(as_text(portrait.answer).split("\n"))
    _draw_pending(cli, portrait)


def _draw_agent(screen: Screen, portrait: RunView) -> None:
    if portrait.queued:
        _heading(screen, "Queued messages")
    for each in portrait.queued:
        screen.line("  ", (each["kind"].replace("_", "-"), "magenta"))
        screen.quote(each["text"].split("\n"))
    if portrait.todos:
        _heading(screen, "To-dos")
        draw_todos(screen, portrait.todos)
    if portrait.usage:
        _heading(screen, "Token use")
    for model, used in portrait.usage.items():
        cached = f" ({used.cached_tokens:,} cached)" if used.cached_tokens else ""
        reasoning = f" ({used.reasoning_tokens:,} reasoning)" if used.reasoning_tokens else ""
        screen.line(f"  {one_line(model)}: {used.input_tokens:,} in{cached}, {used.output_tokens:,} out{reasoning}")


def _draw_marking(screen: Screen, portrait: RunView) -> None:
    _heading(screen, "Marking" if portrait.marking else "Marking: empty")
    for place, tokens in portrait.marking.items():
        if portrait.dialog and place in _SHOWN_ELSEWHERE:
            screen.line(f"  {place}: ", (counted(len(tokens), "token"), "dim"))
            continue
        for token in tokens[:TOKENS_SHOWN]:
            screen.line(f"  {place}: ", (one_line(as_text(token), max(screen.width - len(place) - 5, 20)), "dim"))
        if len(tokens) > TOKENS_SHOWN:
            screen.line(f"  {place}: ", (f"... {counted(len(tokens) - TOKENS_SHOWN, 'more token')}", "dim"))


def _draw_pending(cli: Cli, portrait: RunView) -> None:
    screen = cli.out
    if portrait.mail:
        _heading(screen, "Decided, but not applied yet")
    for each in portrait.mail:
        subject = f" {each.workitem}" if each.workitem else ""
        screen.line(f"  {each.transition or each.verb}{subject}, by {each.by} at {local_time(moment(each.at_ms))}")
    for heading, rows in (("Under way", portrait.under_way), ("Waiting then", portrait.waited)):
        if rows:
            _heading(screen, heading)
        for row in rows:
            what = call_line(call, screen.width // 2) if (call := call_of(row)) else " or ".join(row.transitions)
            screen.line(f"  {row.workitem}  {row.kind if row.is_waited_for else row.phase}: {what}")
    if portrait.waiting:
        screen.line()
        advice.show_waiting(cli, screen, portrait.waiting)
    elif portrait.at is None and portrait.status in (Status.QUEUED, Status.PAUSED, Status.FAILED):
        screen.line("\nCarry on with: ", (advice.how_to_resume(cli, portrait.run), "cyan"))


def _heading(screen: Screen, text: str) -> None:
    screen.line("\n", (text, "bold"))
