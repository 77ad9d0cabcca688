"""Server-sent events."""

import threading
from itertools import islice

from enactor import Agent, Scripted
from enactor.database import session_of
from enactor.web import streams
from tests.support.agents import Gatepost
from tests.support.api import messages, refunder
from tests.support.staging import until

EVENTS = "/enactments/ticket/events"


def followers():
    return {each for each in threading.enumerate() if each.name == "enactor-follower"}


def test_it_sends_the_past_then_what_is_committed_and_ends_with_the_run(api, monkeypatch):
    monkeypatch.setattr(streams, "BACKLOG", 2)
    run = refunder().run("Refund", id="ticket")
    with api.stream("GET", EVENTS) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        events = (each for each in messages(response) if "id" in each)
        heard = list(islice(events, run.summary.seq))
        run.waiting[0].approve()
        run.wait()
        heard += events
    assert heard == [{"id": str(each.seq), "data": each.json()} for each in run.history()]


def test_it_resumes_after_the_last_event_id_and_tells_a_client_when_not_to(api):
    run = refunder().run("Refund", id="ticket")
    run.cancel()
    last = run.summary.seq
    response = api.get(EVENTS, params={"after": 1}, headers={"Last-Event-ID": str(last - 2)})
    assert [each["id"] for each in messages(response) if "id" in each] == [str(last - 1), str(last)]
    assert api.get(EVENTS, params={"after": last}).status_code == 204


def test_a_quiet_stream_has_heartbeats_and_leaves_nothing_behind(api, db, monkeypatch):
    monkeypatch.setattr(streams, "HEARTBEAT_SECONDS", 0.01)
    run, before = refunder().run("Refund", id="ticket"), followers()
    with api.stream("GET", EVENTS, params={"after": run.summary.seq}) as response:
        heard = messages(response)
        assert [list(each) for each in islice(heard, 3)] == [[""]] * 3
        assert followers() - before
    until(lambda: followers() <= before and not session_of(db).observers)


def test_it_ends_when_the_run_is_deleted(api):
    run = refunder().run("Refund", id="ticket")
    with api.stream("GET", EVENTS, params={"after": run.summary.seq}) as response:
        run.delete()
        assert not [each for each in messages(response) if "id" in each]


def test_a_run_in_this_process_has_previews_which_have_no_id(api):
    gate = Gatepost()

    async def reply(dialog):
        await gate.hold()
        return "Hello there."

    Agent(Scripted(reply)).start("Hi", id="ticket")
    with api.stream("GET", EVENTS) as response:
        heard = messages(response)
        next(heard)
        gate.opened.set()
        previews = [each for each in heard if each.get("event") == "preview"]
    assert "".join(each["data"]["text"] for each in previews) == "Hello there."
    assert {(each["data"]["channel"], "id" in each) for each in previews} == {("text", False)}
