import json
from pathlib import Path

import pytest

from enactor.cli import progress
from tests.cli.interactive.test_chat import SLOW, piped
from tests.cli.text.test_control_characters import CONTROL, NASTY
from tests.support.cli import Process, enactor
from tests.support.servers.openai_server import tool_call
from tests.support.staging import until


@pytest.fixture
def done(gated):
    """Run `job`, approved by ada and finished. Snapshot `asked` is from before that."""
    enactor("snapshot", "job", "asked")
    enactor("approve", gated.workitem, "--by", "ada")
    enactor("resume", "job")


def test_history_filters_and_show_goes_to_a_named_point(done):
    def transitions(*options):
        return [each["transition"] for each in enactor("history", "job", "--json", *options).json]

    assert transitions("--actor", "ada", "--since", "1h") == ["approve"]
    assert transitions("--kind", "fired", "--after", "asked")[:2] == ["approve", "run_risky"]
    assert transitions("--transition", "run_risky", "--kind", "started", "--kind", "fired") == ["run_risky"] * 2
    assert enactor("history", "job", "--before", "2001-01-01").err == "No event matches.\n"
    assert enactor("show", "job", "--at", "asked", "--json").json["status"] == "waiting"


def test_following_gives_json_lines_as_they_come_and_ends_with_the_run(launcher, gated):
    with Process("history", "job", "--follow", "--json", "--kind", "fired") as follower:
        assert json.loads(follower.stdout.readline())["transition"] == "think_tool"
        enactor("approve", gated.workitem)
        enactor("resume", "job")
        result = follower.result()
    assert (result.code, json.loads(result.out.splitlines()[-1])["transition"]) == (0, "think_answer")


def test_a_long_history_shows_its_progress_on_stderr(gated, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    result = enactor("history", "job", "--json")
    assert result.json and result.err.startswith("Reading: ")


def test_a_fork_says_what_it_cannot_undo_and_goes_on_with_another_decision_and_model(done, serve):
    forked = enactor("fork", "job", "--at", "asked", "--id", "other")
    assert forked.out == "other\n" and "does not rewind the outside world" in forked.err and "--model" in forked.err
    enactor(*forked.advised("deny"))
    resumed = enactor(*forked.advised("resume"), "--model", "openai:second", "--base-url", serve("No.").base_url)
    assert (resumed.out, Path("effects").read_text()) == ("No.\n", "once\n")

    diff = enactor("diff", "other", "--json").json
    assert [diff[side]["firings"][0]["transition"] for side in "ab"] == ["approve", "deny"]
    assert "models" in diff["settings"] and diff["sequences"][0]["shared"] == 2
    assert f"job@{diff['parted_at']}" in enactor("list").out
    assert [(each["id"], each["depth"]) for each in enactor("tree", "other", "--json").json] == [
        ("job", 0),
        ("other", 1),
    ]
    assert "`- other *" in enactor("tree", "other").out
    assert enactor("replay", "other").code == 0


def test_a_fork_of_the_built_in_agent_resumes_with_its_parents_settings(serve):
    server = serve("A.", "B.")
    enactor("run", "One", "--id", "a@b", *server.options)
    fork = enactor("fork", "a@b", "--message", "Two", "--json").json
    assert (enactor("resume", fork["id"]).out, server.said) == ("B.\n", ["One", "Two"])
    assert enactor("diff", "a@b@1", "@2", "--json").json["b"]["seq"] == 2


def test_lineage_names_the_reply_and_the_approval_behind_a_result(done):
    events = enactor("lineage", "job", "tool_result", "--json").json["events"]
    assert [each["transition"] for each in events] == [None, "think_tool", "approve", "run_risky"]
    assert "ada" in enactor("lineage", "job", "answer").out


def test_replay_exits_1_at_the_first_difference(refunds):
    enactor("run", '{"asked": [{"order": "17", "cents": 5}]}', "--id", "job", "--app", refunds)
    enactor("complete", enactor("inbox", "--json").json[0]["workitem"], "--transition=pay", '--binding={"receipt":"r"}')
    enactor("resume", "job", "--app", refunds)
    Path("changed.py").write_text(Path("refunds.py").read_text().replace("paid:", "settled:"))

    assert enactor("replay", "job", "--app", refunds, "--json").json["ok"]
    result = enactor("replay", "job", "--app", "changed:net")
    assert result.code == 1 and '- answer: "17 paid: r"' in result.out and '+ answer: "17 settled: r"' in result.out
    assert "needs its net" in enactor("replay", "job").err


def test_bad_input_is_refused_with_its_cause(gated):
    causes = {
        "show job --at 999": "no event 999",
        "show job --at never": "no snapshot",
        "history job --kind nope": "no kind",
        "history job --since soon": "takes a time",
        "history job --since 99999999999d": "takes a time",
        "diff job": "not a fork",
        "diff job@0": "no event 0",
        "diff job nobody": "no enactment",
        "lineage job nowhere": "nor a place",
        "snapshot job 12": "not a number",
        "fork job --id job": "already",
        "fork job --marking [": "not JSON",
        "replay job --until -1": "no event -1",
    }
    for command, cause in causes.items():
        result = enactor(*command.split(), "--json")
        assert result.code == 2 and cause in result.json["error"], command
        assert len(enactor("list", "--json").json) == 1, command


def test_no_control_character_gets_through(serve):
    enactor("run", NASTY, "--id", "job", *serve(tool_call("run_bash", command=NASTY)).options)
    results = [enactor("fork", "job", "--id", "fork", "--message", NASTY)]
    commands = ("diff job@1 fork", "lineage job pending_call", "history fork", "show job --at 2", "tree job")
    results += [enactor(*each.split()) for each in commands]
    assert [each for each in results if each.code or CONTROL.search(each.out + each.err)] == []


def test_the_inbox_points_to_resume_when_a_dead_process_has_left_work(launcher, serve, folder):
    (folder / "hold").touch()
    with Process("run", "Go", "--id", "job", "--net", "react", "--allow-risky", *serve(SLOW).options):
        until(Path("effects").exists)
    (folder / "hold").unlink()

    assert enactor(*enactor("inbox").advised("resume")).code == 3
    after = enactor("inbox", "--json")
    assert (after.json[0]["kind"], after.err) == ("in_doubt", "")


def test_a_chat_goes_back_to_before_any_message_and_leaves_the_original_as_it_was(launcher, serve):
    server = serve("A.", "B.", "C.", "D.", "E.")
    lines = "one\ntwo\n/fork\n/fork 9\n/fork 2\nthree\n/clone\nfour\n/fork 1\nfive\n/tree\n"
    result = piped(lines, "--id", "talk", *server.options)

    assert (result.code, result.out) == (0, "A.\nB.\nC.\nD.\nE.\n")
    said = [[m["content"] for m in each.body["messages"] if m["role"] == "user"] for each in server.requests]
    assert said[2:] == [["one", "three"], ["one", "three", "four"], ["five"]]
    assert "from 1 to 2" in result.err and "does not rewind" in result.err
    branches = enactor("tree", "talk", "--json").json
    assert [each["depth"] for each in branches] == [0, 1, 2, 3]
    assert enactor("show", "talk", "--json").json["answer"] == "B."
    assert all(enactor("replay", each["id"]).code == 0 for each in branches)
