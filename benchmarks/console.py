"""Opening a long enactment in the console, in Chromium, and the size of what is sent.

Run it as `python -m benchmarks.console`. It needs the `dev` extra, and Chromium on PATH.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from enactor import Agent, Message, Run, Scripted, call, connect, tool
from enactor.nets.agent.messages import Call
from enactor.views.live.updates import View

EVENTS_A_TURN = 4
QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@tool(read_only=True)
def look_up(order: int) -> str:
    """Look an order up."""
    return f"Order {order} was paid in full. " * 30


@tool(risky=True)
def refund(order: int) -> str:
    """Pay an order back."""
    return "Refunded."


def waiting_run(path: Path, events: int) -> Run:
    turns = events // EVENTS_A_TURN

    def script(dialog: Sequence[Message]) -> Call | str:
        turn = len(dialog) // 2
        return "Done." if turn > turns else call("refund" if turn == turns else "look_up", order=turn)

    db = connect(path, durability="normal")
    return Agent(Scripted(script), tools=[look_up, refund], max_steps=turns + 2, db=db).run("Go", id="long")


@contextmanager
def serving(path: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "enactor", "serve", "--port", "0", "--db", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def in_browser(browser: Browser, path: Path, run: Run) -> dict[str, float]:
    """With a new server and an empty cache. The clock starts once the server answers."""
    with serving(path) as address, browser.new_context() as context:
        page, middle = context.new_page(), run.summary.seq // 2
        context.request.get(address)
        began = time.perf_counter()
        page.goto(f"{address}#/enactments/{run.id}")
        page.wait_for_selector(".workitem button")
        opened = time.perf_counter()
        page.get_by_role("slider").fill(str(middle))
        page.wait_for_selector(".view.past")
        return {"open: s": opened - began, "slide to the middle: s": time.perf_counter() - opened}


def sent(run: Run) -> dict[str, float]:
    view = View(run)
    opening = view.update()
    unchanged = view.update(opening["cursor"])
    run.waiting[0].approve()
    assert run.wait().status == "finished"
    updates = {"open": opening, "no change": unchanged, "a call and an answer": view.update(opening["cursor"])}
    return {f"{name}: bytes": len(json.dumps(each, separators=(",", ":"))) for name, each in updates.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        parser.error("Chromium is not on PATH")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        run = waiting_run(path := Path(folder) / "store.db", options.events)
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS)
        samples = [in_browser(browser, path, run) for _ in range(options.repeats)]
        print(f"| Figure, at {run.summary.seq:,} events | Median | Range |\n|---|---|---|")
        for figure in samples[0]:
            values = [sample[figure] for sample in samples]
            print(f"| {figure} | {statistics.median(values):.2f} | {min(values):.2f} to {max(values):.2f} |")
        for figure, size in sent(run).items():
            print(f"| {figure} | {size:,} | |")


if __name__ == "__main__":
    main()
