"""Examining a call: validating it, tracing its arguments, and asking the rules' predicates."""

import inspect
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json, to_json

from enactor.drivers.tools.driver import Toolbox
from enactor.drivers.tools.tool import Invocation, Tool, ToolContext, ToolError
from enactor.engine.errors import BadInput, describe, locate
from enactor.nets.agent.calls import same_json
from enactor.nets.agent.messages import Call, Result
from enactor.nets.agent.rules.builtin import Allow, Limit, NeverAfter, Requires
from enactor.nets.agent.rules.rule import CheckedCall, Rule, Source, named_apart, tracked_tools

if TYPE_CHECKING:  # Only an agent with rules traces arguments.
    from enactor.drivers.rules.sources import Sources

logger = logging.getLogger("enactor")

_GIVEN = ("context", "is_trusted")
"""What a predicate can take beside the call's arguments."""
_EMPTY: tuple[Any, ...] = (None, "", [], {})


class Examiner:
    def __init__(self, rules: Sequence[Rule], toolbox: Toolbox) -> None:
        self.rules, self.toolbox = rules, toolbox
        tracked = tracked_tools(rules)
        self.delegating = {name for name, tool in toolbox.tools.items() if tracked and may_reach(tool, tracked)}
        self.trusted_tools = {name for name, tool in toolbox.tools.items() if tool.trusted}
        self._read_by_rules = {name for rule in rules for name, _ in rule.arguments_named()}

    def examine(self, call: Call, context: ToolContext, sources: "Sources", *, is_risky: bool = False) -> CheckedCall:
        """Raises ToolError if the call cannot run. It runs the user's code, and may read the store."""
        invocation = self.toolbox.prepare(call, context)
        risky, rules = is_risky or invocation.risky, [rule for rule in self.rules if call.name in rule.tools]
        if any(rule.when for rule in rules) or call.name in self._read_by_rules:
            _require_declared(call, invocation.tool.spec.parameters)
        arguments = _shown_to_rules(call, invocation)
        tracer = _Tracer(call, invocation, sources)
        offered = {"context": context, "is_trusted": tracer.is_trusted, **invocation.arguments}
        is_traced = risky or any(map(_uses_sources, rules))
        return CheckedCall(
            name=call.name,
            arguments=arguments,
            risky=risky,
            sources={name: tracer.source_of(name) for name in call.arguments} if is_traced else {},
            exempt=tuple(rule.name for rule in rules if rule.when and not _applies(rule, rule.when, offered)),
            delegates=call.name in self.delegating,
        )

    def examine_imported(self, call: Call, result: Result) -> CheckedCall | None:
        """A call in a history, or None if it was invalid. A predicate gets its arguments, and nothing else."""
        try:
            invocation = self.toolbox.prepare(call)
        except ToolError as error:  # It may have been valid for the agent that made it.
            was_invalid = result.is_error and result.text.endswith(str(error))
            return None if was_invalid else CheckedCall(name=call.name, arguments=call.arguments)
        asked = (rule for rule in self.rules if call.name in rule.tools and rule.watches)
        exempt = tuple(rule.name for rule in asked if rule.when and not _applies(rule, rule.when, invocation.arguments))
        return CheckedCall(name=call.name, arguments=_shown_to_rules(call, invocation), exempt=exempt)


class _Tracer:
    """Finds the sources of one call's arguments."""

    def __init__(self, call: Call, invocation: Invocation, sources: "Sources") -> None:
        self._written, self._converted, self._sources = call.arguments, invocation.arguments, sources
        self._schema = invocation.tool.spec.parameters

    def source_of(self, name: str) -> Source:
        from enactor.drivers.rules.sources import NOTHING, THE_MODEL, leaves

        written = self._written[name]
        if self._is_default(name, written):
            return Source(trusted=True, where="the tool's default")
        if next(leaves(written, self._fields), None) is None:  # To a tool, an empty filter may mean everything.
            return THE_MODEL
        # What the tool gets decides, if it is plain data that was read somewhere. A validator may have made it, though.
        converted = self._converted.get(name, written)
        is_plain = isinstance(converted, str | int | float | list | dict) and converted == _as_json(converted)
        if is_plain and (source := self._sources.of(converted, self._fields)) not in (THE_MODEL, NOTHING):
            return source
        return self._sources.of(written, self._fields)

    def is_trusted(self, value: Any) -> bool:
        """A whole argument is traced as the model wrote it, too: its type may have changed how it is spelt."""
        name = next((name for name in self._written if self._converted.get(name) is value), None)
        if name and not isinstance(value, str | int | float | list | None):
            return self.source_of(name).trusted
        return self._sources.of(_as_json(value), self._fields).trusted

    def _is_default(self, name: str, written: Any) -> bool:
        """Some models give every optional argument, where others leave it out."""
        if name in self._schema.get("required", ()):
            return False
        declared = self._schema.get("properties", {}).get(name)
        default = declared.get("default") if isinstance(declared, dict) else None
        return same_json(written, default) or (default in _EMPTY and written in _EMPTY)

    @cached_property
    def _fields(self) -> set[str]:
        return set(_fields([self._schema.get(each, {}) for each in ("properties", "$defs", "definitions")]))


def require_fitting(rules: Iterable[object], tools: Collection[Tool], *, is_open: bool = False) -> tuple[Rule, ...]:
    """The rules, if each names only these tools or their sub-agents', and only their arguments. Raises BadInput.

    With `is_open` there may be other tools, as in a workflow, whose tools are known only once it calls them.
    An agent's rule can name a tool of one of its workflows only by being given that tool itself.
    """
    rules = tuple(rules)
    known: dict[str, list[Tool]] = {}
    for tool in _with_sub_tools(tools):
        known.setdefault(tool.name, []).append(tool)
    has_unlisted = is_open or any(tool.starts_workflow for each in known.values() for tool in each)
    for given in (each for rule in rules if has_unlisted and isinstance(rule, Rule) for each in rule.given):
        if isinstance(given, Tool):
            known.setdefault(given.name, [given])
    checked: dict[str, Rule] = {}
    for rule in rules:
        if not isinstance(rule, Rule):
            raise BadInput(f"{rule!r:.80} is not a rule. Make one with enactor.rules, as in limit(refund, 3).")
        if rule.when and not rule.watches:  # Two lambdas have one name. Only a memory needs a name that cannot shift.
            rule = named_apart(rule, checked)
        if checked.setdefault(rule.name, rule) is not rule:
            remedy = "Give each `when` a function with a name of its own" if rule.when else "Leave one out"
            raise BadInput(f"Two rules are named {rule.name}. {remedy}.")
        for name in (*rule.tools, *rule.watches):
            if name not in known and not is_open:
                raise BadInput(f"Rule {rule.name}: this agent has no tool {name!r}. {_choices(name, known)}")
        named = [(name, each) for name in rule.tools for each in _parameters(rule) if each not in _GIVEN]
        for name, argument in (*rule.arguments_named(), *named):
            for tool in known.get(name, ()):
                if argument not in (arguments := tool.spec.parameters.get("properties", {})):
                    raise BadInput(
                        f"Rule {rule.name}: {name} has no argument {argument!r}. {_choices(argument, arguments)}"
                    )
    return tuple(checked.values())


def _parameters(rule: Rule) -> list[str]:
    """Those that its predicate must be given."""
    if inspect.iscoroutinefunction(rule.when):
        raise BadInput(f"Rule {rule.name}: its predicate is async. Make it a plain function.")
    parameters = inspect.signature(rule.when).parameters.values() if rule.when else ()
    return [each.name for each in parameters if each.default is each.empty and each.kind is not each.VAR_KEYWORD]


def _applies(rule: Rule, predicate: Callable[..., object], offered: Mapping[str, Any]) -> bool:
    """A predicate that raises, or gives neither True nor False, lets nothing through."""
    try:
        parameters = inspect.signature(predicate).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        wanted = (name for name in offered if name in parameters or (takes_any and name not in _GIVEN))
        answer = predicate(**{name: offered[name] for name in wanted})
        if answer in (True, False):
            return bool(answer)
        if inspect.iscoroutine(answer):
            answer.close()
        problem = f"gave a {type(answer).__name__}, not True or False"
    except (Exception, SystemExit) as error:
        problem = f"raised {locate(error)}"
    logger.warning("Rule %s took the stricter course, since its predicate %s", rule.name, problem)
    return not rule.is_waiver


def _require_declared(call: Call, schema: Mapping[str, Any]) -> None:
    """A tool may read an argument under a second name, which no rule would see. Many servers take `TO` for `to`."""
    declared = schema.get("properties", {})
    is_open = not declared or schema.get("additionalProperties") or schema.get("patternProperties")
    for name in call.arguments:
        if name not in declared and (not is_open or name.casefold() in map(str.casefold, declared)):
            raise ToolError(f"Invalid arguments for {call.name}:\n- {name:.80}: no such argument")


def _shown_to_rules(call: Call, invocation: Invocation) -> Any:
    """The converted arguments. One that has an alias, or is a secret that JSON would mask, is as it was written."""
    converted = invocation.arguments
    hidden = (name for name in call.arguments if name not in converted or hasattr(converted[name], "get_secret_value"))
    return _as_json({**converted, **{name: call.arguments[name] for name in hidden}})


def _as_json(value: Any) -> Any:
    try:
        return from_json(to_json(value, inf_nan_mode="strings", bytes_mode="base64", fallback=str))
    except ValueError as error:
        raise ToolError(
            f"The rules cannot be shown these arguments, so the call did not run: {describe(error)}"
        ) from None


def _fields(schema: Any) -> Iterator[str]:
    """The names of the properties that a JSON Schema declares, at any depth."""
    if isinstance(schema, dict):
        yield from declared if isinstance(declared := schema.get("properties"), dict) else ()
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from _fields(child)


def _uses_sources(rule: Rule) -> bool:
    """For a call that is not risky: whether the rule may read its sources, or ask a person."""
    return type(rule) not in (Allow, Limit, NeverAfter, Requires) or rule.otherwise == "ask"


def may_reach(tool: Tool, names: Collection[str]) -> bool:
    """Whether a call of it may start a sub-agent that has one of these tools."""
    if tool.sub_tools is None:
        return tool.retry_safe and tool.may_return_child
    return any(each.name in names or may_reach(each, names) for each in tool.sub_tools)


def _with_sub_tools(tools: Iterable[Tool]) -> Iterable[Tool]:
    for tool in tools:
        yield tool
        yield from _with_sub_tools(tool.sub_tools or ())


def _choices(name: str, known: Collection[str]) -> str:
    if close := get_close_matches(name, list(known), 1):
        return f"Did you mean {close[0]!r}?"
    return f"It has: {', '.join(known) or 'none'}."
