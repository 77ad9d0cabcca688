"""The user's code that a rerun does run has no effect through Enactor."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from enactor import Agent, Board, Net, Scripted, Worker, ask, call, connect, receive, take, tool, workflow
from enactor.engine.errors import Pause
from tests.support.reruns import FIND, agent, effects, find, refund

__all__ = ["effects"]


@pytest.fixture
def run(effects):
    made = agent(FIND, "Found.").run("Find", id="t")
    effects.clear()
    return made


@workflow
def waits() -> None:
    receive("go")


@workflow
def asks() -> None:
    ask("Well?", str)


def test_a_system_function_or_a_model_calls_no_tool_that_has_an_effect(run, effects):
    for app in (agent("No.", system=lambda context: refund("9", 1)), Agent(Scripted(lambda dialog: refund("9", 1)))):
        assert "called refund" in run.rerun(app).stopped
    assert effects == []


def test_nor_does_a_thread_that_it_hands_the_call_to(run, effects):
    def try_to_refund():
        with suppress(Pause):
            refund("9", 1)

    def system(context):
        (thread := threading.Thread(target=try_to_refund)).start()
        thread.join()
        return pool.submit(refund, "9", 1).result()

    with ThreadPoolExecutor(1) as pool:
        assert "called refund" in run.rerun(agent("No.", system=system)).stopped
        assert effects == []
        pool.submit(refund, "8", 1).result()
    assert effects == ["refund 8"]


def test_it_may_read_a_board_and_another_run(run):
    def system(context):
        seen.append((Board("board").read_scratchpad(), agent().get("t").answer))
        return "Be brief."

    seen = []
    Board("board").write_scratchpad("Notes")
    assert run.rerun(agent(FIND, "Found.", system=system)).same
    assert set(seen) == {("Notes", "Found.")}


def test_a_stand_in_may_call_any_tool(run, effects):
    report = run.rerun(agent(call("find", order="9"), "Paid."), stand_in=lambda call: refund("9", 1))
    assert (report.rerun.answer, effects) == ("Paid.", ["refund 9"])


class Others:
    """What else is in the store, for a hook to change."""

    def __init__(self, folder):
        self.db, self.export = connect(), folder / "gone.jsonl"
        gone = waits.run()
        gone.export(self.export)
        gone.delete()
        self.run, self.board = waits.run(labels={"is": "other"}), Board("board")
        self.row, self.selection = asks.run().waiting[0], self.db.select(labels={"is": "other"})
        self.claimed = outside_job().run().waiting[0].start()
        self.db.limits.set(label="tenant", runs=1)

    def state(self):
        runs = [(each.id, each.seq, each.status) for each in self.db.runs()]
        return sorted(runs), list(self.db.limits), [row.workitem for row in self.db.inbox()]


def outside_job():
    net = Net("job")
    ready, done = net.place("ready", int, initial=[1]), net.place("done", int)

    @net.transition(puts=[done], role="clerk")
    def work(number: int = take(ready)):
        return done(number)

    return net


CHANGES = [
    ("Starting a run", lambda others: waits.run()),
    ("Taking up another run", lambda others: others.run.wait()),
    ("Taking up another run", lambda others: others.run.start()),
    ("Taking up another run", lambda others: waits.resume(others.run.id)),
    ("Starting a worker", lambda others: Worker(waits).start()),
    ("Sending a signal", lambda others: others.run.signal("go")),
    ("Cancelling a run", lambda others: others.run.cancel()),
    ("Interrupting a run", lambda others: others.run.interrupt()),
    ("Taking a snapshot", lambda others: others.run.snapshot("here")),
    ("Erasing text", lambda others: others.run.erase("go")),
    ("Deleting a run", lambda others: others.run.delete()),
    ("Migrating a run", lambda others: waits.migrate(others.run.id)),
    ("Deciding", lambda others: others.row.answer("Yes.")),
    ("Deciding", lambda others: others.row.resolve(fail=True)),
    ("Claiming work", lambda others: others.row.start()),
    ("Finishing claimed work", lambda others: others.claimed.complete()),
    ("Finishing claimed work", lambda others: others.claimed.fail("No.")),
    ("Changing a selection", lambda others: others.selection.cancel()),
    ("Changing a selection", lambda others: others.selection.delete()),
    ("Changing a selection", lambda others: waits.resume_all(others.selection)),
    ("Changing a selection", lambda others: waits.migrate_all(others.selection)),
    ("Changing a selection", lambda others: others.db.prune(before=datetime(2100, 1, 1, tzinfo=UTC))),
    ("Importing runs", lambda others: others.db.import_(others.export)),
    ("Changing a limit", lambda others: others.db.limits.set(label="tenant", runs=2)),
    ("Changing a limit", lambda others: others.db.limits.remove(label="tenant")),
    ("Changing a board", lambda others: others.board.append("a", "Do it")),
]


def test_neither_a_read_only_tool_nor_a_workflows_function_changes_the_store(run, tmp_path):
    def checking(change):
        @tool(read_only=True)
        def check() -> None:
            change(others)

        return Agent(Scripted([call("check")]), tools=[check])

    def hooked(change):
        @workflow(name="hooked")
        def function() -> None:
            change(others)
            find("17")

        return function

    others, recorded = Others(tmp_path), hooked(lambda others: None).run()
    before = others.state()
    for what, change in CHANGES:
        assert what in run.rerun(checking(change), run_read_only=True).stopped
        assert what in recorded.rerun(hooked(change)).stopped
        assert others.state() == before, what
