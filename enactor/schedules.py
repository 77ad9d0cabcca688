"""`Schedule`: making, reading and changing the run of `nets/schedule.py` that stands behind one.

A change is made under the schedule's lease, and not left in its mail. So once it has returned, no tick goes by the old
definition, whether or not a worker is running.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, get_args

from enactor.drivers.schedule.cron import Cron
from enactor.drivers.schedule.driver import RUN_ID_SUFFIX_CHARS, ScheduleDriver, Sending, input_of, last_run
from enactor.drivers.tools.context import refuse_in_workflow
from enactor.engine.clock import iso, moment
from enactor.engine.control.edits import MAX_NAME_CHARS, Draft, edit_log
from enactor.engine.control.queue import first_batch
from enactor.engine.control.queue_reasons import why_held_up
from enactor.engine.control.validation import checked_actor
from enactor.engine.errors import BadInput, Owned, UnknownId
from enactor.engine.kernel.driver import Program, Start
from enactor.engine.kernel.execution import Execution
from enactor.engine.kernel.machine import Machine
from enactor.engine.kernel.reports import Resume
from enactor.engine.log.commands import SendSignal
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.store import LEASE_SECONDS, SCHEDULE_NET, SCHEDULE_PREFIX, CommitStatus, Status, Summary
from enactor.nets.schedule import SCHEDULER, Change, Definition, Tick, schedule_net
from enactor.nets.schedule_options import NEEDS, Missed, Overlap, Timing
from enactor.run import Run
from enactor.session.handle import Handle
from enactor.session.names import actor, checked_id
from enactor.session.program_keys import UNNAMED, app_name, key_of_program
from enactor.session.session import Session

LABEL = "schedule"
MAX_ID_CHARS = MAX_NAME_CHARS - RUN_ID_SUFFIX_CHARS
POLL_SECONDS = 0.02


class Schedule:
    """A cron line that queues a run at each tick. Its properties read the store each time."""

    def __init__(self, session: Session, id: str) -> None:
        self.id, self._session, self._store, self._log_id = id, session, session.store, SCHEDULE_PREFIX + id

    @property
    def cron(self) -> str:
        return self._read().definition.cron

    @property
    def timezone(self) -> str:
        return self._read().definition.timezone

    @property
    def labels(self) -> dict[str, str]:
        """Those that its runs get."""
        return self._read().definition.input.labels

    @property
    def paused(self) -> bool:
        return self._read().next is None

    @property
    def next_tick(self) -> datetime | None:
        """In UTC, or None while it is paused. A time in the past means that no worker has come to it."""
        return tick.at if (tick := self._read().next) else None

    @property
    def last_run(self) -> Run | None:
        summary = last_run(self._store, self.id)
        return Run(Handle(self._session, summary.id)) if summary else None

    @property
    def reason(self) -> str | None:
        """Why its last tick queued no run, or why no worker takes the one that is due."""
        tick, log = self._read().next, Log(self._store, self._log_id)
        return why_held_up(self._store, self._summary()) or log.reason(log.state()) or (tick.skipped if tick else None)

    def pause(self, *, by: str | None = None) -> None:
        """Queue no more runs until it is unpaused. Those that are queued already go on."""
        self._change("pause", lambda old: Change(definition=old.definition, next=None), by)

    def unpause(self, *, by: str | None = None) -> None:
        """Go on from the next tick. Those that passed while it was paused get no run."""
        self._change("unpause", lambda old: old if old.next else self._from_now(old.definition), by)

    def remove(self) -> None:
        """Delete it for good. Its runs are kept."""
        refuse_in_workflow("Removing a schedule")
        self._summary()
        self._delete()

    def json(self) -> dict[str, Any]:
        stored, last = self._read(), last_run(self._store, self.id)
        return {
            **stored.definition.model_dump(exclude={"input"}),
            "labels": stored.definition.input.labels,
            "paused": stored.next is None,
            "next_tick": iso(stored.next.at) if stored.next else None,
            "last_run": last.id if last else None,
            "last_status": last.status.value if last else None,
            "reason": self.reason,
        }

    def __repr__(self) -> str:
        return f"<Schedule {self.id!r}>"

    def _summary(self) -> Summary:
        summary = self._store.summary(self._log_id)
        if summary is None or summary.net != SCHEDULE_NET or summary.status.ended:
            raise UnknownId(f"There is no schedule {self.id!r:.250}. `enactor schedules` shows what there is.")
        return summary

    def _read(self) -> Change:
        self._summary()
        return _stored(log := Log(self._store, self._log_id), log.state())

    def _from_now(self, definition: Definition) -> Change:
        at = Cron(definition.cron, definition.timezone).after(moment(self._store.now_ms()))
        return Change(definition=definition, next=Tick(at=at))

    def _create(self, definition: Definition, program: Program) -> bool:
        """False if it exists."""
        if summary := self._store.summary(self._log_id):
            if summary.net != SCHEDULE_NET:
                raise BadInput(f"Schedule {self.id!r} needs the id {self._log_id!r}, which a run has. Choose another.")
            if not summary.status.ended:
                return False
            with suppress(UnknownId):  # It was cancelled by its log's id, which removes it too.
                self._delete()
        places = program.net.places
        start = Start(places["definition"](definition) + places["next_tick"](self._from_now(definition).next))
        batch = first_batch(self._log_id, program, start, self._store.now_ms())
        return self._store.commit([batch])[0].verdict is CommitStatus.WRITTEN

    def _redefine(self, definition: Definition, program: Program) -> None:
        def redefined(old: Change) -> Change:
            was = old.definition
            if was.app != definition.app and (was.app, definition.app.split()[0]) != (UNNAMED, "agent"):
                raise BadInput(f"Schedule {self.id!r} runs {was.app}. Choose another id, or remove that schedule.")
            if old.next and (was.cron, was.timezone) != (definition.cron, definition.timezone):
                return self._from_now(definition)
            return Change(definition=definition, next=old.next)  # So a tick that is overdue outlasts a restart.

        log, old = Log(self._store, self._log_id), self._read()
        if redefined(old) != old or log.settings(state := log.state()) != program.settings or state.stop:
            self._change("redefine", redefined, None, program)

    def _change(
        self, transition: str, changed: Callable[[Change], Change], by: str | None, program: Program | None = None
    ) -> None:
        refuse_in_workflow("Changing a schedule")
        by = checked_actor(actor(by))
        # Nothing is started here, but without any driver a tick that is due would go to the inbox.
        program = program or Program(schedule_net(), {SCHEDULER: _NO_APP})

        def edit(draft: Draft) -> None:
            self._summary()
            journal, old = draft.journal, _stored(draft.log, draft.journal.state)
            new = changed(old)
            binding = {"change": new.model_dump(mode="json")}
            signal = SendSignal(self._log_id, by, journal.now_ms, transition=transition, binding=binding)
            machine = Machine(Execution.of(journal, draft.log, program), program.drivers)
            machine.step(journal.now_ms, [Resume(True)], starting=False)  # This frees a tick that a crash cut off.
            machine.step(journal.now_ms, [signal] if new != old else [], starting=False)
            draft.status = Status.QUEUED if draft.mail or machine.status is Status.RUNNING else machine.status
            draft.due_ms, draft.release = machine.timer_ms or machine.retry_ms, True

        self._summary()
        _between_ticks(partial(edit_log, self._store, self._log_id, edit))

    def _delete(self) -> None:
        _between_ticks(Run(Handle(self._session, self._log_id)).delete)


def definition_of(id: str, timing: Timing, program: Program, start: Start, by: str | None, now_ms: int) -> Definition:
    """Raises BadInput."""
    if not isinstance(id, str) or len(checked_id(id)) > MAX_ID_CHARS:
        raise BadInput(f"A schedule needs an id= of up to {MAX_ID_CHARS} characters, by which it is found again.")
    cron = Cron(timing.cron, timing.timezone)
    cron.after(moment(now_ms))
    for name, given, choices in (("missed", timing.missed, Missed), ("overlap", timing.overlap, Overlap)):
        if given not in get_args(choices):
            raise BadInput(f"{name} is one of {', '.join(map(repr, get_args(choices)))}, not {given!r:.80}.")
    if (timing.missed, timing.overlap) == ("all", "skip"):
        raise BadInput("missed='all' queues the runs of all missed ticks at once, so it needs overlap='allow'.")
    if start.labels.get(LABEL, id) != id:
        raise BadInput(f"The label {LABEL!r} holds the schedule's id. Give yours another name.")
    start = replace(start, labels={**start.labels, LABEL: id})
    stored = input_of(program.net, start, checked_actor(SCHEDULE_PREFIX + id if by is None else by))
    return Definition(id=id, app=app_name(program), input=stored, **timing._replace(cron=cron.line)._asdict())


def define(session: Session, definition: Definition, program: Program) -> Schedule:
    """Make the schedule, or bring it up to date. Nothing is written if it is so already."""
    refuse_in_workflow("Making a schedule")
    schedule = Schedule(session, definition.id)
    if not schedule._create(definition, program):
        schedule._redefine(definition, program)
    return schedule


def schedule_program(program: Program, sending: Sending) -> Program:
    """What runs the schedules of the app that has this program."""
    return Program(schedule_net(), {SCHEDULER: ScheduleDriver(program, sending)}, {NEEDS: key_of_program(program)})


def schedules_in(session: Session) -> list[Schedule]:
    ids = sorted(each.id for each in session.store.summaries(net=SCHEDULE_NET) if not each.status.ended)
    return [Schedule(session, id.removeprefix(SCHEDULE_PREFIX)) for id in ids]


def find_schedule(session: Session, id: str) -> Schedule:
    (schedule := Schedule(session, id))._summary()
    return schedule


_NO_APP = ScheduleDriver(Program(schedule_net()), lambda start, sender, now_ms: start)


def _stored(log: Log, state: State) -> Change:
    marking = log.marking(state)
    return Change(definition=marking["definition"][0], next=marking.get("next_tick", [None])[0])


def _between_ticks(action: Callable[[], object]) -> None:
    """A worker holds a schedule for the moment of a tick or, if it died then, until its lease runs out."""
    give_up_at = time.monotonic() + 1.5 * LEASE_SECONDS
    while True:
        try:
            action()
        except Owned:
            if time.monotonic() > give_up_at:
                raise
            time.sleep(POLL_SECONDS)
        else:
            return
