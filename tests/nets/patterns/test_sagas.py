import pytest

from enactor import BadInput, never, only_after
from enactor import patterns as p
from tests.support.samples.patterns import Bench, answer, by, roles

NAMES = ("hotel", "car", "flight")


def stages(names=NAMES, gives=bool):
    return {name: p.Stage(do=by(name, gives=gives), succeeded=bool, undo=by(f"un{name}")) for name in names}


def test_a_saga_is_proved_to_undo_only_what_it_did_and_last_first():
    bench = Bench(7, 7)
    exits = p.saga(bench.part, bench.source, **stages())

    def overlap(one, other):
        return lambda marking: {case.id for case in marking[one]} & {case.id for case in marking[other]}

    bench.prove(
        exits,
        *(only_after(f"it.{name}.undo.do", f"it.{name}._saga.fork") for name in ("hotel", "car")),
        never(overlap("it.hotel._saga.to_undo", "it.car._saga.to_keep")),
        never(overlap("it.hotel._saga.to_undo", "it.car._saga.to_undo")),
    )


@pytest.mark.parametrize(("failing", "undone"), [("hotel", []), ("car", ["hotel"]), ("flight", ["car", "hotel"])])
def test_each_undo_gets_its_own_receipt_while_another_case_commits(failing, undone):
    bench = Bench(7, 7)
    exits = p.saga(bench.part, bench.source, **stages(gives=str))
    refunds = []

    def book(case, workitem):
        return "" if (case.id, workitem.role) == ((1,), failing) else f"{workitem.role} {case.id[0]}"

    drivers = dict.fromkeys(NAMES, book) | dict.fromkeys(["unhotel", "uncar"], lambda case: refunds.append(case.value))
    assert bench.results(bench.net.run(drivers=drivers), *exits) == [{2: "flight 2"}, {1: 7}]
    assert refunds == [f"{name} 1" for name in undone]


def test_a_stage_with_nothing_to_undo_is_passed_over():
    bench = Bench(7)
    exits = p.saga(bench.part, bench.source, **stages() | {"car": p.Stage(do=by("car", gives=bool), succeeded=bool)})
    bench.prove(exits)

    run = bench.net.run(drivers={"hotel": lambda: True, "car": lambda: True, "flight": lambda: False})
    assert roles(run) == ["unhotel"]
    assert bench.results(answer(run, "unhotel"), *exits) == [{}, {1: 7}]


@pytest.mark.parametrize(("can_fail", "undone"), [("hotel", []), ("car", ["hotel"]), ("flight", ["car", "hotel"])])
def test_stages_that_cannot_fail_need_no_test_and_leave_no_dead_transition(can_fail, undone):
    bench = Bench(7)
    sure = {name: p.Stage(do=by(name, gives=bool), undo=by(f"un{name}")) for name in NAMES if name != can_fail}
    exits = p.saga(bench.part, bench.source, **stages() | sure)
    bench.prove(exits)

    run = bench.net.run(drivers=dict.fromkeys(NAMES, lambda: False))
    for name in undone:
        assert roles(run) == [f"un{name}"]
        run = answer(run, f"un{name}")
    assert bench.results(run, *exits) == [{}, {1: 7}]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"hotel": p.Stage(do=p.step(p.compute, abs), undo=by("unhotel"))}, "No stage of this saga can fail"),
        ({"hotel": by("hotel")}, "'hotel' must be a Stage"),
        ({"hotel": p.Stage(do="hotel", succeeded=bool)}, "'hotel' is not a step"),
        ({"hotel": p.Stage(do=p.task, succeeded=bool)}, "'task' is not a step"),
        ({"hotel": p.Stage(do=by("hotel"), undo=lambda case: None)} | stages(["car"]), "'<lambda>' is not a step"),
    ],
)
def test_a_saga_that_is_put_together_wrongly_says_how(given, complaint):
    bench = Bench(7)
    with pytest.raises(BadInput, match=complaint):
        p.saga(bench.part, bench.source, **given)


def test_a_region_lets_a_saga_end_and_begins_none_for_a_cancelled_case():
    def trip(net, source):
        return p.merge(net.fragment("either"), *p.saga(net.fragment("saga"), source, **stages(["hotel", "flight"])))

    bench = Bench(7, 7)
    finished, stopped = p.cancel_region(bench.part, bench.source, trip, role="customer")
    bench.prove([finished, stopped])

    run = answer(bench.net.run(), "hotel", result=True)
    answer(run, "customer", 1)
    answer(run, "customer", 2)
    assert roles(answer(run, "flight", result=False)) == ["unhotel"]
    assert bench.results(answer(run, "unhotel"), finished, stopped) == [
        {1: 7},
        {2: p.Stopped(7, (p.Left("entry", 7),))},
    ]
