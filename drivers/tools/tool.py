"""Tools: what a model may call, and one checked call of one.

A call has two steps, with an approval between them if it is risky. `Tool.prepare` validates and
classifies it without any effect, and `Invocation.run` does the work.
"""

import asyncio
import functools
import inspect
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, cast, overload

from pydantic import ValidationError

from enactor.drivers.executors import ExecutorCaller, Executors
from enactor.drivers.lazy import PRODUCED, call_fully
from enactor.drivers.models.model import ToolSpec
from enactor.drivers.tools.context import ToolContext as ToolContext
from enactor.drivers.tools.context import ToolError as ToolError
from enactor.drivers.tools.context import in_rerun, interceptor, refuse_if_ungated
from enactor.drivers.tools.json_schema import SchemaSignature
from enactor.drivers.tools.langchain import LangChainFunction, is_langchain_tool
from enactor.drivers.tools.results import MAX_CHARACTERS, clip, reading_for, storable, well_formed
from enactor.drivers.tools.signature import InvalidArguments, Signature, underlying
from enactor.engine.errors import BadInput, DriverError, InDoubt, Pause, describe
from enactor.engine.kernel.doubt import outcome_is_unknown
from enactor.engine.kernel.driver import Child
from enactor.engine.redaction import hide_credentials
from enactor.nets.agent.messages import Output

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

Arguments = Mapping[str, Any]

MAX_FAULTS_LISTED = 20

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
"""The names that every vendor accepts."""

known_names: set[str] = set()
"""Of all the tools that this process has defined. A workflow's rules are checked against them."""


class Tool(ABC):
    """Something a model may call. A subclass says what the arguments are and does the work."""

    acts_on: str | None = None
    """What its arguments are relative to, such as a folder. That cannot change while a call waits."""
    queue: str | None = None
    """A run's calls of tools with the same queue run one after another, in call order."""
    rarely_risky = False
    """Most of its calls are safe, so an agent with no gate may have it. The risky ones are then refused."""
    sub_tools: "Sequence[Tool] | None" = None
    """If it is known to start a sub-agent, that agent's tools."""
    sub_agent: Any = None
    """And that agent's driver, by which its parent's check covers it."""
    may_return_child = False
    child_result: Any = None
    """The type of its child's result, if that is known."""
    starts_workflow = False
    """It starts a workflow, whose tools are not known until that calls them."""

    def __init__(
        self,
        name: str,
        *,
        risky: bool | Callable[[Arguments, ToolContext | None], object] = False,
        read_only: bool = False,
        idempotent: bool = False,
        trusted: bool = False,
        timeout_seconds: float | None = 60,
        retries: int = 0,
        backoff_seconds: float = 0.5,
        preview: Callable[[Arguments], str | None] | None = None,
    ) -> None:
        if not _NAME.fullmatch(name):
            raise BadInput(
                f"Model vendors reject the tool name {name!r}. Give it a name= of at most 64 ASCII letters, "
                "digits, underscores and hyphens that starts with a letter or an underscore."
            )
        if not (isinstance(risky, bool) or callable(risky)):
            raise BadInput(f"Tool {name!r} has risky={risky!r}. Give True, False or a predicate.")
        if not (timeout_seconds is None or (isinstance(timeout_seconds, int | float) and timeout_seconds > 0)):
            raise BadInput(
                f"Tool {name!r} has timeout_seconds={timeout_seconds!r}. Give a positive number, or None for no limit."
            )
        if not (
            type(retries) is int and retries >= 0 and isinstance(backoff_seconds, int | float) and backoff_seconds >= 0
        ):
            raise BadInput(f"Tool {name!r}: retries is a whole number and backoff_seconds a number, zero or more.")
        self.name, self.retries, self.backoff_seconds = name, retries, backoff_seconds
        known_names.add(name)
        self.read_only = read_only
        self.idempotent = idempotent
        self.trusted = trusted
        self.timeout_seconds = timeout_seconds
        self._risky, self._preview = risky, preview

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Take this as a step of the workflow that calls it."""
        if (as_step := interceptor.get()) is None:
            raise BadInput(f"{self.name} is no Python function, so only a model or a @workflow can call it.")
        return as_step(self, args, kwargs)

    @property
    @abstractmethod
    def spec(self) -> ToolSpec: ...

    @abstractmethod
    def validate(self, arguments: Arguments) -> Arguments:
        """Turn a model's JSON into the values that `call` takes, or raise ToolError."""

    @abstractmethod
    async def call(self, arguments: Arguments, context: ToolContext) -> object:
        """Do the work. It may return or raise anything."""

    @property
    def plain_arguments(self) -> Sequence[str]:
        """The required arguments that `validate` leaves as they are, but for reading a number."""
        return ()

    @property
    def may_be_risky(self) -> bool:
        return self._risky is not False

    @property
    def needs_gate(self) -> bool:
        return self.may_be_risky and not self.rarely_risky

    @property
    def has_predicate(self) -> bool:
        return callable(self._risky)

    @property
    def retry_safe(self) -> bool:
        """Whether a call that was cut off may run again without anyone being asked."""
        return self.read_only or self.idempotent

    def prepare(self, arguments: Arguments, context: ToolContext | None = None) -> "Invocation":
        """Validate and classify a call. Raises ToolError if it is malformed or forbidden."""
        values = self.validate(arguments)
        return Invocation(self, values, self._is_risky(values, context))

    def stored(self, returned: object) -> str | Output:
        """The result to record."""
        return storable(returned)

    def failure(self, error: BaseException) -> Output:
        """The result to record for an exception."""
        return Output.error(_explain(error))

    def _is_risky(self, arguments: Arguments, context: ToolContext | None) -> bool:
        if isinstance(self._risky, bool):
            return self._risky
        try:
            return bool(self._risky(arguments, context))
        except ToolError as error:
            raise ToolError(_explain(error)) from error
        except (Exception, SystemExit):
            return True  # A broken predicate must not open the gate.


@dataclass(frozen=True, slots=True)
class Invocation:
    """A valid call that has not run yet."""

    tool: Tool
    arguments: Arguments
    risky: bool

    def preview(self) -> str | None:
        """What a person should see before approving. It may read files, and never raises.

        It is not cut short, since the part left out would be approved unseen.
        """
        if self.tool._preview is None:
            return None
        try:
            text = self.tool._preview(self.arguments)
            return None if text is None else well_formed(str(text))
        except (Exception, SystemExit) as error:
            return f"No preview: {_explain(error)}"

    async def run(self, context: ToolContext, *, may_retry: bool = False) -> str | Output | Child:
        """The result, ready to store. A failure is a result too: only an interruption, pause or doubt is raised."""
        try:
            returned = await self.tool.call(self.arguments, context)
            return returned if isinstance(returned, Child) else self.tool.stored(returned)
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit, Pause, InDoubt):
            raise
        except BaseException as error:
            is_known = isinstance(error, ToolError | DriverError)
            if context.cancelled.is_set():  # It stopped because it was cancelled. The runtime decides what follows.
                raise (DriverError if is_known else InDoubt)(_explain(error)) from error
            if not (is_known or self.tool.retry_safe) and outcome_is_unknown(error):
                raise InDoubt(f"It raised {_explain(error)}") from error
            if may_retry and not isinstance(error, ToolError):
                raise DriverError(_explain(error), retryable=True) from error
            return self.tool.failure(error)


class FunctionTool(Tool, Generic[P, R]):
    """A Python function as a tool. Outside a workflow, a call of it is neither validated nor gated."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        schema: Mapping[str, Any] | None = None,
        risky: bool | Callable[..., object] = False,
        preview: Callable[..., str | None] | None = None,
        executor: Executors | None = None,
        **options: Any,
    ) -> None:
        name = _name_of(function) if name is None else name
        if isinstance(function, FunctionTool):
            function = function._function
        self._function: Callable[P, R] = function
        self._description = description
        self._signature = (
            Signature(name, function, hidden=ToolContext)
            if schema is None
            else SchemaSignature(name, function, schema, hidden=ToolContext)
        )
        super().__init__(
            name,
            risky=self._signature.adapt("risky", risky) if callable(risky) else risky,
            preview=None if preview is None else self._signature.adapt("preview", preview),
            **options,
        )
        self._options: dict[str, Any] = dict(
            options, name=name, description=description, schema=schema, risky=risky, preview=preview
        )
        self._executor = None if executor is None else ExecutorCaller(executor)
        returns = getattr(underlying(function), "__annotations__", {}).get("return", "Child")
        self.may_return_child = bool(re.search(r"\bChild\b|^[^\[]*\b(Any|object)\b", str(returns)))
        self.reading = reading_for(read_only=self.read_only)
        self.is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if as_step := interceptor.get():
            return cast(R, as_step(self, args, kwargs))
        if in_rerun.get() and not self.read_only:
            raise Pause("rerun", f"Your own code called {self.name}, which may have an effect, and so did not run.")
        if self.needs_gate:
            refuse_if_ungated(self.name)
        return self._function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "FunctionTool[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> "FunctionTool[Q, R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """A method declared with @tool becomes a tool of the instance that it is read from."""
        if instance is None or not self._signature.is_method:
            return self
        bound = FunctionTool(MethodType(self._function, instance), **self._options)
        bound._executor = self._executor
        return bound

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickled by name, as a function is, if its module has it under that name."""
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return functools.partial(FunctionTool, **self._options), (self._function,)

    @functools.cached_property
    def spec(self) -> ToolSpec:
        description = self._signature.description if self._description is None else self._description
        return ToolSpec(self.name, description, self._signature.schema())

    @property
    def plain_arguments(self) -> Sequence[str]:
        return self._signature.plain_arguments

    @property
    def takes_context(self) -> bool:
        return bool(self._signature.hidden)

    def validate(self, arguments: Arguments) -> Arguments:
        try:
            return self._signature.validate(arguments)
        except BadInput:
            raise  # The declaration is at fault, which the model cannot fix.
        except Exception as error:
            raise ToolError(clip(f"Invalid arguments for {self.name}:\n{_faults(error)}")) from error

    async def call(self, arguments: Arguments, context: ToolContext) -> object:
        arguments = {**arguments, **dict.fromkeys(self._signature.hidden, context)}
        if self._executor:
            once = not self.retry_safe
            return await self._executor.call(self._function, arguments, self.reading, context.cancelled, once=once)
        return await call_fully(self._function, arguments, self.reading, context.cancelled)


class _LangChainTool(Protocol):
    @property
    def tool_call_schema(self) -> Any: ...


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    schema: Mapping[str, Any] | None = None,
    risky: bool | Callable[..., object] = False,
    read_only: bool = False,
    idempotent: bool = False,
    trusted: bool = False,
    timeout_seconds: float | None = 60,
    retries: int = 0,
    backoff_seconds: float = 0.5,
    preview: Callable[..., str | None] | None = None,
    executor: Executors | None = None,
) -> FunctionTool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    schema: Mapping[str, Any] | None = None,
    risky: bool | Callable[..., object] = False,
    read_only: bool = False,
    idempotent: bool = False,
    trusted: bool = False,
    timeout_seconds: float | None = 60,
    retries: int = 0,
    backoff_seconds: float = 0.5,
    preview: Callable[..., str | None] | None = None,
    executor: Executors | None = None,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
@overload
def tool(function: _LangChainTool, /, **options: Any) -> FunctionTool[..., Any]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Offer a function, sync or async, to a model. Its signature and docstring describe it. A LangChain tool will do.

    What `functools.partial` has bound is hidden from the model. Given a tool, or a partial of one, this keeps the
    options that are not given again.

    Args:
        name: What the model calls it. The function's name by default.
        description: Replaces the docstring's description.
        schema: A JSON Schema of the arguments, in place of the signature's. The function gets them by name, as JSON.
        risky: Whether a call needs approval: a flag, or a predicate that takes any of the validated
            arguments by name, and `context`. The predicate raises ToolError to forbid the call; if it raises
            anything else, the call is risky.
        read_only: It changes nothing, so it may run again after a crash or in a fork.
        idempotent: Running it again with the same `ToolContext.key` has no further effect.
        trusted: Nobody who could mislead the agent can write what it returns. See `enactor.rules.allow`.
        timeout_seconds: How long a call may take. None for no limit.
        retries: How many more times to call it if it raises, unless that is a ToolError or leaves it in doubt.
        backoff_seconds: The first wait between those calls. It doubles each time.
        preview: Takes any of the arguments by name and gives the text shown to the approver.
        executor: Where it runs, such as a process pool or a Dask cluster: a `concurrent.futures.Executor`, or a
            function that makes one. However the executor retries, a call that is not retry-safe begins only once.

    Raises:
        BadInput: No model could call this function as it is declared.
    """
    if function is None:
        return functools.partial(tool, **options)
    if is_langchain_tool(function):
        adapted = LangChainFunction(function)
        return FunctionTool(adapted, **{"description": adapted.description, "schema": adapted.schema} | options)
    original = underlying(function)
    if not isinstance(original, FunctionTool):
        return FunctionTool(function, **options)
    made = FunctionTool(function, **original._options | options)
    made.acts_on, made.queue, made.rarely_risky = original.acts_on, original.queue, original.rarely_risky
    made.sub_tools, made.sub_agent = original.sub_tools, original.sub_agent
    made.child_result, made.starts_workflow = original.child_result, original.starts_workflow
    made._executor = made._executor if "executor" in options else original._executor
    return made


def _name_of(function: Callable[..., Any]) -> str:
    """A callable object goes by the name of its class."""
    inner = underlying(function)
    return getattr(function, "__name__", getattr(inner, "__name__", type(inner).__name__))


def _faults(error: Exception) -> str:
    if isinstance(error, InvalidArguments):
        return f"- {error}"
    if not isinstance(error, ValidationError):  # A user's validator broke, or the text is not Unicode.
        return f"- {_explain(error)}"
    lines = []
    for fault in error.errors(include_url=False)[:MAX_FAULTS_LISTED]:
        name = ".".join(map(str, fault["loc"])) or "arguments"
        match fault["type"]:
            case "missing":
                lines.append(f"- {name}: required, but missing")
            case "extra_forbidden":
                lines.append(f"- {name}: no such argument")
            case _:
                lines.append(f"- {name}: {hide_credentials(fault['msg'])} (got {fault['input']!r:.80})")
    if error.error_count() > len(lines):
        lines.append(f"- and {error.error_count() - len(lines)} more")
    return "\n".join(lines)


def _explain(error: BaseException) -> str:
    try:
        text = clip(describe(error, 2 * MAX_CHARACTERS)) if isinstance(error, ToolError) else describe(error)
        produced = [note for note in getattr(error, "__notes__", ()) if note.startswith(PRODUCED)]
        return clip("\n".join([text or type(error).__name__, *map(hide_credentials, produced[-1:])]))
    except Exception:  # Its __str__ is broken.
        return type(error).__name__
