"""A real process is killed at every commit of a gated run, and inside every tool."""

import itertools
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support import doomed

RESULTS = {"note": "noted", "pay": "paid"}


@pytest.fixture
def kill_at(tmp_path):
    """Runs the agent to that point in a fresh folder. Gives the folder, or None if it was never reached."""
    command = [sys.executable, "-m", "tests.support.doomed"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as forker:

        def kill(point):
            (folder := tmp_path / point).mkdir()
            print(folder, point, file=forker.stdin, flush=True)
            code = int(forker.stdout.readline())
            assert code in (0, -signal.SIGKILL)
            return folder if code else None

        yield kill


def effects(folder):
    path = folder / "effects"
    return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []


def recover(folder):
    """Carry on as an operator would, settling each doubt by looking at the world. Gives what was in doubt."""
    run, doubts = doomed.agent(folder).run("Go", id="run"), []
    while run.status == "waiting":
        for waiting in run.waiting:
            name = waiting.call.name
            happened = name in dict(effects(folder))
            if waiting.kind == "approval":
                assert not happened, "it ran before it was approved"
                assert not (folder / "approved").exists(), "an acknowledged approval was lost"
                waiting.approve()
            else:
                assert waiting.kind == "in_doubt"
                doubts.append(name)
                waiting.resolve(result=RESULTS[name]) if happened else waiting.resolve(retry=True)
        run.wait()

    assert (run.status, run.answer) == ("finished", doomed.ANSWER), folder.name
    times = Counter(name for name, _ in effects(folder))
    assert (times["note"], times["pay"]) == (1, 1), folder.name
    assert len(set(effects(folder))) == 4, "a tool that ran again had another key"
    return doubts


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_kill_at_any_commit_repeats_no_effect_and_loses_no_answer(kill_at, side):
    doubts = Counter()
    for number in itertools.count(1):
        if (folder := kill_at(f"{side}-{number}")) is None:
            break
        doubts.update(recover(folder))

    assert number > 10
    assert doubts.keys() == {"note", "pay"}


@pytest.mark.parametrize("name", ["note", "pay"])
def test_an_unsafe_tool_killed_after_its_effect_is_in_doubt_and_not_run_again(kill_at, name):
    assert recover(kill_at(f"in-{name}")) == [name]


@pytest.mark.parametrize("name", ["look", "upsert"])
def test_a_retry_safe_tool_killed_after_its_effect_runs_again_with_the_same_key(kill_at, name):
    folder = kill_at(f"in-{name}")

    assert name not in recover(folder)
    first, second = [key for each, key in effects(folder) if each == name]
    assert first == second
