import cProfile
import json
import pstats
import time

import pytest

from enactor import Agent, BadInput, Net, call, connect, take, tool
from enactor.views.live import paging
from enactor.views.live.updates import View
from tests.support.agents import Gatepost, Shop
from tests.support.internals import store_of
from tests.support.samples.scenes import REFUND, Dictation, claim, clerk, in_doubt, long_run


@pytest.fixture
def db():
    return connect(":memory:")


class Page:
    """Keeps what it is sent, as the front end does, and has none of the run's code."""

    def __init__(self, db, id):
        self.view, self.state = View(db.get(id)), {}

    def refresh(self, at=None):
        changes = json.loads(json.dumps(self.view.update(self.state.get("cursor"), at)))
        for name, part in changes.items():
            if name in ("dialog", "firings") and part["continues"]:
                self.state[name]["items"] += part["items"]
            else:
                self.state[name] = json.loads(json.dumps(part))
        return changes

    def labels(self, at=None):
        self.refresh(at)
        return self.state["standing"]["labels"]

    def await_part(self, name):
        while name not in (changes := self.refresh()):
            time.sleep(0.005)
        return changes[name]


def test_a_page_that_follows_has_what_a_new_one_is_sent(db):
    run = clerk(db, Shop(), REFUND, REFUND).run("Go", id="t")
    page = Page(db, "t")
    for step in (lambda: run.steer("Hm"), lambda: run.waiting[0].approve(), run.wait, run.cancel):
        page.refresh()
        step()
        for at in (None, 1, run.summary.seq - 1, 2, None):
            page.refresh(at)
            (fresh := Page(db, "t")).refresh(at)
            assert page.state == fresh.state


def calls_made(action):
    (profile := cProfile.Profile()).runcall(action)
    return pstats.Stats(profile).total_calls


def test_an_update_costs_no_more_as_decisions_wait_to_be_applied(db):
    net = Net("review", db=db)
    todo, done = net.place("todo", int), net.place("done", int)

    @net.transition(puts=[done], role="reviewer")
    def review(case=take(todo)):
        return done(case)

    run = net.run(todo(*range(250)), id="t")
    rows, costs = iter(run.waiting), []
    for names in (["bob", "ann"], ["ann", "bob"] * 100 + ["cy"]):
        for name in names:
            next(rows).complete(by=name)
        (page := Page(db, "t")).refresh()
        assert page.state["standing"]["deciders"] == ["bob", "ann", "cy"][: 2 + len(costs)]
        costs.append([calls_made(Page(db, "t").refresh), calls_made(page.refresh)])
    assert all(many <= few for few, many in zip(*costs, strict=True))


def test_an_update_holds_only_what_changed_however_long_the_log(db):
    sizes = []
    for turns in (45, 150):
        run = long_run(db, Shop(), turns)
        page = Page(db, run.id)
        opening = page.refresh()
        assert page.refresh() == {}
        run.waiting[0].approve()
        run.wait()
        changes = page.refresh()
        assert [each["role"] for each in changes["dialog"]["items"]] == ["tool", "assistant"]
        assert not changes.keys() & {"net", "about", "todos", "queued"}
        sizes.append([len(json.dumps(each)) for each in (opening, changes)])
        run.delete()
    assert sizes[1] == pytest.approx(sizes[0], rel=0.03)
    assert sizes[1][1] < 2000


def test_opening_reads_no_more_than_a_snapshots_worth_of_the_log(db, monkeypatch):
    run, read, events = long_run(db, Shop(), 250), set(), store_of(db).events
    monkeypatch.setattr(store_of(db), "events", lambda *span: (read.add(each.seq) or each for each in events(*span)))
    View(run).update()
    assert run.summary.seq > 1000 and len(read) < 300


def test_paging_back_gives_the_whole_dialog_and_every_firing(db, monkeypatch):
    monkeypatch.setattr(paging, "MESSAGES_A_PAGE", 3)
    monkeypatch.setattr(paging, "EVENTS_A_PAGE", 7)
    view = View(run := long_run(db, Shop(), 6))

    def whole(part):
        pages = [view.update()[part]]
        while pages[0]["earlier"] is not None:
            pages.insert(0, view.ask(part, {"earlier": str(pages[0]["earlier"])}))
        assert len(pages) > 3
        return [item for page in pages for item in page["items"]]

    assert whole("dialog") == [each.model_dump(mode="json") for each in run.dialog]
    fired = [row["seq"] for row in whole("firings") if row["kind"] == "fired"]
    assert fired == [entry.seq for entry in run.history(kind="fired")]


def test_the_state_is_put_in_plain_words_now_and_in_the_past(db):
    run = clerk(db, Shop(), REFUND, net="plan+gate").run("Go", id="t")
    page = Page(db, "t")
    assert page.labels() == ["awaiting plan review"]
    run.waiting[0].approve(by="ops")
    assert (page.labels(), page.state["standing"]["deciders"]) == (["queued"], ["ops"])
    assert page.state["controls"]["workitems"] == []
    run.wait().steer("Hurry")
    assert page.labels() == ["awaiting approval", "steering queued"]
    run.waiting[0].approve()
    run.wait()
    assert (page.labels(), page.state["marks"], page.state["controls"]["verbs"]) == (["finished"], {}, [])
    [started] = run.history(kind="started")
    assert page.labels(1) == ["thinking"]
    assert page.labels(started.seq) == ["tool running", "steering queued"]
    assert (page.state["marks"]["run_risky"], page.state["controls"]) == ("running", None)
    page.refresh(next(run.history(transition="merge_result")).seq - 1)
    assert (page.state["marks"]["merge_result"], page.state["standing"]["labels"][0]) == ("enabled", "between steps")
    assert Page(db, in_doubt(db).id).labels() == ["in doubt"]


def test_a_childs_approval_shows_in_its_parent(db):
    child = clerk(db, Shop(), REFUND).as_tool("helper", "Helps.")
    run = clerk(db, Shop(), call("helper", task="Refund"), tools=[child]).run("Go", id="t")
    page = Page(db, "t")
    assert page.labels() == ["awaiting approval"]
    [row], [relative] = page.state["controls"]["workitems"], page.view.children()["children"]
    assert row["enactment"] == relative["id"] == run.waiting[0].enactment != "t"


def test_any_other_net_has_tokens_and_schemas_but_no_dialog(db):
    page = Page(db, claim(db).id)
    assert page.labels() == ["awaiting manager"]
    assert page.state["marks"] == {"pay": "enabled", "decline": "enabled"}
    assert "method" in page.state["controls"]["workitems"][0]["free"]["pay"]["payment"]["schema"]["properties"]
    assert (page.state["dialog"]["items"], page.state["controls"]["verbs"]) == ([], ["cancel"])
    assert page.view.tokens("filed")["tokens"] == [{"id": "1.0", "value": {"claimant": "Depot 4", "cents": 12950}}]


def test_todos_follow_the_agent(db):
    steps = call("todo_append", id="a", content="Look"), call("todo_update", id="a", status="done")
    view = View(clerk(db, Shop(), *steps, planning=True).run("Go"))
    assert view.update()["todos"] == [{"id": "a", "content": "Look", "status": "done"}]
    assert view.update(at=1)["todos"] == []


def test_streamed_text_is_sent_once_and_goes_when_the_reply_is_dropped(db):
    model = Dictation("One, ", "two, ", "three.")
    run = Agent(model, db=db).start("Count", id="t")
    page = Page(db, "t")
    assert page.labels() == ["thinking"]
    for piece, continues in [("One, ", False), ("two, ", True)]:
        model.say(piece)
        assert page.await_part("preview") == {"continues": continues, "reasoning": "", "text": piece}
    model.pieces["One, "] = Gatepost()
    run.steer("In French")
    assert page.await_part("preview") is None
    run.stop()


def test_an_erased_text_leaves_a_page_that_is_open(db):
    run = clerk(db, Shop(), call("find_order", order="sesame-1234")).run("Go", id="t")
    (page := Page(db, "t")).refresh()
    assert "sesame" in json.dumps(page.state)
    run.erase("sesame-1234")
    page.refresh()
    assert "sesame" not in json.dumps(page.state)


def test_a_long_result_is_clipped_but_a_call_to_approve_never_is(db):
    @tool(read_only=True)
    def read() -> str:
        """Read a lot."""
        return "r" * 25_000

    steps = call("read"), call("refund", order="o" * 25_000, cents=1)
    changes = View(clerk(db, shop := Shop(), *steps, tools=[read, shop.refund]).run("Go")).update()
    assert changes["dialog"]["items"][2]["parts"][0]["content"][0]["text"].endswith("more characters")
    assert changes["controls"]["workitems"][0]["calls"][0]["arguments"]["order"] == "o" * 25_000


@pytest.mark.parametrize(
    ("question", "arguments", "complaint"),
    [
        ("ask", {}, "A view answers"),
        ("update", {"at": "soon"}, "at: "),
        ("update", {"at": 10**20}, "no event"),
        ("update", {"cursor": "{"}, "cursor: "),
        ("update", {"colour": "red"}, "colour: "),
        ("dialog", {"earlier": "1.999"}, "earlier: "),
        ("dialog", {"earlier": "x"}, "earlier: "),
        ("event", {"seq": 0}, "no event 0"),
        ("tokens", {}, "place: "),
    ],
)
def test_a_bad_question_is_refused(db, question, arguments, complaint):
    with pytest.raises(BadInput, match=complaint):
        View(claim(db)).ask(question, arguments)


def test_a_page_held_in_the_past_costs_only_the_events_that_are_new(db, monkeypatch):
    run, read, events = long_run(db, Shop(), 30), set(), store_of(db).events
    (page := Page(db, run.id)).refresh(100)
    head = run.summary.seq
    run.waiting[0].approve()
    run.wait()
    with monkeypatch.context() as patch:
        patch.setattr(store_of(db), "events", lambda *span: (read.add(each.seq) or each for each in events(*span)))
        page.refresh(100)
    (fresh := Page(db, run.id)).refresh(100)
    assert min(read) > head and page.state == fresh.state


def test_a_text_erased_from_a_parent_leaves_the_page_of_its_fork(db):
    run = clerk(db, Shop(), call("find_order", order="17")).run("The key is sesame-1234", id="t")
    (page := Page(db, run.fork(id="fork").id)).refresh()
    assert "sesame" in json.dumps(page.state)
    run.erase("sesame-1234")
    page.refresh()
    assert "sesame" not in json.dumps(page.state)


def test_the_tokens_that_are_decided_on_are_never_clipped_and_a_standing_offer_says_so(db):
    net = Net("batches")
    batch, remarks = net.place("batch", list[int]), net.place("remarks", None, initial=[None])
    net.transition(name="release", role="manager")(lambda batch=take(batch): None)
    net.transition(name="remark", role="anyone", standing=True)(lambda slot=take(remarks): None)
    rows = View(net.run(batch(list(range(500))), db=db)).update()["controls"]["workitems"]
    assert [(row["kind"], row["standing"]) for row in rows] == [("manager", False), ("anyone", True)]
    assert rows[0]["variables"]["batch"] == list(range(500))
