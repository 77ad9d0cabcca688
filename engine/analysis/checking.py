"""Checking a net: choosing how to explore it, and taking for each property the best verdict that can be had."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

from enactor.engine.analysis import Mode, defaults
from enactor.engine.analysis.domains import Domains, Samples
from enactor.engine.analysis.ends import Ends
from enactor.engine.analysis.exact import Exact, has_reservations, marking_of
from enactor.engine.analysis.findings import IF_ANY_RIVAL_MAY_WIN, Evidence, Finding, Verdict
from enactor.engine.analysis.plain import Plain, is_plain
from enactor.engine.analysis.properties import Property, can_finish
from enactor.engine.analysis.report import Report
from enactor.engine.analysis.rules import Rules
from enactor.engine.analysis.search import StateSpace
from enactor.engine.analysis.structural import Structural
from enactor.engine.analysis.system import System
from enactor.engine.errors import BadInput
from enactor.engine.kernel.driver import Start
from enactor.engine.kernel.firing import bind_constants, initial_marking
from enactor.engine.net.colours import Value
from enactor.engine.net.definition import Net, endings_of, seal
from enactor.engine.net.marking import Marking
from enactor.engine.net.places import Place, Tokens
from enactor.engine.progress import Progress

MAX_PLAIN_STATES, MAX_COLOURED_STATES = 2_000_000, 200_000
FALLBACK_STATES = 2_000
OUTLOOK_STATES = 20_000


@dataclass(frozen=True)
class Options:
    start: Start = field(default_factory=Start)
    mode: Mode = "auto"
    samples: Samples = field(default_factory=dict)
    reduce: Mapping[Place[Any] | str, Any] = field(default_factory=dict)
    defaults: bool = True
    """Whether the properties that every net should have are claimed too."""
    reserving: Collection[str] | None = None
    """The roles whose drivers may reserve tokens, if not all."""
    max_states: int | None = None
    progress: Progress | None = None
    under_way: bool = False
    """Whether the tokens are those of a run that has begun, and so not the initial marking."""
    bounds: str | None = None
    """A summary of the samples and reductions, for the report."""
    handled: Collection[str] = ()
    """The roles whose work never fails the run, although the net gives it no failure path."""


def check(net: Net, properties: Sequence[Property] = (), options: Options | None = None) -> Report:
    return _Check(seal(net), properties, options or Options()).report()


def outlook(
    net: Net, marking: Marking, constants: Mapping[str, Value], goal: Property, options: Options
) -> Finding | None:
    """Whether a run that has got this far can still reach its goal. None if the net is not meant to stop."""
    tokens = sum((place(*marking[place]) for place in net.places.values()), Tokens())
    start = Start(tokens, {name: value.get() for name, value in constants.items()})
    if not (goal.places or Ends(net, []).exist):
        return None
    options = replace(options, start=start, defaults=False, under_way=True, max_states=OUTLOOK_STATES)
    return check(net, [goal], options).findings[0]


class _Check:
    def __init__(self, net: Net, properties: Sequence[Property], options: Options) -> None:
        if options.mode not in get_args(Mode):
            raise BadInput(f"The mode is one of {', '.join(get_args(Mode))}, not {options.mode!r}.")
        if options.max_states is not None and not (
            isinstance(options.max_states, int | float) and options.max_states >= 1
        ):
            raise BadInput(f"max_states must be 1 or more, not {options.max_states!r}.")
        if not isinstance(options.reduce, Mapping):
            raise BadInput("Reductions are given by place, as in reduce={counter: lambda n: min(n, 3)}.")
        for each in properties:
            if not isinstance(each, Property):
                raise BadInput(f"{each!r:.80} is not a property, such as at_most(1, place). Give tokens as tokens=.")
        self._net, self._properties, self._options = net, [each.within(net) for each in properties], options
        self._marking = initial_marking(net, options.start.tokens)
        at_first = initial_marking(net, Tokens()) if options.under_way else self._marking
        self._rules, self._ends = Rules(net, self._marking), Ends(net, at_first)
        roles = {each.role for each in net.transitions.values() if each.role}
        self._reserving = roles if options.reserving is None else options.reserving
        system = self._exact_system() or self._structural_system()
        if options.bounds and system.bounds:
            system.bounds = [options.bounds]
        most = MAX_PLAIN_STATES if isinstance(system, Plain) else MAX_COLOURED_STATES
        self._evidence = self._explore(system, options.max_states or most)

    def report(self) -> Report:
        evidence, net, options = self._evidence, self._net, self._options
        mode = "structural" if evidence.is_structural else "exact"
        report = Report(net.name, mode, len(net.places), len(net.transitions), [], self._rules)
        stuck, bounded, live = map(
            self._decide, (defaults.NoDeadlock(), defaults.Bounded(), defaults.NoDeadTransition())
        )
        general = [stuck, bounded, live]
        if isinstance(evidence.system, Exact):
            general.append(defaults.NoFault().examine(evidence))
        if self._ends.sink:
            completes, cleanly = self._decide(defaults.CanComplete()), self._decide(defaults.CompletesProperly())
            general += [completes, cleanly]
            _assess_soundness(report, completes, cleanly, live, bounded)
        if self._ends.exist and (endings_of(net) or net.final_markings or not self._ends.sink) and options.defaults:
            general.append(self._decide(can_finish()))
        report.findings = [*map(self._decide, self._properties), *(general if options.defaults else ())]
        report.limit, report.bounds = evidence.space.limit, evidence.system.bounds
        report.bounded = bounded.holds if bounded.is_settled else None
        if report.bounded is not False:
            report.deadlock_other_than_final = None if stuck.holds is None else not stuck.holds
            _add_figures(report, evidence, counted=bounded.ok)
        return report

    def _decide(self, claim: Property) -> Finding:
        """Try the state space, then a proof from the arcs, then a small structural search."""
        finding, mode = claim.examine(self._evidence), self._options.mode
        if finding.is_settled or mode == "exact":
            return finding
        if proof := claim.proof(self._rules):
            return Finding(claim.claim, Verdict.PROVED, proof)
        if isinstance(self._evidence.system, Exact) and (second := claim.examine(self._structural_evidence)).is_settled:
            return second
        return finding

    @cached_property
    def _structural_evidence(self) -> Evidence:
        return self._explore(self._structural_system(), FALLBACK_STATES)

    def _exact_system(self) -> System | None:
        net, options = self._net, self._options
        domains = Domains(net, options.samples)
        reductions = {getattr(place, "name", str(place)): reduce for place, reduce in options.reduce.items()}
        if unknown := reductions.keys() - net.places.keys():
            raise BadInput(f"Net {net.name!r} has no place {min(unknown)!r} to reduce.")
        if domains.missing and (options.mode == "exact" or options.samples):
            raise BadInput(
                f"An exact check needs samples for {', '.join(domains.missing)}, whose types are not finite."
            )
        unset = [
            name for name, each in net.constants.items() if not each.default and name not in options.start.constants
        ]
        if (
            options.mode == "structural"
            or domains.missing
            or (unset and options.mode == "auto" and not options.samples)
        ):
            return None
        if is_plain(net, self._reserving):
            return Plain(net, self._marking)
        return Exact(
            net, self._marking, bind_constants(net, options.start.constants), domains, reductions, self._reserving
        )

    def _structural_system(self) -> System:
        caps = Counter[str]()
        for wanted in (*self._ends.caps, *(each.caps for each in self._properties)):
            caps |= Counter(wanted)
        return Structural(self._rules, self._reserving, caps)

    def _explore(self, system: System, max_states: int) -> Evidence:
        return Evidence(
            StateSpace(system, max_states, self._options.progress),
            self._ends,
            self._options.start,
            self._options.handled,
        )


def _assess_soundness(report: Report, completes: Finding, cleanly: Finding, live: Finding, bounded: Finding) -> None:
    parts = {"no_option_to_complete": completes, "improper_completion": cleanly, "dead_transitions": live}
    if bounded.holds is False:
        parts = {"unbounded": bounded}
    report.unsound_because = [name for name, finding in parts.items() if finding.holds is False]
    if report.unsound_because or all(map(_is_classical, parts.values())):
        report.sound = not report.unsound_because


def _is_classical(finding: Finding) -> bool:
    """Soundness is about what can fire, whichever of two conflicting transitions the engine would pick."""
    return finding.verdict is Verdict.PROVED or (finding.ok and finding.detail == IF_ANY_RIVAL_MAY_WIN)


def _add_figures(report: Report, evidence: Evidence, *, counted: bool) -> None:
    space = evidence.space
    can_stop = bool(evidence.stops or space.ended)
    if not evidence.is_structural and (can_stop or not space.limit):
        report.deadlock = can_stop
    if space.limit:
        return
    report.states, report.edges = len(space.states), len(space.targets)
    report.dead_transitions = defaults.dead_transitions(evidence)
    if isinstance(evidence.system, Exact) and any(map(has_reservations, space.states)):
        # Reservations are internal to the search, so count only markings and firings.
        markings = list(map(marking_of, space.states))
        edges = ((state, *edge) for state in space.explored for edge in space.edges(state))
        report.states = len(set(markings))
        report.edges = len({(markings[state], step) for state, step, _ in edges if step.action == "fire"})
    if counted:
        report.max_tokens_per_marking = space.most_tokens
        report.place_bounds = dict(zip(evidence.system.numbers, space.highest_counts(), strict=True))
