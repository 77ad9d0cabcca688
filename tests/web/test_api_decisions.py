from concurrent.futures import ThreadPoolExecutor

import pytest

from enactor import Agent, Scripted, call
from enactor.run import handle_of
from tests.support.agents import Shop, results, said
from tests.support.api import ok, refunder, refusal
from tests.support.samples import payments
from tests.support.samples.payments import due
from tests.support.staging import until

pytestmark = pytest.mark.stores("sqlite", "postgres")


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def run(db, shop):
    return refunder(shop).run("Refund", id="ticket")


@pytest.fixture
def bill(db):
    return payments.net.run(due(500), db=db, id="bill")


def first(run):
    return f"/workitems/{run.waiting[0].workitem}"


def test_an_edited_approval_runs_and_a_second_decision_is_told_who_was_first(api, run, shop):
    workitem, path = run.waiting[0].workitem, first(run)
    assert refusal(api.post(f"{path}/approve", json={"arguments": {"order": "17"}})) == (422, "arguments")
    answer = ok(api.post(f"{path}/approve", json={"arguments": {"order": "17", "cents": 1}, "by": "ann"}))
    assert answer == {
        "workitem": workitem,
        "enactment": "ticket",
        "decision": "approve",
        "by": "ann",
        "status": "queued",
    }
    for stale in (api.post(f"{path}/deny"), api.get(path)):
        assert stale.status_code == 409 and "decided by ann" in stale.json()["error"]
    assert run.wait().answer == "Done." and shop.refunds == [("17", 1)]


def test_a_denial_gives_the_model_its_note(api, run, shop):
    ok(api.post(f"{first(run)}/deny", json={"note": "Too much."}))
    assert "Too much." in results(run.wait())[0].text and shop.refunds == []


def test_a_plan_is_overridden(api, shop):
    run = Agent(Scripted([call("refund", order="17", cents=5), "Done."]), tools=shop.tools, net="plan").run("Refund")
    assert ok(api.post(f"{first(run)}/override", json={"text": "Apologise."}))["decision"] == "override"
    assert "Apologise." in str(run.wait().dialog) and shop.refunds == []


def test_steering_is_queued_until_a_cancel_ends_the_run(api, run):
    assert ok(api.post("/enactments/ticket/steer", json={"message": "Be brief."}))["decision"] == "steer"
    assert ok(api.post("/enactments/ticket/steer", json={"message": "Then stop.", "follow_up": True}))["by"]
    assert [each["kind"] for each in ok(api.get("/enactments/ticket"))["queued"]] == ["steering", "follow_up"]
    assert refusal(api.post("/enactments/ticket/interrupt")) == (409, None)
    assert ok(api.post("/enactments/ticket/cancel", json={"note": "Enough."}))["status"] == "cancelled"
    assert run.reason == "Enough."
    assert refusal(api.post("/enactments/ticket/steer", json={"message": "Hello?"})) == (409, None)


def test_a_fork_is_made_at_a_snapshot(api, run):
    named = ok(api.post("/enactments/ticket/snapshot", json={"name": "start", "at": 1}))
    assert named == {"id": "ticket", "name": "start", "seq": 1}
    fork = ok(api.post("/enactments/ticket/fork", json={"at": "start", "id": "again", "message": "Be brief."}))
    assert fork == {"id": "again", "fork_of": "ticket", "fork_seq": 1, "status": "queued", "waiting": []}
    assert said(refunder().resume("again").dialog) == ["Refund", "Be brief."]


def test_of_competing_starters_one_gets_the_ticket_that_completes_the_work(api, bill):
    path = first(bill)
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda n: api.post(f"{path}/start", json={"by": f"teller-{n}"}), range(6)))
    (won,) = [each.json() for each in answers if each.status_code == 200]
    assert sum(each.status_code == 409 and won["by"] in each.text for each in answers) == 5
    result = {"binding": {"receipt": "R-1"}}
    assert refusal(api.post(f"{path}/complete", json=result)) == (409, None)
    assert refusal(api.post(f"{path}/complete", json=result | {"ticket": "guess"})) == (422, "ticket")
    assert refusal(api.post(f"{path}/complete", json={"ticket": won["ticket"]})) == (422, "binding")
    assert ok(api.post(f"{path}/complete", json=result | {"ticket": won["ticket"]}))["by"] == won["by"]
    assert bill.wait().at().marking == {"closed": ["paid 500: R-1"]}
    assert won["ticket"] not in api.get("/enactments/bill/history").text


def test_started_work_is_failed(api, bill):
    path = first(bill)
    ticket = ok(api.post(f"{path}/start"))["ticket"]
    assert ok(api.post(f"{path}/fail", json={"ticket": ticket, "reason": "No such account."}))["decision"] == "fail"
    assert (bill.wait().status, bill.reason) == ("failed", "No such account.")


@pytest.mark.parametrize(
    ("body", "decision", "status"),
    [
        ({"retry": True}, "retry", "waiting"),
        ({"result": "R"}, "result", "finished"),
        ({"fail": True}, "fail", "failed"),
    ],
)
def test_work_whose_time_is_up_is_resolved(api, bill, body, decision, status):
    ok(api.post(f"{first(bill)}/start", json={"timeout_seconds": 0.001}))
    until(lambda: bill.wait().waiting)
    assert refusal(api.post(f"{first(bill)}/resolve", json={"retry": True, "fail": True})) == (422, "body")
    assert ok(api.post(f"{first(bill)}/resolve", json=body))["decision"] == decision
    assert bill.wait().status == status


BAD_BODIES = [
    ("complete", b"{", "body"),
    ("complete", b"[]", "body"),
    ("complete", b'{"by": "\xff"}', "body"),
    ("complete", b"[" * 100_000, "body"),
    ("complete", b'{"binding": {"receipt": %s}}' % (b"9" * 5000), "body"),
    ("complete", b'{"binding": {"receipt": %s}}' % (b"[" * 200 + b"]" * 200), "binding"),
    ("complete", b'{"binding": {"receipt": NaN}}', "binding"),
    ("complete", b'{"binding": {"receipt": 1e999}}', "binding"),
    ("complete", b'{"binding": {"receipt": "\\ud800"}}', "binding"),
    ("complete", b'{"binding": {"\\ud800": 1}}', "binding"),
    ("complete", b'{"binding": {"receipt": 17}}', "binding"),
    ("complete", b'{"\\ud800": 1}', "body"),
    ("complete", b'{"bindings": {}}', "bindings"),
    ("complete", b'{"transition": "void"}', "transition"),
    ("complete", b'{"by": "a\\u0000b"}', "by"),
    ("start", b'{"timeout_seconds": 0}', "timeout_seconds"),
    ("start", b'{"timeout_seconds": %s}' % (b"9" * 400), "timeout_seconds"),
    ("start", b'{"safety": "safe"}', "safety"),
    ("fail", b'{"reason": "No."}', "ticket"),
    ("/steer", b'{"message": " "}', "message"),
    ("/steer", b"", "body"),
    ("/cancel", b'{"note": "\\ud800"}', "note"),
    ("/fork", b'{"at": 99}', "at"),
    ("/fork", b'{"at": true}', "at"),
    ("/fork", b'{"at": "a\\u0000b"}', "at"),
    ("/fork", b'{"id": "a/b"}', "id"),
    ("/fork", b'{"id": "bill"}', "id"),
    ("/fork", b'{"marking": {"nowhere": []}}', "marking"),
    ("/fork", b'{"message": "Hello."}', "message"),
    ("/snapshot", b'{"name": "17"}', "name"),
]


def test_a_bad_body_is_refused_by_the_name_of_its_field_and_changes_nothing(api, db, bill):
    before = bill.summary
    for verb, body, field in BAD_BODIES:
        path = f"/enactments/bill{verb}" if verb[0] == "/" else f"{first(bill)}/{verb}"
        assert refusal(api.post(path, content=body)) == (422, field), body[:80]
    assert db.runs() == [before] and not handle_of(bill).mail


def test_a_bad_query_is_refused_by_its_name(api, bill):
    for path in ("/inbox?", "/enactments?", "/enactments/bill/history?"):
        for query in ("limit=0", "limit=1001", "limit=x", "after=%00", "after=%ED%A0%80", "after=" + "9" * 30):
            assert refusal(api.get(path + query)) == (422, query.partition("=")[0]), path + query
    for path in (
        "?status=x",
        "?label=x",
        "?label=a=1&label=a=2",
        "/bill?at=0",
        "/bill?at=%00",
        "/bill/history?kind=x",
        "/bill/events?after=-1",
    ):
        assert refusal(api.get(f"/enactments{path}")) == (422, path.partition("?")[2].partition("=")[0]), path
    for path in ("/enactments/%00", "/enactments/", "/enactments/%0A/tree", "/workitems/%00", "/nothing"):
        assert refusal(api.get(path)) == (404, None), path


@pytest.mark.parametrize("id", [".", ".."])
def test_an_id_that_no_url_could_name_is_refused(api, id):
    refunder().run("Refund", id="t")
    assert refusal(api.post("/enactments/t/fork", json={"id": id})) == (422, "id")
