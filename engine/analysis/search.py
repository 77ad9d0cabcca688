"""The state space, found breadth first, so that the path to each state is a shortest one."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import islice

from enactor.engine.analysis.system import MarkingView, State, Step, System, Unknowable, can_repeat
from enactor.engine.errors import BadInput, locate
from enactor.engine.net.definition import Ending, endings_of
from enactor.engine.progress import Progress

MAX_BYTES = 1024**3
MAX_TOKENS = 2**30
_CHECK_EVERY = 2048
_CHECK_LARGE_EVERY = 16
_LARGE_STATE_TOKENS = 10_000
_LONGEST_PATH_COMPARED = 512


class StateSpace:
    """States are numbered in the order found. Those before `len(offsets) - 1` have had their edges followed."""

    def __init__(self, system: System, max_states: int, progress: Progress | None = None) -> None:
        self.system = system
        self.states: list[State] = [system.initial]
        self.parents, self.via = array("i", [-1]), list[Step | None]([None])
        self.offsets, self.targets, self.steps = array("Q", [0]), array("I"), list[Step]()
        self.ended: dict[int, bool] = {}
        """The states in which an end condition holds; False where that is only possible."""
        self.most_tokens = sum(system.counts(system.initial))
        self.limit: str | None = None
        """Why the search stopped short."""
        self.growth: tuple[int, list[str]] | None = None
        """A state whose last steps can be repeated for ever, and the places that then fill."""
        self._compared = 0
        self._explore(max_states, progress)

    @property
    def explored(self) -> range:
        return range(len(self.offsets) - 1)

    def edges(self, state: int) -> Iterator[tuple[Step, int]]:
        span = slice(self.offsets[state], self.offsets[state + 1])
        return zip(self.steps[span], self.targets[span], strict=True)

    def is_dead(self, state: int) -> bool:
        return self.offsets[state] == self.offsets[state + 1]

    def path(self, state: int) -> list[Step]:
        return [step for each in self._ancestry(state) if (step := self.via[each])][::-1]

    def reaching(self, goals: Iterable[int]) -> bytearray:
        """For each state, whether one of the goals can be reached from it."""
        sources: list[list[int]] = [[] for _ in self.states]
        for state in self.explored:
            for target in self.targets[self.offsets[state] : self.offsets[state + 1]]:
                sources[target].append(state)
        reaches, pending = bytearray(len(self.states)), list(goals)
        while pending:
            if not reaches[state := pending.pop()]:
                reaches[state] = 1
                pending += sources[state]
        return reaches

    def highest_counts(self) -> list[int]:
        highest, states = list(self.system.counts(self.system.initial)), iter(self.states)
        while rows := list(map(self.system.counts, islice(states, 4096))):
            highest = list(map(max, highest, *rows))
        return highest

    def _explore(self, max_states: int, progress: Progress | None) -> None:
        system, states, targets, steps = self.system, self.states, self.targets, self.steps
        numbers, baseline, checked = {system.initial: 0}, None, 0
        for number, state in enumerate(states):
            if endings_of(system.net) and (ended := self._has_ended(state)) is not False:
                self.ended[number] = bool(ended)
            for step, after in () if self.ended.get(number) else system.successors(state):
                if (target := numbers.get(after)) is None:
                    target = numbers[after] = len(states)
                    self._add(after, number, step)
                targets.append(target)
                steps.append(step)
            self.offsets.append(len(targets))
            interval = _CHECK_EVERY if self.most_tokens < _LARGE_STATE_TOKENS else _CHECK_LARGE_EVERY
            if number + len(states) >= checked + interval:  # Both, since one state can have thousands of successors.
                baseline, checked = baseline or _memory_used(), number + len(states)
                self._check_limits(number, baseline)
                if progress:
                    progress(len(states), max_states)
            if len(states) > max_states:
                self.limit = f"the limit of {max_states:,} states was reached"
            if self.limit:
                return

    def _add(self, state: State, parent: int, step: Step) -> None:
        self.states.append(state)
        self.parents.append(parent)
        self.via.append(step)
        # An unbounded net keeps reaching a new highest token count, so only such states are compared with their path.
        if (tokens := sum(self.system.counts(state))) > self.most_tokens:
            self.most_tokens = tokens
            self._look_for_growth(len(self.states) - 1)
            if tokens > MAX_TOKENS:
                self.limit = f"the limit of {MAX_TOKENS:,} tokens was reached"

    def _check_limits(self, number: int, baseline: int) -> None:
        if _memory_used() - baseline > MAX_BYTES:
            self.limit = f"the limit of {MAX_BYTES // 1024**2:,} MB was reached, at {len(self.states):,} states"
        if number >= 2 * self._compared:  # Now and then, since a state that covers another need not have the most.
            self._compared = number
            for each in islice(self._ancestry(number), _LONGEST_PATH_COMPARED):
                self._look_for_growth(each)

    def _look_for_growth(self, number: int) -> None:
        system, state = self.system, self.states[number]
        steps: list[Step] = []
        for later in islice(self._ancestry(number), _LONGEST_PATH_COMPARED):
            if self.growth or (step := self.via[later]) is None:
                return
            steps.append(step)
            if system.covers(state, earlier := self.states[self.parents[later]]):
                counts = zip(system.numbers, system.counts(state), system.counts(earlier), strict=True)
                if can_repeat(system.net, steps, grown := [place for place, now, then in counts if now > then]):
                    self.growth, self.limit = (number, grown), "the net is unbounded"

    def _ancestry(self, state: int) -> Iterator[int]:
        while state >= 0:
            yield state
            state = self.parents[state]

    def _has_ended(self, state: State) -> bool | None:
        answers = [holds(ending, self.system, state) for ending in endings_of(self.system.net)]
        return True in answers or (None if None in answers else False)


def holds(condition: Ending, system: System, state: State) -> bool | None:
    """None if this way of exploring cannot tell."""
    counts, numbers = system.counts(state), system.numbers
    if not all(counts[numbers[each.name]] for each in condition.marked):
        return False
    if any(counts[numbers[each.name]] for each in condition.empty):
        return False
    try:
        return all(test(MarkingView(system, state)) for test in condition.predicates)  # type: ignore[arg-type]
    except Unknowable:
        return None
    except Exception as error:
        raise BadInput(f"A condition on the marking raised {locate(error)}") from error


def _memory_used() -> int:
    import psutil

    return psutil.Process().memory_info().rss
