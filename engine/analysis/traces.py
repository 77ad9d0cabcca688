"""A firing sequence that shows a violation, and taking the engine through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from enactor.engine.analysis.exact import bindings
from enactor.engine.analysis.system import Step, level
from enactor.engine.errors import BadInput, Refused
from enactor.engine.kernel.agenda import Agenda
from enactor.engine.kernel.driver import Program, Start
from enactor.engine.kernel.execution import Execution, Result
from enactor.engine.net.colours import Value
from enactor.engine.net.definition import Net
from enactor.engine.net.marking import Binding, Marking, Token


@dataclass(frozen=True)
class Trace:
    steps: Sequence[Step]
    net: Net = field(repr=False)
    start: Start = field(repr=False)
    reduced: Callable[[str, Value], Value] = field(repr=False, default=lambda place, value: value)

    @property
    def transitions(self) -> list[str]:
        return [step.transition.name for step in self.steps if step.action == "fire"]

    def __str__(self) -> str:
        return "\n".join(f"{number}. {step}" for number, step in enumerate(self.steps, 1)) or "(from the start)"

    def replay(self) -> Marking:
        """Fire it on the engine, in memory and with no driver called, and give the marking that it leads to.

        Raises Refused at a step that the engine would not allow, as can happen with a trace of the structural
        check, and FiringError where the net's code raises.
        """
        execution = Execution.create("trace", Program(self.net), self.start, 0)
        agenda, started = execution.agenda, list[Binding]()
        for number, step in enumerate(self.steps, 1):
            own = next((each for each in started if self._matches(each, step)), None)
            rival = agenda.next_automatic()
            binding = own if own and step.action != "start" else self._binding(agenda, step)
            if binding is None or agenda.has_ended() or (rival and level(rival.transition) > level(step.transition)):
                raise Refused(f"The engine would not take step {number}, {step}.")
            if step.action == "start":
                started.append(binding)
            elif own:
                started.remove(own)
            agenda.reserve([token.id for token in binding.taken], step.action == "start")
            if step.action == "fire":
                if step.free.keys() != step.transition.free.keys():
                    raise BadInput(f"Step {number}, {step}, has no free binding. Check with samples to get one.")
                execution.occur(
                    self._ordered(binding, step, agenda), None, Result(step.transition.name, step.free, "check")
                )
        return agenda.marking

    def _binding(self, agenda: Agenda, step: Step) -> Binding | None:
        tokens = agenda.marking.tokens.values()
        enabled = bindings(step.transition, tokens, agenda.constants, agenda.reserved)
        return next((each for each in enabled if self._matches(each, step)), None)

    def _matches(self, binding: Binding, step: Step) -> bool:
        return binding.transition.offered_as is step.transition.offered_as and all(
            sorted(map(self._identity, binding.tokens[name])) == sorted(value.identity for value in values)
            for name, values in (step.bound or {}).items()
        )

    def _ordered(self, binding: Binding, step: Step, agenda: Agenda) -> Binding:
        tokens = dict(binding.tokens)
        for name, values in (step.bound or {}).items():
            left = list(tokens[name])
            tokens[name] = tuple(left.pop([*map(self._identity, left)].index(value.identity)) for value in values)
        return Binding(step.transition, tokens, agenda.constants)

    def _identity(self, token: Token) -> str:
        return self.reduced(token.place, token.value).identity
