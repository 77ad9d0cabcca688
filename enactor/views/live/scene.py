"""An enactment at one point, for the live view: its token counts, what can fire, and the labels for its status."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from enactor.engine.clock import iso, moment
from enactor.engine.control.queue_reasons import why_held_up
from enactor.engine.history.points import log_of, state_of
from enactor.engine.log.commands import Command, Verb
from enactor.engine.log.events import Kind
from enactor.engine.log.store import IN_DOUBT, Status, Summary
from enactor.engine.log.work import Phase
from enactor.engine.net.structure import Json
from enactor.nets.agent.loop import MODEL
from enactor.nets.agent.marking import AgentMarking
from enactor.nets.agent.shapes import NAME
from enactor.nets.workflow import WORKFLOW
from enactor.run import Run, handle_of
from enactor.views.calls import AWAITING, Calls, cut_off_note
from enactor.views.live.clipping import clipped, clipped_message

MAX_OPEN_CALLS = 100

_PHASE_MARKS = {
    Phase.OFFERED: "enabled",
    Phase.STARTED: "running",
    Phase.SUSPENDED: "running",
    Phase.HELD: "running",
    Phase.IN_DOUBT: "doubted",
}


class Scene:
    """After event `at`, or now. Only the present has mail, and knows whether a process is running it."""

    def __init__(self, run: Run, summary: Summary, at: int | None) -> None:
        self.is_past = at is not None
        self._mail: Sequence[Command] = handle_of(run).store.mail_sample(summary.id) if at is None else ()
        self.point = point = run.at(summary.seq if at is None else at)
        self.log, self.state = log_of(point), state_of(point)
        self.structure = self.log.store.structure(self.state.fingerprint)
        self.status = summary.status if at is None else point.status
        self.held_up = why_held_up(self.log.store, summary) if at is None else None
        self._due_ms = summary.due_ms if at is None and not self.status.ended else None
        self._model_steps = [name for name, each in self.structure["transitions"].items() if each["role"] == MODEL]
        self.is_agent = "agent" in self.state.settings and bool(self._model_steps)
        self.has_dialog = self.is_agent or WORKFLOW in self.state.settings
        self._marking = AgentMarking(self.log, self.state)

    @property
    def dialog_ref(self) -> str | None:
        return next(reversed(self._marking.refs("dialog")), None) if self.has_dialog else None

    @property
    def name(self) -> str | None:
        """Its agent's, if that has one."""
        return self.log.values.get(self.state.settings[NAME]) if NAME in self.state.settings else None

    @property
    def calls(self) -> Json:
        """The calls that the dialog has no result for, those with one first, and what a workflow has returned."""
        found = Calls(self.log).open(self.state, self.status) if self.has_dialog else []
        found.sort(key=lambda each: (each.result is None, each.state in ("queued", "not run")))
        is_returned = self.has_dialog and not self.is_agent and self.counts["answer"]
        return {
            "open": [clipped_message(each.json()) for each in found[:MAX_OPEN_CALLS]],
            **({"more": len(found) - MAX_OPEN_CALLS} if len(found) > MAX_OPEN_CALLS else {}),
            **({"returned": clipped(self._marking.answer_token)} if is_returned else {}),
        }

    @property
    def newest_place(self) -> str | None:
        """Where the last token was put."""
        return next((token.place for token in reversed(self.state.tokens.values())), None)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(token.place for token in self.state.tokens.values())

    @cached_property
    def marks(self) -> dict[str, str]:
        """The transitions that are `enabled`, `running` or `doubted`.

        The log records neither a model call under way nor a timer, so those are inferred from the marking.
        """
        if self.status.ended:
            return {}
        marks = dict.fromkeys(self._fired_next(), "enabled")
        for name, transition in self.structure["transitions"].items():
            if self._is_surely_enabled(transition):
                is_asked = self.is_agent and transition["role"] == MODEL and self.status is Status.RUNNING
                marks[name] = "running" if is_asked else "enabled"
        for phase, mark in _PHASE_MARKS.items():
            marks |= {name: mark for work in self.state.work.values() if work.phase is phase for name in work.options}
        return marks

    @cached_property
    def is_thinking(self) -> bool:
        return self.is_agent and any(self.marks.get(name) == "running" for name in self._model_steps)

    @cached_property
    def queued(self) -> list[Any]:
        """The messages that an agent has been sent, and that its model has not been given yet."""
        if not self.is_agent or self.status.ended:
            return []
        return [clipped_message(each.message.model_dump(mode="json")) for each in self._marking.queued(self._mail)]

    @property
    def todos(self) -> list[Json]:
        return [each.model_dump() for each in self._marking.todos] if self.is_agent else []

    def standing(self, awaited: Sequence[str]) -> Json:
        """`awaited` has the kinds of the workitems that are open, in it or in its children."""
        decisions = [each for each in self._mail if each.verb is not Verb.NAME]
        return {
            "status": self.status,
            "labels": list(dict.fromkeys(self._labels(awaited))),
            "reason": self.held_up or self.point.reason,
            "deciders": list(dict.fromkeys(each.by for each in decisions)),
            "time": iso(self.point.at),
            **({"cut_off": note} if (note := cut_off_note(self.state)) else {}),
            **({"due": iso(moment(self._due_ms))} if self._due_ms else {}),
        }

    def _labels(self, awaited: Sequence[str]) -> list[str]:
        if self.status.ended or self.status in (Status.FAILED, Status.PAUSED):
            return [self.status]
        labels = [self._awaiting(kind) for kind in awaited]
        if self.is_thinking:
            labels.append("thinking")
        elif self.status is Status.RUNNING and "running" in self.marks.values():
            labels.append("tool running" if self.is_agent else "running")
        elif self.status is Status.RUNNING and self.is_past and not labels:
            labels.append("between steps")
        return (labels or [self.status]) + (["steering queued"] if self.queued else [])

    def _awaiting(self, kind: str) -> str:
        return "in doubt" if kind == IN_DOUBT else AWAITING.get(kind, f"awaiting {kind}")

    def _fired_next(self) -> list[str]:
        """In the past, the next event can show that a transition was enabled, whatever its code."""
        following = self.log.history(self.state.seq, self.state.seq + 1) if self.is_past else ()
        return [each.transition for each in following if each.kind == Kind.FIRED and each.transition]

    @cached_property
    def _unreserved(self) -> Counter[str]:
        tokens = self.state.tokens
        reserved = {each for work in self.state.work.values() if work.reserves for each in work.took}
        return self.counts - Counter(tokens[each].place for each in reserved if each in tokens)

    def _is_surely_enabled(self, transition: Json) -> bool:
        """Whether token counts alone show it to be enabled. A guard, key or filter needs the user's code."""
        needed: Counter[str] = Counter()
        for arc in transition["inputs"].values():
            if arc["kind"] == "inhibit":
                if self.counts[arc["place"]]:
                    return False
            elif arc.keys() - {"kind", "place", "count"} or arc.get("count") == "computed":
                return False
            elif arc["kind"] != "take_all":
                needed[arc["place"]] += arc.get("count", 1)
        return not transition["guarded"] and needed <= self._unreserved
