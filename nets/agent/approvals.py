"""Following each risky call through an agent's log, from the model's request until it runs.

A call is followed by its token, and keeps its approval only while its name and arguments stay the same. So
a call that an edit or a migration has made or changed has no approval.

This reads the audit's raw steps, and not a `Transcript`, since it must not trust the net to have moved tokens rightly.
"""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from enactor.engine.clock import iso, moment
from enactor.engine.errors import Refused
from enactor.engine.history.audit.erasure import Prospect
from enactor.engine.history.audit.examination import Step
from enactor.engine.log.commands import Verb
from enactor.engine.log.events import Kind
from enactor.engine.log.packing import Unpacker
from enactor.engine.log.state import Placed, taken_by
from enactor.engine.log.work import Phase
from enactor.engine.net.structure import Json
from enactor.nets.agent.calls import same_json
from enactor.nets.agent.gate import APPROVAL
from enactor.nets.agent.plan import PLAN
from enactor.nets.agent.transcript import DECISIONS

Ground = Literal["approval", "plan", "deadline", "waiver", "retry"]
Outcome = Literal["waiting", "approved", "started", "in_doubt", "ran", "resolved", "denied", "dropped"]

_GRANTS: Mapping[str, Ground] = {name: each.kind for name, each in DECISIONS.items() if each.verdict == "approved"}
_DENIALS = DECISIONS.keys() - _GRANTS
_RUNS_ON: Mapping[str, tuple[Ground, ...]] = {
    "run_risky": ("approval", "deadline", "retry"),
    "run_tool": ("plan", "waiver", "retry"),
    "run_safe": (),
}
_AT_THE_END: Mapping[Outcome, Outcome] = {"waiting": "dropped", "approved": "dropped", "started": "in_doubt"}


@dataclass(frozen=True)
class Decision:
    by: str
    seq: int
    at: datetime

    @classmethod
    def of(cls, step: Step) -> "Decision":
        return cls(step.event.actor, step.event.seq, moment(step.body.get("decided_ms", step.event.at_ms)))

    def json(self) -> Json:
        return {"by": self.by, "seq": self.seq, "at": iso(self.at)}


@dataclass
class RiskyCall:
    seq: int
    """The event that asked for it."""
    name: str
    arguments: Json
    """As they were approved, and run."""
    asked: Json
    """As they were asked for."""
    outcome: Outcome = "waiting"
    ground: Ground | None = None
    """What let it run."""
    decision: Decision | None = None
    """Who approved or denied it. For a waiver, the event that recorded that."""
    retries: list[Decision] = field(default_factory=list)
    """Who ordered a retry when it was in doubt."""
    started: list[int] = field(default_factory=list)
    erased: bool = False
    """Text was erased from its stored value, so its name and arguments may not be those approved and run."""

    def json(self) -> Json:
        decision = self.decision and self.decision.json()
        return {**vars(self), "decision": decision, "retries": [each.json() for each in self.retries]}


class Approvals:
    """Called with each step of an audit. It collects `calls`, and yields a fault for each that ran unapproved."""

    def __init__(self, values: Unpacker, erased: Container[str] = ()) -> None:
        self.calls: list[RiskyCall] = []
        self._values, self._erased = values, erased
        self._carried: dict[str, dict[int, RiskyCall]] = {}
        """The calls that live tokens hold: by token, and then by position in the model's reply."""
        self._waiver: Decision | None = None
        self._cut_off: list[tuple[RiskyCall, Outcome]] = []
        """The calls that were open when the run ended, with their outcomes until then."""

    def __call__(self, step: Step) -> Iterator[str]:
        body = step.body
        if "agent" in body.get("settings", ()):
            settings = self._values.get(body["settings"]["agent"])
            is_waived = isinstance(settings, dict) and settings.get("allow_risky")
            self._waiver = (self._waiver or Decision.of(step)) if is_waived else None
        tokens = body.get("took") or taken_by(body.get("work", ""))
        for call in (call for token in tokens for call in self._carried.get(token, {}).values()):
            yield from self._update_outcome(call, step)
        if "put" in body:
            self._follow_tokens(step)
        if step.event.kind == Kind.ENDED:
            self._cut_off = [(call, call.outcome) for calls in self._carried.values() for call in calls.values()]
            for call, outcome in self._cut_off:
                call.outcome = _AT_THE_END.get(outcome, outcome)
        while self._cut_off and step.event.kind == Kind.FORKED:  # In a fork, the run has not ended after all.
            call, outcome = self._cut_off.pop()
            call.outcome = outcome

    def _update_outcome(self, call: RiskyCall, step: Step) -> Iterator[str]:
        body, kind, is_its_tool = step.body, step.event.kind, step.event.actor == f"tool:{call.name}"
        transition = _unprefixed(body.get("transition") or next(iter(body.get("options", ())), ""))
        if kind in (Kind.DOUBTED, Kind.RELEASED) and body["work"].split("|")[1] in (APPROVAL, PLAN):
            return  # The review itself was started and then interrupted. That says nothing about the call.
        if kind == Kind.DOUBTED:
            call.outcome = "in_doubt"
        elif kind in (Kind.LATE, Kind.HELD) and "result" in body and is_its_tool:
            call.outcome = "ran"
        elif kind == Kind.RELEASED and step.phase is Phase.IN_DOUBT:
            call.retries.append(Decision.of(step))
            call.outcome = "approved"
        elif kind == Kind.FIRED and transition in _DENIALS:
            call.outcome, call.ground, call.decision = "denied", None, Decision.of(step)
        elif transition in _RUNS_ON and kind == Kind.FIRED and call.outcome == "in_doubt":
            call.outcome = "ran" if is_its_tool else "resolved"
        elif transition in _RUNS_ON and kind == Kind.FIRED:
            if not call.started:
                yield from self._start(call, transition, step)
            call.outcome = "ran"
        elif transition in _RUNS_ON and kind == Kind.STARTED:
            yield from self._start(call, transition, step)

    def _start(self, call: RiskyCall, transition: str, step: Step) -> Iterator[str]:
        call.outcome = "started"
        call.started.append(step.event.seq)
        others: list[tuple[Ground, Decision | None]] = [
            ("waiver", self._waiver),
            *(("retry", each) for each in call.retries),
        ]
        for ground, decision in [(call.ground, call.decision), *others]:
            if decision and ground in _RUNS_ON[transition]:
                call.ground, call.decision = ground, decision
                return
        call.ground = call.decision = None
        yield f"runs the risky call {call.name!r}, which nobody approved with those arguments"

    def _follow_tokens(self, step: Step) -> None:
        taken = {index: call for token in step.took for index, call in self._carried.pop(token, {}).items()}
        ground = _GRANTS.get(_unprefixed(step.body.get("transition", "")))
        edit = self._values.get(step.body["free"]["edit"]) if ground and "edit" in step.body.get("free", ()) else None
        for number, (place, ref) in enumerate(step.body["put"]):
            for index, name, arguments in self._risky_in(place, ref):
                call = taken.get(index)
                is_edit = ground and same_json(arguments, edit)
                if call and call.name == name and (is_edit or same_json(arguments, call.arguments)):
                    del taken[index]
                    call.arguments, is_known = arguments, True
                else:
                    self.calls.append(call := RiskyCall(step.event.seq, name, arguments, arguments))
                    is_known = bool(is_edit)  # A plan's safe call becomes risky by being edited.
                call.erased |= ref in self._erased
                if ground and is_known:
                    call.ground, call.decision = ground, Decision.of(step)
                    call.outcome = "approved" if _is_last_gate(place, step.structure) else "waiting"
                self._carried.setdefault(f"{step.event.seq}.{number}", {})[index] = call
        for call in taken.values():
            if call.outcome not in ("ran", "resolved", "denied"):
                call.outcome = "dropped"

    def _risky_in(self, place: str, ref: str) -> Iterator[tuple[int, str, Json]]:
        place = _unprefixed(place)
        if place not in ("proposed_call", "pending_call", "approved_call"):
            return
        data = self._values.get(ref)
        for tagged in data.get("calls", [data]) if isinstance(data, dict) else ():
            match tagged:
                case {"call": {"name": str(name), "arguments": dict(arguments)}}:
                    if place == "approved_call" or tagged.get("kind") == "risky":
                        yield tagged.get("index", 0), name, arguments


def keep_approved_calls_exact(prospect: Prospect) -> None:
    """Veto an erasure that would have a call run with other arguments than were approved."""
    state, altered = prospect.state, prospect.altered
    calls = {each for each in altered if _unprefixed(state.tokens[each].place).endswith("_call")}
    for command in prospect.mail:
        is_approval = command.verb is Verb.COMPLETE and _unprefixed(command.transition or "") in _GRANTS
        is_edited = is_approval and prospect.secret.is_in(command.binding.get("edit"))
        if is_edited or ((is_approval or command.verb is Verb.RETRY) and calls.intersection(taken_by(command.work))):
            raise _erasure_refused(prospect)
    work_on = {token: work for work in state.work.values() for token in work.took}
    for token_id in calls:
        work = work_on.get(token_id)
        needs_decision = token_id in (state.inherited or ()) and not (work and work.cleared)
        has_run = work and work.phase in (Phase.IN_DOUBT, Phase.HELD, Phase.SUSPENDED)
        if _is_fully_approved(state.tokens[token_id], prospect.structure) and not (needs_decision or has_run):
            raise _erasure_refused(prospect)


def _erasure_refused(prospect: Prospect) -> Refused:
    return Refused(
        f"{prospect.enactment!r} has an approved call that holds this text and has not run, and erasing would "
        "change what was approved. Resume the run to let the call run, or cancel it, and then erase."
    )


def _is_fully_approved(token: Placed, structure: Json) -> bool:
    """Whether a call in this place has been approved, and waits for nobody else."""
    prefix, dot, place = token.place.rpartition(".")
    is_reviewed = place == "pending_call" and f"{prefix}{dot}proposed_call" in structure["places"]
    return place == "approved_call" or (is_reviewed and _is_last_gate(token.place, structure))


def _is_last_gate(place: str, structure: Json) -> bool:
    prefix, dot, name = place.rpartition(".")
    return name == "approved_call" or f"{prefix}{dot}approved_call" not in structure["places"]


def _unprefixed(name: str) -> str:
    return name.rpartition(".")[2]
