import os
import subprocess
import sys

import pytest

from enactor import Agent, Scripted
from tests.support.cli import enactor, spawned


def test_the_inbox_lists_what_waits_with_its_call(gated):
    (row,) = enactor("inbox", "job", "--json").json
    assert (row["workitem"], row["enactment"], row["kind"]) == (gated.workitem, "job", "approval")
    assert row["call"] == {"name": "run_bash", "arguments": {"command": "echo once >> effects"}}
    shown = enactor("inbox")
    assert "echo once >> effects" in shown.out and shown.advised("deny") == ["deny", gated.workitem]


def test_list_is_newest_first_and_filters(gated, serve):
    server = serve("A.", "B.")
    enactor("run", "A", "--id", "a", "--label", "tenant=x", "--label", "query=k=v", *server.options)
    enactor("run", "B", "--id", "b", "--label", "tenant=y", *server.options)

    def ids(*options):
        return [each["id"] for each in enactor("list", "--json", *options).json]

    assert ids() == ["b", "a", "job"]
    assert ids("--limit", "1") == ["b"]
    assert ids("--status", "waiting") == ["job"]
    assert ids("--label", "tenant=x", "--label", "query=k=v") == ["a"]
    assert [line.split()[:2] for line in enactor("list").out.splitlines()[1:]][-1] == ["job", "waiting"]
    assert enactor("list", "--status", "asleep").code == enactor("list", "--limit", "-1").code == 2


def test_show_has_the_decisions_that_no_owner_has_applied_yet(gated):
    enactor("approve", gated.workitem, "--by", "ada")
    shown = enactor("show", "job", "--json").json
    assert (shown["status"], shown["waiting"]) == ("queued", [])
    assert [(each["transition"], each["by"]) for each in shown["mail"]] == [("approve", "ada")]
    assert "by ada" in enactor("show", "job").out


def test_show_at_an_event_is_the_run_as_it_was_then(gated):
    then = enactor("show", "job", "--json").json
    enactor("approve", gated.workitem)
    enactor("resume", "job")
    now, past = enactor("show", "job", "--json").json, enactor("show", "job", "--at", str(then["seq"]), "--json").json
    assert (now["status"], now["answer"], len(now["dialog"])) == ("finished", "Done.", 4)
    for field in ("status", "answer", "marking", "dialog"):
        assert past[field] == then[field]
    assert past["waiting"][0].items() <= then["waiting"][0].items()
    assert gated.workitem in enactor("show", "job", "--at", str(then["seq"])).out
    assert enactor("show", "job", "--at", "0").code == enactor("show", "job", "--at", "999").code == 2


def test_history_gives_every_event_in_order(gated):
    enactor("approve", gated.workitem)
    enactor("resume", "job")
    events = enactor("history", "job", "--json").json
    assert [each["seq"] for each in events] == list(range(1, len(events) + 1))
    assert all({"seq", "kind", "at", "actor", "transition"} <= each.keys() for each in events)
    fired = [each["transition"] for each in events if each["kind"] == "fired"]
    assert fired == ["think_tool", "approve", "run_risky", "merge_result", "think_answer"]
    assert len(enactor("history", "job", "--all").out.splitlines()) == len(events)
    assert any(each.get("standing") for each in events)
    told = enactor("history", "job").out
    assert "append_steering" not in told and "withdrawn" not in told and gated.workitem in told


def test_shared_options_work_before_the_command_and_beat_the_environment(serve, monkeypatch):
    enactor("--db", "one.db", "run", "Hello", "--id", "job", *serve("Hi.").options)
    monkeypatch.setenv("ENACTOR_DB", "one.db")
    assert enactor("--json", "list").json[0]["id"] == "job"
    assert enactor("list", "--db", "other.db").code == 2


@pytest.mark.parametrize("command", ["list", "inbox"])
def test_with_no_store_there_is_nothing_to_list(folder, command):
    assert enactor(command, "--json").json == []
    assert enactor(command).code == 0
    assert not list(folder.iterdir())


@pytest.mark.parametrize("command", ["show", "history", "inbox", "approve", "deny", "complete", "cancel", "resume"])
def test_reading_or_deciding_makes_no_store(folder, command):
    result = enactor(command, "x", "--json")
    assert result.code == 2 and "There is no store" in result.json["error"]
    assert not list(folder.iterdir())


def test_a_closed_pipe_is_quiet(launcher, gated):
    reader, writer = os.pipe()
    os.close(reader)
    results = [spawned("history", "job", *options, stdout=writer) for options in ([], ["--json"])]
    os.close(writer)
    assert [(each.code, each.err) for each in results] == [(141, "")] * 2


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "enactor", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "resume" in done.stdout and "typer" in loaded
    assert not loaded & {"sqlalchemy", "pydantic", "httpx", "prompt_toolkit"}


def test_show_names_the_agent():
    Agent(Scripted(["Hi."]), name="greeter").run("Hello", id="job")
    assert enactor("show", "job", "--json").json["agent"] == "greeter"
    assert "Agent greeter on net gate" in enactor("show", "job").out
