"""`Cli`, which every command is given: the store that the command line names, and the output streams."""

import io
import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from enum import IntEnum
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Protocol, TypeVar

from enactor.drivers.terminal.screen import Screen
from enactor.drivers.terminal.streams import is_terminal

if TYPE_CHECKING:
    from enactor.database import Database, Db
    from enactor.run import Run
    from enactor.storage.locations import Url

SPOOLED_CHARS = 8 * 1024 * 1024


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    WAITING = 3


class HasJson(Protocol):
    def json(self) -> object: ...


Result = TypeVar("Result", bound=HasJson)


class Cli:
    def __init__(self, *, json: bool = False) -> None:
        self.json = json
        self.db: str | None = None
        self.app: str | None = None
        self.app_db: Db = None
        """The store that the app names for itself."""
        self._stdout = sys.stdout or io.StringIO()  # It is None if the shell closed it.
        self._database: Database | None = None
        self._advised: dict[tuple[str | None, Db], str | None] = {}
        self._screen, self.err = Screen(self._stdout), Screen(sys.stderr or io.StringIO(), expendable=True)

    @property
    def out(self) -> Screen:
        """Where text for people goes. Under --json that is stderr."""
        return self.err if self.json else self._screen

    @property
    def is_interactive(self) -> bool:
        return not self.json and sys.stdin is not None and is_terminal(sys.stdin) and self.out.is_terminal

    @property
    def named_db(self) -> str | None:
        """The store given by --db or ENACTOR_DB."""
        return self.db if self.db is not None else os.environ.get("ENACTOR_DB") or None

    @property
    def location(self) -> "Path | Url | None":
        """Where the store is, whether or not it exists yet. None if it is in memory."""
        from enactor.database import DEFAULT_DB, Database, session_of
        from enactor.storage.locations import MEMORY, Url, locate

        chosen = DEFAULT_DB if self._chosen_db is None else self._chosen_db
        location = session_of(chosen).store.location if isinstance(chosen, Database) else locate(chosen)
        return location if isinstance(location, Url) else None if location == MEMORY else Path(location)

    @property
    def store_path(self) -> Path | None:
        return location if isinstance(location := self.location, Path) else None

    @property
    def has_store(self) -> bool:
        from enactor.database import connect
        from enactor.storage.database import NoStore

        if (location := self.location) is None or isinstance(location, Path):
            return location is not None and location.exists()
        try:
            return bool(self._database or connect(location, read_only=True))
        except NoStore:
            return False

    def database(self, *, create: bool = False) -> "Database":
        """The store, which must exist unless this may `create` it."""
        from enactor.database import connect

        if self._database is None:
            self._database = connect(self._chosen_db, create=create)
        return self._database

    def reader(self) -> "Database":
        """The store, opened read-only. From here on, `database` gives this too."""
        from enactor.database import connect

        if self._database is None:
            self._database = connect(self._chosen_db, read_only=self.location is not None)
        return self._database

    def reopen_for_writing(self) -> bool:
        """From here on, `database` can write. False, with nothing changed, if that is denied or needs an upgrade."""
        from enactor.database import connect, session_of
        from enactor.engine.errors import BadInput, StoreError
        from enactor.storage.migrations import FORMAT

        store = session_of(self.reader()).store
        if self.location is None or store.database.format < FORMAT:
            return False
        try:
            self._database = connect(store.location, create=False)
        except (BadInput, StoreError):
            return False
        return True

    def get_run(self, id: str, *, read_only: bool = False) -> "Run":
        """The run with this id, or with this prefix of a generated id."""
        from enactor.database import run_by_prefix

        return run_by_prefix(self.reader() if read_only else self.database(), id)

    def command_line(self, command: str, subject: str, *options: str) -> str:
        """A command on this same store, ready to paste into a shell. It never holds a password."""
        if (chosen := (self.db, self.app_db)) not in self._advised:  # Working it out resolves a path.
            self._advised[chosen] = self._advised_db
        rest = [*options, *(["--db", db] if (db := self._advised[chosen]) else [])]
        return shlex.join(["enactor", command, *([*rest, "--", subject] if subject[0] == "-" else [subject, *rest])])

    def respond(self, result: Result, draw: Callable[[Screen, Result], object]) -> None:
        """Print a command's result: its `json()` under --json, and otherwise the text that `draw` writes."""
        if self.json:
            self.emit(result.json())
        else:
            draw(self.out, result)

    def emit(self, document: object) -> None:
        """Print the one JSON document. It is all ASCII, so it is safe on any terminal."""
        self._stdout.write(json.dumps(document) + "\n")
        self._stdout.flush()

    def write(self, text: str) -> None:
        """Print a file's text as it is, in UTF-8 where that can be chosen."""
        if binary := getattr(self._stdout, "buffer", None):
            binary.write(text.encode())
        else:
            self._stdout.write(text)
        self._stdout.flush()

    def emit_each(self, items: Iterable[object]) -> None:
        """`emit` a list of any length. It is spooled first, so that after an error stdout holds only that error."""
        with SpooledTemporaryFile(SPOOLED_CHARS, "w+") as spool:
            spool.write("[")
            for index, item in enumerate(items):
                spool.write((",\n" if index else "") + json.dumps(item))
            spool.write("]\n")
            spool.seek(0)
            shutil.copyfileobj(spool, self._stdout)
        self._stdout.flush()

    @contextmanager
    def db_in_environment(self) -> Iterator[None]:
        """Set ENACTOR_DB to --db, so that what the user's code opens, such as a Board, is in the same store."""
        with ExitStack() as stack:
            if self.db and self.db.isprintable():
                if (before := os.environ.get("ENACTOR_DB")) is None:
                    stack.callback(os.environ.pop, "ENACTOR_DB", None)
                else:
                    stack.callback(os.environ.update, ENACTOR_DB=before)
                os.environ["ENACTOR_DB"] = self.db
            yield

    @contextmanager
    def stdout_reserved(self) -> Iterator[None]:
        """Under --json, send what the user's code prints to stderr, and what its subprocesses print too."""
        with ExitStack() as stack:
            if self.json:
                stack.enter_context(redirect_stdout(sys.stderr))
            if self.json and self._stdout is sys.__stdout__:
                real = stack.enter_context(os.fdopen(os.dup(1), "w"))
                stack.callback(setattr, self, "_stdout", self._stdout)
                stack.callback(os.dup2, real.fileno(), 1)
                os.dup2(2, 1)
                self._stdout = real
            yield

    @property
    def _advised_db(self) -> str | None:
        if isinstance(location := self.location, Path | None):
            return self.named_db or (str(location) if self.app_db and location else None)
        is_from_environment = self.db is None and self.named_db is not None  # Then that has the password too.
        return None if is_from_environment else str(location)

    @property
    def _chosen_db(self) -> "Db":
        return self.app_db if self.named_db is None else self.named_db
