"""Run each workload several times, each in a fresh process and folder, and print the medians."""

import argparse
import multiprocessing
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import agent, checking, history

Workload = Callable[[Path], dict[str, float]]

WORKLOADS: dict[str, Workload] = {
    "agent": agent.long_run,
    "commits": agent.commits,
    "history": history.long_log,
    "fork": history.fork,
    "check-fms": checking.fms,
    "check-os": checking.operating_system,
    "check-agents": checking.agents,
}


def measure(workload: Workload) -> dict[str, float]:
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as folder, fresh:
        return fresh.submit(workload, Path(folder)).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=f"{__doc__} Set TMPDIR to a folder on a real disk.")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=f"any of: {', '.join(WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"there is no workload {min(unknown)!r}")
    print("| Workload | Figure | Median | Range |\n|---|---|---|---|")
    for name in options.workloads:
        samples = [measure(WORKLOADS[name]) for _ in range(options.repeats)]
        for figure in samples[0]:
            values = [sample[figure] for sample in samples]
            print(
                f"| {name} | {figure} | {statistics.median(values):,.2f} | {min(values):,.2f} to {max(values):,.2f} |"
            )


if __name__ == "__main__":
    main()
