"""Pydantic AI inside a workflow. Needs the extra `pydantic-ai`."""

import json
import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel
from pydantic_ai import FunctionToolset, ModelResponse, RunContext, ToolCallPart, ToolFailed, UserPromptPart
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    DurableOperation,
    DurableOperationBackend,
    JournalOperationNamer,
    ModelCompactMessagesId,
    ModelCountTokensId,
    ModelRequestId,
    ToolsetCallToolId,
    ToolsetGetInstructionsId,
    ToolsetGetToolsId,
    ToolsetValidateToolArgumentsId,
    durable_unit_scope,
)
from pydantic_ai.models import Model
from pydantic_core import to_jsonable_python

from enactor.drivers.workflow.admission import admission
from enactor.drivers.workflow.instance import Unwind, current
from enactor.engine.errors import InDoubt
from enactor.frameworks.pydantic_models import AdmittedModel, names_in
from enactor.frameworks.steps import (
    INLINE,
    Declarations,
    Job,
    Outcome,
    Tools,
    data_of,
    defaults_in,
    in_workflow,
    model_job,
    perform,
)
from enactor.nets.agent.messages import Output, Usage
from enactor.nets.model_steps import Reply, model_name

__all__ = ["EnactorDurability"]

_READ_ONLY = (
    ModelCountTokensId,
    ToolsetGetInstructionsId,
    ToolsetGetToolsId,
    ToolsetValidateToolArgumentsId,
)
"""Any other operation, such as a capability's or an event handler, may have an effect."""

_CUT_OFF = re.compile("timed out|connection closed", re.IGNORECASE)
"""Pydantic AI turns a tool's timeout, or an MCP server's silence, into a message that has the model try again."""

_called: ContextVar[ToolCallPart | None] = ContextVar("called", default=None)
"""The model's call. Options and rules use its name, while the tool's own toolset knows it without any prefix."""


class EnactorDurability(BaseDurabilityCapability[Any]):
    """A capability, to put last. `tools` has options of `enactor.tool`, by the name of the tool.

    The other arguments are those of every durability capability: `models`, `event_stream_handler` and `name`.
    """

    engine_spec = DurabilityEngineSpec(
        engine_name="Enactor",
        durable_unit_noun="step",
        durable_container_noun="workflow",
        codec=JSON_CODEC,
        toolset_lifecycles={"function": "enter-always", "mcp": "enter-outside-durable", "dynamic": "enter-never"},
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
        control_flow_error_types=(Unwind,),
    )

    def __init__(self, tools: Declarations | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._tools = Tools(tools)

    @property
    def in_durable_context(self) -> bool:
        return in_workflow()

    def get_durable_operation_backend(self) -> "_Backend":
        return _Backend(self._tools, self.name, JournalOperationNamer(self.name, default_model_id="default"))

    def get_wrapper_model(self, model: Model) -> Model | None:
        return AdmittedModel(model, admitted) if (admitted := admission.get()) else None

    async def before_run(self, ctx: RunContext[Any]) -> None:
        await super().before_run(ctx)
        if self._functions is not None:
            self._tools.require_among(self._functions)

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[Any]) -> Any:
        if self._functions is None:
            self._tools.require_unlike([each.name for each in tool_defs])
        return await super().prepare_tools(ctx, tool_defs)

    @property
    def _functions(self) -> list[str] | None:
        """The names of the agent's tools, unless it has a toolset that knows them only later."""
        toolsets = self.agent.toolsets if self.agent else ()
        if all(isinstance(each, FunctionToolset) for each in toolsets):
            return [name for each in toolsets for name in each.tools]
        return None

    async def wrap_tool_execute(self, ctx: RunContext[Any], *, call: Any, **rest: Any) -> Any:
        self._tools.is_step(call.tool_name)  # Outside a workflow, this raises for a call that must not simply run.
        token = _called.set(call)
        try:
            return await super().wrap_tool_execute(ctx, call=call, **rest)
        finally:
            _called.reset(token)


@dataclass
class _Backend(DurableOperationBackend[dict[str, Any]]):
    tools: Tools
    agent: str
    namer: JournalOperationNamer

    def bind(self, operation: DurableOperation[Any, Any, Any]) -> "_Operation":
        return _Operation(self, operation)

    def config_for_tool(self, operation: Any, *, tool: object, tool_name: str) -> Any:
        name = call.tool_name if (call := _called.get()) else tool_name
        return False if self.tools.declared.get(name, {}).get(INLINE) else {}

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()


@dataclass
class _Operation:
    backend: _Backend
    operation: DurableOperation[Any, Any, Any]

    async def __call__(self, params: Any, *, config: object = None) -> Any:
        async def run(_: object) -> Any:
            return await self._run(params)

        async def compact(_: object) -> Any:
            if admitted := admission.get():  # `get_wrapper_model` does not apply to a summary.
                await admitted.admit(names_in(params.request_context.model)[0])
            return await self._run(params)

        kind, codec = self.operation.operation_id, self.operation.result_codec
        if not current.get():
            return await self._run(params)
        if isinstance(kind, ToolsetCallToolId):
            return codec.load(await self._call_tool(params))
        if isinstance(kind, ModelRequestId):
            vendors = {"tools": [each.kind for each in params.model_request_parameters.native_tools]}
            settings = vendors, params.model_settings, params.run_context.model
            job = model_job(
                self.backend.agent, run, lambda result: self._reply(result, params.messages[-1].parts), settings
            )
        elif isinstance(kind, ModelCompactMessagesId):
            job = model_job(self.backend.agent, compact, lambda result: self._reply(result, ()))
        else:
            name, options = self.backend.namer.operation_name(kind), {"read_only": isinstance(kind, _READ_ONLY)}
            job = Job(name, {}, run, lambda result: Outcome("", codec.dump(result)).output(), options)
        return codec.load(data_of(await perform(job)))

    async def _run(self, params: Any) -> Any:
        with durable_unit_scope():
            return await self.operation.handler(params)

    async def _call_tool(self, params: Any) -> Any:
        """The result as JSON data. The step has the validated arguments, since a hook may have changed the model's."""
        context, tool = params.ctx, getattr(params, "tool", None)
        call = _called.get() or ToolCallPart(params.name, params.tool_args)
        definition = tool.tool_def if tool else getattr(params, "tool_def", None)
        declared = definition.parameters_json_schema if definition else {}
        listed = declared.get("properties", {})
        arguments = _as_json(params.tool_args, listed)
        for name in (arguments.keys() & listed.keys()) - {*call.args_as_dict(), *declared.get("required", ())}:
            if "default" not in listed[name]:  # A factory made it, and would make another in a replay.
                del arguments[name]
        schema = {"properties": {name: _without_type(each) for name, each in listed.items()}}

        async def run(approved: dict[str, Any]) -> Any:
            given = params
            if approved != defaults_in(schema) | arguments:  # A person has edited the call.
                given = replace(params, tool_args=tool.args_validator.validate_python(approved) if tool else approved)
            result = await self._run(given)
            if not self.backend.tools.is_retry_safe(call.tool_name) and _CUT_OFF.search(getattr(result, "message", "")):
                raise InDoubt(result.message)
            return result

        outcome = await perform(
            self.backend.tools.job(
                call.tool_name,
                arguments,
                run,
                self._outcome,
                schema=schema,
                key=(context.run_id, context.run_step, context.tool_call_id, context.tool_call_approved),
            )
        )
        if outcome.exception:
            raise outcome.exception
        if outcome.data is None and outcome.is_error:
            raise ToolFailed(outcome.text)
        return outcome.data or {"kind": "tool_return", "result": outcome.text}

    def _outcome(self, result: Any) -> Outcome:
        data: Any = self.operation.result_codec.dump(result)
        said = data.get("result", data.get("message", data["kind"]))
        has_more = any(each for name, each in data.items() if name not in ("kind", "result"))
        if isinstance(said, str) and data["kind"] == "tool_return" and not has_more:
            return Outcome(said)
        text = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
        return Outcome(text, data, is_error="result" not in data)

    def _reply(self, result: Any, answered: Sequence[object]) -> Output:
        """`answered` is the parts of the request's last message."""
        response: ModelResponse = getattr(result, "response", result)  # A stream's result has its events too.
        asked = [part.content for part in answered if isinstance(part, UserPromptPart)]
        texts = [each for content in asked for each in ([content] if isinstance(content, str) else content)]
        return Reply(
            kind="reply",
            data=self.operation.result_codec.dump(result),
            prompt="\n".join(each for each in texts if isinstance(each, str)),
            model=model_name(response.provider_name, response.model_name),
            usage=Usage(
                input_tokens=response.usage.input_tokens,
                output_tokens=response.usage.output_tokens,
                cached_tokens=response.usage.cache_read_tokens,
                cache_write_tokens=response.usage.cache_write_tokens,
                reasoning_tokens=response.usage.output_reasoning_tokens,
            ),
        ).output(response.text or "")


def _as_json(arguments: dict[str, Any], listed: dict[str, Any]) -> dict[str, Any]:
    """A tool whose one parameter is a model has that model's fields as its arguments."""
    data = {name: _plain(value) for name, value in arguments.items()}
    match list(data.items()):
        case [(name, dict(fields))] if name not in listed and fields.keys() <= listed.keys():
            return fields
    return data


def _plain(value: Any) -> Any:
    """JSON data that is the same in every process: sets are sorted, and what a default factory made is left out."""
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True, exclude_unset=True, round_trip=True)
    if isinstance(value, dict):
        return to_jsonable_python({name: _plain(each) for name, each in value.items()})
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=json.dumps)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return to_jsonable_python(value, bytes_mode="base64")


def _without_type(schema: Any) -> dict[str, Any]:
    """Pydantic has validated the argument already."""
    return {"default": schema["default"]} if isinstance(schema, dict) and "default" in schema else {}
