"""From what a user types after `--db` to an open database."""

import os
import re

from enactor.engine.errors import BadInput
from enactor.engine.paths import user_path
from enactor.storage.database import Database, Durability
from enactor.storage.postgres.urls import Url, resembles_url
from enactor.storage.sqlite.database import MEMORY, Sqlite

__all__ = ["MEMORY", "Location", "Url", "locate", "open_database", "reveal"]

Location = str | Url
"""An absolute path, `:memory:`, or a PostgreSQL URL. As text, none shows a password."""

_CONNECTION_STRING = re.compile(
    r"""[\s"']*(host|dbname|service|server|data\ source|dsn|driver)\s*=   # libpq's keywords, ODBC's and .NET's
    | [\s"']*(sqlite|file|jdbc):
    | (.*[\s;])?(password|pwd)\s*=
    | (?![a-z]:[/\\]) (?!.*\.(db|sqlite3?)$) [^/\\]*[=:@$]              # Such as ann@host:5432/runs, or $URL
    """,
    re.IGNORECASE | re.VERBOSE,
)


def locate(db: str | os.PathLike[str] | Url) -> Location:
    if isinstance(db, Url):
        return db
    if resembles_url(text := os.fspath(db)):
        return Url(text)
    scheme, is_url, rest = text.partition("://")
    if is_url and not re.fullmatch(r"sqlite(\+\w+)?", scheme):
        other = f", not a {scheme}:// one" if re.fullmatch(r"[\w+]+", scheme) else ""
        raise BadInput(f"A store is on SQLite or PostgreSQL: give a path or a postgresql:// URL{other}.")
    if is_url and "?" in rest:
        raise BadInput("An sqlite:/// URL takes no options. Leave out the part from the question mark on.")
    if not is_url and text != MEMORY and _CONNECTION_STRING.match(text):
        raise BadInput(
            "The store is named by what looks like a connection string, and not a path. For PostgreSQL write "
            "postgresql://USER@HOST:PORT/DATABASE?OPTION=VALUE. For a file of that name, give its absolute path."
        )
    if is_url:
        text = rest.removeprefix("/") or MEMORY
    if not text or "\0" in text:
        raise BadInput(f"{text!r} cannot be the path of a store.")
    return text if text == MEMORY else str(user_path(text).resolve())


def reveal(location: Location) -> str:
    """With its password, for another process to open."""
    return location if isinstance(location, str) else location.reveal()


def open_database(
    location: Location, *, create: bool, durability: Durability, read_only: bool, lease_seconds: float
) -> Database:
    if durability not in ("full", "normal"):
        raise BadInput(f"Durability is 'full' or 'normal', not {durability!r}.")
    if isinstance(location, str):
        return Sqlite(location, create=create, durability=durability, read_only=read_only)
    try:
        from enactor.storage.postgres.database import Postgres
    except ImportError as error:
        raise BadInput("A store on PostgreSQL needs an extra: pip install 'enactor[postgres]'") from error
    return Postgres(location, create=create, durability=durability, read_only=read_only, lease_seconds=lease_seconds)
