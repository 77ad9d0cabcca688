"""Format 1."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, Text

revision = "1"
down_revision = None

Key = BigInteger().with_variant(Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "enactments",
        Column("key", Key, primary_key=True),
        Column("id", Text, nullable=False),
        Column("net", Text, nullable=False),
        Column("fingerprint", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("due_ms", BigInteger),
        Column("created_ms", BigInteger, nullable=False),
        Column("updated_ms", BigInteger, nullable=False),
        Column("seq", BigInteger, nullable=False),
        Column("owner", Text),
        Column("epoch", BigInteger, nullable=False),
        Column("lease_until_ms", BigInteger, nullable=False),
        Column("mail_count", BigInteger, nullable=False),
        Column("parent", Text),
        Column("parent_seq", BigInteger),
        Column("deleted_ms", BigInteger),
        Index("enactments_by_parent", "parent"),
        Index("enactments_by_id", "id", unique=True),
        Index("enactments_by_owner", "owner"),
        Index("enactments_by_status", "status", "due_ms"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "events",
        Column("enactment", BigInteger, primary_key=True, autoincrement=False),
        Column("seq", BigInteger, primary_key=True, autoincrement=False),
        Column("kind", Text, nullable=False),
        Column("at_ms", BigInteger, nullable=False),
        Column("actor", Text, nullable=False),
        Column("body", Text, nullable=False),
        Column("hash", LargeBinary, nullable=False),
        Column("payload", Text),
    )
    op.create_table(
        "nets",
        Column("fingerprint", Text, primary_key=True),
        Column("structure", Text, nullable=False),
    )
    op.create_table(
        "snapshots",
        Column("enactment", Key, primary_key=True, autoincrement=False),
        Column("seq", BigInteger, nullable=False),
        Column("digest", LargeBinary, nullable=False),
        Column("state", Text, nullable=False),
    )
    op.create_table(
        "labels",
        Column("enactment", BigInteger, primary_key=True, autoincrement=False),
        Column("name", Text, primary_key=True),
        Column("value", Text, nullable=False),
        Index("labels_by_value", "name", "value"),
    )
    op.create_table(
        "offers",
        Column("id", Text, primary_key=True),
        Column("enactment", BigInteger, nullable=False),
        Column("state", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("standing", Boolean, nullable=False),
        Column("since_ms", BigInteger, nullable=False),
        Column("position", Integer, nullable=False),
        Column("deadline_ms", BigInteger),
        Column("closed_ms", BigInteger),
        Column("decided_by", Text),
        Column("detail", Text),
        Index("offers_by_age", "state", "standing", "since_ms"),
        Index("offers_by_kind", "kind", "state", "standing", "since_ms"),
        Index("offers_by_enactment", "enactment", "state"),
    )
    op.create_table(
        "commands",
        Column("enactment", BigInteger, primary_key=True, autoincrement=False),
        Column("number", BigInteger, primary_key=True, autoincrement=False),
        Column("verb", Text, nullable=False),
        Column("workitem", Text),
        Column("command", Text, nullable=False),
    )
