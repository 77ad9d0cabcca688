"""A store that is deleted or replaced while a process has it open."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from enactor import Agent, Scripted, StoreError, call, connect, tool
from enactor.storage.sqlite import locks
from tests.support.cli import Process
from tests.support.samples.jobs import jobs
from tests.support.servers.postgres import binaries, sql

GONE = "no longer the one that this process opened"


def payments_around(db, mishap):
    """Those that are made by an agent that means to pay twice, if this happens in between."""
    paid = []

    @tool
    def pay(number: int) -> None:
        paid.append(number)

    def model(dialog):
        if paid == [0]:
            mishap()
        return call("pay", number=len(paid)) if len(paid) < 2 else "Done."

    with pytest.raises(StoreError, match=GONE):
        Agent(Scripted(model), tools=[pay], db=db).run("Pay.", id="run")
    return paid


def ids(db):
    with closing(connect(db)) as opened:
        return [each.id for each in opened.runs()]


def elsewhere(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).strip()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "folder" / "store.db"


@pytest.fixture
def backup(tmp_path):
    with closing(connect(tmp_path / "backup.db")) as db:
        jobs(db).run(id="backed-up")
    return tmp_path / "backup.db"


@pytest.mark.parametrize(
    ("mishap", "left"),
    [
        (lambda path, _: shutil.rmtree(path.parent), []),
        (lambda path, _: path.unlink(), []),
        (lambda path, _: Path(f"{path}-wal").unlink(), ["run"]),
        (lambda path, _: Path(f"{path}-shm").unlink(), ["run"]),
        (lambda path, _: [Path(f"{path}{side}").unlink() for side in ("-wal", "-shm")], ["run"]),
        (lambda path, backup: backup.replace(path), ["backed-up"]),
    ],
)
def test_no_effect_follows_the_loss_of_a_file_and_what_is_left_can_be_opened(path, backup, mishap, left):
    with closing(connect(path)) as db:
        assert payments_around(db, lambda: mishap(path, backup)) == [0]
        with pytest.raises(StoreError, match=GONE):
            db.runs()
        assert ids(path) == left


@pytest.mark.parametrize(
    ("mishap", "left"),
    [
        (lambda path, _: path.unlink(), []),
        (lambda path, _: [Path(f"{path}{side}").unlink() for side in ("-wal", "-shm")], ["old"]),
        (lambda path, _: Path(f"{path}-wal").unlink(), ["old"]),
        (lambda path, backup: backup.replace(path), ["backed-up"]),
    ],
)
def test_no_other_process_mixes_old_files_with_new_before_an_idle_one_has_noticed(path, backup, mishap, left):
    listing = """if True:
        import sys, enactor.storage.sqlite.locks
        enactor.storage.sqlite.locks.PATIENCE_SECONDS = 0
        try:
            print([each.id for each in enactor.connect(sys.argv[1]).runs()])
        except enactor.StoreError as error:
            print(error)
    """
    with closing(connect(path)) as db:
        jobs(db).run(id="old")
        mishap(path, backup)
        assert "another process still has the old one open" in elsewhere(listing, path)
        with pytest.raises(StoreError, match=GONE):
            db.runs()
        assert elsewhere(listing, path) == str(left)


def test_a_file_that_is_moved_away_takes_its_last_commits_with_it(path, tmp_path):
    assert payments_around(path, lambda: path.rename(tmp_path / "moved.db")) == [0]
    assert ids(tmp_path / "moved.db") == ["run"]


def test_a_copy_over_the_file_is_noticed_and_is_not_written_to(path, backup):
    with closing(connect(path)) as db:
        assert payments_around(db, lambda: shutil.copyfile(backup, path)) == [0]
    assert path.read_bytes() == backup.read_bytes()


def test_an_older_copy_of_the_whole_folder_is_noticed(path, tmp_path):
    with closing(connect(path)) as db:
        shutil.copytree(path.parent, tmp_path / "copy")
        assert payments_around(db, lambda: shutil.copytree(tmp_path / "copy", path.parent, dirs_exist_ok=True)) == [0]


def test_touching_backing_up_and_checkpointing_are_no_mishaps(path, tmp_path):
    with closing(connect(path)) as db, closing(sqlite3.connect(path, isolation_level=None)) as other:
        for statement in [f"VACUUM INTO '{tmp_path}/copy.db'", "PRAGMA wal_checkpoint", "VACUUM"] + [
            "PRAGMA wal_checkpoint(TRUNCATE)"
        ] * 2:
            other.execute(statement).fetchall()
            jobs(db).run()
            path.touch()
        assert len(db.runs()) == 5


def test_where_opening_its_files_drops_the_locks_no_commit_is_lost_unnoticed(path, tmp_path, monkeypatch):
    def copy_and_let_another_process_close_it():
        shutil.copytree(path.parent, tmp_path / "copy")
        elsewhere(
            "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('SELECT 1 FROM nets').connection.close()", path
        )

    monkeypatch.setattr(locks, "_RANGES", {})
    assert payments_around(path, copy_and_let_another_process_close_it) == [0]
    assert ids(path) == ["run"]


@pytest.mark.stores("sqlite", "postgres")
def test_an_idle_worker_stops_and_says_why():
    db = os.environ["ENACTOR_DB"]
    connect().close()
    with Process("worker") as worker:
        assert any("is ready" in line for line in worker.stderr)
        if db.startswith("postgresql"):
            sql(db, "DROP SCHEMA enactor CASCADE")
        else:
            Path(db).unlink()
        result = worker.result()
    assert (result.code, GONE in result.err, "Traceback" in result.err) == (1, True, False)


@pytest.mark.postgres
@pytest.mark.parametrize("mishap", ["dropped", "made again", "copied", "restored", "rewound"])
def test_no_effect_follows_the_loss_of_a_database(postgres, tmp_path, mishap):
    url, admin = postgres.database(), postgres.url("postgres")
    name = url.rpartition("/")[2]
    ids(url)
    sql(admin, f"CREATE DATABASE {name}_copy TEMPLATE {name}")

    def happen():
        if mishap == "restored":
            subprocess.run([binaries() / "pg_dump", "--clean", "-f", tmp_path / "dump", url], check=True)
            subprocess.run([binaries() / "psql", "-qf", tmp_path / "dump", url], check=True, capture_output=True)
        elif mishap == "rewound":  # All that a restore of the server's own files shows.
            sql(url, "UPDATE enactor.writers SET serial = serial - 1")
        else:
            postgres.drop(url)
        if mishap == "made again":
            sql(admin, f"CREATE DATABASE {name}")
        if mishap == "copied":
            sql(admin, f"ALTER DATABASE {name}_copy RENAME TO {name}")

    assert payments_around(url, happen) == [0]
    if mishap != "dropped":
        assert ids(url) == (["run"] if mishap in ("restored", "rewound") else [])
