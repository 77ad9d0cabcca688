"""What a run waits for, and the decisions that anyone can make on it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any

from enactor.drivers.tools.context import refuse_in_workflow
from enactor.drivers.tools.results import storable
from enactor.engine.clock import iso, moment
from enactor.engine.control import mailbox, outside_work
from enactor.engine.control.validation import as_json, binding_fault, checked_actor, schema_fault
from enactor.engine.errors import BadInput, DamagedLog, Refused, UnknownId
from enactor.engine.log.commands import SIGNAL, Verb
from enactor.engine.log.events import Kind, position
from enactor.engine.log.originals import recorded_result
from enactor.engine.log.reading import Log
from enactor.engine.log.state import MALFORMED
from enactor.engine.log.store import IN_DOUBT, Offer, Store
from enactor.engine.log.work import Safety
from enactor.engine.net.arcs import ANY
from enactor.nets.agent.call_places import holds_calls, is_in_loop
from enactor.nets.agent.calls import call_in, revised
from enactor.nets.agent.gate import APPROVAL
from enactor.nets.agent.loop import USER
from enactor.nets.agent.messages import Call, Origin
from enactor.nets.agent.plan import PLAN
from enactor.nets.agent.rules.questions import NeedsOthers, Question, source_line
from enactor.nets.agent.rules.rule import Source
from enactor.nets.agent.rules.tokens import Objection
from enactor.nets.agent.steering import SEND
from enactor.nets.workflow import ANSWER, ASK, SCHEMA
from enactor.session.listing import Listing
from enactor.session.names import actor

_FOR_PLANS = {"approve": "approve_proposal", "deny": "reject_proposal", "override": "manual_input"}
_RUNNING_A_TOOL = ("run_tool", "run_safe", "run_risky")
_ROWS_READ_AT_ONCE = 64


class Waiting:
    """A row of the inbox.

    A decision is durable and final when its method returns, and raises Stale if it came too late. It runs
    nothing: the run's runner applies it, or else the next resume does. `by` defaults to the login name.
    """

    def __init__(self, store: Store, offer: Offer, page: "_Page | None" = None) -> None:
        self._store, self._offer, self._page = store, offer, page or _Page(store, [offer])
        self.workitem, self.enactment = offer.id, offer.enactment
        self.kind = offer.kind
        """`approval`, `plan`, `in_doubt`, or the role that it waits for."""
        self.transitions = tuple(offer.options)
        self.since: datetime = moment(offer.since_ms)
        self.deadline: datetime | None = None if offer.deadline_ms is None else moment(offer.deadline_ms)

    @cached_property
    def variables(self) -> dict[str, Any]:
        """The bound tokens, as JSON data. Of a sequence, such as a dialog, only what was appended last."""
        if self._asked:
            return {name: value for name, value in self._asked.items() if name in ("question", "problem")}
        brief = self._log.values.brief
        return {
            name: brief(refs) if isinstance(refs, str) else [brief(ref) for ref in refs]
            for variables in self._offer.options.values()
            for name, refs in variables.items()
        }

    @property
    def call(self) -> Call | None:
        """The tool call that this is about, in an agent."""
        return next(iter(self.calls), None)

    @property
    def calls(self) -> list[Call]:
        """All its calls. Only a plan can hold more than one."""
        if self._asked:
            return []
        proposal = self._loop_token("proposal")
        tokens = proposal.get("calls", ()) if isinstance(proposal, dict) else [self._loop_token("pending")]
        return [call for token in tokens if (call := call_in(token))]

    @property
    def free(self) -> dict[str, dict[str, str]]:
        """For each transition, the colour of each free variable that a binding has to supply."""
        return {
            transition: {name: each["colour"] for name, each in variables.items() if each["required"]}
            for transition, variables in free_variables(self).items()
        }

    @property
    def reason(self) -> str | None:
        """Why it is in doubt."""
        return self._log.values.get(self._offer.reason) if self._offer.reason else None

    @property
    def recorded(self) -> dict[str, Any] | None:
        """For a fork's work in doubt: the free binding that the same work gave in the original, if it has."""
        return None if self._recorded is None else self._recorded[1]

    @property
    def objections(self) -> list[Objection]:
        """Of the rules that leave this call to a person: each has its `rule` and its `text`."""
        return list(self._question.objections)

    @property
    def approvers(self) -> list[str]:
        """Who has approved this call so far."""
        return list(self._question.approvers)

    @property
    def approvals_needed(self) -> int:
        """How many different people must approve it, in all."""
        return self._question.approvals_needed

    @property
    def sources(self) -> dict[str, Source]:
        """In an agent with rules: where each argument came from."""
        return dict(self._question.sources)

    @property
    def why(self) -> list[str]:
        """The objections and the count of approvals, as lines to show the approver."""
        return self._question.why

    @property
    def notice_failure(self) -> str | None:
        """How the `on_waiting` function last failed for this, if it has not succeeded since."""
        return self._offer.notice_failure

    def approve(self, *, arguments: Mapping[str, Any] | None = None, by: str | None = None) -> None:
        """Let the call run: as it is, or with these arguments in place of its own."""
        transition = self._transition("approve")
        if arguments is not None:
            self._check_edit(arguments)
        self.complete({} if arguments is None else {"edit": arguments}, transition=transition, by=by)

    def deny(self, note: str | None = None, *, by: str | None = None) -> None:
        """Refuse the call. The model is told, and given the note."""
        self.complete({"note": note} if note else {}, transition=self._transition("deny"), by=by)

    def override(self, text: str, *, by: str | None = None) -> None:
        """Set a plan aside, and tell the model what to do instead."""
        if not (isinstance(text, str) and text.strip()):
            raise BadInput("Say what the model should do instead.")
        self.complete({"note": text}, transition=self._transition("override"), by=by)

    def answer(self, value: Any, *, by: str | None = None) -> None:
        """Answer a workflow's question. Raises BadInput unless the value is of the type that it asked for."""
        if not self._asked:
            raise Refused(f"Workitem {self.workitem} is no question: it waits for {' or '.join(self.transitions)}.")
        self.complete({"answer": value}, by=by)

    def complete(
        self, binding: Mapping[str, Any] | None = None, *, transition: str | None = None, by: str | None = None
    ) -> None:
        """Fire a transition with this free binding. Name it if the binding would suit more than one."""
        refuse_in_workflow("Deciding")
        complete_offer(self._store, self._offer, transition, {} if binding is None else binding, actor(by))

    def start(
        self,
        *,
        safety: Safety | str = Safety.UNSAFE,
        timeout_seconds: float = outside_work.TIMEOUT_SECONDS,
        by: str | None = None,
    ) -> "Started":
        """Claim the work before doing it: no other transition or timer gets its tokens, and only you can finish it.

        If the time passes with no result it is in doubt or, given that it is read-only or idempotent, offered again.
        """
        refuse_in_workflow("Claiming work")
        if safety not in list(Safety):
            raise BadInput(f"There is no safety {safety!r}. Choose from {', '.join(Safety)}.")
        return Started(self._store, self.workitem, actor(by), start_work(self, Safety(safety), timeout_seconds, by))

    def resolve(
        self,
        *,
        retry: bool = False,
        result: Any = ANY,
        fail: bool | str = False,
        recorded: bool = False,
        by: str | None = None,
    ) -> None:
        """Settle work in doubt in one way: run it again, supply its result, fail it, or use the `recorded` one.

        A tool's `result` is what it would have returned. `fail` may be the reason.
        A tool that fails gives the model an error; other work fails its run.
        """
        refuse_in_workflow("Deciding")
        if [retry, result is not ANY, fail is not False, recorded].count(True) != 1:
            raise BadInput("Resolve with exactly one of retry, result, fail and recorded.")
        if retry and self.kind == IN_DOUBT and self.approvals_needed > 1:
            raise NeedsOthers(" ".join(self.why))
        if result is ANY and not recorded:
            note = fail if isinstance(fail, str) else None
            mailbox.resolve(self._store, self._offer, actor(by), note, retry=retry)
        elif self.kind != IN_DOUBT:
            raise Refused(f"Workitem {self.workitem} is not in doubt: it waits for {' or '.join(self.transitions)}.")
        elif not recorded:
            self.complete(self._as_binding(result), by=by)
        elif self._recorded is None:
            raise Refused(f"Workitem {self.workitem} has no recorded result: no original has finished the same work.")
        else:
            transition, binding = self._recorded
            self.complete(binding, transition=transition if transition in self.transitions else None, by=by)

    def json(self) -> dict[str, Any]:
        call = self.call
        return {
            "workitem": self.workitem,
            "enactment": self.enactment,
            "kind": self.kind,
            "call": call and {"name": call.name, "arguments": call.arguments},
            "calls": [{"name": each.name, "arguments": each.arguments} for each in self.calls],
            "transitions": list(self.transitions),
            "variables": self.variables,
            "why": self.why,
            "objections": [each.model_dump() for each in self.objections],
            "approvers": self.approvers,
            "approvals_needed": self.approvals_needed,
            "sources": {
                name: {**source.model_dump(), "text": source_line(name, source)}
                for name, source in self.sources.items()
            },
            "reason": self.reason,
            "recorded": self.recorded,
            "notice_failure": self.notice_failure,
            "since": iso(self.since),
            "deadline": self.deadline and iso(self.deadline),
        }

    def __repr__(self) -> str:
        calls = ", ".join(f"{call.name}({call.arguments!r:.200})" for call in self.calls)
        subject = calls or " or ".join(self.transitions)
        return f"<Waiting {self.workitem} for {self.kind}: {subject}>"

    @cached_property
    def _recorded(self) -> tuple[str, dict[str, Any]] | None:
        return recorded_result(self._log, self._offer.work) if self.kind == IN_DOUBT else None

    @cached_property
    def _asked(self) -> Mapping[str, Any]:
        """The arguments of the workflow's `ask` that this is. Empty for any other row."""
        ref = self._offer.options.get(ANSWER, {}).get("pending")
        call = call_in(self._log.values.get(ref)) if isinstance(ref, str) and self._is_call("pending") else None
        return call.arguments if call and call.name == ASK else {}

    @cached_property
    def _question(self) -> Question:
        if self.kind == IN_DOUBT:
            return Question.in_doubt(self._loop_token("pending"))
        return Question.of(self._loop_token("pending"), self.enactment) if self.kind == APPROVAL else Question()

    @property
    def _log(self) -> Log:
        return self._page.logs[self.enactment]

    def _loop_token(self, variable: str) -> Any:
        return self.variables.get(variable) if self._is_call(variable) else None

    def _is_call(self, variable: str) -> bool:
        """Whether it is bound to an agent's or a workflow's call. A user's net may have a variable of that name."""
        structure = self._store.structure(self._offer.fingerprint)
        arcs = (structure["transitions"].get(name, {}).get("inputs", {}).get(variable) for name in self.transitions)
        return any(arc and holds_calls(structure, arc.get("place", "")) for arc in arcs)

    def _transition(self, verb: str) -> str:
        if self.kind == IN_DOUBT:
            raise Refused(f"Workitem {self.workitem} is in doubt. Resolve it: retry it, give its result, or fail it.")
        for name in self.transitions:
            if name.rpartition(".")[2] in (verb, _FOR_PLANS[verb]):
                return name
        raise Refused(f"Workitem {self.workitem} has no {verb!r}. Complete it as {' or '.join(self.transitions)}.")

    def _check_edit(self, arguments: Mapping[str, Any]) -> None:
        """Catch a mistake now, while the approver can fix it. The tool checks again before it runs."""
        if not isinstance(arguments, Mapping):
            raise BadInput("The arguments must be a JSON object.")
        if len(self.calls) > 1:
            raise BadInput("This plan has several calls, so it cannot be edited. Override it with what you want.")
        call, recorded = self.call, self._log.state().settings.get("tools")
        if not (call and recorded):
            return
        schemas = {spec["name"]: spec["parameters"] for spec in self._log.values.get(recorded)}
        if call.name not in schemas:
            raise BadInput(f"There is no tool {call.name!r}, so no arguments will do. Deny the call.")
        if fault := schema_fault(schemas[call.name], as_json(dict(arguments))):
            raise BadInput(f"{call.name} cannot take these arguments: {fault}.")

    def _as_binding(self, result: Any) -> Any:
        """The result is the free variable's value or, if there are several, the binding. Text may be JSON."""
        if self.call and self.transitions[0] in _RUNNING_A_TOOL:
            return {"result": storable(result)}
        options = list(free_variables(self).values())
        if options == [{}]:
            return {}
        only = next(iter(options[0].items())) if len(options) == len(options[0]) == 1 else None
        if isinstance(result, str) and (only is None or schema_fault(only[1]["schema"], result)):
            with suppress(ValueError, RecursionError):  # Then the schema's own error is the better message.
                result = json.loads(result)
        return {only[0]: result} if only else result


class _Unreadable(Waiting):
    """Stands in a list for a row that cannot be read. It says why, and offers no transition."""

    def __init__(self, row: Waiting, error: Exception) -> None:
        super().__init__(row._store, replace(row._offer, options={}, reason=None), row._page)
        self._error, self._recorded = error, None

    @property
    def reason(self) -> str:
        return f"This cannot be shown. Audit its run, or cancel it. {self._error}"

    def _is_call(self, variable: str) -> bool:
        return False


def readable(row: Waiting) -> Waiting:
    """The row, or a stand-in if its log or net is damaged, so that one row cannot hide all the others."""
    try:
        row.json()
        refused_decision(row)
        row._store.structure(row._offer.fingerprint)
    except (DamagedLog, UnknownId, *MALFORMED) as error:
        return _Unreadable(row, error)
    return row


class _Page:
    """Rows whose values are fetched together, when the first of them needs one."""

    def __init__(self, store: Store, offers: Sequence[Offer]) -> None:
        self._store, self._offers = store, offers

    @cached_property
    def logs(self) -> dict[str, Log]:
        """One query for each step from a value to those that it refers to. Each log fetches any that these miss."""
        logs = {offer.enactment: Log(self._store, offer.enactment) for offer in self._offers}
        asked: set[tuple[str, int]] = set()
        with suppress(DamagedLog, *MALFORMED):  # The row whose log is damaged raises it when it is read.
            while wanted := {*self._unfetched(logs)} - asked:
                asked |= wanted
                for (enactment, seq), texts in self._store.values_at(wanted).items():
                    logs[enactment].values.remember(seq, texts)
        return logs

    def _unfetched(self, logs: Mapping[str, Log]) -> Iterator[tuple[str, int]]:
        for offer in self._offers:
            refs = [offer.reason] if offer.reason else []
            for variables in offer.options.values():
                for each in variables.values():
                    refs += [each] if isinstance(each, str) else each
            yield from ((offer.enactment, seq) for seq in logs[offer.enactment].values.lacking(refs))


def rows_of(store: Store, offers: Sequence[Offer]) -> Listing[Waiting]:
    rows = Listing[Waiting]()
    for first in range(0, len(offers), _ROWS_READ_AT_ONCE):
        page = _Page(store, some := offers[first : first + _ROWS_READ_AT_ONCE])
        rows += [Waiting(store, offer, page) for offer in some]
    return rows


class Started:
    """Work that was claimed with `Waiting.start`."""

    def __init__(self, store: Store, workitem: str, by: str, grant: outside_work.Grant) -> None:
        self._store, self._by, self._offer = store, by, outside_work.redeem(store, workitem, grant.ticket)
        self.key = grant.key
        """An idempotency key: the same for every attempt at this work, and for nothing else."""
        self.deadline: datetime = moment(grant.deadline_ms)

    def complete(self, binding: Mapping[str, Any] | None = None, *, transition: str | None = None) -> None:
        """After the deadline, this resolves the doubt. If it raises Stale, the result is still recorded, as late."""
        refuse_in_workflow("Finishing claimed work")
        outside_work.complete(self._store, self._offer, transition, {} if binding is None else binding, self._by)

    def fail(self, reason: str, *, retry: bool = False) -> None:
        """Say that it has stopped without a result. Its run fails or, with `retry`, it is offered again."""
        refuse_in_workflow("Finishing claimed work")
        outside_work.fail(self._store, self._offer, reason, self._by, retry=retry)


def free_variables(row: Waiting) -> dict[str, dict[str, Any]]:
    """For each of a row's transitions, the colour and schema of each free variable."""
    if schema := row._asked.get(SCHEMA):
        colour = schema.get("title") or schema.get("type") or "JSON"
        return {ANSWER: {"answer": {"colour": colour, "schema": schema, "required": True}}}
    return mailbox.free_variables(row._store, row._offer) if row.transitions else {}


def refused_decision(row: Waiting) -> dict[str, Any] | None:
    """The decision that a colour's validator refused, if that is why the row is open. It is logged just before why."""
    if not row._offer.reason:
        return None
    late, again = (row._log.event(position(row._offer.reason)[0] - back) for back in (1, 0))
    if late.kind != Kind.LATE or {json.loads(each.body).get("work") for each in (late, again)} != {row._offer.work}:
        return None
    entry = row._log.entry(late)
    if entry.details.get("verb") != Verb.COMPLETE:
        return None
    return {"by": entry.actor, "transition": entry.transition, "binding": entry.details["free"]}


def start_work(row: Waiting, safety: Safety, timeout_seconds: float, by: str | None) -> outside_work.Grant:
    """`Waiting.start`, giving the ticket itself, so that another process can finish the work."""
    if row.kind in (APPROVAL, PLAN) and row.calls:  # It would outlast its deadline, and then be in doubt.
        raise Refused(f"Workitem {row.workitem} is a decision, with no work to start. Approve or deny it.")
    if row._asked:
        raise Refused(f"Workitem {row.workitem} is a question, with no work to start. Answer it.")
    if row.kind in (USER, SIGNAL) and row._offer.standing:
        raise Refused(f"Workitem {row.workitem} takes a message or an interruption, with no work to start.")
    return outside_work.start(row._store, row._offer, actor(by), safety, timeout_seconds)


def complete_offer(store: Store, offer: Offer, transition: str | None, binding: Mapping[str, Any], by: str) -> None:
    """A message for an agent is from whoever completes the offer, whatever the binding says of its origin."""
    if (
        SEND in offer.options
        and is_in_loop(store.structure(offer.fingerprint), SEND)
        and isinstance(binding, Mapping)
        and isinstance(message := as_json(binding.get("message")), dict)
    ):
        binding = {**binding, "message": {**message, "origin": Origin(sender=checked_actor(by))}}
    command = mailbox.completion(store, offer, transition, binding, by)
    if command.transition == ANSWER:
        free = free_variables(Waiting(store, offer))[ANSWER]
        if fault := binding_fault(ANSWER, free, command.binding):
            raise BadInput(fault)
    if offer.kind == APPROVAL and command.transition == "approve":
        _require_new_approver(Waiting(store, offer), command.binding.get("edit"), by)
    store.post(command)


def _require_new_approver(row: Waiting, edit: Any, by: str) -> None:
    """An edit makes another call, which nobody has approved yet."""
    if row.call and row._question.needs_other_than(by) and not revised(row.call, edit):
        raise NeedsOthers(
            f"{by} has approved this call already. It needs {row.approvals_needed} different people, "
            "so someone else must approve it."
        )
