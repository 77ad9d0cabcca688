"""One enactment as a pure state machine: inputs and the time go in, events and attempts come out.

A step always runs in this order, which is the whole of the engine's scheduling:

    1. each input in turn: starts from outside, a cancel, a resume, other mail, and then drivers' reports
    2. after a resume, the work that was cut off and that none of those inputs has settled
    3. the work started from outside whose time is up, and then each timer that is due, earliest first
    4. starting drivers, and offering what is left to people

After every firing, automatic transitions fire until none is enabled. The marking is then **settled**, and a driver's
result only ever fires in such a marking. Nothing here does I/O: the caller commits the step's batch, and only then
starts its attempts.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from enactor.engine.errors import FiringError, describe
from enactor.engine.kernel.dispatch import Dispatcher
from enactor.engine.kernel.driver import Driver
from enactor.engine.kernel.execution import Execution
from enactor.engine.kernel.outcomes import Outcomes
from enactor.engine.kernel.reports import Attempt, Report, Resume
from enactor.engine.log.commands import SIGNAL, Command, NameSnapshot, SendSignal, StartWork, precedence
from enactor.engine.log.events import Kind
from enactor.engine.log.store import Status
from enactor.engine.net.marking import Binding

MAX_STEP_CHARS = 256 * 1024 * 1024

T = TypeVar("T")

Input = Command | Report | Resume


class Machine:
    def __init__(self, execution: Execution, drivers: Mapping[str, Driver], running: Iterable[Attempt] = ()) -> None:
        self.journal, self.state = execution.journal, execution.state
        self._execution, self._agenda, self._drivers = execution, execution.agenda, drivers
        self._dispatcher = Dispatcher(execution, drivers, running)
        self._outcomes = Outcomes(execution, self._dispatcher)
        self._firings_left = 0
        self._is_early = self.journal.now_ms < self.state.not_before_ms
        """Whether it was queued for later, and that time has not come."""
        self._stop_places = {each.stop_when for each in execution.net.transitions.values() if each.stop_when}
        self.timer_ms: int | None = None
        """When the net's next delay runs out, or the time limit of work that was started from outside."""

    @property
    def retry_ms(self) -> int | None:
        """When the next wait between attempts is over."""
        return None if self.state.stop else self._dispatcher.retry_ms

    @property
    def roles_without_room(self) -> list[str]:
        """The roles that the last step had no room for."""
        return [] if self.state.stop else [head.workitem.role for head in self._dispatcher.heads()]

    @property
    def unable(self) -> str | None:
        """Why some work has to be left for another process, if any has."""
        return None if self.state.stop else next(iter(self._dispatcher.left_to_others.values()), None)

    @property
    def wants_people(self) -> bool:
        return any(work.listed and not work.standing for work in self.state.work.values())

    @property
    def status(self) -> Status:
        if self.state.stop:
            return Status(self.state.stop.status)
        if self._dispatcher.running or self._dispatcher.has_queued or self._dispatcher.left_to_others:
            return Status.RUNNING
        live = (work for work in self.state.work.values() if work.listed or work.reserves)
        if any(work.is_running_here for work in self.journal.under_way().values()):
            return Status.RUNNING
        if self.timer_ms is not None or self.retry_ms is not None:
            return Status.WAITING
        return Status.WAITING if any(not work.standing or work.role == SIGNAL for work in live) else Status.IDLE

    def step(
        self, now_ms: int, inputs: Iterable[Input], *, starting: bool = True, room: Mapping[str, int] | None = None
    ) -> tuple[list[Attempt], list[Attempt]]:
        """Advance, and give the attempts to start and the attempts to cancel.

        None starts unless `starting`. A role that is in `room` starts no more than the number given there.
        """
        self.journal.now_ms, dispatcher = now_ms, self._dispatcher
        self._is_early = now_ms < self.state.not_before_ms
        dispatcher.room = dict(room or {}) if starting else dict.fromkeys(self._drivers, 0)
        self._reset_firing_limit()
        resumed = False
        for each in sorted(inputs, key=_precedence):
            resumed |= isinstance(each, Resume)
            self._guarded(self._take, each)
        if resumed:
            for key in [key for key in self.state.work if key not in dispatcher.running]:
                self._guarded(self._outcomes.recover, key)
        self._guarded(self._run_timers_and_dispatch, now_ms)
        if self.state.stop:
            self._after_stop()
        to_start, to_cancel = dispatcher.to_start, dispatcher.to_cancel
        dispatcher.to_start, dispatcher.to_cancel = [], []
        return [each for each in to_start if each not in to_cancel] if to_cancel else to_start, to_cancel

    def review(self, work_key: str) -> None:
        """Have the next step ask for this work's policy again."""
        self._dispatcher.review(work_key)

    def settle(self) -> None:
        """Fire only the automatic transitions, as a resume does before the mail is applied."""
        self._reset_firing_limit()
        self._guarded(self._take, Resume(False))

    def _reset_firing_limit(self) -> None:
        """The limit grows with the marking, so that consuming many tokens is not mistaken for an endless loop."""
        self._firings_left = self._execution.net.max_automatic_firings + 10 * len(self.state.tokens)

    def _guarded(self, action: Callable[[T], None], argument: T) -> None:
        """An error in the net's own code fails the enactment, and the step goes on to record the other inputs."""
        try:
            action(argument)
        except FiringError as error:
            self.journal.halt(Kind.FAILED, error.transition, describe(error))

    def _take(self, given: Input) -> None:
        if isinstance(given, Resume):
            if given.revives and self.state.stop and not self.state.ended:
                self.journal.append(Kind.RESUMED, {})
            if (
                not self.state.stop and self._agenda.has_ended()
            ):  # A fork of a finished run: mail may still continue it.
                return
        elif isinstance(given, Command):
            if isinstance(given, SendSignal):
                self._reset_firing_limit()  # There may be any number of them.
                # One that was sent after a deadline must not overtake it.
                self._guarded(self._run_timers, min(given.at_ms, self.journal.now_ms))
            self._outcomes.apply(given)
            if isinstance(given, StartWork | NameSnapshot):  # Nothing may fire ahead of the next start, or a cancel.
                return
        else:
            self._outcomes.report(given)
        self._settle()

    def _run_timers_and_dispatch(self, now_ms: int) -> None:
        if self._is_early:
            self.timer_ms = self.state.not_before_ms
            return
        limit_ms = None if self.state.stop else self._outcomes.expire(now_ms)
        self._settle()
        while not self.state.stop:
            self._run_timers(now_ms)
            if self.state.stop:
                return
            if any(map(self._agenda.marking.count, self._stop_places)):
                self._outcomes.stop_marked()
            self._dispatcher.dispatch(now_ms)
            self.timer_ms = self._agenda.due_ms()
            # Once a token is reserved, another of equal value is bound instead, and its timer can be due already.
            if self.timer_ms is None or self.timer_ms > now_ms:
                break
        if limit_ms is not None:
            self.timer_ms = min(limit_ms, self.timer_ms or limit_ms)
        if self.status is Status.IDLE and not any(work.listed for work in self.state.work.values()):
            self.journal.end("implicit")

    def _run_timers(self, until_ms: int) -> None:
        while not (self.state.stop or self._is_early) and (binding := self._agenda.next_due(until_ms)):
            self._occur(binding)
            self._settle()

    def _settle(self) -> None:
        while not (self.state.stop or self._is_early):
            if self._agenda.has_ended():
                self.journal.end("explicit")
            elif binding := self._agenda.next_automatic():
                self._occur(binding)
            elif not (self._execution.held and self._outcomes.fire_held()):
                return

    def _occur(self, binding: Binding) -> None:
        self._firings_left -= 1
        if self._firings_left >= 0 and self.journal.pending_chars <= MAX_STEP_CHARS:
            self._execution.occur(binding)
            return
        reason = (
            f"Automatic transitions kept firing, {binding.transition.name!r} among them, with no driver or delay in "
            "between. Fix the loop, or raise the net's max_automatic_firings, and resume."
        )
        self.journal.halt(Kind.PAUSED, "max_automatic_firings", reason)

    def _after_stop(self) -> None:
        """Cancel work and withdraw offers, without asking the agenda: the net's code may be what is broken."""
        self.timer_ms = None
        if self.state.ended:
            for key in list(self._dispatcher.running):
                self._dispatcher.cancel(key)
        self.journal.withdraw_stale_offers()


def _precedence(given: Input) -> int:
    """A cancel is final, so nothing may finish the enactment ahead of it.

    A resume clears only the failure that it found, never one that the mail brings: that would run again
    the very work that someone has just declared to have failed.
    """
    if isinstance(given, Command):
        return precedence(given)
    return 1 if isinstance(given, Resume) else 3
