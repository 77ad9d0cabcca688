"""A fork heeds all its originals, however it is linked to them."""

from contextlib import closing

import pytest
from sqlalchemy import select

from enactor import Agent, Refused, Scripted, call, connect, tool
from enactor.database import session_of
from enactor.engine.log.originals import Originals
from enactor.storage.schema import enactments
from tests.support.samples.jobs import offer


@pytest.fixture
def db(location):
    with closing(connect(location)) as opened:
        yield opened


class Bank:
    def __init__(self, db, **options):
        self.db, self.paid = db, []

        @tool(**options)
        def pay(invoice: int) -> str:
            self.paid.append(invoice)
            return f"receipt {len(self.paid)}"

        self.pay = pay

    def agent(self, calls, tool):
        def script(dialog):
            return calls[turn] if (turn := len(dialog) // 2) < len(calls) else "Done."

        return Agent(Scripted(script), tools=[tool], db=self.db)

    def clerk(self, *invoices):
        return self.agent([call("pay", invoice=each) for each in invoices], self.pay)

    def manager(self, task, *invoices):
        return self.agent([call("clerk", task=task)], self.clerk(*invoices).as_tool("clerk", "Pays."))


def only_child(db, run):
    (child,) = (each.details["child"] for each in run.history(kind="suspended"))
    return db.get(child)


def stored_ids(db):
    """Those of deleted runs too."""
    return session_of(db).store.database.read(lambda connection: connection.scalars(select(enactments.c.id)).all())


@pytest.mark.parametrize("is_imported", [False, True])
@pytest.mark.parametrize("generations", [1, 2])
def test_deleting_a_fork_hides_nothing_that_its_original_did(db, generations, is_imported, tmp_path):
    bank = Bank(db)
    line = [bank.clerk(17).run("Pay")]
    for _ in range(generations + 1):
        line.append(bank.clerk().resume(line[-1].fork(1).id))
    for each in line[1:-1]:
        each.delete()
    fork = line[-1].fork(1)
    with closing(connect(tmp_path / "other.db")) as other:
        if is_imported:
            fork.export(tmp_path / "fork.jsonl")
            other.import_(tmp_path / "fork.jsonl")
            bank.db = other

        assert offer(bank.clerk(17).resume(fork.id), "in_doubt").recorded == {"result": "receipt 1"}
        assert bank.paid == [17]


def test_a_fork_of_a_sub_agent_heeds_the_originals_of_its_parent(db):
    bank = Bank(db)
    first = bank.manager("Pay", 17).run("Go")
    second = bank.manager("Pay nothing").resume(first.fork(1).id)
    fork = bank.clerk(18, 17).resume(only_child(db, second).fork(1).id)

    assert (bank.paid, offer(fork, "in_doubt").recorded) == ([17, 18], {"result": "receipt 1"})
    with pytest.raises(Refused, match="has not ended"):
        first.delete()


def test_the_export_of_a_sub_agents_fork_brings_the_originals_of_its_parent(db, tmp_path):
    bank = Bank(db)
    second = bank.manager("Pay nothing").resume(bank.manager("Pay", 17).run("Go").fork(1).id)
    fork = only_child(db, second).fork(1)
    fork.export(tmp_path / "fork.jsonl")

    with closing(connect(tmp_path / "other.db")) as bank.db:
        bank.db.import_(tmp_path / "fork.jsonl")
        assert (bank.clerk(17).resume(fork.id).status, bank.paid) == ("waiting", [17])


def test_a_fork_of_a_sub_agent_is_offered_the_results_in_order_counting_those_before_its_point(db):
    bank = Bank(db)
    first = bank.manager("Pay", 17, 17).run("Go")
    second = bank.manager("Pay once", 17).resume(first.fork(1).id)
    offer(second, "in_doubt").resolve(recorded=True)
    child = only_child(db, second.wait())
    fork = bank.clerk(17, 17).resume(child.fork(next(iter(child.history(transition="merge_result"))).seq).id)

    assert (bank.paid, offer(fork, "in_doubt").recorded) == ([17, 17], {"result": "receipt 2"})


def test_a_sub_agents_fork_may_take_the_id_of_the_deleted_parent(db):
    bank = Bank(db)
    parent = bank.manager("Pay nothing").run("Go", id="job")
    first = bank.clerk().resume(only_child(db, parent).fork(1).id)
    parent.delete()
    assert (bank.clerk(17).resume(first.fork(1, id="job").id).status, bank.paid) == ("finished", [17])

    db.get("job").delete()
    first.delete()
    assert stored_ids(db) == []


def test_no_call_is_missed_that_the_originals_sub_agent_starts_in_the_course_of_a_search(db):
    bank = Bank(db, risky=True)
    run = bank.manager("Pay", 17, 17, 18).run("Go")

    def pay_next():
        run.waiting[0].approve()
        run.wait()

    pay_next()
    pay_next()
    originals = Originals(session_of(db).store, run.fork().id)
    role = list(only_child(db, run).history(kind="started"))[-1].details["role"]

    def find(invoice, meanwhile):
        def is_same(_, theirs):
            return theirs["pending"]["call"]["arguments"] == {"invoice": invoice}

        return originals.find("", role, meanwhile, is_same)

    assert find(17, pay_next) and bank.paid == [17, 17, 18]
    assert find(18, dict)


def test_a_fork_of_a_cancelled_run_heeds_the_sub_agent_that_was_cut_off(db):
    bank = Bank(db, risky=True)
    run = bank.manager("Pay", 17, 18).run("Go")
    run.waiting[0].approve()
    run.wait().cancel()
    fork = run.fork()
    offer(fork, "in_doubt").resolve(retry=True)
    fork.wait().waiting[0].approve()

    assert (offer(fork.wait(), "in_doubt").recorded, bank.paid) == ({"result": "receipt 1"}, [17])


def test_a_fork_of_a_cancelled_run_heeds_the_call_that_was_cut_off(db):
    bank = Bank(db)

    @tool
    def pay(invoice: int) -> str:
        bank.paid.append(invoice)
        raise ConnectionResetError

    run = bank.agent([call("pay", invoice=17)] * 2, pay).run("Pay")
    run.cancel()
    fork = run.fork()
    offer(fork, "in_doubt").resolve(fail="Unknown")

    assert offer(fork.wait(), "in_doubt") and bank.paid == [17]


@pytest.mark.parametrize("is_imported", [False, True])
def test_deleting_a_sub_agents_parent_hides_nothing_that_its_original_did(db, is_imported, tmp_path):
    bank = Bank(db)
    second = bank.manager("Pay nothing").resume(bank.manager("Pay", 17).run("Go").fork(1).id)
    ended = bank.clerk().resume(only_child(db, second).fork(1).id)
    second.delete()
    fork = ended.fork(1)
    with closing(connect(tmp_path / "other.db")) as other:
        if is_imported:
            fork.export(tmp_path / "fork.jsonl")
            other.import_(tmp_path / "fork.jsonl")
            bank.db = other

        assert (bank.clerk(17).resume(fork.id).status, bank.paid) == ("waiting", [17])


def test_a_parent_that_is_kept_for_a_sub_agents_fork_is_erased_and_deleted_with_it(db):
    bank = Bank(db)
    first = bank.manager("Pay").run("Go, Annabel")
    second = bank.manager("Pay Annabel").resume(first.fork(1).id)
    fork = bank.clerk().resume(only_child(db, second).fork(1).id)
    first.delete()
    second.delete()

    assert not fork.erase("Annabel").elsewhere
    fork.delete()
    assert stored_ids(db) == []
