import asyncio
import contextlib
import subprocess
import sys
import tracemalloc
from threading import Event
from types import SimpleNamespace

import psutil
import pytest

from enactor import Agent, BadInput, Scripted, ToolContext, call, workspace_tools
from enactor.cli_agent.agent import BuiltInAgent
from enactor.cli_agent.options import Options
from enactor.drivers.tools.builtin import watchdog
from enactor.drivers.tools.results import MAX_CHARACTERS
from tests.drivers.tools.conftest import Model


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def is_running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


async def test_output_and_errors_come_in_order_with_the_exit_code(root, model):
    text = await model.call("run_bash", command=r"pwd -P; echo oops >&2; printf '\xff'; exit 3")
    assert text == f"{root.resolve()}\noops\n\ufffd\n[exit code 3]"
    assert await model.call("run_bash", command="kill -9 $$") == "[exit code 137: killed by signal 9]"


async def test_command_that_reads_input_gets_none(model):
    assert await model.call("run_bash", command="cat") == "[exit code 0]"


async def test_only_harmless_and_named_variables_are_passed(equip, monkeypatch):
    names = ["OPENAI_API_KEY", "DATABASE_URL", "HTTPS_PROXY", "LC_SECRET", "TZ", "COLOUR"]
    for name in names:
        monkeypatch.setenv(name, name.lower())
    command = "echo " + " ".join(f"${name}" for name in names)
    assert await equip().call("run_bash", command=command) == "tz\n[exit code 0]"
    assert await equip(pass_env=["COLOUR", "UNSET"]).call("run_bash", command=command) == "tz colour\n[exit code 0]"
    with pytest.raises(BadInput, match="only the names"):
        equip(pass_env="COLOUR=red")


def test_the_built_in_agent_records_the_names_of_its_variables_and_no_values(root, monkeypatch):
    monkeypatch.setenv("COLOUR", "vermilion")
    given = Options(model=["ollama:small"], workspace=str(root), pass_env=["COLOUR"])
    recorded = BuiltInAgent(given, {}, None)._settings
    assert "vermilion" not in repr(recorded)
    resumed = Model(BuiltInAgent(Options(), recorded, None)._toolbox.tools.values(), ToolContext("a", "b", Event()))
    assert asyncio.run(resumed.call("run_bash", command="echo $COLOUR")) == "vermilion\n[exit code 0]"


async def test_flood_keeps_both_ends_in_bounded_memory(model):
    tracemalloc.start()
    try:
        text = await model.call("run_bash", command="echo start; yes | head -c 100000000; echo end")
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
    assert len(text) <= MAX_CHARACTERS
    assert text.startswith("start\n")
    assert "bytes are left out" in text
    assert text.endswith("end\n[exit code 0]")


FAMILY = """
trap '' TERM HUP
echo begun
(sleep 600 & echo $! >> draft)
set -m; sleep 600 & echo $! >> draft; set +m
"$PYTHON" -c 'import os, time; os.setsid(); open("apart", "w"); time.sleep(600)' & echo $! $$ >> draft
until [ -e apart ]; do sleep 0.01; done
mv draft pids
""".replace("$PYTHON", sys.executable)
"""Starts an orphan, a job in a group of its own, and a process in a session of its own."""


async def all_are_gone(root):
    pids = [int(pid) for pid in (root / "pids").read_text().split()]
    assert len(pids) == 4
    await until(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize(
    ("foreground", "platform"), [("wait", sys.platform), ("yes", sys.platform), ("wait", "darwin")]
)
async def test_cancelling_kills_all_that_the_command_started(foreground, platform, root, model, monkeypatch):
    monkeypatch.setattr(watchdog, "sys", SimpleNamespace(platform=platform))
    task = asyncio.create_task(model.fail("run_bash", command=FAMILY + foreground))
    await until((root / "pids").exists)
    task.cancel()
    assert "was killed before it ended" in await task
    await all_are_gone(root)


def test_a_timeout_is_an_error_result_with_the_end_of_the_output(root, tmp_path):
    bash = workspace_tools(root)[0]
    bash.timeout_seconds = 1
    model = Scripted([call("run_bash", command="seq 100000; echo last words; sleep 600"), "Done."])
    run = Agent(model, tools=[bash], net="react", allow_risky=True, db=tmp_path / "store.db").run("Go.")
    (result,) = run.dialog[2].results
    assert result.is_error and "timed out" in result.text and result.text.endswith("100000\nlast words\n")


PROGRAM = """
import os, sys, threading, time
from enactor import Agent, Scripted, call, workspace_tools

def fork():
    while not os.path.exists("pids"):
        time.sleep(0.01)
    if sys.argv[2] == "forks" and os.fork() == 0:
        os._exit(len(os.read(0, 1)))
    print(flush=True)

threading.Thread(target=fork).start()
model = Scripted([call("run_bash", command=sys.argv[1])])
Agent(model, tools=workspace_tools(), net="react", allow_risky=True, db="../store.db").run("Go.")
"""


@pytest.mark.parametrize("kind", ["plain", "forks"])
async def test_a_command_does_not_outlive_a_killed_process(kind, root):
    words = [sys.executable, "-c", PROGRAM, FAMILY + "wait", kind]
    with subprocess.Popen(words, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
        await all_are_gone(root)


async def test_background_job_does_not_hold_up_the_result(model):
    pid, note, code = (await model.call("run_bash", command="sleep 600 & echo $!")).split("\n")
    assert is_running(int(pid))
    psutil.Process(int(pid)).kill()
    assert "background job" in note
    assert code == "[exit code 0]"


def test_preview_is_the_whole_command(model):
    command = "echo " + "x" * 60_000 + "\necho the end"
    assert model.preview("run_bash", command=command) == command
