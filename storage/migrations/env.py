"""Alembic runs this to apply migrations, on the connection that `upgrade` gives it."""

from alembic import context

from enactor.storage.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
