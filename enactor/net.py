"""`Net`: the engine's net definition, with drivers for its roles and the methods that run and check it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from enactor.database import Db
from enactor.drivers.executors import Executors
from enactor.drivers.functions import FunctionDriver
from enactor.engine.analysis import Mode
from enactor.engine.errors import BadInput
from enactor.engine.kernel.driver import Child, Driver, Policy, Program, Start
from enactor.engine.log.work import Safety
from enactor.engine.net import definition
from enactor.engine.net.marking import Marking
from enactor.engine.net.places import Place, Tokens
from enactor.engine.net.structure import SILENT
from enactor.engine.progress import Progress
from enactor.nets.schedule_options import Missed, Overlap, Timing
from enactor.run import Run
from enactor.runnable import Runnable
from enactor.session.names import checked_labels
from enactor.session.times import When

if TYPE_CHECKING:
    from enactor.engine.analysis.domains import Samples
    from enactor.engine.analysis.properties import Property
    from enactor.engine.analysis.report import Report
    from enactor.schedules import Schedule

F = TypeVar("F", bound=Callable[..., Any])

Drivers = Mapping[str, Driver | Callable[..., Any] | None]


class Net(definition.Net, Runnable):
    """A coloured Petri net that runs durably.

    A faulty definition raises MalformedNet at once. Inside `with Net(...) as net:` the faults of all
    definitions are gathered and raised together. Once a net has been used it cannot be changed.
    """

    def __init__(
        self,
        name: str,
        *,
        version: str = "1",
        db: Db = None,
        max_automatic_firings: int = definition.MAX_AUTOMATIC_FIRINGS,
    ) -> None:
        definition.Net.__init__(self, name, version=version, max_automatic_firings=max_automatic_firings)
        Runnable.__init__(self, db)
        self._drivers: dict[str, Driver] = {}
        self.claims: list[Property] = []
        """Properties that every check of this net includes, at the command line too."""

    def driver(
        self,
        role: str,
        *,
        read_only: bool = False,
        idempotent: bool = False,
        timeout_seconds: float | None = None,
        retries: int = 0,
        backoff_seconds: float = Policy.backoff_seconds,
        concurrency: int = Policy.concurrency,
        executor: Executors | None = None,
    ) -> Callable[[F], F]:
        """Have the decorated function, sync or async, do a role's work. Other roles wait in the inbox.

        It takes bound variables by name, and `workitem` if it wants it. It returns the free variable's
        value, a dict if there are several, or `workitem.complete(...)` to choose among transitions.
        Unless it is `read_only`, or `idempotent` by `workitem.key`, a crash leaves its work in doubt.
        An `executor` is as for `tool`.
        """
        if not isinstance(role, str):  # Or a bare `@net.driver` would do nothing, and the role wait for a person.
            raise BadInput('A driver needs its role, as in @net.driver("bank").')
        policy = Policy(
            Safety.of(read_only=read_only, idempotent=idempotent),
            timeout_seconds=timeout_seconds,
            retries=retries,
            backoff_seconds=backoff_seconds,
            concurrency=concurrency,
        )

        def register(function: F) -> F:
            self._drivers[role] = FunctionDriver(function, policy, executor)
            return function

        return register

    def run(
        self,
        tokens: Tokens | None = None,
        *,
        id: str | None = None,
        constants: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        drivers: Drivers | None = None,
        db: Db = None,
        stay: bool = False,
    ) -> Run:
        """Start an enactment and `wait` for it. `tokens` replace the initial ones in the places that they name.

        An id that exists is carried on if its input was the same, and is an error if not.
        """
        return Run(self._new(id, self._program(drivers), db).wait(_start(tokens, constants, labels), stay))

    async def run_async(
        self,
        tokens: Tokens | None = None,
        *,
        id: str | None = None,
        constants: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        drivers: Drivers | None = None,
        db: Db = None,
        stay: bool = False,
    ) -> Run:
        """`run`, on the caller's event loop."""
        return Run(await self._new(id, self._program(drivers), db).wait_async(_start(tokens, constants, labels), stay))

    def start(
        self,
        tokens: Tokens | None = None,
        *,
        id: str | None = None,
        constants: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        drivers: Drivers | None = None,
        db: Db = None,
        stay: bool = False,
    ) -> Run:
        """`run` in the background: this returns as soon as the enactment is committed."""
        return Run(self._new(id, self._program(drivers), db).start(_start(tokens, constants, labels), stay))

    def enqueue(
        self,
        tokens: Tokens | None = None,
        *,
        id: str | None = None,
        constants: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        drivers: Drivers | None = None,
        db: Db = None,
        priority: int = 0,
        at: When | None = None,
    ) -> Run:
        """Commit an enactment and start no driver, until a worker takes it or it is waited for.

        With `at`, a time with a zone or a timedelta from now, it does not start before then.
        """
        handle = self._new(id, self._program(drivers), db)
        return Run(handle.enqueue(_start(tokens, constants, labels), priority=priority, at=at))

    def schedule(
        self,
        cron: str,
        tokens: Tokens | None = None,
        *,
        id: str,
        labels: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        missed: Missed = "latest",
        overlap: Overlap = "skip",
        constants: Mapping[str, Any] | None = None,
        db: Db = None,
        priority: int = 0,
    ) -> "Schedule":
        """Have workers queue an enactment at each tick of a cron line, as `Agent.schedule` does."""
        start = _start(tokens, constants, labels)
        return self._schedule(id, Timing(cron, timezone, missed, overlap), start, None, priority, db)

    def get(self, id: str, *, drivers: Drivers | None = None, db: Db = None) -> Run:
        """An existing enactment, with this net's code to run it. Nothing runs until it is waited for."""
        return Run(self._existing(id, self._program(drivers), db))

    def resume(self, id: str, *, drivers: Drivers | None = None, db: Db = None, stay: bool = False) -> Run:
        return self.get(id, drivers=drivers, db=db).wait(stay=stay)

    def child(
        self,
        tokens: Tokens | None = None,
        *,
        result: Callable[[Marking], Any] = lambda marking: None,
        constants: Mapping[str, Any] | None = None,
        drivers: Drivers | None = None,
    ) -> Child:
        """For a retry-safe driver to return: run this net as a child, and wait for it durably.

        `result` turns the child's final marking into what the driver would have returned.
        """
        return Child(self._program(drivers), _start(tokens, constants, None), result)

    def check(
        self,
        *properties: "Property",
        tokens: Tokens | None = None,
        constants: Mapping[str, Any] | None = None,
        samples: "Samples | None" = None,
        reduce: Mapping[Place[Any] | str, Callable[[Any], Any]] | None = None,
        mode: Mode = "auto",
        defaults: bool = True,
        max_states: int | None = None,
        progress: Progress | None = None,
    ) -> "Report":
        """Explore all that a run with this input could do. `net.check(...).require()` is a whole test.

        Args:
            properties: Claims such as `at_most(1, place)`, beside those in `claims` and the default ones.
            samples: Values to try for the free variables whose types are not finite, by `variable` or
                `transition.variable`. Without them such a net is checked by its structure alone.
            reduce: For a place, a function that maps its tokens onto fewer values, to keep the space finite.
            defaults: Also claim no deadlock, dead transition, unbounded place or failing body, and that it can finish.
        """
        from enactor.engine.analysis.checking import Options, check

        start = _start(tokens, constants, None)
        options = Options(start, mode, samples or {}, reduce or {}, defaults, None, max_states, progress)
        return check(self, [*self.claims, *properties], options)

    def pnml(self) -> str:
        """The net as PNML, to be saved as UTF-8. Raises BadInput, with the causes, unless it is place/transition."""
        from enactor.engine.interchange.pnml.writing import write

        return write(self)

    def _own_net(self) -> definition.Net:
        return self

    def _own_program(self) -> Program:
        return self._program(None)

    def _program(self, given: Drivers | None) -> Program:
        roles = {each.role for each in definition.seal(self).transitions.values() if each.role}
        drivers: dict[str, Driver] = {}
        for role, each in {**self._drivers, **(given or {})}.items():
            if role not in roles:
                raise BadInput(
                    f"Net {self.name!r} has no role {role!r}. Its roles: {', '.join(sorted(roles)) or 'none'}."
                )
            if each is None:
                continue
            driver = drivers[role] = FunctionDriver(each) if callable(each) else each
            if not (hasattr(driver, "policy") and hasattr(driver, "run")):
                raise BadInput(f"The driver of {role!r} must be a function, or have `policy` and `run` methods.")
            if isinstance(driver, FunctionDriver) and (faults := driver.faults(self, role)):
                raise BadInput(f"The driver of {role!r} cannot be called: {'; '.join(faults)}.")
        return Program(self, drivers, {SILENT: sorted(self.silent_transitions)} if self.silent_transitions else {})


def _start(tokens: Tokens | None, constants: Mapping[str, Any] | None, labels: Mapping[str, str] | None) -> Start:
    return Start(Tokens() if tokens is None else tokens, constants or {}, checked_labels(labels))
