from datetime import timedelta

import pytest

from enactor import never, only_after
from enactor import patterns as p
from tests.support.samples.patterns import Bench, by


@pytest.mark.parametrize("wait", [None, timedelta(milliseconds=1)])
def test_each_case_is_retried_with_its_own_input_and_allowance(wait):
    bench = Bench(7, 7)
    exits = p.retry(bench.part, bench.source, by("dialler", gives=bool), until=bool, attempts=3, wait=wait)
    bench.prove(
        exits,
        only_after("it.body.do", ["it.begin", "it.again"]),
        never(lambda marking: any(case.value[0] > 3 for case in marking["it.trying"])),
    )
    calls = []

    async def dial(case):
        calls.append(case)
        return case.id == (1,) and calls.count(case) == 2

    assert bench.results(bench.net.run(drivers={"dialler": dial}), *exits) == [{1: True}, {2: False}]
    assert sorted((case.id[0], case.value) for case in calls) == [(1, 7)] * 2 + [(2, 7)] * 3
