"""What `Agent`, `Net` and `Workflow` have in common: hooks, drawings, migration, and making runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from enactor.database import Database, Db, connect, session_of
from enactor.drivers.tools.context import refuse_in_workflow
from enactor.engine.clock import now_ms
from enactor.engine.control.internal_nets import require_ordinary_run
from enactor.engine.control.validation import checked_actor
from enactor.engine.errors import BadInput
from enactor.engine.kernel.driver import Program, Start
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Status, Summary
from enactor.engine.net import drawing
from enactor.engine.net.definition import Net
from enactor.engine.net.structure import structure_of
from enactor.engine.progress import Progress
from enactor.engine.runtime.subscriptions import Subscription
from enactor.inbox import Waiting
from enactor.nets.schedule_options import Timing
from enactor.run import Run
from enactor.session import background
from enactor.session.handle import Handle
from enactor.session.names import actor, checked_id, checked_priority
from enactor.session.program_keys import is_run_of, key_of_program

if TYPE_CHECKING:
    from enactor.engine.history.migration.migrator import Fit, Migration, Route
    from enactor.engine.history.replay.findings import Replay
    from enactor.notices import WaitingHook
    from enactor.schedules import Schedule
    from enactor.selection import BulkResult, Selection

F = TypeVar("F", bound=Callable[[Any], object])
N = TypeVar("N", bound=Callable[[Waiting], object])

_AS_A_CHILD = (
    "Run it as a child: call a workflow as a function, an agent through its as_tool(name, description), "
    "and a net through an idempotent @tool that returns net.child(...)."
)


class AppConfig:
    """The store and the hooks of an agent or a net."""

    def __init__(self, db: Db) -> None:
        self.use(db)
        self.hooks: list[Subscription] = []
        self.on_waiting: WaitingHook | None = None

    def use(self, db: Db) -> None:
        """Change the store, as `--db` does."""
        self.db = db
        """As it was given. None means the default store."""
        self.opened = db if isinstance(db, Database) else None

    def during_wait(self, handle: Handle) -> AbstractAsyncContextManager[None]:
        """A child's notices are for the function of its top-level run."""
        if self.on_waiting and "/" not in handle.id:
            return self.on_waiting.during_wait(handle.store, handle.id)
        return nullcontext()


class Runnable(ABC):
    def __init__(self, db: Db) -> None:
        self._config = AppConfig(db)

    @property
    def db(self) -> Database:
        """Its store, opened at first use."""
        if self._config.opened is None:
            self._config.opened = connect(self._config.db)
        return self._config.opened

    @abstractmethod
    def get(self, id: str) -> Run: ...

    def on(self, *kinds: str) -> Callable[[F], F]:
        """Call the decorated function for each event of its runs, once committed: all, or those of these kinds.

        `created` and `ended` mark a run's start and end, `fired` a firing and `failed` a failure; `preview`
        is streamed text. A hook runs apart from the run, so it harms nothing by being slow or raising.
        """
        if not all(isinstance(kind, str) for kind in kinds):
            raise BadInput('Give `on` the kinds of event, as in @agent.on("fired"), or none, as in @agent.on().')

        def register(hook: F) -> F:
            self._config.hooks.append(Subscription(hook, kinds))
            return hook

        return register

    def on_waiting(self, function: N) -> N:
        """Call the decorated function, sync or async, with each `Waiting` of its runs and of their children.

        It is called again after it raises or its process dies, until it has returned or the row has left the inbox.
        The calls are made by a process that waits for the run, and by workers.
        """
        from enactor.notices import WaitingHook

        config = self._config
        if config.on_waiting:
            config.on_waiting.replace(function)
        else:
            config.on_waiting = WaitingHook(function)
            config.hooks.append(config.on_waiting)
        return function

    def check_migration(
        self,
        ids: Iterable[str] | None = None,
        *,
        mapping: Mapping[str, "Route"] | None = None,
        constants: Mapping[str, Any] | None = None,
        allow_stuck: bool = False,
    ) -> list["Fit"]:
        """Say which runs could go on in this net, and why not. By default, all unended runs of this name."""
        from enactor.engine.history.migration import migrator

        migration = self._migration(mapping, constants, allow_stuck)
        ids = self._unended() if ids is None else [ids] if isinstance(ids, str) else ids
        return [migrator.check(session_of(self.db).store, id, migration) for id in ids]

    def replay(self) -> list["Replay"]:
        """Replay each unended run of this name with this code. Those that are not `ok` would stop if it ran them."""
        from enactor.session.replays import replay_unended

        return [replay_unended(Log(session_of(self.db).store, id), self._own_program()) for id in self._unended()]

    def migrate(
        self,
        id: str,
        *,
        mapping: Mapping[str, "Route"] | None = None,
        constants: Mapping[str, Any] | None = None,
        allow_stuck: bool = False,
        by: str | None = None,
    ) -> Run:
        """Move a run to this net, as one recorded event, or raise Refused with the reasons and change nothing.

        `mapping` sends an old place's tokens to another place, or through a function from each token's JSON data
        to new tokens. Places that it does not name keep theirs. No token may be dropped.
        Messages and decisions that are not applied yet are applied on this net.
        With `allow_stuck` it is moved even if the checker finds that it could then be left unable to finish.
        """
        from enactor.engine.history.migration import migrator

        refuse_in_workflow("Migrating a run")
        migration = self._migration(mapping, constants, allow_stuck)
        events = migrator.migrate(session_of(self.db).store, id, migration, actor(by))
        for hook in self._config.hooks:
            hook.publish(session_of(self.db).store, id, events, background.shared_loop())
        return Run(self._handle(self.db, id, migration.program))

    def resume_all(self, selection: "Selection", *, progress: Progress | None = None) -> "BulkResult":
        """Resume its own runs in a selection, one after another. One that fails or pauses again is refused."""
        from enactor.engine.control.resuming import could_go_on
        from enactor.selection import Skipped, refuse_if_halted

        refuse_in_workflow("Changing a selection of runs")
        self._require_own(selection)
        store, key = session_of(self.db).store, key_of_program(self._own_program())

        def resume(run: Run) -> None:
            if not could_go_on(summary := run.summary, store.now_ms()):
                raise Skipped(f"It is {summary.status}.")
            if not is_run_of(key, Log(store, run.id)):
                raise Skipped("It is a run of other code, or of another version of this.")
            refuse_if_halted(self.get(run.id).wait())

        return selection.each(resume, progress=progress)

    def migrate_all(
        self,
        selection: "Selection",
        *,
        mapping: Mapping[str, "Route"] | None = None,
        constants: Mapping[str, Any] | None = None,
        allow_stuck: bool = False,
        by: str | None = None,
        progress: Progress | None = None,
    ) -> "BulkResult":
        """`migrate` each unended run of this name in a selection. One that does not fit is refused."""
        from enactor.selection import Skipped

        refuse_in_workflow("Changing a selection of runs")
        self._require_own(selection)
        self._migration(mapping, constants, allow_stuck)  # A bad argument is one error, and not one for each run.
        by = checked_actor(actor(by))

        def migrate(run: Run) -> None:
            if not may_migrate(self, before := run.summary):
                raise Skipped("It has ended, or is a run of other code.")
            after = self.migrate(run.id, mapping=mapping, constants=constants, allow_stuck=allow_stuck, by=by)
            if after.summary.seq == before.seq:
                raise Skipped("It is on this net already.")

        return selection.each(migrate, progress=progress)

    def mermaid(self) -> str:
        return drawing.mermaid(structure_of(self._own_net()).data)

    def dot(self) -> str:
        return drawing.dot(structure_of(self._own_net()).data)

    def _own_net(self) -> Net:
        return self._own_program().net

    @abstractmethod
    def _own_program(self) -> Program: ...

    def _require_own(self, selection: "Selection") -> None:
        from enactor.selection import Selection, session_behind

        if not (isinstance(selection, Selection) and session_behind(selection) is session_of(self.db)):
            raise BadInput("Give an app a selection from its own store, as in app.db.select(status='failed').")

    def _unended(self) -> list[str]:
        unended = (each for status in Status if not status.ended for each in self.db.runs(status=status))
        return [each.id for each in unended if self._is_version_of(each)]

    def _is_version_of(self, summary: Summary) -> bool:
        """Whether this could be a new version of the net that the run was started on."""
        return summary.net == self._own_program().net.name

    def _migration(
        self, mapping: Mapping[str, "Route"] | None, constants: Mapping[str, Any] | None, allow_stuck: bool
    ) -> "Migration":
        from enactor.engine.history.migration.migrator import Migration

        for old, route in (mapping or {}).items():
            if not (isinstance(old, str) and (isinstance(route, str) or callable(route))):
                raise BadInput(
                    f"A mapping takes an old place's name to a place or a function, not {old!r} to {route!r}."
                )
        return Migration(self._own_program(), mapping or {}, constants or {}, allow_stuck)

    def _schedule(
        self, id: str, timing: Timing, start: Start, by: str | None, priority: int, db: Db = None
    ) -> "Schedule":
        from enactor.schedules import define, definition_of

        start = replace(start, priority=checked_priority(priority))
        # Checked first, so that bad input creates no store.
        definition = definition_of(id, timing, self._own_program(), start, by, now_ms())
        return define(session_of(self.db if db is None else connect(db)), definition, scheduler_of(self))

    def _sent_by(self, start: Start, sender: str, now_ms: int) -> Start:
        """The start of a scheduled run, with whatever this kind of app records of a sender."""
        return start

    def _new(self, id: str | None, program: Program, db: Db) -> Handle:
        refuse_in_workflow("Starting a run", _AS_A_CHILD)
        id = checked_id(id)  # Checked first, so that a bad id creates no store.
        return self._handle(self.db if db is None else connect(db), id, program)

    def _existing(self, id: str, program: Program, db: Db) -> Handle:
        database = self.db if db is None else connect(db)
        require_ordinary_run(summary := database.get(id).summary)
        return self._handle(database, summary.id, program)

    def _handle(self, database: Database, id: str, program: Program) -> Handle:
        handle = Handle(session_of(database), id, program, self._config.hooks)
        handle.during_wait = self._config.during_wait
        return handle


def config_of(app: Runnable) -> AppConfig:
    """For Enactor's own modules, as is `program_of`."""
    return app._config


def may_migrate(app: Runnable, run: Summary) -> bool:
    """Whether a run has not ended, and the app could be a new version of its code."""
    return not run.status.ended and app._is_version_of(run)


def program_of(app: Runnable) -> Program:
    """An app's net with its own drivers, as a worker or the command line runs it."""
    return app._own_program()


def scheduler_of(app: Runnable) -> Program:
    """What a worker runs an app's schedules with."""
    from enactor.schedules import schedule_program

    return schedule_program(app._own_program(), app._sent_by)
