"""Run seeds of the simulation, or replay one and show all that happened in it."""

import argparse
import json
import sys

from tests.simulation.campaign import campaign
from tests.simulation.simulation import simulate


def replay(seed):
    outcome = simulate(seed)
    print(*outcome.record, sep="\n")
    for id, log in outcome.logs.items():
        print(f"\n{id}")
        for entry in log:
            details = json.dumps(entry.details)
            print(f"{entry.seq:4} {entry.at:%M:%S.%f} {entry.kind} {entry.transition} {entry.actor} {details:.200}")
    print(f"\nDigest {outcome.digest}")
    print(outcome if outcome.violations else f"Seed {seed} passes.")
    return not outcome.violations


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, help="processes to use; by default one a core")
    parser.add_argument("--replay", type=int, metavar="SEED")
    options = parser.parse_args()
    if options.replay is not None:
        return replay(options.replay)
    return campaign(range(options.first, options.first + options.seeds), options.jobs)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
