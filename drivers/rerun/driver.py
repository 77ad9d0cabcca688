"""The driver of all a rerun's roles. The app's own driver gets only the model's turns and the rules' work.

Work that nothing can answer is given no policy. The run then comes to rest with all else done, and is given the next
thing that came from outside, or a workflow's next step is released.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any, Self

from enactor.drivers.agent.accounts import Account
from enactor.drivers.agent.budget import Budget
from enactor.drivers.agent.driver import AgentDriver
from enactor.drivers.agent.gate_driver import GateDriver
from enactor.drivers.agent.model_step import ModelStep
from enactor.drivers.agent.race import Outcome
from enactor.drivers.agent.usage import cost_between
from enactor.drivers.rerun import vendor_tools
from enactor.drivers.rerun.playback import OpenCall, Playback
from enactor.drivers.rerun.record import SIGNAL, VALIDATION, Firing, key_of
from enactor.drivers.rules.past_calls import past_calls
from enactor.drivers.tools.context import in_rerun
from enactor.drivers.tools.results import storable
from enactor.drivers.tools.tool import ToolError
from enactor.drivers.workflow.steps import StepTool
from enactor.engine.control import mailbox
from enactor.engine.errors import DriverError, Pause, locate
from enactor.engine.kernel.driver import Child, Completion, PerRunDriver, Policy, Program, Start, Workitem
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Status, Store
from enactor.engine.log.work import Safety
from enactor.engine.net.marking import Marking
from enactor.engine.runtime.runtime import Runtime
from enactor.engine.runtime.threads import in_thread, invoke
from enactor.nets.agent.calls import Approved, Risky
from enactor.nets.agent.gate import APPROVAL
from enactor.nets.agent.loop import TOOLS
from enactor.nets.agent.messages import Call, Message, Origin, Output
from enactor.nets.agent.plan import PLAN
from enactor.nets.agent.rules.gate import RULES
from enactor.nets.agent.rules.rule import CheckedCall, PastCall
from enactor.nets.agent.rules.tokens import Cleared
from enactor.nets.agent.steering import SEND, STEER
from enactor.nets.model_steps import MODEL_STEP
from enactor.nets.workflow import CANCEL, QUESTION, VALUE

LOG, STAND_IN = "log", "stand-in"
"""Who a rerun's log credits with what no tool or person did."""
MAX_UNRECORDED = 1000
"""The most answers that may come from elsewhere than the log. A workflow that polls would otherwise never end."""

StandIn = Callable[[Call], Any]

_ANSWERING = Policy(Safety.READ_ONLY, actor=LOG)
_INTERRUPT = "interrupt"
_SAID = ("parts", "partial", "failure", "omitted")


@dataclass(frozen=True)
class Options:
    stand_in: StandIn | None = None
    run_read_only: bool = False
    max_cost: Decimal | None = None
    has_model: bool = True


class RerunDriver(PerRunDriver):
    """For one rerun, in one process."""

    def __init__(self, app: GateDriver, playback: Playback, options: Options, labels: dict[str, str]) -> None:
        """`labels` are the original's, which a system function or a predicate may go by."""
        self._app = self._opened = app
        self._playback, self._options, self._labels, self._unrecorded = playback, options, labels, 0

    async def open(self, marking: Marking) -> Self:
        if isinstance(self._app, PerRunDriver):
            opened = await self._app.open(marking)
            assert isinstance(opened, GateDriver)
            self._opened = opened
        return self

    def close(self) -> None:
        if isinstance(self._opened, PerRunDriver):
            self._opened.close()

    def policy(self, workitem: Workitem) -> Policy | None:
        if workitem.role in (self._app.role, RULES):
            return self._opened.policy(workitem)
        if workitem.role == PLAN:
            review = self._playback.review()
            can_answer = review.transition in workitem.transitions if review else bool(self._options.stand_in)
            return _ANSWERING if can_answer else None
        opened, call = self._open_call(workitem)
        if not opened.is_released:
            opened.held_work.append(workitem.work_key)
            return None
        if workitem.role != TOOLS:
            return _ANSWERING if self._decision(workitem) or self._may_stand_in(workitem) else None
        if self._is_live(workitem):
            return self._opened.policy(workitem)
        can_answer = bool(opened.result_for(call)) or not self._is_valid(call) or self._may_stand_in(workitem)
        return _ANSWERING if can_answer else None

    async def run(self, workitem: Workitem) -> Completion:
        workitem.labels = self._labels
        in_rerun.set(True)  # Each attempt is a task, with its own context.
        if workitem.role == self._app.role:
            return await self._take_turn(workitem)
        if workitem.transitions == ("record_sub_agent",):
            return workitem.complete(calls=await in_thread(partial(self._calls_below, workitem)))
        if workitem.role == RULES:
            return await self._as_the_app(workitem)
        return await (self._result(workitem) if workitem.role == TOOLS else self._decide(workitem))

    async def play(self, runtime: Runtime, id: str, program: Program, start: Start) -> None:
        """Run the rerun as far as it can go."""
        # A caller that stays keeps it loaded while it is at rest. Otherwise it would be replayed for each release.
        staying = asyncio.create_task(runtime.run(id, program, start, stay=True, revive=False))
        try:
            while await runtime.run(id, program, start, revive=False) is Status.WAITING:
                if await in_thread(partial(self._post_next, runtime.store, id)):
                    continue
                if (released := self._playback.release()) is None:
                    break
                for key in released.held_work:
                    runtime.review(id, key)
        finally:
            staying.cancel()
            await asyncio.gather(staying, return_exceptions=True)

    def _post_next(self, store: Store, id: str) -> bool:
        """Post the signal or the interruption that an open call waits for. False if there is none."""
        waiting = [each for each in self._playback.open.values() if each.is_released]
        for each in waiting:
            if (signal := each.next_decision) and signal.transition == SIGNAL:
                each.decided += 1
                mailbox.signal(store, id, "signal", {"name": each.call.arguments["name"], **signal.free}, LOG)
                return True
        if self._playback.turn.cut_by == "interruption" and any(each.was_dropped for each in waiting):
            return _post(store, id, _INTERRUPT, {})
        return False

    # The model's turns, and the user's.

    async def _take_turn(self, workitem: Workitem) -> Completion:
        playback = self._playback
        if playback.record.is_workflow:
            completion = await self._as_the_app(workitem)
            calls = {int(each.id): each for each in completion.free["reply"].calls if each.name not in (VALUE, CANCEL)}
            playback.replied(calls, (int(each.call_id) for each in workitem.peek("dialog")[-1].results))
            return completion
        if workitem.transitions == ("keep_partial",):
            completion = workitem.complete(partial=playback.turn.partial or Message(role="assistant", parts=()))
        else:
            completion = await self._reply(workitem)
        if completion.transition != "compact":
            made = completion.free["reply"].calls if "reply" in completion.free else ()
            playback.replied(dict(enumerate(made)), playback.open)
        if completion.transition in ("think_answer", "keep_partial") and playback.has_next_turn:
            await self._send(workitem, SEND)  # First, or the answer would end an agent that is no conversation.
        return completion

    async def _reply(self, workitem: Workitem) -> Completion:
        recorded, cut_by = self._playback.next_reply, self._playback.turn.cut_by
        if recorded is None and cut_by:
            await self._send(workitem, STEER if cut_by == "steering" else _INTERRUPT)
            await asyncio.Event().wait()  # Either one cancels this step.
        if not (recorded and recorded.seq <= self._playback.at):
            if not self._options.has_model:
                raise Pause("rerun", "The log has no more replies.")
            return await self._ask_model(workitem)
        app = self._opened
        assert isinstance(app, AgentDriver)
        # With no model and no usage, nothing counts it as a request.
        reply = Message(role="assistant", **{name: getattr(recorded.message, name) for name in _SAID})
        if reply.failure:
            return Completion("think_answer", {"answer": reply}, LOG)
        context = await app.context(workitem) if app.model.takes_context else None
        step = ModelStep(app.model, workitem, await app.model.request_for(context), context, app.prices)
        return step.interpret(Outcome(reply, LOG), reply)

    async def _ask_model(self, workitem: Workitem) -> Completion:
        if (limit := self._options.max_cost) is None:
            return await self._as_the_app(workitem)
        if (left := limit - (await in_thread(lambda: cost_between(workitem.log, 0, workitem.seq))).known) <= 0:
            raise Pause("max_cost", "It has reached max_cost.")
        # As a sub-agent is limited by its parent, so that a reply is stopped when it passes the limit.
        limited = replace(self._opened, account=Account(), ancestors=[(Account(), Budget(max_cost=left))])
        return await self._as_the_app(workitem, limited)

    async def _send(self, workitem: Workitem, transition: str) -> None:
        binding = {}
        if transition != _INTERRUPT:
            turn = self._playback.begin_turn()
            binding["message"] = turn.message.model_copy(update={"origin": turn.sender and Origin(sender=turn.sender)})
        if not await in_thread(partial(_post, workitem.store, workitem.enactment, transition, binding)):
            raise Pause("rerun", "The user went on, but this agent takes no such message. Make it a conversation.")

    # Tools.

    async def _result(self, workitem: Workitem) -> Completion:
        (opened, call), app = self._open_call(workitem), self._opened
        if self._is_live(workitem):
            self._count_unrecorded()
            if call.name != MODEL_STEP:
                return await self._as_the_app(workitem)
            request = app.tools.tool_for(call)
            assert isinstance(request, StepTool)
            if reason := vendor_tools.refusal(request.model_settings, self._options.run_read_only):
                raise Pause("rerun", reason)
            return await self._ask_model(workitem)
        recorded = opened.result_for(call)
        try:
            tool = app.tools.prepare(call, await app.context(workitem)).tool
        except ToolError as error:
            if not (recorded and opened.recorded and opened.recorded.text == str(error)):
                return replace(workitem.complete(result=Output.error(str(error))), actor=VALIDATION)
        if recorded:
            return workitem.complete(result=_unbilled(recorded.free["result"]))
        try:
            given = await self._stand_in(call)
        except ToolError as error:
            return replace(workitem.complete(result=tool.failure(error)), actor=STAND_IN)
        # A workflow's own step keeps its result's type. Any other is text for a model.
        result = tool.stored(given) if type(tool) is StepTool else storable(given)
        return replace(workitem.complete(result=result), actor=STAND_IN)

    def _is_live(self, workitem: Workitem) -> bool:
        """Whether the call is really made: a hosted agent's model request, or a read-only tool that may run."""
        opened, call = self._open_call(workitem)
        if call.name == MODEL_STEP and self._playback.record.is_workflow:
            return self._options.has_model and not (opened.recorded and opened.recorded.settled_at <= self._playback.at)
        pending = workitem.peek("pending")
        if isinstance(pending, Approved | Risky) or (isinstance(pending, Cleared) and pending.checked.risky):
            return False  # Its approval may be the stand-in's.
        if not self._options.run_read_only or opened.result_for(call):
            return False
        tool = self._opened.tools.tool_for(call)
        return bool(tool and tool.read_only and not opened.was_dropped)

    def _is_valid(self, call: Call) -> bool:
        if call.problem or (tool := self._opened.tools.tool_for(call)) is None:
            return False
        try:
            tool.validate(call.arguments)
        except ToolError:
            return False
        return True

    def _calls_below(self, workitem: Workitem) -> list[PastCall]:
        """What the original's sub-agent did, for the rules to remember."""
        recorded, store = self._open_call(workitem)[0].recorded, self._playback.record.log.store
        children = [Log(store, each) for each in (recorded.children if recorded else ()) if store.summary(each)]
        return [
            PastCall(
                call=each.checked or CheckedCall(name=each.tagged.call.name, arguments=each.tagged.call.arguments),
                succeeded=each.outcome == "succeeded",
            )
            for child in children
            for each in past_calls(child)
        ]

    # People and timers.

    async def _decide(self, workitem: Workitem) -> Completion:
        if workitem.role == PLAN:
            review = self._playback.review() or Firing("approve_proposal", {}, STAND_IN, "")
            return Completion(review.transition, review.free, review.actor)
        (opened, call), decision = self._open_call(workitem), self._decision(workitem)
        opened.decided += 1
        if decision:
            return Completion(decision.transition, decision.free, decision.actor)
        if workitem.role == QUESTION:
            return replace(workitem.complete(answer=await self._stand_in(call)), actor=STAND_IN)
        self._count_unrecorded()
        # A rule may ask for several different people.
        return Completion("approve", {}, STAND_IN if opened.decided == 1 else f"{STAND_IN} {opened.decided}")

    def _decision(self, workitem: Workitem) -> Firing | None:
        opened, call = self._open_call(workitem)
        found = opened.next_decision
        return found if found and found.transition in workitem.transitions and found.about == key_of(call) else None

    # What all of those share.

    def _may_stand_in(self, workitem: Workitem) -> bool:
        opened, call = self._open_call(workitem)
        is_undecided = workitem.role in (APPROVAL, QUESTION) and not opened.next_decision
        is_tool = workitem.role == TOOLS and call.name != MODEL_STEP
        return bool(self._options.stand_in) and (is_tool or is_undecided) and not opened.was_dropped

    async def _stand_in(self, call: Call) -> Any:
        """Raises Pause if it gives nothing, and passes a ToolError on."""
        self._count_unrecorded()
        in_rerun.set(False)  # The user has chosen what it does.
        try:
            given = self._options.stand_in and await invoke(self._options.stand_in, call.model_copy(deep=True))
        except ToolError:
            raise
        except Exception as error:
            raise DriverError(f"The stand-in raised {locate(error)}") from error
        if given is None:
            raise Pause("rerun", f"Neither the log nor the stand-in has an answer to this call of {call.name}.")
        return given

    def _count_unrecorded(self) -> None:
        self._unrecorded += 1
        if self._unrecorded > MAX_UNRECORDED:
            raise Pause("rerun", f"It has had {MAX_UNRECORDED:,} answers that are not in the log.")

    async def _as_the_app(self, workitem: Workitem, app: GateDriver | None = None) -> Completion:
        if isinstance(outcome := await (app or self._opened).run(workitem), Child):
            raise Pause("rerun", "A read-only tool would have started a child, whose own tools may have effects.")
        return outcome

    def _open_call(self, workitem: Workitem) -> tuple[OpenCall, Call]:
        """With the call as it now stands."""
        pending = workitem.peek("pending")
        return self._playback.open[pending.index], pending.call


def _unbilled(result: Any) -> str | Output:
    if isinstance(result, str):
        return result
    return Output.model_validate(result).model_copy(update=dict.fromkeys(("spent", "billed", "nano_usd")))


def _post(store: Store, id: str, transition: str, binding: dict[str, Any]) -> bool:
    """Do what a user did. False if the net does not offer that."""
    offer = next((each for each in store.offers(id, standing=True) if transition in each.options), None)
    if offer:
        mailbox.complete(store, offer, transition, binding, LOG)
    return bool(offer)
