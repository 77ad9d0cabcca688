"""Drivers that raise or take too long."""

import asyncio
from datetime import datetime, timedelta

import pytest

from enactor import DriverError
from enactor.drivers.functions import FunctionDriver
from enactor.engine.errors import Pause
from enactor.engine.kernel.driver import Policy
from enactor.engine.log.work import Safety
from tests.support.internals import store_of
from tests.support.samples.jobs import done, entries, jobs, kinds, offer
from tests.support.staging import die, until


def failing(*errors):
    """A driver that raises each of these in turn, and then succeeds."""

    def worker(workitem):
        worker.calls.append(workitem)
        if len(worker.calls) <= len(errors):
            raise errors[len(worker.calls) - 1]
        return "at last"

    worker.calls = []
    return worker


def backoff(entry):
    return (datetime.fromisoformat(entry.details["not_before"]) - entry.at).total_seconds()


def test_attempts_share_a_key_but_not_an_id_and_each_waits_its_turn(db):
    worker = failing(OSError(), OSError())
    run = jobs(db, worker, retries=2, backoff_seconds=0.02).run()
    assert done(run) == ["at last"]
    assert (len({each.key for each in worker.calls}), len({each.id for each in worker.calls})) == (1, 3)
    first, second = released = entries(run, "released")
    assert 0.015 <= backoff(first) <= 0.02 < 0.03 <= backoff(second) <= 0.04
    for failure, start in zip(released, entries(run, "started")[1:], strict=True):
        assert start.at >= datetime.fromisoformat(failure.details["not_before"])


def test_the_run_fails_when_the_retries_are_spent_and_a_resume_tries_again(db):
    worker = failing(OSError("first"), OSError("second"))
    run = jobs(db, worker, idempotent=True, retries=1, backoff_seconds=0).run()
    assert (run.status, len(worker.calls)) == ("failed", 2)
    assert "OSError: second" in run.reason
    assert done(run.wait()) == ["at last"]


@pytest.mark.parametrize("error", [DriverError("no"), DriverError("no", retryable=True, retry_after_seconds=3600)])
def test_a_lasting_fault_is_not_retried(db, error):
    run = jobs(db, failing(error), idempotent=True, retries=5).run()
    assert (run.status, run.reason, kinds(run).count("started")) == ("failed", "no", 1)


@pytest.mark.parametrize("error", [SystemExit(1), StopIteration(), asyncio.CancelledError(), BaseException()])
def test_whatever_a_driver_raises_is_a_failure_and_not_a_hang(db, error):
    run = jobs(db, failing(error), read_only=True).run()
    assert run.status == "failed"
    assert type(error).__name__ in run.reason


def test_a_backoff_and_its_count_outlast_a_restart(db, skip):
    worker = failing(*[DriverError("busy", retryable=True, retry_after_seconds=100)] * 2)
    run = jobs(db, worker, retries=1).start()
    until(lambda: "released" in kinds(run))
    run.stop()
    resumed = jobs(db, worker, retries=1).start(id=run.id)
    resumed.stop()
    assert (run.status, len(worker.calls)) == ("waiting", 1)
    skip(timedelta(seconds=100))
    assert (resumed.wait().status, len(worker.calls)) == ("failed", 2)


def _fail_then_die(path):
    def worker(workitem):
        if workitem.attempt == 1:
            raise OSError
        die()

    jobs(path, worker, read_only=True, retries=1, backoff_seconds=0).run(id="one")


def test_a_crash_does_not_renew_the_allowance_of_retries(db, path, processes):
    processes.run_to_death(_fail_then_die, path)
    assert jobs(db, failing(OSError()), read_only=True, retries=1, backoff_seconds=0).resume("one").status == "failed"


def test_on_failure_turns_the_last_failure_into_a_result(db):
    policy = Policy(on_failure=lambda workitem, reason: workitem.complete(result=f"gave up: {reason}"))
    run = jobs(db).run(drivers={"worker": FunctionDriver(failing(DriverError("no")), policy)})
    assert done(run) == ["gave up: no"]


def test_an_on_failure_that_raises_fails_the_run_with_both_reasons(db):
    policy = Policy(on_failure=lambda workitem, reason: 1 / 0)
    run = jobs(db).run(drivers={"worker": FunctionDriver(failing(DriverError("No luck.")), policy)})
    assert run.reason.startswith("No luck. Its on_failure then raised ZeroDivisionError")


def test_a_driver_at_a_limit_pauses_the_run_until_it_is_resumed(db):
    run = jobs(db, failing(Pause("budget", "Out of money."))).run()
    assert (run.status, run.reason) == ("paused", "Out of money.")
    assert done(run.wait()) == ["at last"]


async def hang_at_first(workitem):
    if workitem.attempt == 1:
        await asyncio.Event().wait()
    return "at last"


def test_safe_work_that_times_out_is_retried(db):
    run = jobs(db, hang_at_first, idempotent=True, timeout_seconds=0.01, retries=1, backoff_seconds=0).run()
    assert done(run) == ["at last"]
    assert "timed out after 0.01 s" in entries(run, "released")[0].details["reason"]


def test_unsafe_work_that_was_stopped_part_way_is_not_retried_unasked(db):
    run = jobs(db, hang_at_first, timeout_seconds=0.01, retries=1, backoff_seconds=0).run()
    assert ([each.kind for each in run.wait().waiting], kinds(run).count("started")) == (["in_doubt"], 1)


def test_a_thread_is_told_of_its_timeout_and_what_it_then_returns_is_used(db):
    def worker(workitem):
        workitem.cancelled.wait()
        return "so far"

    assert done(jobs(db, worker, timeout_seconds=0.01).run()) == ["so far"]


def test_an_unsafe_thread_past_its_timeout_is_in_doubt_and_stays_so_if_it_raises(db, latch, no_grace):
    def worker(workitem):
        latch(workitem)
        raise OSError("after the effect, perhaps")

    run = jobs(db, worker, timeout_seconds=0.01, retries=3, backoff_seconds=0).start(stay=True)
    until(lambda: run.waiting)
    assert "may still be running" in offer(run, "in_doubt").reason
    latch.open()
    until(lambda: "late" in kinds(run))
    assert (len(run.waiting), len(latch.calls)) == (1, 1)
    run.stop()


def test_a_safe_thread_past_its_timeout_fails_and_its_result_is_recorded_but_not_used(db, latch, no_grace):
    run = jobs(db).run(drivers={"worker": FunctionDriver(latch, Policy(Safety.READ_ONLY, timeout_seconds=0.01))})
    assert run.status == "failed"
    latch.open()
    until(lambda: store_of(db).mail(run.id).commands)
    assert done(jobs(db, lambda: "second attempt", read_only=True).resume(run.id)) == ["second attempt"]
    assert entries(run, "late")[0].details["free"] == {"result": "late"}
