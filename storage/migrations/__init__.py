"""The schema's versions, under Alembic, which is imported only when a store needs changing."""

import threading
from pathlib import Path

from sqlalchemy import Connection

FORMAT = 1
"""The newest version. Revisions are numbered, so a store from a later release is known as such."""

VERSION_TABLE = "enactor_version"

_ALEMBIC = threading.Lock()
"""Alembic keeps its context in a module global."""


def upgrade(connection: Connection) -> None:
    """Bring a store up to date, within the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _ALEMBIC:
        command.upgrade(config, "head")
