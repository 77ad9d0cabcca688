"""From enabled to fired: drivers, deferred choice, limits and endings."""

import asyncio
import gc
import threading
import weakref
from datetime import timedelta

import pytest

from enactor import BadInput, Completion, Net, Stale, free, take
from enactor.engine.kernel.driver import Policy
from enactor.engine.log.work import Safety
from enactor.engine.net.marking import Marking
from tests.support.internals import store_of
from tests.support.samples.jobs import done, entries, jobs, kinds, offer, request
from tests.support.staging import until

HOUR = timedelta(hours=1)


async def test_a_finished_run_frees_its_work_and_its_marking_without_the_collector(db):
    kept = []

    async def work(workitem):
        kept.append(weakref.ref(workitem))
        kept.extend(weakref.ref(each) for each in gc.get_objects() if type(each) is Marking and "keepsake" in each)
        return "done"

    (net := jobs(db, work)).place("keepsake")
    gc.disable()
    try:
        await net.run_async()
        assert [each() for each in kept] == [None, None]
    finally:
        gc.enable()


def test_a_sync_driver_runs_off_the_loop(db):
    run = jobs(db, lambda job: f"{job} in {threading.current_thread().name}").run()
    assert (run.status, done(run)) == ("finished", ["a in enactor-driver"])
    assert kinds(run) == ["created", "started", "fired", "ended"]


async def test_an_async_driver_runs_on_its_callers_loop(db):
    loops = []

    async def worker(job):
        loops.append(asyncio.get_running_loop())
        return job.upper()

    assert done(await jobs(db, worker).run_async()) == ["A"]
    assert loops == [asyncio.get_running_loop()]


def test_a_driver_object_picks_its_work_and_leaves_the_rest_to_the_inbox(db):
    class Picky:
        def policy(self, workitem):
            return Policy(Safety.READ_ONLY, actor="picky") if workitem["job"] == "easy" else None

        async def run(self, workitem):
            return Completion("work", {"result": "did it"}, notes={"cost": 3})

    run = jobs(db, todo=["easy", "hard"]).run(drivers={"worker": Picky()})
    assert [each.variables for each in run.waiting] == [{"job": "hard"}]
    (fired,) = entries(run, "fired")
    assert (fired.actor, fired.details["free"], fired.details["notes"]) == ("picky", {"result": "did it"}, {"cost": 3})


@pytest.mark.parametrize(("policy", "complaint"), [(lambda _: 1 / 0, "ZeroDivision"), (lambda _: 7, "not a Policy")])
def test_a_faulty_policy_fails_the_run_before_any_work(db, policy, complaint):
    driver = type("Faulty", (), {"policy": staticmethod(policy), "run": None})()
    run = jobs(db).run(drivers={"worker": driver})
    assert kinds(run) == ["created", "failed"]
    assert complaint in run.reason


@pytest.mark.parametrize(
    "fields",
    [{"reserves": False}, {"concurrency": 0}, {"retries": -1}, {"timeout_seconds": 0}, {"backoff_seconds": -1}],
)
def test_a_policy_that_makes_no_sense_is_refused(fields):
    with pytest.raises(BadInput):
        Policy(**fields)


def test_no_driver_starts_before_its_start_is_committed(db):
    run = jobs(db, lambda workitem: " ".join(kinds(db.get(workitem.enactment)))).run()
    assert done(run) == ["created started"]


def test_a_driver_chooses_among_transitions(db):
    assert done(request(db).run(drivers={"manager": lambda workitem: workitem.complete("deny")})) == ["denied"]


def test_starting_work_reserves_its_tokens_from_people_and_timers(db, latch, skip):
    run = request(db, expires=HOUR).start(drivers={"clerk": latch})
    latch.reached()
    skip(2 * HOUR)
    assert (run.waiting, run.marking["asked"]) == ([], ("refund",))
    latch.open()
    assert done(run.wait()) == ["late"]


class Ponderer:
    """Reserves nothing, and answers only when told to."""

    def __init__(self):
        self.began, self.cancelled, self.answering = threading.Event(), threading.Event(), threading.Event()

    def policy(self, workitem):
        return Policy(Safety.READ_ONLY, reserves=False)

    async def run(self, workitem):
        self.began.set()
        try:
            while not self.answering.is_set():
                await asyncio.sleep(0.005)
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        return workitem.complete(how="pondered")


@pytest.mark.parametrize("winner", ["pondered", "approved", "expired"])
def test_of_a_driver_a_person_and_a_timer_the_first_wins_and_the_rest_are_withdrawn(db, skip, winner):
    driver = Ponderer()
    run = request(db, expires=HOUR).start(drivers={"clerk": driver})
    until(driver.began.is_set)
    approval = offer(run, "manager")
    {"pondered": driver.answering.set, "approved": approval.approve, "expired": lambda: skip(HOUR)}[winner]()
    assert (done(run.wait()), len(entries(run, "fired")), run.waiting) == ([winner], 1, [])
    assert until(lambda: winner == "pondered" or driver.cancelled.is_set())
    with pytest.raises(Stale):
        approval.deny()


def test_a_near_timer_is_sat_out_and_a_distant_one_is_left_to_the_next_resume(db, skip):
    def alarm(delay):
        net = Net("alarm", db=db)
        armed = net.place("armed", initial=[None])
        net.transition(after=delay, name="ring")(lambda _=take(armed): None)
        return net

    assert alarm(timedelta(milliseconds=20)).run().status == "finished"
    run = alarm(HOUR).run()
    assert (run.status, run.summary.due_ms) == ("waiting", run.summary.created_ms + 3_600_000)
    skip(HOUR)
    assert run.wait().status == "finished"


def test_a_fast_branch_goes_on_while_a_slow_one_is_still_at_work(db, latch):
    net = jobs(db, lambda job, workitem: latch(workitem) if job == "slow" else job, todo=["slow", "fast"])
    received = []

    @net.transition(role="successor")
    def follow(result: str = take(net.places["done"])):
        pass

    run = net.start(drivers={"successor": lambda result: received.append(result)})
    assert until(lambda: received) == ["fast"]
    latch.open()
    assert (run.wait().status, received) == ("finished", ["fast", "late"])


def test_no_more_run_at_once_than_the_limit_and_the_oldest_go_first(db, latch):
    run = jobs(db, latch, todo=list("abcde"), concurrency=2).start()
    latch.reached(2)
    assert sorted(workitem["job"] for workitem in latch.calls) == ["a", "b"]
    latch.open()
    assert len(done(run.wait())) == 5
    running = most = 0
    for kind in kinds(run):
        running += {"started": 1, "fired": -1}.get(kind, 0)
        most = max(most, running)
    assert most == 2


def test_equal_tokens_each_get_their_own_work_and_key(db):
    assert len(set(done(jobs(db, lambda workitem: workitem.key, todo=["a"] * 3).run()))) == 3


MISFITS = [
    (42, "valid string"),
    (Completion("work", {}), "needs a value for 'result'"),
    (Completion("work", {"result": "x", "extra": 1}), "no free variable 'extra'"),
    (Completion("other", {}), "Choose from work"),
    (Completion("work", ["x"]), "by its name"),
    (Completion("work", {"result": "x"}, actor="\ud800"), "printable"),
]


@pytest.mark.parametrize(("returned", "complaint"), MISFITS)
def test_a_result_that_does_not_fit_fails_safe_work_and_puts_unsafe_work_in_doubt(db, returned, complaint):
    safe, unsafe = jobs(db, lambda: returned, read_only=True).run(), jobs(db, lambda: returned).run()
    assert (safe.status, safe.marking["todo"], unsafe.marking["todo"]) == ("failed", ("a",), ("a",))
    assert complaint in safe.reason
    assert complaint in offer(unsafe, "in_doubt").reason
    assert done(jobs(db, lambda: "fixed", read_only=True).resume(safe.id)) == ["fixed"]


def test_an_enactment_ends_when_nothing_is_live(db):
    assert entries(jobs(db, lambda: "x").run(), "ended")[0].details["cause"] == "implicit"


def test_an_enactment_ends_when_its_condition_holds_and_its_offers_close(db):
    net = jobs(db, todo=["a", "b"])
    net.ends_when(net.places["done"])
    run = net.run()
    first, second = run.waiting
    first.complete({"result": "x"})
    assert (run.wait().status, run.waiting) == ("finished", [])
    assert entries(run, "ended")[0].details["cause"] == "explicit"
    with pytest.raises(Stale, match="withdrawn"):
        second.complete({"result": "y"})


def test_an_enactment_ended_by_force_never_runs_again(db):
    run = jobs(db).run()
    run.cancel("not needed", by="ops")
    resumed = jobs(db, lambda: "x").resume(run.id)
    last = list(resumed.history())[-1]
    assert (resumed.status, resumed.reason, last.kind, last.actor) == ("cancelled", "not needed", "ended", "ops")


@pytest.mark.parametrize("after", [None, timedelta(0)])
def test_runaway_firing_pauses_at_the_limit_and_names_the_transition(db, after):
    net = Net("loop", db=db, max_automatic_firings=50)
    count = net.place("count", int, initial=[0])
    net.transition(puts=[count], after=after, name="spin")(lambda n=take(count): count(n + 1))
    run = net.run()
    assert (run.status, run.marking["count"]) == ("paused", (60,))
    assert "'spin'" in run.reason
    assert run.wait().marking["count"] == (120,)


@pytest.mark.parametrize("part", ["guard", "body", "ending"])
def test_code_that_raises_leaves_the_marking_and_the_run_resumes_once_it_is_fixed(db, part):
    def build(broken):
        net = Net("halve", db=db)
        given, out = net.place("given", int, initial=[8]), net.place("done", int)

        @net.transition(puts=[out], guard=lambda n: n // (broken != "guard"))
        def halve(n: int = take(given)):
            return out(n // (2 * (broken != "body")))

        net.ends_when(lambda marking: marking.count(out) // (broken != "ending"))
        return net

    run = build(part).run()
    assert (run.status, run.marking["given"], done(run)) == ("failed", (8,), [])
    assert "ZeroDivisionError" in run.reason
    assert done(build(None).resume(run.id)) == [4]


def test_a_standing_offer_leaves_the_run_idle_and_out_of_the_inbox(db):
    net = Net("board", db=db)
    notes = net.place("notes", str)

    @net.transition(puts=[notes], role="anyone", standing=True)
    def pin(note: str = free()):
        return notes(note)

    run, ids = net.run(), set()
    for note in "ab":
        assert (run.status, db.inbox()) == ("idle", [])
        (standing,) = store_of(db).offers(run.id, standing=True)
        db.workitem(standing.id).complete({"note": note})
        ids.add(standing.id)
        run.wait()
    assert (run.marking["notes"], len(ids)) == (("a", "b"), 2)


@pytest.mark.parametrize("live", [False, True])
def test_an_id_in_use_is_carried_on_only_with_the_same_input(db, live):
    net = jobs(db)
    todo = net.places["todo"]
    run = net.start(todo("a"), id="one", stay=live).wait()
    with pytest.raises(BadInput, match="other input"):
        net.run(todo("b"), id="one")
    run.waiting[0].complete({"result": "x"})
    assert done(net.run(todo("a"), id="one")) == ["x"]
