"""On random nets, run by the real machine on a real store, the log adds up to the live enactment."""

import json

import pytest

from enactor.engine.driver import Completion, Policy, Program, Start
from enactor.engine.execution import Execution
from enactor.engine.log import journal
from enactor.engine.log.packing import Unpacker
from enactor.engine.log.reading import Log
from enactor.engine.log.work import Safety
from enactor.engine.machine import Machine
from enactor.engine.owners import new_owner
from enactor.engine.reports import Failed, Finished, Resume
from enactor.engine.store import IN_DOUBT, Birth, Command, Verb, Verdict
from enactor.storage.store import SqlStore
from tests.support.random_nets import random_net, seeded

SEEDS = range(30)
STEPS = 14


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(journal, "SNAPSHOT_EVERY_EVENTS", 8)
    store = SqlStore(":memory:", clock=lambda: 0)
    yield store
    store.close()


class Robot:
    """Its work is never run: the walk reports on it, sooner or later."""

    def __init__(self, safety):
        self._policy = Policy(safety, reserves=safety is not Safety.READ_ONLY, retries=99, backoff_seconds=0.1)

    def policy(self, workitem):
        return self._policy


def test_folding_the_log_gives_the_live_marking_and_choices_with_and_without_snapshots(store):
    from_snapshot = sum(walk(store, seed) for seed in SEEDS)

    assert from_snapshot > 100, "many folds should have started from a snapshot"


def test_the_walk_notices_a_broken_fold(store, monkeypatch):
    whole = Unpacker._items
    monkeypatch.setattr(Unpacker, "_items", lambda *arguments: whole(*arguments)[1:])

    with pytest.raises(AssertionError, match="The seed was"):
        for seed in SEEDS:
            walk(store, seed)


def walk(store, seed):
    """Gives the number of folds that started from a snapshot."""
    with seeded(seed) as random:
        sample, name = random_net(random, delays=True), f"walk-{seed}"
        program = Program(sample.net, {"robot": Robot(random.choice(list(Safety)))})
        live = Execution.create(name, program, Start(), 0)
        machine, lease = Machine(live, program.drivers), Birth(name, new_owner(), 60, sample.net.name, {})
        inputs, flying, now_ms, from_snapshot = [Resume()], [], 0, 0
        for _ in range(STEPS):
            flying += machine.step(now_ms, inputs)[0]
            ((verdict, lease),) = store.commit([live.journal.flush(lease, machine.status)])
            assert verdict is Verdict.WRITTEN
            assert machine.status != "failed"

            assert_folds_to(live, Log(store, name), use_snapshot=False)
            from_snapshot += assert_folds_to(live, Log(store, name), use_snapshot=True) > 0
            if live.state.stop:
                break
            reloaded = Execution.load(Log(store, name), program, now_ms)
            assert choices_of(reloaded, now_ms) == choices_of(live, now_ms)
            assert reloaded.agenda.due_ms() == live.agenda.due_ms()

            inputs = [next_input(random, sample.samples, flying, store.offers(name), now_ms)]
            now_ms += random.choice([0, 0, 700])
        return from_snapshot


def assert_folds_to(live, log, *, use_snapshot):
    state = log.state(use_snapshot=use_snapshot)
    folded = [(name, token.place, token.at_ms, log.values.get(token.ref)) for name, token in state.tokens.items()]
    tokens = live.agenda.marking.tokens.values()
    assert folded == [(token.id, token.place, token.at_ms, json.loads(token.value.json)) for token in tokens]
    assert json.loads(state.snapshot()[0]) == json.loads(pruned_copy(live.state))
    return log.snapshot_seq


def pruned_copy(state):
    """Taking a snapshot prunes, and looking must not change the live state."""
    return type(state)(**vars(state)).snapshot()[0]


def choices_of(execution, now_ms):
    agenda = execution.agenda
    assert agenda.next_automatic() is None
    assert agenda.next_due(now_ms) is None
    # Not by `changed_choices`, which would keep the news from the machine.
    choices = {key: agenda.choice(key) for key in agenda._choices}
    return {
        key: (agenda.deadline_ms(choice), {name: [token.id for token in each.read] for name, each in choice.items()})
        for key, choice in choices.items()
    }


def next_input(random, samples, flying, offers, now_ms):
    if flying and random.random() < 0.5:
        launch = flying.pop(random.randrange(len(flying)))
        if random.random() < 0.2:
            return Failed(launch, "It broke.", retryable=True)
        transition = random.choice(launch.workitem.transitions)
        return Finished(launch, Completion(transition, random.choice(samples[transition])))
    offer = random.choice(offers)
    transition = random.choice(list(offer.options))
    verb = Verb.RETRY if offer.kind == IN_DOUBT else Verb.COMPLETE
    binding = random.choice(samples[transition])
    return Command(verb, offer.enactment, "tester", now_ms, offer.id, offer.work, offer.attempt, transition, binding)
