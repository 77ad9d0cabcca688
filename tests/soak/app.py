"""The agent that the workers are given. Run as a program, this is the person who approves and denies its calls."""

import os
import random
import sys
import time

from enactor import connect
from tests.simulation import people
from tests.simulation.workload import Workload
from tests.soak.effects import TIMEOUT_SECONDS, VARIABLE, RealWorld

world = RealWorld(os.environ[VARIABLE])
agent = Workload(world, timeout_seconds=TIMEOUT_SECONDS).agent


@agent.on()
def hear(entry):
    world.note("heard", enactment=entry.enactment, seq=entry.seq, hash=entry.hash)


def decide_for_ever(lease_seconds):
    """Some decisions are made twice. Work in doubt is left so, and thus no effect has any excuse to be repeated."""
    db, rng = connect(lease_seconds=lease_seconds), random.Random()
    while True:
        time.sleep(0.2)
        for waiting in db.inbox():
            for _ in range(rng.choice([1, 1, 1, 2]) if waiting.kind == "approval" else 0):
                people.decide(world, waiting, rng)


if __name__ == "__main__":
    decide_for_ever(float(sys.argv[1]))
