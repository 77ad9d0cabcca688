"""One run at one point in its history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from enactor.engine.clock import iso, moment
from enactor.engine.control.queue_reasons import why_held_up
from enactor.engine.history.points import LiveWork, log_of, state_of
from enactor.engine.log.commands import Command
from enactor.nets.agent.calls import call_in
from enactor.nets.agent.memory import todos_of
from enactor.nets.agent.messages import Call, Message
from enactor.nets.agent.shapes import NAME
from enactor.nets.agent.transcript import usage_in
from enactor.run import Run, handle_of

QUEUES = {"steering": "steering_queue", "follow_up": "follow_up_queue"}


@dataclass
class RunView:
    """`at` is an event or a snapshot, or None for now. Only now has a mailbox, and rows that can be decided."""

    run: Run
    at: int | str | None = None

    def __post_init__(self) -> None:
        self.summary, self.past = self.run.summary, self.run.at(self.at)
        past = self.past
        self.status = self.summary.status if self.at is None else past.status
        self.reason = (why_held_up(log_of(past).store, self.summary) if self.at is None else None) or past.reason
        self.marking, self.answer, self.dialog = past.marking, past.answer, past.dialog
        self.waiting = self.run.waiting if self.at is None else []
        live = [each for each in past.workitems if not each.standing]
        self.under_way = [each for each in live if not each.is_waited_for]
        self.waited = [] if self.at is None else [each for each in live if each.is_waited_for]
        self.mail = handle_of(self.run).mail if self.at is None else []
        agent = past.settings.get("agent", {}) if self.dialog else {}
        self.agent_name: str | None = past.settings.get(NAME)
        self.usage = usage_in(log_of(past).history(0, past.seq))
        self.todos = todos_of(self.marking) if agent.get("planning") else []
        self.queued = _queued(self.marking, self.mail) if agent else []

    def json(self) -> dict[str, Any]:
        return {
            "id": self.run.id,
            "net": self.summary.net,
            "agent": self.agent_name,
            "status": self.status,
            "seq": self.past.seq,
            "fork_of": self.summary.fork_of,
            "fork_seq": self.summary.fork_seq,
            "snapshots": state_of(self.past).names,
            "labels": self.summary.labels,
            "reason": self.reason,
            "answer": self.answer,
            "marking": self.marking,
            "dialog": [each.model_dump(mode="json", exclude_unset=True) for each in self.dialog],
            "usage": {model: dict(used) for model, used in self.usage.items()},
            "todos": [dict(todo) for todo in self.todos],
            "queued": self.queued,
            "waiting": [*(each.json() for each in self.waiting), *map(self._workitem_json, self.waited)],
            "under_way": [{**self._workitem_json(each), "phase": each.phase} for each in self.under_way],
            "mail": [_mail_json(each) for each in self.mail],
        }

    def _workitem_json(self, work: LiveWork) -> dict[str, Any]:
        call = call_of(work)
        return {
            "workitem": work.workitem,
            "enactment": self.run.id,
            "kind": work.kind,
            "call": call and {"name": call.name, "arguments": call.arguments},
            "transitions": work.transitions,
        }


def _queued(marking: Mapping[str, list[Any]], mail: Sequence[Command]) -> list[dict[str, str]]:
    """The messages that have been accepted, and that the model has not been given yet."""
    return [
        {"kind": kind, "text": Message.model_validate(each["message"]).text}
        for kind, place in QUEUES.items()
        for each in [*marking.get(place, ()), *(sent.binding for sent in mail if sent.transition == f"append_{kind}")]
    ]


def call_of(work: LiveWork) -> Call | None:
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
