"""Paths as users write them."""

import os
from pathlib import Path


def user_path(given: str | os.PathLike[str]) -> Path:
    """A leading `~` is a home folder, if there is such a user. Otherwise it is part of a name, as in `~old.db`."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's own raises.)
