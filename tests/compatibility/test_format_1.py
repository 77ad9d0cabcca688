"""The second promise: what format 1 stored or exported opens, whole, and its runs go on."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from pydantic.json_schema import GenerateJsonSchema

from enactor import Board, Worker, connect
from enactor.run import handle_of
from tests.compatibility import apps, kept
from tests.compatibility.reference import ROOT
from tests.support.cli import enactor
from tests.support.servers import postgres
from tests.support.staging import until

EXPECTED = json.loads(kept.EXPECTED.read_text())

ENDS = {
    **dict.fromkeys(["waiting", "mailed", "erased", "queued", "forked"], ("finished", "Refunded.", ["17"])),
    **dict.fromkeys(["finished", "crashed", "in-doubt", "forked-in-doubt"], ("finished", "Refunded.", [])),
    **dict.fromkeys(["cancelled", "late"], ("cancelled", None, [])),
    **dict.fromkeys(["migrated", "outside", "failed"], ("finished", "R-3", [])),
    "deadline": ("finished", "Decided.", []),
    "parent": ("finished", "Seen to.", ["17"]),
    "planned": ("finished", apps.Verdict(refund=True), ["17"]),
    "idle": ("idle", "Goodbye.", []),
    "paused": ("finished", "Read.", []),
    "timer": ("finished", "expired", []),
    "held": ("finished", "R-1", []),
    "snapshot": ("finished", 260, []),
}
"""Each run's last status, its outcome, and the orders that are paid on the way there."""


@pytest.fixture(params=["store", "export", pytest.param("postgres", marks=pytest.mark.postgres)])
def db(request, tmp_path):
    if request.param == "store":
        opened = connect(kept.copy_to(tmp_path / "store.db"))
    else:
        opened = connect(request.getfixturevalue("postgres_url") if request.param == "postgres" else ":memory:")
        assert sorted(opened.import_(kept.EXPORT).added) == sorted(EXPECTED)
    with closing(opened):
        yield opened


def within(recorded, today):
    """Today's data as far as the record goes, since a later release may show more fields."""
    if isinstance(recorded, dict) and isinstance(today, dict):
        return {name: within(recorded[name], each) for name, each in today.items() if name in recorded}
    if isinstance(recorded, list) and isinstance(today, list) and len(recorded) == len(today):
        return list(map(within, recorded, today))
    return today


def carry_on(code, id):
    """As an operator would: approve what is asked, and say that what is in doubt was done."""
    run = code.get(id)
    if run.status == "idle":
        run.send("Bye.")
    for _ in range(5):
        for each in run.wait().waiting:
            if each.kind == "in_doubt":
                each.resolve(result="paid" if each.call else "R-3")
            elif each.call:
                each.approve()
            else:
                each.complete({"receipt": "R-3"} if each.kind == "bank" else {})
    return run


def outcome(run):
    marking = run.at().marking
    return next((marking[place][0] for place in ("closed", "done") if place in marking), run.answer)


def test_every_run_reads_as_it_did_and_passes_its_audit(db):
    today, code = kept.contents(db), apps.everything(db)

    assert list(today) == list(EXPECTED)
    for id, recorded in EXPECTED.items():
        assert within(recorded, today[id]) == recorded, id
        run = code[app].get(id) if (app := recorded["labels"].get("app")) else db.get(id)
        report = run.audit(recorded["head"])
        assert (report.faults, report.head) == ([], recorded["head"]), id


def test_a_store_that_is_only_read_gives_every_run_and_is_not_upgraded(tmp_path):
    path = kept.copy_to(tmp_path / "store.db")
    with closing(connect(path, read_only=True)) as db:
        assert within(EXPECTED, kept.contents(db)) == EXPECTED

    assert path.read_bytes() == kept.STORE.read_bytes()


def test_an_audit_and_an_export_leave_the_store_to_the_release_that_wrote_it(tmp_path):
    store, export = kept.copy_to(tmp_path / "store.db"), str(tmp_path / "runs.jsonl")
    before = store.read_bytes()
    for command in (["audit", "parent"], ["export", "--status", "waiting"], ["export", "--all", "-o", export]):
        assert enactor(*command, "--db", str(store)).code == 0
        assert store.read_bytes() == before
    with closing(connect(":memory:")) as copy:
        assert sorted(copy.import_(export).added) == sorted(EXPECTED)


def test_a_damaged_snapshot_does_not_make_an_audit_upgrade_the_store(tmp_path):
    store = kept.copy_to(tmp_path / "store.db")
    with closing(sqlite3.connect(store, isolation_level=None)) as raw:
        raw.execute("UPDATE snapshots SET state = 'junk'")
    before = store.read_bytes()
    assert enactor("audit", "snapshot", "--json", "--db", str(store)).json["snapshot"] == "damaged"
    assert store.read_bytes() == before


@pytest.mark.postgres
def test_looking_for_a_store_on_a_server_does_not_upgrade_it(postgres_url):
    connect(postgres_url).close()
    postgres.sql(postgres_url, "UPDATE enactor.enactor_version SET version_num = '1'")
    assert enactor("draw", "tests.compatibility.apps:missing", "--db", postgres_url).err.count("does not exist") == 1
    assert postgres.sql(postgres_url, "TABLE enactor.enactor_version") == [("1",)]


def test_every_run_goes_on_to_its_end_and_repeats_nothing(db, monkeypatch):
    code, ends = apps.everything(db), {}
    for id, recorded in EXPECTED.items():
        if app := recorded["labels"].get("app"):
            monkeypatch.setattr(apps, "effects", [])
            run = carry_on(code[app], id)
            ends[id] = run.status, outcome(run), apps.effects
            assert run.audit(recorded["head"]).ok, id

    assert ends == ENDS
    assert "Thank you." in [each.text for each in db.get("mailed").dialog]


def test_the_board_goes_on(db):
    board = Board("board", db)
    board.append("ship", "Ship it", key="once")  # It knows the key, or the id would clash.
    board.update("ship", status="in_progress")

    assert ([str(each) for each in board.list()], board.read_scratchpad()) == (
        ["[in_progress] ship: Ship it"],
        "Friday.",
    )


def test_the_automatic_snapshot_is_still_used(tmp_path):
    log = handle_of(connect(kept.copy_to(tmp_path / "store.db")).get("snapshot")).log
    state = log.state()

    assert log.snapshot_seq > 256
    assert state == log.state(use_snapshot=False)


def test_a_pydantic_that_words_its_schemas_otherwise_strands_no_run(tmp_path, monkeypatch):
    """`planned` is of an agent with no name, which a worker knows by its prompt, its tools and its output."""
    db = connect(kept.copy_to(tmp_path / "store.db"))
    generate = GenerateJsonSchema.generate
    monkeypatch.setattr(GenerateJsonSchema, "generate", lambda *given, **mode: generate(*given, **mode) | {"x-new": 1})
    judge = apps.agents(db)["judge"]
    run = db.get("planned")
    recorded = run.settings["output"]
    run.waiting[0].deny()

    with Worker(judge, apps.orders(db, version="2")):
        until(lambda: run.settings["output"] != recorded and db.get("timer").status == "finished")

    assert "x-new" in run.settings["output"]


def test_the_format_page_names_every_table_column_and_field_that_was_stored(tmp_path):
    page = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", (ROOT / "docs/reference/format.md").read_text()))))
    with closing(sqlite3.connect(kept.copy_to(tmp_path / "store.db"))) as raw:
        tables = [name for (name,) in raw.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        tables.remove("sqlite_sequence")
        stored = {*tables, *(row[1] for table in tables for row in raw.execute(f"PRAGMA table_xinfo({table})"))}
        stored |= {kind for (kind,) in raw.execute("SELECT kind FROM events")}
        texts = "body FROM events", "command FROM commands", "detail FROM offers", "state FROM snapshots"
        stored |= {
            key for each in texts for (text,) in raw.execute(f"SELECT {each}") for key in json.loads(text or "{}")
        }
    stored |= {key for line in kept.EXPORT.read_text().splitlines() for key in json.loads(line)}

    assert stored - page == set()


def test_the_format_pages_own_reader_agrees_on_every_run(tmp_path):
    reader = re.search(r"```python\n(.*?)```", (ROOT / "docs/reference/format.md").read_text(), re.DOTALL)[1]
    exec(reader, names := {})

    with closing(sqlite3.connect(kept.copy_to(tmp_path / "store.db"))) as raw:
        assert {id: names["marking_of"](raw, id) for id in EXPECTED} == {
            id: each["marking"] for id, each in EXPECTED.items()
        }


def test_what_is_kept_holds_neither_the_erased_text_nor_a_path():
    for path in (kept.STORE, kept.EXPORT, kept.EXPECTED):
        assert not re.search(rb"hunter2|/(home|root|tmp|Users|work)/", path.read_bytes()), path.name
