"""Time, which the log keeps as milliseconds since 1970."""

import time
from datetime import UTC, datetime

LAST_MOMENT_MS = 253_402_300_799_000


def now_ms() -> int:
    """By this machine's clock. Leases, timers and deadlines go by `Store.now_ms`."""
    return time.time_ns() // 1_000_000


def moment(at_ms: int) -> datetime:
    return datetime.fromtimestamp(max(0, min(at_ms, LAST_MOMENT_MS)) / 1000, UTC)


def iso(at: datetime) -> str:
    return at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
