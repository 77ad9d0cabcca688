"""What HTTP statuses and retry headers mean, whichever vendor sends them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from enactor.drivers.models.model import Fault, ModelError

_FAULTS: dict[int, Fault] = {
    401: "auth",
    402: "billing",
    403: "auth",
    408: "server",
    409: "server",
    413: "overflow",
    429: "rate_limit",
}


class Rejected(ModelError):
    """The request is at fault, whatever its dialog says."""

    def __init__(self, message: str) -> None:
        super().__init__("rejected", message, blames="other")


class NotFound(Rejected):
    """The server has no such model, or no such path."""


class Overflow(ModelError):
    """The dialog does not fit. Some servers say what would."""

    def __init__(self, message: str, context_tokens: int | None = None) -> None:
        self.context_tokens = context_tokens
        super().__init__("overflow", message)


class SignatureRefused(Rejected):
    """The server does not accept the opaque data in the dialog, perhaps because another account made it."""


class SchemaRefused(Rejected):
    """The server has no structured output, or none for this schema."""


def from_status(status: int, message: str, fault: Fault | None = None) -> ModelError:
    """The error for a status. A caller that can tell more from the body names the `fault` itself."""
    if status == 404 and fault is None:
        return NotFound(message)
    fault = fault or _FAULTS.get(status, "server" if status >= 500 else "rejected")
    if fault == "rejected" and status not in (400, 415, 422, 500):
        return Rejected(message)
    return ModelError(fault, message, retryable=fault in ("rate_limit", "server"))


def obey_retry_headers(error: ModelError, headers: Mapping[str, str], now: datetime) -> ModelError:
    """Let the server say whether and when to try again. `headers` is looked up by lower-case names."""
    error.retryable = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), error.retryable)
    if (seconds := _retry_after_seconds(headers, now)) is not None:
        error.retry_after_seconds = max(seconds, 0)
    return error


def _retry_after_seconds(headers: Mapping[str, str], now: datetime) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(amount := float(headers[name])):
                return amount / per_second
    with suppress(KeyError, ValueError, OverflowError):
        date = parsedate_to_datetime(headers["retry-after"])
        return (date.replace(tzinfo=date.tzinfo or UTC) - now).total_seconds()
    return None
