import asyncio
import threading
from datetime import timedelta

from enactor import InDoubt, always, at_most, never
from enactor import patterns as p
from tests.support.samples.patterns import Bench, answer, by, offer, roles

PAY_AND_SHIP = p.step(p.sequence, pay=by("bank", gives=bool), ship=by("shipper"))


def either(region, body, **options):
    return lambda net, source: p.merge(net.fragment("either"), *region(net.fragment("region"), source, body, **options))


def cancel_under_way(bench, started, **drivers):
    run = bench.net.start(drivers=drivers)
    assert started.wait(30)
    offer(run, "customer").complete()
    return run


def test_a_deadline_runs_out_for_a_case_that_queues_too():
    bench = Bench(7, 7)
    exits = p.deadline(bench.part, bench.source, by("clerk"), after=timedelta(milliseconds=1))
    bench.prove(exits, always(1, "it.lane_1.vacant", "it.lane_1.occupant"), at_most(1, "it.lane_1.stop"))

    stopped = p.Stopped(7, (p.Left("entry", 7),))
    assert bench.results(bench.net.run(stay=True), *exits) == [{}, {1: stopped, 2: stopped}]


def test_a_deadline_stops_running_work_and_says_how_far_the_case_got():
    bench = Bench(7, 8)
    exits = p.deadline(bench.part, bench.source, by("sleeper"), after=timedelta(milliseconds=50), lanes=2)
    bench.prove(exits)

    @bench.net.driver("sleeper", read_only=True)
    async def sleep():
        await asyncio.Event().wait()

    stopped = {number: p.Stopped(value, (p.Left("entry", value),)) for number, value in [(1, 7), (2, 8)]}
    assert bench.results(bench.net.run(), *exits) == [{}, stopped]


def test_a_case_that_is_in_time_leaves_no_timer_behind_for_its_next_round():
    bench = Bench(False, colour=bool)
    timed = either(p.deadline, by("clerk", gives=bool), after=timedelta(days=1))
    out = p.repeat(
        bench.part, bench.source, p.step(p.sequence, timed=timed, judge=p.step(p.compute, bool, gives=bool)), until=bool
    )
    bench.prove([out], at_most(1, "it.body.timed.region.armed", "it.body.timed.region.called_off"))

    run = answer(bench.net.run(), "clerk", result=False)
    assert bench.results(answer(run, "clerk", result=True), out) == [{1: True}]


def test_cancelling_one_case_leaves_the_work_of_another_running():
    bench = Bench(7, 7)
    exits = p.cancel_region(bench.part, bench.source, by("worker"), role="customer", lanes=2)
    bench.prove(exits, never(lambda marking: {c.id for c in marking[exits[0]]} & {c.id for c in marking[exits[1]]}))
    both, started, first_stopped, calls = threading.Barrier(2), threading.Event(), threading.Event(), []

    def work(case, workitem):
        calls.append(case.id)
        both.wait(30)
        started.set()
        (workitem.cancelled if case.id == (1,) else first_stopped).wait(30)
        first_stopped.set()
        workitem.raise_if_cancelled()

    bench.net.driver("worker", read_only=True)(work)
    finished, stopped = bench.results(cancel_under_way(bench, started).wait(), *exits)
    assert (finished, list(stopped), sorted(calls)) == ({2: 7}, [1], [(1,), (2,)])


def stubborn(started):
    def pay(workitem):
        started.set()
        return workitem.cancelled.wait(30)

    return pay


def test_an_effect_that_comes_after_the_cancel_is_reported_and_nothing_more_starts():
    bench, started, shipped = Bench(7), threading.Event(), []
    exits = p.cancel_region(bench.part, bench.source, PAY_AND_SHIP, role="customer")
    bench.prove(exits)

    run = cancel_under_way(bench, started, bank=stubborn(started), shipper=lambda: shipped.append(True))
    assert bench.results(run.wait(), *exits) == [{}, {1: p.Stopped(7, (p.Left("body.pay.out", True),))}]
    assert shipped == []


def test_a_last_step_that_finishes_regardless_finishes_the_case():
    bench, started = Bench(7), threading.Event()
    exits = p.cancel_region(bench.part, bench.source, by("bank", gives=bool), role="customer")

    assert bench.results(cancel_under_way(bench, started, bank=stubborn(started)).wait(), *exits) == [{1: True}, {}]


def test_work_that_may_have_had_its_effect_holds_the_case_until_someone_says():
    bench, started = Bench(7), threading.Event()
    exits = p.cancel_region(bench.part, bench.source, PAY_AND_SHIP, role="customer")

    def pay(workitem):
        started.set()
        workitem.cancelled.wait(30)
        raise InDoubt("The request was sent, and no reply came.")

    run = cancel_under_way(bench, started, bank=pay).wait()
    assert roles(run) == ["in_doubt"]
    run.waiting[0].resolve(result=True)
    assert bench.results(run.wait(), *exits) == [{}, {1: p.Stopped(7, (p.Left("body.pay.out", True),))}]


def test_a_cancel_clears_every_branch_and_gives_back_permits():
    bench = Bench(7, 7)
    lock = p.mutex(bench.net.fragment("printer"))
    body = p.step(p.parallel, a=p.step(p.holding, lock, by("a")), b=by("b"))
    exits = p.cancel_region(bench.part, bench.source, body, role="customer")
    bench.prove(exits, always(1, lock, "it.lane_1.body.a.held"))

    run = answer(bench.net.run(), "customer", 1)
    answer(run, "a", 2)
    finished, stopped = bench.results(answer(run, "b", 2), *exits)
    assert (finished, list(stopped), run.marking[lock]) == ({2: (7, 7)}, [1], (None,))


def test_an_outer_region_stops_the_work_of_an_inner_one():
    bench, started = Bench(7), threading.Event()
    inner = either(p.deadline, PAY_AND_SHIP, after=timedelta(days=1))
    body = p.step(p.sequence, timed=inner, file=by("clerk"))
    exits = p.cancel_region(bench.part, bench.source, body, role="customer")
    bench.prove(exits)

    _, stopped = bench.results(cancel_under_way(bench, started, bank=stubborn(started)).wait(), *exits)
    (left,) = stopped[1].left
    assert left.value == {"value": 7, "left": [{"place": "body.pay.out", "value": True}]}
