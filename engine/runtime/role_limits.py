"""Limits on how much work of a role runs at once, over all of a runtime's enactments.

A slot is taken before the start is committed. So work that waits for one has not started: its timeout does
not run, a rival can still win, and a crash does not leave it in doubt.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import islice

Wake = Callable[[], None]
"""Wakes an owner, and stands for it in a line."""


class RoleLimiter:
    def __init__(self, limits: Mapping[str, int]) -> None:
        self._limits, self._taken = limits, Counter[str]()
        self._lines: dict[str, dict[Wake, None]] = {role: {} for role in limits}
        self._doors = {role: asyncio.Semaphore(limit) for role, limit in limits.items()}

    def limits(self, role: str) -> bool:
        return role in self._limits

    def room(self, wake: Wake) -> dict[str, int]:
        """How much of each limited role an owner may start now, leaving a slot for each that is ahead of it."""
        return {role: self._free(role) - [*line, wake].index(wake) for role, line in self._lines.items()}

    def take(self, wake: Wake, taken: Collection[str] = (), wanting: Collection[str] = ()) -> None:
        """Note the roles of an owner's launches, and those that it still waits for. Once served, it goes last."""
        for role, line in self._lines.items():
            self._taken[role] += sum(each == role for each in taken)
            if role in taken or role not in wanting:
                line.pop(wake, None)
            if role in wanting:
                line.setdefault(wake)
        self._call()

    def give_back(self, roles: Iterable[str]) -> None:
        for role in roles:
            if self.limits(role):
                self._taken[role] -= 1
        self._call()

    def door(self, role: str) -> AbstractAsyncContextManager[None]:
        """Held while a driver runs. Only idempotent work that was cut off, which restarts unasked, waits here."""
        return self._doors.get(role) or nullcontext()

    def _free(self, role: str) -> int:
        return max(self._limits[role] - self._taken[role], 0)

    def _call(self) -> None:
        for role, line in self._lines.items():
            for wake in islice(line, self._free(role)):
                wake()
