"""The soak on each database, and then the simulation."""

import argparse
import contextlib
import logging
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import fields
from pathlib import Path

from tests.simulation.campaign import MOST_SHOWN, campaign, print_table
from tests.soak.soak import Sizes, Soak
from tests.support.servers.postgres import Server

DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}


def soak_on(database, sizes):
    """Say whether it passed. If not, its effects file and the workers' output are kept."""
    folder, began, problems = Path(tempfile.mkdtemp(prefix="enactor-soak-")), time.monotonic(), []
    print(f"Soaking {DATABASES[database]}, in {folder}", flush=True)
    try:
        with (
            Server() if database == "postgres" else contextlib.nullcontext() as server,
            Soak(folder, sizes, server=server) as soak,
        ):
            try:
                soak.run()
            except (TimeoutError, RuntimeError) as error:
                problems.append(error)
            figures, violations = soak.verdict()
            problems += violations
    finally:
        if not problems:
            shutil.rmtree(folder)
    print_table(DATABASES[database], {"workers": sizes.workers, "seconds": round(time.monotonic() - began), **figures})
    if problems:
        print(*problems[:MOST_SHOWN], f"It fails. The evidence is in {folder}.", sep="\n")
    return not problems


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.soak", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--on", nargs="*", choices=DATABASES, default=list(DATABASES), help="the databases")
    for size in fields(Sizes):
        flag = f"--{size.name.replace('_', '-')}"
        parser.add_argument(flag, type=size.type, default=size.default, metavar="N", help=size.metadata["help"])
    parser.add_argument("--seeds", type=int, default=10_000, metavar="N", help="seeds of the simulation")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that it still cleans up.
    logging.getLogger("enactor").setLevel(logging.ERROR)
    sizes = Sizes(**{size.name: getattr(options, size.name) for size in fields(Sizes)})
    passes = [soak_on(database, sizes) for database in options.on]
    passes += [campaign(range(options.seeds))] if options.seeds else []
    print("\nAll pass." if all(passes) else "\nSomething fails: see above.")
    return all(passes)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
