from functools import partial, update_wrapper, wraps

import pytest

from enactor import ToolContext, ToolError, tool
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


def report(tenant: str, month: str):
    """Sum up a month."""
    return f"{tenant} {month}"


def with_extras(month: str, **extras):
    """Sum up a month."""
    return f"{extras['tenant']} {month}"


class Books:
    def report(self, tenant: str, month: str):
        """Sum up a month."""
        return f"{tenant} {month}"

    @tool
    async def declared(self, tenant: str, month: str):
        """Sum up a month."""
        return f"{tenant} {month}"


def decorated(function):
    return wraps(function)(lambda **arguments: function(**arguments))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (partial(report, "acme"), "report"),
        (partial(report, tenant="acme"), "report"),
        (partial(partial(report, tenant="other"), tenant="acme"), "report"),
        (update_wrapper(partial(report, "acme"), report), "report"),
        (partial(update_wrapper(partial(report, tenant="acme"), report)), "report"),
        (decorated(update_wrapper(partial(report, tenant="acme"), report)), "report"),
        (partial(with_extras, tenant="acme"), "with_extras"),
        (partial(Books().report, tenant="acme"), "report"),
        (partial(Books.report, Books(), "acme"), "report"),
        (partial(Books().declared, "acme"), "declared"),
        (partial(tool(report, name="sum_up"), tenant="acme"), "sum_up"),
    ],
)
async def test_what_a_partial_has_bound_is_hidden_and_fixed(function, name, context):
    made = tool(function)
    assert (made.name, made.spec.description) == (name, "Sum up a month.")
    assert list(made.spec.parameters["properties"]) == ["month"]
    assert await made.prepare({"month": "May"}).run(context) == "acme May"
    with pytest.raises(ToolError, match="tenant: no such argument"):
        made.prepare({"month": "May", "tenant": "other"})


def test_a_partial_or_a_renamed_tool_keeps_its_options():
    careful = tool(report, risky=lambda tenant: tenant == "acme", preview=lambda **all: str(all), timeout_seconds=5)
    acme, other = tool(partial(careful, "acme")), tool(partial(careful, tenant="other"))
    assert (acme.prepare({"month": "May"}).risky, other.prepare({"month": "May"}).risky) == (True, False)
    assert (acme.prepare({"month": "May"}).preview(), acme.timeout_seconds) == (
        "{'month': 'May', 'tenant': 'acme'}",
        5,
    )
    assert tool(name="renamed")(acme).prepare({"month": "May"}).risky
    assert not tool(acme, risky=False).prepare({"month": "May"}).risky
