"""The steps of the `rules` role, and binding a sub-agent by its parent's rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from enactor.drivers.rules.examiner import Examiner
from enactor.drivers.rules.tracked_calls import calls_below, require_inherited_children
from enactor.drivers.tools.tool import ToolContext, ToolError
from enactor.engine.kernel.driver import Completion, Policy, Workitem
from enactor.engine.log.events import Kind, position
from enactor.engine.log.reading import Log
from enactor.engine.log.work import Safety
from enactor.engine.net import seq
from enactor.engine.net.colours import colour_of
from enactor.nets.agent.calls import Risky
from enactor.nets.agent.marking import AgentMarking
from enactor.nets.agent.messages import Message
from enactor.nets.agent.rules.builtin import Withheld
from enactor.nets.agent.rules.gate import RULES, place_of
from enactor.nets.agent.rules.rule import PastCall, Rule, named_apart, remembering
from enactor.nets.agent.rules.tokens import Cleared, Granted

if TYPE_CHECKING:  # Only an agent with rules traces arguments.
    from enactor.drivers.rules.sources import Record

POLICY = Policy(Safety.READ_ONLY, concurrency=1, actor=RULES)
"""One at a time, so that the calls of a reply are judged in their order."""

Records = Callable[[], Sequence["Record"]]


@dataclass(frozen=True)
class RulesDriver:
    """Its methods block."""

    examiner: Examiner
    outer: Records = tuple
    """In a sub-agent: what its ancestors have been told."""

    def complete(self, workitem: Workitem, context: ToolContext, system: str | None) -> Completion:
        from enactor.drivers.rules.sources import Sources

        if workitem.transitions == ("record_sub_agent",):
            return workitem.complete(calls=_all_calls_below(workitem.log, _token(workitem, "mark")[0]))
        pending, free = workitem["pending"], dict[str, Any]()
        if workitem.transitions == ("examine_approval",):
            event = workitem.log.event(_token(workitem, "pending")[0])
            is_own = event.seq >= workitem.store.lineage(workitem.enactment)[-1].first
            free["approver"] = event.actor if event.kind == Kind.FIRED and is_own else None
            free["run"] = workitem.enactment
        dialog = seq.uncopied(workitem.peek("dialog"))
        sources = Sources(partial(self._records, workitem.log, system, dialog))
        try:
            free["checked"] = self.examiner.examine(pending.call, context, sources, is_risky=isinstance(pending, Risky))
        except ToolError as error:
            free["problem"] = str(error)
        return workitem.complete(**free)

    def records(self, log: Log, system: str | None) -> Sequence["Record"]:
        """Its ancestors' and its own, for a sub-agent."""
        return self._records(log, system, AgentMarking(log, log.state()).dialog)

    def _records(self, log: Log, system: str | None, dialog: Sequence[Message]) -> Sequence["Record"]:
        from enactor.drivers.rules.sources import Record

        return [*self.outer(), Record(system, dialog, self.examiner.trusted_tools, is_sub_agent(log))]

    def binding(self, workitem: Workitem, system: str | None) -> "Binding":
        """What binds the sub-agent that this call starts."""
        pending, log, rules = workitem.peek("pending"), workitem.log, self.examiner.rules
        binding = Binding(rules, {}, partial(self.records, log, system))
        if not (isinstance(pending, Cleared | Granted) and pending.checked.delegates):
            return binding.without_memories()
        marking = AgentMarking(log, state := log.state())
        (mark,) = (token_id for token_id, token in state.tokens.items() if token.place == "tracked_call")
        # An earlier attempt at this call may have had a child of its own, as in a fork.
        calls = [PastCall(call=pending.checked, succeeded=False), *_all_calls_below(log, position(mark)[0])]
        for rule in rules:
            memory = colour_of(rule.memory_type).read(marking.newest(place_of(rule)), place_of(rule)).get()
            binding.memories[place_of(rule)] = remembering(rule, memory, calls)
        return binding


@dataclass(frozen=True)
class Binding:
    """A parent's rules, as a sub-agent is given them."""

    rules: Sequence[Rule]
    memories: dict[str, Any]
    """By place."""
    records: Records

    def without_memories(self) -> "Binding":
        """For a child that may run beside other tracked calls, and so can make none."""
        return replace(self, rules=[_withheld(rule) if rule.watches else rule for rule in self.rules], memories={})

    def with_own(self, rules: Sequence[Rule]) -> tuple[Rule, ...]:
        """These rules, and then the sub-agent's own. One of those with the same name gets another."""
        joined = {rule.name: rule for rule in self.rules}
        for rule in (named_apart(each, joined) for each in rules):
            joined[rule.name] = rule
        return tuple(joined.values())


_withheld = lru_cache(maxsize=1024)(Withheld)
"""The same one each time, so that the child's net is built once."""


def is_sub_agent(log: Log) -> bool:
    """Or a fork of one, whose first message is just as much another model's."""
    id: str | None = log.enactment
    while id and "/" not in id:
        summary = log.store.summary(id)
        id = summary.fork_of if summary else None
    return bool(id)


def _all_calls_below(log: Log, after: int) -> list[PastCall]:
    require_inherited_children(log, after)
    return calls_below(log, after)


def _token(workitem: Workitem, variable: str) -> tuple[int, int]:
    """The event that put the token bound to this variable, and its index there."""
    (token,) = next(iter(workitem.choice.values())).tokens[variable]
    return token.age
