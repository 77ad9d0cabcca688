from enactor import only_after
from enactor import patterns as p
from tests.support.samples.patterns import Bench, by


def test_a_sequence_hands_each_result_to_the_next_step():
    bench = Bench(1, 2)
    out = p.sequence(
        bench.part, bench.source, test=by("tester", gives=bool), sign=by("clerk"), say=p.step(p.compute, str, gives=str)
    )
    bench.prove([out], only_after("it.sign.do", "it.test.do"))

    run = bench.net.run(drivers={"tester": lambda case: case.value > 1, "clerk": lambda: None})
    assert bench.results(run, out) == [{1: "False", 2: "True"}]
