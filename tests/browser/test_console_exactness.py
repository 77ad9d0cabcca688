"""What a person approves in the console is what they read, and what they aimed at."""

import json
from typing import Annotated, Any

import pytest
from playwright.sync_api import expect
from pydantic import Field

from enactor import Net, call, free, take, tool
from enactor.run import handle_of
from tests.support.browsing import dialog, label, press, visit
from tests.support.samples.scenes import REFUND, clerk
from tests.support.staging import until

pytestmark = pytest.mark.browser

LEFT_EDGES = """(node, words) => words.map((word) => {
  const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT), range = new Range();
  while (!texts.nextNode().data.includes(word));
  const at = texts.currentNode.data.indexOf(word);
  range.setStart(texts.currentNode, at), range.setEnd(texts.currentNode, at + word.length);
  return range.getBoundingClientRect().left;
})"""


@pytest.fixture
def ran():
    return []


@pytest.fixture
def ask(page, console, db, shop, ran):
    """Show a call with this value, waiting for approval."""

    @tool(risky=True)
    def send(to: str, value: Any) -> str:
        """Send something."""
        ran.append(json.dumps([to, value]))
        return "sent"

    def ask(value):
        run = clerk(db, shop, call("send", to="a", value=value), tools=[send]).run("Go", id="t")
        visit(page, console, "t")
        return run

    return ask


def test_an_edit_changes_nothing_that_was_not_touched(page, ask, ran):
    value = {"z": [1.0, -0.0, 1e16, 2**70], "10": "\r\n\u202e\U000e0101", "2": {"~3": '{"4": 5}'}, "__proto__": None}
    run = ask(value)
    expect(page.get_by_role("article")).to_contain_text("1.0, -0.0, 1e+16,")
    press(page, "Edit…")
    arguments = page.get_by_label("Arguments")
    given = arguments.input_value()
    assert given.isascii()
    arguments.fill("null")
    press(page, "Approve as edited")
    expect(page.get_by_role("article")).to_contain_text("must be a JSON object")
    arguments.fill(given.replace('"a"', '"b"'))
    press(page, "Approve as edited")
    expect(page.get_by_role("article")).to_have_count(0)
    run.wait()
    assert ran == [json.dumps(["b", value])]


def test_no_character_of_a_call_is_invisible(page, ask):
    ask(" rm\u00a0a\u3164b\ufe01c\U000e0101d\u034fe\u2800f \ng \n")
    spelt = ["0020", "00A0", "3164", "FE01", "E0101", "034F", "2800", "0020", "0020", "000A"]
    expect(page.locator(".workitem mark")).to_have_text([f"U+{each}" for each in spelt])


def test_a_call_with_very_many_hidden_characters_is_laid_out_in_blocks_and_still_whole(page, ask):
    ask("\u05d0\u200b" * 3000 + "; rm -rf")
    blocks = page.locator(".workitem .stretch").all_text_contents()
    assert len(blocks) > 1 and "".join(blocks) == "\u05d0U+200B" * 3000 + "; rm -rf"


@pytest.mark.parametrize("text", ["[1, 2]", "1e5"])
def test_text_is_not_taken_for_other_data(page, ask, text):
    ask(text)
    expect(page.locator(".workitem dd").last).to_have_text(json.dumps(text))


def test_words_that_read_from_the_right_stay_in_the_order_of_the_call(page, ask):
    words = ["cp", "\u05d0\u05d1", "12", ">", "\u05d2\u05d3", "\u0661", "\u0662"]
    ask(" ".join(words))
    edges = page.locator(".workitem dd").last.evaluate(LEFT_EDGES, words)
    assert edges == sorted(edges)


def test_a_message_runs_in_its_own_direction_and_an_id_moves_nothing_beside_it(page, console, db, shop):
    word = "\u05d0\u05d1"
    clerk(db, shop, REFUND).run(f"{word}!", id=word).fork(id="t")
    visit(page, console, "t")
    mark, text = page.locator(".message.user .text").evaluate(LEFT_EDGES, ["!", word])
    assert mark < text
    edges = page.locator(".facts").evaluate(LEFT_EDGES, ["fork of", word, "at event"])
    assert edges == sorted(edges)


def test_a_form_stays_within_its_card_and_sends_a_number_as_it_was_typed(page, console, db):
    net = Net("quotes")
    asked, quoted = net.place("asked", None), net.place("quoted", tuple[int, float])

    @net.transition(puts=[quoted], role="one of those who may quote, " * 4)
    def quote(request=take(asked), cents: int = free(), share: Annotated[float, Field(le=1.0)] = free()):
        return quoted((cents, share))

    run = net.run(asked(None), id="t", db=db)
    visit(page, console, "t")
    expect(page.get_by_label("cents")).to_be_in_viewport(ratio=1)
    page.get_by_label("cents").fill(f"0{2**70 + 1}")
    page.get_by_label("share").fill("0.5")
    press(page, "quote")
    expect(page.get_by_role("article")).to_have_count(0)
    assert run.wait().marking.one("quoted") == (2**70 + 1, 0.5)


def test_a_double_click_on_edit_approves_nothing(page, ask):
    run = ask("x")
    page.get_by_role("button", name="Edit…").dblclick()
    expect(page.get_by_label("Arguments")).to_be_visible()
    press(page, "Back")
    press(page, "Deny…")
    press(page, "Deny")
    assert until(lambda: [each.transition for each in handle_of(run).mail]) == ["deny"]


def poll_until(page, is_so):
    """Let the page poll, with its clock stopped in between."""
    until(lambda: is_so() or page.clock.run_for(20))


@pytest.mark.parametrize("screen", ["", "#/enactments/t"])
def test_a_click_does_not_land_on_a_call_that_has_just_come_under_the_pointer(page, console, db, shop, screen):
    run = clerk(db, shop, REFUND, call("refund", order="18", cents=999)).run("Go", id="t")
    posts, cards = [], page.get_by_role("article")
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    page.clock.install(time=0)
    page.goto(console + screen)
    page.get_by_role("button", name="Approve", exact=True).hover()
    page.clock.pause_at(3600)

    def click():
        page.mouse.down()
        page.mouse.up()

    click()
    poll_until(page, lambda: cards.count() == 0)
    page.clock.run_for(2000)
    [following] = run.wait().waiting
    poll_until(page, lambda: cards.count() == 1)
    click()
    page.clock.run_for(1000)
    assert len(posts) == 1
    click()
    poll_until(page, lambda: cards.count() == 0)
    assert len(posts) == 2 and following.workitem in posts[1]


def test_an_erased_text_leaves_the_page(page, console, db, shop):
    run = clerk(db, shop, call("refund", order="hunter2", cents=1)).run("Go", id="t")
    visit(page, console, "t")
    page.get_by_role("button", name="pending_call, 1 token").click()
    expect(page.get_by_label("Tokens", exact=True)).to_contain_text("hunter2")
    run.erase("hunter2")
    expect(dialog(page)).to_contain_text("[erased]")
    expect(page.locator("main")).not_to_contain_text("hunter2")


def test_a_deleted_run_leaves_the_page_and_its_namesake_is_shown_afresh(page, console, db, shop):
    run = clerk(db, shop, REFUND).run("The first", id="t")
    visit(page, console, "t")
    press(page, "Cancel…")
    run.delete()
    expect(page.get_by_text("There is no enactment")).to_be_visible()
    expect(dialog(page)).to_be_hidden(timeout=5000)
    clerk(db, shop, REFUND).run("The second", id="t")
    expect(label(page)).to_have_text("awaiting approval")
    expect(dialog(page)).to_contain_text("The second")
    expect(dialog(page)).not_to_contain_text("The first")
    expect(page.get_by_role("button", name="Cancel it")).to_have_count(0)


def test_a_typed_address_shows_the_run_that_it_names(page, console, db, shop):
    for id in ("a", "a&b+c 100%"):
        clerk(db, shop, REFUND).run("Go", id=id)
    page.goto(f"{console}#/enactments/a&b+c 100%")
    expect(page.get_by_role("heading", level=2)).to_have_text("a&b+c 100%")
