"""What becomes of a piece of work when its driver reports, or someone decides on it.

Two rules shape all of this. A result is always recorded: it fires, is held until it can, or is recorded
as late. And unsafe work that has begun runs again only if its policy grants a retry, or a person says so.
"""

from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json, to_json

from enactor.engine.errors import BadInput, FiringError, describe, locate
from enactor.engine.kernel.dispatch import Dispatcher
from enactor.engine.kernel.driver import Completion
from enactor.engine.kernel.execution import Execution, Result
from enactor.engine.kernel.firing import bind_free
from enactor.engine.kernel.reports import Attempt, Doubted, Failed, Finished, Halted, Lost, Report, Suspended
from enactor.engine.kernel.retries import next_attempt
from enactor.engine.log.commands import Command, CompleteWork, DeliverResult, FailWork, RetryWork, SendSignal, StartWork
from enactor.engine.log.events import Body, Kind
from enactor.engine.log.journal import ENGINE, about
from enactor.engine.log.work import Options, Phase, Safety
from enactor.engine.net.colours import Colour
from enactor.engine.net.marking import Binding
from enactor.engine.net.value_scan import brief

IF_HARMLESS = "If it changes nothing, declare it with read_only=True, and nobody will be asked."
NOT_REPEATED = "It is not retry-safe, so it is in doubt: to run it again, resolve it with a retry, and resume."


class Outcomes:
    def __init__(self, execution: Execution, dispatcher: Dispatcher) -> None:
        self._execution, self._dispatcher = execution, dispatcher
        self._journal, self._state = execution.journal, execution.state
        self._cancelled: set[str] = set()

    def report(self, report: Report) -> None:
        attempt = report.attempt
        key, number = attempt.workitem.work_key, attempt.workitem.attempt
        is_running = self._dispatcher.running.get(key) is attempt
        if is_running:
            self._dispatcher.finish(key)
        while attempt.workitem.discarded:
            self._record_late(Finished(attempt, attempt.workitem.discarded.pop(0)))
        work = self._journal.work(key)
        is_ours = work.started_as == number and work.ticket_digest is None
        wanted = is_ours or (is_running and not work.reserves and work.attempt == number)
        if not wanted or self._state.ended or (work.phase is Phase.IN_DOUBT and not isinstance(report, Finished)):
            self._record_late(report)
            return
        match report:
            case Finished(_, completion):
                self._finished(attempt, completion)
            case Failed():
                self._failed(report)
            case Doubted(_, reason, repeats):
                self._execution.move(Kind.DOUBTED, key, {"repeats": [*repeats]} if repeats else {}, reason=reason)
            case Lost(_, _, True) if work.safety is Safety.IDEMPOTENT:
                pass  # It stays started, and so keeps its tokens until a resume starts it again.
            case Lost(_, reason, begun) if work.phase is Phase.STARTED:
                self.cut_off(key, reason, begun=begun)
            case Suspended() if work.phase is Phase.STARTED:
                self._execution.move(Kind.SUSPENDED, key, {"child": report.child_id}, attempt.actor)
            case Halted(_, reason, limit):
                if work.phase is Phase.STARTED:
                    self._release(key, attempt.actor, reason)
                self._journal.halt(Kind.PAUSED if limit else Kind.FAILED, limit, reason)

    def apply(self, command: Command) -> None:
        """Apply any command."""
        key, work = command.work, self._journal.work(command.work)
        match command:
            case CompleteWork() | DeliverResult() if command.settles(work):
                self._apply_result(command)
            case RetryWork() if command.settles(work):
                self._release(key, command.by, command.note or "decided to run it again")
            case FailWork() if command.settles(work):
                self._fail(key, command.note or "It was cut off, and was then declared to have failed.", command.by)
            case SendSignal() if not self._state.ended:
                self._signal(command)
            case _:
                self._journal.apply(command)
        if isinstance(command, StartWork) and (work := self._journal.work(key)).reserves:
            self._execution.agenda.reserve(work.took)
            self._dispatcher.cancel(key)

    def expire(self, now_ms: int) -> int | None:
        """Cut off the work started from outside whose time is up, and give the earliest time limit that remains."""
        if not (under_way := self._journal.under_way()):
            return None
        limits = {key: work.deadline_ms or 0 for key, work in under_way.items() if work.ticket_digest}
        for key in [key for key, limit_ms in limits.items() if limit_ms <= now_ms]:
            self.cut_off(key, "It was started from outside, and its time limit passed with no result.")
            del limits[key]
        return min(limits.values(), default=None)

    def cut_off(self, key: str, reason: str, *, begun: bool = True) -> None:
        work = self._journal.work(key)
        if begun and work.safety is Safety.UNSAFE:
            self._execution.move(Kind.DOUBTED, key, {}, reason=f"{reason.removesuffix('.')}. {IF_HARMLESS}")
        else:  # It has not failed, but neither does a restart give it a new allowance of retries.
            self._release(key, ENGINE, reason, {"failures": work.failures} if work.failures else None)

    def recover(self, key: str) -> None:
        """Restart, or put in doubt, work that an earlier runner left started or suspended."""
        work = self._journal.work(key)
        choice, phase, safety = self._execution.bind(work.options), work.phase, work.safety
        if phase is Phase.SUSPENDED and not choice:
            self._execution.move(Kind.DOUBTED, key, {}, reason="A token that it read has gone while its child ran.")
        elif phase is Phase.SUSPENDED:
            if (attempt := self._dispatcher.plan(key, choice)) and self._dispatcher.is_able(attempt):
                self._dispatcher.run(attempt)
        elif work.is_running_here and not (safety is Safety.IDEMPOTENT and self._state.stop):
            self.cut_off(key, "The process stopped while this was running.")
            # Restart it before any timer fires: its effect may have happened, so no rival may take its tokens.
            attempt = self._dispatcher.plan(key, choice) if safety is Safety.IDEMPOTENT and choice else None
            if attempt and self._dispatcher.is_able(attempt):
                self._dispatcher.start(attempt)

    def stop_marked(self) -> None:
        """Stop the work whose `stop_when` place is marked. Its driver, or its child, then reports as usual."""
        for key, work in list(self._state.work.items()):
            if work.phase is Phase.STARTED and self._is_stopped(work.options):
                self._dispatcher.interrupt(key)
            elif work.child and work.child not in self._cancelled and self._is_stopped(work.options):
                self._cancelled.add(work.child)
                self._journal.abandoned.append(work.child)

    def withdraw(self, key: str) -> None:
        if self._journal.work(key).phase is not Phase.ENABLED:
            self._execution.move(Kind.WITHDRAWN, key, {})
        self._dispatcher.review(key)

    def fire_held(self) -> bool:
        """Fire one held result, and say whether one fired. One that no longer can is withdrawn or put in doubt."""
        for key, result in list(self._execution.held.items()):
            work = self._journal.work(key)
            binding = self._execution.bind_one(work.options, result.transition)
            if binding and self._can_fire(key, binding):
                self._execution.occur(binding, key, result)
                self._dispatcher.review(key)
                return True
            if work.phase is Phase.HELD and work.has_effect:
                reason = f"The work is done and its result is recorded, but {result.transition!r} is no longer enabled."
                self._execution.move(Kind.DOUBTED, key, {}, reason=reason)
            elif work.phase is Phase.HELD and not binding:
                self.withdraw(key)
        return False

    def _finished(self, attempt: Attempt, completion: Completion) -> None:
        key, work = attempt.workitem.work_key, self._journal.work(attempt.workitem.work_key)
        try:
            result = checked(attempt, completion)
        except BadInput as error:
            reason = describe(error)
            if work.safety is Safety.UNSAFE:  # It has had its effect, so it must not simply be offered again.
                self._execution.move(Kind.DOUBTED, key, {}, attempt.actor, reason=reason)
            else:
                self._give_up(key, attempt, reason, attempt.actor)
        else:
            self._complete_attempt(attempt, result)

    def _apply_result(self, command: CompleteWork | DeliverResult) -> None:
        key, work = command.work, self._journal.work(command.work)
        try:
            if command.transition not in work.options:
                raise BadInput(f"{command.transition!r} is no longer among the options.")
            transition = self._execution.net.transitions[command.transition]
            free = bind_free(transition, command.binding, Colour.parse)
        except (Exception, SystemExit) as error:  # It passed the stored schema, but not the colour's own validators.
            self._journal.record_late(command)
            again = Kind.RELEASED if work.phase is Phase.OFFERED else Kind.DOUBTED
            self._execution.move(again, key, {}, reason=f"The decision by {command.by} was refused: {describe(error)}")
            self._dispatcher.review(key)
        else:
            result = Result(transition.name, free, command.by, command.note, command.at_ms)
            self._complete(key, work.role, work.options, result)

    def _signal(self, command: SendSignal) -> None:
        """It fires even while the enactment is halted, so that signals keep their order."""
        execution = self._execution
        try:
            transition = execution.net.transitions.get(command.transition)
            if transition is None or transition.inputs:
                raise BadInput(f"The net no longer has {command.transition!r}.")
            free = bind_free(transition, command.binding, Colour.parse)
            result = Result(transition.name, free, command.by, None, command.at_ms)
            execution.occur(Binding(transition, {}, execution.agenda.constants), None, result)
        except (Exception, SystemExit) as error:
            self._journal.record_late(command, f"The signal was refused: {describe(error)}")

    def _is_stopped(self, options: Options) -> bool:
        places = (self._execution.net.transitions[name].stop_when for name in options)
        return any(place and self._execution.agenda.marking.count(place) for place in places)

    def _fail(self, key: str, reason: str, actor: str) -> None:
        attempt = None
        try:
            if choice := self._execution.bind(self._journal.work(key).options):
                attempt = self._dispatcher.plan(key, choice)
        finally:  # An accepted decision is final, so it is applied even if the driver's `policy` raises.
            self._give_up(key, attempt, reason, actor)

    def _complete_attempt(self, attempt: Attempt, result: Result) -> None:
        workitem = attempt.workitem
        work = self._journal.work(workitem.work_key)
        self._complete(workitem.work_key, workitem.role, work.options if work.reserves else workitem.options(), result)

    def _complete(self, key: str, role: str, options: Options, result: Result) -> None:
        execution, work = self._execution, self._journal.work(key)
        self._dispatcher.cancel(key)
        binding = execution.bind_one(options, result.transition)
        if binding is None and not work.has_effect:
            execution.record_late(key, work.attempt, result)
            self.withdraw(key)
            return
        try:
            if binding and self._state.stop is None and self._can_fire(key, binding):
                execution.occur(binding, key, result)
                return
        except FiringError:
            execution.hold(key, role, options, result)
            raise
        execution.hold(key, role, options, result)

    def _can_fire(self, key: str, binding: Binding) -> bool:
        agenda = self._execution.agenda
        return agenda.allows(binding) and (self._journal.work(key).reserves or not agenda.is_reserved(binding))

    def _failed(self, report: Failed) -> None:
        attempt, key = report.attempt, report.attempt.workitem.work_key
        retry = next_attempt(report, self._journal.work(key), self._journal.now_ms)
        if isinstance(retry, str):
            self._give_up(key, attempt, retry, attempt.actor)
        else:
            self._release(key, attempt.actor, report.reason, retry)

    def _give_up(self, key: str, attempt: Attempt | None, reason: str, actor: str) -> None:
        if attempt and attempt.policy.on_failure:
            try:
                result = checked(attempt, attempt.policy.on_failure(attempt.workitem, reason))
            except (Exception, SystemExit) as error:
                reason = f"{reason} Its on_failure then raised {locate(error)}"
            else:
                result.actor = actor
                self._complete_attempt(attempt, result)
                return
        work = self._journal.work(key)
        is_doubtful = work.phase is Phase.STARTED and work.safety is Safety.UNSAFE
        if self._is_stopped(work.options):  # The net asked for this, and will take the tokens itself.
            self._execution.move(Kind.DOUBTED if is_doubtful else Kind.WITHDRAWN, key, {}, actor, reason=reason)
            self._dispatcher.review(key)
            return
        if self._fire_failure(key, attempt, reason, actor):
            return
        if is_doubtful and work.is_running_here:
            self._execution.move(Kind.DOUBTED, key, {}, actor, reason=reason)
            reason = f"{reason.removesuffix('.')}. {NOT_REPEATED}"
        else:
            self._release(key, actor, reason, {"failed": True})
        self._journal.halt(Kind.FAILED, attempt.workitem.transitions[0] if attempt else None, reason)

    def _fire_failure(self, key: str, attempt: Attempt | None, reason: str, actor: str) -> bool:
        """Complete the work with the net's failure transition, and say whether one was enabled."""
        work = self._journal.work(key)
        role, options = work.role, work.options
        if attempt and not work.reserves:
            role, options = attempt.workitem.role, attempt.workitem.options()
        for binding in self._execution.bind(options).values():
            if (failure := binding.transition.on_failure) and self._can_fire(key, binding):
                free = bind_free(failure, dict.fromkeys(failure.free, reason))
                self._complete(key, role, options, Result(failure.name, free, actor, {"failure": reason}))
                return True
        return False

    def _release(self, key: str, actor: str, reason: str, body: Body | None = None) -> None:
        self._execution.move(Kind.RELEASED, key, body or {}, actor, reason=reason)
        self._dispatcher.review(key)

    def _record_late(self, report: Report) -> None:
        attempt = report.attempt
        key, number = attempt.workitem.work_key, attempt.workitem.attempt
        reason = report.reason if isinstance(report, Failed) and attempt.policy.reserves else None
        if isinstance(report, Finished):
            try:
                self._execution.record_late(key, number, checked(attempt, report.completion))
            except BadInput as error:
                reason = describe(error)
        if reason is not None:
            self._journal.append(Kind.LATE, about(key, number), attempt.actor, reason=reason)


def checked(attempt: Attempt, completion: Completion) -> Result:
    """Check a driver's completion against the choice that it was given. Raises BadInput, quoting what it gave."""
    if not isinstance(completion, Completion):
        raise BadInput(f"The driver gave {brief(completion, 2000)}, not workitem.complete(...).")
    choice, free, actor = attempt.workitem.choice, completion.free, completion.actor or attempt.actor
    try:
        if not (isinstance(completion.transition, str) and completion.transition in choice):
            raise BadInput(f"Choose from {', '.join(choice)}: return workitem.complete(transition, ...).")
        if not (isinstance(free, (dict, Mapping)) and all(isinstance(name, str) for name in free)):
            raise BadInput("A free binding gives each variable by its name.")
        if not (isinstance(actor, str) and actor.isprintable()):
            raise BadInput(f"The actor must be a printable name, not {brief(actor)}.")
        transition = choice[completion.transition].transition
        values = bind_free(transition, free, Colour.accept_trusted if transition.trusted else Colour.accept)
    except BadInput as error:
        raise BadInput(f"{describe(error).removesuffix('.')}. The driver gave {brief(free, 2000)}.") from error
    return Result(completion.transition, values, actor, _storable(completion.notes))


def _storable(notes: Any) -> Any:
    try:
        return None if notes is None else from_json(to_json(notes, inf_nan_mode="null"))
    except ValueError:
        return brief(notes, 2000)
