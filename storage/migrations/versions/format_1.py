"""Format 1."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Computed, Index, Integer, LargeBinary, UnicodeText, text

revision = "1"
down_revision = None

Key = BigInteger().with_variant(Integer(), "sqlite")
Text = UnicodeText().with_variant(UnicodeText(collation="C"), "postgresql")

READY_MS = """CASE
    WHEN deleted_ms IS NOT NULL OR replace(id, '/', '') <> id THEN NULL
    WHEN status NOT IN ('queued', 'running') AND status NOT IN ('waiting', 'idle') THEN NULL
    WHEN deferred_ms IS NOT NULL THEN deferred_ms
    WHEN owner IS NOT NULL THEN 0
    WHEN status IN ('queued', 'running') THEN coalesce(released_ms, created_ms) - 60000
    ELSE due_ms
END"""
IS_READY = text("ready_ms IS NOT NULL")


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
        Column("fork_of", Text),
        Column("fork_seq", BigInteger),
        Column("deleted_ms", BigInteger),
        Column("program", Text),
        Column("crashes", Integer, nullable=False, server_default="0"),
        Column("deferred_ms", BigInteger),
        Column("released_ms", BigInteger),
        Column("ready_ms", BigInteger, Computed(READY_MS, persisted=True)),
        Index("enactments_by_readiness", "ready_ms", sqlite_where=IS_READY, postgresql_where=IS_READY),
        Index("enactments_by_original", "fork_of"),
        Index("enactments_by_id", "id", unique=True),
        Index("enactments_by_owner", "owner"),
        Index("enactments_by_status", "status", "key"),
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
        Column("enactment", BigInteger, primary_key=True, autoincrement=False),
        Column("seq", BigInteger, primary_key=True, autoincrement=False),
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
        Column("ticket_digest", Text),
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
    op.create_table(
        "writers",
        Column("id", Text, primary_key=True),
        Column("serial", BigInteger, nullable=False),
        Column("at_ms", BigInteger, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":  # The planner's samples would be copies that no erasure reaches.
        op.execute("ALTER TABLE events ALTER payload SET STATISTICS 0")
        op.execute("ALTER TABLE commands ALTER command SET STATISTICS 0")
