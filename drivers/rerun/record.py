"""What was said, called and decided in an agent's or a workflow's run. None of the user's code is needed.

A call is followed by its index, which no other call has while it is open.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import from_json

from enactor.drivers.rules.past_calls import CALL_PLACES
from enactor.engine.errors import BadInput
from enactor.engine.log.erased import MARK
from enactor.engine.log.events import Body, Event, Kind, is_tombstone
from enactor.engine.log.reading import Log
from enactor.engine.log.state import taken_by
from enactor.nets.agent.calls import Ready, Settled, Tagged
from enactor.nets.agent.gate import APPROVAL, LAPSED
from enactor.nets.agent.messages import Call, Message
from enactor.nets.agent.plan import PLAN
from enactor.nets.agent.steering import Queued
from enactor.nets.workflow import ANSWER, ASK, CANCEL, SCHEMA, SLEEP, VALUE, WORKFLOW

Outcome = Literal["ran", "denied", "refused", "invalid", "dropped", "unanswered", "memory"]
"""A person or a deadline denies, a rule refuses, and an interruption or a workflow's cancel drops."""

VALIDATION = "validation"
"""Who a rerun's log credits with the error of a call that today's tools do not take."""
SIGNAL = "deliver_signal"

_RUNS = ("run_tool", "run_safe", "run_risky")
_DECISIONS = (
    *("approve", "deny", "approve_at_deadline", "deny_at_deadline"),
    *(ANSWER, SIGNAL, "wake", "time_out_receive", "time_out_question"),
)
_REVIEWS: Mapping[str, Outcome] = {
    "approve_proposal": "unanswered",
    "reject_proposal": "denied",
    "manual_input": "denied",
    "abandon_proposal": "dropped",
}
_REPLIES = ("think_tool", "propose_call", "think_answer", "reject_answer", "begin_steps", "finish_workflow")
_PLACES = (*CALL_PLACES, "sleeping", "receiving", "asking")
_NOT_TAKEN = re.compile(
    r"Invalid arguments for \S+:\n|There is no tool '.*'\. The tools are|"
    r"This call did not run: |This call is risky and has no approval"
)
"""How the error of a call that never reached its tool begins."""


def key_of(call: Call) -> str:
    """The same for two calls if one's answer will do for the other. Ids and the order of arguments do not count."""
    ignored = {SLEEP: "seconds", ASK: SCHEMA}.get(call.name)
    arguments = {name: value for name, value in call.arguments.items() if name != ignored}
    return json.dumps([call.name, arguments, bool(call.problem)], sort_keys=True)


@dataclass(frozen=True)
class Firing:
    transition: str
    free: Mapping[str, Any]
    actor: str
    about: str
    """The key of the call as it then was, which an edit changes."""


@dataclass(eq=False)
class RecordedCall:
    call: Call
    """As it was asked for."""
    reply: "RecordedReply"
    is_erased: bool
    outcome: Outcome = "unanswered"
    text: str = ""
    was_asked: bool = False
    """It was put to a person."""
    decisions: list[Firing] = field(default_factory=list)
    """What people, timers and signals did to it, in order."""
    edited: Call | None = None
    """As a person changed it."""
    run: Firing | None = None
    settled_at: float = math.inf
    children: list[str] = field(default_factory=list)


@dataclass(eq=False)
class RecordedReply:
    seq: int
    message: Message
    is_answer: bool
    calls: list[RecordedCall] = field(default_factory=list)
    review: Firing | None = None


@dataclass
class Turn:
    """A user's message, and the replies up to the next one. A workflow has one turn."""

    seq: int
    message: Message
    sender: str | None
    replies: list[RecordedReply] = field(default_factory=list)
    cut_by: Literal["steering", "interruption"] | None = None
    partial: Message | None = None
    """What an interruption kept of the reply."""

    @property
    def calls(self) -> Iterator[RecordedCall]:
        return (call for reply in self.replies for call in reply.calls)


class Record:
    """A log as it is now. Raises BadInput if its dialog was replaced, since the turns then do not add up to it."""

    def __init__(self, log: Log) -> None:
        self.log, self.until = log, log.point(None)
        self.settings = log.settings(log.state(self.until))
        self.opening: list[Message] = []
        """The dialog that it was started with."""
        self.turns: list[Turn] = []
        self.values = defaultdict[str, list[Any]](list)
        """What a workflow's `now`, `random` and the like gave, by kind."""
        self._tokens: dict[str, tuple[str, str]] = {}
        self._open: dict[int, RecordedCall] = {}
        for event in log.events(0, self.until):
            self._read(event, from_json(event.body))

    @property
    def is_workflow(self) -> bool:
        return WORKFLOW in self.settings

    def _read(self, event: Event, body: Body) -> None:
        took = body.get("took") or taken_by(body.get("work", ""))
        taken = dict(self._tokens[each] for each in took if each in self._tokens)
        put = dict(body.get("put", ()))
        tagged = next((Tagged.model_validate(self._get(taken[each])) for each in _PLACES if each in taken), None)
        call = self._open.get(tagged.index) if tagged else None
        if event.kind == Kind.CREATED:
            self.opening = [*map(Message.model_validate, self._get(put["dialog"]))]
            origin = Ready.model_validate(self._get(put["ready"])).origin
            self.turns.append(Turn(event.seq, self.opening[-1], origin.sender if origin else None))
        elif event.kind == Kind.EDITED and "dialog" in put:
            raise BadInput(f"{self.log.enactment!r} cannot be rerun: its dialog was replaced at event {event.seq}.")
        elif event.kind == Kind.SUSPENDED and call and body["child"] not in call.children:
            call.children.append(body["child"])
        if "work" in body and body["work"].split("|")[1] in (APPROVAL, PLAN):
            for each in [call] if call else self.turns[-1].replies[-1].calls:
                each.was_asked = True
        if event.kind == Kind.FIRED:
            free = {name: self._get(ref) for name, ref in body.get("free", {}).items()}
            firing = Firing(body["transition"], free, event.actor, key_of(tagged.call) if tagged else "")
            if call and tagged:
                call.edited = None if firing.about == key_of(call.call) else tagged.call
                self._call_moved(call, event.seq, firing, taken, put)
            else:
                self._turn_moved(event, firing, taken)
        for each in body.get("took", ()):
            del self._tokens[each]
        self._tokens |= {f"{event.seq}.{index}": (place, ref) for index, (place, ref) in enumerate(body.get("put", ()))}

    def _turn_moved(self, event: Event, firing: Firing, taken: Mapping[str, str]) -> None:
        turn, transition = self.turns[-1], firing.transition
        if transition in _REPLIES:
            self._replied(event, firing)
        elif transition in _REVIEWS:
            turn.replies[-1].review = firing
            for each in turn.replies[-1].calls:
                each.outcome = _REVIEWS[transition]
        elif transition in ("interrupt", "keep_partial"):
            turn.cut_by = "interruption"
            turn.partial = Message.model_validate(firing.free["partial"]) if firing.free else None
        elif transition in ("inject_steering", "inject_follow_up"):
            if not (turn.cut_by or (turn.replies and turn.replies[-1].is_answer)):
                turn.cut_by = "steering"
            message = Queued.model_validate(self._get(taken.get("steering_queue") or taken["follow_up_queue"])).message
            self.turns.append(Turn(event.seq, message, message.origin.sender if message.origin else None))

    def _replied(self, event: Event, firing: Firing) -> None:
        message = Message.model_validate(firing.free.get("reply") or firing.free["answer"])
        reply = RecordedReply(event.seq, message, firing.transition in ("think_answer", "finish_workflow"))
        self.turns[-1].replies.append(reply)
        has_tombstone = any(map(is_tombstone, event.values))  # An erased number leaves no mark.
        for position, call in enumerate(message.calls):
            if self.is_workflow and call.name == VALUE:
                self.values[str(call.arguments["of"])].append(call.arguments["value"])
            elif self.is_workflow and call.name == CANCEL:
                self._open[int(str(call.arguments["step"]))].outcome = "dropped"
            else:
                reply.calls.append(RecordedCall(call, reply, has_tombstone or MARK in key_of(call)))
                self._open[int(call.id) if self.is_workflow else position] = reply.calls[-1]

    def _call_moved(
        self, call: RecordedCall, seq: int, firing: Firing, taken: Mapping[str, str], put: Mapping[str, str]
    ) -> None:
        if firing.transition == SIGNAL:
            value = self._get(taken["signals"]).get("value")
            call.decisions.append(Firing(SIGNAL, {"value": value}, firing.actor, firing.about))
            call.outcome, call.text, call.settled_at = "ran", json.dumps(value, ensure_ascii=False), seq
        elif firing.transition in _DECISIONS:
            call.decisions.append(firing)
        if "finished_call" in taken or put.keys().isdisjoint(("tool_result", "finished_call")):
            return
        data = self._get(put["tool_result"]) if "tool_result" in put else self._get(put["finished_call"])["settled"]
        settled = Settled.model_validate(data)
        outcome = _outcome(firing, settled)
        call.outcome = "dropped" if call.outcome == "dropped" else outcome  # A cancelled step may have run on.
        call.text, call.settled_at = settled.result.text, seq
        if outcome == "ran" and firing.transition in _RUNS:
            call.run = firing

    def _get(self, ref: str) -> Any:
        return self.log.values.get(ref)


def _outcome(firing: Firing, settled: Settled) -> Outcome:
    result, kind = settled.result, firing.transition.partition("_")[0]
    if result.is_refused:
        return "refused"
    if kind == "deny" or (kind == "judge" and result.text.endswith(LAPSED)):
        return "denied"
    last = getattr(result.content[-1], "text", "") if result.content else ""  # A note on an edit may come before it.
    if kind == "judge" or firing.actor == VALIDATION or (kind == "run" and result.is_error and _NOT_TAKEN.match(last)):
        return "invalid"
    return "memory" if kind == "use" else "dropped" if kind == "abandon" else "ran"
