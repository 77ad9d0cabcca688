"""What auditing and erasing ask of a store beyond `Store`: to read its rows raw, and to rewrite them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from enactor.engine.history.export.records import Head
from enactor.engine.log.commands import Command
from enactor.engine.log.state import State
from enactor.engine.log.store import Batch, Offer


@dataclass(frozen=True)
class Projection:
    """All that is kept of an enactment beside its events, as it was at one moment. Any of it may be damaged."""

    row: Mapping[str, object]
    """The columns of its summary, by name."""
    labels: Mapping[str, str]
    held: tuple[int, int] | None
    """The lowest and highest numbers of the events that it holds itself."""
    snapshots: Mapping[int, tuple[object, object]]
    offers: Mapping[str, Offer | None]
    """Those that are not closed, by id. One that cannot be read is None."""
    claimed: frozenset[str]
    mail: Sequence[Command | None]


@dataclass(frozen=True)
class Redaction:
    """One enactment's share of an erasure."""

    head: Head
    """As it was read. If it has moved on since, nothing is written."""
    tombstones: Mapping[str, str]
    """What to store in place of each value that changes, by its reference."""
    mail: Sequence[Command]
    batch: Batch


@dataclass(frozen=True)
class Deletion:
    deleted: Sequence[str]
    kept: Sequence[str]
    """Those of them that forks still need. They are hidden, and their ids stay taken."""


class StoreAdmin(Protocol):
    def projection(self, enactment: str) -> Projection:
        """Raises UnknownId."""

    def structure_text(self, fingerprint: str) -> str | None: ...

    def replace_snapshots(self, enactment: str, state: State) -> None: ...

    def wrongly_indexed(self, enactment: str) -> list[int]:
        """The last event of each block whose effects are indexed as other than the events have them."""

    def relatives(self, enactment: str) -> list[Head]:
        """It, its children, and whatever is linked to those by forking, with their children. Raises UnknownId."""

    def previewed(self, heads: Sequence[Head]) -> list[str]:
        """The whole texts of their stored previews, which `redact` removes."""

    def redact(self, redactions: Sequence[Redaction]) -> bool:
        """Write all of them in one transaction; or none, and say so, if one has moved on. Raises Owned."""

    def holders(self, holds: Callable[[str], bool]) -> list[str]:
        """The enactments in whose rows some text passes this test. It reads the whole store."""

    def purge(self) -> None:
        """Leave no copy in the store's files of what has been overwritten. Raises StoreError."""
