import pytest

from enactor.cli.demo import shop
from tests.support.cli import enactor, spawned


def test_the_demo_says_that_its_model_is_a_script_and_leaves_nothing_behind(launcher, folder, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(folder))
    result = spawned("demo")
    assert (result.code, result.err) == (0, "")
    assert "is a script" in result.out and "kill -9" in result.out
    assert not list(folder.iterdir())


@pytest.mark.thorough
def test_the_demos_claims_can_be_checked_in_the_store_that_it_was_given():
    result = enactor("demo", "--json", "--db", "kept.db")
    assert result.json["ok"] and result.json["effects"] == [shop.PAYMENT]
    events = enactor("history", result.json["id"], "--db", "kept.db", "--json").json
    kinds = [each["kind"] for each in events if each["transition"] == "run_risky" or each["kind"] == "doubted"]
    assert kinds == ["started", "doubted", "fired"]


@pytest.mark.thorough
def test_the_demo_fails_if_an_effect_is_repeated(monkeypatch):
    payments = shop.payments
    monkeypatch.setattr(shop, "payments", lambda folder: payments(folder) * 2)
    result = enactor("demo", "--json")
    assert (result.code, result.json["ok"], result.json["claims"][-1]["ok"]) == (1, False, False)
