"""The work of the `model` role."""

import asyncio
import copy
import logging
import math
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from enactor.drivers.agent import compaction, omissions
from enactor.drivers.agent.answers import MAX_BAD_ANSWERS, AnswerType
from enactor.drivers.agent.budget import Budget, Left, Meter
from enactor.drivers.agent.omissions import Positions
from enactor.drivers.agent.race import Judge, Outcome, Preview, Race, flaw_in
from enactor.drivers.models import sizes
from enactor.drivers.models.model import Delta, ModelError, Request
from enactor.drivers.tools.driver import Toolbox
from enactor.drivers.tools.tool import ToolContext
from enactor.engine.clock import now_ms
from enactor.engine.errors import DriverError, Pause, describe, locate
from enactor.engine.kernel.driver import Completion, Policy, Workitem
from enactor.engine.log.work import Safety
from enactor.engine.runtime.threads import in_thread, invoke
from enactor.nets.agent.calls import Ready, Window
from enactor.nets.agent.messages import Message, Text, Usage

RETRIES = 3
MAX_OUTAGE_SECONDS = 3600
MAX_DRAFTS = 1000
SUMMARY_TRIES = 3
PROBE_SECONDS = 0.1

_CUT = "was cut short. Raise the model's max_output_tokens or, if that was full, the server's context window."

SystemFunction = Callable[[ToolContext], str | Awaitable[str | None] | None]

logger = logging.getLogger("enactor")


class _CutAnswer(ModelError):
    """Its reply can stay in the dialog, for the user to ask for the rest."""


class ModelDriver:
    """Asks the models what comes next. It reserves nothing, and after a crash they are simply asked again."""

    def __init__(
        self,
        models: Race,
        toolbox: Toolbox,
        request: Request,
        budget: Budget,
        *,
        retries: int | None,
        max_outage_seconds: float = MAX_OUTAGE_SECONDS,
        answer_type: AnswerType | None = None,
        conversation: bool = False,
        system: SystemFunction | None = None,
    ) -> None:
        """`request` is all that is sent apart from the dialog, and from what `system` gives for each step."""
        self.budget, self._system = budget, system
        self.takes_context = bool(system) or any(each.has_predicate for each in toolbox.tools.values())
        self._context: ToolContext | None = None
        self._models, self._toolbox, self._request = models, toolbox, request
        self._policy = Policy(
            Safety.READ_ONLY,
            reserves=False,
            retries=RETRIES if retries is None else retries,
            max_outage_seconds=max_outage_seconds if retries is None else 0,
            actor=models.name,
        )
        self._answer_type, self._conversation = answer_type, conversation
        truncating = [getattr(each, "truncates", False) for each in models.models]
        self._count = sizes.cautious if any(truncating) else sizes.typical
        self._slack = 1 if all(truncating) else compaction.HOPELESS
        self._probes: list[asyncio.Future[int | None]] = []
        self._drafts: OrderedDict[str, tuple[int, list[str]]] = OrderedDict()
        """For each enactment, its latest reply's place in the dialog, and its text so far."""

    def policy(self, workitem: Workitem) -> Policy:
        return self._policy

    async def within(self, context: ToolContext) -> "ModelDriver":
        """A copy for one step, whose system prompt and `risky` predicates see this context."""
        step = copy.copy(self)
        step._context = context
        if self._system:
            try:
                text = await invoke(self._system, context)
            except Exception as error:
                raise DriverError(f"The system function raised {locate(error)}") from error
            if not isinstance(text, str | None):
                raise DriverError(f"The system function must give text or None, not a {type(text).__name__}.")
            step._request = replace(
                self._request, system="\n\n".join(filter(None, [text, self._request.system])) or None
            )
        return step

    async def run(self, workitem: Workitem, left_above: Sequence[Left] = ()) -> Completion:
        """`left_above` is what the runs above a sub-agent may still spend."""
        if workitem.transitions == ("keep_partial",):
            return workitem.complete(partial=self._written(workitem))
        self._drafts.pop(workitem.enactment, None)
        try:
            return await self._metered_step(workitem, left_above)
        except Pause as pause:
            if not (self._conversation and await in_thread(lambda: _has_follow_up(workitem))):
                raise
            return await self._end_turn(workitem, ModelError("broken", f"This turn reached its {pause.limit}."))
        except ModelError as error:
            if error.retryable or error.blames == "other":
                raise
            return await self._end_turn(workitem, error)

    async def _metered_step(self, workitem: Workitem, left_above: Sequence[Left]) -> Completion:
        meter = Meter(Left.least([self._left(workitem), *left_above]))
        try:
            async with meter.running():
                return await self._step(workitem, meter)
        finally:
            if meter.has_stopped and meter.tokens:
                billed = {"model": self._models.name, "usage": Usage(output_tokens=meter.tokens)}
                _discard(workitem, self._written(workitem).model_copy(update=billed))

    def _left(self, workitem: Workitem) -> Left:
        """Raises Pause if a budget is spent."""
        return self.budget.left(workitem["ready"], (now_ms() - _prompted_ms(workitem)) / 1000)

    def _written(self, workitem: Workitem) -> Message:
        """The reply that was under way, as far as it had been shown."""
        place, draft = self._drafts.pop(workitem.enactment, (0, []))
        text = "".join(draft) if place == len(workitem["dialog"]) else ""
        parts = (Text(text=text),) if text.strip() else ()
        return Message(role="assistant", parts=parts, partial=True, omitted=omissions.on_record(workitem["dialog"], 0))

    async def _end_turn(self, workitem: Workitem, error: ModelError) -> Completion:
        """Give up this turn alone if another can follow. Otherwise stop the run, so that a resume asks again."""
        if not (self._conversation or await in_thread(lambda: _has_follow_up(workitem))):
            if isinstance(error, _CutAnswer):
                _discard(workitem, error.reply)
            raise Pause("max_output_tokens", str(error)) if error.blames == "length" else error
        logger.error("A turn of %r failed: %s", workitem.enactment, error, extra={"is_outcome": True})
        omitted = _omitted(workitem) + ((len(workitem["dialog"]) - 1,) if error.blames == "dialog" else ())
        reply = (isinstance(error, _CutAnswer) and error.reply) or Message(role="assistant", parts=())
        failed = reply.model_copy(update={"failure": describe(error), "omitted": reply.omitted or omitted})
        return Completion("think_answer", {"answer": failed}, reply.model)

    async def _step(self, workitem: Workitem, meter: Meter) -> Completion:
        """If the dialog is refused, the fault may be an earlier message's, so it is tried without those."""
        omitted = _omitted(workitem)
        try:
            return await self._step_without(omitted, workitem, meter)
        except ModelError as error:
            if error.retryable or error.blames != "dialog":
                raise
            for more in omissions.to_try(omissions.without(workitem["dialog"], omitted), workitem["window"].start):
                try:
                    completion = await self._step_without(omitted + more, workitem, meter)
                except ModelError as again:
                    if again.retryable or again.blames != "dialog":
                        raise
                else:
                    logger.warning("Enactment %r goes on without what was refused: %s", workitem.enactment, error)
                    return completion
            raise

    async def _step_without(self, omitted: Positions, workitem: Workitem, meter: Meter) -> Completion:
        window: Window = workitem["window"]
        dialog = omissions.without(workitem["dialog"], omitted)
        limit = await self._window_tokens()
        request = replace(self._request, dialog=compaction.view(dialog, window, _prompts(workitem, dialog)))
        fresh = len(dialog) - window.made_at
        if limit and (size := sizes.of_request(request, self._count, fresh)) > compaction.COMPACT_AT * limit:
            as_estimated = limit * sizes.of_request(request, self._count) / size  # Smaller, if the server counts more.
            most = limit * self._slack
            can_fit = self._fixed_tokens(workitem, dialog) <= most
            if fresh and can_fit and (compacted := await self._compact(workitem, dialog, as_estimated, meter)):
                return compacted
            if size > most:
                raise ModelError(
                    "overflow",
                    f"The request is about {size:,.0f} tokens, and the context window of {self._models.name} is "
                    f"{limit:,}. Shorten the message, the system prompt or the tools, or use a larger window.",
                )
        try:
            outcome = await self._ask(workitem, request, meter)
        except ModelError as error:
            if error.fault != "overflow":
                raise
            # The window is smaller than this request, whatever was said of it.
            limit = await self._window_tokens()
            smaller = min(sizes.of_request(request, self._count), limit or math.inf)
            can_fit = not limit or self._fixed_tokens(workitem, dialog) <= limit * self._slack
            if can_fit and (compacted := await self._compact(workitem, dialog, smaller, meter)):
                return compacted
            raise
        return self._interpret(workitem, replace(outcome, reply=outcome.reply.model_copy(update={"omitted": omitted})))

    def _fixed_tokens(self, workitem: Workitem, dialog: Sequence[Message]) -> float:
        """What no compaction can take out of a request."""
        prompts = compaction.latest_prompts(dialog, workitem["ready"].bad_answers)
        return sizes.of_request(replace(self._request, dialog=[dialog[each] for each in prompts]), self._count)

    async def _window_tokens(self) -> int | None:
        asks = [each.context_tokens() for each in self._models.models if hasattr(each, "context_tokens")]
        if len(self._models.models) == 1:
            return await asks[0] if asks else None
        # One server that is slow to say must not hold up its rivals. Its answer will do for the next turn.
        self._probes[:] = [
            *(each for each in self._probes if not each.done()),
            *(tasks := [*map(asyncio.ensure_future, asks)]),
        ]
        done = (await asyncio.wait(tasks, timeout=PROBE_SECONDS))[0] if tasks else ()
        return min(filter(None, (each.result() for each in done)), default=None)

    async def _ask(self, workitem: Workitem, request: Request, meter: Meter) -> Outcome:
        draft: list[str] = []
        self._drafts[workitem.enactment] = len(workitem["dialog"]), draft
        self._drafts.move_to_end(workitem.enactment)
        if len(self._drafts) > MAX_DRAFTS:
            self._drafts.popitem(last=False)

        def preview(delta: Delta) -> None:
            if delta.kind == "reset":
                draft.clear()
            elif delta.kind == "text":
                draft.append(delta.text)
            workitem.preview(delta.kind, delta.text)

        # The draft is left behind even on success: an interruption may yet overtake this reply.
        return await self._send(workitem, request, meter, preview, self._flaw)

    async def _send(
        self, workitem: Workitem, request: Request, meter: Meter, preview: Preview, flaw: Judge = flaw_in
    ) -> Outcome:
        def measured(delta: Delta) -> None:
            meter.show(delta.text)
            preview(delta)

        try:
            return await self._models.run(replace(request, report=meter.report), measured, flaw)
        except ModelError as error:
            _discard(workitem, error.reply)
            raise

    def _flaw(self, reply: Message) -> str | None:
        is_invalid = self._answer_type and not reply.calls and self._answer_type.complaint(reply.text)
        return "its answer was not of the type wanted" if is_invalid else flaw_in(reply)

    def _interpret(self, workitem: Workitem, outcome: Outcome) -> Completion:
        reply = outcome.reply
        if calls := reply.calls:
            risky = tuple(index for index, call in enumerate(calls) if self._toolbox.is_risky(call, self._context))
            transition = "propose_call" if "propose_call" in workitem.transitions else "think_tool"
            return self._credited(workitem, outcome, transition, reply=reply, risky=risky)
        if reply.partial:
            raise _CutAnswer("broken", f"The answer of {outcome.winner} {_CUT}", blames="length", reply=reply)
        if not (complaint := self._answer_type and self._answer_type.complaint(reply.text)):
            return Completion("think_answer", {"answer": reply}, outcome.winner, _notes(outcome))
        if (tries := workitem["ready"].bad_answers + 1) > MAX_BAD_ANSWERS:
            raise DriverError(
                f"{outcome.winner} gave no valid answer in {tries} tries. Resume to ask again. {complaint}"
            )
        return self._credited(workitem, outcome, "reject_answer", reply=reply, complaint=complaint)

    async def _compact(
        self, workitem: Workitem, dialog: Sequence[Message], window_tokens: float, meter: Meter
    ) -> Completion | None:
        window, count = workitem["window"], self._count
        room = max(window_tokens - self._fixed_tokens(workitem, dialog), window_tokens / 10)
        if (start := compaction.next_start(dialog, window, room, count)) is None:
            return None
        for tries_left in reversed(range(SUMMARY_TRIES)):
            try:
                request = compaction.summary_request(dialog, window, start, window_tokens, count)
                outcome = await self._send(workitem, request, meter, lambda delta: None)
                break
            except ModelError as error:
                if error.fault != "overflow" or not tries_left:
                    raise
                window_tokens, room = window_tokens / 4, room / 4
        if outcome.reply.partial:
            _discard(workitem, outcome.reply)
            raise ModelError("broken", f"The summary of the dialog by {outcome.winner} {_CUT}", blames="length")
        if not outcome.reply.text.strip():
            raise ModelError("empty", f"{outcome.winner} gave no text when asked for a summary.", retryable=True)
        summary = compaction.cut_to_fit(outcome.reply, room, count)
        chars = compaction.max_result_chars(dialog, room, count)
        return self._credited(workitem, outcome, "compact", summary=summary, start=start, max_result_chars=chars)

    def _credited(self, workitem: Workitem, outcome: Outcome, transition: str, **free: Any) -> Completion:
        if self.budget.max_seconds is not None:
            free["prompted_ms"] = _prompted_ms(workitem)
        return Completion(transition, free, outcome.winner, _notes(outcome))


def _omitted(workitem: Workitem) -> Positions:
    return omissions.on_record(workitem["dialog"], workitem["window"].start)


def _prompts(workitem: Workitem, dialog: Sequence[Message]) -> list[int]:
    """A dialog that was never compacted is not searched, so that a step's time does not grow with it."""
    return compaction.latest_prompts(dialog, workitem["ready"].bad_answers) if workitem["window"].start else []


def _discard(workitem: Workitem, reply: Message | None) -> None:
    if reply and (reply.parts or reply.usage):
        workitem.discarded.append(Completion("think_answer", {"answer": reply}, reply.model))


def _has_follow_up(workitem: Workitem) -> bool:
    is_queued = any(token.place == "follow_up_queue" for token in workitem.log.state().tokens.values())
    mail = workitem.store.mail(workitem.enactment).commands
    return is_queued or any(command.transition == "append_follow_up" for command in mail)


def _prompted_ms(workitem: Workitem) -> int:
    ready: Ready = workitem["ready"]
    return ready.prompted_ms or next(iter(workitem.choice.values())).tokens["ready"][0].at_ms


def _notes(outcome: Outcome) -> dict[str, Any] | None:
    return {"rivals": outcome.rivals} if outcome.rivals else None
