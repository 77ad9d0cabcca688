"""One soak on one database. Runs are enqueued in step with the blows, so that each blow finds work under way."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from enactor import connect
from tests.simulation.workload import Workload
from tests.soak.effects import Reader, RealWorld
from tests.soak.fleet import Fleet
from tests.soak.verdict import is_at_rest, verdict

PLANS = ("pay", "look pay", "pay+note upsert", "upsert refund", "refund+pay mail", "look+delegate")
"""Each has a risky call."""

LULL_SECONDS = 3
"""With no tool under way for so long, one more run is enqueued."""


def _size(default, help):
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Sizes:
    runs: int = _size(1000, "gated enactments")
    workers: int = _size(4, "worker processes")
    blows: int = _size(100, "SIGKILLs and SIGSTOPs")
    restarts: int = _size(3, "restarts of the PostgreSQL server, of which the first is a crash")
    lease_seconds: float = _size(3, "the workers' lease")
    limit_seconds: float = _size(900, "the time after which a database's soak fails")


class Soak:
    def __init__(self, folder, sizes, *, server=None, seed=None):
        """On an SQLite file in `folder`, unless it is given a PostgreSQL server of its own."""
        self._sizes, self._server, self._rng = sizes, server, random.Random(seed)
        self._location = server.database() if server else str(folder / "store.db")
        self.effects, self.log = folder / "effects", folder / "log"
        self.effects.touch()
        self.world, self._reader = RealWorld(self.effects), Reader(self.effects)
        self.db = connect(self._location, lease_seconds=sizes.lease_seconds)
        self.agent = Workload(self.world, timeout_seconds=None, db=self.db).agent
        self._feeder, self._fed = ThreadPoolExecutor(1), []
        self._began = time.monotonic()
        self.faults, self._excused = Counter(), set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.db.close()
        self._feeder.shutdown(cancel_futures=True)

    def run(self):
        """Raises TimeoutError at the time limit."""
        with Fleet(self._location, self.effects, self.log, self._sizes) as fleet:
            try:
                self._storm(fleet)
                self._calm(fleet)
            except BaseException:
                for worker in fleet.workers:
                    self.world.note("died", process=worker.pid)
                raise

    def verdict(self):
        """Its figures, and all that is wrong."""
        self._say("judging")
        figures, violations = verdict(Reader(self.effects).catch_up(), self.agent, self.log.read_text())
        return {**dict(sorted(self.faults.items())), **figures}, violations

    def _storm(self, fleet):
        blows, restarts = self._sizes.blows, self._sizes.restarts if self._server else 0
        restart_at = [blows * (number + 1) // (restarts + 1) for number in range(restarts)]
        for number in range(blows):
            self._feed_up_to(self._sizes.runs * (number + 1) // (blows + 1))
            time.sleep(self._rng.uniform(0.2, 1))
            for _ in range(restart_at.count(number)):
                self._victim(fleet)
                self._restart(fleet)
            self._strike(fleet, self._victim(fleet))
            self._check(fleet)
            if (number + 1) % 20 == 0:
                self._say(f"{number + 1} blows")

    def _calm(self, fleet):
        self._feed_up_to(self._sizes.runs)
        self._until(fleet, lambda: all(each.done() for each in self._fed) and fleet.awake == fleet.workers)
        for each in self._fed:
            each.result()
        self._finish(fleet)
        # A run in doubt seems at rest until a worker that was stopped posts its result, which may be as it drains.
        while not self._is_over(fleet):
            for worker in fleet.workers:
                fleet.replace(worker)
            self._finish(fleet)

    def _finish(self, fleet):
        while not self._until(fleet, lambda: self._is_over(fleet), most_seconds=15, every_seconds=1):
            statuses = Counter(str(summary.status) for summary in self.db.runs())
            self._say(f"{dict(statuses)}, with {len(self._at_work(fleet))} workers in a tool")
        fleet.drain()

    def _victim(self, fleet):
        """A worker that is in the middle of a tool."""

        def busy():
            pids = self._reader.busy()
            return [each for each in fleet.awake if each.pid in pids]

        while not (found := self._until(fleet, busy, most_seconds=LULL_SECONDS)):
            self._feed_up_to(len(self._fed) + 1)
        return self._rng.choice(found)

    def _strike(self, fleet, worker):
        lease_seconds = self._sizes.lease_seconds
        # In turn at first, so that even the smallest soak has each kind.
        kinds = ["SIGKILL", "SIGSTOP past the lease", "SIGSTOP within the lease"]
        kind = next((each for each in kinds if not self.faults[each]), None) or self._rng.choices(kinds, [2, 1, 1])[0]
        self.faults[kind] += 1
        if kind == "SIGKILL":
            self.world.note("died", process=worker.pid)
            fleet.replace(worker)
        else:
            low, high = (1.1, 2) if "past" in kind else (0.05, 0.7)
            fleet.freeze(worker, self._rng.uniform(low, high) * lease_seconds)

    def _restart(self, fleet):
        self._excused |= {fleet.decider, *fleet.workers}
        is_crash = not self.faults["server crashes"]
        self.faults["server crashes" if is_crash else "clean server restarts"] += 1
        (self._server.crash if is_crash else self._server.stop)()
        time.sleep(self._rng.uniform(0, 1.5) * self._sizes.lease_seconds)
        self._server.start()

    def _feed_up_to(self, count):
        """In a thread, since a stopped worker may hold the store's lock."""
        for number in range(len(self._fed), count):
            self._fed.append(self._feeder.submit(self._enqueue, f"run-{number:05}", self._rng.choice(PLANS)))

    def _enqueue(self, id, plan):
        self.agent.enqueue(plan, id=id)
        self.world.note("enqueued", enactment=id)

    def _is_over(self, fleet):
        """A run that has halted is not waited for: the verdict counts against it."""
        summaries = self.db.runs()
        halted = {each.id for each in summaries if each.status in ("failed", "paused")}
        summaries = [each for each in summaries if halted.isdisjoint((each.id, each.id.partition("/")[0]))]
        return not self._at_work(fleet) and all(is_at_rest(self.db, summary) for summary in summaries)

    def _at_work(self, fleet):
        return self._reader.busy() & {each.pid for each in fleet.workers}

    def _until(self, fleet, condition, *, most_seconds=float("inf"), every_seconds=0.02):
        began = time.monotonic()
        while not (found := condition()) and time.monotonic() - began < most_seconds:
            self._check(fleet)
            time.sleep(every_seconds)
        return found

    def _check(self, fleet):
        for process in fleet.exited:
            # A process that finds no server when it first connects gives up, and a service manager starts another.
            is_newborn = all(note.process != process.pid for note in self._reader.catch_up())
            if not (is_newborn and process in self._excused):
                raise RuntimeError(f"Process {process.pid} exited by itself:\n{self.log.read_text()[-3000:]}")
            self.faults["starts that found the server down"] += 1
            fleet.replace(process)
        if time.monotonic() - self._began > self._sizes.limit_seconds:
            raise TimeoutError(f"It was not over after {self._sizes.limit_seconds:g} s.")

    def _say(self, progress):
        print(f"  {time.monotonic() - self._began:4.0f} s: {progress}", flush=True)
