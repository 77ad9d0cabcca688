"""The driver of the `model` role."""

from enactor.drivers.models.model import Model, Request
from enactor.drivers.tools.driver import Toolbox
from enactor.engine.driver import Completion, Policy, Workitem
from enactor.engine.errors import Pause
from enactor.engine.log.work import Safety


class ModelDriver:
    """Asks a model what comes next. It reserves nothing, and after a crash the model is simply asked again."""

    def __init__(self, model: Model, toolbox: Toolbox, *, system: str | None, max_steps: int, retries: int) -> None:
        self._model, self._toolbox, self._system, self._max_steps = model, toolbox, system, max_steps
        self._specs = toolbox.specs
        self._policy = Policy(Safety.READ_ONLY, reserves=False, retries=retries, actor=model.name)

    def policy(self, workitem: Workitem) -> Policy:
        return self._policy

    async def run(self, workitem: Workitem) -> Completion:
        if (steps := workitem["ready"].steps) >= self._max_steps:
            raise Pause("max_steps", f"The model has taken {steps} steps on this prompt. Resume with a higher limit.")
        request = Request(workitem["dialog"], self._system, self._specs)
        reply = await self._model.reply(request, lambda delta: workitem.preview(delta.kind, delta.text))
        if not (calls := reply.calls):
            return workitem.complete("think_answer", answer=reply)
        risky = tuple(index for index, call in enumerate(calls) if self._toolbox.is_risky(call))
        return workitem.complete("think_tool", reply=reply, risky=risky)
