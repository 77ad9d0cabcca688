"""What a fork does before its first tool call, counted."""

import threading
from collections import Counter

import pytest
from sqlalchemy import Connection

from enactor import Agent, Scripted, call, tool
from enactor.engine.log.journal import SNAPSHOT_EVERY_EVENTS
from enactor.engine.log.state import State
from enactor.storage import effects, prepared

TURNS = 200


@pytest.fixture
def original():
    return payer(range(TURNS), lambda: None).run("Pay")


def payer(invoices, on_call):
    @tool
    def pay(invoice: int) -> str:
        on_call()
        return "paid"

    def script(dialog):
        return call("pay", invoice=invoices[turn]) if (turn := len(dialog) // 2) < len(invoices) else "Done."

    return Agent(Scripted(script), tools=[pay], max_steps=1000)


def test_a_fork_folds_its_past_once_and_reads_few_of_the_later_calls_and_compiles_nothing(original, monkeypatch):
    turn, replayed, read, compiled, at_call = 60, [], [], [], []
    point = list(original.history(transition="merge_result"))[turn - 1].seq

    def spy(owner, name, note):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: note(*given) or real(*given, **named))

    def note_statement(statement):
        if not isinstance(statement, str) and threading.current_thread().name != "enactor-previews":
            compiled.append(str(statement))

    spy(State, "replay", lambda _, event: replayed.append(event.seq))
    spy(effects, "digests_in", read.extend)
    spy(Connection, "execute", lambda _, statement, *__: note_statement(statement))
    spy(prepared.Prepared, "_compile", lambda self, *_: note_statement(self._statement))
    forker = payer([-1] * (turn + 1), lambda: at_call.append((Counter(replayed), len(read), [*compiled])))

    assert forker.get(original.id).fork(point).wait().answer == "Done."

    ((folds, calls_read, statements),) = at_call
    assert max(folds.values()) == 1 and 50 < len(folds) < SNAPSHOT_EVERY_EVENTS + 10
    assert 0 < calls_read < (TURNS - turn) / 4
    assert statements == []
