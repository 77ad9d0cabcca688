"""`Agent`: a model and its tools, assembled into one of the agent nets and its drivers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any, get_args

from enactor.database import Db
from enactor.drivers.agent.agent_model import MAX_OUTAGE_SECONDS, AgentModel, SystemFunction
from enactor.drivers.agent.answers import AnswerType
from enactor.drivers.agent.budget import MAX_STEPS, Budget, checked_max_cost
from enactor.drivers.agent.deps import Deps, DepsResolver
from enactor.drivers.agent.driver import AgentDriver
from enactor.drivers.agent.prices import Amount, Price, Prices, no_price
from enactor.drivers.agent.race import Race, race
from enactor.drivers.models.model import Model, Request
from enactor.drivers.rules.driver import RulesDriver
from enactor.drivers.rules.examiner import Examiner, require_fitting
from enactor.drivers.tools.driver import Toolbox
from enactor.drivers.tools.memory import memory_spec
from enactor.drivers.tools.tool import Tool, tool
from enactor.engine.control.edits import MAX_NAME_CHARS
from enactor.engine.errors import BadInput
from enactor.engine.kernel.driver import Child, Start
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Summary
from enactor.engine.net.seq import Seq
from enactor.gated import GatedRunnable
from enactor.nets.agent import memory
from enactor.nets.agent.gate import DEADLINE, Verdict
from enactor.nets.agent.marking import answer_in
from enactor.nets.agent.rules.gate import place_of
from enactor.nets.agent.rules.rule import Rule
from enactor.nets.agent.shapes import DEPS, NAME, SYSTEM_FUNCTION, NetName, Shape
from enactor.nets.agent.steering import MAX_SLOTS, SLOTS
from enactor.nets.schedule_options import Missed, Overlap, Timing
from enactor.run import Run, handle_of
from enactor.session.answers import AnswerTracker
from enactor.session.handle import Handle
from enactor.session.histories import Messages, imported_messages
from enactor.session.messages import Prompt, user_message
from enactor.session.names import checked_labels, is_name
from enactor.session.times import When

if TYPE_CHECKING:
    from enactor.drivers.rules.reexamining import Reexaminer
    from enactor.drivers.rules.trial import Trial
    from enactor.engine.analysis.properties import Property
    from enactor.engine.analysis.report import Report
    from enactor.engine.history.migration.migrator import Migration, Route
    from enactor.schedules import Schedule
    from enactor.streams import AsyncStream, Stream


class Agent(GatedRunnable[AgentDriver]):
    """A model with tools, run durably.

    Args:
        model: `PROVIDER:NAME`, a model object, or a `race` of them. By default AGENT_MODEL, on Ollama.
        name: What its runs are known by: no other agent can take over a run that has work waiting. Without a name,
            workers know it by its models, system prompt and tools, so a change to any of those makes it another agent.
        tools: Made with `@tool`. A plain function counts as a tool that is neither risky nor retry-safe.
        rules: What it and its sub-agents may do, and what needs a person. See `enactor.rules`.
        system: The system prompt, or a function of the `ToolContext` that gives it for each step.
        output: The type of the final answer. An invalid one goes back to the model.
        net: `gate` holds each risky call for approval, `plan` has each reply's calls reviewed, `plan+gate`
            does both, and `react` neither.
        conversation: An answer ends only the turn, and `run.send` starts the next.
        planning: Give the model a scratchpad and a to-do list, and by default a system prompt on their use.
        allow_risky: Let `react` run risky tools. The waiver is recorded.
        approval_deadline: How long an approval waits, if not for ever.
        on_deadline: What then happens to the call.
        steering_slots: How many messages can be queued for it at once.
        max_steps: The run pauses after so many model steps on one prompt.
        max_tokens: Or after so many tokens, in and out.
        max_seconds: Or so long after the prompt.
        max_cost: Or once the prompt has cost so many US dollars. Each model then needs a known price.
        prices: Your own, by model name. They take the place of the list prices, for its sub-agents too.
        max_outage_seconds: How long a provider that is down or busy is waited for.
        retries: Give up after so many further attempts instead, whatever the fault.
        deps: Handed to tools as `context.deps`, and never stored. Or a function of a `RunInfo` that builds them.
        db: The store; see `connect`.
    """

    def __init__(
        self,
        model: str | Model | Race | None = None,
        *,
        name: str | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        rules: Iterable[Rule] = (),
        system: str | SystemFunction | None = None,
        output: Any = None,
        net: NetName = "gate",
        conversation: bool = False,
        planning: bool = False,
        allow_risky: bool = False,
        approval_deadline: timedelta | None = None,
        on_deadline: Verdict = "deny",
        steering_slots: int = SLOTS,
        max_steps: int = MAX_STEPS,
        max_tokens: int | None = None,
        max_seconds: float | None = None,
        max_cost: Amount | None = None,
        prices: Mapping[str, Price] | None = None,
        max_outage_seconds: float = MAX_OUTAGE_SECONDS,
        retries: int | None = None,
        deps: Any = None,
        db: Db = None,
    ) -> None:
        super().__init__(db)
        _require(net in get_args(NetName), f"net is one of {', '.join(get_args(NetName))}, not {net!r}")
        _require(on_deadline in get_args(Verdict), f"on_deadline is 'approve' or 'deny', not {on_deadline!r}")
        _require(isinstance(approval_deadline, timedelta | None), "approval_deadline must be a timedelta")
        _require(
            steering_slots in range(conversation, MAX_SLOTS + 1),
            f"steering_slots is 0 to {MAX_SLOTS}, and a conversation needs one",
        )
        _require(
            isinstance(max_outage_seconds, int | float) and max_outage_seconds >= 0,
            f"max_outage_seconds is a number, zero or more, not {max_outage_seconds!r}",
        )
        on_lapse = None if approval_deadline is None else on_deadline
        self._shape = shape = Shape(net, conversation, steering_slots, planning, output is not None, on_lapse)
        _require(isinstance(rules, Iterable), "rules is a list, even of one")
        rules = list(rules)
        _require(shape.gated or bool(rules) or approval_deadline is None, "approval_deadline needs a gate")
        _require(net == "react" or not allow_risky, "allow_risky is for net='react': the others always ask")
        self._constants = {} if approval_deadline is None else {DEADLINE: approval_deadline.total_seconds()}

        _require(isinstance(tools, Iterable), "tools is a list, even of one")
        declared = list(map(_as_tool, tools))
        risky = ", ".join(each.name for each in declared if each.needs_gate)
        waiver = "Use net='gate', or waive it with allow_risky=True"
        _require(net != "react" or allow_risky or not risky, f"net 'react' has no gate for {risky}. {waiver}")
        self._toolbox = Toolbox(declared, ungated=allow_risky or net == "plan")

        self._models = models = model if isinstance(model, Race) else race(model)
        self._answer_type = None if output in (None, str) else AnswerType(output)
        request = self._request("" if callable(system) else system)
        budget, priced = Budget(max_steps, max_tokens, max_seconds, checked_max_cost(max_cost)), Prices(prices)
        for each, rate in models.output_rates(priced) if budget.max_cost else ():
            _require(rate is not None, no_price(each).removesuffix("."))
        model_driver = AgentModel(
            models,
            self._toolbox,
            request,
            budget,
            retries=retries,
            max_outage_seconds=max_outage_seconds,
            answer_type=self._answer_type,
            conversation=conversation,
            system=system if callable(system) else None,
        )
        self._settings: dict[str, Any] = {
            "agent": {**asdict(shape), **budget.settings(), "allow_risky": allow_risky},
            "models": [each.settings() for each in models.models],
            "system": request.system,
            "tools": [asdict(spec) for spec in request.tools],
        }
        if name is not None:
            _require(is_name(name), f"name is printable text of up to {MAX_NAME_CHARS} characters, not {name!r:.80}")
            self._settings[NAME] = name
        if len(models.models) > 1:
            self._settings["race"] = {"stagger_seconds": models.stagger_seconds}
        if shape.typed:
            self._settings["output"] = request.output_schema
        if acts_on := sorted({each.acts_on for each in declared if each.acts_on}):
            self._settings["working folder"] = ", ".join(acts_on)
        if deps is not None:
            self._settings[DEPS] = True
        if callable(system):
            self._settings[SYSTEM_FUNCTION] = getattr(system, "__qualname__", type(system).__name__)
        own = None if deps is None else Deps.of(deps)
        ruling = RulesDriver(Examiner(require_fitting(rules, declared), self._toolbox))
        self._driver = AgentDriver(
            model=model_driver,
            shape=shape,
            tools=self._toolbox,
            rules=ruling,
            prices=priced,
            deps=own,
            deps_resolver=DepsResolver.for_all(own),
            constants=self._constants,
        )
        self._program = self._driver.program(self._settings, pinned=[NAME, "working folder"])

    def run(
        self,
        prompt: Prompt,
        *,
        id: str | None = None,
        labels: Mapping[str, str] | None = None,
        stay: bool = False,
        by: str | None = None,
        deps: Any = None,
        history: Messages | None = None,
    ) -> Run:
        """Start a run and `wait` for it: until it has answered, or needs a person.

        An id that exists is carried on if its prompt and history were the same, and is an error if not.
        `by` is the prompt's sender. `deps` replace the agent's for that sender's messages through this `Run`.
        `history` comes before the prompt: `Message`s, their JSON, or OpenAI's chat messages. No call in it runs.
        """
        handle, start = self._prepare(prompt, history, id, labels, by, deps)
        return Run(handle.wait(start, stay))

    async def run_async(
        self,
        prompt: Prompt,
        *,
        id: str | None = None,
        labels: Mapping[str, str] | None = None,
        stay: bool = False,
        by: str | None = None,
        deps: Any = None,
        history: Messages | None = None,
    ) -> Run:
        """`run`, on the caller's event loop."""
        handle, start = self._prepare(prompt, history, id, labels, by, deps)
        return Run(await handle.wait_async(start, stay))

    def start(
        self,
        prompt: Prompt,
        *,
        id: str | None = None,
        labels: Mapping[str, str] | None = None,
        stay: bool = False,
        by: str | None = None,
        deps: Any = None,
        history: Messages | None = None,
    ) -> Run:
        """`run` in the background: this returns as soon as the run is committed."""
        handle, start = self._prepare(prompt, history, id, labels, by, deps)
        return Run(handle.start(start, stay))

    def stream(
        self,
        prompt: Prompt,
        *,
        id: str | None = None,
        labels: Mapping[str, str] | None = None,
        stay: bool = False,
        by: str | None = None,
        deps: Any = None,
        history: Messages | None = None,
    ) -> "Stream[Run]":
        """`start` a run, and give its items as they come. The run goes on if the stream is dropped."""
        return self.start(prompt, id=id, labels=labels, stay=stay, by=by, deps=deps, history=history).stream(stay=stay)

    def stream_async(
        self,
        prompt: Prompt,
        *,
        id: str | None = None,
        labels: Mapping[str, str] | None = None,
        stay: bool = False,
        by: str | None = None,
        deps: Any = None,
        history: Messages | None = None,
    ) -> "AsyncStream[Run]":
        """`stream`, for `async for`. The run starts with the iteration, as a task on the caller's event loop."""
        from enactor.streams import AsyncStream

        handle, start = self._prepare(prompt, history, id, labels, by, deps)
        return AsyncStream(Run(handle), handle, None, stay, start)

    def enqueue(
        self,
        prompt: Prompt,
        *,
        id: str | None = None,
        labels: Mapping[str, str] | None = None,
        by: str | None = None,
        priority: int = 0,
        at: When | None = None,
        history: Messages | None = None,
    ) -> Run:
        """Commit a run and leave it queued. Nothing runs until a worker takes it, or it is waited for.

        With `at`, a time with a zone or a timedelta from now, it does not start before then.
        """
        handle, start = self._prepare(prompt, history, id, labels, by, None)
        return Run(handle.enqueue(start, priority=priority, at=at))

    def schedule(
        self,
        cron: str,
        prompt: Prompt,
        *,
        id: str,
        labels: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        missed: Missed = "latest",
        overlap: Overlap = "skip",
        by: str | None = None,
        priority: int = 0,
    ) -> "Schedule":
        """Have workers queue a run at each tick of a cron line. A call with the same id again updates that schedule.

        Args:
            missed: Which of the ticks that passed with no worker get a run: the `latest`, `all`, or with `skip` none.
            overlap: Whether a tick gets a run while the last one is queued, running or waiting.
            by: The sender of each prompt; by default `schedule:` and the id.
        """
        return self._schedule(id, Timing(cron, timezone, missed, overlap), self._start(prompt, labels), by, priority)

    def child(self, prompt: Prompt) -> Child:
        """For a retry-safe tool or driver to return: run this agent as a child, and give its answer."""
        _require(not self._shape.conversation, "a conversation never ends, so it cannot be a sub-agent")
        start = self._start(prompt, None)
        return Child(self._program, start, lambda marking: self._read_answer(marking.one("answer").model_dump()))

    def as_tool(self, name: str, description: str, *, risky: bool = False) -> Tool:
        """This agent as another's tool. It has a dialog of its own, and its approvals show in its parent's inbox."""
        self.child("A task.")  # So that an agent that cannot be a child is refused now.

        async def delegate(task: str) -> Child:
            """
            Args:
                task: All that it needs to know. It sees nothing else of this conversation.
            """
            return self.child(task)

        made = tool(delegate, name=name, description=description, risky=risky, idempotent=True)
        made.sub_tools, made.sub_agent = list(self._toolbox.tools.values()), self._driver
        made.child_result = self._answer_type and self._answer_type.annotation
        return made

    def check(self, *properties: "Property") -> "Report":
        """Check this agent's net for what agents promise, its rules, and any more properties, for every reply."""
        from enactor.drivers.rules.checking import check_with_sub_agents

        return check_with_sub_agents(self._driver, properties, waived=self._settings["agent"]["allow_risky"])

    def try_rules(
        self,
        rules: Iterable[Rule] | None = None,
        *,
        ids: Iterable[str] | None = None,
        status: str | None = None,
        labels: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> "Trial":
        """Say what these rules, by default its own, would have made of the calls in stored runs.

        No tool runs, and nothing is written. The runs are those with these `ids` or else all of this agent's, newest
        first, narrowed as by `Database.runs`. A sub-agent's calls are tried with its parent's.
        """
        from enactor.drivers.rules.trial import Trial
        from enactor.drivers.rules.trying import try_on

        _require(isinstance(rules, Iterable | None), "rules is a list, even of one")
        _require(limit is None or (isinstance(limit, int) and limit >= 0), f"limit is a count, not {limit!r}")
        tried = require_fitting(
            self._driver.rules.examiner.rules if rules is None else rules, self._toolbox.tools.values()
        )
        trial, found = Trial([rule.name for rule in tried]), self.db.runs(status=status, labels=labels)
        if ids is None:
            chosen = (each.id for each in found if "/" not in each.id and self._is_version_of(each))
        else:
            named, matching = (
                [self.db.get(id).id for id in ([ids] if isinstance(ids, str) else ids)],
                {each.id for each in found},
            )
            chosen = (id for id in dict.fromkeys(named) if id in matching)
        for id in islice(chosen, limit):
            try_on(trial, self._reexaminer(handle_of(self.db.get(id)).log, tried))
        return trial

    def __repr__(self) -> str:
        models, tools = ", ".join(each.name for each in self._models.models), ", ".join(self._toolbox.tools)
        return f"<Agent {models} on net {self._shape.net!r}, with {tools or 'no tools'}>"

    def _migration(
        self, mapping: Mapping[str, "Route"] | None, constants: Mapping[str, Any] | None, allow_stuck: bool
    ) -> "Migration":
        from enactor.drivers.rules.migration import for_agent, with_rules

        migration = super()._migration(mapping, {**self._constants, **(constants or {})}, allow_stuck)
        return with_rules(for_agent(migration, self._shape), self._reexaminer)

    def _reexaminer(self, log: Log, rules: tuple[Rule, ...] | None = None) -> "Reexaminer":
        from enactor.drivers.rules.reexamining import AgentCode, Reexaminer

        code = AgentCode.of(self._driver, is_gated=self._shape.gated)
        return Reexaminer(log, code, code.rules if rules is None else rules)

    def _is_version_of(self, summary: Summary) -> bool:
        """A child that rules bind, or are about to, is left out: it moves with its parent."""
        from enactor.drivers.rules.migration import is_bound_by_ancestor

        if summary.net not in get_args(NetName):
            return False
        run, top = self.db.get(summary.id), self.db.get(summary.id.partition("/")[0])
        is_to_be_bound = run.id != top.id and self._driver.rules.examiner.rules and self._is_version_of(top.summary)
        if is_to_be_bound or is_bound_by_ancestor(handle_of(run).log):
            return False
        recorded = run.settings
        return all(recorded.get(each) == self._settings.get(each) for each in self._program.pinned)

    def _request(self, system: str | None) -> Request:
        """All that the model is sent, apart from the dialog."""
        specs, typed = self._toolbox.specs, self._answer_type
        if self._shape.planning:
            clashes = ", ".join(sorted(memory.TOOLS.keys() & self._toolbox.tools.keys()))
            _require(not clashes, f"planning brings its own {clashes}, so leave out either it or those tools")
            specs += tuple(map(memory_spec, memory.TOOLS))
            system = memory.SYSTEM if system is None else system
        if typed:
            system = f"{system}\n\n{typed.instruction}" if system else typed.instruction
        return Request((), system, specs, typed.schema if typed else None)

    def _prepare(
        self,
        prompt: Prompt,
        history: Messages | None,
        id: str | None,
        labels: Mapping[str, str] | None,
        by: str | None,
        deps: Any,
    ) -> tuple[Handle, Start]:
        handle, start = self._new_from(id, self._start(prompt, labels, history), by, deps)
        # Without a conversation, a sender or deps, the answer is the last one, which takes in any follow-ups too.
        handle.track(AnswerTracker(), own_answer=self._shape.conversation or by is not None or deps is not None)
        return handle, start

    def _start(self, prompt: Prompt, labels: Mapping[str, str] | None, history: Messages | None = None) -> Start:
        places, examiner, earlier = self._program.net.places, self._driver.rules.examiner, imported_messages(history)
        tokens = places["dialog"](Seq([*earlier, user_message(prompt)]))
        if earlier and examiner.rules:
            from enactor.drivers.rules.imported_calls import first_memory

            for rule in examiner.rules:
                tokens += places[place_of(rule)](first_memory(rule, earlier, examiner))
        return Start(tokens, self._constants, checked_labels(labels))

    def _read_answer(self, token: Any) -> Any:
        text, typed = answer_in(token), self._answer_type
        if typed is None or text is None:
            return text
        return None if token.get("partial") else typed.read(text)  # An interrupted turn has no typed answer.


def models_of(agent: Agent) -> Race:
    return agent._models


def conversation_name(agent: Agent) -> str | None:
    """Its name, if it has one and is a conversation."""
    return agent._settings.get(NAME) if agent._shape.conversation else None


def toolbox_of(agent: Agent) -> Toolbox:
    return agent._toolbox


def _as_tool(given: Tool | Callable[..., Any]) -> Tool:
    if isinstance(given, Tool):
        return given
    _require(not isinstance(given, Agent), "to make a tool of an agent, give its as_tool(name, description)")
    _require(not isinstance(given, GatedRunnable), "to make a tool of a workflow, give its as_tool()")
    _require(not isinstance(given, list | tuple), "tools is one flat list, as in [search, *board.tools]")
    _require(not hasattr(given, "tools") or callable(given), f"{given!r:.80} is not a tool: give its .tools")
    return tool(given)


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise BadInput(f"Agent: {problem}.")
