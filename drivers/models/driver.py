"""The driver of the `model` role."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from enactor.drivers.models import compaction
from enactor.drivers.models.answers import MAX_BAD_ANSWERS, AnswerType
from enactor.drivers.models.budget import Budget
from enactor.drivers.models.model import Delta, ModelError, Request
from enactor.drivers.models.race import Outcome, Race, flaw_in
from enactor.drivers.tools.driver import Toolbox
from enactor.engine.clock import now_ms
from enactor.engine.driver import Completion, Policy, Workitem
from enactor.engine.errors import DriverError
from enactor.engine.log.work import Safety
from enactor.nets.calls import Ready, Window
from enactor.nets.messages import Message, Text

RETRIES = 3
MAX_OUTAGE_SECONDS = 3600
MAX_DRAFTS = 1000
SUMMARY_TRIES = 3
PROBE_SECONDS = 0.1

logger = logging.getLogger("enactor")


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
    ) -> None:
        """`request` is all that is sent apart from the dialog."""
        self._models, self._toolbox, self._request = models, toolbox, request
        self._budget, self._answer_type = budget, answer_type
        self._policy = Policy(
            Safety.READ_ONLY,
            reserves=False,
            retries=RETRIES if retries is None else retries,
            max_outage_seconds=max_outage_seconds if retries is None else 0,
            actor=models.name,
        )
        self._probes: list[asyncio.Future[int | None]] = []
        self._drafts: OrderedDict[str, tuple[int, list[str]]] = OrderedDict()
        """For each enactment, its latest reply's place in the dialog, and its text so far."""

    def policy(self, workitem: Workitem) -> Policy:
        return self._policy

    async def run(self, workitem: Workitem) -> Completion:
        if workitem.transitions == ("keep_partial",):
            place, draft = self._drafts.pop(workitem.enactment, (0, []))
            text = "".join(draft) if place == len(workitem["dialog"]) else ""
            parts = (Text(text=text),) if text.strip() else ()
            return workitem.complete(partial=Message(role="assistant", parts=parts, partial=True))
        dialog: Sequence[Message] = workitem["dialog"]
        window: Window = workitem["window"]
        self._budget.check(workitem["ready"], (now_ms() - _prompted_ms(workitem)) / 1000)
        request = replace(self._request, dialog=compaction.view(dialog, window))
        fresh = len(dialog) - window.made_at
        limit = await self._window_tokens()
        if limit and (size := compaction.estimate(request, fresh)) > compaction.COMPACT_AT * limit:
            as_estimated = limit * compaction.estimate(request, 0) / size  # Smaller, if the server counts more.
            if fresh and (compacted := await self._compact(workitem, as_estimated)):
                return compacted
            if size > compaction.HOPELESS * limit:
                raise ModelError(
                    "overflow",
                    f"The request is about {size:,.0f} tokens, and the context window of {self._models.name} is "
                    f"{limit:,}. Shorten the message, the system prompt or the tools, or use a larger window.",
                )
        try:
            outcome = await self._ask(workitem, request)
        except ModelError as error:
            # The window is smaller than this request, whatever was said of it.
            if error.fault == "overflow" and (
                compacted := await self._compact(workitem, compaction.estimate(request, 0))
            ):
                return compacted
            raise
        return self._interpret(workitem, outcome)

    async def _window_tokens(self) -> int | None:
        asks = [each.context_tokens() for each in self._models.models if hasattr(each, "context_tokens")]
        if len(self._models.models) == 1:
            return await asks[0] if asks else None
        # One server that is slow to say must not hold up its rivals. Its answer will do for the next turn.
        self._probes = [
            *(each for each in self._probes if not each.done()),
            *(tasks := [*map(asyncio.ensure_future, asks)]),
        ]
        done = (await asyncio.wait(tasks, timeout=PROBE_SECONDS))[0] if tasks else ()
        return min(filter(None, (each.result() for each in done)), default=None)

    async def _ask(self, workitem: Workitem, request: Request) -> Outcome:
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
        return await self._models.run(request, preview, self._flaw)

    def _flaw(self, reply: Message) -> str | None:
        is_invalid = self._answer_type and not reply.calls and self._answer_type.complaint(reply.text)
        return "its answer was not of the type wanted" if is_invalid else flaw_in(reply)

    def _interpret(self, workitem: Workitem, outcome: Outcome) -> Completion:
        reply = outcome.reply
        if calls := reply.calls:
            risky = tuple(index for index, call in enumerate(calls) if self._toolbox.is_risky(call))
            transition = "propose_call" if "propose_call" in workitem.transitions else "think_tool"
            return self._credited(workitem, outcome, transition, reply=reply, risky=risky)
        if not (complaint := self._answer_type and self._answer_type.complaint(reply.text)):
            if reply.partial:
                logger.warning("The answer of %s was cut short by its output limit.", outcome.winner)
            return Completion("think_answer", {"answer": reply}, outcome.winner, _notes(outcome))
        if (tries := workitem["ready"].bad_answers + 1) > MAX_BAD_ANSWERS:
            raise DriverError(
                f"{outcome.winner} gave no valid answer in {tries} tries. Resume to ask again. {complaint}"
            )
        return self._credited(workitem, outcome, "reject_answer", reply=reply, complaint=complaint)

    async def _compact(self, workitem: Workitem, window_tokens: float) -> Completion | None:
        dialog, window = workitem["dialog"], workitem["window"]
        if (start := compaction.next_start(dialog, window, window_tokens)) is None:
            return None
        for tries_left in reversed(range(SUMMARY_TRIES)):
            try:
                request = compaction.summary_request(dialog, window, start, window_tokens)
                outcome = await self._models.run(request, lambda delta: None)
                break
            except ModelError as error:
                if error.fault != "overflow" or not tries_left:
                    raise
                window_tokens /= 4
        if not outcome.reply.text.strip():
            raise ModelError("empty", f"{outcome.winner} gave no text when asked for a summary.", retryable=True)
        summary, chars = (
            compaction.cut_to_fit(outcome.reply, window_tokens),
            compaction.max_result_chars(dialog, window_tokens),
        )
        return self._credited(workitem, outcome, "compact", summary=summary, start=start, max_result_chars=chars)

    def _credited(self, workitem: Workitem, outcome: Outcome, transition: str, **free: Any) -> Completion:
        if self._budget.max_seconds is not None:
            free["prompted_ms"] = _prompted_ms(workitem)
        return Completion(transition, free, outcome.winner, _notes(outcome))


def _prompted_ms(workitem: Workitem) -> int:
    ready: Ready = workitem["ready"]
    return ready.prompted_ms or next(iter(workitem.choice.values())).tokens["ready"][0].at_ms


def _notes(outcome: Outcome) -> dict[str, Any] | None:
    return {"rivals": outcome.rivals} if outcome.rivals else None
