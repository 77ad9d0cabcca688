import sqlite3
from contextlib import closing

from benchmarks.payload import CALL_BYTES, RESULT_BYTES
from benchmarks.peers import workloads
from benchmarks.peers.cases import Case
from enactor.storage.store import SqlStore


def test_a_turn_takes_two_commits_and_stores_what_was_said_once(tmp_path, monkeypatch):
    commits, commit = [], SqlStore.commit

    def counted(self, batches, **options):
        receipts = commit(self, batches, **options)
        commits.extend(batch for batch in batches if batch.events)
        return receipts

    monkeypatch.setattr(SqlStore, "commit", counted)
    workloads.agent(Case("agent", "enactor", 100), tmp_path)

    assert len(commits) == 2 * 100 + 2
    with closing(sqlite3.connect(tmp_path / "store.db")) as store:
        sizes = [size for (size,) in store.execute("SELECT length(body) + coalesce(length(payload), 0) FROM events")]
    first_turn, last_turn = sum(sizes[1:5]), sum(sizes[-6:-2])
    assert first_turn <= last_turn < 1.55 * (CALL_BYTES + RESULT_BYTES)
