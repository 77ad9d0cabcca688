"""Which exceptions leave it unknown whether work had its effect: timeouts, cancellations and broken connections."""

import re
import socket
import sys
from collections.abc import Iterator

GATEWAY_TIMEOUT = 504

# Libraries share no base class for these faults, and must not be imported here. Their class names do agree.
_CLASS_NAMES = re.compile(
    "Timeout|TimedOut|DeadlineExceeded|Cancell?ed|Disconnect|IncompleteRead|SSLEOF|BrokenResource|ChunkedEncoding"
    "|Connection(Error|Closed|Lost|Failure|DoesNotExist)|RemoteProtocolError|^(Read|Write|ClientPayload)Error$"
)
# Database drivers have one class, OperationalError, for a lost connection and for much else.
_LOST_DATABASE = re.compile("closed the connection|terminating connection|connection.{0,9} lost|lost connection", re.I)


def outcome_is_unknown(error: BaseException) -> bool:
    """Judged by the exception and by all that led to it. A connection that was never made is a plain failure."""
    chain = list(_chain(error, set()))
    if any(isinstance(each, TimeoutError | ConnectionError) and not _never_connected(each) for each in chain):
        return True
    return any(map(_is_cut_off, chain)) and not any(map(_never_connected, chain))


def _never_connected(error: BaseException) -> bool:
    return isinstance(error, ConnectionRefusedError | socket.gaierror)


def _is_cut_off(error: BaseException) -> bool:
    kinds = [kind.__name__ for kind in type(error).__mro__ if not _is_about_files(kind)]
    return (
        any(map(_CLASS_NAMES.search, kinds))
        or ("OperationalError" in kinds and bool(_LOST_DATABASE.search(str(error))))
        or getattr(vars(error).get("response"), "status_code", None) == GATEWAY_TIMEOUT
    )


def _is_about_files(kind: type) -> bool:
    """`tarfile` and `shutil` have a ReadError too."""
    return kind.__name__ == "ReadError" and kind.__module__ in sys.stdlib_module_names


def _chain(error: object, seen: set[int]) -> Iterator[BaseException]:
    if isinstance(error, BaseException) and id(error) not in seen:
        seen.add(id(error))
        yield error
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else error.args
        for each in (error.__cause__, error.__context__, *members):
            yield from _chain(each, seen)
