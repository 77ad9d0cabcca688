"""Keeping what only Enactor's own modules use out of tab completion. docs/reference.md lists what is public."""

from collections.abc import Callable
from typing import TypeVar

C = TypeVar("C", bound=type)


def hiding(*names: str) -> Callable[[C], C]:
    """Leave these members out of `dir` of the class's instances."""

    def listed(self: object) -> list[str]:
        return [name for name in object.__dir__(self) if name not in names]

    def decorate(cls: C) -> C:
        cls.__dir__ = listed  # type: ignore[assignment,method-assign]
        return cls

    return decorate
