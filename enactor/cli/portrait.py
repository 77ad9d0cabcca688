"""One run at one point in its history, for `show`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from enactor.cli import advice
from enactor.cli.context import Cli
from enactor.cli.transcript import draw_message, draw_todos
from enactor.cli.wording import as_text, counted, local_time, status_span
from enactor.drivers.human.screen import Screen, one_line
from enactor.engine.errors import BadInput
from enactor.engine.log.reading import Log, iso, moment
from enactor.engine.log.state import State
from enactor.engine.log.work import Phase, workitem_id
from enactor.engine.store import IN_DOUBT, Command, Status
from enactor.inbox import call_in
from enactor.nets.memory import todos_of
from enactor.nets.messages import Message
from enactor.nets.usage import usage_in
from enactor.run import Run, answer_in

TOKENS_SHOWN = 10

_QUEUES = {"steering": "steering_queue", "follow_up": "follow_up_queue"}
_SHOWN_ELSEWHERE = ("dialog", "answer", "todos", "steering_capacity", *_QUEUES.values())


@dataclass
class Portrait:
    """`at` is an event's number, or None for now. Only now has a mailbox, and rows that can be decided."""

    run: Run
    at: int | None = None

    def __post_init__(self) -> None:
        self._summary, log = self.run.summary, self.run.log
        if self.at is not None and not 1 <= self.at <= self._summary.seq:
            raise BadInput(f"Run {self.run.id!r} has events 1 to {self._summary.seq}. There is no event {self.at}.")
        self._state = state = log.state(self.at)
        self._status = self._summary.status if self.at is None else _status_of(state)
        self._reason, self._marking = log.reason(state), log.marking(state)
        self._answer = answer_in(self._marking.get("answer", [None])[-1])
        self._dialog = _dialog_in(self._marking.get("dialog", [None])[-1])
        self._waiting = self.run.waiting if self.at is None else []
        self._waited = [] if self.at is None else _waited_for(log, state)
        self._mail = self.run.mail if self.at is None else []
        agent = log.settings(state).get("agent", {}) if self._dialog else {}
        self._usage = usage_in(log.history(0, state.seq))
        self._todos = todos_of(self._marking) if agent.get("planning") else []
        self._queued = _queued(self._marking, self._mail) if agent else []

    def json(self) -> dict[str, Any]:
        return {
            "id": self.run.id,
            "net": self._summary.net,
            "status": self._status,
            "seq": self._state.seq,
            "labels": self._summary.labels,
            "reason": self._reason,
            "answer": self._answer,
            "marking": self._marking,
            "dialog": [each.model_dump(mode="json", exclude_unset=True) for each in self._dialog],
            "usage": {model: dict(used) for model, used in self._usage.items()},
            "todos": [dict(todo) for todo in self._todos],
            "queued": self._queued,
            "waiting": [*(each.json() for each in self._waiting), *self._waited],
            "mail": [_mail_json(each) for each in self._mail],
        }

    def draw(self, cli: Cli) -> None:
        screen, summary = cli.out, self._summary
        screen.line((f"Run {self.run.id}", "bold"), "  ", status_span(self._status))
        started = local_time(moment(summary.created_ms))
        labels = "".join(f", {name}={value}" for name, value in summary.labels.items())
        facts = f"Net {summary.net}, started {started}, at event {self._state.seq} of {summary.seq}{labels}"
        screen.line((facts, "dim"))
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
        if self._waited:
            _heading(screen, "Waiting then")
        for row in self._waited:
            screen.line(f"  {row['workitem']}  {row['kind']}: {' or '.join(row['transitions'])}")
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


def _dialog_in(token: Any) -> list[Message]:
    """A user's net may have a place called `dialog` that holds something else."""
    try:
        return [Message.model_validate(each) for each in token] if isinstance(token, list) else []
    except ValidationError:
        return []


def _status_of(state: State) -> Status:
    """What the log alone shows. It does not record a model at work, nor a timer."""
    if state.stop:
        return Status(state.stop.status)
    listed = [work for work in state.work.values() if work.listed]
    if not listed or any(work.phase is Phase.STARTED for work in state.work.values()):
        return Status.RUNNING
    return Status.IDLE if all(work.standing for work in listed) else Status.WAITING


def _waited_for(log: Log, state: State) -> list[dict[str, Any]]:
    rows = []
    for key, work in state.work.items():
        if work.listed and not work.standing:
            taken = (log.values.brief(state.tokens[each].ref) for each in work.took if each in state.tokens)
            call = next(filter(None, map(call_in, taken)), None)
            rows.append(
                {
                    "workitem": workitem_id(state.origin, key, work.attempt),
                    "enactment": log.enactment,
                    "kind": IN_DOUBT if work.phase is Phase.IN_DOUBT else work.role,
                    "call": call and {"name": call.name, "arguments": call.arguments},
                    "transitions": list(work.options),
                }
            )
    return rows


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
