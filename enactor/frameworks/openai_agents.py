"""The OpenAI Agents SDK inside a workflow. Needs the extra `openai-agents`."""

import copy
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import agents
from agents import Agent, FunctionTool, Handoff, Model, ModelProvider, ModelResponse, RunConfig, Runner, RunResult
from agents.tool import (
    get_function_tool_origin,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from openai.types.responses import ResponseOutputItemDoneEvent
from pydantic import BaseModel, TypeAdapter
from pydantic_core import from_json, to_jsonable_python

from enactor.drivers.workflow.admission import admission
from enactor.drivers.workflow.instance import current
from enactor.engine.errors import BadInput
from enactor.frameworks.openai_sessions import DurableSession
from enactor.frameworks.steps import INLINE, Declarations, Outcome, Tools, data_of, in_workflow, model_job, perform
from enactor.nets.agent.messages import Output, Usage
from enactor.nets.model_steps import Reply, model_name

__all__ = ["DurableRunner"]

_RUN_BY_THE_VENDOR = (
    agents.CodeInterpreterTool,
    agents.FileSearchTool,
    agents.ImageGenerationTool,
    agents.ToolSearchTool,
    agents.WebSearchTool,
)
"""They are part of a model request, and do no harm if that is made again."""

_MEDIA = (agents.ToolOutputText, agents.ToolOutputImage, agents.ToolOutputFileContent)
_OPENAI_MODELS = (agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel)
_USAGE = TypeAdapter(agents.Usage)


class DurableRunner:
    """Stands in for `agents.Runner`. `tools` has options of `enactor.tool`, by the name of the tool."""

    def __init__(self, tools: Declarations | None = None) -> None:
        self._tools = Tools(tools)

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        """`Runner.run`, on copies of the agents whose model requests and tool calls are steps."""
        if current.get():
            if options.get("conversation_id") is not None:
                raise BadInput(
                    "A workflow cannot use conversation_id, since a request that is made again would add to it twice. "
                    "Use a session, or pass `result.to_input_list()` to the next run."
                )
            if options.get("session") is not None:
                options["session"] = DurableSession(options["session"])
        given = options.pop("run_config", None) or RunConfig()
        config = RunConfig(**given) if isinstance(given, dict) else given
        config = replace(config, model=_durable(config.model), model_provider=_Provider(config.model_provider))
        copies = _Copies(self._tools)
        agent = copies.agent(starting_agent)
        (self._tools.require_among if copies.has_all_tools else self._tools.require_unlike)(copies.names)
        return await Runner.run(agent, input, run_config=config, **options)


class _Copies:
    """Copies an agent and those that it hands off to."""

    def __init__(self, tools: Tools) -> None:
        self.names: list[str] = []
        self.has_all_tools = True
        """False if a handoff will say only later which agent it leads to."""
        self._tools = tools
        self._made: dict[int, tuple[Agent[Any], Agent[Any]]] = {}

    def agent(self, original: Agent[Any]) -> Agent[Any]:
        if id(original) not in self._made:
            if original.mcp_servers:
                raise BadInput(f"Agent {original.name!r} has MCP servers, whose calls cannot be made steps.")
            made = original.clone(tools=[self._tool(each) for each in original.tools])
            self._made[id(original)] = original, made  # Before its handoffs, which may lead back to it.
            made.model = _durable(original.model)
            made.handoffs = [self._handoff(each) for each in original.handoffs]
        return self._made[id(original)][1]

    def _handoff(self, handoff: Any) -> Any:
        if not isinstance(handoff, Handoff):
            return self.agent(handoff)

        async def invoke(context: Any, arguments: str) -> Agent[Any]:
            agent = self.agent(await handoff.on_invoke_handoff(context, arguments))
            self._tools.require_unlike(self.names)
            return agent

        self.has_all_tools, made = False, copy.copy(handoff)
        made.on_invoke_handoff = invoke
        return made

    def _tool(self, tool: Any) -> Any:
        if isinstance(tool, _RUN_BY_THE_VENDOR):
            return tool
        if not isinstance(tool, FunctionTool):
            raise BadInput(f"The calls of a {type(tool).__name__} cannot be made steps. Use a function tool.")
        if isinstance(tool.on_invoke_tool, _Invoker):  # It belongs to the `last_agent` of an earlier result.
            tool = tool.on_invoke_tool.tool
        origin, options = get_function_tool_origin(tool), self._tools.declared.get(tool.qualified_name)
        if origin and origin.type is agents.ToolOriginType.AGENT_AS_TOOL and (options is None or options.get(INLINE)):
            raise BadInput(
                f"Tool {tool.name!r} runs an agent whose own calls would be no steps. Write an inline tool that runs "
                f"it with a DurableRunner. Or, to have its whole run be one step, declare {tool.name!r} with {{}}."
            )
        self.names.append(tool.qualified_name)
        made = copy.copy(tool)
        made.on_invoke_tool = _Invoker(self._tools, tool)
        if current.get() and not (options or {}).get(INLINE):
            made.timeout_seconds = None  # The step has it, so that it leaves a doubt and does not time an approval.
        return made


class _Invoker:
    def __init__(self, tools: Tools, tool: FunctionTool) -> None:
        self._tools, self.tool = tools, tool

    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        tool = self.tool
        if not self._tools.is_step(tool.qualified_name):
            return await tool.on_invoke_tool(context, text)
        if (arguments := _object_in(text or "{}")) is None:
            return "This call did not run: its arguments are not a JSON object."

        async def run(approved: dict[str, Any]) -> Any:
            # The SDK would turn any exception into text, even a timeout that leaves the call in doubt.
            raising = set_function_tool_failure_error_function(copy.copy(tool), None)
            return await raising.on_invoke_tool(context, json.dumps(approved))

        outcome = await perform(
            self._tools.job(
                tool.qualified_name,
                arguments,
                run,
                self._outcome,
                schema=tool.params_json_schema,
                key=None,  # The SDK never tries a call again.
                timeout_seconds=tool.timeout_seconds,
            )
        )
        if (error := outcome.exception) is None:
            return outcome.text if outcome.data is None else outcome.data
        said = await maybe_invoke_function_tool_failure_error_function(function_tool=tool, context=context, error=error)
        if said is None:
            raise error
        return said

    def _outcome(self, returned: Any) -> Outcome:
        """The SDK shows the model `str` of all but media, and what has an output schema."""
        parts = returned if isinstance(returned, list | tuple) else [returned]
        if self.tool.output_json_schema or (parts and all(isinstance(each, _MEDIA) for each in parts)):
            data = to_jsonable_python(returned, exclude_none=not self.tool.output_json_schema)
            return Outcome(json.dumps(data, ensure_ascii=False), data)
        with suppress(TypeError, ValueError):
            if not isinstance(returned, str) and repr(json.loads(json.dumps(returned, allow_nan=False))) == repr(
                returned
            ):
                return Outcome(str(returned), returned)
        return Outcome(str(returned))


def _object_in(text: str) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(data := from_json(text, allow_inf_nan=False), dict):
            return data
    return None


def _durable(model: Any) -> Any:
    return _Model(model) if isinstance(model, Model) and not isinstance(model, _Model) else model


class _Provider(ModelProvider):
    def __init__(self, provider: ModelProvider) -> None:
        self._provider = provider

    def get_model(self, model_name: str | None) -> Any:
        return _durable(self._provider.get_model(model_name))


class _Model(Model):
    def __init__(self, model: Model) -> None:
        self._model = model

    def get_default_model_settings(self) -> Any:
        return self._model.get_default_model_settings()

    def get_retry_advice(self, request: Any) -> Any:
        return self._model.get_retry_advice(request)

    def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        if current.get():
            raise BadInput("A model's reply cannot be streamed inside a workflow. Use DurableRunner.run.")
        stream: AsyncIterator[Any] = self._model.stream_response(*args, **kwargs)
        return stream

    async def get_response(
        self, system_instructions: Any, input: Any, model_settings: Any, tools: Any, *args: Any, **kwargs: Any
    ) -> ModelResponse:
        async def run(_: object = None) -> ModelResponse:
            if admitted := admission.get():
                await admitted.admit(_name_of(self._model))
            return await self._model.get_response(system_instructions, input, model_settings, tools, *args, **kwargs)

        if not in_workflow():
            return await run()
        for tool in tools:  # One may have been added since the agent was copied.
            if not (
                isinstance(tool, _RUN_BY_THE_VENDOR) or isinstance(getattr(tool, "on_invoke_tool", None), _Invoker)
            ):
                raise BadInput(f"Tool {tool.name!r} would be no step. Give it to the agent before DurableRunner.run.")
        vendors = [type(tool).__name__ for tool in tools if isinstance(tool, _RUN_BY_THE_VENDOR)]
        settings = {"tools": vendors, "prompt": kwargs.get("prompt")}, model_settings
        data = data_of(await perform(model_job(None, run, lambda response: self._recorded(response, input), settings)))
        # As the client does, this takes what a server sent without validating it.
        output = [ResponseOutputItemDoneEvent.model_construct(item=each).item for each in data["output"]]
        return ModelResponse(**{**data, "output": output, "usage": _USAGE.validate_python(data["usage"])})

    def _recorded(self, response: ModelResponse, input: Any) -> Output:
        data = {each.name: getattr(response, each.name) for each in fields(response) if each.init}
        data["output"] = [_dumped(each) for each in response.output]
        data["usage"] = _USAGE.dump_python(usage := response.usage, mode="json")
        return Reply(
            kind="reply",
            data=data,
            prompt=_prompt(input),
            model=_name_of(self._model),
            usage=Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cached_tokens=usage.input_tokens_details.cached_tokens or 0,
                cache_write_tokens=getattr(usage.input_tokens_details, "cache_write_tokens", None) or 0,
                reasoning_tokens=usage.output_tokens_details.reasoning_tokens or 0,
            ),
        ).output("".join(_text(each) for each in data["output"] if each.get("type") == "message"))


def _name_of(model: Model) -> str | None:
    """The SDK's extensions, for LiteLLM and any-llm, name a model as `provider/name`."""
    name = getattr(model, "model", None)
    if type(model).__module__.startswith("agents.extensions.") and "/" in str(name):
        return model_name(*str(name).split("/", 1))
    return model_name("openai" if isinstance(model, _OPENAI_MODELS) else None, name)


def _dumped(item: Any) -> Any:
    is_model = isinstance(item, BaseModel)
    return item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False) if is_model else item


def _prompt(input: Any) -> str:
    if isinstance(input, str):
        return input
    return _text(input[-1]) if input and isinstance(input[-1], dict) and input[-1].get("role") == "user" else ""


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(each.get("text") or "" for each in content)
