"""What a store full of waiting enactments costs a worker, the inbox, and an approval."""

import argparse
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from sqlalchemy import Connection, insert

from enactor import Agent, Database, Net, Scripted, Tokens, call, connect, free, take, tool
from enactor.database import session_of
from enactor.engine.clock import now_ms
from enactor.engine.control.queue import first_batch
from enactor.engine.kernel.driver import Start
from enactor.engine.log.store import Batch
from enactor.engine.net.structure import structure_of
from enactor.runnable import config_of, program_of
from enactor.storage.rows import OPEN, event_row, offer_detail
from enactor.storage.schema import enactments, events, offers

PAGE = 50
GROUP = 500
AUDITED = 100

net = Net("refunds")
asked, approved, closed = net.place("asked", int), net.place("approved", int), net.place("closed", str)


@net.transition(puts=[approved], role="manager")
def approve(order: int = take(asked)) -> Tokens:
    return approved(order)


@net.transition(puts=[closed], after=timedelta(days=3))
def expire(order: int = take(asked)) -> Tokens:
    return closed("expired")


@net.transition(puts=[closed], role="bank")
def pay(order: int = take(approved), receipt: str = free()) -> Tokens:
    return closed(receipt)


net.driver("bank")(lambda order: f"receipt {order}")


@tool(risky=True)
def refund(port: int) -> None:
    """Tell the benchmark that this has started."""
    socket.create_connection(("127.0.0.1", port)).close()


agent = Agent(
    Scripted(lambda dialog: "Done." if dialog[-1].results else call("refund", port=int(dialog[0].text))), tools=[refund]
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.waiting", description=__doc__)
    parser.add_argument("--db", help="an empty store, such as postgresql://...; by default a new file under .bench")
    parser.add_argument("--waiting", type=int, default=100_000, help="enactments that wait (default: 100000)")
    parser.add_argument("--approvals", type=int, default=50, help="agents' calls to approve (default: 50)")
    parser.add_argument("--idle-seconds", type=float, default=10, help="how long to watch it idle (default: 10)")
    options = parser.parse_args()
    if min(options.waiting, options.approvals) < 1 or not options.idle_seconds > 0:
        parser.error("--waiting, --approvals and --idle-seconds must be positive")
    (home := Path(__file__).parents[1] / ".bench").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=home) as folder:
        location = options.db or str(Path(folder) / "waiting.db")
        if connect(location).runs(limit=1):
            parser.error("--db names a store that has runs in it")
        print(json.dumps(measure(location, options.waiting, options.approvals, options.idle_seconds), indent=2))


def measure(location: str, waiting: int, approvals: int, idle_seconds: float) -> dict[str, float]:
    db = connect(location)
    figures = {"waiting": waiting, "set_up_seconds": _ms(lambda: _fill(location, waiting)) / 1000}
    _audit(db, waiting)
    figures["inbox_page_ms"] = statistics.median(_ms(lambda: _first_page(db)) for _ in range(20))
    with _worker(location) as worker:
        latencies = sorted(_approve(db, approvals))
        figures |= {"approval_median_ms": statistics.median(latencies), "approval_worst_ms": latencies[-1]}
        figures["worker_idle_cpu_percent"] = worker.cpu_percent(idle_seconds)
        figures["worker_mb"] = worker.memory_info().rss / 1e6
    return {name: round(figure, 1) for name, figure in figures.items()}


def _fill(location: str, count: int) -> None:
    net.enqueue(asked(0), id="order-0", db=location)  # This one stores the net too.
    groups = [range(first, min(first + GROUP, count)) for first in range(1, count, GROUP)]
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 4), get_context("spawn")) as pool:
        list(pool.map(_enqueue, [location] * len(groups), groups))


def _enqueue(location: str, orders: range) -> None:
    """The engine makes each log as `net.enqueue` would. Only the writing is in bulk, and the audit checks that."""
    program = program_of(net)
    batches = {f"order-{each}": first_batch(f"order-{each}", program, Start(asked(each)), now_ms()) for each in orders}
    db = connect(location)
    session_of(db).store.database.write(partial(_insert, batches))


def _insert(batches: Mapping[str, Batch], connection: Connection) -> None:
    common = {"net": net.name, "fingerprint": structure_of(net).fingerprint, "epoch": 1, "lease_until_ms": 0}
    heads = [
        {"id": id, "status": batch.status.value, "due_ms": batch.due_ms, "seq": batch.events[-1].seq, "mail_count": 0}
        | {"created_ms": batch.events[0].at_ms, "updated_ms": batch.events[-1].at_ms, **common}
        for id, batch in batches.items()
    ]
    added = connection.execute(insert(enactments).returning(enactments.c.key, enactments.c.id), heads).all()
    connection.execute(insert(events), [event_row(key, each) for key, id in added for each in batches[id].events])
    opened = [
        {"id": each.id, "enactment": key, "state": OPEN, "kind": each.kind, "standing": each.standing, "position": 0}
        | {"since_ms": each.since_ms, "deadline_ms": each.deadline_ms, "detail": offer_detail(each)}
        for key, id in added
        for each in batches[id].opened
    ]
    connection.execute(insert(offers), opened)


def _audit(db: Database, count: int) -> None:
    for order in random.Random(0).sample(range(count), min(count, AUDITED)):
        run = net.get(f"order-{order}", db=db)
        if not (run.status == "waiting" and run.audit().ok):
            raise SystemExit(f"{run} is not a sound, waiting enactment.")


def _first_page(db: Database) -> object:
    return [row.json() for row in db.inbox(limit=PAGE)]


@contextmanager
def _worker(location: str) -> Iterator[psutil.Process]:
    command = [
        sys.executable,
        "-m",
        "enactor",
        "worker",
        "--app=benchmarks.waiting:net",
        "--app=benchmarks.waiting:agent",
    ]
    environment = {**os.environ, "ENACTOR_DB": location}
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], env=environment, stderr=subprocess.DEVNULL) as worker:
        try:
            yield psutil.Process(worker.pid)
        finally:
            worker.terminate()


def _approve(db: Database, count: int) -> Iterator[float]:
    """From just before `approve` is called here until the tool, in the worker, has connected back."""
    config_of(agent).use(db)
    pauses = random.Random(0)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        runs = [agent.enqueue(str(server.getsockname()[1])) for _ in range(count)]
        deadline = time.monotonic() + 120
        while any(run.status != "waiting" for run in runs):
            if time.monotonic() > deadline:
                raise SystemExit("The worker did not take the runs up.")
            time.sleep(0.1)
        for run in runs:
            time.sleep(pauses.uniform(0.1, 0.2))  # So that no approval keeps step with the worker's polling.
            (row,), began = run.waiting, time.perf_counter()
            row.approve()
            server.accept()[0].close()
            yield (time.perf_counter() - began) * 1000


def _ms(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


if __name__ == "__main__":
    main()
