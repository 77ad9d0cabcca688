"""The options of a schedule. They are apart from its net, which a program with no schedule need not load."""

from typing import Literal, NamedTuple

NEEDS = "needs"
"""The setting that holds the key of the code that its runs need."""

Missed = Literal["latest", "skip", "all"]
Overlap = Literal["skip", "allow"]


class Timing(NamedTuple):
    """The arguments of `schedule` that say when runs are queued."""

    cron: str
    timezone: str
    missed: Missed
    overlap: Overlap
