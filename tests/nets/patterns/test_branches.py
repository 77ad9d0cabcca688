from enactor import never, only_after
from enactor import patterns as p
from tests.support.samples.patterns import Bench, answer, by, roles


def test_a_join_never_mixes_two_cases_with_equal_values():
    bench = Bench(7, 7)
    out = p.parallel(bench.part, bench.source, a=by("a", gives=bool), b=by("b", gives=bool))
    bench.prove([out], only_after("it.meet", "it.a.do"), only_after("it.meet", "it.b.do"))

    run = bench.net.run()
    answer(run, "a", 1, result=True)
    answer(run, "b", 2, result=True)
    assert run.marking[out] == ()
    answer(run, "a", 2, result=False)
    answer(run, "b", 1, result=False)
    assert bench.results(run, out) == [{1: (True, False), 2: (False, True)}]


def test_a_multiple_choice_waits_for_just_the_ways_that_it_took():
    bench = Bench(6, 3, 1)
    out = p.choose_many(
        bench.part, bench.source, two=(lambda n: n % 2 == 0, by("two")), three=(lambda n: n % 3 == 0, by("three"))
    )
    bench.prove([out], never(lambda marking: any(case.value not in {(6, 6), (3,), ()} for case in marking[out])))

    run = bench.net.run(drivers={"two": lambda: None, "three": lambda: None})
    assert bench.results(run, out) == [{1: (6, 6), 2: (3,), 3: ()}]


def test_some_of_goes_on_with_the_first_answers_and_clears_up_the_rest():
    bench = Bench(7)
    out = p.some_of(bench.part, bench.source, 2, **{name: by(name, gives=bool) for name in "abc"})
    bench.prove([out], only_after("it.decide", "it.admit"))

    run = answer(bench.net.run(), "c", result=True)
    assert run.marking[out] == ()
    assert len(answer(run, "a", result=False).marking[out]) == 1
    assert bench.results(answer(run, "b", result=True), out) == [{1: (True, False)}]


def test_some_of_can_wait_for_all():
    bench = Bench(7, 7)
    out = p.some_of(bench.part, bench.source, 2, a=by("a"), b=by("b"))
    bench.prove([out])

    run = bench.net.run(drivers={"a": lambda: None, "b": lambda: None})
    assert bench.results(run, out) == [{1: (7, 7), 2: (7, 7)}]


def test_a_straggler_never_wins_the_next_round_of_a_loop():
    bench = Bench(False, False, colour=bool)
    race = p.step(p.first_of, a=by("a", gives=bool), b=by("b", gives=bool))
    out = p.repeat(bench.part, bench.source, race, until=bool)
    bench.prove([out], only_after("it.judge", "it.body.admit"))

    run = answer(bench.net.run(), "a", 1, result=False)
    assert roles(run) == ["a", "b", "b"]
    assert answer(run, "b", 1, result=True).marking[out] == ()
    for number in (1, 2):
        assert len(answer(run, "b", number, result=True).marking[out]) == number
        answer(run, "a", number, result=False)
    assert bench.results(run, out) == [{1: True, 2: True}]


def test_a_fan_out_gathers_in_the_order_of_the_list_even_an_empty_one():
    bench = Bench([3, 1, 3], [], [2], colour=list[int])
    out = p.fan_out(bench.part, bench.source, by("clerk"))
    lists = {1: (3, 1, 3), 2: (), 3: (2,)}
    bench.prove([out], never(lambda marking: any(case.value not in lists.values() for case in marking[out])))

    run = bench.net.run()
    for each in sorted(run.waiting, key=lambda each: each.variables["case"]["id"], reverse=True):
        each.complete()
    assert bench.results(run.wait(), out) == [lists]


def test_fan_outs_nest_and_give_fresh_results_in_each_round():
    bench = Bench(((1, 2), (), (1,)), colour=tuple[tuple[int, ...], ...])
    nested = p.step(p.fan_out, p.step(p.fan_out, by("doubler", gives=int)))
    out = p.repeat(bench.part, bench.source, nested, until=lambda rows: rows[0][0] == 4)

    run = bench.net.run(drivers={"doubler": lambda case: 2 * case.value})
    assert bench.results(run, out) == [{1: ((4, 8), (), (4,))}]
