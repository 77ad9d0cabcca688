"""A person at a terminal, played through a pty."""

import threading
from pathlib import Path

import pytest

from tests.support.cli import Process, Terminal, enactor
from tests.support.servers.openai_server import Answer, failure, tool_call
from tests.support.staging import until

pytestmark = pytest.mark.usefixtures("launcher")

ASKS = "[y]es, [n]o, [e]dit: "
DOUBTS = "[r]etry, [g]ive the result, [f]ail: "
REVIEWS = "[y]es, [n]o, [s]ay what to do instead: "
APPEND = tool_call("run_bash", command="echo once >> effects")

TEAM = """
from enactor import Agent, Scripted, call, tool

@tool(risky=True)
def pay() -> str:
    "Pay."
    return "paid"

clerk = Agent(Scripted([call("pay"), "It is paid."]), tools=[pay])
lead = Agent(Scripted([call("clerk", task="Pay."), "All done."]), tools=[clerk.as_tool("clerk", "Pays.")])
"""


def test_text_streams_before_the_reply_is_whole(serve):
    with Terminal("run", "Hello", *serve(Answer("The first words", ending="stall")).options) as terminal:
        terminal.expect("The first words")
        terminal.type("\x03")
        result = terminal.result()
    assert result.code == 130 and "\nRun " in result.out and result.advised("resume")


def test_calls_results_and_retries_show_and_the_answer_shows_once(serve):
    Path("long.txt").write_text("line\n" * 100)
    server = serve(tool_call("read_file", path="long.txt"), Answer("Half an", ending="cut"), "The whole answer.")
    with Terminal("run", "Read", *server.options) as terminal:
        for text in ("> read_file(long.txt)", "more lines", "Half an\n", "does not count. Retrying (attempt 2)"):
            terminal.expect(text)
        result = terminal.result()
    assert result.code == 0 and result.out.count("The whole answer.") == 1


def test_an_approval_shows_all_of_a_command_or_diff_and_takes_a_yes_or_a_no(serve):
    command = "\n".join(f"echo {number} {'x' * 300} >> effects" for number in range(60))
    Path("a.txt").write_text("old\n")
    edit = tool_call("edit_file", path="a.txt", old_string="old", new_string="new")
    server = serve(tool_call("run_bash", command=command), edit, "Done.")
    with Terminal("run", "Go", *server.options) as terminal:
        for line in command.splitlines():
            terminal.expect(f"| {line}\n")
        terminal.answer(ASKS, "")
        terminal.answer(ASKS, "y")
        terminal.expect("| -old\n  | +new\n")
        terminal.answer(ASKS, "n")
        terminal.answer("note for the model", "Leave it.")
        assert terminal.result().code == 0
    assert len(Path("effects").read_text().splitlines()) == 60
    assert Path("a.txt").read_text() == "old\n" and "Leave it." in server.last_result


def test_an_edit_is_shown_and_asked_about_before_it_runs(gated):
    with Terminal("resume", "job") as terminal:
        terminal.answer(ASKS, "e")
        terminal.answer("command: ", "echo edited >> effects")
        terminal.expect("| echo edited >> effects")
        terminal.expect(ASKS)
        assert not Path("effects").exists()
        terminal.type("yes\n")
        assert terminal.result().code == 0
    assert Path("effects").read_text() == "edited\n"


def test_typing_ahead_answers_no_question_and_end_of_input_leaves_it_waiting(serve):
    hold = threading.Event()
    server = serve(Answer(calls=[APPEND, tool_call("run_bash", command="touch second")], hold=hold))
    with Terminal("run", "Go", *server.options) as terminal:
        until(server.stalled.is_set)
        terminal.say("/later y")
        terminal.type("y")
        terminal.shows("stops.\nyou> y")
        hold.set()
        terminal.shows("A question is waiting")
        terminal.type("\n")
        terminal.answer(ASKS, "n")
        terminal.answer("note for the model", "\ny")
        terminal.expect("| touch second")
        terminal.expect(ASKS)
        terminal.type("\x04")
        result = terminal.result()
    assert result.code == 3 and result.advised("approve")
    assert not Path("effects").exists() and not Path("second").exists()


def test_parallel_calls_go_on_during_a_question_and_finish_after_end_of_input(serve):
    slow = "touch begun; while [ ! -e go ] && [ $SECONDS -lt 60 ]; do sleep 0.05; done; touch ended"
    with Terminal("run", "Go", *serve([tool_call("run_bash", command=slow), APPEND]).options) as terminal:
        terminal.answer(ASKS, "y")
        terminal.expect(ASKS)
        until(Path("begun").exists)
        terminal.type("\x04")
        terminal.expect("\n")
        Path("go").touch()
        assert terminal.result().code == 3
    assert Path("ended").exists()
    assert [row["kind"] for row in enactor("inbox", "--json").json] == ["approval"]


@pytest.mark.parametrize(("command", "told", "code"), [("approve", "decided by ada", 0), ("cancel", "cancelled", 1)])
def test_the_question_is_dropped_when_another_process_is_first(gated, command, told, code):
    with Terminal("resume", "job") as terminal:
        terminal.expect(ASKS)
        enactor(command, gated.workitem if command == "approve" else "job", "--by", "ada")
        terminal.expect(told)
        assert terminal.result().code == code


def test_ctrl_c_at_a_question_leaves_it_open(gated):
    with Terminal("resume", "job") as terminal:
        terminal.expect(ASKS)
        terminal.type("\x03")
        assert terminal.result().code == 130
    assert enactor("approve", gated.workitem).code == 0


def test_work_in_doubt_is_settled_in_place(serve):
    server = serve(tool_call("run_bash", command="echo once >> effects; sleep 60"), "Done.")
    with Process("run", "Go", "--id", "job", "--net", "react", "--allow-risky", *server.options) as process:
        until(Path("effects").exists)
        process.terminate()
        process.result()
    with Terminal("resume", "job") as terminal:
        terminal.expect("In doubt: run_bash")
        terminal.answer(DOUBTS, "g")
        terminal.answer("The result: ", "It went well.")
        assert terminal.result().code == 0
    assert server.last_result == "It went well."


def test_a_plan_shows_every_call_and_has_three_ways_out(serve):
    plan = [APPEND, tool_call("write_file", path="a.txt", content="new\n")]
    server = serve(plan, plan, plan, "Done.")
    with Terminal("run", "Go", "--net", "plan", *server.options) as terminal:
        for text in ("Plan to review", "1. run_bash", "| echo once >> effects", "2. write_file", "| +new"):
            terminal.expect(text)
        terminal.answer(REVIEWS, "n")
        terminal.answer("note for the model", "Too much.")
        terminal.answer(REVIEWS, "s")
        terminal.answer("Instead: ", "Do it after all.")
        terminal.answer(REVIEWS, "y")
        assert terminal.result().code == 0
    assert server.said == ["Go", "Too much.", "Do it after all."] and Path("effects").read_text() == "once\n"


def test_typing_steers_a_run(serve):
    server = serve(Answer("In English", ending="stall"), "En français.")
    with Terminal("run", "Go", *server.options) as terminal:
        terminal.expect("In English")
        terminal.say("In French!")
        terminal.expect("was dropped")
        assert terminal.result().out.endswith("\nEn français.\n")
    assert server.said == ["Go", "In French!"]


def test_rivals_never_share_a_line(serve):
    hold = threading.Event()
    slow, quick = serve(Answer("The slow one", ending="stall")), serve(Answer("The quick one.", hold=hold))
    with Terminal("run", "Go", *slow.options, *quick.options) as terminal:
        terminal.shows("The slow one")
        hold.set()
        terminal.expect("The slow one\nAnother model takes over. The text above does not count.\nThe quick one.\n")
        assert terminal.result().code == 0


def test_compaction_is_told_and_its_summary_is_not_taken_for_a_reply(serve):
    Path("long.txt").write_text("word " * 2000)
    read = tool_call("read_file", path="long.txt")
    server = serve(read, read, failure(400, "Too long.", "context_length_exceeded"), "The gist.", "Done.")
    with Terminal("run", "Go", *server.options) as terminal:
        result = terminal.result()
    assert result.code == 0 and "Compacted: " in result.out and "The gist." not in result.out


def test_a_sub_agents_calls_and_questions_are_shown_as_its_own():
    Path("team.py").write_text(TEAM)
    with Terminal("run", "Go", "--id", "job", "--app", "team:lead") as terminal:
        terminal.expect("> clerk(Pay.)")
        terminal.expect(", of sub-agent job/")
        terminal.answer(ASKS, "y")
        terminal.expect("] > pay()\n    | paid\n")
        result = terminal.result()
    assert result.code == 0 and result.out.count("It is paid.") == 1 and result.out.endswith("\nAll done.\n")


def test_a_terminal_that_cannot_redraw_is_asked_in_plain_lines(gated, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    with Terminal("resume", "job") as terminal:
        terminal.answer(ASKS, "y")
        assert terminal.result().code == 0 and b"\x1b" not in terminal.raw


def test_a_wait_that_cannot_be_answered_here_is_not_sat_out(refunds):
    with Terminal("run", '{"asked": [{"order": "17", "cents": 5}]}', "--app", refunds) as terminal:
        result = terminal.result()
    assert result.code == 3 and "--transition" in result.advised("complete")
