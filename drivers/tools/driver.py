"""The driver of the `tools` role."""

from collections.abc import Iterable
from typing import Any

from enactor.drivers.models.model import ToolSpec
from enactor.drivers.tools.tool import Invocation, Tool, ToolContext, ToolError
from enactor.engine.driver import Completion, Policy, Workitem
from enactor.engine.errors import BadInput
from enactor.engine.log.work import Safety
from enactor.nets.calls import Approved
from enactor.nets.messages import Call, Output


class Toolbox:
    """An agent's tools. It classifies calls for the model's driver, and runs them.

    A call is validated and classified again just before it runs, so neither an edit nor a change of code
    since it was tagged can take a risky call past the gate.
    """

    def __init__(self, tools: Iterable[Tool], *, deps: Any = None, allow_risky: bool = False) -> None:
        self.tools: dict[str, Tool] = {}
        for tool in tools:
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise BadInput(f"Two tools are named {tool.name!r}. Rename one with @tool(name=...).")
        self._deps, self._allow_risky = deps, allow_risky
        self._policies = {name: _policy(tool) for name, tool in self.tools.items()}

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.tools.values())

    def prepare(self, call: Call) -> Invocation:
        """Raises ToolError, with a message for the model, if the call cannot run."""
        if call.problem:
            raise ToolError(f"This call did not run: {call.problem}")
        if call.name not in self.tools:
            raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(self.tools) or 'none'}.")
        return self.tools[call.name].prepare(call.arguments)

    def is_risky(self, call: Call) -> bool:
        """A call that cannot run is not: nobody should be asked to approve it."""
        try:
            return call.name in self.tools and self.tools[call.name].may_be_risky and self.prepare(call).risky
        except ToolError:
            return False

    def policy(self, workitem: Workitem) -> Policy:
        return self._policies.get(workitem["pending"].call.name, _NO_TOOL)

    async def run(self, workitem: Workitem) -> Completion:
        pending = workitem["pending"]
        try:
            invocation = self.prepare(pending.call)
        except ToolError as error:
            return _as_error(workitem, str(error))
        if invocation.risky and not (isinstance(pending, Approved) or self._allow_risky):
            return _as_error(workitem, "This call is risky and has no approval, so it did not run.")
        context = ToolContext(workitem.enactment, workitem.key, workitem.cancelled, self._deps)
        return workitem.complete(result=await invocation.run(context))


def _as_error(workitem: Workitem, reason: str) -> Completion:
    return workitem.complete(result=Output.error(reason))


def _policy(tool: Tool) -> Policy:
    safety = Safety.of(read_only=tool.read_only, idempotent=tool.idempotent)
    return Policy(safety, timeout_seconds=tool.timeout_seconds, on_failure=_as_error, actor=f"tool:{tool.name}")


_NO_TOOL = Policy(Safety.READ_ONLY, on_failure=_as_error)
