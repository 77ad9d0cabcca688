"""An owner's flights, and their reports on the way to the log."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from enactor.engine.driver import Driver, Workitem
from enactor.engine.reports import Launch, Report
from enactor.engine.runtime.flight import Flight, Why
from enactor.engine.runtime.subscriptions import Audience, Preview


class Crew:
    def __init__(self, drivers: Mapping[str, Driver], audience: Audience, wake: Callable[[], None]) -> None:
        self._drivers, self._audience, self._wake = drivers, audience, wake
        self.reports: list[Report] = []
        """Kept until they are committed, so that a step which has to be redone loses none."""
        self.wanted: dict[Launch, None] = {}
        """The launches that the committed state counts on."""
        self._awaited: dict[Launch, Flight] = {}
        self._overdue: dict[Launch, Flight] = {}

    @property
    def active(self) -> bool:
        return bool(self._awaited)

    def committed(self, reports: int, launches: Sequence[Launch], recalls: Sequence[Launch]) -> None:
        """Act on a step that took in the first so many reports."""
        for report in self.reports[:reports]:
            self.wanted.pop(report.launch, None)
        del self.reports[:reports]
        for launch in recalls:
            self.wanted.pop(launch, None)
            if flight := self._awaited.get(launch):
                flight.stop(Why.RECALL)
        for launch in launches:
            workitem = launch.workitem
            workitem.preview = partial(self._show, workitem)
            self.wanted[launch] = None
            self._awaited[launch] = Flight(launch, self._drivers[workitem.role], self.hear)

    def hear(self, report: Report | None) -> None:
        if report is not None:
            launch = report.launch
            flight = self._awaited.pop(launch, None) or self._overdue.pop(launch, None)
            if flight and not flight.done:
                self._overdue[launch] = flight
            self.reports.append(report)
        self._wake()

    def stop(self) -> None:
        for flight in self._awaited.values():
            flight.stop(Why.SHUTDOWN)

    def disband(self, tell: Callable[[Report], None]) -> None:
        """The owner is going. Pass on the reports that it did not commit, and those still to come."""
        for flight in (*self._awaited.values(), *self._overdue.values()):
            flight.tell = tell
            if not flight.launch.policy.reserves:
                flight.stop(Why.RECALL)
        for report in self.reports:
            tell(report)

    def _show(self, workitem: Workitem, channel: str, text: str) -> None:
        self._audience.show(Preview(workitem.enactment, workitem.id, channel, text))
