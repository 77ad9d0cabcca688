"""`@workflow`: a plain function, run durably."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from pydantic_core import to_json

from enactor.database import Db
from enactor.drivers.agent.budget import checked_max_cost
from enactor.drivers.agent.deps import Deps, DepsResolver
from enactor.drivers.agent.prices import Amount, Price, Prices
from enactor.drivers.rules.driver import RulesDriver
from enactor.drivers.rules.examiner import Examiner, require_fitting
from enactor.drivers.tools.driver import Toolbox
from enactor.drivers.tools.signature import BY_NAME, underlying
from enactor.drivers.tools.tool import FunctionTool, Tool, ToolError, known_names
from enactor.drivers.workflow.driver import WorkflowDriver
from enactor.drivers.workflow.guards import install_guards
from enactor.drivers.workflow.instance import current
from enactor.drivers.workflow.steps import StepTool
from enactor.engine.control.edits import MAX_NAME_CHARS
from enactor.engine.errors import BadInput
from enactor.engine.kernel.driver import Child, Start
from enactor.engine.net.seq import Seq
from enactor.gated import GatedRunnable
from enactor.nets.agent.messages import Message
from enactor.nets.agent.rules.rule import Rule
from enactor.nets.agent.shapes import DEPS
from enactor.nets.schedule_options import Timing
from enactor.nets.workflow import WORKFLOW
from enactor.run import Run
from enactor.session.handle import Handle
from enactor.session.names import checked_labels, is_name

if TYPE_CHECKING:
    from enactor.engine.history.migration.migrator import Migration, Route
    from enactor.schedules import Schedule

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS = ("id", "labels", "stay", "by", "deps")
_SCHEDULE_OPTIONS = {
    "id": None,
    "labels": None,
    "by": None,
    "priority": 0,
    "timezone": "UTC",
    "missed": "latest",
    "overlap": "skip",
}


class Workflow(GatedRunnable[WorkflowDriver], Generic[P, R]):
    """Made by `workflow`. Its methods take the function's arguments, and then the options that an `Agent`'s take."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None,
        db: Db,
        rules: Iterable[Rule],
        deps: Any,
        max_cost: Amount | None,
        prices: Mapping[str, Price] | None,
    ) -> None:
        super().__init__(db)
        self.name = getattr(underlying(function), "__name__", "") if name is None else name
        if not is_name(self.name):
            raise BadInput(
                f"A workflow needs a name= of printable text, up to {MAX_NAME_CHARS} characters, not {self.name!r:.80}."
            )
        self._require(isinstance(rules, Iterable), "takes a list of rules, even of one")
        self._require_plain(function)
        # A workflow's arguments and result are typed and stored just as a step's are.
        self._declared = FunctionTool(function, name="workflow")
        self._declared.name = self.name
        self._require(not self._declared.takes_context, "takes a ToolContext, which only a tool is given")
        self._parameters = list(inspect.signature(function).parameters)
        self._function = function
        self._step_name = re.sub(r"[^\w-]|^(?=[\d-])", "_", self.name, flags=re.ASCII)[:64]
        known_names.add(self._step_name)
        own = None if deps is None else Deps.of(deps)
        self._driver = WorkflowDriver(
            tools=Toolbox(()),
            deps=own,
            deps_resolver=DepsResolver.for_all(own),
            rules=RulesDriver(Examiner(require_fitting(rules, (), is_open=True), Toolbox(()))),
            max_cost=checked_max_cost(max_cost),
            prices=Prices(prices),
            name=self.name,
            function=self._call,
            returns=lambda: self._step().colour,
        )
        settings = {WORKFLOW: self.name} | ({} if deps is None else {DEPS: True})
        self._program = self._driver.program(settings, pinned=())
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Inside another workflow, run this one as its child, and give the result."""
        if current.get() is None:
            raise BadInput(f"Outside a workflow, start this one with {self.name}.run(...).")
        result: R = self._as_step(*args, **kwargs)
        return result

    def run(self, *args: Any, **kwargs: Any) -> Run:
        """Start a run and `wait` for it. An id that exists is carried on if its arguments were the same."""
        handle, start, stay = self._prepare(args, kwargs)
        return Run(handle.wait(start, stay))

    async def run_async(self, *args: Any, **kwargs: Any) -> Run:
        """`run`, with async tools on the caller's event loop."""
        handle, start, stay = self._prepare(args, kwargs)
        return Run(await handle.wait_async(start, stay))

    def start(self, *args: Any, **kwargs: Any) -> Run:
        """`run` in the background: this returns as soon as the run is committed."""
        handle, start, stay = self._prepare(args, kwargs)
        return Run(handle.start(start, stay))

    def enqueue(self, *args: Any, **kwargs: Any) -> Run:
        """Commit a run and leave it queued. Nothing runs until a worker takes it, or it is waited for.

        With `at`, a time with a zone or a timedelta from now, it does not start before then.
        """
        self._require(
            kwargs.get("deps") is None, "cannot be queued with deps, which a worker would lack. Give them to @workflow"
        )
        self._require(not kwargs.get("stay"), "is not run by enqueue, so that takes no stay")
        # If the function has a parameter of either name, and is not given it by position, the keyword is for that.
        names = {"priority", "at"}.intersection(kwargs).difference(self._parameters[len(args) :])
        options = {name: kwargs.pop(name) for name in names}
        handle, start, _ = self._prepare(args, kwargs)
        return Run(handle.enqueue(start, **options))

    def schedule(self, cron: str, /, *args: Any, **kwargs: Any) -> "Schedule":
        """Have workers queue a run at each tick of a cron line, as `Agent.schedule` does."""
        id, labels, by, priority, *timing = self._take_options(args, kwargs, _SCHEDULE_OPTIONS)
        start = replace(self._start(args, kwargs), labels=checked_labels(labels))
        return self._schedule(id, Timing(cron, *timing), start, by, priority)

    def child(self, *args: P.args, **kwargs: P.kwargs) -> Child:
        """For a retry-safe tool or driver to return: run this workflow as a child, and give its result."""
        return Child(self._program, self._start(args, kwargs), lambda marking: self._read_answer(marking.one("answer")))

    def as_tool(self, name: str | None = None, description: str | None = None, *, risky: bool = False) -> Tool:
        """This workflow as an agent's tool, with its function's parameters and docstring."""
        return self._delegating(name or self.name, description, risky)

    def __repr__(self) -> str:
        return f"<Workflow {self.name}>"

    def _require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise BadInput(f"Workflow {self.name!r} {problem}.")

    def _require_plain(self, function: Callable[..., Any]) -> None:
        is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        self._require(not is_generator, "is a generator. Have it return its result")
        parameters = inspect.signature(function).parameters
        self._require(
            next(iter(parameters), None) != "self",
            "is a method, whose instance cannot be stored. Give it bound, as in workflow(shop.fulfil)",
        )
        for each in () if isinstance(function, functools.partial) else parameters.values():
            problem = f"has the {each.kind.description} parameter {each.name!r}, but arguments are stored by name"
            self._require(each.kind in BY_NAME, problem)

    def _call(self, arguments: Mapping[str, Any]) -> R:
        install_guards()
        return self._function(**self._step().validate(arguments))  # type: ignore[call-arg]

    def _step(self) -> StepTool:
        """Made at first use, when the types that its annotations name have been defined."""
        return StepTool.of(self._declared)

    @functools.cached_property
    def _as_step(self) -> FunctionTool[..., Any]:
        return self._delegating(self._step_name, None, risky=False)

    def _delegating(self, name: str, description: str | None, risky: bool) -> FunctionTool[..., Any]:
        @functools.wraps(self._function)
        def delegate(*args: Any, **kwargs: Any) -> Child:
            return self.child(*args, **kwargs)

        made = FunctionTool(delegate, name=name, description=description, risky=risky, idempotent=True)
        made.may_return_child = made.starts_workflow = True
        made.is_async = self._declared.is_async
        return made

    def _take_options(self, args: tuple[Any, ...], kwargs: dict[str, Any], defaults: Mapping[str, Any]) -> list[Any]:
        """An option's name always means the option, so a parameter of that name is given by position."""
        for name in self._parameters[len(args) :]:
            self._require(
                name not in defaults or name not in kwargs,
                f"has a parameter {name!r}, but {name}= is an option of the run. Give it by position, or rename it",
            )
        return [kwargs.pop(name, default) for name, default in defaults.items()]

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Handle, Start, bool]:
        id, labels, stay, by, deps = self._take_options(args, kwargs, dict.fromkeys(_OPTIONS))
        start = replace(self._start(args, kwargs), labels=checked_labels(labels))
        return *self._new_from(id, start, by, deps), bool(stay)

    def _start(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Start:
        arguments = to_json(dict(sorted(self._step().arguments_of(args, kwargs).items()))).decode()
        return Start(self._program.net.places["dialog"](Seq([Message.user(arguments)])))

    def _migration(
        self, mapping: Mapping[str, "Route"] | None, constants: Mapping[str, Any] | None, allow_stuck: bool
    ) -> "Migration":
        """Of its tools, only those that the rules were given are known without running the function."""
        from enactor.drivers.rules.migration import with_rules
        from enactor.drivers.rules.reexamining import AgentCode, Reexaminer

        code = AgentCode.of(self._driver, is_gated=True)
        tools = {each.name: each for rule in code.rules for each in rule.given if isinstance(each, Tool)}
        code = replace(code, toolbox=Toolbox(tools.values()))
        migration = super()._migration(mapping, constants, allow_stuck)
        return with_rules(migration, lambda log: Reexaminer(log, code, code.rules))

    def _read_answer(self, token: Any) -> Any:
        return None if token is None else self._step().colour.adapter.validate_json(to_json(token))


def arguments_in(code: Workflow[..., Any], data: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """For the command line: the arguments of a call, from JSON data. Raises BadInput."""
    try:
        bound = inspect.signature(code).bind(**code._step().validate(data))
    except ToolError as error:
        raise BadInput(str(error)) from None
    for name in bound.kwargs.keys() & set(_OPTIONS):
        raise BadInput(f"Workflow {code.name!r} cannot be given its keyword-only parameter {name!r}. Rename it.")
    return list(bound.args), bound.kwargs


@overload
def workflow(function: Callable[P, R], /) -> Workflow[P, R]: ...
@overload
def workflow(
    *,
    name: str | None = None,
    db: Db = None,
    rules: Iterable[Rule] = (),
    deps: Any = None,
    max_cost: Amount | None = None,
    prices: Mapping[str, Price] | None = None,
) -> Callable[[Callable[P, R]], Workflow[P, R]]: ...
def workflow(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    db: Db = None,
    rules: Iterable[Rule] = (),
    deps: Any = None,
    max_cost: Amount | None = None,
    prices: Mapping[str, Price] | None = None,
) -> Any:
    """Make a function, sync or async, durable. Inside it, each call of a `@tool` is a recorded step.

    After a restart it is run again over the recorded results, so whatever could differ must be in a step.

    Args:
        name: What its runs are known by. The function's name by default.
        db: The store; see `connect`.
        rules: What its steps and its children's may do. See `enactor.rules`.
        deps: Handed to tools as `context.deps`, and never stored. Or a function of a `RunInfo` that builds them.
        max_cost: The run pauses once the agents that it calls or hosts have cost so many US dollars.
        prices: Your own for those agents' models, by name. They take the place of the list prices.
    """
    make = functools.partial(Workflow, name=name, db=db, rules=rules, deps=deps, max_cost=max_cost, prices=prices)
    if function is None:
        return make
    if not callable(function):
        raise BadInput(f"@workflow takes its options by name, as in @workflow(name={function!r:.80}).")
    return make(function)
