import threading
from datetime import timedelta

import pytest

from enactor import BadInput, connect
from tests.support.histories import names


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
