from pathlib import Path

import pytest

from enactor import connect
from enactor.nets.agent import memory
from tests.support.cli import enactor
from tests.support.servers.openai_server import failure, tool_call

LOOK = tool_call("list_files")


def offered(server):
    return {each["function"]["name"] for each in server.requests[-1].body["tools"]}


def test_stdout_holds_the_answer_and_nothing_else(serve):
    Path("notes.txt").write_text("forty-two")
    server = serve(tool_call("read_file", path="notes.txt"), "It says:\n\tforty-two [bold]")
    result = enactor("run", "Read the notes", *server.options)
    assert (result.code, result.out, result.err) == (0, "It says:\n\tforty-two [bold]\n", "")
    assert "forty-two" in server.last_result


def test_the_document_has_id_status_answer_and_waiting(serve):
    result = enactor("run", "Hello", "--id", "job", "--json", *serve("Hi.").options)
    assert result.json == {"id": "job", "status": "finished", "answer": "Hi.", "waiting": []}


def test_a_run_that_needs_a_person_prints_commands_that_work_as_pasted(serve):
    server = serve(tool_call("write_file", path="a.txt", content="new\n"), "Written.")
    stopped = enactor("run", "Write", "--id=-it's mine", "--db", "my store.db", *server.options)
    assert (stopped.code, stopped.out) == (3, "")
    assert "+new" in stopped.err
    assert enactor(*stopped.advised("approve")).code == 0
    assert not Path("a.txt").exists()
    assert enactor(*stopped.advised("resume")).out == "Written.\n"
    assert Path("a.txt").read_text() == "new\n"


def test_a_call_whose_preview_fails_is_shown_by_its_arguments(serve):
    server = serve(tool_call("edit_file", path="absent.txt", old_string="before", new_string="after"))
    stopped = enactor("run", "Edit", *server.options)
    assert "No preview" in stopped.err and "new_string: after" in stopped.err


def test_resume_uses_the_recorded_workspace_model_and_system_prompt(serve, folder, monkeypatch):
    (folder / "work").mkdir()
    monkeypatch.setenv("ENACTOR_DB", str(folder / "store.db"))
    server = serve(tool_call("run_bash", command="touch here"), "Done.")
    stopped = enactor("run", "Go", "--workspace", "work", "--system", "Be brief.", *server.options)
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir(folder / "elsewhere")
    enactor(*stopped.advised("approve"))
    assert enactor(*stopped.advised("resume")).code == 0
    assert (folder / "work" / "here").exists()
    assert server.requests[-1].body["messages"][0] == {"role": "system", "content": "Be brief."}


def test_a_raised_step_limit_sticks(serve):
    server = serve(LOOK, tool_call("run_bash", command="true"), LOOK, "Done.")
    paused = enactor("run", "Go", "--id", "job", "--max-steps", "1", "--json", *server.options)
    assert (paused.code, paused.json["status"]) == (3, "paused")
    assert paused.advised("resume") == ["resume", "job", "--max-steps", "2"]
    enactor(*enactor("resume", "job", "--max-steps", "9").advised("approve"))
    assert enactor("resume", "job").out == "Done.\n"


def test_running_an_id_again_carries_on_with_its_settings_unless_the_prompt_differs(gated):
    enactor("approve", gated.workitem)
    assert enactor("run", "Do something else", "--id", "job").code == 2
    assert enactor("run", "Do it", "--id", "job").out == "Done.\n"


def test_resume_mends_a_wrong_model_and_keeps_its_server(serve):
    server = serve(failure(404, "No such model.", "model_not_found"), "Hi.")
    assert enactor("run", "Hello", "--id", "job", *server.options).code == 1
    assert enactor("resume", "job", "--model", "openai:right").out == "Hi.\n"
    assert server.requests[-1].body["model"] == "right"


def test_resuming_an_ended_run_only_reports_it_even_with_its_workspace_gone(serve):
    Path("work").mkdir()
    server = serve("Hi.")
    enactor("run", "Hello", "--id", "job", "--workspace", "work", *server.options)
    Path("work").rmdir()
    assert enactor("resume", "job", "--json").json["answer"] == "Hi."
    assert len(server.requests) == 1


def test_without_a_gate_risky_tools_are_withheld_and_it_says_so(serve):
    server = serve(tool_call("run_bash", command="touch escaped"), "Could not.")
    result = enactor("run", "Go", "--net", "react", *server.options)
    assert offered(server) == {"read_file", "list_files", "glob_files", "grep", *memory.TOOLS}
    assert len(result.err.splitlines()) == 1 and "--allow-risky" in result.err
    assert not Path("escaped").exists()


def test_waiving_the_gate_is_on_the_record(serve):
    server = serve(tool_call("run_bash", command="touch made"), "Done.")
    assert enactor("run", "Go", "--id", "job", "--net", "react", "--allow-risky", *server.options).code == 0
    assert Path("made").exists()
    assert connect().get("job").settings["agent"]["allow_risky"] is True


def test_the_file_tools_cannot_see_the_store(serve):
    server = serve(LOOK, "Done.")
    Path("visible.txt").touch()
    enactor("run", "Go", "--db", "store.db", *server.options)
    assert "visible.txt" in server.last_result and "store.db" not in server.last_result


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Go", "--net", "plot"], "--net is one of"),
        (["Go", "--base-url", "http://127.0.0.1:1/v1"], "Give --base-url once, or once for each"),
        (["Go", "--stagger", "1"], "Give --model more than once"),
        (["Go", "--stagger", "nan"], "--stagger must be 0 or more"),
        (["Go", "--max-tokens", "0"], "--max-tokens must be 1 or more"),
        (["Go", "--max-seconds", "inf"], "--max-seconds must be a number above 0"),
        (["Go", "--context-tokens", "-1"], "--context-tokens must be 1 or more"),
        ([" ", "--detach"], "The prompt is empty"),
        (["Go", "--max-steps", "0"], "--max-steps must be 1 or more"),
        (["Go", "--max-steps", "many"], "--max-steps"),
        (["Go", "--allow-risky"], "goes with --net react"),
        (["Go", "--workspace", "absent"], "is not a folder"),
        (["Go", "--label", "ticket"], "NAME=VALUE"),
        (["Go", "--id", "a/b"], "cannot be an id"),
        (["Go", "--app", "any:thing"], "sets up the built-in agent"),
        (["Go", "--colour"], "No such option"),
        (["  "], "The prompt is empty"),
        ([], "PROMPT"),
    ],
)
def test_bad_usage_is_exit_2_with_its_cause_and_makes_no_store(serve, folder, arguments, cause):
    result = enactor("run", *arguments, "--json", *serve().options)
    assert result.code == 2 and cause in result.json["error"] and cause in result.err
    assert not list(folder.iterdir())
