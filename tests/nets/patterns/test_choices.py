from datetime import timedelta

import pytest

from enactor import Stale, never
from enactor import patterns as p
from tests.support.samples.patterns import Bench, answer, offer, roles


def test_an_exclusive_choice_takes_the_first_way_that_is_open_and_a_merge_passes_each_case_once():
    bench = Bench(500, 50, 5)
    ways = p.choose(bench.part, bench.source, large=lambda n: n > 100, medium=lambda n: n > 10)
    named = [
        p.compute(bench.net.fragment(name), way, lambda n, name=name: name, gives=str)
        for name, way in zip("LMS", ways, strict=True)
    ]
    out = p.merge(bench.net.fragment("merge"), *named)
    bench.prove([out], never(lambda marking: any(case.value > 100 for case in marking[ways[1]])))

    assert bench.results(bench.net.run(), out) == [{1: "L", 2: "M", 3: "S"}]


def test_a_deferred_choice_has_one_winner_for_each_case():
    bench = Bench(7, 7)
    ways = p.deferred_choice(bench.part, bench.source, approve="boss", deny="boss", withdraw="customer")
    bench.prove(ways, never(*ways))

    run = bench.net.run()
    late = offer(run, "customer", 1)
    offer(run, "boss", 1).complete(transition="it.deny")
    with pytest.raises(Stale):
        late.complete()
    assert bench.results(answer(run, "customer", 2), *ways) == [{}, {1: 7}, {2: 7}]


def test_a_deferred_choice_goes_to_its_delay_if_nobody_decides():
    bench = Bench(7)
    ways = p.deferred_choice(bench.part, bench.source, approve="boss", expire=timedelta(milliseconds=1))
    bench.prove(ways, never(*ways))

    assert bench.results(bench.net.run(stay=True), *ways) == [{}, {1: 7}]


def test_work_is_on_offer_only_while_its_own_case_is_at_the_milestone():
    bench = Bench(7, 7)
    net = bench.net
    goods, wishes = p.split(bench.part, bench.source, "goods", "wishes")
    packed = p.task(net.fragment("pack"), goods, "packer")
    shipped = p.task(net.fragment("ship"), packed, "shipper")
    done, missed = p.milestone(net.fragment("note"), wishes, "customer", at=packed, past=shipped)
    noted = p.compute(net.fragment("noted"), done, lambda n: "noted", gives=str)
    out = p.join(net.fragment("join"), shipped, p.merge(net.fragment("merge"), noted, missed))
    bench.prove([out], never(lambda marking: {c.id for c in marking[done]} - {c.id for c in marking[packed]}))

    run = net.run()
    assert roles(run) == ["packer", "packer"]
    assert roles(answer(run, "packer", 1)) == ["customer", "packer", "shipper"]
    assert roles(answer(run, "shipper", 1)) == ["packer"]
    for role in ("packer", "customer", "shipper"):
        answer(run, role, 2)
    assert bench.results(run, out) == [{1: (7, 7), 2: (7, "noted")}]
