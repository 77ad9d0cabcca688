"""One seed's surroundings: the faults that it has, and the record of what happened."""

import itertools
import random
from collections import Counter
from functools import partial

from tests.simulation.record import Record
from tests.simulation.scheduler import EPOCH_SECONDS, Scheduler
from tests.simulation.wire import Server
from tests.simulation.workload import SAFETY, UNSURE, Fate

LEASE_SECONDS = 1.0
TIMEOUT_SECONDS = 1.5
STORM_SECONDS = 4.0
"""After this long there are no more faults."""

CHANCES = {
    "crash before a commit": 0.02,
    "crash after a commit": 0.02,
    "stall before a commit": 0.03,
    "stall after a commit": 0.03,
    "lost acknowledgement": 0.1,
    "lost commit": 0.05,
    "lost notification": 0.1,
    "wrong clock": 0.5,
    "slow query": 0.02,
    "failing driver": 0.2,
    "slow driver": 0.4,
    "hanging driver": 0.1,
    "unsure driver": 0.05,
    "broken connection": 0.1,
    "client timeout": 0.1,
    "provider outage": 0.1,
    "crash": 0.15,
    "stall": 0.15,
    "drain": 0.1,
    "outage": 0.05,
    "duplicate command": 0.3,
    "late command": 0.2,
    "duplicate start": 0.3,
    "rival resume": 0.1,
    "outside start": 0.9,
    "cancel": 0.06,
    "steering": 0.1,
}
"""The most that each can have, at each opportunity."""


class World:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.scheduler, self.record, self.injected = Scheduler(rng), Record(), Counter()
        self.server = Server(self)
        self.sleep = self.scheduler.sleep
        # A seed leaves some faults out, so that the others are not always drowned by them.
        self._chances = {fault: most * rng.choice([0, 0.3, 1]) for fault, most in CHANCES.items()}
        self._numbers = itertools.count(1)
        self._provider_down_until = 0.0
        self.busy_until = 0.0
        """By then every driver that has begun is done, and every stall and outage is over."""

    @property
    def is_stormy(self):
        return self.scheduler.now < STORM_SECONDS

    @property
    def now_ms(self):
        """By the database's clock, which is right."""
        return round((EPOCH_SECONDS + self.scheduler.now) * 10**6) // 1000

    def note(self, what, *, process=None, **facts):
        standing = self.server.standings.get(facts.get("enactment"))
        head = standing.seq if standing else 0 if "enactment" in facts else None
        process = (process or self.scheduler.process).name
        self.record.note(what, at=round(self.scheduler.now, 4), process=process, head=head, **facts)

    def unique(self, word):
        return f"{word}-{next(self._numbers)}"

    def strikes(self, fault):
        """Whether this fault happens now. If it does, the caller must bring it about."""
        struck = self.is_stormy and self.rng.random() < self._chances[fault]
        self.injected[fault] += struck
        return struck

    def latency(self):
        return self.rng.uniform(0, 0.3 if self.strikes("slow query") else 0.004)

    def fate(self, driver):
        fate = self._fate(driver)
        self._lasts(fate.seconds)
        return fate

    def _fate(self, driver):
        if driver == "model" and self.scheduler.now < self._provider_down_until:
            return Fate(is_outage=True)
        if self.strikes("failing driver"):
            return Fate(fails=True)
        if self.strikes("hanging driver"):
            return Fate(TIMEOUT_SECONDS + self.rng.uniform(0, 2))
        if SAFETY.get(driver) == "unsafe" and (unsure := next(filter(self.strikes, UNSURE), None)):
            return Fate(0.01, unsure=unsure)
        return Fate(self.rng.uniform(0, TIMEOUT_SECONDS if self.strikes("slow driver") else 0.05))

    def blow(self, moment):
        """What befalls the running process at this moment, if anything does."""
        for fault, act in [("crash", self.kill), ("stall", self.stall)]:
            if self.strikes(f"{fault} {moment}"):
                return partial(act, self.scheduler.process, moment)
        return None

    def kill(self, process, moment=None):
        self.note("died", process=process, moment=moment)
        self.scheduler.kill(process)

    def stall(self, process, moment=None):
        seconds = round(self.rng.uniform(0.2, 2.5) * LEASE_SECONDS, 3)
        self.injected["stall past the lease"] += seconds > LEASE_SECONDS
        self.note("stalled", process=process, seconds=seconds, moment=moment)
        self._lasts(seconds)
        self.scheduler.stall(process, seconds)

    def begin_outage(self):
        seconds = round(self.rng.uniform(0.1, 2) * LEASE_SECONDS, 3)
        self.note("outage", seconds=seconds)
        self.server.down_until = max(self.server.down_until, self._lasts(seconds))

    def begin_provider_outage(self):
        seconds = round(self.rng.uniform(0.5, 12), 3)
        self.note("provider outage", seconds=seconds)
        self._provider_down_until = max(self._provider_down_until, self.scheduler.now + seconds)

    def _lasts(self, seconds):
        self.busy_until = max(self.busy_until, end := self.scheduler.now + seconds)
        return end
