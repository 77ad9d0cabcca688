"""A forgotten `await` pauses the run. A coroutine that is put to any other use, or lost to an exception, does not."""

import asyncio
import gc
import inspect
import threading
from contextlib import suppress

import pytest

from enactor import BadInput, ask, now, receive, sleep, tool, workflow

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")

done = []


@pytest.fixture(autouse=True)
def nothing_done():
    done.clear()


@tool
async def charge(cents: int = 5) -> int:
    done.append("charge")
    return cents


@tool
async def ship() -> None:
    done.append("ship")


@tool(read_only=True)
async def look() -> None:
    raise LookupError


@workflow
async def child() -> None: ...


async def helper():
    await charge()


async def later(coroutine):
    await asyncio.sleep(60)
    await coroutine


def line_of(function, offset):
    return f"(test_unawaited.py, line {inspect.getsourcelines(function)[1] + offset})"


@pytest.mark.parametrize(
    ("name", "forget"),
    [
        ("charge", lambda: charge()),
        ("child", lambda: child()),
        ("sleep", lambda: sleep(60)),
        ("sleep", lambda: asyncio.sleep(60)),
        ("receive", lambda: receive("paid", timeout=60)),
        ("ask", lambda: ask("Sure?")),
        ("helper", lambda: helper()),
        ("charge", lambda: [charge(each) for each in (1, 2)]),
        ("charge", lambda: f"Paid {charge()}"),
        ("charge", lambda: bool(charge())),
    ],
)
def test_the_run_pauses_before_its_next_step_and_goes_on_with_mended_code(name, forget):
    @workflow(name="fulfil")
    async def faulty() -> None:
        now()
        forget()
        with suppress(ValueError):  # An exception after the mistake does not excuse it.
            int("x")
        await ship()

    @workflow(name="fulfil")
    async def mended() -> None:
        await charge()
        await ship()

    run = faulty.run()
    assert run.status == "paused" and f"never awaited {name}() {line_of(forget, 0)}" in run.reason
    assert (faulty.resume(run.id).status, done) == ("paused", [])
    assert [each.ok for each in (*faulty.replay(), *mended.replay())] == [False, True]
    assert (mended.resume(run.id).status, done) == ("finished", ["charge", "ship"])


async def kept_in_a_variable():
    _receipt = charge()
    await sleep(0)


async def kept_in_a_circle():
    circle = [charge()]
    circle.append(circle)


async def freed_by_another_thread():
    circle = [charge()]
    circle.append(circle)
    del circle
    (collector := threading.Thread(target=gc.collect)).start()
    collector.join()


async def returned():
    return charge()


async def gathered():
    asyncio.gather(charge(), ship())


async def left_to_a_task():
    asyncio.ensure_future(charge())  # noqa: RUF006


def in_a_sync_workflow():
    helper()


@pytest.mark.parametrize(
    "function",
    [
        kept_in_a_variable,
        kept_in_a_circle,
        freed_by_another_thread,
        returned,
        gathered,
        left_to_a_task,
        in_a_sync_workflow,
    ],
)
def test_the_run_does_not_finish_with_a_call_left_over(function):
    run = workflow(function).run()
    assert (run.status, done) == ("paused", []) and line_of(function, 1) in run.reason


def test_an_await_that_is_forgotten_in_a_handler_is_found():
    @workflow
    async def fulfil() -> None:
        try:
            await look()
        except LookupError:
            charge()

    assert "never awaited charge()" in fulfil.run().reason


@pytest.mark.parametrize("gathers_again", [False, True])
def test_the_tasks_of_a_gather_that_raised_were_awaited(gathers_again):
    @workflow
    async def fulfil() -> None:
        async def in_turn(call):
            async with turn:
                await call()

        turn = asyncio.Semaphore(1)
        with suppress(LookupError):
            await asyncio.gather(*[in_turn(each) for each in (look, charge, charge)])
        if gathers_again:
            asyncio.gather(charge())

    run = fulfil.run()
    assert "never awaited charge()" in run.reason if gathers_again else run.status == "finished"


@pytest.mark.parametrize("within", [asyncio.gather, asyncio.shield, lambda call: asyncio.wait_for(call, 3600)])
def test_so_were_the_tasks_that_those_tasks_wait_for(within):
    @workflow
    async def fulfil() -> None:
        async def charge_later():
            await failed.wait()
            await charge()

        async def branch():
            await within(charge_later())

        failed = asyncio.Event()
        with suppress(LookupError):
            await asyncio.gather(look(), branch())
        failed.set()

    assert fulfil.run().status == "finished"


@pytest.mark.parametrize("forget", [asyncio.create_task, asyncio.gather])
def test_an_exception_that_has_nothing_to_do_with_a_task_does_not_excuse_it(forget):
    @workflow
    async def fulfil() -> None:
        forget(charge())
        with suppress(ValueError):
            int("none")

    run = fulfil.run()
    assert run.status == "paused" and "never awaited charge()" in run.reason


def test_nor_does_a_gather_that_it_was_no_part_of():
    @workflow
    async def fulfil() -> None:
        async def charge_later():
            await failed.wait()
            await charge()

        failed = asyncio.Event()
        asyncio.create_task(charge_later())  # noqa: RUF006
        with suppress(LookupError):
            await asyncio.gather(look())
        failed.set()

    run = fulfil.run()
    assert run.status == "paused" and "never awaited charge_later()" in run.reason


def test_a_child_that_forgets_can_be_mended_under_its_parent():
    def parent_of(function):
        inner = workflow(name="inner")(function)

        @workflow
        async def parent() -> None:
            await inner()

        return parent

    async def faulty():
        charge()

    run = parent_of(faulty).run()
    assert run.status == "paused" and "never awaited charge()" in run.reason
    assert (parent_of(helper).resume(run.id).status, done) == ("finished", ["charge"])


async def awaited_in_every_way():
    last = charge()
    await asyncio.gather(charge(), asyncio.wait_for(charge(), 60))
    await asyncio.wait([asyncio.create_task(charge())])
    async with asyncio.TaskGroup() as group:
        group.create_task(charge())
    await last


async def closed_or_cancelled():
    charge().close()
    helper().close()
    asyncio.create_task(charge()).cancel()
    asyncio.create_task(later(charge())).cancel()


async def tasks_left_waiting():
    tasks = [asyncio.create_task(each) for each in (receive("stop"), later(charge()), sleep(0))]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)


async def exception_in_the_same_function():
    try:
        paying = charge()
        int("x")
        await paying
    except ValueError:
        pass


async def exception_from_a_helper():
    async def pay():
        calls = {"all": [later(charge(each)) for each in (1, 2)]}
        await look()
        await asyncio.gather(*calls["all"])

    with suppress(LookupError):
        await pay()


async def exception_in_the_same_expression():
    with suppress(KeyError):
        await asyncio.gather(charge(), charge({}["cents"]))
    with suppress(BadInput):
        await asyncio.gather(*map(charge, [1, "many"]))
    with suppress(ValueError):
        await asyncio.gather(*[charge(int(each)) for each in "1x"])
    with suppress(ValueError):
        await asyncio.gather(
            *[
                charge(int(each))  # On a line of its own.
                for each in "1x"
            ]
        )


async def timeout():
    with suppress(TimeoutError):
        await asyncio.wait_for(later(charge()), 0.001)


@pytest.mark.parametrize(
    "function",
    [
        awaited_in_every_way,
        closed_or_cancelled,
        tasks_left_waiting,
        exception_in_the_same_function,
        exception_from_a_helper,
        exception_in_the_same_expression,
        timeout,
    ],
)
def test_what_is_no_mistake_finishes(function):
    @workflow
    async def fulfil() -> None:
        await function()
        await ship()

    run = fulfil.run()
    assert (run.status, done) == ("finished", ["charge"] * 5 * (function is awaited_in_every_way) + ["ship"]), (
        run.reason
    )


def test_a_run_is_not_blamed_for_the_garbage_of_another():
    left = []

    @workflow
    async def careless() -> None:
        left.append(circle := [charge(), helper()])
        circle.append(circle)
        raise ValueError

    @workflow
    async def careful() -> None:
        if left:
            left.pop()
        gc.collect()
        await ship()

    assert [careless.run().status for _ in range(2)] == ["failed", "failed"]
    assert careful.run().status == "finished"


def test_an_exception_that_ends_the_function_is_what_is_reported():
    @workflow
    async def fulfil() -> None:
        await asyncio.gather(charge(), charge({}["cents"]))

    run = fulfil.run()
    assert run.status == "failed" and "KeyError" in run.reason


def test_one_replay_serves_for_any_number_of_dropped_coroutines_and_still_finds_a_mistake():
    starts = []

    @workflow
    async def fulfil() -> None:
        starts.append(threading.current_thread())
        for _ in range(5):
            await exception_in_the_same_function()
            await ship()
        sleep(1)

    run = fulfil.run()
    assert "never awaited sleep()" in run.reason and (len(starts), done) == (2, ["ship"] * 5)
    for each in starts:
        each.join(30)
        assert not each.is_alive()
