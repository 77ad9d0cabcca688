"""Format 1, the baseline. No older format exists, and a new store is made from `enactor.storage.schema`."""

revision = "1"
down_revision = None


def upgrade() -> None:
    """There is nothing to upgrade from."""
