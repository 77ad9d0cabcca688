"""Every error that Enactor raises on purpose.

`BadInput` is the caller's mistake, `Refused` is a sound request that came at the wrong time, and
`StoreError` is trouble with the database. Messages say where, what was found and what to try.
"""

import os
import traceback
from collections.abc import Sequence
from pathlib import PurePath

from enactor.engine.redaction import hide_credentials


class EnactorError(Exception):
    """The base of all the others."""


class BadInput(EnactorError):
    """The request cannot be right, whenever it is made."""


class MalformedNet(BadInput):
    def __init__(self, net: str, faults: Sequence[str]) -> None:
        self.net, self.faults = net, tuple(faults)
        super().__init__(f"Net {net!r} is malformed:" + "".join(f"\n  - {fault}" for fault in faults))


class ColourMismatch(BadInput):
    """A value does not belong to its colour, or would not come back from JSON as it went in."""

    def __init__(self, where: str, field: str, problem: str) -> None:
        self.where, self.field, self.problem = where, field, problem
        super().__init__(f"{where}{f', field {field!r}' if field else ''}: {problem}")


class UnknownId(BadInput):
    """Nothing has this id, or several things start with it."""


def no_enactment(id: str) -> UnknownId:
    return UnknownId(f"There is no enactment {id!r:.250}. `enactor list` shows them all.")


class Refused(EnactorError):
    """The enactment's state does not allow this. Nothing was written."""


class Stale(Refused):
    """The workitem was decided, withdrawn or overtaken by its deadline."""


class Owned(Refused):
    def __init__(self, enactment: str, owner: str) -> None:
        self.enactment, self.owner = enactment, owner
        super().__init__(f"Enactment {enactment!r} is being run by {owner}. Let it finish, or stop it and resume here.")


class LeaseLost(Refused):
    def __init__(self, enactment: str) -> None:
        self.enactment = enactment
        super().__init__(
            f"Another process took over enactment {enactment!r} after this one's lease ran out. "
            "Any result from here goes to it by mail."
        )


class NetChanged(Refused):
    def __init__(self, enactment: str, differences: Sequence[str], explanation: str | None = None) -> None:
        self.enactment, self.differences = enactment, tuple(differences)
        super().__init__(
            explanation
            or f"Enactment {enactment!r} was started on a different net:"
            + "".join(f"\n  - {difference}" for difference in differences)
            + "\nResume it with that net, or migrate it to this one."
        )


class FiringError(EnactorError):
    """A net's own code (a guard, key, delay, body or end condition) raised or broke its declaration."""

    def __init__(self, transition: str | None, problem: str) -> None:
        self.transition, self.problem = transition, problem
        super().__init__(f"Transition {transition!r} {problem}" if transition else problem)


class StoreError(EnactorError):
    """The database could not be read or written. What it had acknowledged is safe."""


class StoreBusy(StoreError):
    """The database cannot answer at once, and the caller asked not to wait."""


class DamagedLog(StoreError):
    """The stored events are not a history that Enactor could have written."""


class DriverError(EnactorError):
    """Raised by a driver to say that its work failed, and whether another attempt could help."""

    is_outage = False
    """The service is down or busy, so time alone will fix this."""

    def __init__(self, message: str, *, retryable: bool = False, retry_after_seconds: float | None = None) -> None:
        self.retryable, self.retry_after_seconds = retryable, retry_after_seconds
        super().__init__(message)


class InDoubt(EnactorError):
    """Raised by a driver that cannot tell whether its work had its effect, as when a connection is cut."""


class Pause(EnactorError):
    """Raised by a driver, before it does anything, when a limit is reached. Resuming asks it again."""

    def __init__(self, limit: str, message: str) -> None:
        self.limit = limit
        super().__init__(message)


def describe(error: BaseException, limit: int = 10_000) -> str:
    """One storable line about an exception, with no credential in it. Our own errors speak for themselves."""
    text = hide_credentials(str(error)[: 2 * limit])  # Before the cut, which could leave a password without its `@`.
    if not isinstance(error, EnactorError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return text[:limit].encode(errors="replace").decode()


def locate(error: BaseException) -> str:
    """What follows "raised" in a sentence: its type, its text and, unless it is ours, where. No traceback is kept."""
    if isinstance(error, EnactorError):
        return f"{type(error).__name__}: {describe(error)}"
    return describe(error) + (users_line(error) or _last_of(_lines(error)))


def users_line(error: BaseException) -> str:
    """The last line of the user's own that was running, as ` (file, line 3)`. A library's would tell them little."""
    libraries = ("<", *library_folders())
    return _last_of([(file, line) for file, line in _lines(error) if not file.startswith(libraries)])


def library_folders() -> tuple[str, ...]:
    """How the path of a file starts if it is Enactor's, Python's or an installed package's."""
    import sysconfig  # Slow to load, and only errors need it.

    folders = (PurePath(__file__).parents[1], sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
    return tuple(f"{folder}{os.sep}" for folder in folders)


def _lines(error: BaseException) -> list[tuple[str, int]]:
    return [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]


def _last_of(lines: list[tuple[str, int]]) -> str:
    return f" ({PurePath(lines[-1][0]).name}, line {lines[-1][1]})" if lines else ""
