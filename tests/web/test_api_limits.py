"""What a request, and a page of the answer, may cost."""

import json

import pytest

from enactor import Net, take
from enactor.web import access, bodies, routing
from tests.support.api import ok, refunder, refusal


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_body_of_too_many_values_is_refused_unparsed(api, monkeypatch, encoding):
    monkeypatch.setattr(access, "MAX_BODY_VALUES", 100)
    for text in (json.dumps({"note": ['"', *[{}] * 100]}), "[" * 101):
        response = api.post("/enactments/x/cancel", content=text.encode(encoding))
        assert refusal(response) == (413, "body") and "100 JSON values" in response.text


def test_commas_and_brackets_in_a_text_are_no_values(api, monkeypatch):
    monkeypatch.setattr(access, "MAX_BODY_VALUES", 100)
    run = refunder().run("Refund")
    assert ok(api.post(f"/enactments/{run.id}/cancel", json={"note": '\\", [{' * 500}))["status"] == "cancelled"


@pytest.mark.parametrize("wrap", [lambda fields: fields, lambda fields: {"marking": fields}])
def test_many_wrong_fields_make_one_error(wrap):
    with pytest.raises(ValueError) as refused:
        bodies.NewFork.model_validate(wrap({f"k{number}": 0 for number in range(100)}))
    assert refused.value.error_count() == 1


def test_an_error_does_not_echo_a_long_request(api):
    workitem = refunder().run("Refund").waiting[0].workitem
    response = api.post(f"/workitems/{workitem}/complete", json={"transition": "x" * 100_000})
    assert response.status_code == 422 and len(response.content) < 5000


def test_a_page_of_large_items_ends_early_and_loses_none(api, monkeypatch):
    monkeypatch.setattr(routing, "PAGE_BYTES", 15_000)
    net = Net("review")
    papers = net.place("papers", str, initial=[each * 10_000 for each in "abcde"])
    net.transition(name="review", role="editor")(lambda paper=take(papers): None)
    net.run()

    pages = [ok(api.get("/inbox"))]
    while after := pages[-1]["next"]:
        pages.append(ok(api.get("/inbox", params={"after": after})))
    assert [len(page["items"]) for page in pages] == [2, 2, 1]
    assert {item["variables"]["paper"][0] for page in pages for item in page["items"]} == set("abcde")
