"""Another framework's model requests and tool calls as a workflow's steps.

The framework's own loop is part of the workflow's function, and is replayed with it. An adapter hands over each request
or call as a function. If the log has no result for it, that is run as a tool is, outside the workflow's thread.
"""

import asyncio
import contextvars
import inspect
import json
import re
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import JsonValue
from pydantic_core import from_json, to_json

from enactor.drivers.tools.context import ToolContext, ToolError, in_rerun, interceptor, ungated_step
from enactor.drivers.tools.tool import Arguments, FunctionTool, known_names
from enactor.drivers.workflow import exceptions
from enactor.drivers.workflow.admission import admission
from enactor.drivers.workflow.guards import refuse_if_handed_off
from enactor.drivers.workflow.instance import Instance, current, require_instance
from enactor.drivers.workflow.steps import StepTool
from enactor.engine.errors import BadInput, InDoubt, describe
from enactor.engine.runtime.threads import in_thread
from enactor.nets.agent.messages import Output, Result, Text
from enactor.nets.model_steps import ASK_AGAIN, MODEL_STEP, NEXT_STEP

Declarations = Mapping[str, Mapping[str, Any]]
"""By a tool's name, its options."""

OPTIONS = ("risky", "read_only", "idempotent", "trusted", "timeout_seconds", "retries", "backoff_seconds", "preview")
INLINE = "inline"
"""One more option: the tool is no step, but part of the workflow's function. It is for one that runs another agent."""

_EXAMPLE = '{"refund": {"risky": True}}'

TURN_SECONDS = 30
"""How long a replayed thread waits for the one that the log has next. Then the difference is reported."""

_context: contextvars.ContextVar[ToolContext | None] = contextvars.ContextVar("tool_context", default=None)


def tool_context() -> ToolContext:
    """Inside another framework's tool: its idempotency key, the workflow's deps, and who approved it."""
    if (context := _context.get()) is None:
        raise BadInput("tool_context() is for another framework's tool, while that runs as a step of a @workflow.")
    return context


@dataclass(frozen=True)
class Outcome:
    """How a tool's call ended."""

    text: str
    """What people and rules read. If there is no `data`, it is also what the model is told."""
    data: Any = None
    """The result in the framework's own form, as JSON data, where text would not do."""
    is_error: bool = False
    exception: Exception | None = None
    """What the tool raised. A call that was denied or refused is an error with no exception."""

    def output(self) -> Output:
        opaque = None if self.data is None else to_json({"data": self.data}).decode()
        return Output(content=(Text(text=self.text, opaque=opaque),), is_error=self.is_error)

    @classmethod
    def of(cls, result: Result) -> "Outcome":
        """The text includes the note that says how a person edited the call."""
        last = result.content[-1] if result.content else None
        if not (isinstance(last, Text) and last.opaque):
            return cls(result.text, is_error=result.is_error)
        if "data" in (stored := from_json(last.opaque)):
            return cls(result.text, stored["data"], result.is_error)
        return cls(result.text, is_error=True, exception=exceptions.rebuilt(last.opaque))


@dataclass(frozen=True)
class Job:
    """One thing for a framework to do."""

    name: str
    arguments: dict[str, Any]
    run: Callable[[dict[str, Any]], Any]
    """Sync or async. It is given the arguments as they were approved."""
    record: Callable[[Any], Output]
    """Turns what `run` gave into the step's result."""
    options: Mapping[str, Any] = field(default_factory=dict)
    schema: Mapping[str, Any] = field(default_factory=dict)
    key: Hashable = None
    """Of a tool's call: the same when the framework tries that call again, and for no other call."""
    model_settings: object = None
    """Of a model request: its settings and its model, in which a rerun looks for tools that the vendor runs."""


class Tools:
    """What the user has declared about a framework's tools."""

    def __init__(self, declared: Declarations | None) -> None:
        if not isinstance(declared, Mapping | None):
            raise BadInput(f"Give options by the name of the tool, as in {_EXAMPLE}, not {declared!r:.80}.")
        self.declared = dict(declared or {})
        for name, options in self.declared.items():
            if not (isinstance(name, str) and isinstance(options, Mapping)):
                raise BadInput(
                    f"Give a tool's name and its options, as in {_EXAMPLE}, not {name!r:.40}: {options!r:.40}."
                )
            for option in options.keys() - {*OPTIONS, INLINE}:
                raise BadInput(
                    f"Tool {name!r} has the unknown option {option!r}. {_choices(option, (*OPTIONS, INLINE))}"
                )
            if options.get(INLINE) and options.keys() - {INLINE, "read_only"}:
                raise BadInput(f"Tool {name!r} is inline, and so is no step. It can be read_only, but no more.")
        self.note(self.declared)

    def note(self, names: Iterable[str]) -> None:
        """Let a workflow's rules name these tools. An inline one is no step, so no rule could apply to it."""
        known_names.update(name for name in names if not self.declared.get(name, {}).get(INLINE))

    def require_among(self, names: Collection[str]) -> None:
        """A misspelt name would leave a risky tool without its gate."""
        self.note(names)
        for name in self.declared.keys() - set(names):
            raise BadInput(f"Options are given for {name!r}, but the agent has no such tool. {_choices(name, names)}")

    def require_unlike(self, names: Collection[str]) -> None:
        """The same where more tools may come later. Then a name is refused only if one of these looks like it."""
        self.note(names)
        undeclared = [each for each in names if each not in self.declared]
        for name in self.declared.keys() - set(names):
            for other in [each for each in undeclared if name in each] or get_close_matches(name, undeclared, 1):
                raise BadInput(
                    f"Options are given for {name!r}, but the agent has no such tool now. Did you mean {other!r}? "
                    f"If not, declare {other!r} too, with {{}}."
                )

    def is_retry_safe(self, name: str) -> bool:
        return any(self.declared.get(name, {}).get(each) for each in ("read_only", "idempotent"))

    def is_step(self, name: str) -> bool:
        """Outside a workflow a tool simply runs, unless that would take it past an approval or a rule."""
        options = self.declared.get(name, {})
        if instance := current.get():
            if instance.is_rerun and options.get(INLINE) and not options.get("read_only"):
                instance.stop(
                    f"{name} is inline, so the log cannot answer for it, and it did not run. If it has no effect "
                    'outside its steps, declare it with {"inline": True, "read_only": True}.'
                )
            return not options.get(INLINE)
        refuse_if_handed_off(name)
        if _context.get():
            raise BadInput(
                f"{name} did not run: its agent was started inside a step, where no rule or approval can apply. "
                'Declare the tool that runs this agent with {"inline": True}.'
            )
        if options.get("risky"):
            raise BadInput(f"{name} is risky, and did not run: only inside a @workflow can it be approved.")
        return False

    def job(
        self,
        name: str,
        arguments: dict[str, Any],
        run: Callable[[dict[str, Any]], Any],
        outcome: Callable[[Any], Outcome],
        *,
        schema: Mapping[str, Any],
        key: Hashable,
        timeout_seconds: float | None = None,
    ) -> Job:
        if name.startswith("enactor."):
            raise BadInput(f"Rename the tool {name!r}. Such names are kept for a workflow's own steps.")
        options = {"timeout_seconds": timeout_seconds, **self.declared.get(name, {})}
        options.pop(INLINE, None)
        key = key and (key, name, json.dumps(arguments))
        return Job(name, arguments, run, lambda returned: outcome(returned).output(), options, schema, key)


def in_workflow() -> bool:
    """Whether a model request is to be a step. Raises BadInput where it would be made again at each replay."""
    if current.get() is None:
        refuse_if_handed_off("The model")
    return current.get() is not None


def model_job(
    agent: str | None, run: Callable[[dict[str, Any]], Any], record: Callable[[Any], Output], settings: object = None
) -> Job:
    """`run` must have the step's `admission` admit each request that it sends.

    The request is not compared in a replay, since frameworks put ids and times in it.
    """
    return Job(MODEL_STEP, {"agent": agent} if agent else {}, run, record, {"read_only": True}, model_settings=settings)


async def perform(job: Job) -> Outcome:
    """Run a job as a step. A framework that tries a call again gets the same outcome, unless the tool is retry-safe."""
    instance, state = _running()
    while (outcome := state.outcomes.get(job.key)) is None:
        result = instance.step(job.name, job.arguments, Outcome.of, step := _Step(job))
        if state.accepts(step, outcome := await result if inspect.isawaitable(result) else result):
            break
    return outcome


def perform_sync(job: Job, thread: str = "") -> Outcome:
    """The same from a framework's threads. They take turns in a recorded order, in which `thread` names this one."""
    instance, state = _running()
    with state.turn(f"{job.name} {thread}"):
        while (outcome := state.outcomes.get(job.key)) is None:
            outcome = instance.step(job.name, job.arguments, Outcome.of, step := _Step(job), is_async=False)
            if state.accepts(step, outcome):
                break
    return outcome


def data_of(outcome: Outcome) -> Any:
    """For a job that is no tool's call: its data. Raises what it raised."""
    if outcome.is_error:
        raise outcome.exception or ToolError(outcome.text)
    return outcome.data


def defaults_in(schema: Mapping[str, Any]) -> dict[str, Any]:
    listed = schema.get("properties", {}).items()
    return {name: each["default"] for name, each in listed if isinstance(each, dict) and "default" in each}


class _State:
    """What is kept for one run of a workflow's function."""

    def __init__(self) -> None:
        self.outcomes: dict[Hashable, Outcome] = {}
        """Of the calls that must not be made again, by key."""
        self._changed = threading.Condition()
        self._next: str | None = None

    def accepts(self, step: "_Step", outcome: Outcome) -> bool:
        """False if the step is a model request that is to be made again.

        A new failure goes to the framework, which may fall back on another model. If it ends the function instead, the
        choice to raise it is never recorded. So a resume finds the failure last in the log, and asks again.
        """
        if step.job.key is not None and not step.retry_safe:
            self.outcomes[step.job.key] = outcome
        if step.name == MODEL_STEP and outcome.is_error:
            return not require_instance("This agent").value(ASK_AGAIN, lambda: not step.has_run)
        return True

    @contextmanager
    def turn(self, own: str) -> Iterator[None]:
        """The first thread to come goes next. In a replay, the others wait for the one that did."""
        with self._changed:
            try:
                while True:
                    self._next = self._next or require_instance("This agent").value(NEXT_STEP, lambda: own)
                    if self._next == own:
                        break
                    self._changed.notify_all()
                    if not self._changed.wait_for(lambda: self._next in (None, own), TURN_SECONDS):
                        break
                yield
            finally:
                self._next = None
                self._changed.notify_all()


_states: WeakKeyDictionary[Instance, _State] = WeakKeyDictionary()


def _running() -> tuple[Instance, _State]:
    instance = require_instance("This agent")
    return instance, _states.setdefault(instance, _State())


class _Step(StepTool):
    def __init__(self, job: Job) -> None:
        self.job, self._variables, self.has_run = job, contextvars.copy_context(), False
        options = tuple({"timeout_seconds": None, **job.options}.items())
        vars(self).update(vars(_declared(job.name, json.dumps(job.schema), options)))
        self.model_settings = job.model_settings

    def validate(self, arguments: Arguments) -> Arguments:
        """With the defaults, so that a rule sees what the tool will get."""
        return defaults_in(self.job.schema) | dict(super().validate(arguments))

    async def call(self, arguments: Arguments, context: ToolContext) -> object:
        """It has the framework's context variables, but is no longer in the workflow."""
        self.has_run, variables, run = True, self._variables.copy(), self.job.run
        ungated = None if "risky" in self.job.options or context.approver else self.name
        values: dict[contextvars.ContextVar[Any], Any]
        values = {current: None, interceptor: None, _context: context, ungated_step: ungated}
        values |= {in_rerun: in_rerun.get(), admission: admission.get()}
        for variable, value in values.items():
            variables.run(variable.set, value)
        if inspect.iscoroutinefunction(run):
            return await asyncio.create_task(run(dict(arguments)), context=variables)
        return await in_thread(lambda: variables.run(run, dict(arguments)))

    def stored(self, returned: object) -> Output:
        try:
            return self.job.record(returned)
        except Exception as error:
            problem = f"{self.name} has run, but its result cannot be stored: {describe(error)}"
            raise (BadInput if self.retry_safe else InDoubt)(problem) from None


@lru_cache(maxsize=1024)
def _declared(name: str, schema: str, options: tuple[tuple[str, Any], ...]) -> StepTool:
    """The framework says which arguments are required. Their types are checked here, since rules rely on them."""
    checked = {key: value for key, value in json.loads(schema).items() if key != "required"}
    plain_name = re.sub(r"[^\w-]|^(?=[\d-])", "_", name, flags=re.ASCII)[:64]
    made = StepTool(FunctionTool(_any_arguments, name=plain_name, schema=checked, **dict(options)))
    made.name = name
    return made


def _any_arguments(**arguments: JsonValue) -> str:
    raise NotImplementedError


def _choices(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, list(known), 1)
    return f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known) or 'none'}."
