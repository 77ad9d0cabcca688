"""Those who wait for an enactment to come to rest."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from enactor.engine.errors import Refused
from enactor.engine.kernel.driver import Program, Start
from enactor.engine.log.store import Status
from enactor.engine.runtime.subscriptions import Subscription


class CannotRunHere(Refused):
    """The enactment was let go, because the program that ran it lacks something that the next work needs."""

    def __init__(self, enactment: str, program: Program, reason: str) -> None:
        self.program = program
        super().__init__(f"Enactment {enactment!r} is left queued. {reason}")


@dataclass(eq=False)
class Caller:
    start: Start | None
    stays: bool
    """Whether it sits out waits for people and timers."""
    subscriptions: Iterable[Subscription]
    on_open: Callable[[], object] | None
    revives: bool = True
    is_patient: bool = False
    """Whether it waits for an owner in another process, and not only for a worker."""
    answer: asyncio.Future[Status | None] = field(default_factory=asyncio.Future)
    """None if the owner went without having served it, so that it must ask again."""

    def tell(self, outcome: Status | BaseException | None) -> None:
        if self.answer.done():
            return
        if isinstance(outcome, asyncio.CancelledError):
            self.answer.cancel()
        elif isinstance(outcome, BaseException):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)


class Callers:
    """A newcomer is answered only by a turn that began after it came, and so has read the mail that it sent."""

    def __init__(self, first: Caller) -> None:
        self.admitted = [first]
        self.newcomers: list[Caller] = []

    def __bool__(self) -> bool:
        return bool(self.admitted or self.newcomers)

    @property
    def staying(self) -> bool:
        return any(caller.stays for caller in self.admitted)

    @property
    def reviving(self) -> bool:
        return any(caller.revives for caller in self.admitted)

    @property
    def patient(self) -> bool:
        return any(caller.is_patient for caller in self.admitted)

    def remove(self, caller: Caller) -> None:
        self.admitted = [each for each in self.admitted if each is not caller]
        self.newcomers = [each for each in self.newcomers if each is not caller]

    def opened(self) -> None:
        for caller in self.admitted:
            if on_open := caller.on_open:
                caller.on_open = None
                on_open()

    def rested(self, status: Status) -> None:
        """Answer those that do not stay."""
        for caller in self.admitted:
            if not caller.stays:
                caller.tell(status)
        self.admitted = [caller for caller in self.admitted if caller.stays]

    def closed(self, outcome: Status | BaseException) -> None:
        for caller in self.admitted:
            caller.tell(outcome)
        for caller in self.newcomers:
            caller.tell(None)
