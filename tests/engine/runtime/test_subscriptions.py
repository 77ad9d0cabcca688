"""Hooks are called for everything, in order, once it is committed, and can harm nothing."""

import asyncio
import threading
import time

import pytest

import enactor.session.handle
from enactor import BadInput, Worker
from enactor.engine.runtime import hook_threads
from enactor.engine.runtime.subscriptions import Preview, Subscription
from tests.support.samples.jobs import done, jobs, kinds, offer, request
from tests.support.staging import before_commit, has, until


def recording(net, *wanted):
    received = []
    net.on(*wanted)(received.append)
    return received


def test_a_hook_gets_the_whole_history_in_order(db):
    net = jobs(db, lambda job: job, todo=list("abcdef"))
    received, run = recording(net), net.run()
    until(lambda: received and received[-1].kind == "ended")
    assert received == list(run.history())


def test_a_hook_gets_only_its_kinds(db):
    net = jobs(db, lambda: 1 / 0)
    received = recording(net, "created", "failed")
    net.run()
    until(lambda: len(received) == 2)
    assert [entry.kind for entry in received] == ["created", "failed"]


def test_an_unknown_kind_is_refused(db):
    with pytest.raises(BadInput, match="no event kind 'fried'"):
        recording(jobs(db), "fried")


def test_no_hook_is_called_for_a_step_that_was_never_committed(db):
    run, net = request(db).run(), request(db)
    received, seen = recording(net), len(kinds(run))
    before_commit(db, has("started"), offer(run, "manager").approve)
    net.resume(run.id, drivers={"clerk": lambda: "settled"})
    until(lambda: received and received[-1].kind == "ended")
    assert received == list(run.history(seen))
    assert "started" not in [entry.kind for entry in received]


def test_a_stuck_hook_delays_neither_the_run_nor_other_hooks_and_misses_nothing(db, latch, monkeypatch):
    monkeypatch.setattr(enactor.session.handle, "DRAIN_SECONDS", 0)
    net = jobs(db, lambda job: job, todo=list("abc"))
    net.on()(latch)
    other, run = recording(net, "ended"), net.run()
    until(lambda: other and latch.calls)
    assert (run.status, len(latch.calls)) == ("finished", 1)
    latch.open()
    until(lambda: latch.calls == list(run.history()))


@pytest.mark.parametrize("error", [ValueError, SystemExit])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_hook_that_raises_is_logged_and_is_still_called(db, caplog, error, is_async):
    def hook(entry):
        raise error(entry.kind)

    async def async_hook(entry):
        hook(entry)

    net = jobs(db, lambda job: job)
    net.on()(async_hook if is_async else hook)
    run = net.run()
    until(lambda: len(caplog.records) == len(kinds(run)))
    assert ([str(record.exc_info[1]) for record in caplog.records], done(run)) == (kinds(run), ["a"])


async def test_an_async_hook_runs_on_the_runs_loop_one_notice_at_a_time(db):
    net, queue = jobs(db, lambda job: job), asyncio.Queue()

    @net.on()
    async def hook(entry):
        await asyncio.sleep(0.01 if entry.kind == "created" else 0)
        queue.put_nowait((entry.kind, asyncio.get_running_loop()))

    expected = [(kind, asyncio.get_running_loop()) for kind in kinds(await net.run_async())]
    assert [await queue.get() for _ in expected] == expected


def test_a_hook_whose_task_is_cancelled_before_it_begins_is_still_called():
    received = []

    async def hook(preview):
        received.append(preview.text)

    async def main():
        Subscription(hook, ["preview"]).show(Preview("run", "work", "text", "Hello"), asyncio.get_running_loop())
        while len(tasks := asyncio.all_tasks()) == 1:
            await asyncio.sleep(0)
        for task in tasks - {asyncio.current_task()}:
            task.cancel()

    asyncio.run(main())
    assert until(lambda: received) == ["Hello"]


def test_a_stuck_async_hook_is_cancelled_when_its_loop_closes_and_gets_the_rest(db, monkeypatch):
    monkeypatch.setattr(hook_threads, "STUCK_SECONDS", 0.1)
    monkeypatch.setattr(enactor.session.handle, "DRAIN_SECONDS", 0)
    net, received, began = jobs(db, lambda job: job), [], threading.Event()

    @net.on()
    async def hook(entry):
        received.append(entry.kind)
        if entry.kind == "created":
            began.set()
            await asyncio.Event().wait()

    async def main():
        run = await net.run_async()
        await asyncio.to_thread(began.wait)
        return run

    run = asyncio.run(main())
    until(lambda: received == kinds(run))


def test_previews_come_in_order_among_the_events_and_are_not_stored(db):
    def worker(workitem):
        for piece in ("he", "llo"):
            workitem.preview("text", piece)
        return "x"

    net = jobs(db, worker)
    received, run = recording(net, "started", "preview", "fired"), net.run()
    until(lambda: len(received) == 4)
    assert [getattr(notice, "text", notice.kind) for notice in received] == ["started", "he", "llo", "fired"]
    assert "llo" not in repr(list(run.history()))


def test_a_handle_that_joins_a_live_run_gets_its_events_and_no_hook_gets_one_twice(db):
    net = jobs(db)
    hooked, joined = recording(net, "fired", "ended"), []
    handle = net.get(net.start(stay=True).id)
    handle.subscribe(joined.append, "fired", "ended")
    handle.wait().waiting[0].complete({"result": "x"})
    until(lambda: all(received and received[-1].kind == "ended" for received in (hooked, joined)))
    assert [entry.kind for entry in hooked] == [entry.kind for entry in joined] == ["fired", "ended"]


def test_a_parents_hooks_are_called_for_its_children(db):
    net = jobs(db, lambda: jobs(db, lambda: "x").child(result=lambda marking: "y"), read_only=True)
    received = recording(net, "ended")
    net.run(id="top")
    until(lambda: len(received) == 2)
    assert [entry.enactment.count("/") for entry in received] == [1, 0]


def test_a_closed_subscription_is_called_no_more(db):
    run, closed, still_open = jobs(db).run(), [], []
    run.subscribe(closed.append).close()
    run.subscribe(still_open.append, "ended")
    run.waiting[0].complete({"result": "x"})
    run.wait()
    until(lambda: still_open)
    assert closed == []


def test_a_slow_hook_gets_all_of_a_run_that_is_deleted_meanwhile(db, latch, monkeypatch):
    monkeypatch.setattr(enactor.session.handle, "DRAIN_SECONDS", 0)
    net = jobs(db, lambda job: job, todo=list("abc"), concurrency=1)
    net.on()(latch)
    history = list((run := net.run()).history())
    run.delete()
    latch.open()
    until(lambda: latch.calls == history)


def test_a_worker_that_drains_waits_for_a_slow_hook(db, monkeypatch):
    monkeypatch.setattr(enactor.session.handle, "DRAIN_SECONDS", 0)
    net, received = jobs(db, lambda job: job, todo=list("abc")), []
    net.on()(lambda entry: time.sleep(0.05) or received.append(entry))
    run = net.enqueue()
    with Worker(net):
        until(lambda: run.status == "finished")
    assert received == list(run.history(1))


def test_a_hook_can_stop_the_worker_that_called_it(db, monkeypatch):
    monkeypatch.setattr(hook_threads, "STUCK_SECONDS", 600)
    net, stopped = jobs(db, lambda job: job), []
    worker = Worker(net)
    net.on("ended")(lambda entry: stopped.append(worker.stop()))
    worker.start()
    net.enqueue()
    until(lambda: stopped)
