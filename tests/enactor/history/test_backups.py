"""The backups of docs/guides/backups.md, taken while a worker is in the middle of a tool."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from enactor import Worker, connect
from tests.support.samples.fleet import effects, make_agent
from tests.support.servers.postgres import binaries
from tests.support.staging import until


def copy_of_file(location, folder, _):
    with closing(sqlite3.connect(location)) as connection:
        connection.execute("VACUUM INTO ?", [str(folder / "backup.db")])
    return folder / "backup.db"


def copy_of_database(location, folder, request):
    dump, restored = folder / "backup.dump", request.getfixturevalue("postgres").database()
    subprocess.run([binaries() / "pg_dump", "-Fc", "--schema=enactor", "-f", dump, location], check=True)
    subprocess.run([binaries() / "pg_restore", "--no-owner", "-d", restored, dump], check=True)
    return restored


@pytest.mark.parametrize("copy", [copy_of_file, pytest.param(copy_of_database, marks=pytest.mark.postgres)])
def test_a_restored_store_is_sound_and_knows_only_what_had_begun_by_then(copy, tmp_path, request):
    location = tmp_path / "live.db" if copy is copy_of_file else request.getfixturevalue("postgres_url")
    agent = make_agent(db=location)
    begun = agent.enqueue(f"unsafe|{tmp_path}|wait", id="begun")
    with Worker(agent, concurrency=1, lease_seconds=1):
        until(lambda: effects(tmp_path))
        queued = agent.enqueue(f"unsafe|{tmp_path}|pay", id="queued")
        restored = make_agent(db=copy(location, tmp_path, request))
        (tmp_path / "go").touch()
        until(lambda: begun.status == queued.status == "finished")

    with Worker(restored):
        until(lambda: [run.status for run in restored.db.runs()] == ["finished", "waiting"])
        assert restored.enqueue(f"safe|{tmp_path}|new").wait().status == "finished"
    assert [(row.enactment, row.kind) for row in restored.db.inbox()] == [("begun", "in_doubt")]
    assert effects(tmp_path) == ["wait", "pay", "pay", "new"]
    assert all(restored.get(id).audit().ok for id in ("begun", "queued"))
    assert not restored.get("queued").audit(head=queued.audit().head).ok
    connect(location).close()
    restored.db.close()
