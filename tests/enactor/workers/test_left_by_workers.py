"""Each way of looking at a run says why workers leave it."""

from enactor import Worker, connect
from enactor.views.live.updates import View
from tests.support.cli import enactor
from tests.support.samples import fleet
from tests.support.samples.jobs import jobs
from tests.support.staging import until


def test_the_command_line_and_the_console_say_what_a_queued_run_needs():
    run = jobs(connect(), lambda job: job).enqueue(id="job")
    cursor = (view := View(run)).update()["cursor"]
    with Worker(fleet.make_agent()):
        reason = until(lambda: run.reason)
    assert "It needs net 'jobs'" in reason
    assert view.update(cursor)["standing"]["reason"] == reason
    assert enactor("show", "job", "--json").json["reason"] == enactor("list", "--json").json[0]["reason"] == reason
    assert all("It needs net 'jobs'" in enactor(*command).out for command in (["show", "job"], ["list"]))
