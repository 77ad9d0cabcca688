"""The table `previews`. A row is read only while its run still has the lease that it was written under."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from sqlalchemy import Connection, select, text

from enactor.engine.log.previews import Activity, Piece
from enactor.engine.log.store import Lease
from enactor.storage.base import StoreBase, reading
from enactor.storage.prepared import Prepared
from enactor.storage.schema import enactments, previews

# The fence keeps a stalled owner from writing text back after an erasure or a deletion.
_ADD = Prepared("""
    INSERT INTO previews (enactment, epoch, number, workitem, piece)
    SELECT key, epoch, :number, :workitem, :piece FROM enactments
    WHERE key = :handle AND epoch = :epoch AND owner IS NOT NULL
    ON CONFLICT DO NOTHING
""")
_REMOVE = Prepared("DELETE FROM previews WHERE enactment = :handle AND epoch = :epoch AND workitem = :workitem")
_SWEEP = text("""
    DELETE FROM previews WHERE NOT EXISTS (
        SELECT 1 FROM enactments WHERE key = previews.enactment AND epoch = previews.epoch AND owner IS NOT NULL
    )
""")


class Previews(StoreBase):
    def write_previews(
        self, added: Sequence[tuple[Lease, Piece]], removed: Sequence[tuple[Lease, str]], *, sweep: bool
    ) -> None:
        new = [
            _row(lease, piece.workitem) | {"number": piece.number, "piece": json.dumps(piece)} for lease, piece in added
        ]

        def write(connection: Connection) -> None:
            _REMOVE.run_many(connection, [_row(lease, workitem) for lease, workitem in removed])
            _ADD.run_many(connection, new)
            if sweep:
                remove_abandoned(connection)

        self.database.write_transient(write)

    @reading
    def activity(self, connection: Connection, after: Mapping[str, int]) -> Mapping[str, Activity]:
        query = _activity_query(connection.dialect.name, has_previews=self.database.format >= 2)
        found = query.run(connection, {"after": json.dumps(after, ensure_ascii=False)}).fetchall()
        return {
            id: Activity(tuple(version), epoch, oldest, sorted(map(Piece._make, json.loads(f"[{pieces or ''}]"))))
            for id, epoch, oldest, pieces, *version in found
        }


def remove_abandoned(connection: Connection) -> None:
    """Remove the previews whose lease is over, such as those of a process that was killed."""
    connection.execute(_SWEEP)


def stored_texts(ids: Sequence[str], connection: Connection) -> list[str]:
    """What each workitem of these enactments has previewed on each channel, under any lease."""
    query = select(previews).join(enactments, enactments.c.key == previews.c.enactment).where(enactments.c.id.in_(ids))
    texts = defaultdict[tuple[int, str, str], str](str)
    for row in connection.execute(query.order_by(previews.c.number)):
        piece = Piece._make(json.loads(row.piece))
        texts[row.epoch, piece.workitem, piece.channel] += piece.text
    return list(texts.values())


def _row(lease: Lease, workitem: str) -> dict[str, object]:
    return {"handle": lease.handle, "epoch": lease.epoch, "workitem": workitem}


@cache
def _activity_query(dialect: str, *, has_previews: bool) -> Prepared:
    """The ids come as one JSON object, so that the statement is the same however many there are."""
    each, join = "json_each(:after)", "group_concat"
    if dialect == "postgresql":
        each, join = "json_each_text(CAST(:after AS json))", "string_agg"
    own = "FROM previews WHERE enactment = run.key AND epoch = run.epoch"
    oldest = f"(SELECT min(number) {own})"
    pieces = f"(SELECT {join}(piece, ',') {own} AND number > CAST(wanted.value AS BIGINT))"
    return Prepared(f"""
        SELECT run.id, run.epoch, {f"{oldest}, {pieces}" if has_previews else "NULL, NULL"},
            run.key, run.seq, run.status, run.due_ms, run.mail_count, run.owner IS NULL,
            (SELECT sum(seq) FROM enactments WHERE id > run.id || '/' AND id < run.id || '0')
        FROM {each} AS wanted CROSS JOIN enactments AS run
        WHERE run.id = wanted.key AND run.deleted_ms IS NULL
    """)
