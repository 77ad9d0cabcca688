"""Many seeds, over the machine's cores."""

import multiprocessing
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.simulation import simulate

MOST_SHOWN = 10


def campaign(seeds, jobs=None):
    """Print the failures as they come and then the figures, and say whether all passed."""
    began, totals, failed = time.monotonic(), Counter(), []
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for seed, counts, failure in pool.map(_summarise, seeds, chunksize=20):
            totals.update(counts)
            if failure:
                failed.append(seed)
                if len(failed) <= MOST_SHOWN:
                    print(failure, end="\n\n", flush=True)
    rows = {"seeds": len(seeds), "seeds that fail": len(failed), "seconds": round(time.monotonic() - began)}
    print_table("Simulation", rows | dict(sorted(totals.items())))
    if len(failed) > MOST_SHOWN:
        print("The seeds that fail:", *failed[:100])
    return not failed


def print_table(title, rows):
    print(f"\n{title}", *(f"  {name:<40}{figure:>12,}" for name, figure in rows.items()), sep="\n", flush=True)


def _summarise(seed):
    try:
        outcome = simulate(seed)
    except Exception as error:
        error.add_note(f"Replay it with: python -m tests.simulation --replay {seed}")
        raise
    sizes = {"enactments": len(outcome.logs), "events": sum(map(len, outcome.logs.values()))}
    counts = sizes | {f"injected: {fault}": count for fault, count in outcome.injected.items()}
    return seed, counts, str(outcome) if outcome.violations else None
