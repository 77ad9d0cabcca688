"""What a real process's exit does about hooks that are behind."""

import json
import subprocess
import sys

import pytest

PRELUDE = """
import asyncio, sys, threading, time
import enactor.session.handle
from enactor import Net, free, take
from enactor.engine.runtime import hook_threads

enactor.session.handle.DRAIN_SECONDS = 0.02
net = Net("count", db="store.db")
left = net.place("left", int, initial=[5])

@net.transition(puts=[left], role="clerk", guard=lambda number: number != 0)
def count(number: int = take(left), then: int = free()):
    return left(then)

net.driver("clerk", read_only=True)(lambda number: number - 1)

def slow(event):
    time.sleep(0.05)
    print(event.seq, flush=True)

async def slow_async(event):
    await asyncio.sleep(0.02)
    await asyncio.to_thread(slow, event)
"""
ALL = [str(seq) for seq in range(1, 13)]


def run(folder, program):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + program], cwd=folder, capture_output=True, text=True, timeout=60, check=False
    )
    return done.stdout.split(), done.stderr


@pytest.mark.parametrize("hook", ["slow", "slow_async"])
@pytest.mark.parametrize(
    "ending", ["net.run()", "net.run(); sys.exit(3)", "net.run(); net.db.close()", "asyncio.run(net.run_async())"]
)
def test_a_slow_hook_is_called_for_every_event(tmp_path, hook, ending):
    assert run(tmp_path, f"net.on()({hook})\n{ending}") == (ALL, "")


def test_so_it_does_of_a_run_in_a_thread_that_outlives_the_main_one(tmp_path):
    program = "net.on()(slow)\nthreading.Thread(target=lambda: time.sleep(0.1) or net.run()).start()"
    assert run(tmp_path, "enactor.session.handle.DRAIN_SECONDS = 0\n" + program) == (ALL, "")


def test_a_call_on_a_loop_that_was_left_stopped_is_reported_and_the_rest_are_made(tmp_path):
    program = """
began = asyncio.Event()

@net.on()
async def hook(event):
    began.set()
    await asyncio.sleep(600 if event.seq == 1 else 0)
    print(event.seq)

loop = asyncio.new_event_loop()
loop.run_until_complete(net.run_async(id="job"))
loop.run_until_complete(began.wait())
"""
    received, said = run(tmp_path, program)
    assert received == ALL[1:]
    assert "on event 1 of 'job'" in said


def test_a_stuck_hook_is_given_up_on_with_what_it_missed_and_the_others_are_not(tmp_path):
    program = """
hook_threads.STUCK_SECONDS = 2
net.on()(slow)

@net.on()
def jammed(event):
    time.sleep(600 if event.seq == 4 else 0)

net.run(id="job")
"""
    received, said = run(tmp_path, program)
    (warning,) = said.splitlines()
    assert received == ALL
    assert "the hook jammed. It misses events 4 to" in warning and "to 12 of 'job'" in warning


def test_a_run_that_goes_on_in_the_background_does_not_keep_the_process_alive(tmp_path):
    program = """
net.on("created")(slow)
net.on()(lambda event: time.sleep(0.001))
net.start(left(-1))
"""
    assert run(tmp_path, program)[0] == ["1"]


def test_a_slow_subscriber_of_a_board_is_called_for_every_change(tmp_path):
    program = """
board = enactor.Board("team", db="store.db")
board.subscribe(lambda change: time.sleep(0.1) or print("received"))
for id in "abc":
    board.append(id, "Do it.")
"""
    assert run(tmp_path, program) == (["received"] * 3, "")


def test_what_a_slow_hook_prints_stays_out_of_a_commands_json(tmp_path):
    run(tmp_path, "net.enqueue(id='job')")
    (tmp_path / "app.py").write_text(PRELUDE + "net.on()(slow)")
    command = [sys.executable, "-m", "enactor", "resume", "job", "--app", "app:net", "--json", "--db", "store.db"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)
    assert json.loads(done.stdout)["status"] == "finished"
    assert [line for line in done.stderr.splitlines() if line.isdecimal()] == ALL[1:]
