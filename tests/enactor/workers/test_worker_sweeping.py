"""A worker applies the mail that is left on enactments that have ended, which nobody claims."""

import pytest

from enactor import Worker, connect
from enactor.engine.log.owners import new_owner
from enactor.run import handle_of
from tests.support.internals import store_of
from tests.support.samples.jobs import jobs, kinds
from tests.support.staging import until


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def db(request, tmp_path):
    database = connect(tmp_path / "store.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url"))
    yield database
    database.close()


@pytest.mark.parametrize("is_child", [False, True])
def test_a_cancel_whose_owner_dies_before_applying_it_still_reaches_the_log(db, is_child):
    net = jobs(db, lambda: jobs(db).child(), read_only=True)
    top = net.run(id="top")
    orphan = db.get(top.waiting[0].enactment if is_child else "top")
    lease = store_of(db).claim(orphan.id, new_owner(), 3600)
    orphan.waiting[0].complete({"result": "Just in time."})
    top.cancel()
    assert (store_of(db).ended_with_mail(), "ended" in kinds(orphan)) == ([orphan.id], False)
    store_of(db).renew([lease], 0)
    with Worker(net):
        until(lambda: not handle_of(orphan).mail)
    assert kinds(orphan)[-2:] == (["ended", "late"] if is_child else ["suspended", "ended"])
    assert (store_of(db).ended_with_mail(), top.audit().ok) == ([], True)


def test_damaged_mail_on_a_run_that_has_ended_does_not_stop_a_worker(db):
    net = jobs(db, lambda: "done")
    ended = net.enqueue()
    store_of(db).claim(ended.id, new_owner(), 3600)
    ended.cancel()
    store_of(db).database.write(lambda connection: connection.exec_driver_sql("UPDATE commands SET command = '{'"))
    run = net.enqueue()
    with Worker(net):
        until(lambda: run.status == "finished")
