"""Making a rerun, and storing it.

A rerun runs in a store of its own, in memory, and is copied to the real one only once it has ended. So no worker, inbox
or hook ever sees one that could go on, even after a kill. Only a fork could revive it, and forking one is refused.
"""

import asyncio
import io
from collections.abc import Coroutine
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

from enactor.drivers.agent.budget import checked_max_cost
from enactor.drivers.agent.deps import Deps, DepsResolver, RunInfo
from enactor.drivers.agent.driver import AgentDriver
from enactor.drivers.agent.gate_driver import GateDriver
from enactor.drivers.agent.prices import Amount, no_price
from enactor.drivers.rerun import vendor_tools
from enactor.drivers.rerun.driver import LOG, Options, RerunDriver, StandIn
from enactor.drivers.rerun.playback import Playback
from enactor.drivers.rerun.record import Record
from enactor.drivers.rerun.report import RERUN, Basis, Rerun, Reruns, report_of, side_of
from enactor.drivers.tools.context import refuse_in_workflow
from enactor.drivers.workflow.driver import WorkflowDriver
from enactor.drivers.workflow.guards import install_guards
from enactor.engine.control.cancellation import cancel
from enactor.engine.control.internal_nets import require_ordinary_run
from enactor.engine.errors import BadInput, Refused, no_enactment
from enactor.engine.kernel.driver import Program, Start
from enactor.engine.log.events import Kind
from enactor.engine.log.reading import Log
from enactor.engine.log.store import RERUN_OF, Summary
from enactor.engine.net.seq import Seq
from enactor.engine.runtime.runtime import Runtime
from enactor.engine.runtime.threads import in_thread
from enactor.nets.agent.calls import Ready
from enactor.nets.agent.loop import TOOLS, USER
from enactor.nets.agent.messages import Origin
from enactor.nets.agent.shapes import NAME, agent_net
from enactor.nets.model_steps import ASK_AGAIN, NEXT_STEP
from enactor.nets.rerun import RerunNet
from enactor.nets.workflow import WORKFLOW, workflow_net
from enactor.session import background, exports
from enactor.session.histories import dialog_of
from enactor.session.names import new_id
from enactor.session.signals import wait_interruptibly
from enactor.storage.admin import SqlAdmin
from enactor.storage.locations import MEMORY
from enactor.storage.store import SqlStore

T = TypeVar("T")

STOP_SECONDS = 10


class App(Protocol):
    """An `Agent` or a `Workflow`."""

    def _own_program(self) -> Program: ...


@dataclass(frozen=True)
class Rerunner:
    """An app, and how to rerun it."""

    program: Program
    driver: GateDriver
    options: Options
    deps: Deps | None

    @classmethod
    def of(
        cls,
        app: App,
        stand_in: StandIn | None = None,
        run_read_only: bool = False,
        max_cost: Amount | None = None,
        deps: Any = None,
        *,
        has_model: bool = True,
    ) -> "Rerunner":
        """Raises BadInput."""
        refuse_in_workflow("A rerun")
        program = app._own_program() if hasattr(app, "_own_program") else None
        if not (program and isinstance(driver := program.drivers.get(TOOLS), GateDriver)):
            raise BadInput(f"A rerun takes an Agent or a workflow, not {app!r:.80}.")
        if not (stand_in is None or callable(stand_in)):
            raise BadInput(f"stand_in is a function from a call to its result, not {stand_in!r:.80}.")
        if not isinstance(run_read_only, bool):
            raise BadInput(f"run_read_only is True or False, not {run_read_only!r:.80}.")
        options = Options(stand_in, run_read_only, checked_max_cost(max_cost), has_model)
        if has_model and isinstance(driver, AgentDriver):
            _require_fit_models(driver, options)
        install_guards()
        return cls(program, driver, options, driver.deps if deps is None else Deps.of(deps))

    def why_not_its_own(self, log: Log) -> str | None:
        """Among many runs, an app takes those of its kind and, if it has a name, of its name."""
        theirs, ours = log.settings(log.state()), self.program.settings
        is_own = _kind(theirs) == _kind(ours) and all(
            theirs.get(it) == ours[it] for it in (NAME, WORKFLOW) if it in ours
        )
        return None if is_own else "It is a run of another app."

    def after(self, earlier: Reruns) -> "Rerunner | None":
        """With what these have left of `max_cost`. None if that is nothing, or is not known."""
        if (limit := self.options.max_cost) is None:
            return self
        if (spent := earlier.cost) is None or spent >= limit:
            return None
        return replace(self, options=replace(self.options, max_cost=limit - spent))

    async def rerun(self, store: SqlStore, id: str, at: int | str | None = None) -> Rerun:
        """With a model it is stored, even if it is cancelled, since what it has spent is real."""
        if self.options.has_model:
            store.database.require_writable()
        summary, playback = await in_thread(partial(self._read, Log(store, id), at))
        program, start, driver = await in_thread(partial(self._prepare, summary, playback))
        with closing(await in_thread(partial(_Scratch, store))) as scratch:
            log = Log(scratch, new_id())
            try:
                await driver.play(Runtime(scratch), log.enactment, program, start)
            except asyncio.CancelledError:
                with suppress(Refused):
                    if scratch.summary(log.enactment):
                        self._finish(log, store, summary, "It was interrupted.")
                raise
            return await in_thread(partial(self._finish, log, store, summary, None))

    def _read(self, log: Log, at: int | str | None) -> tuple[Summary, Playback]:
        if (summary := log.store.summary(log.enactment)) is None:
            raise no_enactment(log.enactment)
        after = 0 if at is None else log.point(at)
        require_ordinary_run(summary)
        if (theirs := _kind(log.settings(log.state()))) != (ours := _kind(self.program.settings)):
            raise BadInput(f"{summary.id!r} is a run of {theirs}, so {ours} cannot rerun it.")
        record = Record(log)
        return summary, Playback(record, after if self.options.has_model else record.until)

    def _prepare(self, summary: Summary, playback: Playback) -> tuple[Program, Start, RerunDriver]:
        async def originals_deps(run: RunInfo) -> Any:
            return self.deps and await self.deps.for_run(replace(run, id=summary.id))

        record, rules = playback.record, tuple(self.driver.rules.examiner.rules)
        app = replace(self.driver, deps_resolver=DepsResolver(Deps(originals_deps, is_function=True)))
        if isinstance(app, WorkflowDriver):
            kinds = ("now", "random", "uuid", *(() if self.options.has_model else (ASK_AGAIN, NEXT_STEP)))
            app = replace(app, preset={kind: record.values[kind] for kind in kinds})
            net, constants = workflow_net(app.name, rules, RerunNet), {}
        else:
            assert isinstance(app, AgentDriver)
            net, constants = agent_net(app.shape, rules, RerunNet), dict(app.constants)
        driver = RerunDriver(app, playback, self.options, dict(summary.labels))
        roles = {each.role for each in net.transitions.values() if each.role and not each.standing} - {USER}
        reason = record.log.reason(record.log.state(record.until))
        basis = Basis(original=side_of(record, playback.at), at=playback.at, notes=_notes(record), reason=reason)
        settings = {**self.program.settings, RERUN: basis.model_dump(mode="json")}
        sender = record.turns[0].sender
        tokens = net.places["dialog"](Seq(dialog_of(record.log, record.opening)))
        tokens += net.places["ready"](Ready(origin=Origin(sender=sender) if sender else None))
        start = Start(tokens, constants, {RERUN_OF: summary.id})
        return Program(net, dict.fromkeys(roles, driver), settings), start, driver

    def _finish(self, log: Log, store: SqlStore, original: Summary, reason: str | None) -> Rerun:
        scratch, id = log.store, log.enactment
        assert isinstance(scratch, SqlStore)
        if not (state := log.state()).ended:
            cancel(scratch, id, LOG, reason or log.reason(state) or _why_waiting(log))
        if self.options.has_model:
            exports.export(scratch, [id], copy := io.BytesIO(), "jsonl", None)
            with exports.checked(io.BytesIO(copy.getvalue()), None) as reading:
                store.receive(reading)
            # Only now, since an erasure or a deletion from here on finds the rerun by itself.
            now = store.summary(original.id)
            if not now or now.created_ms != original.created_ms or store.bodies(now.id, original.seq, [Kind.ERASED]):
                SqlAdmin(store).delete(id)
                SqlAdmin(store).purge()
                raise Refused(f"{original.id!r} was erased from or deleted meanwhile, so its rerun was not kept.")
        return report_of(Log(scratch, id))


class _Scratch(SqlStore):
    """A store in memory, whose model requests count against another's limits."""

    def __init__(self, real: SqlStore) -> None:
        super().__init__(MEMORY)
        self._real = real

    def may_limit(self, model: str) -> bool:
        return self._real.may_limit(model)

    def admit_request(self, model: str) -> int:
        return self._real.admit_request(model)


def blocking(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C cancels the work, and waits until it has stored what it has."""
    tasks: list[asyncio.Task[Any] | None] = []

    async def tracked() -> T:
        tasks.append(asyncio.current_task())
        return await work

    future = background.submit(tracked())
    try:
        wait_interruptibly(future)
    except BaseException:
        background.shared_loop().call_soon_threadsafe(lambda: (tasks[0] if tasks and tasks[0] else future).cancel())
        wait_interruptibly(future, STOP_SECONDS)
        raise
    return future.result()


def _kind(settings: Any) -> str:
    return "a workflow" if WORKFLOW in settings else "an agent" if "agent" in settings else "a net"


def _require_fit_models(driver: AgentDriver, options: Options) -> None:
    for model in driver.model.race.models:
        if reason := vendor_tools.refusal(model.settings(), options.run_read_only):
            raise BadInput(f"{model.name} cannot be used in a rerun. {reason}")
    for name, rate in driver.model.race.output_rates(driver.prices) if options.max_cost else ():
        if rate is None:
            raise BadInput(no_price(name))


def _notes(record: Record) -> tuple[str, ...]:
    calls = [call for turn in record.turns for call in turn.calls]
    notes = []
    if names := ", ".join(dict.fromkeys(each.call.name for each in calls if each.children)):
        notes.append(f"Children were not rerun: the results of {names} came from the log.")
    if any(each.is_erased for each in calls):
        notes.append("Text was erased from some calls, so the log cannot tell whether a new call is the same.")
    return tuple(notes)


def _why_waiting(log: Log) -> str | None:
    calls = (call for call in Record(log).turns[-1].calls if call.outcome == "unanswered")
    if (call := next(calls, None)) is None:
        return None
    lacking = "decision on" if call.was_asked and not call.decisions else "answer to"
    return f"The log has no {lacking} this call of {call.call.name}."
