"""The one way for a test to get at a store behind the public objects."""

from enactor.database import Database, session_of
from enactor.run import handle_of


def store_of(database_or_run):
    is_database = isinstance(database_or_run, Database)
    return (session_of if is_database else handle_of)(database_or_run).store
