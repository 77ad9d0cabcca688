"""Format 2. It only adds tables and indexes, so a store in format 1 can still be read without being upgraded."""

from alembic import op
from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, UnicodeText, text

revision = "2"
down_revision = "1"

Key = BigInteger().with_variant(Integer(), "sqlite")
Text = UnicodeText().with_variant(UnicodeText(collation="C"), "postgresql")


def upgrade() -> None:
    _add_previews()
    _add_notices()
    _add_usage_index()
    _add_limits()
    _add_message_ids()
    _add_effects()


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


def _add_previews() -> None:
    op.create_table(
        "previews",
        Column("enactment", BigInteger, primary_key=True, autoincrement=False),
        Column("epoch", BigInteger, primary_key=True, autoincrement=False),
        Column("number", BigInteger, primary_key=True, autoincrement=False),
        Column("workitem", Text, nullable=False),
        Column("piece", Text, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":  # The planner's samples would be copies that no erasure reaches.
        op.execute("ALTER TABLE previews ALTER piece SET STATISTICS 0")


def _add_notices() -> None:
    op.create_table(
        "notices",
        Column("workitem", Text, primary_key=True),
        Column("enactment", BigInteger, nullable=False),
        Column("program", Text),
        Column("due_ms", BigInteger),
        Column("owner", Text),
        Column("attempts", Integer, nullable=False),
        Column("failure", Text),
        Index("notices_by_enactment", "enactment", "due_ms"),
        Index("notices_by_owner", "owner"),
        Index("notices_by_program", "program", "due_ms"),
        sqlite_with_rowid=False,
    )


def _add_usage_index() -> None:
    counts = (
        *("requests", "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens"),
        *("nano_usd", "unpriced", "timed_requests", "request_ms", "tool_calls", "tool_ms"),
    )
    op.create_table(
        "usage_counts",
        Column("enactment", BigInteger, primary_key=True, autoincrement=False),
        Column("day", Integer, primary_key=True, autoincrement=False),
        Column("model", Text, primary_key=True),
        Column("tool", Text, primary_key=True),
        *(Column(name, BigInteger, nullable=False) for name in counts),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "usage_marks",
        Column("enactment", Key, primary_key=True, autoincrement=False),
        Column("seq", BigInteger, nullable=False),
        Column("carry", Text, nullable=False),
    )


def _add_message_ids() -> None:
    op.create_table(
        "message_ids",
        Column("enactment", BigInteger, primary_key=True, autoincrement=False),
        Column("digest", LargeBinary, primary_key=True),
        sqlite_with_rowid=False,
    )


def _add_effects() -> None:
    op.create_table(
        "effects",
        Column("enactment", BigInteger, primary_key=True, autoincrement=False),
        Column("seq", BigInteger, primary_key=True, autoincrement=False),
        Column("digests", Text, nullable=False),
    )


def _add_limits() -> None:
    op.create_table(
        "run_limits",
        Column("slot", Text, primary_key=True),
        Column("name", Text, nullable=False),
        Column("value", Text),
        Column("most", BigInteger, nullable=False),
        Index("run_limits_by_name", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "model_limits",
        Column("model", Text, primary_key=True),
        Column("most", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "model_requests",
        Column("model", Text, primary_key=True),
        Column("serial", BigInteger, primary_key=True, autoincrement=False),
        Column("at_ms", BigInteger, nullable=False),
        Index("model_requests_by_age", "model", "at_ms"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "lanes",
        Column("id", Text, primary_key=True),
        Column("needs", Text, nullable=False),
        Column("rank", BigInteger, nullable=False),
        Column("share", Text, nullable=False),
        Column("slots", Text, nullable=False),
        Column("held_by", Text, nullable=False),
        Column("turn", BigInteger, nullable=False),
        Column("tick", BigInteger, nullable=False),
        _partial_index("lanes_by_turn", "needs", "rank", "turn", "tick", where="held_by = ''"),
        _partial_index("lanes_by_share", "needs", "rank", "share", "turn", where="length(held_by) = 0"),
        _partial_index("lanes_by_tick", "held_by", "rank", "tick", where="held_by <> ''"),
    )
    op.create_table(
        "queued",
        Column("enactment", BigInteger, primary_key=True, autoincrement=False),
        Column("lane", Text, nullable=False),
        Column("ready_ms", BigInteger, nullable=False),
        Index("queued_by_lane", "lane", "ready_ms", "enactment"),
        sqlite_with_rowid=False,
    )
    op.create_table("holds", Column("slot", Text, primary_key=True), sqlite_with_rowid=False)
    op.create_table(
        "locks",
        Column("name", Text, primary_key=True),
        Column("serial", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
