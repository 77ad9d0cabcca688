"""The driver of a workflow's roles. Each run gets one of its own, which holds that run's function while it is here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any, Self

from pydantic_core import from_json

from enactor.drivers.agent.budget import UNKNOWN_COST, Budget
from enactor.drivers.agent.gate_driver import GateDriver
from enactor.drivers.agent.prices import no_price, no_tokens, price_list
from enactor.drivers.rules.examiner import Examiner
from enactor.drivers.tools.driver import Toolbox
from enactor.drivers.tools.tool import Tool
from enactor.drivers.workflow.admission import Admission
from enactor.drivers.workflow.instance import Blocked, Diverged, Instance, NotAwaited, Outcome, Raised, Stopped
from enactor.drivers.workflow.rule_names import require_known_names
from enactor.engine.errors import ColourMismatch, DriverError, Pause, locate
from enactor.engine.kernel.driver import Child, Completion, PerRunDriver, Policy, Workitem
from enactor.engine.log.work import Safety
from enactor.engine.net import seq
from enactor.engine.net.colours import Colour
from enactor.engine.net.definition import Net
from enactor.engine.net.marking import Marking
from enactor.engine.runtime.threads import in_thread
from enactor.nets.agent.loop import TOOLS
from enactor.nets.agent.messages import Call, Message, Output, Spent
from enactor.nets.agent.rules.rule import Rule
from enactor.nets.model_steps import MODEL_STEP, UNNAMED_MODEL
from enactor.nets.workflow import FUNCTION, workflow_net

_FUNCTION_POLICY = Policy(Safety.READ_ONLY, reserves=False, actor=FUNCTION)
"""After a crash, the function is simply run again."""

_NO_LIMIT = 2**62


class StepToolbox(Toolbox):
    """The tools that a function has called. Each step has its own, since two may have one name."""

    def __init__(self, instance: Instance) -> None:
        super().__init__(())
        self._instance = instance
        self.tools = instance.tools  # type: ignore[assignment]

    def tool_for(self, call: Call) -> Tool | None:
        step = self._instance.steps.get(call.id)
        return step.tool if step else None


@dataclass(frozen=True, kw_only=True)
class WorkflowDriver(GateDriver, PerRunDriver):
    name: str
    function: Callable[[Mapping[str, Any]], Any]
    """Takes the run's arguments as JSON data."""
    returns: Callable[[], Colour]
    max_cost: Decimal | None = None
    preset: Mapping[str, Sequence[Any]] | None = None
    instance: Instance | None = None

    role = FUNCTION
    catches_failures = True

    @property
    def budget(self) -> Budget:
        return Budget(max_steps=_NO_LIMIT, max_cost=self.max_cost)

    def net(self, rules: tuple[Rule, ...]) -> Net:
        return workflow_net(self.name, rules)

    async def open(self, marking: Marking) -> Self:
        """Replay the function, so that the tools of its steps are known, and that it still asks for those steps."""
        dialog: Sequence[Message] = seq.uncopied(marking.one("dialog"))
        instance = self._instance_for(dialog)
        try:
            if len(dialog) > 1:
                await instance.advance_async(dialog)
        except BaseException:
            instance.close()
            raise
        return replace(self, instance=instance, tools=StepToolbox(instance))

    def replayed(self, dialog: Sequence[Message]) -> tuple[Outcome, int]:
        """What the function does with this dialog, and how many of its messages it got past. No step is taken."""
        instance = self._instance_for(dialog)
        try:
            return instance.advance(dialog).result(), instance.position
        finally:
            instance.close()

    def _instance_for(self, dialog: Sequence[Message]) -> Instance:
        return Instance(lambda: self.function(from_json(dialog[0].text)), self.preset)

    def close(self) -> None:
        if self.instance:
            self.instance.close()

    def policy(self, workitem: Workitem) -> Policy:
        if self.instance and self.instance.difference:  # Nothing is started: `run` pauses the run.
            return replace(_FUNCTION_POLICY, on_failure=super().policy(workitem).on_failure)
        return super().policy(workitem)

    async def run(self, workitem: Workitem) -> Completion | Child:
        assert self.instance, "a runner opens its drivers"
        if self.instance.difference:
            raise self._changed(self.instance.difference)
        if workitem.role == TOOLS and workitem.peek("pending").call.name == MODEL_STEP:
            return await self._ask_model(workitem)
        return await self._run_step(workitem)

    async def _ask_model(self, workitem: Workitem) -> Completion | Child:
        """Another framework's model request, which is limited, priced and counted against budgets as an agent's is."""
        account = await self._account(workitem) if self.account or self.max_cost else None
        left = [each.remaining(budget) for each, budget in self.ancestors]
        if account:
            left.append(self.budget.remaining(account.total, 0))
        admission = Admission(workitem.store, self.prices, left)
        if admission.has_cost_limit and self.prices.must_load_list(UNNAMED_MODEL):
            await in_thread(price_list)
        outcome = await admission.run(self._run_step(workitem))
        if isinstance(outcome, Child) or not (isinstance(output := outcome.free["result"], Output) and output.billed):
            return outcome
        model, usage = output.billed
        names = model, admission.model or model  # A reply may name a dated version of the model that was asked.
        price = partial(self.prices.first_cost, names, usage)
        cost = await in_thread(price) if any(map(self.prices.must_load_list, names)) else price()
        if cost is None and admission.has_cost_limit:
            workitem.discarded.append(outcome)
            is_priced = any(self.prices.output_rate(each) is not None for each in names)
            raise Pause(UNKNOWN_COST, no_tokens(model) if is_priced else no_price(model))
        spent = Spent(steps=1, tokens=usage.input_tokens + usage.output_tokens if usage else 0, nano_usd=cost or 0)
        if account:
            account.spend(spent)
        return workitem.complete(result=output.model_copy(update={"nano_usd": cost, "spent": spent}))

    async def _run_step(self, workitem: Workitem) -> Completion | Child:
        if workitem.role == FUNCTION or not self.rules.examiner.rules:
            return await super().run(workitem)
        rules = replace(self.rules, examiner=Examiner(self.rules.examiner.rules, self.tools))  # It has more tools now.
        return await GateDriver.run(replace(self, rules=rules), workitem)

    def own_policy(self, workitem: Workitem) -> Policy:
        return _FUNCTION_POLICY

    async def take_turn(self, workitem: Workitem) -> Completion:
        assert self.instance
        outcome = await self.instance.advance_async(seq.uncopied(workitem.peek("dialog")))
        if isinstance(outcome, Diverged):
            raise self._changed(outcome.difference)
        if isinstance(outcome, Stopped):
            raise Pause("rerun", outcome.reason)
        if isinstance(outcome, NotAwaited):
            raise Pause(
                "not_awaited",
                f"Workflow {self.name!r} never awaited {outcome.call}, so that did not run. Add `await`, and resume. "
                "To skip it on purpose, close the coroutine or cancel its task.",
            )
        if isinstance(outcome, Raised):
            raise DriverError(f"Workflow {self.name!r} raised {locate(outcome.error)}") from outcome.error
        if isinstance(outcome, Blocked):
            risky = await self._risky(workitem, outcome.reply.calls)
            return Completion("begin_steps", {"reply": outcome.reply} | ({"risky": risky} if risky else {}))
        try:
            returned = from_json(self.returns().accept(outcome.value, "result").json)
        except ColourMismatch as error:
            raise DriverError(
                f"The result of workflow {self.name!r} cannot be stored as {self.returns().name}: {error.problem}."
            ) from None
        return Completion("finish_workflow", {"reply": outcome.reply, "returned": returned})

    async def _risky(self, workitem: Workitem, calls: Sequence[Call]) -> tuple[int, ...]:
        tools = [tool for call in calls if (tool := self.tools.tool_for(call))]
        if rules := self.rules.examiner.rules:
            require_known_names(rules, tools)
        context = await self.context(workitem) if any(tool.has_predicate for tool in tools) else None
        return tuple(int(call.id) for call in calls if self.tools.is_risky(call, context))

    def _changed(self, difference: str) -> Pause:
        return Pause(
            "code_changed",
            f"Workflow {self.name!r} no longer does what this run did, so nothing more has run. {difference} "
            "Resume it with the code that began it, or put the change under `if patched(...)`.",
        )
