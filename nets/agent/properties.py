"""What the built-in agents promise, as properties of their nets, and the replies that they are checked with."""

from collections.abc import Iterator, Sequence
from typing import Any

from enactor.engine.analysis.checking import Options, check
from enactor.engine.analysis.defaults import NoDeadlock, NoFault
from enactor.engine.analysis.findings import Evidence, Finding, Verdict
from enactor.engine.analysis.properties import Property, always, can_finish, ends_empty, never_fires, only_after
from enactor.engine.analysis.report import Report
from enactor.engine.kernel.driver import Start
from enactor.engine.net.definition import Net
from enactor.engine.net.places import Tokens
from enactor.engine.net.seq import Seq
from enactor.nets.agent.calls import Ready, Risky, Window
from enactor.nets.agent.gate import DEADLINE
from enactor.nets.agent.loop import TOOLS, USER
from enactor.nets.agent.messages import Call, Message, Text

SLOTS_CHECKED = 5
BOUNDS = f"for replies of up to two calls and up to {SLOTS_CHECKED} queued messages, with what is said left out"

_PROMPT = Message.user("prompt")
_ANSWER = Message(role="assistant", parts=(Text(text="answer"),))


def promises(net: Net) -> Iterator[Property]:
    """They go by the names of the net's places and transitions, so a net that was put together by hand has them too."""
    yield from _on_risk(net)
    yield always(1, "dialog").named("there is exactly one dialog")
    turn = [name for name in ("ready", "round", "proposed_call", "halted", "answer") if name in net.places]
    yield always(1, *turn).named("one turn is under way at a time, so no message comes between a call and its result")
    if "steering_queue" in net.places:
        yield ends_empty("steering_queue", "follow_up_queue").named("no accepted message is lost")
    yield NoDeadlock()
    yield can_finish("answer").named("it can always get to an answer")
    yield NoFault()


def check_agent(net: Net, more: Sequence[Property] = (), *, waived: bool = False) -> Report:
    """`waived` says that risky tools may run although the net has neither a gate nor a review."""
    report = check(net, [*promises(net), *more], sampling(net))
    if net.transitions.keys().isdisjoint({"run_risky", "approve_proposal"}):
        how = (
            "this net has no gate, and allow_risky lets risky calls run unasked"
            if waived
            else "this net has no gate; the tools' driver refuses risky calls unless that is waived with allow_risky"
        )
        verdict = Verdict.WAIVED if waived else Verdict.BOUNDED
        report.findings = [Finding("no risky call runs without its approval", verdict, how), *report.findings]
    return report


def sampling(net: Net) -> Options:
    """Options for an exact check that ignores the text of messages, since no transition's enabling depends on it."""
    plain, memory = _call("tool"), _call("todo_list" if "todos" in net.places else "tool")
    replies = [Message(role="assistant", parts=calls) for calls in ((plain,), (plain, plain), (memory, plain))]
    samples: dict[str, Any] = {
        "reply": replies,
        "reject_answer.reply": [_ANSWER],
        "risky": [(), (0,), (0, 1)],
        "answer": [_ANSWER],
        "partial": [_ANSWER],
        "summary": [_ANSWER],
        "start": [1],
        "message": [_PROMPT],
        "result": ["result"],
        "complaint": ["complaint"],
        "note": ["note"],
    }
    reductions: dict[Any, Any] = {
        "dialog": lambda dialog: Seq([_PROMPT]),
        "ready": lambda ready: Ready(),
        "window": lambda window: Window(),
        "round": lambda each: each.model_copy(update={"then": Ready()}),
        "pending_call": _unnumbered,
        "approved_call": _unnumbered,
        "tool_result": lambda each: type(each)(
            result=each.result.model_copy(update={"content": (), "is_error": False})
        ),
        "steering_capacity": lambda slot: 0,
    }
    free = {key for each in net.transitions.values() for name in each.free for key in (name, f"{each.name}.{name}")}
    slots = net.places.get("steering_capacity")
    tokens = net.places["dialog"](Seq([_PROMPT])) + (
        slots(*range(min(len(slots.initial), SLOTS_CHECKED))) if slots else Tokens()
    )
    return Options(
        Start(tokens, {DEADLINE: 1.0} if DEADLINE in net.constants else {}),
        samples={name: values for name, values in samples.items() if name in free},
        reduce={name: reduce for name, reduce in reductions.items() if name in net.places},
        defaults=False,
        reserving=[TOOLS],
        bounds=BOUNDS,
        handled=[TOOLS, USER],  # A tool's failure is its result, and sending a message is not work that can fail.
    )


def _on_risk(net: Net) -> Iterator[Property]:
    runners = [name for name, each in net.transitions.items() if each.role == TOOLS]
    if "run_risky" in net.transitions:
        approvals = [name for name in ("approve", "approve_at_deadline") if name in net.transitions]
        waiver = ", or a deadline that approves" * (len(approvals) > 1)
        yield only_after("run_risky", approvals).named(f"no risky call runs without its own approval{waiver}")
        unapproved = [name for name in runners if name != "run_risky"]
        yield never_fires(unapproved, taking=Risky).named("no path leads a risky call round the gate")
    if "approve_proposal" in net.transitions:
        yield _Reviewed()


class _Reviewed(Property):
    claim = "no call goes ahead without a review of its plan"

    def examine(self, evidence: Evidence) -> Finding:
        others = [
            name
            for name, each in evidence.net.transitions.items()
            if name != "approve_proposal"
            and any(place.name == "pending_call" for out in each.outputs for place in out.places)
        ]
        if others:
            return never_fires(others).named(self.claim).within(evidence.net).examine(evidence)
        return Finding(self.claim, Verdict.PROVED, "only approve_proposal puts a token in pending_call")


def _call(name: str) -> Call:
    return Call(id="call", name=name, arguments={})


def _unnumbered(token: Any) -> Any:
    return token.model_copy(update={"index": 0})
