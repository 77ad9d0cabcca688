"""The tree of an enactment's forks, and of their forks."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from enactor.engine.log.store import Catalog, Summary


@dataclass(frozen=True, repr=False)
class Branch:
    summary: Summary
    forks: list["Branch"] = field(default_factory=list)
    """In the order of the events that they were forked at."""

    @property
    def id(self) -> str:
        return self.summary.id

    def walk(self) -> Iterator[tuple[int, "Branch"]]:
        """This branch and all below it, each before its own forks and with its depth."""
        stack = [(0, self)]
        while stack:
            depth, branch = stack.pop()
            yield depth, branch
            stack += [(depth + 1, fork) for fork in reversed(branch.forks)]

    def __repr__(self) -> str:
        return f"<Branch {self.id!r}, with {len(self.forks)} forks>"


def tree_of(store: Catalog, summary: Summary) -> Branch:
    """The whole tree that an enactment belongs to, from its first ancestor down."""
    seen = {summary.id}
    while summary.fork_of and summary.fork_of not in seen and (original := store.summary(summary.fork_of)):
        summary = original
        seen.add(summary.id)
    unexplored = [root := Branch(summary)]
    while unexplored:
        branch = unexplored.pop()
        branch.forks.extend(Branch(each) for each in store.forks(branch.id) if each.id != root.id)
        unexplored += branch.forks
    return root
