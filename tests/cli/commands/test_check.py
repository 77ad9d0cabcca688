import pytest

from tests.support.cli import enactor

APP = """
from enactor import Net, at_most, free, take
net = Net("refunds")
asked, paid = net.place("asked", int), net.place("paid", str)

@net.transition(puts=[paid], role="bank")
def pay(cents: int = take(asked), receipt: str = free()):
    return paid(receipt)

net.claims.append(at_most(1, paid))
"""


@pytest.fixture
def check(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "notes.pnml").write_text("not XML")
    return lambda *arguments: enactor("check", *arguments)


def test_the_gate_is_reported_in_plain_words_and_no_store_is_made(check, tmp_path):
    done = check("gate")
    assert (done.code, list(tmp_path.rglob("*.db"))) == (0, [])
    assert "proved: no risky call runs without its own approval" in done.out


def test_a_nets_own_claims_are_checked_and_a_violation_exits_1_with_its_trace(check):
    assert check("app:net", "--tokens", '{"asked": [1]}').code == 0

    done = check("app:net", "--tokens", '{"asked": [1, 2]}', "--samples", '{"receipt": ["R"]}', "--json")
    report = done.json
    figures = ("places", "transitions", "states", "edges", "max_tokens_in_place", "bounded", "deadlock", "sound")
    assert (done.code, [report[each] for each in figures]) == (1, [2, 1, 4, 4, 2, True, True, None])
    assert report["findings"][0]["trace"] == ["pay(cents=1, receipt='R')", "pay(cents=2, receipt='R')"]


@pytest.mark.parametrize(
    ("target", "cause"), [("gaet", "is no file"), ("notes.pnml", "notes.pnml"), ("gone.pnml", "gone")]
)
def test_a_bad_target_is_refused_with_its_cause(check, target, cause):
    done = check(target)
    assert (done.code, cause in done.err) == (2, True)


def test_a_claim_about_the_end_names_the_work_that_has_to_succeed(check):
    arguments = ("app:net", "--tokens", '{"asked": [1]}')
    assumes = {each["claim"]: each["assumes"] for each in check(*arguments, "--json").json["findings"]}
    assert assumes["at most 1 in paid"] == []
    assert "the work of pay succeeds" in assumes["its one token can always get to the sink"][0]
    assert "assuming that the work of pay succeeds" in check(*arguments).out
    assert "assuming that the work of think_tool" in check("gate").out
