"""Real faults: a server that stops or crashes, a connection that breaks at its commit, and a process that stalls."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from enactor import Agent, Scripted, call, connect, tool
from enactor.engine.log.store import CommitStatus, StoreClosed
from enactor.storage import database
from enactor.storage.store import SqlStore
from tests.support.agents import Shop, results
from tests.support.cli import Process, enactor
from tests.support.records import BOB, bear, happening, write
from tests.support.samples.jobs import done, jobs, kinds
from tests.support.servers.openai_server import OpenAIServer, tool_call
from tests.support.servers.postgres import PASSWORD, Server, sql
from tests.support.servers.proxy import Proxy
from tests.support.staging import PATIENCE_SECONDS, Latch, until

pytestmark = pytest.mark.postgres


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


@pytest.fixture
def proxy(postgres):
    with closing(Proxy(postgres.port)) as proxy:
        yield proxy


def waiting_for_a_lock(url):
    return sql(url, "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")


@pytest.mark.parametrize("fault", ["stop", "crash"])
def test_a_result_is_kept_through_an_outage_longer_than_the_lease(server, fault, caplog, monkeypatch):
    monkeypatch.setattr(database, "QUIET_SECONDS", 0.5)
    with closing(connect(server.database(), lease_seconds=0.2)) as db:
        run = jobs(db, latch := Latch()).start()
        latch.reached()
        getattr(server, fault)()
        latch.open()
        until(lambda: caplog.messages)
        server.start()
        assert run.join(PATIENCE_SECONDS)
        assert (done(run), len(latch.calls), kinds(run)) == (["late"], 1, ["created", "started", "fired", "ended"])
    (line,) = caplog.messages
    assert "is out of reach" in line and PASSWORD not in line


def test_an_agent_works_on_through_crashes_at_any_moment(server):
    effects, is_over = [], threading.Event()

    @tool
    def pay(number: int) -> int:
        effects.append(number)
        return number

    def next_step(dialog):
        return "Done." if is_over.is_set() else call("pay", number=len(dialog) // 2)

    with closing(connect(server.database())) as db:
        run = Agent(Scripted(next_step), tools=[pay], db=db, max_steps=100_000).start("Go")
        for _ in range(3):
            until(lambda count=len(effects): len(effects) > count + 3)
            server.crash()
            server.start()
        is_over.set()
        assert run.join(PATIENCE_SECONDS)
        assert (run.answer, effects, len(results(run))) == ("Done.", list(range(len(effects))), len(effects))
        assert run.audit(witness=False).ok


def test_a_server_that_has_become_read_only_is_waited_out(postgres, postgres_url, caplog, monkeypatch):
    monkeypatch.setattr(database, "QUIET_SECONDS", 0.3)
    admin, name = postgres.url("postgres"), postgres_url.rpartition("/")[2]
    with closing(SqlStore(postgres_url)) as store, ThreadPoolExecutor(1) as pool:
        sql(admin, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        sql(admin, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        lease = pool.submit(bear, store, "one")
        until(lambda: caplog.messages or lease.done())
        assert not lease.done()
        sql(admin, f"ALTER DATABASE {name} RESET default_transaction_read_only")
        assert lease.result().epoch == 1


def test_the_bell_rings_for_another_process_again_after_a_restart(server):
    url, wakeup = server.database(), threading.Event()
    with closing(SqlStore(url)) as store, closing(SqlStore(url)) as other:
        store.watch(wakeup)
        for id in ("before", "after"):
            assert wakeup.wait(PATIENCE_SECONDS)  # On beginning to listen.
            lease = bear(other, id)
            wakeup.clear()
            other.release(lease)
            assert wakeup.wait(PATIENCE_SECONDS)
            wakeup.clear()
            if id == "before":
                server.restart()


def test_one_ctrl_c_ends_the_wait_and_the_run_can_be_resumed(server, tmp_path):
    url = server.database()
    command = "touch begun; while [ ! -e go ]; do sleep 0.02; done"
    with OpenAIServer([tool_call("run_bash", command=command), "Done."]) as model:
        options = "--model", "openai:test", "--base-url", model.base_url, "--workspace", str(tmp_path), "--db", url
        with Process("run", "Go", "--id", "job", "--net", "react", "--allow-risky", *options) as process:
            until((tmp_path / "begun").exists)
            server.stop()
            try:
                (tmp_path / "go").touch()
                assert any("Waiting for it." in line for line in process.stderr)
                process.send_signal(signal.SIGINT)
                result = process.result()
            finally:
                server.start()
        assert (result.code, "enactor resume job" in result.err, PASSWORD in result.err) == (130, True, False)
        assert enactor("resume", "job", "--db", url, "--json").json["waiting"][0]["kind"] == "in_doubt"


@pytest.mark.parametrize("fate", ["made", "lost"])
def test_a_gated_run_is_the_same_when_every_write_loses_its_connection(postgres_url, proxy, fate):
    def play(db):
        shop, script = Shop(), [call("find_order", order="17"), call("refund", order="17", cents=5), "Done."]
        run = Agent(Scripted(script), tools=shop.tools, db=db).run("Go")
        run.waiting[0].approve()
        return run.wait().answer, shop.refunds, kinds(run), run.audit(witness=False).ok

    with closing(connect(proxy.url(postgres_url))) as db:
        proxy.fates = (["made"] if fate == "made" else ["lost", "through"]) * 100
        before = len(proxy.fates)
        assert play(db) == play(":memory:")
    assert before - len(proxy.fates) >= 6


def test_a_commit_that_arrives_after_its_sender_has_reconnected_is_not_doubled(postgres_url, proxy):
    with closing(SqlStore(proxy.url(postgres_url))) as store, ThreadPoolExecutor(1) as pool:
        lease, proxy.fates = bear(store, "one"), ["late"]
        verdict = pool.submit(write, store, lease, happening(2))
        until(lambda: waiting_for_a_lock(postgres_url))
        proxy.release.set()
        assert (verdict.result(), len(list(store.events("one")))) == (CommitStatus.WRITTEN, 2)


def test_closing_ends_the_wait_for_a_server_that_has_fallen_silent(postgres_url, proxy):
    with closing(SqlStore(proxy.url(postgres_url))) as store, ThreadPoolExecutor(1) as pool:
        proxy.fates = ["held"]
        birth = pool.submit(bear, store, "one")
        assert proxy.holding.wait(PATIENCE_SECONDS)
        store.close()
        assert type(birth.exception(5)) is StoreClosed


def test_a_step_takes_five_round_trips_however_many_events_it_has(postgres_url, proxy):
    with closing(SqlStore(proxy.url(postgres_url))) as store:
        lease = bear(store, "one")
        proxy.requests.clear()
        write(store, lease, *map(happening, range(2, 12)))
    assert len(proxy.requests) == 5


def _stall_before_commit(url):
    store = SqlStore(url, lease_seconds=1)
    lease, commit, pending = store.claim("one", BOB, 0), store.database._commit, [signal.SIGSTOP]

    def stalling(connection, notify):
        if pending:
            os.kill(os.getpid(), pending.pop())
        commit(connection, notify)

    store.database._commit = stalling
    assert write(store, lease, happening(2, '"stale"'), happening(3)) is CommitStatus.FENCED


def test_a_process_that_stalls_in_a_transaction_loses_its_locks_and_then_is_fenced(postgres_url, processes):
    with closing(SqlStore(postgres_url)) as store:
        bear(store, "one", release=True)
        stalled = processes.start(_stall_before_commit, postgres_url)
        until(lambda: psutil.Process(stalled.pid).status() == psutil.STATUS_STOPPED)
        assert write(store, store.claim("one", "3 cy elsewhere", 10), happening(2)) is CommitStatus.WRITTEN
        os.kill(stalled.pid, signal.SIGCONT)
        assert (processes.finish(stalled), list(store.events("one"))) == ([0], [happening(1), happening(2)])
