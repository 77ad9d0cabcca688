import re
from pathlib import Path

import pytest

from enactor.drivers.terminal.screen import printable
from tests.support.cli import Terminal, enactor, spawned
from tests.support.servers.openai_server import Answer, failure, tool_call
from tests.support.sizes import thorough

NASTY = "\x1b[2J\x1b]0;title\x07\r\x08\x7f\x9b\u202e\u2066[/bold][red]:smile:"
SPELLED_OUT = r"\x1b[2J\x1b]0;title\x07\r\x08\x7f\x9b\u202e\u2066[/bold][red]:smile:"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

NOISY = """
import logging, warnings
from enactor import Agent, Scripted

agent = Agent(Scripted(["Hi."]))

@agent.on("created")
def hook(event):
    text = agent.get(event.enactment).dialog[0].text
    warnings.warn(text)
    logging.getLogger("library").error(text)
    raise ValueError(text)
"""


@pytest.fixture
def server(serve):
    Path("nasty.txt").write_text(NASTY.replace("\r", ""))
    calls = [tool_call("read_file", path="nasty.txt"), tool_call("run_bash", command=f"# {NASTY}")]
    return serve(Answer(NASTY, calls, reasoning=NASTY), failure(400, NASTY), NASTY)


def test_ordinary_text_in_any_script_is_left_alone():
    text = "naïve\t日本語\njęzyk 👩‍💻"
    assert printable(text) == text


def test_no_command_prints_a_control_character_or_reads_markup(server):
    stopped = enactor("run", NASTY, "--id", "job", *server.options)
    readings = [[*command, *json] for command in (["show", "job"], ["history", "job"]) for json in ([], ["--json"])]
    results = [stopped, enactor("inbox"), enactor("inbox", "--json")]
    results += [enactor(*stopped.advised("deny"), "--note", NASTY), enactor("resume", "job")]
    results += [enactor(*command) for command in readings]
    results += [answered := enactor("resume", "job"), enactor("show", NASTY), enactor(NASTY), enactor("list", NASTY)]
    results += [enactor("list", "--db", NASTY), enactor("list", f"--{NASTY}"), enactor("show", "job")]
    assert [each for each in results if CONTROL.search(each.out + each.err)] == []
    assert SPELLED_OUT in stopped.err and answered.out == f"{SPELLED_OUT}\n"
    assert enactor("resume", "job", "--json").json["answer"] == NASTY


def test_none_reaches_a_terminal_while_a_run_is_told(launcher, server):
    with Terminal("run", "Go", *server.options) as terminal:
        terminal.expect(f"| # {SPELLED_OUT}\n")
        terminal.answer("[e]dit: ", "y")
        result = terminal.result()
    assert result.code == 1 and not CONTROL.search(result.out)


def test_none_reaches_it_from_what_is_pasted(launcher, serve):
    server = serve("Hi.")
    with Terminal("chat", *server.options) as terminal:
        terminal.shows("you> ")
        terminal.type("\x1b[200~a\x1b[2J\x9b\u202eb\x1b[201~")
        terminal.shows(r"you> a\x1b[2J\x9b\u202eb")
        terminal.type("\n\x04")
        assert terminal.result().code == 0
    assert server.said == ["a\x1b[2J\x9b\u202eb"]
    assert not any(each.encode() in terminal.raw for each in ("\x1b[2J", "\x9b", "\u202e"))


def test_none_reaches_it_through_a_log_record_or_a_warning(launcher):
    Path("noisy.py").write_text(NOISY)
    result = spawned("run", NASTY, "--app", "noisy:agent")
    assert result.code == 0 and result.err.count(SPELLED_OUT) == 3 and not CONTROL.search(result.err)


@pytest.mark.parametrize("encoding", ["ascii", *thorough("latin-1")])
def test_a_terminal_that_is_not_utf_8_gets_escapes(launcher, serve, monkeypatch, encoding):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    with Terminal("run", "Go", *serve(tool_call("run_bash", command="echo 日"), "Done ✓").options) as terminal:
        terminal.expect(r"| echo \u65e5")
        terminal.answer("[e]dit: ", "y")
        terminal.expect(r"Done \u2713")
        assert terminal.result().code == 0
