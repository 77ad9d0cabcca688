"""A body may change what it was lent, and what it then puts is checked like any other value."""

from datetime import UTC, datetime
from enum import StrEnum
from zoneinfo import ZoneInfo

import pytest

from enactor import Net, Seq, take

NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)
IN_LONDON = NEW_YEAR.astimezone(ZoneInfo("Europe/London"))


class Size(StrEnum):
    SMALL = "small"


def run_replacing(colour, old, new, *, in_a_sequence=False):
    net = Net("lending", db=":memory:")
    source = net.place("source", list[colour], initial=[[old]])
    target = net.place("target", Seq[list[colour]] if in_a_sequence else list[colour])

    @net.transition(puts=[target])
    def replace(lent=take(source)):
        lent[0] = new
        return target(Seq([lent]) if in_a_sequence else lent)

    return net.run()


@pytest.mark.parametrize(
    ("colour", "old", "new"),
    [(int, 1, 1), (int, 1, 2), (int | bool, 1, True), (float, 0.0, -0.0), (dict, {"a": 1, "b": 2}, {"b": 2, "a": 1})],
)
def test_a_change_is_kept_even_if_it_leaves_the_value_equal(colour, old, new):
    assert repr(run_replacing(colour, old, new).marking.one("target")) == repr([new])


@pytest.mark.parametrize("in_a_sequence", [False, True])
@pytest.mark.parametrize(
    ("colour", "old", "new", "problem"),
    [
        (datetime, NEW_YEAR, IN_LONDON, "not the zone Europe/London"),
        (dict[datetime, int], {NEW_YEAR: 1}, {IN_LONDON: 1}, "not the zone Europe/London"),
        (Size, Size.SMALL, "small", "not exactly of this colour"),
        (frozenset[int], frozenset({1}), {1}, "not exactly of this colour"),
    ],
)
def test_a_bad_change_is_refused_even_if_it_leaves_the_json_the_same(colour, old, new, problem, in_a_sequence):
    run = run_replacing(colour, old, new, in_a_sequence=in_a_sequence)
    assert run.status == "failed"
    assert problem in run.reason
