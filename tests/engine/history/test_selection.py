import threading
from datetime import timedelta

import pytest

from enactor import BadInput, connect
from enactor.engine.control.cancellation import apply_final_mail
from enactor.engine.history import selection
from enactor.engine.log.owners import new_owner
from tests.support.histories import names
from tests.support.internals import store_of


def test_history_keeps_the_events_that_meet_every_condition(paid):
    everything = list(paid.history())
    assert names(paid.history(actor="ada")) == ["approve"]
    assert [each.kind for each in paid.history(transition="approve")] == ["offered", "fired"]
    assert names(paid.history(kind="fired", transition=["think_tool", "think_answer"])) == [
        "think_tool",
        "think_answer",
    ]
    middle = everything[-1].at
    assert list(paid.history(before=middle)) + list(paid.history(since=middle)) == everything
    assert list(paid.history(since=middle + timedelta(milliseconds=1))) == []
    with pytest.raises(BadInput, match="no kind of event 'fire'"):
        paid.history(kind="fire")


def test_following_hears_what_another_connection_writes_and_stops_at_the_end(waiting):
    followed = connect(read_only=True).get("job").history(follow=True)
    heard = [next(followed) for _ in range(waiting.summary.seq)]
    waiting.waiting[0].approve()
    (writer := threading.Thread(target=waiting.wait)).start()

    heard += followed
    writer.join()
    assert heard == list(waiting.history())


def test_following_waits_for_a_cancel_that_its_runner_has_yet_to_apply(waiting):
    store = store_of(waiting)
    lease, before = store.claim("job", new_owner(), 60), waiting.summary.seq
    waiting.cancel()

    def apply_it(_):
        store.release(lease)
        apply_final_mail(store, "job")

    assert (waiting.status, waiting.summary.seq) == ("cancelled", before)
    assert list(selection.follow(store, "job", before, sleep=apply_it))[-1].kind == "ended"


def test_following_gives_up_on_a_cancel_whose_runner_is_dead(waiting, monkeypatch):
    monkeypatch.setattr(selection, "LEASE_SECONDS", 0.1)
    store_of(waiting).claim("job", new_owner(), 60)
    waiting.cancel()

    assert list(waiting.history(follow=True)) == list(waiting.history())
