import io
import json
from pathlib import Path

import pytest

from enactor.cli import progress
from tests.support.cli import enactor

ASKED = json.dumps({"asked": [{"order": "17", "cents": 500}]})


@pytest.fixture
def runs(refunds):
    for id, tenant in (("first", "acme"), ("second", "zenith")):
        enactor("run", ASKED, "--app", refunds, "--id", id, "--label", f"tenant={tenant}")
    return refunds


def test_an_export_piped_into_a_new_store_can_be_finished_there(runs, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(enactor("export", "first").out))
    there = "--db", "there.db", "--json"
    assert enactor("import", "-", *there).json == {"added": ["first"], "advanced": [], "present": []}
    assert enactor("history", "first", *there).json == enactor("history", "first", "--json").json

    workitem = enactor("inbox", "first", "--json").json[0]["workitem"]
    enactor("complete", workitem, "--transition", "pay", "--binding", '{"receipt": "r1"}', *there)
    assert enactor("resume", "first", "--app", runs, *there).json["answer"] == "17 paid: r1"


def test_many_runs_are_chosen_by_label_or_all_and_the_suffix_chooses_the_format(runs):
    assert enactor("export", "--label", "tenant=acme", "-o", "acme.XES", "--json").json["runs"] == ["first"]
    assert Path("acme.XES").read_text().count("<trace>") == 1
    assert enactor("export", "--all", "--format", "xes").out.count("<trace>") == 2

    enactor("export", "--all", "-o", "all")
    assert enactor("import", "all").out == "Here already: first\nHere already: second\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["export"], "Say which runs"),
        (["export", "first", "--all"], "Say which runs"),
        (["export", "--label", "tenant=nobody"], "No run has those labels"),
        (["export", "first", "--format", "pdf"], "no export format"),
        (["export", "first", "--json"], "Name a file"),
        (["export", "first", "-o", "."], "is a folder"),
        (["export", "first", "-o", "nowhere/out.jsonl"], "cannot be written"),
        (["import", "absent.jsonl"], "cannot be read"),
    ],
)
def test_bad_input_is_refused_with_its_cause(runs, arguments, cause):
    result = enactor(*arguments)
    assert result.code == 2 and cause in result.err


def test_a_cut_export_makes_no_store(runs):
    Path("cut.jsonl").write_text(enactor("export", "first").out[:-20])
    result = enactor("import", "cut.jsonl", "--db", "there.db")
    assert result.code == 2 and "cut short" in result.err and not Path("there.db").exists()


def test_progress_goes_to_stderr(runs, monkeypatch):
    quiet = enactor("export", "first")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    shown = enactor("export", "first")
    assert shown.out == quiet.out and shown.err.startswith("Exporting: ")
