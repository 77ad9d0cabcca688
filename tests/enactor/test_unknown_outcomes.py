"""Work that is not retry-safe runs again only by a decision, however its first attempt ended."""

import asyncio
import socket
import subprocess
import tarfile
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from enactor import Agent, DriverError, Scripted, ToolContext, ToolError, call, tool
from enactor.engine.kernel.doubt import outcome_is_unknown
from tests.support.agents import Gatepost, results
from tests.support.samples.jobs import done, jobs, offer


def caused(error, cause):
    error.__cause__ = cause
    return error


def status_error(status):
    request = httpx.Request("POST", "http://bank.invalid")
    return httpx.HTTPStatusError("no", request=request, response=httpx.Response(status, request=request))


UNKNOWN = [
    TimeoutError(),
    ConnectionResetError(),
    BrokenPipeError(),
    asyncio.CancelledError(),
    subprocess.TimeoutExpired("pay", 1),
    httpx.ReadTimeout("slow"),
    httpx.ReadError("reset"),
    httpx.RemoteProtocolError("hung up"),
    status_error(504),
    caused(RuntimeError("payment failed"), caused(ValueError(), httpx.WriteTimeout("slow"))),
    ExceptionGroup("in a task group", [KeyError(), TimeoutError()]),
    type("OperationalError", (Exception,), {})("server closed the connection unexpectedly"),
]
KNOWN = [
    ValueError("no such invoice"),
    ConnectionRefusedError(),
    caused(httpx.ConnectError("no"), socket.gaierror()),
    status_error(402),
    tarfile.ReadError(),
    type("OperationalError", (Exception,), {})("no such table"),
]


def payer(pay, **options):
    """An agent whose model tries once more after an error."""

    def model(dialog):
        return "Done." if len(dialog) > 4 else call("pay")

    return Agent(Scripted(model), tools=[tool(pay, name="pay", **options)])


def raising(error):
    def pay():
        pay.calls += 1
        raise error

    pay.calls = 0
    return pay


@pytest.mark.parametrize("error", UNKNOWN, ids=repr)
def test_a_tool_whose_outcome_is_unknown_waits_for_a_person(error):
    run = payer(pay := raising(error)).run("Pay").wait()

    assert (run.status, pay.calls) == ("waiting", 1)
    assert "read_only=True" in offer(run, "in_doubt").reason


@pytest.mark.parametrize("error", [*KNOWN, caused(ToolError("It was declined."), TimeoutError())], ids=repr)
def test_any_other_exception_is_an_error_result(error):
    run = payer(raising(error)).run("Pay")
    assert (run.answer, [each.is_error for each in results(run)]) == ("Done.", [True, True])


def test_a_harmless_tool_that_raises_a_timeout_gives_an_error_result():
    assert payer(raising(TimeoutError()), read_only=True).run("Pay").answer == "Done."


@contextmanager
def server_that_hangs_up():
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as connection:
                connection.recv(65536)

        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize("post", [httpx.post, urllib.request.urlopen])
def test_real_clients_tell_a_broken_connection_from_a_refused_one(post):
    with server_that_hangs_up() as url, pytest.raises((OSError, httpx.HTTPError)) as broken:
        post(url)
    with socket.socket() as bound:  # It does not listen.
        bound.bind(("127.0.0.1", 0))
        with pytest.raises((OSError, httpx.HTTPError)) as refused:
            post(f"http://127.0.0.1:{bound.getsockname()[1]}")

    assert (outcome_is_unknown(broken.value), outcome_is_unknown(refused.value)) == (True, False)


async def hangs():
    await asyncio.Event().wait()


async def hangs_in_a_thread():
    await asyncio.to_thread(threading.Event().wait, 0.3)


def stops_as_asked(context: ToolContext):
    context.cancelled.wait(30)
    context.raise_if_cancelled()


@pytest.mark.parametrize("pay", [hangs, hangs_in_a_thread, stops_as_asked])
def test_a_tool_that_is_stopped_at_its_timeout_is_in_doubt(pay):
    doubt = offer(payer(pay, timeout_seconds=0.02).run("Pay"), "in_doubt")
    assert "timed out after 0.02 s" in doubt.reason


def test_a_tool_that_knows_what_its_timeout_left_says_so():
    async def pay():
        try:
            await hangs()
        except asyncio.CancelledError:
            raise ToolError("The payment was rolled back.") from None

    run = payer(pay, timeout_seconds=0.02).run("Pay")
    assert run.answer == "Done."
    assert results(run)[0].text.endswith("was stopped part-way. The payment was rolled back.")


def test_a_tool_that_an_interruption_stops_is_in_doubt():
    post = Gatepost()
    run = Agent(Scripted([call("hold")]), tools=[post.hold], conversation=True).start("Go")
    post.await_arrival()
    assert [each.kind for each in run.interrupt().wait().waiting] == ["in_doubt"]


def test_a_timeout_raised_on_an_executor_is_in_doubt():
    with ThreadPoolExecutor() as pool:
        run = payer(pay := raising(TimeoutError()), executor=pool).run("Pay")
    assert ([each.kind for each in run.waiting], pay.calls) == (["in_doubt"], 1)


def test_a_drivers_retries_are_not_spent_on_an_unknown_outcome():
    run = jobs(None, pay := raising(httpx.ReadTimeout("slow")), retries=3, backoff_seconds=0).run()
    assert (run.status, pay.calls) == ("waiting", 1)


@pytest.mark.parametrize("error", [ValueError("bad receipt"), DriverError("declined")], ids=repr)
def test_a_driver_that_raised_runs_again_only_by_a_decision(error):
    net = jobs(None, pay := raising(error))
    run = net.run(id="job")
    assert run.status == "failed"

    for again in (lambda: net.run(id="job"), lambda: net.resume("job"), run.wait):
        assert (again().status, pay.calls) == ("waiting", 1)
    offer(run, "in_doubt").resolve(retry=True)
    assert done(net.resume("job", drivers={"worker": lambda: "paid"})) == ["paid"]


def test_work_that_was_declared_failed_is_not_run_by_the_next_resume():
    net = jobs(None, pay := raising(TimeoutError()))
    run = net.run(id="job")
    offer(run, "in_doubt").resolve(fail=True)
    assert (run.wait().status, run.waiting) == ("failed", [])

    assert (net.run(id="job").status, pay.calls) == ("waiting", 1)
    offer(run, "in_doubt").resolve(result="paid by hand")
    assert done(run.wait()) == ["paid by hand"]
    assert run.audit().ok
