"""A random history of a random net, made by the real machine on a real store."""

from enactor.engine.kernel.driver import Completion, Policy, Program, Start
from enactor.engine.kernel.execution import Execution
from enactor.engine.kernel.machine import Machine
from enactor.engine.kernel.reports import Failed, Finished, Resume
from enactor.engine.log.commands import CompleteWork, RetryWork
from enactor.engine.log.owners import new_owner
from enactor.engine.log.store import IN_DOUBT, CommitStatus, NewEnactment
from enactor.engine.log.work import Safety
from tests.support.records import address
from tests.support.samples.random_nets import random_net, seeded

STEPS = 14


class Robot:
    """Its work is never run: the walk reports on it, sooner or later."""

    def __init__(self, safety):
        self._policy = Policy(safety, reserves=safety is not Safety.READ_ONLY, retries=99, backoff_seconds=0.1)

    def policy(self, workitem):
        return self._policy


def walk(store, seed, after_commit=lambda name, live, program, now_ms: None):
    """Gives the enactment's id and its net."""
    with seeded(seed) as random:
        sample, name = random_net(random, delays=True), f"walk-{seed}"
        program = Program(sample.net, {"robot": Robot(random.choice(list(Safety)))})
        live = Execution.create(name, program, Start(), 0)
        machine, lease = Machine(live, program.drivers), NewEnactment(name, new_owner(), 60, sample.net.name, {})
        inputs, flying, now_ms = [Resume()], [], 0
        for _ in range(STEPS):
            flying += machine.step(now_ms, inputs)[0]
            ((verdict, lease),) = store.commit([live.journal.flush(lease, machine.status)])
            assert verdict is CommitStatus.WRITTEN, verdict
            assert machine.status != "failed", live.state.stop

            after_commit(name, live, program, now_ms)
            if live.state.stop:
                break
            inputs = [next_input(random, sample.samples, flying, store.offers(name), now_ms)]
            now_ms += random.choice([0, 0, 700])
        return name, sample.net


def next_input(random, samples, flying, offers, now_ms):
    if flying and random.random() < 0.5:
        launch = flying.pop(random.randrange(len(flying)))
        if random.random() < 0.2:
            return Failed(launch, "It broke.", retryable=True)
        transition = random.choice(launch.workitem.transitions)
        return Finished(launch, Completion(transition, random.choice(samples[transition])))
    offer = random.choice(offers)
    transition = random.choice(list(offer.options))
    binding = random.choice(samples[transition])
    if offer.kind == IN_DOUBT:
        return RetryWork(offer.enactment, "tester", now_ms, **address(offer))
    return CompleteWork(offer.enactment, "tester", now_ms, **address(offer), transition=transition, binding=binding)
