import pytest

from enactor import ToolContext
from enactor.drivers.tools.signature import Signature


def pay(amount: int, ctx: ToolContext): ...


def annotated(amount, who: "ToolContext | None"):
    return amount, who


@pytest.mark.parametrize(
    "predicate",
    [
        annotated,
        lambda amount, ctx: (amount, ctx),
        lambda context, amount: (amount, context),
        lambda context, **rest: (*rest.values(), context),
    ],
)
def test_a_predicate_can_take_the_context(predicate):
    adapted = Signature("pay", pay, hidden=ToolContext).adapt("risky", predicate)
    assert adapted({"amount": 3}, "the context") == (3, "the context")


def test_an_argument_named_context_stays_an_argument():
    adapted = Signature("ask", lambda context: None, hidden=ToolContext).adapt("risky", lambda context: context)
    assert adapted({"context": "the model's"}, "the run's") == "the model's"
