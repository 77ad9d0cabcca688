"""Every way of stopping leaves the enactment ready to resume, and nothing behind."""

import asyncio
import gc
import os
import signal
import sys
import threading
import warnings

import psutil
import pytest

from enactor import StoreError, connect
from enactor.engine.runtime import subscriptions, threads
from tests.support.samples.jobs import done, jobs, kinds, offer, request
from tests.support.staging import before_commit, has, until


def hanging(began):
    async def worker():
        began.set()
        await asyncio.Event().wait()

    return worker


def fixed(db, id):
    return jobs(db, lambda: "resumed").resume(id)


def test_stop_leaves_safe_work_to_run_again_and_starts_nothing_more(db):
    began = threading.Event()
    run = jobs(db, hanging(began), todo=["a", "b"], read_only=True, concurrency=1).start()
    until(began.is_set)
    run.stop()
    assert (run.status, kinds(run)) == ("queued", ["created", "started", "released"])
    assert done(fixed(db, run.id)) == ["resumed"] * 2


def test_stop_leaves_unsafe_work_in_doubt(db):
    began = threading.Event()
    run = jobs(db, hanging(began)).start()
    until(began.is_set)
    run.stop()
    assert "interrupted" in offer(run, "in_doubt").reason


def test_stop_keeps_the_result_of_a_thread_that_returns_when_asked(db):
    began = threading.Event()

    def worker(workitem):
        began.set()
        workitem.cancelled.wait()
        return "wrapped up"

    run = jobs(db, worker).start()
    until(began.is_set)
    run.stop()
    assert done(run) == ["wrapped up"]


def test_stop_does_not_wait_for_a_stuck_thread_whose_result_still_arrives(db, latch, no_grace):
    run = jobs(db, latch).start()
    latch.reached()
    run.stop()
    assert offer(run, "in_doubt")
    latch.open()
    until(lambda: not run.waiting)
    assert (done(run.wait()), len(latch.calls)) == (["late"], 1)


async def test_work_that_is_stopped_before_it_begins_is_not_in_doubt(db):
    calls = []
    running = asyncio.create_task(jobs(db, lambda: calls.append("ran")).run_async(id="one"))
    before_commit(db, has("started"), lambda: running.get_loop().call_soon_threadsafe(running.cancel))
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (db.get("one").status, db.inbox(), calls) == ("queued", [], [])


async def test_only_the_last_caller_to_be_cancelled_stops_the_run(db):
    began = asyncio.Event()
    net = jobs(db, hanging(began), read_only=True)
    callers = [asyncio.create_task(net.run_async(id="one")) for _ in range(2)]
    await began.wait()
    for caller, status in zip(callers, ["running", "queued"], strict=True):
        caller.cancel()
        await asyncio.wait([caller])
        assert (caller.cancelled(), db.get("one").status) == (True, status)


async def test_many_callers_share_one_execution(db):
    calls = []
    net = jobs(db, lambda: calls.append("ran") or "x")
    runs = await asyncio.gather(*[net.run_async(id="one") for _ in range(10)])
    assert ([done(run) for run in runs], calls) == ([["x"]] * 10, ["ran"])


@pytest.mark.parametrize("passes", range(12))
def test_a_loop_may_close_at_any_moment(db, no_grace, latch, passes):
    async def main():
        running = asyncio.create_task(jobs(db, latch, read_only=True).run_async(id="one"))
        for _ in range(passes):
            await asyncio.sleep(0)
        return running

    assert asyncio.run(main()).cancelled()
    assert done(jobs(db, lambda: "resumed").run(id="one")) == ["resumed"]


@pytest.mark.parametrize("timeout_seconds", [None, 0.01])
def test_a_closing_loop_leaves_a_stuck_unsafe_thread_in_doubt(db, no_grace, latch, timeout_seconds):
    async def main():
        net = jobs(db, latch, timeout_seconds=timeout_seconds, retries=1, backoff_seconds=0)
        running = asyncio.create_task(net.run_async(id="one", stay=True))
        while not (latch.calls and (timeout_seconds is None or db.inbox())):
            await asyncio.sleep(0.001)
        return running

    asyncio.run(main())
    assert (kinds(db.get("one")), len(latch.calls)) == (["created", "started", "doubted"], 1)
    assert offer(fixed(db, "one"), "in_doubt")


def _be_interrupted(path, blocking):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGUSR1, lambda *_: None)
    began = threading.Event()
    net = jobs(path, hanging(began), read_only=True)
    main = threading.main_thread().ident

    def press_ctrl_c():
        began.wait()
        until(lambda: sys._current_frames()[main].f_code.co_name in ("wait", "select"))
        signal.pthread_kill(main, signal.SIGINT)
        # A signal that lands just before a blocking system call is handled only when that call is next woken.
        until(lambda: signal.pthread_kill(main, signal.SIGUSR1))

    threading.Thread(target=press_ctrl_c, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        net.run(id="one") if blocking else asyncio.run(net.run_async(id="one"))


@pytest.mark.parametrize("blocking", [True, False])
def test_ctrl_c_stops_cleanly(db, path, processes, blocking):
    assert processes.finish(processes.start(_be_interrupted, path, blocking)) == [0]
    assert kinds(db.get("one")) == ["created", "started", "released"]
    assert done(fixed(db, "one")) == ["resumed"]


async def test_closing_the_store_ends_a_wait_with_an_error_and_not_a_hang(db):
    net = request(db)
    staying = asyncio.create_task(net.run_async(id="one", stay=True))
    await asyncio.sleep(0)
    await net.run_async(id="one")
    db.close()
    with pytest.raises(StoreError, match="closed"):
        await staying


def _run_many_and_look_for_leaks(path):
    threads.IDLE_SECONDS = subscriptions.IDLE_SECONDS = 0.05
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(10):
            net = jobs(connect(path), lambda job: job, todo=list("abc"))
            net.on()(lambda entry: None)
            assert net.run().status == asyncio.run(net.run_async()).status == "finished"
        until(lambda: [each.name for each in threading.enumerate() if "enactor" in each.name] == ["enactor-loop"])
        del net
        gc.collect()
    assert [file.path for file in psutil.Process(os.getpid()).open_files() if file.path.startswith(str(path))] == []
    assert [str(each.message) for each in caught] == []


def test_no_thread_connection_or_warning_is_left_behind(path, processes):
    assert processes.finish(processes.start(_run_many_and_look_for_leaks, path)) == [0]
