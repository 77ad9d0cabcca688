"""The digests that starts record of their effects. By them a fork rules out that its original has done the same."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic_core import from_json

from enactor.engine.log.events import Kind
from enactor.engine.log.state import MALFORMED
from enactor.engine.log.work import Safety

KINDS = (Kind.STARTED, Kind.SUSPENDED, Kind.ERASED)
"""Those of the events that `digests_in` must be given."""


class Effects(NamedTuple):
    """Those that were started in a part of a log."""

    seq: int
    """The event after which to go on reading."""
    digests: list[str] | None
    """As `digests_in` gives them."""


def digests_in(events: Iterable[tuple[int, str, str]]) -> list[str] | None:
    """From the seq, kind and body of some events. None if their digests rule nothing out.

    That is so after an effect with no digests, a child, or an erasure, which changes values but not their digests.
    A damaged body gives None too. Commits call this, and must not fail because of an earlier event.
    """
    digests: list[str] = []
    for _, kind, text in events:
        if kind != Kind.STARTED or (more := _digests_of_start(text)) is None:
            return None
        digests += more
    return digests


def _digests_of_start(text: str) -> list[str] | None:
    try:
        body = from_json(text)
        return [] if body["safety"] == Safety.READ_ONLY else [*body["effect"]]
    except MALFORMED:  # This includes the KeyError for an effect with no digests.
        return None
