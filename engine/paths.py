"""Paths as users write them, and the paths of the stores that this process has open."""

import os
from pathlib import Path
from weakref import WeakKeyDictionary

_store_files: WeakKeyDictionary[object, Path] = WeakKeyDictionary()
"""Process-wide, because the danger is: closing any descriptor of a file drops all the process's locks on it."""


def protect_store_file(database: object, path: Path) -> None:
    """Keep the file tools and exports out of `path`, for as long as `database` lives."""
    _store_files[database] = path


def store_files() -> list[Path]:
    return list(_store_files.copy().values())


def user_path(given: str | os.PathLike[str]) -> Path:
    """A leading `~` is a home folder, if there is such a user. Otherwise it is part of a name, as in `~old.db`."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's own raises.)
