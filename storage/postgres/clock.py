"""The server's clock, read without asking each time."""

import time
from collections.abc import Callable

TRUSTED_SECONDS = 1


class ServerClock:
    """The server's last reading, plus the time that has passed here since. It is out by at most a round trip."""

    def __init__(self) -> None:
        self._offset_ms = time.time() * 1000 - _ticks_ms()
        self._set_at = 0.0

    def now_ms(self) -> int:
        return int(_ticks_ms() + self._offset_ms)

    @property
    def is_stale(self) -> bool:
        """Judged by the wall clock, since ticks stop while a laptop sleeps."""
        return abs(time.time() - self._set_at) > TRUSTED_SECONDS

    def set(self, ask_ms: Callable[[], float]) -> None:
        """Move only as far as the reading proves necessary, so that one which was slow to arrive does no harm."""
        asked_ms, reading_ms, answered_ms = _ticks_ms(), ask_ms(), _ticks_ms()
        self._offset_ms = min(max(self._offset_ms, reading_ms - answered_ms), reading_ms - asked_ms)
        self._set_at = time.time()


def _ticks_ms() -> float:
    return time.monotonic() * 1000
