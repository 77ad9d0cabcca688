"""The simulated processes: workers, scripts, people who decide, an operator, and the weather."""

import asyncio
import contextlib
import copy
from functools import cache, partial

from enactor import Database, Refused, Worker
from enactor.runnable import AppConfig
from enactor.session.session import Session
from tests.simulation import people
from tests.simulation.standins import Loop
from tests.simulation.workload import Workload
from tests.simulation.world import LEASE_SECONDS, TIMEOUT_SECONDS

DEADLINE_SECONDS = 1.5
CALLS = ("look", "upsert", "note", "mail", "pay", "pay", "refund", "delegate")


class Cast:
    def __init__(self, world):
        self._world, self._rng, self._scheduler = world, world.rng, world.scheduler
        self._workload = _workload()
        self._workload.world = world
        self._workload.model.requests.clear()
        self.plans = {f"run-{number}": self._plan() for number in range(self._rng.choice([1, 1, 1, 2]))}
        """For each enactment, its agent's prompt, or None for an order."""
        self._mortals = []

    def launch(self):
        for id in self.plans:
            self._keep_up("starter", partial(self._start, id), until_done=True)
        for name, role in [("worker", self._work)] * 2 + [("decider", self._decide)] * 2:
            self._keep_up(name, role)
        self._keep_up("operator", self._operate)
        self._scheduler.launch("weather", self._weather)

    def connect(self, *, direct=False):
        """A process's own copy of the code, on its own connection."""
        return Code(
            self._workload, Database(Session(self._world.server.store(direct=direct), LEASE_SECONDS)), self.plans
        )

    def _plan(self):
        turns = ("+".join(self._rng.choices(CALLS, k=self._rng.randint(1, 2))) for _ in range(self._rng.randint(1, 2)))
        return None if self._rng.random() < 0.35 else " ".join(turns)

    def _launch(self, name, role):
        self._mortals.append(process := self._scheduler.launch(name, role))
        if self._world.server.is_remote and self._world.strikes("wrong clock"):
            process.skew_seconds = self._rng.uniform(-2, 2) * LEASE_SECONDS
        return process

    def _keep_up(self, name, role, *, until_done=False):
        """As a service manager does."""
        done = []

        def supervise():
            while not (until_done and done):
                process = self._launch(name, lambda: done.append(role()))
                self._scheduler.wait(lambda process=process: not process.alive)
                self._pause(0.5)

        self._scheduler.launch("supervisor", supervise)

    def _pause(self, most_seconds):
        self._world.sleep(self._rng.uniform(0.1, 1) * most_seconds)

    def _start(self, id):
        self._pause(0.5)
        if self._world.strikes("duplicate start"):
            self._launch("script", partial(self._script, id, resuming=False))
        if self._rng.random() < 0.5:
            self.connect().enqueue(id)
            self._world.note("enqueued", enactment=id)
        else:
            self._script(id, resuming=False)

    def _script(self, id, *, resuming):
        """It runs one enactment itself, and lives on afterwards, as a notebook does."""
        code, loop, stay = self._listening(), Loop(self._scheduler), self._rng.random() < 0.3
        with contextlib.suppress(Refused):
            run = loop.run(code.get(id).wait_async(stay=stay) if resuming else code.run_async(id, stay=stay))
            self._world.note("answered", enactment=id, status=run.status)
        self._scheduler.spawn(lambda: loop.run(asyncio.Event().wait()))

    def _work(self):
        code, rng, world = self._listening(), self._rng, self._world
        worker = Worker(
            code.agent,
            code.orders,
            db=code.db,
            concurrency=rng.choice([1, 2, 32]),
            role_limits=rng.choice([None, {"tools": 1, "bank": 1}]),
            grace_seconds=rng.choice([0, 0.3, 3]),
        )

        async def work():
            async with worker:
                while not world.strikes("drain"):
                    await asyncio.sleep(rng.uniform(0.1, 0.7))
                world.note("draining")

        Loop(self._scheduler).run(work())
        world.kill(self._scheduler.process, "having drained")

    def _listening(self):
        code = self.connect()
        for runnable in (code.agent, code.orders) if self._rng.random() < 0.3 else ():
            runnable.on()(lambda e: self._world.note("heard", enactment=e.enactment, seq=e.seq, hash=e.hash))
        return code

    def _decide(self):
        world, db = self._world, self.connect().db
        while True:
            self._scheduler.wait(lambda: world.server.has_open_offers)
            self._pause(0.5)
            if inbox := db.inbox():
                waiting = self._rng.choice(inbox)
                if world.strikes("late command"):
                    self._pause(2 * DEADLINE_SECONDS)
                if waiting.kind == "clerk" and world.strikes("outside start"):
                    people.drive(self._workload, waiting, TIMEOUT_SECONDS)
                else:
                    people.decide(world, waiting, self._rng)
                if world.strikes("duplicate command"):
                    self._pause(0.2)
                    people.decide(world, waiting, self._rng)

    def _operate(self):
        """Once the storm is over it resumes only what has halted: all else is for the workers to find."""
        world, code = self._world, self.connect()
        while True:
            self._pause(1)
            for id in [id for id in self.plans if id in world.server.standings]:
                if world.server.standings[id].status in ("failed", "paused") or world.strikes("rival resume"):
                    self._launch("script", partial(self._script, id, resuming=True))
                if world.strikes("cancel"):
                    people.cancel(world, code.get(id))
                if self.plans[id] and world.strikes("steering"):
                    people.steer(world, code.get(id))

    def _weather(self):
        world = self._world
        while world.is_stormy:
            self._pause(0.4)
            owners = {each.owner.split()[0] for each in world.server.standings.values() if each.owner}
            living = [each for each in self._mortals if each.alive]
            if victims := [each for each in living if str(each.pid) in owners] or living:
                if world.strikes("stall"):
                    world.stall(self._rng.choice(victims))
                if world.strikes("crash"):
                    world.kill(self._rng.choice(victims))
            if world.strikes("outage"):
                world.begin_outage()
            if world.strikes("provider outage"):
                world.begin_provider_outage()


class Code:
    """The agent and the net, as one process has them."""

    def __init__(self, workload, db, plans):
        self.db, self._plans = db, plans
        self.agent, self.orders = copy.copy(workload.agent), copy.copy(workload.orders)
        for runnable in (self.agent, self.orders):
            runnable._config = AppConfig(db)

    def get(self, id):
        return (self.agent if self._plans[id] else self.orders).get(id)

    def enqueue(self, id):
        return self.agent.enqueue(plan, id=id) if (plan := self._plans[id]) else self.orders.enqueue(id=id)

    def run_async(self, id, *, stay):
        if plan := self._plans[id]:
            return self.agent.run_async(plan, id=id, stay=stay)
        return self.orders.run_async(id=id, stay=stay)


@cache
def _workload():
    """Declaring tools and nets takes longer than a seed does."""
    return Workload(None, timeout_seconds=TIMEOUT_SECONDS, deadline_seconds=DEADLINE_SECONDS)
