"""Tools and drivers that run elsewhere: on threads, a process pool and a Dask cluster."""

import multiprocessing
import os
import pickle
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest

from enactor import BadInput, Net, Tokens, ToolContext, ToolError, free, take, tool
from enactor.engine.errors import Pause
from tests.support.samples.fleet import act, agent_with, effects, note
from tests.support.staging import until

# Children are forked from a server that has imported all this once.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.support.samples.fleet"])


@pytest.fixture(autouse=True)
def tickets(tmp_path, monkeypatch):
    (folder := tmp_path / "tickets").mkdir()
    monkeypatch.setenv("ENACTOR_TICKET_DIR", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture
def pools():
    """Makes process pools, and shuts them all down."""
    made = []
    yield lambda: made.append(ProcessPoolExecutor(1, CONTEXT)) or made[-1]
    for pool in made:
        pool.shutdown()


class Repeating(ThreadPoolExecutor):
    """Runs every task twice, and gives the second outcome."""

    def submit(self, function, *arguments):
        super().submit(function, *arguments).exception()
        return super().submit(function, *arguments)


def run_on(executor, folder, how, function=act, **options):
    return agent_with(tool(function, name="act", executor=executor, **options)).run(f"act|{folder}|{how}")


def is_in_doubt(run):
    return [row.kind for row in run.waiting] == ["in_doubt"]


@tool
async def decorated(folder: str, how: str, context: ToolContext) -> str:
    if how == "refuse":
        raise ToolError("Not today.")
    if how == "pause":
        raise Pause("quota", "Out of quota.")
    return f"{context.enactment} {os.getpid()} {1 / len(how)}"


def test_a_decorated_function_pickles_as_itself():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert pickle.loads(pickle.dumps(tool(act, name="other", risky=True))).name == "other"


def test_a_tool_runs_in_another_process_and_what_it_raises_means_the_same(pools, tmp_path):
    run = partial(run_on, pools(), tmp_path, function=decorated)
    enactment, pid, _ = (fine := run("fine")).answer.split()
    assert (enactment, int(pid) != os.getpid()) == (fine.id, True)
    assert run("refuse").answer == "Not today."
    assert run("").answer.startswith("ZeroDivisionError")
    assert ((paused := run("pause")).status, paused.reason) == ("paused", "Out of quota.")


def test_a_killed_child_leaves_unsafe_work_in_doubt_and_its_pool_is_replaced(pools, tmp_path):
    run = run_on(pools, tmp_path, "die once")
    assert (is_in_doubt(run), effects(tmp_path)) == (True, ["die once"])
    run.waiting[0].resolve(retry=True)
    assert run.wait().answer.startswith("done in")


def test_retry_safe_work_runs_again_when_its_child_is_killed(pools, tmp_path):
    assert run_on(pools, tmp_path, "die once", idempotent=True).answer.startswith("done in")
    assert effects(tmp_path) == ["die once"] * 2


def test_a_call_that_never_reached_its_executor_is_an_error_and_not_in_doubt(pools, tmp_path):
    def local(folder: str, how: str) -> None: ...

    pool = pools()
    assert "did not run on its executor" in run_on(pool, tmp_path, "fine", local).answer
    pool.shutdown()
    assert "did not run on its executor" in run_on(pool, tmp_path, "fine").answer


def test_an_executor_that_repeats_tasks_cannot_repeat_an_unsafe_call(tmp_path):
    with Repeating() as executor:
        run = run_on(executor, tmp_path, "pay")
    assert (is_in_doubt(run), effects(tmp_path)) == (True, ["pay"])


def test_a_call_that_times_out_in_the_queue_never_runs(tmp_path):
    go = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(go.wait)
        run = run_on(executor, tmp_path, "pay", timeout_seconds=0.05)
        go.set()
    assert ("timed out" in run.answer, effects(tmp_path)) == (True, [])


def test_a_call_that_outlasts_its_timeout_is_in_doubt_until_its_late_result(pools, tmp_path):
    (pool := pools()).submit(note, tmp_path, "warm").result()
    try:
        run = run_on(pool, tmp_path, "wait", timeout_seconds=0.5)
        assert is_in_doubt(run)
    finally:
        (tmp_path / "go").touch()
    until(lambda: not run.waiting)
    assert (run.wait().answer.startswith("done in"), effects(tmp_path)) == (True, ["warm", "wait"])


def test_a_nets_driver_runs_on_an_executor_too(pools, tmp_path):
    net = Net("heavy")
    folders, hows, done = net.place("folders", str), net.place("hows", str), net.place("done", str)

    @net.transition(puts=[done], role="mill")
    def grind(folder: str = take(folders), how: str = take(hows), result: str = free()) -> Tokens:
        return done(result)

    net.driver("mill", executor=pools, retries=3)(act)
    assert net.run(folders(str(tmp_path)) + hows("fine")).marking.one("done") != f"done in {os.getpid()}"
    assert is_in_doubt(net.run(folders(str(tmp_path)) + hows("die")))
    assert effects(tmp_path) == ["fine", "die"]
    with pytest.raises(BadInput, match="cannot take `workitem`"):
        net.driver("mill", executor=pools)(lambda workitem: None)


def test_what_is_not_an_executor_is_refused():
    with pytest.raises(BadInput, match=r"concurrent\.futures\.Executor"):
        tool(act, executor="dask")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    options |= {"local_directory": str(tmp_path_factory.mktemp("dask"))}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.cluster
def test_dask_by_itself_repeats_the_task_of_a_killed_worker(client, tmp_path):
    client.get_executor().submit(act, str(tmp_path), "die once").result()
    assert effects(tmp_path) == ["die once"] * 2


@pytest.mark.cluster
@pytest.mark.parametrize("settings", [{}, {"retries": 5}])
def test_dask_cannot_repeat_an_unsafe_call(client, tmp_path, settings):
    run = run_on(client.get_executor(**settings), tmp_path, "die once")
    assert (is_in_doubt(run), effects(tmp_path)) == (True, ["die once"])


@pytest.mark.cluster
def test_dask_may_repeat_a_retry_safe_call(client, tmp_path):
    assert run_on(client.get_executor(), tmp_path, "die once", idempotent=True).answer.startswith("done in")


@pytest.mark.cluster
@pytest.mark.parametrize("read_only", [False, True])
def test_dask_does_not_take_equal_calls_for_one(client, tmp_path, read_only):
    agent = agent_with(tool(act, executor=client.get_executor(pure=True), read_only=read_only))
    client.wait_for_workers(2)
    runs = [agent.start(f"act|{tmp_path}|wait") for _ in range(2)]
    try:
        until(lambda: len(effects(tmp_path)) == 2)
    finally:
        (tmp_path / "go").touch()
    assert len({run.wait().answer for run in runs}) == 2


@pytest.mark.cluster
def test_a_call_that_runs_on_in_dask_past_its_timeout_is_in_doubt(client, tmp_path):
    def slow(folder: str, how: str) -> str:  # Dask sends a local function by value.
        note(folder, how)
        time.sleep(5)
        return "late"

    client.wait_for_workers(2)
    client.run(note, tmp_path, "warm")
    run = run_on(client.get_executor(), tmp_path, "pay", slow, timeout_seconds=2)
    assert is_in_doubt(run)
    until(lambda: not run.waiting)
    assert run.wait().answer == "late"


def test_ctrl_c_in_a_pools_process_leaves_the_call_in_doubt(pools, tmp_path):
    run = agent_with(tool(act, executor=pools)).start(f"act|{tmp_path}|interrupt")
    assert run.join(20)
    assert ([row.kind for row in run.waiting], effects(tmp_path)) == (["in_doubt"], ["interrupt"])
