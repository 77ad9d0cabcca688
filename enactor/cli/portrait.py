"""One run at one point in its history, for `show`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from enactor.cli import advice
from enactor.cli.context import Cli
from enactor.cli.transcript import draw_message, draw_todos
from enactor.cli.wording import as_text, call_line, counted, local_time, status_span
from enactor.drivers.human.screen import Screen, one_line
from enactor.engine.history.points import LiveWork
from enactor.engine.log.reading import iso, moment
from enactor.engine.store import Command, Status
from enactor.inbox import call_in
from enactor.nets.memory import todos_of
from enactor.nets.messages import Call, Message
from enactor.nets.usage import usage_in
from enactor.run import Run

TOKENS_SHOWN = 10

_QUEUES = {"steering": "steering_queue", "follow_up": "follow_up_queue"}
_SHOWN_ELSEWHERE = ("dialog", "answer", "todos", "steering_capacity", *_QUEUES.values())


@dataclass
class Portrait:
    """`at` is an event or a snapshot, or None for now. Only now has a mailbox, and rows that can be decided."""

    run: Run
    at: int | str | None = None

    def __post_init__(self) -> None:
        self._summary, self._past = self.run.summary, self.run.at(self.at)
        past = self._past
        self._status = self._summary.status if self.at is None else past.status
        self._reason, self._marking, self._answer, self._dialog = past.reason, past.marking, past.answer, past.dialog
        self._waiting = self.run.waiting if self.at is None else []
        live = [each for each in past.workitems if not each.standing]
        self._under_way = [each for each in live if not each.is_waited_for]
        self._waited = [] if self.at is None else [each for each in live if each.is_waited_for]
        self._mail = self.run.mail if self.at is None else []
        agent = past.settings.get("agent", {}) if self._dialog else {}
        self._usage = usage_in(past.log.history(0, past.seq))
        self._todos = todos_of(self._marking) if agent.get("planning") else []
        self._queued = _queued(self._marking, self._mail) if agent else []

    def json(self) -> dict[str, Any]:
        return {
            "id": self.run.id,
            "net": self._summary.net,
            "status": self._status,
            "seq": self._past.seq,
            "parent": self._summary.parent,
            "parent_seq": self._summary.parent_seq,
            "snapshots": self._past.state.names,
            "labels": self._summary.labels,
            "reason": self._reason,
            "answer": self._answer,
            "marking": self._marking,
            "dialog": [each.model_dump(mode="json", exclude_unset=True) for each in self._dialog],
            "usage": {model: dict(used) for model, used in self._usage.items()},
            "todos": [dict(todo) for todo in self._todos],
            "queued": self._queued,
            "waiting": [*(each.json() for each in self._waiting), *map(self._workitem_json, self._waited)],
            "under_way": [{**self._workitem_json(each), "phase": each.phase} for each in self._under_way],
            "mail": [_mail_json(each) for each in self._mail],
        }

    def draw(self, cli: Cli) -> None:
        screen, summary = cli.out, self._summary
        screen.line((f"Run {self.run.id}", "bold"), "  ", status_span(self._status))
        started = local_time(moment(summary.created_ms))
        labels = "".join(f", {name}={value}" for name, value in summary.labels.items())
        facts = f"Net {summary.net}, started {started}, at event {self._past.seq} of {summary.seq}{labels}"
        screen.line((facts, "dim"))
        if summary.parent:
            screen.line((f"A fork of {summary.parent} at event {summary.parent_seq}", "dim"))
        if names := self._past.state.names:
            screen.line((f"Snapshots: {', '.join(f'{name} ({seq})' for name, seq in names.items())}", "dim"))
        if self._reason:
            _heading(screen, "Reason")
            screen.quote(self._reason.split("\n"))
        if self._dialog:
            _heading(screen, "Dialog")
            for message in self._dialog:
                draw_message(screen, message)
        self._draw_agent(screen)
        self._draw_marking(screen)
        if self._answer is not None:
            _heading(screen, "Answer")
            screen.quote(as_text(self._answer).split("\n"))
        self._draw_pending(cli)

    def _workitem_json(self, work: LiveWork) -> dict[str, Any]:
        call = _call_of(work)
        return {
            "workitem": work.workitem,
            "enactment": self.run.id,
            "kind": work.kind,
            "call": call and {"name": call.name, "arguments": call.arguments},
            "transitions": work.transitions,
        }

    def _draw_agent(self, screen: Screen) -> None:
        if self._queued:
            _heading(screen, "Queued messages")
        for each in self._queued:
            screen.line("  ", (each["kind"].replace("_", "-"), "magenta"))
            screen.quote(each["text"].split("\n"))
        if self._todos:
            _heading(screen, "To-dos")
            draw_todos(screen, self._todos)
        if self._usage:
            _heading(screen, "Token use")
        for model, used in self._usage.items():
            cached = f" ({used.cached_tokens:,} cached)" if used.cached_tokens else ""
            reasoning = f" ({used.reasoning_tokens:,} reasoning)" if used.reasoning_tokens else ""
            screen.line(f"  {one_line(model)}: {used.input_tokens:,} in{cached}, {used.output_tokens:,} out{reasoning}")

    def _draw_marking(self, screen: Screen) -> None:
        _heading(screen, "Marking" if self._marking else "Marking: empty")
        for place, tokens in self._marking.items():
            if self._dialog and place in _SHOWN_ELSEWHERE:
                screen.line(f"  {place}: ", (counted(len(tokens), "token"), "dim"))
                continue
            for token in tokens[:TOKENS_SHOWN]:
                screen.line(f"  {place}: ", (one_line(as_text(token), max(screen.width - len(place) - 5, 20)), "dim"))
            if len(tokens) > TOKENS_SHOWN:
                screen.line(f"  {place}: ", (f"... {counted(len(tokens) - TOKENS_SHOWN, 'more token')}", "dim"))

    def _draw_pending(self, cli: Cli) -> None:
        screen = cli.out
        if self._mail:
            _heading(screen, "Decided, but not applied yet")
        for each in self._mail:
            subject = f" {each.workitem}" if each.workitem else ""
            screen.line(f"  {each.transition or each.verb}{subject}, by {each.by} at {local_time(moment(each.at_ms))}")
        for heading, rows in (("Under way", self._under_way), ("Waiting then", self._waited)):
            if rows:
                _heading(screen, heading)
            for row in rows:
                what = call_line(call, screen.width // 2) if (call := _call_of(row)) else " or ".join(row.transitions)
                screen.line(f"  {row.workitem}  {row.kind if row.is_waited_for else row.phase}: {what}")
        if self._waiting:
            screen.line()
            advice.show_waiting(cli, screen, self._waiting)
        elif self.at is None and self._status in (Status.QUEUED, Status.PAUSED, Status.FAILED):
            screen.line("\nCarry on with: ", (advice.how_to_resume(cli, self.run), "cyan"))


def _heading(screen: Screen, text: str) -> None:
    screen.line("\n", (text, "bold"))


def _queued(marking: Mapping[str, list[Any]], mail: Sequence[Command]) -> list[dict[str, str]]:
    """The messages that have been accepted, and that the model has not been given yet."""
    return [
        {"kind": kind, "text": Message.model_validate(each["message"]).text}
        for kind, place in _QUEUES.items()
        for each in [*marking.get(place, ()), *(sent.binding for sent in mail if sent.transition == f"append_{kind}")]
    ]


def _call_of(work: LiveWork) -> Call | None:
    return next(filter(None, (call_in(token.value) for token in work.tokens)), None)


def _mail_json(command: Command) -> dict[str, Any]:
    return {
        "verb": command.verb,
        "workitem": command.workitem,
        "transition": command.transition,
        "binding": command.binding,
        "note": command.note,
        "by": command.by,
        "at": iso(moment(command.at_ms)),
    }
