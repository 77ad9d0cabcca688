"""A few seeds of the simulation, and proof that it repeats itself and can find a bug."""

import asyncio
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from sqlalchemy import select

from enactor.drivers.tools.tool import Tool
from enactor.engine.kernel import outcomes
from enactor.engine.kernel.outcomes import Outcomes
from enactor.engine.log.store import CommitStatus, Lease, Receipt
from enactor.engine.runtime import outbox
from enactor.engine.runtime.committer import Committer
from enactor.storage import batches
from enactor.storage.schema import enactments
from tests.simulation.simulation import simulate
from tests.simulation.standins import Event
from tests.simulation.world import CHANCES, STORM_SECONDS
from tests.support.sizes import thorough

LEAST_SEEDS, MOST_SEEDS = 15, 200


@pytest.mark.parametrize("seed", range(8))
def test_the_guarantees_hold(seed):
    outcome = simulate(seed)
    assert not outcome.violations, str(outcome)
    assert not any(isinstance(arrival, Event) for arrival in outbox._in_transit.copy())  # It would trip the real exit.


@pytest.mark.thorough
def test_the_guarantees_hold_under_every_kind_of_fault():
    kinds, injected = {*CHANCES, "stall past the lease", "takeover", "query turned away"}, Counter()
    for seed in range(MOST_SEEDS):
        outcome = simulate(seed)
        assert not outcome.violations, str(outcome)
        injected += outcome.injected
        if seed >= LEAST_SEEDS and injected.keys() == kinds:
            break
    assert injected.keys() == kinds


@pytest.mark.thorough
def test_a_seed_gives_the_same_trace_again_even_in_a_process_that_hashes_differently():
    seeds = (1, 2, 3)
    program = f"from tests.simulation.simulation import simulate; print(*(simulate(each).digest for each in {seeds}))"
    hashing = {"PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"}
    elsewhere = subprocess.check_output(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[2], env=os.environ | hashing, text=True
    )
    here = [simulate(seed).digest for seed in reversed(seeds)]
    assert here[::-1] == elsewhere.split()
    assert len(set(here)) == len(seeds)


def take_out_the_fence(monkeypatch):
    write = batches.write

    def unfenced(connection, batch, now_ms):
        if isinstance(lease := batch.lease, Lease):
            epoch = connection.scalar(select(enactments.c.epoch).where(enactments.c.key == lease.handle))
            batch = replace(batch, lease=lease._replace(epoch=epoch))
        return write(connection, batch, now_ms)

    monkeypatch.setattr(batches, "write", unfenced)


def start_tools_before_their_commit(monkeypatch):
    """Only during the storm: a run that goes on like this can take all the time that a seed allows."""
    commit = Committer.commit

    def hasty(self, batch, **options):
        loop = asyncio.get_running_loop()
        starts = isinstance(batch.lease, Lease) and any(event.kind == "started" for event in batch.events)
        if not starts or loop.time() > STORM_SECONDS:
            return commit(self, batch, **options)
        loop.call_later(0.001, lambda: commit(self, batch, **options))
        (receipt := asyncio.Future()).set_result(Receipt(CommitStatus.WRITTEN, batch.lease))
        return receipt

    monkeypatch.setattr(Committer, "commit", hasty)


def repeat_what_was_cut_off(monkeypatch):
    cut_off = Outcomes.cut_off
    monkeypatch.setattr(Outcomes, "cut_off", lambda self, key, reason, **_: cut_off(self, key, reason, begun=False))


def take_broken_connections_for_failures(monkeypatch):
    monkeypatch.setattr("enactor.drivers.tools.tool.outcome_is_unknown", lambda error: False)


def give_up_on_outages(monkeypatch):
    next_attempt = outcomes.next_attempt
    monkeypatch.setattr(
        outcomes, "next_attempt", lambda report, *rest: next_attempt(replace(report, is_outage=False), *rest)
    )


def take_no_call_for_risky(monkeypatch):
    monkeypatch.setattr(Tool, "_is_risky", lambda *_: False)


@pytest.mark.parametrize(
    ("mutate", "charge"),
    [
        (start_tools_before_their_commit, "with no start committed"),
        (take_no_call_for_risky, "with no approval"),
        *thorough(
            (take_out_the_fence, "wrote after the lease had passed"),
            (repeat_what_was_cut_off, "again, which nobody had asked for"),
            (take_broken_connections_for_failures, "after the effect of job"),
            (give_up_on_outages, "The provider is down"),
        ),
    ],
)
def test_it_finds_the_bug_and_says_how_to_replay_it(monkeypatch, mutate, charge):
    mutate(monkeypatch)
    found = next((outcome for outcome in map(simulate, range(MOST_SEEDS)) if charge in str(outcome)), None)
    assert found, f"No seed of {MOST_SEEDS} found it."
    assert str(found).endswith(f"python -m tests.simulation --replay {found.seed}")
    assert simulate(found.seed).violations == found.violations
