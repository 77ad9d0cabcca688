"""The tables. A change here needs a migration; a test upgrades an old store and compares it with a new one."""

from sqlalchemy import (
    DDL,
    BigInteger,
    Boolean,
    Column,
    Computed,
    Connection,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    TextClause,
    UnicodeText,
    event,
    text,
)

# SQLite numbers a key by itself only if it is declared INTEGER, which there has 64 bits anyway.
Key = BigInteger().with_variant(Integer(), "sqlite")
# Text is ordered by code point on every database, or a range of ids would not be those with a prefix.
Text = UnicodeText().with_variant(UnicodeText(collation="C"), "postgresql")

# When a worker should claim the enactment; NULL for never. Those with an owner come first, once that owner has died.
# Queued ones follow, oldest first, less a minute in case the writer's clock is fast. A child is run by its parent.
# The NOT IN is split in two: for a list of three or more, SQLite builds a temporary table at each commit.
# Older stores have it as one list, which gives the same values.
READY_MS = """CASE
    WHEN deleted_ms IS NOT NULL OR replace(id, '/', '') <> id THEN NULL
    WHEN status NOT IN ('queued', 'running') AND status NOT IN ('waiting', 'idle') THEN NULL
    WHEN deferred_ms IS NOT NULL THEN deferred_ms
    WHEN owner IS NOT NULL THEN 0
    WHEN status IN ('queued', 'running') THEN coalesce(released_ms, created_ms) - 60000
    ELSE due_ms
END"""
IS_READY = text("ready_ms IS NOT NULL")

# Each index of the lanes has a condition that only its own queries state. The table fills faster than PostgreSQL
# samples it, and then its planner takes any index that fits, even one that makes it read every lane.
IS_HELD = text("held_by <> ''")
IS_UNHELD = text("held_by = ''")
IS_UNHELD_BY_SHARE = text("length(held_by) = 0")


def _partial_index(name: str, *columns: str, where: TextClause) -> Index:
    """Given as `postgresql_where`, the condition would import that dialect at every start."""

    def add_condition(index: Index, connection: Connection, **_: object) -> None:
        index.dialect_options[connection.dialect.name]["where"] = where

    event.listen(index := Index(name, *columns), "before_create", add_condition)
    return index


# A table of short rows has `sqlite_with_rowid=False` where its format allows. Its key then needs no separate index.
metadata = MetaData()

enactments = Table(
    "enactments",
    metadata,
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
    Column("deleted_ms", BigInteger),  # Set while it is kept, hidden, for its forks.
    Column("program", Text),  # The key of the code that it needs, once a worker has found that it lacks it.
    Column("crashes", Integer, nullable=False, server_default="0"),
    Column("deferred_ms", BigInteger),  # Workers leave it until then, because one could not run it.
    Column("released_ms", BigInteger),  # When a batch last released its lease.
    Column("ready_ms", BigInteger, Computed(READY_MS, persisted=True)),
    _partial_index("enactments_by_readiness", "ready_ms", where=IS_READY),
    Index("enactments_by_original", "fork_of"),
    Index("enactments_by_id", "id", unique=True),
    Index("enactments_by_owner", "owner"),
    Index("enactments_by_status", "status", "key"),
    sqlite_autoincrement=True,  # A key never comes back, or a stale lease would fit a new enactment.
)

events = Table(
    "events",
    metadata,
    Column("enactment", BigInteger, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("kind", Text, nullable=False),
    Column("at_ms", BigInteger, nullable=False),
    Column("actor", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("hash", LargeBinary, nullable=False),
    Column("payload", Text),  # The event's values: a JSON array, one to a line.
)

nets = Table(
    "nets",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    Column("structure", Text, nullable=False),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("enactment", BigInteger, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("digest", LargeBinary, nullable=False),
    Column("state", Text, nullable=False),
)

# `enactor.storage.effects` describes this.
effects = Table(
    "effects",
    metadata,
    Column("enactment", BigInteger, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("digests", Text, nullable=False),
)

labels = Table(
    "labels",
    metadata,
    Column("enactment", BigInteger, primary_key=True, autoincrement=False),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index("labels_by_value", "name", "value"),
)

# A closed offer keeps its row, without its detail, so that a late decision can be told who was first.
# One that was started from outside keeps its detail too, by which a late result is checked and recorded.
offers = Table(
    "offers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("enactment", BigInteger, nullable=False),
    Column("state", Text, nullable=False),  # open, claimed or closed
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

# `enactor.storage.notices` describes this.
notices = Table(
    "notices",
    metadata,
    Column("workitem", Text, primary_key=True),
    Column("enactment", BigInteger, nullable=False),  # The top-level run, whose function is called.
    Column("program", Text),  # The key of that run's code, once a worker has looked.
    Column("due_ms", BigInteger),
    Column("owner", Text),
    Column("attempts", Integer, nullable=False),
    Column("failure", Text),
    Index("notices_by_enactment", "enactment", "due_ms"),
    Index("notices_by_owner", "owner"),
    Index("notices_by_program", "program", "due_ms"),
    sqlite_with_rowid=False,
)

commands = Table(
    "commands",
    metadata,
    Column("enactment", BigInteger, primary_key=True, autoincrement=False),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("verb", Text, nullable=False),
    Column("workitem", Text),
    Column("command", Text, nullable=False),
)

# Work in progress, such as a reply's text so far. It is no part of the record, and goes when the work is committed.
previews = Table(
    "previews",
    metadata,
    Column("enactment", BigInteger, primary_key=True, autoincrement=False),
    Column("epoch", BigInteger, primary_key=True, autoincrement=False),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("workitem", Text, nullable=False),
    Column("piece", Text, nullable=False),
)

USAGE_COUNTS = (
    *("requests", "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens"),
    *("nano_usd", "unpriced", "timed_requests", "request_ms", "tool_calls", "tool_ms"),
)

# These two are the usage index. `enactor.storage.usage` says how it is kept.
usage_counts = Table(
    "usage_counts",
    metadata,
    Column("enactment", BigInteger, primary_key=True, autoincrement=False),
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("model", Text, primary_key=True),
    Column("tool", Text, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in USAGE_COUNTS),
    sqlite_with_rowid=False,
)

usage_marks = Table(
    "usage_marks",
    metadata,
    Column("enactment", Key, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, nullable=False),
    Column("carry", Text, nullable=False),
)

# `enactor.storage.message_ids` describes this.
message_ids = Table(
    "message_ids",
    metadata,
    Column("enactment", BigInteger, primary_key=True, autoincrement=False),
    Column("digest", LargeBinary, primary_key=True),
    sqlite_with_rowid=False,
)

# PostgreSQL's planner keeps samples of each column. For users' data, those would be copies that erasing misses.
for _column in (events.c.payload, commands.c.command, previews.c.piece):
    _unsampled = DDL(f"ALTER TABLE %(table)s ALTER {_column.name} SET STATISTICS 0")  # type: ignore[no-untyped-call]
    event.listen(_column.table, "after_create", _unsampled.execute_if(dialect="postgresql"))

# Limits over all workers. `enactor.storage.slots` and `enactor.storage.limits` explain these.
run_limits = Table(
    "run_limits",
    metadata,
    Column("slot", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("value", Text),
    Column("most", BigInteger, nullable=False),
    Index("run_limits_by_name", "name"),
    sqlite_with_rowid=False,
)

model_limits = Table(
    "model_limits",
    metadata,
    Column("model", Text, primary_key=True),
    Column("most", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

model_requests = Table(
    "model_requests",
    metadata,
    Column("model", Text, primary_key=True),
    Column("serial", BigInteger, primary_key=True, autoincrement=False),
    Column("at_ms", BigInteger, nullable=False),
    Index("model_requests_by_age", "model", "at_ms"),
    sqlite_with_rowid=False,
)

# The order in which workers take runs. `enactor.storage.lanes` and `enactor.storage.turns` explain these.
lanes = Table(
    "lanes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("needs", Text, nullable=False),
    Column("rank", BigInteger, nullable=False),  # The priority, negated.
    Column("share", Text, nullable=False),
    Column("slots", Text, nullable=False),
    Column("held_by", Text, nullable=False),  # One of its slots, or empty.
    Column("turn", BigInteger, nullable=False),
    Column("tick", BigInteger, nullable=False),
    _partial_index("lanes_by_turn", "needs", "rank", "turn", "tick", where=IS_UNHELD),
    _partial_index("lanes_by_share", "needs", "rank", "share", "turn", where=IS_UNHELD_BY_SHARE),
    _partial_index("lanes_by_tick", "held_by", "rank", "tick", where=IS_HELD),
)

queued = Table(
    "queued",
    metadata,
    Column("enactment", BigInteger, primary_key=True, autoincrement=False),
    Column("lane", Text, nullable=False),
    Column("ready_ms", BigInteger, nullable=False),
    Index("queued_by_lane", "lane", "ready_ms", "enactment"),
    sqlite_with_rowid=False,
)

holds = Table("holds", metadata, Column("slot", Text, primary_key=True), sqlite_with_rowid=False)

locks = Table(
    "locks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("serial", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The last write of each writer whose connection can break. `enactor.storage.database` says why.
writers = Table(
    "writers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("serial", BigInteger, nullable=False),
    Column("at_ms", BigInteger, nullable=False),
)
