"""The calls of `Runtime.run` that wait for one enactment. Any number can share its runner."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from enactor.engine.errors import Refused
from enactor.engine.kernel.driver import Program, Start
from enactor.engine.log.store import Status
from enactor.engine.runtime.subscriptions import Subscription


class CannotRunHere(Refused):
    """The lease was released, because the program that ran the enactment lacks something that the next work needs."""

    def __init__(self, enactment: str, program: Program, reason: str) -> None:
        self.program = program
        super().__init__(f"Enactment {enactment!r} is left queued. {reason}")


@dataclass(eq=False)
class RunCaller:
    """One call of `Runtime.run`: its options, and the future that it awaits."""

    start: Start | None
    stays: bool
    """Whether it keeps waiting while the enactment waits for people and timers."""
    subscriptions: Iterable[Subscription]
    on_open: Callable[[], object] | None
    """Called once, when the enactment is known to exist and to have an owner."""
    revives: bool
    """Whether it resumes an enactment that it finds failed or paused."""
    is_patient: bool
    """Whether it waits for any other process that holds the lease, and not only for a worker."""
    outcome: asyncio.Future[Status | None] = field(default_factory=asyncio.Future)
    """None if the runner ended before admitting this caller, which must then try again."""

    def answer(self, outcome: Status | BaseException | None) -> None:
        if self.outcome.done():
            return
        if isinstance(outcome, asyncio.CancelledError):
            self.outcome.cancel()
        elif isinstance(outcome, BaseException):
            self.outcome.set_exception(outcome)
        else:
            self.outcome.set_result(outcome)


class RunCallers:
    """A runner's callers.

    A new caller is `joining` until the runner's next turn, and only then `admitted`. That turn reads the mailbox, so
    the caller is never answered before the commands that it has posted are applied.
    """

    def __init__(self, first: RunCaller) -> None:
        self.admitted = [first]
        self.joining: list[RunCaller] = []

    def __bool__(self) -> bool:
        return bool(self.admitted or self.joining)

    @property
    def any_stays(self) -> bool:
        return any(caller.stays for caller in self.admitted)

    @property
    def any_revives(self) -> bool:
        return any(caller.revives for caller in self.admitted)

    def remove(self, caller: RunCaller) -> None:
        self.admitted = [each for each in self.admitted if each is not caller]
        self.joining = [each for each in self.joining if each is not caller]

    def notify_open(self) -> None:
        for caller in self.admitted:
            if on_open := caller.on_open:
                caller.on_open = None
                on_open()

    def answer_unless_staying(self, status: Status) -> None:
        for caller in self.admitted:
            if not caller.stays:
                caller.answer(status)
        self.admitted = [caller for caller in self.admitted if caller.stays]

    def answer_all(self, outcome: Status | BaseException) -> None:
        for caller in self.admitted:
            caller.answer(outcome)
        for caller in self.joining:
            caller.answer(None)
