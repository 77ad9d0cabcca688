"""An owner's flights, and their reports on the way to the log."""

from collections.abc import Callable, Mapping, Sequence

from enactor.engine.kernel.driver import Driver, Workitem
from enactor.engine.kernel.reports import Attempt, Report
from enactor.engine.log.originals import Originals
from enactor.engine.log.store import Store
from enactor.engine.runtime.attempt import AttemptTask, Why
from enactor.engine.runtime.role_limits import RoleLimiter
from enactor.engine.runtime.subscriptions import Preview, Subscribers


class Attempts:
    def __init__(
        self,
        store: Store,
        drivers: Mapping[str, Driver],
        audience: Subscribers,
        slots: RoleLimiter,
        wake: Callable[[], None],
    ) -> None:
        self._store = store
        self.labels: Mapping[str, str] = {}
        self.originals: Originals | None = None
        """Set in a fork, and in a child, whose ancestor may be one."""
        self._drivers, self._audience, self._slots, self._wake = drivers, audience, slots, wake
        self._booked: list[str] = []
        """The roles of the slots that are held for launches not yet committed."""
        self.reports: list[Report] = []
        """Kept until they are committed, so that a step which has to be redone loses none."""
        self.wanted: dict[Attempt, None] = {}
        """The launches that the committed state counts on."""
        self._awaited: dict[Attempt, AttemptTask] = {}
        self._overdue: dict[Attempt, AttemptTask] = {}

    @property
    def active(self) -> bool:
        return bool(self._awaited)

    @property
    def room(self) -> Mapping[str, int]:
        return self._slots.room(self._wake)

    def book(self, launches: Sequence[Attempt] = (), wanting: Sequence[str] = ()) -> None:
        """Hold slots for a step's launches, in place of any held for a step that was turned down."""
        self._slots.give_back(self._booked)
        self._booked = [launch.workitem.role for launch in launches]
        self._slots.take(self._wake, self._booked, wanting)

    def committed(self, reports: int, launches: Sequence[Attempt], recalls: Sequence[Attempt]) -> None:
        """Act on a step that took in the first so many reports."""
        for report in self.reports[:reports]:
            self.wanted.pop(report.attempt, None)
        del self.reports[:reports]
        for launch in recalls:
            self.wanted.pop(launch, None)
            if flight := self._awaited.get(launch):
                flight.stop(Why.RECALL)
        self._booked = []
        for launch in launches:
            self._launch(launch)

    def hear(self, report: Report | None) -> None:
        if report is not None:
            launch = report.attempt
            flight = self._awaited.pop(launch, None) or self._overdue.pop(launch, None)
            if flight and not flight.done:
                self._overdue[launch] = flight
            self.reports.append(report)
        self._wake()

    def stop(self, why: Why = Why.SHUTDOWN) -> None:
        for flight in self._awaited.values():
            flight.stop(why)

    def disband(self, tell: Callable[[Report], None]) -> None:
        """The owner is going. Pass on the reports that it did not commit, and those still to come."""

        def pass_on(report: Report) -> None:
            self._awaited.pop(report.attempt, None)
            tell(report)
            self._wake()

        self.book()
        for flight in (*self._awaited.values(), *self._overdue.values()):
            flight.tell = pass_on
            if not flight.attempt.policy.reserves:
                flight.stop(Why.RECALL)
        for report in self.reports:
            tell(report)

    def _launch(self, launch: Attempt) -> None:
        workitem, role = launch.workitem, launch.workitem.role
        workitem.store, workitem.labels, workitem.on_preview = self._store, self.labels, self._show
        self.wanted[launch] = None
        flight = self._awaited[launch] = AttemptTask(
            launch, self._drivers[role], self.hear, self._slots.door(role), self.originals
        )
        if self._slots.limits(role):
            flight.task.add_done_callback(lambda _: self._slots.give_back([role]))  # Overdue work keeps its slot.

    def _show(self, workitem: Workitem, channel: str, text: str) -> None:
        self._audience.show(Preview(workitem.enactment, workitem.id, channel, text))
