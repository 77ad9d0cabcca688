from enactor import always, at_most
from enactor import patterns as p
from tests.support.samples.patterns import Bench, answer, by


def test_a_mutex_keeps_apart_steps_in_different_branches():
    bench = Bench(7, 7)
    lock = p.mutex(bench.net.fragment("printer"))
    out = p.parallel(bench.part, bench.source, **{name: p.step(p.holding, lock, by(name)) for name in "ab"})
    bench.prove([out], always(1, lock, "it.a.held", "it.b.held"), at_most(1, "it.a.entry", "it.b.entry"))

    run = bench.net.run()
    for _ in range(4):
        (only,) = run.waiting
        only.complete()
        run.wait()
    assert bench.results(run, out) == [{1: (7, 7), 2: (7, 7)}]


def test_a_semaphore_admits_as_many_as_it_has_permits():
    bench = Bench(7, 7, 7)
    lock = p.semaphore(bench.net.fragment("pool"), 2)
    out = p.holding(bench.part, bench.source, lock, by("clerk"))
    bench.prove([out], always(2, lock, "it.held"), at_most(2, "it.entry"))

    run = bench.net.run()
    assert [len(run.waiting), *(len(answer(run, "clerk", number).waiting) for number in (2, 3, 1))] == [2, 2, 1, 0]
    assert bench.results(run, out) == [{1: 7, 2: 7, 3: 7}]
