"""Plans, races, limits and steering, with no terminal."""

import threading
from pathlib import Path

import pytest

from enactor import connect
from enactor.nets.agent import memory
from tests.support.cli import enactor
from tests.support.servers.openai_server import Answer, failure, tool_call

LOOK = tool_call("list_files")
TOUCH = tool_call("run_bash", command="touch made")
DENIED = failure(401, "No such key.")


def test_a_plan_is_rejected_overridden_and_approved_from_outside(serve):
    server = serve(TOUCH, TOUCH, TOUCH, "Done.")
    stopped = enactor("run", "Go", "--id", "job", "--net", "plan", "--json", *server.options)
    assert (stopped.code, stopped.json["waiting"][0]["kind"]) == (3, "plan")
    enactor(*stopped.advised("deny"), "--note", "Not yet.")
    command, workitem, _ = enactor("resume", "job").advised("override")
    assert enactor(command, workitem, " ").code == 2
    assert enactor(command, workitem, "Now do.", "--json").json["decision"] == "override"
    enactor(*enactor("resume", "job").advised("approve"))
    assert not Path("made").exists()
    assert enactor("resume", "job").out == "Done.\n"
    assert Path("made").exists() and server.said == ["Go", "Not yet.", "Now do."]


def test_with_a_gate_too_a_risky_call_is_asked_about_twice_and_only_its_plan_can_be_overridden(serve):
    enactor(*enactor("run", "Go", "--id", "job", "--net", "plan+gate", *serve(TOUCH).options).advised("approve"))
    (row,) = enactor("resume", "job", "--json").json["waiting"]
    assert row["kind"] == "approval" and enactor("override", row["workitem"], "No.").code == 1


def test_models_pair_up_with_their_servers_and_the_first_reply_wins(serve):
    slow, quick = serve(Answer("Slow.", hold=threading.Event())), serve("Quick.")
    models = "--model", "openai:slow", "--model", "openai:quick"
    result = enactor("run", "Go", *models, "--base-url", slow.base_url, "--base-url", quick.base_url)
    assert result.out == "Quick.\n" and quick.requests[0].body["model"] == "quick"


def test_a_fallback_is_restored_on_resume_and_its_models_can_be_changed(serve):
    server = serve(LOOK, DENIED, LOOK, "Done.")
    models = "--model", "openai:a", "--model", "openai:b", "--stagger", "inf", "--context-tokens", "90000"
    enactor("run", "Go", "--id", "job", *models, "--base-url", server.base_url, "--max-steps", "1")
    assert enactor("resume", "job", "--max-steps", "2").code == 3
    assert [each["context_tokens"] for each in connect().get("job").settings["models"]] == [90000, 90000]
    assert enactor("resume", "job", "--max-steps", "3", "--model", "openai:c").out == "Done.\n"
    assert [each.body["model"] for each in server.requests] == ["a", "a", "b", "c"]


@pytest.mark.parametrize("limit", [("--max-tokens", "1"), ("--max-seconds", "0.000001")])
def test_a_limit_pauses_the_run_until_it_is_raised(serve, limit):
    paused = enactor("run", "Go", "--id", "job", *limit, *serve(LOOK, "Done.").options)
    assert paused.code == 3 and paused.advised("resume")[2] == limit[0]
    assert enactor("resume", "job").code == 3
    assert enactor("resume", "job", limit[0], "100000").out == "Done.\n"


def test_a_detached_run_is_only_enqueued_and_takes_messages_before_it_starts(serve):
    server = serve("One.", "Two.")
    detached = enactor("run", "Go", "--id", "job", "--detach", *server.options)
    assert (detached.code, detached.out, server.requests) == (0, "job\n", [])
    assert enactor("steer", "job", "Then this.", "--follow-up").code == 0
    assert enactor("steer", "job", "Briefly.", "--by", "ada", "--json").json["by"] == "ada"
    queued = [{"kind": "steering", "text": "Briefly."}, {"kind": "follow_up", "text": "Then this."}]
    assert enactor("show", "job", "--json").json["queued"] == queued and "| Briefly." in enactor("show", "job").out
    assert enactor(*detached.advised("resume")).out == "Two.\n"
    assert server.said == ["Go", "Briefly.", "Then this."]
    assert enactor("steer", "job", "Too late.").code == 1


def test_a_net_can_be_detached_but_not_steered(refunds):
    asked = '{"asked": [{"order": "17", "cents": 5}]}'
    assert enactor("run", asked, "--app", refunds, "--id", "job", "--detach", "--json").json["status"] == "waiting"
    assert "takes no messages" in enactor("steer", "job", "Hurry.").err


def test_a_full_queue_refuses_a_message(gated):
    assert [enactor("steer", "job", f"Note {number}.").code for number in range(6)] == [0] * 5 + [1]
    enactor("resume", "job")
    assert len(enactor("show", "job", "--json").json["queued"]) == 5


def test_the_agent_plans_and_show_has_its_to_dos_and_token_use(serve):
    server = serve(tool_call("todo_append", id="1", content="Read up"), "Done.")
    enactor("run", "Go", "--id", "job", *server.options)
    system = server.requests[0].body["messages"][0]["content"]
    assert memory.SYSTEM in system and "the user's folder" in system
    shown, text = enactor("show", "job", "--json").json, enactor("show", "job").out
    assert shown["todos"] == [{"id": "1", "content": "Read up", "status": "pending", "retries": 0}]
    assert f"openai:test: {shown['usage']['openai:test']['input_tokens']} in" in text and "[pending] 1: Read up" in text
    assert enactor("show", "job", "--at", "1", "--json").json["usage"] == {}


def test_a_cut_answer_is_no_answer_until_the_limit_is_raised(serve):
    server = serve(Answer("Drop every table, except", finish="length"), "Drop none.")
    cut = enactor("run", "Go", "--id", "job", "--max-output-tokens", "5", "--json", *server.options)
    assert (cut.code, cut.json["answer"], "max_output_tokens" in cut.json["reason"]) == (3, None, True)

    assert enactor("resume", "job", "--max-output-tokens", "500").out == "Drop none.\n"
    assert [each.body["max_tokens"] for each in server.requests] == [5, 500]
