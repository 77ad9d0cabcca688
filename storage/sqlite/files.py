"""Creating SQLite's file and its folder."""

import os
from contextlib import suppress
from pathlib import Path

from enactor.engine.errors import BadInput, StoreError
from enactor.storage.database import NoStore

DEFAULT_FOLDER = ".enactor"


def prepare(path: Path, create: bool) -> None:
    """Make the file ourselves, so that only its owner can read it. SQLite gives its side files the same mode."""
    try:
        if path.is_dir():
            raise BadInput(f"{path} is a folder. A store is a file, such as {path / 'enactor.db'}.")
        if path.exists():
            if path.stat().st_size == 1:  # SQLite takes such a file to be empty, and would write over it.
                raise not_sqlite(str(path))
            return
        if not create:
            raise NoStore(f"There is no store at {path}. Name yours with --db or ENACTOR_DB.")
        with suppress(FileExistsError):
            path.parent.mkdir(mode=0o700, parents=True)
            ignore_in_git(path.parent)
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except OSError as error:
        if not path.is_file():  # Otherwise another process has just made it.
            raise StoreError(f"The store {path} cannot be made: {error.strerror}. Choose another path.") from error


def not_sqlite(location: str) -> BadInput:
    return BadInput(f"{location} is not an Enactor store, nor any SQLite file. Name another file.")


def ignore_in_git(folder: Path) -> None:
    """A store holds every prompt and result, so it must not be committed by `git add .`."""
    with suppress(OSError), (folder / ".gitignore").open("x") as file:  # One that is there is the user's.
        file.write("*\n")
