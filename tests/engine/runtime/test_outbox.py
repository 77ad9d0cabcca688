"""A process that exits waits for a result on its way to the store, or says that it is leaving one behind."""

import subprocess
import sys

import pytest

from tests.support.internals import store_of
from tests.support.staging import PATIENCE_SECONDS

EXITS_WITH_A_LATE_RESULT = """
import sys, threading, time

from enactor import Net, connect, free, take
from enactor.engine.runtime import attempts, outbox
from tests.support.internals import store_of

path, seconds_to_post, outbox.DRAIN_SECONDS = sys.argv[1], *map(float, sys.argv[2:])
attempts.GRACE_SECONDS = 0
db = connect(path)
net = Net("jobs", db=db)
todo, done = net.place("todo", str, initial=["a"]), net.place("done", str)
given_up, posting, post = threading.Event(), threading.Event(), store_of(db).post
store_of(db).post = lambda command: (posting.set(), time.sleep(seconds_to_post), post(command))


@net.transition(puts=[done], role="worker")
def work(job: str = take(todo), result: str = free()):
    return done(result)


@net.driver("worker", timeout_seconds=0.01)
def worker():
    given_up.wait()
    return "late"


net.run(id="one")
given_up.set()
posting.wait()
"""


@pytest.mark.parametrize(
    ("seconds_to_post", "patience", "mailed", "said"),
    [
        (0.3, PATIENCE_SECONDS, ["late"], ""),
        (3600, 0.05, [], "Exiting with a result of one not yet stored. Its work may be left in doubt.\n"),
    ],
    ids=["a slow store", "a store out of reach"],
)
def test_an_exit_waits_a_while_for_a_result_and_names_one_that_it_leaves(
    db, path, seconds_to_post, patience, mailed, said
):
    command = [sys.executable, "-c", EXITS_WITH_A_LATE_RESULT, path, str(seconds_to_post), str(patience)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE_SECONDS, check=True)
    assert [command.binding["result"] for command in store_of(db).mail("one").commands] == mailed
    assert process.stderr == said


def test_the_runtime_imports_on_a_platform_without_fork():
    script = "import os; del os.fork, os.register_at_fork; import enactor.engine.runtime.runtime"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert (process.returncode, process.stderr) == (0, "")
