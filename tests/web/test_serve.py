"""`enactor serve`, as a real process."""

import json
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from enactor.web.server import listen
from tests.support.api import TOKEN, hurry, messages, ok, refunder
from tests.support.cli import Process, enactor
from tests.support.samples import forking, payments
from tests.support.samples.payments import due
from tests.support.sizes import thorough
from tests.support.staging import until


def client(url, token):
    return httpx.Client(base_url=f"{url}api", headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False)


@pytest.mark.parametrize("stop", [signal.SIGINT, *thorough(signal.SIGTERM)])
def test_it_prints_its_address_follows_another_process_and_stops_with_a_stream_open(launcher, db, monkeypatch, stop):
    monkeypatch.delenv("ENACTOR_TOKEN", raising=False)
    run = refunder().run("Refund", id="ticket")
    with Process("serve", "--port", "0") as server:
        url, token = re.fullmatch(r"(http://127\.0\.0\.1:\d+/)\?token=(\w{48})\n", server.stdout.readline()).groups()
        with client(url, token) as api, api.stream("GET", "/enactments/ticket/events") as response:
            api.get(f"{url}?token={token}")
            assert api.get("/server", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
            run.steer("Be brief.").wait()
            heard = messages(response)
            assert any(each.get("data", {}).get("transition") == "append_steering" for each in heard)
            server.send_signal(stop)
            result = server.result()
            list(heard)  # Raises unless the response was ended properly.
    assert (result.code, result.out) == (0, "")
    assert token not in result.err and len(result.err.splitlines()) == 1, result.err


@pytest.mark.skipif(not shutil.which("curl"), reason="The driver needs curl.")
def test_with_a_worker_it_is_the_whole_system_for_a_driver_in_shell(launcher, db, monkeypatch):
    monkeypatch.setenv("ENACTOR_TOKEN", TOKEN)
    run = payments.net.enqueue(due(500), db=db, id="bill")
    with Process("serve", "--port", "0", "--json", "--worker", "--app", "tests.support.samples.payments:net") as server:
        address = json.loads(server.stdout.readline())
        assert address["token"] is None and address["url"] == f"http://127.0.0.1:{address['port']}/"
        until(lambda: run.waiting)
        subprocess.run(["sh", Path(__file__).with_name("bank.sh"), address["url"]], check=True, capture_output=True)
        until(lambda: run.status == "finished")
        with client(address["url"], TOKEN) as api:
            (closed,) = ok(api.get("/enactments/bill"))["marking"]["closed"]
        server.terminate()
        result = server.result()
    assert re.fullmatch("paid 500: [0-9a-f]{32}", closed)
    assert [each.actor for each in run.history(kind=["started", "fired"])] == ["shell", "shell"]
    assert (result.code, result.out) == (0, "") and TOKEN not in result.err


def test_its_workers_tool_can_end_a_process_that_it_has_forked(launcher, monkeypatch):
    monkeypatch.setenv("ENACTOR_TOKEN", TOKEN)
    app = "--app", "tests.support.samples.forking:agent"
    with Process("serve", "--port", "0", "--worker", *app) as server:
        with client(server.stdout.readline().strip(), TOKEN) as api:
            ok(api.get("/server"))  # Now that it serves, uvicorn has set signal handlers of its own.
        enactor("run", "Go", "--id", "job", "--detach", *app)
        until(lambda: enactor("show", "job", "--json").json["status"] == "finished")
    assert enactor("show", "job", "--json").json["answer"] == forking.ENDED_BY_SIGTERM


def test_it_stops_while_a_request_waits_for_a_locked_store(launcher, monkeypatch):
    monkeypatch.setenv("ENACTOR_TOKEN", TOKEN)
    agent = refunder()
    run = agent.run("Refund", id="ticket")
    with (
        Process("serve", "--port", "0", prepare=hurry) as server,
        closing(sqlite3.connect(agent.db.path)) as rival,
        ThreadPoolExecutor() as pool,
        client(server.stdout.readline().strip(), TOKEN) as api,
    ):
        rival.execute("BEGIN IMMEDIATE")
        pool.submit(api.post, "/enactments/ticket/cancel")
        assert any("is locked" in line for line in server.stderr)
        ok(api.get("/enactments"))
        server.terminate()
        assert server.wait() == 0
    assert run.status == "waiting"


def test_a_connection_sends_what_it_has_without_waiting_for_an_acknowledgement():
    with (
        listen("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_port_in_use_is_refused_and_no_store_is_made(tmp_path):
    with listen("127.0.0.1", 0) as taken:
        result = enactor("serve", "--port", str(taken.getsockname()[1]), "--db", str(tmp_path / "new.db"))
    assert result.code == 1 and "Choose another --host or --port" in result.err
    assert not (tmp_path / "new.db").exists()


def test_a_read_only_server_needs_a_store_that_exists():
    result = enactor("serve", "--port", "0", "--read-only")
    assert result.code == 2 and "There is no store" in result.err
