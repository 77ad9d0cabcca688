import pytest

from enactor import BadInput, Net
from enactor import patterns as p
from tests.support.samples.patterns import Bench, by


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (p.step(p.fan_out, by("a")), r"list\[X\]"),
        (p.step(p.some_of, 2, a=by("a")), "2 of 1"),
        (p.step(p.parallel), "at least one branch"),
        (p.step(p.retry, by("a"), until=bool, attempts=0), "1 or more"),
        (p.step(p.retry, by("a"), until=bool, wait=5), "`wait` is a timedelta, not 5"),
        (p.step(p.deadline, by("a"), after=None), "`after` is a timedelta, not None"),
        (p.step(p.task, None), "A role is a name, not None"),
        (p.step(p.cancel_region, by("a"), role=None), "A role is a name"),
        (lambda net, source: p.milestone(net, source, None, at=source, past=source), "A role is a name"),
        (p.step(p.deferred_choice, approve="boss", expire=None), "'expire' is a role's name or a timedelta"),
        (p.step(p.choose_many, large=by("a")), "'large' must be a pair"),
    ],
)
def test_a_pattern_that_could_not_work_is_refused(build, message):
    bench = Bench(7)
    with pytest.raises(BadInput, match=message):
        build(bench.part, bench.source)


def test_a_place_of_bare_values_is_refused_with_the_remedy():
    net = Net("bare")
    with pytest.raises(BadInput, match=r"Make one with cases\(\)"):
        p.task(net, net.place("numbers", int), "clerk")
