import io
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from enactor import Agent, Scripted, call
from enactor.engine.log import journal
from tests.support.cli import enactor
from tests.support.tampering import sql

pytestmark = pytest.mark.filterwarnings("ignore:the imp module:DeprecationWarning")


def test_audit_shows_the_approver_and_fails_at_the_first_bad_event(gated):
    enactor("approve", gated.workitem, "--by", "ops")
    enactor("resume", "job")
    shown, report = enactor("audit", "job"), enactor("audit", "job", "--json").json

    assert shown.code == 0 and report["ok"] and report["witnessed"][0]["last"] == report["events"]
    assert all(each in shown.out for each in ("approved by ops", "echo once >> effects", report["head"]))
    assert report["calls"][0]["decision"]["by"] == "ops"
    assert [enactor("audit", "job", "--head", each).code for each in (report["head"], "0" * 64, "junk")] == [0, 1, 2]

    with closing(sqlite3.connect(".enactor/enactor.db", isolation_level=None)) as connection:
        connection.execute("UPDATE events SET actor = 'nobody' WHERE actor = 'ops'")
    failed, seq = enactor("audit", "job", "--json"), report["calls"][0]["decision"]["seq"]
    assert (failed.code, failed.json["ok"], failed.json["first_bad_event"]) == (1, False, seq)
    assert f"event {seq} does not match its hash" in enactor("audit", "job").out


@pytest.mark.stores("sqlite", "postgres")
@pytest.mark.parametrize("first_or_last", ["min", "max"])
def test_audit_rebuilds_a_damaged_snapshot_of_a_run_or_its_child(first_or_last, monkeypatch):
    monkeypatch.setattr(journal, "SNAPSHOT_EVERY_EVENTS", 2)
    clerk = Agent(Scripted(["Done."]), steering_slots=1).as_tool("ask", "Ask.")
    Agent(Scripted([call("ask", task="Go"), "Done."]), tools=[clerk], steering_slots=1).run("Go", id="job")
    sql(f"UPDATE snapshots SET state = 'junk' WHERE enactment = (SELECT {first_or_last}(enactment) FROM snapshots)")

    for expected in ({"rebuilt", "whole"}, {"whole"}):
        report = enactor("audit", "job", "--json").json
        assert {each["snapshot"] for each in (report, *report["children"])} == expected


def test_a_nets_run_is_witnessed_when_its_app_is_named(refunds):
    enactor("run", '{"asked": [{"order": "17", "cents": 500}]}', "--app", refunds, "--id", "job")

    assert "witnessed nothing" in enactor("audit", "job").out
    assert "SNAKES witnessed events 1 to" in enactor("audit", "job", "--app", refunds).out


def test_erase_reads_the_secret_from_stdin_and_never_prints_it(gated, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("echo once\r\n"))
    erased, again = enactor("erase", "job", "--by", "ops"), enactor("erase", "job", "echo once")

    assert (erased.code, again.code, enactor("audit", "job").code) == (0, 2, 0)
    assert "echo once" not in erased.out + erased.err + again.err + enactor("history", "job").out
    assert not any(b"echo once" in each.read_bytes() for each in Path(".enactor").iterdir())
    assert enactor("inbox", "--json").json[0]["call"]["arguments"] == {"command": "[erased] >> effects"}


def test_delete_removes_the_run_and_its_inbox_rows(gated):
    assert enactor("delete", "job", "--json").json == {"deleted": ["job"], "kept": []}
    assert (enactor("list", "--json").json, enactor("inbox", "--json").json) == ([], [])
    assert enactor("delete", "job").code == 2
