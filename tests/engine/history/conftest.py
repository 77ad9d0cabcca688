import pytest

from enactor import Agent, Scripted, call
from tests.support.agents import Shop


def refunding(dialog):
    if dialog[-1].role == "user":
        return [call("find_order", order="17"), call("refund", order="17", cents=500)]
    return "Denied." if dialog[-1].results[-1].is_error else "Paid."


@pytest.fixture
def waiting():
    return Agent(Scripted(refunding), tools=Shop().tools).run("Go", id="job")


@pytest.fixture
def paid(waiting):
    waiting.snapshot("asked")
    waiting.waiting[0].approve(by="ada")
    return waiting.wait()
