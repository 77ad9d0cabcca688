"""Which ids may be shortened: those that were generated, and no others."""

import pytest

from enactor import UnknownId, connect
from tests.support.cli import enactor
from tests.support.samples.jobs import jobs


def statuses():
    return {each.id: each.status for each in connect().runs()}


@pytest.mark.parametrize("id", ["invoice-204", "9f86d081884c", "9f86d081884c7d65", "z9f86d081884c7d6"])
def test_no_command_takes_a_part_of_a_chosen_id(id):
    jobs(None).run(id=id)
    commands = ["delete", "cancel", "show", "history", "resume", "fork", "audit", "export", "inbox", "erase"]
    for command, *rest in [*([each] for each in commands), ["steer", "Hello"], ["snapshot", "now"]]:
        result = enactor(command, id[:-1], *rest)
        assert (command, result.code, f"Did you mean {id!r}?" in result.err) == (command, 2, True)
    assert statuses() == {id: "waiting"}


def test_a_generated_id_may_be_shortened_but_not_to_delete():
    id = jobs(None).run().id
    assert enactor("show", id[:4], "--json").json["id"] == id
    assert [enactor("show", id[:3]).code, enactor("delete", id[:-1]).code] == [2, 2]
    assert statuses() == {id: "waiting"}


def test_a_chosen_id_that_begins_a_generated_one_means_only_itself_even_once_deleted():
    id = jobs(None).run().id
    jobs(None).run(id=id[:8])
    assert [enactor("show", id[:6]).code, enactor("delete", id[:8]).code, enactor("delete", id[:8]).code] == [2, 0, 2]
    assert statuses() == {id: "waiting"}


def test_a_runs_id_is_never_taken_for_the_start_of_a_workitems():
    workitem = jobs(None).run().waiting[0].workitem
    jobs(None).run(id=workitem[:5])
    with pytest.raises(UnknownId, match="is a run, not a workitem"):
        connect().workitem(workitem[:5])
    with pytest.raises(UnknownId, match="at least 4 characters"):
        connect().workitem(workitem[:3])
    assert connect().workitem(workitem[:6]).workitem == workitem
