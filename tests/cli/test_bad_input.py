"""Each fault gets one clear message, and loses nothing. `Result` itself checks that there is no traceback."""

import resource
import socket
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from enactor.drivers.agent import agent_model
from enactor.storage.migrations import VERSION_TABLE
from tests.support.cli import enactor, spawned
from tests.support.servers.openai_server import Answer, rate_limited

ATTEMPTS = 4


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def assert_one_message(result, code, cause):
    assert (result.code, result.out, result.err.count(cause)) == (code, "", 1), result


@pytest.fixture
def no_backoff(monkeypatch):
    """The waits between attempts would add seconds, and show nothing here."""
    monkeypatch.setattr(agent_model, "Policy", partial(agent_model.Policy, backoff_seconds=0))


def test_an_unknown_id_is_named_with_the_way_to_find_one(gated):
    for command in ("resume", "show", "history", "inbox", "cancel", "approve", "deny", "complete"):
        assert_one_message(enactor(command, "nope"), 2, "shows what there is")


def test_an_ambiguous_prefix_lists_its_candidates(gated, serve):
    enactor("run", "Hello", "--id", "join", *serve("Hi.").options)
    assert_one_message(enactor("show", "jo"), 2, "'job' or 'join'")


def test_a_stale_id_is_refused_and_the_first_decision_stands(gated):
    enactor("approve", gated.workitem)
    assert_one_message(enactor("deny", gated.workitem), 1, "is closed")
    assert enactor("resume", "job").code == 0
    assert_one_message(enactor("approve", gated.workitem), 1, "is closed")
    assert Path("effects").read_text() == "once\n"


def test_a_file_that_is_not_a_store_is_left_untouched(serve):
    Path("notes.txt").write_text("These are my notes. " * 50)
    for command in (["list"], ["run", "Hello", *serve().options]):
        assert_one_message(enactor(*command, "--db", "notes.txt"), 2, "not an Enactor store")
    assert Path("notes.txt").read_text() == "These are my notes. " * 50


def test_a_store_from_a_newer_version_is_refused_and_loses_nothing(launcher, gated):
    enactor("approve", gated.workitem)
    ((version,),) = execute(".enactor/enactor.db", f"SELECT version_num FROM {VERSION_TABLE}")
    execute(".enactor/enactor.db", f"UPDATE {VERSION_TABLE} SET version_num = '999'")
    assert_one_message(spawned("resume", "job"), 2, "Upgrade Enactor")
    execute(".enactor/enactor.db", f"UPDATE {VERSION_TABLE} SET version_num = '{version}'")
    assert enactor("resume", "job").out == "Done.\n"


def test_a_full_disk_stops_the_run_and_it_resumes_once_there_is_room(launcher, serve):
    fill_disk = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
    server = serve(Answer("x" * 2_000_000, stream=False), "Short.")
    stopped = spawned("run", "Hello", *server.options, prepare=fill_disk)
    assert_one_message(stopped, 1, "Carry on with")
    assert "may be full" in stopped.err or "is full" in stopped.err
    assert enactor(*stopped.advised("resume")).out == "Short.\n"


def test_an_unreachable_model_fails_the_run_until_it_is_pointed_at_a_server(serve, no_backoff):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Bound and not listening, so nobody else can be there.
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        failed = enactor("run", "Hello", "--model", "ollama:any", "--base-url", url)
    assert_one_message(failed, 1, "ollama serve")
    assert enactor(*failed.advised("resume"), "--base-url", serve("Hi.").base_url).out == "Hi.\n"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(rate_limited(0), "Rate limit reached"), (Answer("Half an ans", ending="cut"), "connection broke")],
)
def test_an_outage_is_told_of_at_once_and_waited_out(serve, no_backoff, fault, cause):
    done = enactor("run", "Hello", *serve(*[fault] * 2 * ATTEMPTS, "Hi.").options)
    assert (done.code, done.out) == (0, "Hi.\n")
    assert done.err.count(cause) == 1 and "Attempt 2 is due at" in done.err


def test_a_long_outage_is_left_to_a_later_resume(serve):
    waiting = enactor("run", "Hello", "--json", *serve(rate_limited(600)).options)
    assert (waiting.code, waiting.json["status"]) == (3, "waiting")
    assert "Rate limit reached" in waiting.json["reason"] and "waiting until" in waiting.err


def test_a_lasting_model_fault_fails_the_run_and_it_resumes_once_that_is_over(serve, no_backoff):
    server = serve(*[Answer("Half an ans", finish=None)] * ATTEMPTS, "Hi.")
    failed = enactor("run", "Hello", *server.options)
    assert_one_message(failed, 1, "failed: ")
    assert enactor(*failed.advised("resume")).out == "Hi.\n"


def test_a_passing_model_fault_leaves_no_trace_in_the_answer(serve, no_backoff):
    server = serve(rate_limited(0), Answer("Half an ans", ending="cut"), "Whole.")
    assert enactor("run", "Hello", *server.options).out == "Whole.\n"


def test_a_prompt_that_is_not_unicode_is_bad_input(serve):
    assert enactor("run", "caf\udce9", *serve().options).code == 2
