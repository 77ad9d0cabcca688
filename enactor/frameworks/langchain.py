"""LangChain's `create_agent` inside a workflow. Needs the extra `langchain`."""

import json
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import (
    BaseMessage,
    HumanMessage,
    ToolMessage,
    message_to_dict,
    messages_from_dict,
)
from langchain_core.tracers.context import register_configure_hook
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from enactor.drivers.workflow.admission import admission
from enactor.engine.errors import BadInput
from enactor.engine.kernel.doubt import outcome_is_unknown
from enactor.frameworks.steps import (
    Declarations,
    Job,
    Outcome,
    Tools,
    data_of,
    in_workflow,
    model_job,
    perform,
    perform_sync,
)
from enactor.nets.agent.messages import Output, Usage
from enactor.nets.model_steps import Reply, model_name

__all__ = ["DurableMiddleware"]

Handler = Callable[[Any], Any]

_admitter: ContextVar[BaseCallbackHandler | None] = ContextVar("admitter", default=None)
"""Set inside a model step. LangChain adds it to the callbacks of each model that is called there, fallbacks too."""
register_configure_hook(_admitter, inheritable=True)


class DurableMiddleware(AgentMiddleware[Any, Any]):
    """Middleware, to put last. `tools` has options of `enactor.tool`, by the name of the tool."""

    def __init__(self, tools: Declarations | None = None) -> None:
        super().__init__()
        self._tools = Tools(tools)
        self._offered: set[str] = set()
        """The tools that a model has been shown, which other middleware may have added."""

    def wrap_model_call(self, request: ModelRequest, handler: Handler) -> Any:
        def run(_: object) -> Any:
            _admitter.set(_Admitter())
            return handler(request)

        if not self._is_step(request):
            return handler(request)
        job = _model_job(request, run)
        return _response(data_of(perform_sync(job)), request)

    async def awrap_model_call(self, request: ModelRequest, handler: Handler) -> Any:
        async def run(_: object) -> Any:
            _admitter.set(_AsyncAdmitter())
            return await handler(request)

        if not self._is_step(request):
            return await handler(request)
        job = _model_job(request, run)
        return _response(data_of(await perform(job)), request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        def run(approved: dict[str, Any]) -> Any:
            once = _Once(request, approved)
            return once.checked(handler(once.request))

        if (job := self._job(request, run)) is None:
            return handler(request)
        return _result(perform_sync(job, str(request.tool_call["id"])), request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        async def run(approved: dict[str, Any]) -> Any:
            once = _Once(request, approved)
            return once.checked(await handler(once.request))

        if (job := self._job(request, run)) is None:
            return await handler(request)
        return _result(await perform(job), request)

    def _is_step(self, request: ModelRequest) -> bool:
        self._offered.update(each.name for each in request.tools if not isinstance(each, dict))
        self._tools.note(self._offered)
        if (is_step := in_workflow()) and getattr(request.runtime.execution_info, "thread_id", None) is not None:
            raise BadInput(
                "A workflow cannot use a checkpointer or a thread_id, since a replay would add its messages to that "
                "thread again. Leave both out, and pass the earlier messages in."
            )
        return is_step

    def _job(self, request: ToolCallRequest, run: Handler) -> Job | None:
        call, tool = request.tool_call, request.tool
        self._tools.require_among(sorted(self._offered | {each.name for each in request.runtime.tools}))
        if not self._tools.is_step(call["name"]):
            return None
        schema = convert_to_openai_tool(tool)["function"].get("parameters", {}) if tool else {}
        task = getattr(request.runtime.execution_info, "task_id", None)
        return self._tools.job(
            call["name"], call["args"], run, _outcome, schema=schema, key=task and (task, call["id"])
        )


class _Once(BaseCallbackHandler):
    """Keeps middleware that comes later in the list from running a tool again, or from hiding that it was cut off."""

    raise_error = run_inline = True

    def __init__(self, request: ToolCallRequest, arguments: dict[str, Any]) -> None:
        self._has_started = False
        self._error: BaseException | None = None
        if (tool := request.tool) is not None:
            own = tool.callbacks.handlers if isinstance(tool.callbacks, BaseCallbackManager) else tool.callbacks
            self._on_error = tool.handle_tool_error
            handling = {"handle_tool_error": self._handled} if self._on_error else {}
            tool = tool.model_copy(update={"callbacks": [*(own or ()), self], **handling})
        self.request = request.override(tool=tool, tool_call={**request.tool_call, "args": arguments})

    def on_tool_start(self, *args: Any, **kwargs: Any) -> None:
        if self._has_started:
            raise self._error or BadInput("This call has run already. Put DurableMiddleware last in the list.")
        self._has_started = True

    def on_tool_error(self, error: BaseException, **kwargs: Any) -> None:
        self._error = self._error or error

    def checked(self, result: Any) -> Any:
        if self._error and outcome_is_unknown(self._error):
            raise self._error
        return result

    def _handled(self, error: Exception) -> Any:
        self._error, handler = self._error or error, self._on_error
        return handler(error) if callable(handler) else handler if isinstance(handler, str) else str(error)


class _Admitter(BaseCallbackHandler):
    raise_error = run_inline = True

    def on_chat_model_start(self, *args: Any, metadata: dict[str, Any] | None = None, **kwargs: Any) -> None:
        if admitted := admission.get():
            admitted.admit_sync(_name_in(metadata or {}))


class _AsyncAdmitter(AsyncCallbackHandler):
    raise_error = run_inline = True

    async def on_chat_model_start(self, *args: Any, metadata: dict[str, Any] | None = None, **kwargs: Any) -> None:
        if admitted := admission.get():
            await admitted.admit(_name_in(metadata or {}))


def _name_in(metadata: dict[str, Any]) -> str | None:
    return model_name(metadata.get("ls_provider"), metadata.get("ls_model_name"))


def _model_job(request: ModelRequest, run: Handler) -> Job:
    vendors = {"tools": [each for each in request.tools if isinstance(each, dict)]}
    settings = vendors, request.model_settings, request.model
    return model_job(None, run, lambda response: _recorded(response, request), settings)


def _recorded(response: ModelResponse, request: ModelRequest) -> Output:
    reply, last = response.result[0], request.messages[-1] if request.messages else None
    usage, about = getattr(reply, "usage_metadata", None), reply.response_metadata
    data = {"messages": list(map(_dumped, response.result)), "structured": response.structured_response}
    return Reply(
        kind="reply",
        data=to_jsonable_python(data, by_alias=True),
        prompt=str(last.text) if isinstance(last, HumanMessage) else "",
        model=model_name(about.get("model_provider"), about.get("model_name") or about.get("model")),
        usage=usage and _usage(usage),
    ).output(str(reply.text))


def _usage(usage: Any) -> Usage:
    """A detail's name may begin with a service tier. Cache writes may be given only by how long they last."""
    details = {**(usage.get("input_token_details") or {}), **(usage.get("output_token_details") or {})}

    def total(ending: str) -> int:
        return sum(count or 0 for name, count in details.items() if name.endswith(ending))

    return Usage(
        input_tokens=usage["input_tokens"],
        output_tokens=usage["output_tokens"],
        cached_tokens=total("cache_read"),
        cache_write_tokens=total("cache_creation") or total("_input_tokens"),
        reasoning_tokens=total("reasoning"),
    )


def _response(data: Any, request: ModelRequest) -> ModelResponse:
    structured, schema = data["structured"], getattr(request.response_format, "schema", None)
    if structured is not None and schema is not None and not isinstance(schema, dict):
        structured = TypeAdapter(schema).validate_json(json.dumps(structured))
    return ModelResponse(messages_from_dict(data["messages"]), structured)


def _outcome(result: Any) -> Outcome:
    if isinstance(result, ToolMessage) and isinstance(result.content, str) and result.artifact is None:
        return Outcome(result.content, is_error=result.status == "error")
    said: list[ToolMessage] = []
    data = _encoded(result, said)
    return Outcome("\n".join(each.text for each in said), data, any(each.status == "error" for each in said))


def _result(outcome: Outcome, request: ToolCallRequest) -> Any:
    if outcome.exception:
        raise outcome.exception
    if outcome.data is not None:
        return _decoded(outcome.data)
    call, status = request.tool_call, "error" if outcome.is_error else "success"
    return ToolMessage(outcome.text, tool_call_id=call["id"], name=call["name"], status=status)


def _dumped(message: BaseMessage) -> Any:
    return to_jsonable_python(message_to_dict(message))


def _encoded(value: Any, said: list[ToolMessage]) -> Any:
    """Messages and commands as tagged JSON data. It adds each tool message to `said`."""
    if isinstance(value, BaseMessage):
        said += [value] if isinstance(value, ToolMessage) else []
        return {"message": _dumped(value)}
    if isinstance(value, Command):
        return {"command": {name: _encoded(getattr(value, name), said) for name in ("graph", "update", "goto")}}
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {"dict": {name: _encoded(each, said) for name, each in value.items()}}
    if isinstance(value, list | tuple):
        return {"tuple" if isinstance(value, tuple) else "list": [_encoded(each, said) for each in value]}
    if isinstance(value, str | int | float | None):
        return value
    raise TypeError(f"a command can hold messages and JSON data, but not a {type(value).__name__}")


def _decoded(data: Any) -> Any:
    match data:
        case {"message": message}:
            return messages_from_dict([message])[0]
        case {"command": parts}:
            return Command(**{name: _decoded(each) for name, each in parts.items()})
        case {"dict": items}:
            return {name: _decoded(each) for name, each in items.items()}
        case {"tuple": items}:
            return tuple(map(_decoded, items))
        case {"list": items}:
            return list(map(_decoded, items))
    return data
