"""Runs that really kill the processes of their workers."""

import os
import time
from collections import Counter

from enactor import Net, Worker, connect, free, take
from enactor.engine.control.quarantine import MAX_CRASHES
from tests.support.samples.fleet import effects, note
from tests.support.staging import die, until


def shop(folder, **policy):
    """Job 0 kills its process once each of `jobs` has begun, and any other stays under way while `hold` exists."""
    net = Net("shop", db=str(folder / "store.db"))
    todo, done, clock = net.place("todo", int), net.place("done", int), net.place("clock", int)

    @net.transition(puts=[done], role="clerk")
    def do(job: int = take(todo), result: int = free()):
        return done(result)

    @net.transition(puts=[clock], role="ticker")
    def tick(ticks: int = take(clock), more: int = free()):
        return clock(more)

    @net.driver("clerk", **policy)
    def work(job):
        note(folder, f"{job} {os.getpid()}")
        if job == 0:
            until(lambda: len({line.split()[0] for line in effects(folder)}) == 4)
            time.sleep(0.1)
            (folder / "hold").unlink(missing_ok=True)
            die()
        time.sleep(60 if (folder / "hold").exists() else 0.3)
        return job

    net.driver("ticker", read_only=True)(lambda ticks: time.sleep(0.01) or ticks + 1)
    return net


def serve(folder, policy):
    with Worker(shop(folder, **policy)):
        time.sleep(60)


def starts(folder):
    return Counter(int(line.split()[0]) for line in effects(folder))


def test_a_run_that_makes_progress_beside_its_crashes_is_set_aside_and_costs_others_one(tmp_path, processes):
    (tmp_path / "hold").touch()
    net = shop(tmp_path, read_only=True)
    culprit = net.enqueue(net.places["todo"](0) + net.places["clock"](0))
    others = [net.enqueue(net.places["todo"](job)) for job in (1, 2, 3)]
    for _ in range(MAX_CRASHES):
        processes.run_to_death(serve, tmp_path, {"read_only": True})
    with Worker(net):
        until(lambda: culprit.status == "paused" and all(run.status == "finished" for run in others))
    assert starts(tmp_path) == {0: MAX_CRASHES, 1: 2, 2: 2, 3: 2}
    assert "set aside" in culprit.reason


def test_work_in_doubt_that_kills_again_when_it_is_retried_does_so_alone(tmp_path, processes):
    (tmp_path / "hold").touch()
    net = shop(tmp_path)
    culprit, *others = runs = [net.enqueue(net.places["todo"](job)) for job in range(4)]
    processes.run_to_death(serve, tmp_path, {})
    with Worker(net):
        until(lambda: all(run.waiting for run in runs))
    for row in connect(net.db).inbox():
        row.resolve(retry=True)
    processes.run_to_death(serve, tmp_path, {})
    with Worker(net):
        until(lambda: culprit.waiting and all(run.status == "finished" for run in others))
    assert starts(tmp_path) == dict.fromkeys(range(4), 2)
