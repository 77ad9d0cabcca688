import asyncio
import contextlib
import tracemalloc

import psutil
import pytest

from enactor.drivers.tools.results import MAX_CHARACTERS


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


async def test_secrets_are_not_in_the_environment(model, monkeypatch):
    keys = [f"{vendor}_API_KEY" for vendor in ("OPENAI", "ANTHROPIC", "GOOGLE", "GEMINI")]
    names = [*keys, "ENACTOR_TOKEN", "ENACTOR_DB", "PGPASSWORD", "COLOUR"]
    for name in names:
        monkeypatch.setenv(name, name.lower())
    command = "echo " + " ".join(f"${name}" for name in names)
    assert await model.call("run_bash", command=command) == "colour\n[exit code 0]"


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


@pytest.mark.parametrize("foreground", ["wait", "yes"])
async def test_cancelling_kills_the_whole_process_group(foreground, root, model):
    command = f"trap '' TERM; sleep 600 & echo $$ $! > draft; mv draft pids; {foreground}"
    task = asyncio.create_task(model.call("run_bash", command=command))
    await until((root / "pids").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    shell, child = map(int, (root / "pids").read_text().split())
    assert not is_running(shell)
    await until(lambda: not is_running(child))


async def test_background_job_does_not_hold_up_the_result(model):
    pid, note, code = (await model.call("run_bash", command="sleep 600 & echo $!")).split("\n")
    psutil.Process(int(pid)).kill()
    assert "background job" in note
    assert code == "[exit code 0]"


def test_preview_is_the_whole_command(model):
    command = "echo " + "x" * 60_000 + "\necho the end"
    assert model.preview("run_bash", command=command) == command
