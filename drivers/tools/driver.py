"""The driver of the `tools` role."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

from enactor.drivers.models.model import ToolSpec
from enactor.drivers.tools.stringified import decoded, may_be_stringified
from enactor.drivers.tools.tool import Invocation, Tool, ToolContext, ToolError
from enactor.engine.errors import BadInput, DriverError, InDoubt, Pause
from enactor.engine.kernel.driver import MAX_BACKOFF_SECONDS, Child, Completion, Policy, Workitem
from enactor.engine.log.work import Safety
from enactor.nets.agent.calls import Approved, Safe
from enactor.nets.agent.messages import Call, Message, Output

IN_DOUBT_RETRIES = 2


class Toolbox:
    """An agent's tools. It classifies calls for the model's step, and runs them.

    A call is validated and classified again just before it runs, so neither an edit nor a change of code
    since the first classification can take a risky call past the gate.
    """

    def __init__(self, tools: Iterable[Tool], *, ungated: bool = False) -> None:
        """`ungated` says that risky calls need no token of approval: they were reviewed, or that was waived."""
        self.tools: dict[str, Tool] = {}
        for tool in tools:
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise BadInput(f"Two tools are named {tool.name!r}. Rename one with @tool(name=...).")
        self._ungated = ungated
        self._queues: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._policies: dict[str, tuple[Tool, Policy]] = {}

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.tools.values())

    def tool_for(self, call: Call) -> Tool | None:
        return self.tools.get(call.name)

    def prepare(self, call: Call, context: ToolContext | None = None) -> Invocation:
        """Raises ToolError, with a message for the model, if the call cannot run."""
        if call.problem:
            raise ToolError(f"This call did not run: {call.problem}")
        if (tool := self.tool_for(call)) is None:
            raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(self.tools) or 'none'}.")
        return tool.prepare(call.arguments, context)

    def understood(self, reply: Message, specs: Iterable[ToolSpec]) -> Message:
        """The reply, with the values that its calls sent as JSON text decoded.

        This is done before the reply is recorded, so that the call which is shown and approved is the one that runs.
        """
        if not any(may_be_stringified(call.arguments) for call in reply.calls):
            return reply
        schemas = {spec.name: spec.parameters for spec in specs}
        parts = [
            part.model_copy(update={"arguments": decoded(part.arguments, schemas[part.name])})
            if isinstance(part, Call) and part.name in schemas and not self._is_valid(part)
            else part
            for part in reply.parts
        ]
        return reply.model_copy(update={"parts": tuple(parts)})

    def _is_valid(self, call: Call) -> bool:
        """A validator of the tool's own may take text where the schema shows a list."""
        try:
            self.tools[call.name].validate(call.arguments)
        except (KeyError, ToolError):
            return False
        return True

    def is_risky(self, call: Call, context: ToolContext | None) -> bool:
        """A call that cannot run is not: nobody should be asked to approve it."""
        try:
            return bool((tool := self.tool_for(call)) and tool.may_be_risky and self.prepare(call, context).risky)
        except ToolError:
            return False

    def policy(self, workitem: Workitem) -> Policy:
        if (tool := self.tool_for(workitem.peek("pending").call)) is None:
            return _NO_TOOL
        if (known := self._policies.get(tool.name)) is None or known[0] is not tool:
            known = self._policies[tool.name] = tool, _policy(tool)
        return known[1]

    async def run(self, workitem: Workitem, context: ToolContext) -> Completion | Child:
        """If the tool returns a Child, that is passed on unchanged."""
        pending = workitem["pending"]
        if not isinstance(pending, Safe) and not self.tool_for(pending.call):  # It existed at classification.
            raise Pause(
                "tool_unavailable", f"This agent has no tool {pending.call.name!r}. Resume with the one that has."
            )
        try:
            invocation = self.prepare(pending.call, context)
        except ToolError as error:
            return _as_error(workitem, str(error))
        if invocation.risky and not (isinstance(pending, Approved) or self._ungated):
            return _as_error(workitem, "This call is risky and has no approval, so it did not run.")
        queue = invocation.tool.queue
        async with self._queued(workitem.enactment, queue) if queue else nullcontext():
            result = await _run_retrying_in_doubt(invocation, context, workitem.failures < invocation.tool.retries)
        return result if isinstance(result, Child) else workitem.complete(result=result)

    @asynccontextmanager
    async def _queued(self, enactment: str, queue: str) -> AsyncIterator[None]:
        lock = self._queues.setdefault((enactment, queue), asyncio.Lock())
        try:
            await lock.acquire()
        except asyncio.CancelledError:
            raise DriverError("It had not begun.") from None
        try:
            yield
        finally:
            lock.release()


async def _run_retrying_in_doubt(invocation: Invocation, context: ToolContext, may_retry: bool) -> str | Output | Child:
    """A retry-safe tool that cannot tell whether it had its effect is simply called again."""
    for _ in range(IN_DOUBT_RETRIES if invocation.tool.retry_safe else 0):
        try:
            return await invocation.run(context, may_retry=may_retry)
        except InDoubt:
            if context.cancelled.is_set():
                raise
    return await invocation.run(context, may_retry=may_retry)


def _as_error(workitem: Workitem, reason: str) -> Completion:
    return workitem.complete(result=Output.error(reason))


def _policy(tool: Tool) -> Policy:
    safety = Safety.of(read_only=tool.read_only, idempotent=tool.idempotent)
    return Policy(
        safety,
        timeout_seconds=tool.timeout_seconds,
        retries=tool.retries,
        backoff_seconds=tool.backoff_seconds,
        max_backoff_seconds=max(MAX_BACKOFF_SECONDS, tool.backoff_seconds),
        on_failure=_as_error,
        actor=f"tool:{tool.name}",
        is_same=partial(_is_same_call, tool),
        digests=partial(_digests, tool),
    )


def _is_same_call(tool: Tool, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Compares the validated arguments, and ignores the calls' ids."""
    one, other = ours["pending"]["call"], theirs.get("pending", {}).get("call", {})
    try:
        return one["name"] == other.get("name") and (
            one["arguments"] == other["arguments"]
            or tool.validate(one["arguments"]) == tool.validate(other["arguments"])
        )
    except ToolError:
        return False


def _digests(tool: Tool, workitem: Workitem) -> tuple[list[str], list[str]]:
    """One for each text or number among the arguments, and those that the same call is sure to share.

    They are of the arguments as the model wrote them, so they hold whatever code a fork is later given.
    """
    arguments = workitem.peek("pending").call.arguments
    simple = {name: value for name, value in arguments.items() if isinstance(value, str | int | float)}
    digests = {name: _digest(tool.name, name, value) for name, value in simple.items()}
    return list(digests.values()), [digests[name] for name in tool.plain_arguments if name in digests]


def _digest(tool: str, name: str, value: str | float) -> str:
    """The same for all the spellings of a number, such as 17, 17.0 and "17"."""
    with suppress(ValueError, OverflowError):
        value = float(value.replace("_", "") if isinstance(value, str) else value) + 0.0  # The sum is never -0.0.
    # Not a CRC: this outlasts an erasure, and a CRC can be solved for the text.
    return sha256(f"{tool} {name} {value}".encode(errors="replace")).hexdigest()[:8]


_NO_TOOL = Policy(Safety.READ_ONLY, on_failure=_as_error)
