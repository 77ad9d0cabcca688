"""One step of the `model` role: ask the models what comes next, and choose the transition that their reply fires."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from enactor.drivers.agent import compaction, omissions
from enactor.drivers.agent.agent_model import AgentModel
from enactor.drivers.agent.answers import MAX_BAD_ANSWERS
from enactor.drivers.agent.budget import UNKNOWN_COST, Meter, Remaining
from enactor.drivers.agent.prices import Prices, no_price, no_tokens, price_list
from enactor.drivers.agent.race import FlawCheck, Outcome, flaw_in
from enactor.drivers.agent.request_limits import wait_for_room
from enactor.drivers.agent.usage import discarded_cost
from enactor.drivers.models import sizes
from enactor.drivers.models.model import Delta, ModelError, Preview, Request
from enactor.drivers.models.scripted import Scripted
from enactor.drivers.tools.tool import ToolContext
from enactor.engine.clock import now_ms
from enactor.engine.errors import DriverError, Pause, describe
from enactor.engine.kernel.driver import Completion, Workitem
from enactor.engine.log.events import position
from enactor.engine.net import seq
from enactor.engine.runtime.threads import in_thread, start_thread
from enactor.nets.agent.calls import Ready, Window
from enactor.nets.agent.messages import Message, Spent, Usage

SUMMARY_TRIES = 3

_CUT = "was cut short. Raise the model's max_output_tokens or, if that was full, the server's context window."
_HARMLESS = Message.user("Say OK.")

logger = logging.getLogger("enactor")


class _CutAnswer(ModelError):
    """The answer hit the output limit. It can stay in the dialog, so that the user can ask for the rest."""


class ModelStep:
    """Run it once. `request` lacks only the dialog, and `context` is for the tools' `risky` predicates."""

    _meter: Meter

    def __init__(
        self, model: AgentModel, workitem: Workitem, request: Request, context: ToolContext | None, prices: Prices
    ) -> None:
        self._prices, self._has_cost_limit, self.discarded_nano_usd = prices, False, 0
        self._model, self._workitem, self._request, self._context = model, workitem, request, context
        self._ready: Ready = workitem.peek("ready")
        self._window: Window = workitem.peek("window")
        dialog: seq.Seq[Message] = workitem.peek("dialog")
        self._omitted = omissions.on_record(seq.uncopied(dialog), self._window.start)
        # A script or a custom model is given copies of the messages, since it could change a call's arguments.
        is_remote = all(each.url for each in model.race.models)
        self._dialog = seq.uncopied(dialog) if is_remote else dialog
        (self._ready_token,) = next(iter(workitem.choice.values())).tokens["ready"]
        self._prompted_ms = self._ready.prompted_ms or self._ready_token.at_ms
        truncating = [each.truncates for each in model.race.models]
        self._count = sizes.cautious if any(truncating) else sizes.typical
        self._max_overshoot = 1 if all(truncating) else compaction.MAX_OVERSHOOT

    async def run(self, inherited: Sequence[Remaining] = ()) -> Completion:
        """`inherited` is what the ancestors of a sub-agent may still spend."""
        self._model.drafts.drop(self._workitem)
        if seq.unread(self._dialog) > self._window.start:
            await self._read_window()
        if any(self._prices.must_load_list(each.name) for each in self._model.race.models):
            await in_thread(price_list)
        try:
            return await self._within_budget(inherited)
        except Pause as pause:
            if pause.limit == UNKNOWN_COST or not (self._model.conversation and await in_thread(self._has_follow_up)):
                raise
            return await self._end_turn(ModelError("broken", f"This turn reached its {pause.limit}."))
        except ModelError as error:
            if error.retryable or error.blames == "other":
                raise
            return await self._end_turn(error)

    async def _read_window(self) -> None:
        """After a resume, read what the models will be sent, so that the event loop does not wait for the store.

        A script is sent nothing, and reads only the messages that it looks at.
        """
        if not all(isinstance(each, Scripted) for each in self._model.race.models):
            await start_thread(lambda: self._dialog[self._window.start])

    async def _within_budget(self, inherited: Sequence[Remaining]) -> Completion:
        """Raises Pause if a budget is spent, before the reply or during it."""
        budget, used, rate = self._model.budget, self._ready, 0.0
        self._has_cost_limit = bool(budget.max_cost) or any(each.nano_usd for each in inherited)
        if self._has_cost_limit:
            rate, since = self._highest_rate(), position(self._ready_token.id)[0]
            self.discarded_nano_usd = await in_thread(lambda: discarded_cost(self._workitem.log, since))
            used = used.plus(Spent(nano_usd=self.discarded_nano_usd))
            inherited = [each.less(self.discarded_nano_usd) for each in inherited]
        own = budget.remaining(used, (now_ms() - self._prompted_ms) / 1000)
        self._meter = meter = Meter([own, *inherited], rate)
        try:
            return await meter.run(self._omitting_refused())
        finally:
            if meter.has_stopped and meter.tokens:
                self._discard_stopped(meter.tokens)

    def _highest_rate(self) -> float:
        """What a token of the dearest model's reply costs. Raises Pause if a model has no price."""
        rates = self._model.race.output_rates(self._prices)
        for model, rate in rates:
            if rate is None:
                raise Pause(UNKNOWN_COST, no_price(model))
        return max(rate or 0 for _, rate in rates)

    def _discard_stopped(self, tokens: int) -> None:
        """Record what was written before the meter stopped it. Only an estimate of its output is known."""
        race = self._model.race
        rates = [rate for _, rate in race.output_rates(self._prices) if rate is not None]
        cost = round(tokens * max(rates)) if len(rates) == len(race.models) else None
        billed = {"model": race.name, "usage": Usage(output_tokens=tokens), "nano_usd": cost}
        self._discard(self._model.drafts.take(self._workitem).model_copy(update=billed))

    async def _omitting_refused(self) -> Completion:
        """If the dialog is refused, an earlier message may be the cause, so try again without each candidate."""
        try:
            return await self._reply_or_compact(self._omitted)
        except ModelError as error:
            if error.retryable or error.blames != "dialog":
                raise
            for more in omissions.to_try(omissions.without(self._dialog, self._omitted), self._window.start):
                try:
                    completion = await self._reply_or_compact(self._omitted + more)
                except ModelError as again:
                    if again.retryable or again.blames != "dialog":
                        raise
                else:
                    logger.warning("Enactment %r goes on without what was refused: %s", self._workitem.enactment, error)
                    return completion
            if error.fault == "rejected":
                await self._rule_out_settings(error)
            raise

    async def _rule_out_settings(self, rejection: ModelError) -> None:
        """Raise unless the model takes a harmless dialog with the same settings.

        A server's wording need not show what it objects to, and a turn that fails loses its message for good.
        """
        if all(isinstance(each, Scripted) for each in self._model.race.models):
            return  # A script says what it blames.
        if not await self._can_take_another_turn():
            return
        request = self._metered(self._request, [_HARMLESS])
        try:
            self._discard((await self._ask(request, lambda delta: None)).reply)
        except ModelError as error:
            if error.fault == "rejected":
                raise ModelError("rejected", str(rejection), blames="other") from None
            if error.retryable or error.blames == "other":
                raise

    async def _reply_or_compact(self, omitted: omissions.Positions) -> Completion:
        """Ask for a reply or, if the dialog does not fit the context window, for a summary of it."""
        window, dialog = self._window, omissions.without(self._dialog, omitted)
        limit = await self._model.window_tokens()
        shown = compaction.view(dialog, window, self._ready.bad_answers)
        request = self._metered(self._request, shown)
        fresh = len(dialog) - window.made_at
        if limit and (size := sizes.of_request(request, self._count, fresh)) > compaction.COMPACT_AT * limit:
            as_estimated = limit * sizes.of_request(request, self._count) / size  # Smaller, if the server counts more.
            if fresh and (compacted := await self._compact(dialog, limit, as_estimated)):
                return compacted
            if size > limit * self._max_overshoot:
                raise ModelError(
                    "overflow",
                    f"The request is about {size:,.0f} tokens, and the context window of {self._model.race.name} is "
                    f"{limit:,}. Shorten the message, the system prompt or the tools, or use a larger window.",
                )
        try:
            outcome = await self._ask_for_reply(request)
        except ModelError as error:
            if error.fault != "overflow":
                raise
            # The window is smaller than this request, whatever size was reported.
            limit = await self._model.window_tokens()
            smaller = min(sizes.of_request(request, self._count), limit or math.inf)
            if compacted := await self._compact(dialog, limit, smaller):
                return compacted
            raise
        reply = outcome.reply
        return self.interpret(
            outcome, reply if reply.omitted == omitted else reply.model_copy(update={"omitted": omitted})
        )

    async def _ask_for_reply(self, request: Request) -> Outcome:
        # The draft is kept even on success: an interruption may still be committed ahead of this reply.
        draft = self._model.drafts.start(self._workitem)

        def preview(delta: Delta) -> None:
            if delta.kind == "reset":
                draft.clear()
            elif delta.kind == "text":
                draft.append(delta.text)
            self._workitem.preview(delta.kind, delta.text)

        def flaw(reply: Message) -> str | None:
            return "its answer was not of the type wanted" if self._complaint(reply) else flaw_in(reply)

        return await self._ask(request, preview, flaw)

    def _metered(self, request: Request, dialog: Sequence[Message]) -> Request:
        """The request with this dialog, subject to the budget and to each model's limit."""
        system, tools, schema = request.system, request.tools, request.output_schema
        return Request(dialog, system, tools, schema, report=self._meter.report, admit=self._admit)

    async def _ask(self, request: Request, preview: Preview, flaw: FlawCheck = flaw_in) -> Outcome:
        try:
            outcome = await self._model.race.run(request, preview, flaw, self._prices, self._discard)
        except ModelError as error:
            self._discard(error.reply)
            raise
        if self._has_cost_limit and outcome.reply.nano_usd is None:
            self._discard(outcome.reply)
            raise Pause(UNKNOWN_COST, no_tokens(outcome.winner))
        if not self.discarded_nano_usd:
            return outcome
        return replace(outcome, reply=outcome.reply.model_copy(update={"discarded_nano_usd": self.discarded_nano_usd}))

    async def _admit(self, model: str) -> None:
        if (store := self._workitem.store).may_limit(model):
            with self._meter.waiting():
                await wait_for_room(store, model)

    def _complaint(self, reply: Message) -> str | None:
        """What to tell the model, if this is a final answer of the wrong type."""
        answer_type = self._model.answer_type
        return answer_type.complaint(reply.text) if answer_type and not reply.calls else None

    def interpret(self, outcome: Outcome, reply: Message) -> Completion:
        """The transition that a reply fires."""
        reply = self._model.toolbox.understood(reply, self._request.tools)
        if calls := reply.calls:
            risky = tuple(
                index for index, call in enumerate(calls) if self._model.toolbox.is_risky(call, self._context)
            )
            transition = "propose_call" if "propose_call" in self._workitem.transitions else "think_tool"
            return self._continue(outcome, transition, reply=reply, risky=risky)
        if reply.partial:
            raise _CutAnswer("broken", f"The answer of {outcome.winner} {_CUT}", blames="length", reply=reply)
        if not (complaint := self._complaint(reply)):
            return Completion("think_answer", {"answer": reply}, outcome.winner, outcome.notes)
        if (tries := self._ready.bad_answers + 1) > MAX_BAD_ANSWERS:
            self._discard(reply)
            raise DriverError(
                f"{outcome.winner} gave no valid answer in {tries} tries. Resume to ask again. {complaint}"
            )
        return self._continue(outcome, "reject_answer", reply=reply, complaint=complaint)

    async def _compact(self, dialog: Sequence[Message], limit: int | None, window_tokens: float) -> Completion | None:
        """Summarise the older messages, to fit `window_tokens`. None if no summary could help to meet `limit`."""
        window, count = self._window, self._count
        latest_prompt = partial(compaction.latest_prompt, dialog, window, self._ready.bad_answers)
        prompt = Message(role="user", parts=latest_prompt(before=len(dialog)))
        fixed_tokens = sizes.of_request(replace(self._request, dialog=[prompt]), count)  # No summary replaces these.
        if limit and fixed_tokens > limit * self._max_overshoot:
            return None
        room = max(window_tokens - fixed_tokens, window_tokens / 10)
        if (start := compaction.next_start(dialog, window, room, count)) is None:
            return None
        for tries_left in reversed(range(SUMMARY_TRIES)):
            try:
                request = compaction.summary_request(dialog, window, start, window_tokens, count)
                outcome = await self._ask(self._metered(request, request.dialog), lambda delta: None)
                break
            except ModelError as error:
                if error.fault != "overflow" or not tries_left:
                    raise
                window_tokens, room = window_tokens / 4, room / 4
        if outcome.reply.partial:
            self._discard(outcome.reply)
            raise ModelError("broken", f"The summary of the dialog by {outcome.winner} {_CUT}", blames="length")
        if not outcome.reply.text.strip():
            self._discard(outcome.reply)
            raise ModelError("empty", f"{outcome.winner} gave no text when asked for a summary.", retryable=True)
        summary = compaction.cut_to_fit(outcome.reply, room, count)
        summary = summary.model_copy(update={"quoted": latest_prompt(before=start)})
        chars = compaction.max_result_chars(dialog, room, count)
        return self._continue(outcome, "compact", summary=summary, start=start, max_result_chars=chars)

    def _continue(self, outcome: Outcome, transition: str, **free: Any) -> Completion:
        """Fire a transition after which the turn goes on, passing on its start time if `max_seconds` needs it."""
        if self._model.budget.max_seconds is not None:
            free["prompted_ms"] = self._prompted_ms
        return Completion(transition, free, outcome.winner, outcome.notes)

    async def _can_take_another_turn(self) -> bool:
        return self._model.conversation or await in_thread(self._has_follow_up)

    async def _end_turn(self, error: ModelError) -> Completion:
        """Fail only this turn if another can follow. Otherwise stop the run, so that a resume asks again."""
        cut_answer = error.reply if isinstance(error, _CutAnswer) else None
        if not await self._can_take_another_turn():
            self._discard(cut_answer)
            raise Pause("max_output_tokens", str(error)) if error.blames == "length" else error
        logger.error("A turn of %r failed: %s", self._workitem.enactment, error, extra={"is_outcome": True})
        omitted = self._omitted + ((len(self._dialog) - 1,) if error.blames == "dialog" else ())
        reply = cut_answer or Message(role="assistant", parts=())
        failed = reply.model_copy(update={"failure": describe(error), "omitted": reply.omitted or omitted})
        return Completion("think_answer", {"answer": failed}, reply.model)

    def _discard(self, reply: Message | None) -> None:
        """Record a reply that was billed but will not be in the dialog."""
        if reply and (reply.parts or reply.usage):
            self.discarded_nano_usd += reply.nano_usd or 0
            self._workitem.discarded.append(Completion("think_answer", {"answer": reply}, reply.model))

    def _has_follow_up(self) -> bool:
        workitem = self._workitem
        is_queued = any(token.place == "follow_up_queue" for token in workitem.log.state().tokens.values())
        mail = workitem.store.mail(workitem.enactment).commands
        return is_queued or any(command.transition == "append_follow_up" for command in mail)
