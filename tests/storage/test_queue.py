"""Which runs a claim gives: limits, priorities and turns, and what a claim costs."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from enactor.engine.log.commands import CancelEnactment
from enactor.engine.log.events import Event
from enactor.engine.log.store import Batch, ClaimQuery, CommitStatus, NewEnactment, Status
from enactor.storage import lanes, slots
from enactor.storage.admin import SqlAdmin
from enactor.storage.schema import queued
from enactor.storage.store import SqlStore
from enactor.storage.turns import Turns

ONE, TWO = "1 worker1 elsewhere", "2 worker2 elsewhere"
NOW_MS = 10**9


@pytest.fixture(autouse=True)
def _long_after_1970(clock):
    clock.now_ms = NOW_MS


def put(store, prefix, count=1, *, net="jobs", priority=0, **labels):
    """A label's value may have `{}`, for the run's number."""
    event = Event(1, "created", store.now_ms(), "engine", json.dumps({"priority": priority}), (), b"")
    runs = [
        NewEnactment(f"{prefix}{n}", "", 0, net, {name: it.format(n) for name, it in labels.items()}, fingerprint="")
        for n in range(count)
    ]
    store.commit([Batch(run, [event], Status.QUEUED, release=True) for run in runs])


def claim(store, most=1, owner=ONE, nets=("jobs",), **more):
    return [each.lease for each in store.claim_ready(ClaimQuery(owner, 20, nets, [], store.now_ms(), most, **more))]


def ids(leases):
    return [lease.enactment for lease in leases]


def let_go(store, leases, status=Status.FINISHED):
    return [each.verdict for each in store.commit([Batch(lease, [], status, release=True) for lease in leases])]


def work_off(store, count, **options):
    order = []
    for _ in range(count):
        let_go(store, leases := claim(store, **options))
        order += ids(leases)
    return order


def limit(store, name, most, value=None):
    store.set_limit("runs", name, value, most)


def test_each_value_has_its_own_slots_over_all_workers(store, other):
    put(store, "a", 5, tenant="a")
    put(store, "b", 5, tenant="b")
    put(store, "free", 3)
    limit(store, "tenant", 2)
    limit(store, "tenant", 3, "b")
    leases = claim(store, 3) + claim(other, 99, TWO)
    assert sorted(ids(leases)) == ["a0", "a1", "b0", "b1", "b2", "free0", "free1", "free2"]
    assert claim(store, 99) == []
    let_go(store, leases[:1], Status.WAITING)
    assert ids(claim(other, 99, TWO)) == ["a2"]
    limit(store, "tenant", None)
    assert ids(claim(store, 99)) == ["a3", "a4"]


def test_a_run_needs_a_slot_of_each_of_its_limited_labels(store):
    put(store, "a", 4, tenant="a", user="u{}")
    put(store, "b", 2, tenant="b", user="u0")
    limit(store, "tenant", 2)
    limit(store, "user", 1)
    leases = claim(store, 99)
    assert ids(leases) == ["a0", "a1"]
    let_go(store, leases[:1])
    assert sorted(ids(claim(store, 99))) == ["a2", "b0"]


def test_an_expired_lease_gives_its_slot_back_and_its_owner_cannot_go_on(store, clock):
    limit(store, "tenant", 1)
    put(store, "other", net="other", tenant="a")
    stalled = claim(store, nets=["other"])
    put(store, "a", tenant="a")
    assert claim(store, owner=TWO) == []
    clock.now_ms += 20_000
    assert ids(claim(store, owner=TWO)) == ["a0"]
    assert let_go(store, stalled) == [CommitStatus.FENCED]


def test_a_run_that_is_run_directly_is_not_held_back_and_counts(store):
    put(store, "a", 3, tenant="a")
    limit(store, "tenant", 1)
    leases = claim(store)
    direct = store.claim("a1", "3 direct elsewhere", 20)
    let_go(store, leases)
    assert claim(store) == []
    store.commit([Batch(direct, [], Status.WAITING)])  # It keeps its lease, as with `stay`.
    assert ids(claim(store, 9)) == ["a2"]


@pytest.mark.parametrize(
    ("name", "others", "limited"),
    [
        ("tenant", {}, []),
        ("tenant", {"order": "{}", "env": "prod"}, []),
        ("tenant", {"user": "{}"}, ["user"]),
        ("tenant", {"pool": "one"}, ["pool"]),
        ("customer", {"env": "prod"}, []),
        ("customer", {"order": "{}"}, ["customer"]),
    ],
)
def test_a_backlog_takes_turns_with_a_newcomer(store, name, others, limited):
    for each in limited:
        limit(store, each, 5)
    put(store, "a", 30, **{name: "a"}, **others)
    assert work_off(store, 3) == ["a0", "a1", "a2"]
    put(store, "b", 2, **{name: "b"}, **others)
    order = work_off(store, 5)
    assert [each for each in order if each[0] == "b"] == ["b0", "b1"]
    assert [each for each in order if each[0] == "a"] == ["a3", "a4", "a5"]


def test_nets_take_turns_too(store):
    put(store, "a", 9)
    put(store, "b", 2, net="other")
    assert work_off(store, 5, nets=["jobs", "other"]) == ["a0", "b0", "a1", "b1", "a2"]


def test_a_higher_priority_goes_first_also_after_waiting_but_keeps_to_limits(store):
    put(store, "low", priority=-1)
    put(store, "plain", 2)
    put(store, "high", 2, priority=5, tenant="a")
    limit(store, "tenant", 1)
    leases = claim(store, 2)
    assert ids(leases) == ["high0", "plain0"]
    let_go(store, leases[:1], Status.QUEUED)
    assert work_off(store, 4) == ["high0", "high1", "plain1", "low0"]


def test_a_run_that_is_cancelled_or_deleted_leaves_its_lane(store):
    put(store, "a", 3, tenant="a")
    store.sort_queue()
    store.post(CancelEnactment(enactment="a0", by="ops", at_ms=NOW_MS))
    SqlAdmin(store).delete("a1")
    assert store.database.read(lambda connection: connection.scalar(select(func.count()).select_from(queued))) == 1
    assert ids(claim(store, 9)) == ["a2"]


@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_limits_hold_and_no_room_is_left_unused(store, seed):
    chance, limits, labels, waiting, running = random.Random(seed), {"tenant": 2, "user": 1}, {}, set(), []
    for name, most in limits.items():
        limit(store, name, most)
    for step in range(60):
        for index in range(chance.randrange(3)):
            chosen = {name: chance.choice("abc") for name in limits if chance.random() < 0.8}
            put(store, f"{step}-{index}-", priority=chance.randrange(2), **chosen)
            labels[id := f"{step}-{index}-0"] = chosen.items()
            waiting.add(id)
        for lease in [each for each in running if chance.random() < 0.3]:
            let_go(store, [lease], status := chance.choice([Status.FINISHED, Status.QUEUED]))
            running.remove(lease)
            waiting |= {lease.enactment} if status is Status.QUEUED else set()
        for _ in range(6):
            running += claim(store, 9)
        waiting -= set(ids(running))
        taken = Counter(label for id in ids(running) for label in labels[id])
        assert all(count <= limits[name] for (name, _), count in taken.items())
        assert all(any(taken[label] == limits[label[0]] for label in labels[id]) for id in waiting)


def test_racing_claims_take_no_more_than_the_limit(store, other):
    put(store, "a", 80, tenant="a", user="{}")
    limit(store, "tenant", 3)
    limit(store, "user", 1)
    with ThreadPoolExecutor(6) as pool:
        for _ in range(10):
            claims = pool.map(lambda each: claim(each, 2), [store, other] * 3)
            leases = [lease for some in claims for lease in some]
            assert len(leases) == 3
            let_go(store, leases)


def test_a_model_is_given_so_many_requests_in_any_minute(store, other, clock):
    store.set_limit("requests", "m", None, 5)
    assert store.admit_request("m") == 0
    clock.now_ms += 10_000
    with ThreadPoolExecutor(6) as pool:
        assert Counter(pool.map(lambda each: each.admit_request("m"), [store, other] * 6)) == {0: 4, 50_000: 8}
    assert (store.admit_request("another"), store.may_limit("another")) == (0, False)
    clock.now_ms += 50_000
    assert [store.admit_request("m"), store.admit_request("m")] == [0, 10_000]


def test_with_no_limits_a_claim_takes_a_few_statements_however_many_runs_it_gives():
    store, statements = SqlStore(":memory:"), []
    store.database._raw.set_trace_callback(statements.append)

    def cost(most):
        """Less the one update of each run that it gives."""
        statements.clear()
        taken = claim(store, most, running=["mine"])
        assert not any("FROM labels" in each for each in statements)
        return len(statements) - len(taken)

    assert cost(9) == 3
    put(store, "a", 99)
    store.sort_queue()
    assert cost(1) == cost(50) <= 22


def work_of(store, action):
    """SQLite's instructions, or the rows and index entries that PostgreSQL reads."""
    database, work = store.database, [0]
    if hasattr(database, "_raw"):
        database._raw.set_progress_handler(lambda: work.append(1), 10)
        action()
        return sum(work)
    attempt = database._attempt
    read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int FROM pg_class WHERE oid > 16383"

    def commit(connection, notify, commit=database._commit):
        work.append(connection.exec_driver_sql(read).scalar())
        commit(connection, notify)

    def begin(connection, begin=database._begin_writing):
        begin(connection)
        work.append(-connection.exec_driver_sql(read).scalar())

    attempt(lambda connection: connection.exec_driver_sql("ANALYZE"), True)
    database._begin_writing, database._commit = begin, commit
    database.read = store._read = database.write  # The counts are those of a transaction.
    action()
    return sum(work)


BACKLOGS = {
    "one tenant at its limit": {"tenant": "a"},
    "many tenants": {"tenant": "t{}"},
    "many users of a tenant at its limit": {"tenant": "a", "user": "u{}"},
    "no labels": {},
    "another worker's net": {"net": "other", "tenant": "t{}"},
}


@pytest.mark.parametrize("backlog", BACKLOGS)
@pytest.mark.parametrize(
    ("database", "size"),
    [
        ("sqlite", 3000),
        pytest.param("sqlite", 100_000, marks=pytest.mark.thorough),
        pytest.param("postgres", 5000, marks=pytest.mark.postgres),
    ],
)
def test_a_claim_costs_no_more_as_the_queue_grows(request, clock, database, size, backlog):
    location = ":memory:" if database == "sqlite" else f"{request.getfixturevalue('postgres_url')}"

    def cost(size):
        store = SqlStore(
            location if database == "sqlite" else f"{location}{'&' if '?' in location else '?'}schema=s{size}"
        )
        store.database.real_ms = clock
        limit(store, "tenant", 2)
        limit(store, "user", 1)
        for first in range(0, size, 1000):
            put(
                store,
                f"{first}-",
                1000,
                **{name: it.replace("{}", f"{first}-{{}}") for name, it in BACKLOGS[backlog].items()},
            )
        while store.sort_queue():
            pass
        leases = claim(store, 2)
        put(store, "b", tenant="b")
        work = work_of(store, lambda: leases.extend(claim(store, 4) + claim(store, 4)))
        store.close()
        assert "b0" in ids(leases) or backlog == "many tenants"
        return work

    assert 0 < cost(size) <= 1.2 * cost(1000)


@pytest.mark.postgres
@pytest.mark.parametrize("sampled", ["never", "while empty", "while all were held"])
def test_sorting_and_claiming_read_few_lanes_whatever_the_planner_believes(postgres_url, sampled):
    store = SqlStore(postgres_url)
    read = """
        SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int FROM pg_class
        WHERE relname = 'lanes' OR starts_with(relname, 'lanes_by_')
    """

    def run(statement):
        store.database.write(lambda connection: connection.exec_driver_sql(statement))

    def add_lanes(count, held_by):
        digest = f"left(md5('{held_by}' || n), 24)"
        columns = f"{digest}, '{lanes.NET}{slots.digest('jobs')}', 0, {digest}, '', '{held_by}', 9, n"
        run(f"INSERT INTO lanes SELECT {columns} FROM generate_series(1, {count}) AS n")

    def sort(connection):
        before = connection.exec_driver_sql(read).scalar()
        lanes.sort(connection, ticks := lanes.Ticks(connection), [], store.now_ms())
        demand = ClaimQuery(ONE, 20, ["jobs"], [], store.now_ms(), 2)
        taken = Turns(connection, demand, ticks, slots.Slots(connection, [], 0)).take()
        return [row.id for row in taken], connection.exec_driver_sql(read).scalar() - before

    run("ALTER TABLE lanes SET (autovacuum_enabled = off)")
    if sampled == "while all were held":
        add_lanes(500, "a slot")
    if sampled != "never":
        run("ANALYZE lanes")
    add_lanes(9000, "")
    put(store, "a", 5, tenant="t{}")
    put(store, "urgent", 2, priority=1, tenant="a")
    put(store, "urgent too", 2, priority=1, tenant="b")
    taken, lanes_read = store.database.write(sort)
    store.close()
    assert taken == ["urgent0", "urgent too0"]
    assert 0 < lanes_read < 100
