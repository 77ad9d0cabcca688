"""Moving a waiting enactment to a changed net.

Checking and migrating are the same procedure; a check just throws its events away. A token that keeps its
place and fits its colour is left alone, so the offers and timers that hang on it stay as they are. Any other
is taken and put anew by one `migrated` event, and keeps its time, so that no delay starts over.

Mail is applied on the new net, in the same commit, since no process may have the old one any more.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from enactor.engine.analysis.checking import Options, outlook
from enactor.engine.analysis.findings import Finding, Verdict
from enactor.engine.analysis.properties import Property, can_finish
from enactor.engine.control.edits import Draft, edit_log
from enactor.engine.control.internal_nets import require_ordinary_run
from enactor.engine.control.validation import checked_actor
from enactor.engine.errors import BadInput, ColourMismatch, FiringError, Refused, locate
from enactor.engine.history.migration.adjustment import Adjustment
from enactor.engine.history.migration.pending_work import Decided, Successors, decided
from enactor.engine.kernel.driver import Program
from enactor.engine.kernel.execution import Execution, pinned_change
from enactor.engine.kernel.firing import bind_constants
from enactor.engine.kernel.machine import Machine
from enactor.engine.log.commands import CancelEnactment, Command, FailWork, RetryWork, StartWork, Verb
from enactor.engine.log.events import Body, Event, Kind
from enactor.engine.log.journal import Journal
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.store import Status, Store
from enactor.engine.log.work import Phase, Safety, Work
from enactor.engine.net.colours import Value
from enactor.engine.net.definition import Net
from enactor.engine.net.marking import Marking
from enactor.engine.net.places import Place, Tokens, name_of
from enactor.engine.net.structure import Json, differences, structure_of
from enactor.engine.net.value_scan import brief

Route = str | Place[Any] | Callable[[Any], Tokens]
"""Where an old place's tokens go: another place, or a function from a token's JSON data to new tokens."""

_OTHERWISE = "resume it on the old net, move it to a net that keeps that transition and its places, or cancel it"


@dataclass(frozen=True)
class Migration:
    program: Program
    mapping: Mapping[str, Route] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    allow_stuck: bool = False
    goal: Property | None = field(default_factory=can_finish)
    options: Options = field(default_factory=Options)
    """How to check that a run can still reach its goal."""
    veto: Callable[[Json, Marking], str | None] = lambda old, marking: None
    """From the old structure and the new marking: why tokens that fit would now mean something else."""
    adjust: Callable[[Log, State, Sequence[Command]], tuple[Adjustment, Mapping[str, "Migration"]]] | None = None
    """From a run and its mail: what to change beside the mapping, and the migrations of children that move with it."""


@dataclass
class Fit:
    """Whether an enactment can go on in a new net."""

    id: str
    changes: list[str] = field(default_factory=list)
    """How the new net differs from the one that it is on."""
    problems: list[str] = field(default_factory=list)
    moved: int = 0
    """How many of its tokens the mapping changes or moves."""
    can_finish: Finding | None = None
    """The checker's verdict. None if its tokens do not fit, the net has no end, or there is no goal to check."""

    @property
    def ok(self) -> bool:
        return not self.problems

    def json(self) -> Json:
        return {"id": self.id, "ok": self.ok, **vars(self), "can_finish": self.can_finish and self.can_finish.json()}


class Misfit(Refused):
    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        listed = "".join(f"\n  - {problem}" for problem in fit.problems)
        super().__init__(f"Enactment {fit.id!r} does not fit the new net, and is unchanged:{listed}")


def check(store: Store, enactment: str, migration: Migration) -> Fit:
    """Writes nothing, and takes no lease."""
    log, mail = Log(store, enactment), store.mail(enactment)
    move = _Migrator(Journal.open(log, log.point(None)), log, mail.commands, migration)
    move.make("check")
    move.check_children()
    return move.fit


def migrate(store: Store, enactment: str, migration: Migration, by: str) -> Sequence[Event]:
    """Gives the events that it committed. Raises Misfit, or Owned if a process is running it, and changes nothing.

    Children that move with it are committed first, under its lease. After a crash in between, migrate it again.
    """

    def change(draft: Draft) -> None:
        move = _Migrator(draft.journal, draft.log, draft.mail, migration)
        move.make(checked_actor(by))
        move.check_children()
        if not move.fit.ok:
            raise Misfit(move.fit)
        for child, its_migration in move.children.items():
            migrate(store, child, its_migration, by)
        move.finish(draft)

    return edit_log(store, enactment, change)


class _Migrator:
    def __init__(self, journal: Journal, log: Log, mail: Sequence[Command], migration: Migration) -> None:
        require_ordinary_run(log.store.summary(log.enactment))
        self._journal, self._state, self._log, self._migration = journal, journal.state, log, migration
        self._net: Net = migration.program.net
        self._old, self._new = log.store.structure(self._state.fingerprint), structure_of(self._net)
        self._mail = list(mail)
        self._decided: dict[str, Decided] = {}
        """For the work that is changed, by its key."""
        self._took: dict[str, range] = {}
        """For each token that is mapped, where those that it becomes are in `_made`."""
        self._made: list[tuple[str, Value, int]] = []
        self._pieces: dict[str, str] = {}
        self._machine: Machine | None = None
        self._adjustment = Adjustment()
        self._waiting_for_children: list[Work] = []
        self.children: Mapping[str, Migration] = {}
        self.fit = Fit(log.enactment, list(differences(self._old, self._new.data)))

    def make(self, by: str) -> None:
        fit = self.fit
        if self._state.ended or any(isinstance(command, CancelEnactment) for command in self._mail):
            fit.problems.append("it has ended; to go on from it, fork it and migrate the fork")
            return
        if change := pinned_change(self._state, self._log.settings(self._state), self._migration.program):
            fit.problems.append(f"it {change}")  # Or no code could resume it: neither the old, nor the new.
        if self._migration.adjust:
            adjustment, self.children = self._migration.adjust(self._log, self._state, self._mail)
            if adjustment.problems:
                fit.problems += adjustment.problems
                return
            self._adjustment = adjustment if fit.changes else Adjustment()
        self._route_tokens()
        constants, disturbed = self._constants(), list(self._disturbed() if fit.changes else ())
        carried = [key for key in disturbed if self._journal.work(key).role not in self._adjustment.redone_roles]
        self._decided = {key: it for key in carried if (it := decided(self._journal, self._log, key, self._mail))}
        fit.moved, fit.problems = len(self._took), list(dict.fromkeys([*fit.problems, *self._obstacles(carried)]))
        if not fit.ok:
            return
        if fit.changes:
            for key in disturbed:
                self._withdraw(key, by)
            self._record(constants, by)
        self._try_out()

    def check_children(self) -> None:
        for child, migration in self.children.items():
            fit = check(self._log.store, child, migration)
            self.fit.problems += [f"its child {child}: {problem}" for problem in fit.problems]
            if not self._machine:  # Only the child differs.
                self.fit.changes += [f"its child {child}: {change}" for change in fit.changes]

    def finish(self, draft: Draft) -> None:
        if machine := self._machine:
            draft.applied_mail = True
            has_children = any(work.phase is Phase.SUSPENDED for work in self._state.work.values())
            goes_on = machine.status is Status.RUNNING or draft.status is Status.QUEUED or has_children
            draft.status = Status.QUEUED if goes_on and not self._state.stop else machine.status
            draft.due_ms = machine.timer_ms

    def _route_tokens(self) -> None:
        # On the new net already, it is left as it is: migrating twice must not apply a function twice.
        mapping = self._migration.mapping if self.fit.changes else {}
        for unknown in mapping.keys() - self._old["places"].keys():
            self.fit.problems.append(f"the mapping names {unknown!r}, which is no place of the net that it is on")
        tokens = self._state.tokens
        moves = {each: made for each, made in self._adjustment.moves.items() if tokens[each].place not in mapping}
        for token_id in [*(each for each in tokens if each not in moves), *moves]:
            place, ref, at_ms = tokens[token_id]
            try:
                data = self._log.values.get(ref, self._pieces)
                is_adjusted, route = token_id in moves, mapping.get(place, place)
                values = list(self._written(place, moves[token_id]) if is_adjusted else self._route(place, data, route))
            except BadInput as error:
                self.fit.problems.append(str(error))
                continue
            if place in mapping or is_adjusted:
                self._took[token_id] = range(len(self._made), len(self._made) + len(values))
                self._made += [(name, value, at_ms) for name, value in values]
        try:
            self._made += [(*each, self._journal.now_ms) for each in self._written("the run", self._adjustment.added)]
        except BadInput as error:
            self.fit.problems.append(str(error))
        # A new place starts as the net says, unless it stands in for an old one.
        heirs = {route if isinstance(route, str) else getattr(route, "name", None) for route in mapping.values()}
        heirs |= {name for name, _, _ in self._made}
        for name, new_place in self._net.places.items():
            if name not in self._old["places"] and name not in heirs:
                self._made += [(name, value, self._journal.now_ms) for value in new_place.initial]

    def _route(self, old: str, data: Any, route: Route) -> Iterator[tuple[str, Value]]:
        if isinstance(route, str | Place):
            name = name_of(route)
            if name not in self._net.places:
                raise BadInput(f"the tokens in {old!r} would be dropped: the new net has no place {name!r}")
            yield name, self._net.places[name].colour.read(data, f"a token of {old!r} does not fit {name!r}")
            return
        try:
            tokens = route(data)
        except Exception as error:
            raise BadInput(f"the mapping of {old!r} raised {locate(error)}") from error
        if not isinstance(tokens, Tokens) or not any(values for _, values in tokens):
            raise BadInput(f"a token of {old!r} would be dropped: its mapping gave {brief(tokens)}, not tokens")
        yield from self._written(old, tokens)

    def _written(self, old: str, tokens: Tokens) -> Iterator[tuple[str, Value]]:
        for place, values in tokens:
            if self._net.places.get(place.name) is not place:
                raise BadInput(f"the mapping of {old!r} puts a token in {place!r}, which is not of the new net")
            where = f"the mapping of {old!r} put a bad token in {place.name!r}"
            yield from ((place.name, place.colour.write(value, where)) for value in values)

    def _constants(self) -> dict[str, Value]:
        """Those that the enactment has keep their values, unless they are given."""
        given = dict(self._migration.constants)
        try:
            for name in (self._state.constants.keys() & self._net.constants.keys()) - given.keys():
                data = self._log.values.get(self._state.constants[name], self._pieces)
                given[name] = self._net.constants[name].colour.read(data, f"constant {name!r} does not fit").python
            return bind_constants(self._net, given)
        except BadInput as error:
            self.fit.problems.append(str(error))
            return {}

    def _disturbed(self) -> Iterator[str]:
        """The live work whose tokens move, or whose transitions do not bind as they did."""
        before, after = self._old["transitions"], self._new.data["transitions"]
        for key, work in self._state.work.items():
            changed = any(
                name not in after or _signature(before[name], work) != _signature(after[name], work)
                for name in work.options
            )
            if changed or work.role in self._adjustment.redone_roles or not work.token_ids.isdisjoint(self._took):
                yield key

    def _obstacles(self, disturbed: list[str]) -> Iterator[str]:
        started_outside = {command.work for command in self._mail if isinstance(command, StartWork)}
        for key in (key for key in disturbed if key not in self._decided):
            work = self._journal.work(key)
            names = " or ".join(work.options)
            if work.phase is Phase.IN_DOUBT:
                yield f"{names} is in doubt, and would be changed; resolve it first, which needs no code"
            elif work.ticket_digest or key in started_outside:
                yield f"{names} was started from outside, and would be changed; complete it or fail it first"
            elif work.phase is Phase.SUSPENDED and work.child in self._adjustment.kept_children:
                continue
            elif not (work.is_open or (work.is_running_here and work.safety is Safety.READ_ONLY)):
                yield f"{names} is {work.phase}, and would be changed; {_OTHERWISE}"

    def _withdraw(self, key: str, by: str) -> None:
        """A decision to run it again needs no successor: the new net takes up the tokens that this frees."""
        command = self._decided[key].command if key in self._decided else None
        self._mail = [
            each for each in self._mail if each is not command and (each.work, each.verb) != (key, Verb.START)
        ]
        if command and isinstance(command, RetryWork):
            del self._decided[key]
            self._journal.move(Kind.RELEASED, key, {}, command.by, reason=command.note or "decided to run it again")
            return
        work = replace(self._journal.work(key))
        self._journal.move(Kind.WITHDRAWN, key, {}, by)
        if work.phase is Phase.SUSPENDED and work.child in self._adjustment.kept_children:
            self._journal.abandoned.remove(work.child or "")
            self._waiting_for_children.append(work)

    def _carry(self, execution: Execution, heirs: Mapping[str, list[str]]) -> None:
        """Address what was decided on changed work to the new net's."""
        state, is_failed = self._state, self._state.stop and self._state.stop.status == Status.FAILED
        released = (work for work in state.work.values() if work.phase is Phase.ENABLED and work.reason)
        released = (work for work in released if is_failed or work.failed)
        failures = [work for work in released if not (work.cleared or self._took.keys().isdisjoint(work.took))]
        if state.ended or not (self._decided or failures or self._waiting_for_children):
            self._mail += [each.command for each in self._decided.values()]  # To be recorded as late.
            return
        successors, carried = Successors(execution, heirs, self._adjustment.interchangeable), []
        for work in self._waiting_for_children:
            if not successors.carry_child(work):
                self.fit.problems.append(f"the new net would not wait for its child {work.child}; {_OTHERWISE}")
        for work in failures:
            successors.carry_failure(work)
        for each in self._decided.values():
            try:
                carried.append(successors.carry(each))
            except BadInput as error:
                problem = f"what {each.command.by} decided is not applied yet, and {str(error).removesuffix('.')}"
                self.fit.problems.append(f"{problem}; {_OTHERWISE}")
        self._mail = carried + self._mail

    def _record(self, constants: Mapping[str, Value], by: str) -> None:
        packer = self._journal.packer()
        packer.learn(self._pieces)
        body: Body = {
            "net": self._new.fingerprint,
            "constants": {name: packer.value(value).ref for name, value in constants.items()},
            "took": list(self._took),
            "put": [(place, packer.value(value).ref) for place, value, _ in self._made],
            "born": [at_ms for _, _, at_ms in self._made],
        }
        settings, state = self._adjustment.settings, self._state
        inherited = state.inherited
        own = () if inherited is None else (made for each, made in self._took.items() if each not in inherited)
        optional: Body = {
            "settings": {name: packer.data(data) for name, data in settings.items() if data is not None},
            "unset": [name for name, data in settings.items() if data is None and name in state.settings],
            "notes": None if self._adjustment.notes is None else packer.data(self._adjustment.notes),
            "uninherited": [index for made in own for index in made],
        }
        body |= {name: item for name, item in optional.items() if item}
        self._journal.structure = self._new
        self._journal.append(Kind.MIGRATED, body, by, packer)
        self._log.values.remember(self._state.seq, packer.texts)

    def _try_out(self) -> None:
        """Load it into the new net, apply its mail and take one step, so that its offers are the new net's."""
        # The drivers' settings are not touched: those are for whoever resumes it to record.
        program = Program(self._net, self._migration.program.drivers)
        try:
            execution = Execution.of(self._journal, self._log, program)
        except ColourMismatch as error:
            self.fit.problems.append(str(error))
            return
        was_stopped, agenda, migration = self._state.stop, execution.agenda, self._migration
        finding = self.fit.can_finish = (
            outlook(self._net, agenda.marking, agenda.constants, migration.goal, migration.options)
            if migration.goal
            else None
        )
        if not self.fit.changes:
            return
        if objection := migration.veto(self._old, agenda.marking):
            self.fit.problems.append(objection)
        heirs = {token: [f"{self._state.seq}.{index}" for index in made] for token, made in self._took.items()}
        self._machine = Machine(execution, program.drivers)
        self._machine.settle()
        try:
            self._carry(execution, heirs)
        except FiringError as error:
            self.fit.problems.append(f"it would stop at once: {error}")
        if not self.fit.ok:
            return
        self._machine.step(self._journal.now_ms, self._mail, starting=False)
        is_to_fail = any(isinstance(command, FailWork) for command in self._mail)
        if (stop := self._state.stop) and not (was_stopped or is_to_fail) and stop.cause != "explicit":
            if stop.cause != "implicit":
                self.fit.problems.append(self._stop_reason())
            elif not any(event.kind == Kind.FIRED for event in self._journal.pending):
                self.fit.problems.append(
                    "none of the new net's transitions could fire, so it would end where it stands"
                )
        if self.fit.ok and finding and finding.verdict is Verdict.VIOLATED and not migration.allow_stuck:
            remedy = "to move it all the same, give allow_stuck or --allow-stuck"
            self.fit.problems.append(f"it could be left unable to finish: {finding.detail}; {remedy}")

    def _stop_reason(self) -> str:
        for event in self._journal.pending:
            self._log.values.remember(event.seq, event.values)
        return f"it would stop at once: {self._log.reason(self._state)}"


def _signature(transition: Json, work: Work) -> object:
    """A person may have been shown the schemas of an offer. Any other work is checked against the new ones."""
    arcs = {name: (arc["kind"], arc["place"], arc.get("count")) for name, arc in transition["inputs"].items()}
    is_offered = work.phase is Phase.OFFERED
    return transition["role"], arcs, {name: is_offered and free["schema"] for name, free in transition["free"].items()}
