from pathlib import Path

import pytest

from tests.support.cli import enactor

pytestmark = pytest.mark.stores("sqlite", "postgres")


def firings(id):
    return [(each["transition"], each["actor"]) for each in enactor("history", id, "--json").json]


def test_approving_runs_nothing_and_the_log_credits_who_did_it(gated):
    decided = enactor("approve", gated.workitem[:6], "--by", "ops", "--json")
    assert decided.json == {
        "workitem": gated.workitem,
        "enactment": "job",
        "decision": "approve",
        "by": "ops",
        "status": "queued",
    }
    assert not Path("effects").exists() and len(gated.requests) == 1
    assert enactor("resume", "job").code == 0
    assert Path("effects").read_text() == "once\n"
    assert ("approve", "ops") in firings("job")


def test_edited_arguments_are_what_runs(gated):
    enactor("approve", gated.workitem, "--arguments", '{"command": "echo edited >> effects"}')
    enactor("resume", "job")
    assert Path("effects").read_text() == "edited\n"


@pytest.mark.parametrize("edit", ["{", "[]", "null", '{"command": 7}', '{"command": NaN}', "[" * 100_000], ids=len)
def test_a_bad_edit_is_refused_and_leaves_the_workitem_open(gated, edit):
    assert enactor("approve", gated.workitem, "--arguments", edit).code == 2
    assert [row["workitem"] for row in enactor("inbox", "--json").json] == [gated.workitem]


def test_a_denial_and_its_note_reach_the_model(gated):
    enactor(*enactor("deny", gated.workitem, "--note", "Not on a Friday.").advised("resume"))
    assert "Not on a Friday." in gated.last_result and not Path("effects").exists()


def test_a_second_decision_is_refused_and_told_who_was_first(gated):
    enactor("deny", gated.workitem, "--by", "ada")
    late = enactor("approve", gated.workitem, "--json")
    assert late.code == 1 and "decided by ada" in late.json["error"]


def test_only_work_in_doubt_can_be_resolved_and_in_exactly_one_way(gated):
    assert enactor("resolve", gated.workitem).code == 2
    assert enactor("resolve", gated.workitem, "--retry", "--fail").code == 2
    refused = enactor("resolve", gated.workitem, "--retry")
    assert refused.code == 1 and "not in doubt" in refused.err


def test_a_cancelled_run_takes_no_decision_and_resumes_to_exit_1(gated):
    assert enactor("cancel", "job", "--note", "Wrong ticket.", "--json").json["status"] == "cancelled"
    assert enactor("approve", gated.workitem).code == 1
    assert enactor("cancel", "job").code == 1
    resumed = enactor("resume", "job", "--json")
    assert (resumed.code, resumed.json["status"]) == (1, "cancelled") and "Wrong ticket." in resumed.err


def test_complete_checks_the_binding_and_fires_the_named_transition(refunds):
    stopped = enactor("run", '{"asked": [{"order": "17", "cents": 5}]}', "--app", refunds, "--json")
    (row,) = stopped.json["waiting"]
    assert (stopped.code, row["kind"], row["call"]) == (3, "manager", None)
    complete = ("complete", row["workitem"], "--binding")
    assert "needs a value for 'receipt'" in enactor(*complete, "{}").err
    assert "cannot take this as 'receipt'" in enactor(*complete, '{"receipt": 1}').err
    assert "Say which transition" in enactor(*complete, '{"receipt": "R1"}').err
    assert enactor(*complete, '{"receipt": "R1"}', "--transition", "credit").code == 0
    assert enactor(*stopped.advised("resume")).out == "17 credited: R1\n"
