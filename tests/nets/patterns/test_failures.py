"""A saga's stage that fails by its work, in each way that work can."""

import asyncio
from datetime import timedelta

import pytest

from enactor import DriverError, InDoubt, Net, Worker, connect, ends_empty, take
from enactor import patterns as p
from tests.support.samples import sales
from tests.support.samples.patterns import Bench, answer, by, offer, roles
from tests.support.staging import until


def refuse():
    raise DriverError("No courier goes there.", retryable=False)


def unsure():
    raise InDoubt("The line went dead.")


class Sale(Bench):
    def __init__(self, ship=None, *, cases=1):
        super().__init__(*[7] * cases)
        self.lock, self.refunds = p.mutex(self.net.fragment("van")), []
        charge = p.Stage(do=by("charge"), undo=by("refund"))
        self.exits = p.saga(self.part, self.source, charge=charge, ship=p.Stage(do=ship(self) if ship else by("ship")))
        self.net.driver("charge")(lambda: None)
        self.net.driver("refund")(lambda case: self.refunds.append(case.id))

    def assert_undone(self, run):
        assert (self.results(run, *self.exits), self.refunds) == ([{}, {1: 7}], [(1,)])
        assert run.audit().ok and run.replay().ok


@pytest.mark.parametrize("options", [{}, {"idempotent": True}, {"read_only": True}])
def test_a_driver_that_raises_with_no_retries_left_has_the_earlier_stage_undone(options):
    sale, calls = Sale(), []
    sale.net.driver("ship", retries=1, backoff_seconds=0, **options)(lambda: calls.append(1) or 1 / 0)
    sale.assert_undone(run := sale.net.run())
    (failure,) = [each for each in run.history(kind="fired") if each.transition == "it.ship.do._failed"]
    assert len(calls) == 2 and "ZeroDivisionError" in failure.details["notes"]["failure"]


def test_retry_safe_work_that_times_out_has_failed():
    sale = Sale()

    @sale.net.driver("ship", idempotent=True, timeout_seconds=0.01)
    async def ship():
        await asyncio.Event().wait()

    sale.assert_undone(sale.net.run())


def test_nothing_is_undone_while_the_outcome_is_unknown():
    sale = Sale()
    run = sale.net.run(drivers={"ship": unsure})
    assert (roles(run.wait()), sale.refunds) == (["in_doubt"], [])
    run.waiting[0].resolve(fail=True)
    sale.assert_undone(run.wait())


def test_an_outside_starter_can_report_the_failure():
    sale = Sale()
    offer(run := sale.net.run(), "ship").start().fail("No courier goes there.")
    sale.assert_undone(run.wait())


def courier(**drivers):
    net = Net("courier")
    for role, driver in drivers.items():
        parcel = net.place(f"for_{role}", initial=[None])
        net.transition(role=role, name=role)(lambda it=take(parcel): None)
        net.driver(role)(driver)
    return net


def test_a_child_that_fails_is_a_failure_of_its_stage():
    sale = Sale()
    sale.net.driver("ship", idempotent=True)(lambda: courier(drive=refuse).child())
    sale.assert_undone(sale.net.run())


def test_a_failed_child_with_other_work_in_doubt_is_left_to_a_person():
    sale = Sale()
    sale.net.driver("ship", idempotent=True)(lambda: courier(load=unsure, drive=refuse).child())
    run = sale.net.run()
    assert (run.status, sale.refunds) == ("failed", [])
    for doubt in run.waiting:
        doubt.resolve(fail="It never left.")
    sale.assert_undone(run.wait())


def test_an_undo_that_fails_stops_the_run_until_it_is_done_and_the_check_says_so():
    sale, errors = Sale(), [ValueError("The bank is shut.")]

    @sale.net.driver("refund")
    def refund(case):
        if errors:
            raise errors.pop()
        sale.refunds.append(case.id)

    (finding,) = sale.net.check(ends_empty("it.begun"), defaults=False).findings
    assert finding.verdict == "holds within bounds"
    assert finding.assumes[0].startswith("the work of it.charge.undo.do succeeds")
    run = sale.net.run(drivers={"ship": refuse})
    assert (run.status, roles(run)) == ("failed", ["in_doubt"])
    run.waiting[0].resolve(retry=True)
    sale.assert_undone(run.wait())


def test_a_lock_and_a_lane_go_back_for_the_next_case():
    def limited(sale):
        def ship(net, source):
            locked = p.step(p.holding, sale.lock, by("ship"))
            return p.merge(net.fragment("either"), *p.deadline(net, source, locked, after=timedelta(days=1)))

        return ship

    sale = Sale(limited, cases=2)
    run = sale.net.run(drivers={"ship": lambda case: refuse() if case.id == (1,) else None})
    assert (sale.results(run, *sale.exits), sale.refunds) == ([{2: 7}, {1: 7}], [(1,)])


def test_a_failed_branch_withdraws_its_siblings_offer_but_waits_for_one_in_doubt():
    sale = Sale(lambda _: p.step(p.parallel, a=by("ship"), b=by("insure"), c=by("sign")))
    run = sale.net.run(drivers={"ship": refuse, "insure": unsure})
    assert (roles(run), sale.refunds) == (["in_doubt", "sign"], [])
    offer(run, "in_doubt").resolve(result=None)
    sale.assert_undone(run.wait())


def test_a_race_fails_only_when_no_step_can_win_it():
    def race(_):
        return p.step(p.first_of, a=by("road"), b=by("rail"))

    won, lost = Sale(race), Sale(race)
    won.prove(won.exits)
    assert won.results(answer(won.net.run(drivers={"road": refuse}), "rail"), *won.exits) == [{1: 7}, {}]
    lost.assert_undone(lost.net.run(drivers={"road": refuse, "rail": refuse}))


@pytest.fixture
def stored():
    db = connect()
    db.import_(sales.EXPORT)
    return db


def staffed(db, failing=None):
    net, done = sales.sales(db), []
    for role in {each.role for each in net.transitions.values()} - {None}:
        net.driver(role)(refuse if role == failing else lambda workitem: done.append(workitem.role))
    return net, done


def test_a_worker_finishes_the_runs_that_were_stored_without_failure_paths(stored):
    for row in stored.inbox():
        row.complete()
    with Worker(staffed(stored)[0], db=stored):
        until(lambda: {stored.get(id).status for id in sales.ROLES} == {"finished"})
    assert all(stored.get(id).marking["sale.committed"] for id in sales.ROLES)


@pytest.mark.parametrize(
    ("waiting", "failing", "expected"),
    [
        ("pack", "pack", ["uncharge"]),
        ("ship", "ship", ["unpack", "uncharge"]),
        ("ship", "notify", ["ship", "unship", "unpack", "uncharge"]),
    ],
)
def test_a_run_that_was_stored_without_failure_paths_gains_them(stored, waiting, failing, expected):
    net, done = staffed(stored, failing)
    run = net.resume(waiting)
    assert (run.status, done, len(run.marking["sale.undone"])) == ("finished", expected, 1)
    assert run.audit().ok and run.replay().ok


def test_such_a_run_fails_rather_than_skip_an_undo_whose_input_was_never_kept(stored):
    net, done = staffed(stored, "notify")
    run = net.resume("notify")
    assert run.replay().ok
    assert (run.status, done) == ("failed", ["unship"]) and "Undo it by hand" in run.reason
