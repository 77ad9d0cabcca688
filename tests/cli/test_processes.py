"""Real processes, which are killed, interrupted and raced."""

import signal
import threading
from pathlib import Path

import pytest

from tests.support.cli import Process, enactor, spawned
from tests.support.samples import forking
from tests.support.servers.openai_server import Answer, tool_call
from tests.support.sizes import thorough
from tests.support.staging import until

pytestmark = pytest.mark.usefixtures("launcher")

SLOW = "echo once >> effects; while [ -e hold ] && [ $SECONDS -lt 60 ]; do sleep 0.05; done"


@pytest.fixture
def in_mid_command(serve, folder):
    """A process that is running `job`, whose command has had its effect and has not ended."""
    server = serve(tool_call("run_bash", command=SLOW), "Done.")
    enactor(*enactor("run", "Go", "--id", "job", *server.options).advised("approve"))
    (folder / "hold").touch()
    with Process("resume", "job", "--json") as process:
        until(lambda: Path("effects").exists() and Path("effects").read_text())
        yield process, server
    (folder / "hold").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("resolution", "effects", "told"),
    [
        (["--result", "It went well."], 1, "It went well."),
        (["--retry"], 2, "exit code 0"),
        *thorough((["--fail"], 1, "failed")),
    ],
)
def test_after_kill_9_a_command_runs_again_only_if_a_person_says_so(in_mid_command, resolution, effects, told):
    process, server = in_mid_command
    process.kill()
    process.wait()
    Path("hold").unlink()
    resumed = enactor("resume", "job", "--json")
    (row,) = resumed.json["waiting"]
    assert (resumed.code, row["kind"], row["call"]["arguments"]) == (3, "in_doubt", {"command": SLOW})
    assert enactor("approve", row["workitem"]).code == 1
    assert enactor("resolve", row["workitem"], *resolution).code == 0
    assert enactor("resume", "job").out == "Done.\n"
    assert Path("effects").read_text() == "once\n" * effects and told in server.last_result


def test_a_second_resume_is_told_who_owns_the_run(in_mid_command):
    process, _ = in_mid_command
    second = enactor("resume", "job", "--json")
    assert second.code == 1 and f"process {process.pid}" in second.json["error"]
    Path("hold").unlink()
    assert process.result().json["answer"] == "Done."
    assert Path("effects").read_text() == "once\n"


def test_a_cancel_from_elsewhere_ends_the_process_that_owns_the_run(serve):
    server = serve(Answer("Too late.", hold=threading.Event()))
    with Process("run", "Go", "--id", "job", "--json", *server.options) as process:
        until(server.stalled.is_set)
        enactor("cancel", "job")
        result = process.result()
    assert (result.code, result.json["status"]) == (1, "cancelled")


@pytest.mark.parametrize("stop", [signal.SIGTERM, *thorough(signal.SIGINT)])
def test_a_signal_in_mid_command_leaves_it_in_doubt_on_the_record(in_mid_command, stop):
    process, _ = in_mid_command
    process.send_signal(stop)
    result = process.result()
    assert result.code == 128 + stop
    assert [row["kind"] for row in result.json["waiting"]] == ["in_doubt"]
    assert enactor(*result.advised("resolve")).code == 0


def test_ctrl_c_prints_the_exact_command_that_resumes(serve):
    server = serve(Answer("Too late.", hold=threading.Event()), "Hi.")
    agent = f"Agent(model('openai:test', base_url={server.base_url!r}))"
    Path("my app.py").write_text(f"from enactor import Agent, model\nagent = {agent}")
    with Process("run", "Hello", "--id", "a b", "--db", "my store.db", "--app", "my app.py:agent") as process:
        until(server.stalled.is_set)
        process.send_signal(signal.SIGINT)
        result = process.result()
    assert result.code == 130
    assert "enactor resume 'a b' --app 'my app.py:agent' --db 'my store.db'\n" in result.err
    assert enactor(*result.advised("resume")).out == "Hi.\n"


def test_a_tool_can_end_a_process_that_it_has_forked():
    assert spawned("run", "Go", "--app", "tests.support.samples.forking:agent").out == f"{forking.ENDED_BY_SIGTERM}\n"
