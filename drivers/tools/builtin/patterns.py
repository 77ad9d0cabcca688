"""Patterns written by a model, matched in bounded time.

A match by `re` holds the interpreter lock and cannot be interrupted, so one bad pattern would stop
every enactment in the process. The `regex` package lets go of the lock, and takes a time limit.
"""

import math
import re
from collections.abc import Callable

from enactor.drivers.tools.tool import ToolError

MATCH_SECONDS = 2.0
"""For one line or one name. It is also the longest that a search can overlook its cancellation."""

MAX_REPEATS = 50_000

Search = Callable[[str], int | None]
"""Gives the index at which the first match starts."""


def regular_expression(pattern: str) -> Search:
    # Compiling has no time limit and unrolls counted repeats: ((a{200}){200}){100} takes a gigabyte.
    counts = [(group, int(count)) for group, count in re.findall(r"(\)?)\s*\{(\d{1,20})", pattern)]
    nested = math.prod(count or 1 for group, count in counts if group)
    if nested * max([1, *(count for group, count in counts if not group)]) > MAX_REPEATS:
        raise ToolError(f"The counted repeats in {pattern!r} are too large. Use + or * instead.")
    return _compile(pattern, written=pattern)


def glob(pattern: str) -> Callable[[str], bool]:
    """Match whole paths, with `**` for any folders and braces for alternatives."""
    from wcmatch.glob import BRACE, DOTGLOB, FORCEUNIX, GLOBSTAR, translate

    alternatives, _ = translate(pattern, flags=BRACE | DOTGLOB | FORCEUNIX | GLOBSTAR)
    search = _compile("|".join(alternatives) or "(?!)", written=pattern)
    return lambda path: search(path) is not None


def _compile(pattern: str, written: str) -> Search:
    import regex

    try:
        compiled = regex.compile(pattern)
    except regex.error as error:
        raise ToolError(
            f"{written!r} is not a valid pattern: {error}. Escape literal punctuation with a backslash."
        ) from error

    def search(text: str) -> int | None:
        try:
            match = compiled.search(text, timeout=MATCH_SECONDS, concurrent=True)
        except TimeoutError as error:
            raise ToolError(
                f"The pattern {written!r} is too slow, and was stopped. Try one with fewer repeats."
            ) from error
        return match.start() if match else None

    return search
