"""The fold refuses a history that no engine could have written, even with a sound hash chain."""

import json

import pytest

from enactor.engine.errors import DamagedLog
from enactor.engine.log.events import Event
from enactor.engine.log.state import State
from enactor.engine.log.work import Phase, Safety

WORK = {"work": "1.0|role"}
CREATED = ("created", {"net": "fingerprint", "put": [["todo", "1.0"]]})
STARTED = ("started", {**WORK, "role": "role", "options": {"t": {"job": "1.0"}}, "safety": "unsafe"})
DOUBTED = ("doubted", {**WORK, "reason": "3.0"})
FIRED = ("fired", {**WORK, "transition": "t", "took": ["1.0"]})
ENDED = ("ended", {"cause": "implicit"})


def fold(*history):
    state = State()
    for seq, (kind, body) in enumerate((CREATED, *history), start=1):
        event = Event(seq, kind, 0, "engine", json.dumps(body), (), b"")
        event.hash = event.expected_hash(state.hash)
        state.replay(event)
    return state


@pytest.mark.parametrize(
    ("history", "complaint"),
    [
        ([FIRED, FIRED], "uses token 1.0, which was not there"),
        ([("fired", {"read": ["9.9"]})], "uses token 9.9"),
        ([STARTED, STARTED], "started that was started"),
        ([DOUBTED], "doubted that was enabled"),
        ([STARTED, DOUBTED, FIRED], "at attempt 2"),
        ([ENDED, FIRED], "comes after the end"),
        ([("teleported", {})], "unknown kind"),
        ([("started", WORK)], "malformed"),
    ],
)
def test_an_illegal_history_is_refused(history, complaint):
    with pytest.raises(DamagedLog, match=complaint):
        fold(*history)


def test_only_a_late_result_may_follow_the_end():
    assert fold(STARTED, ENDED, ("late", WORK)).seq == 4


def test_a_snapshot_leaves_out_what_work_has_by_default():
    (work,) = json.loads(fold(STARTED).snapshot()[0])["work"].values()
    assert set(work) == {"phase", "role", "took", "options", "safety", "started_as"}


def test_a_snapshot_brings_back_the_very_state():
    state = fold(STARTED, DOUBTED, ("failed", {"cause": "t", "reason": "4.0"}))
    restored = State.restore(*state.snapshot())
    (work,) = restored.work.values()
    assert restored == state
    assert (work.phase is Phase.IN_DOUBT, work.safety is Safety.UNSAFE, restored.stop.status) == (True, True, "failed")
