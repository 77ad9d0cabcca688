import pytest

from enactor import BadInput
from tests.support.histories import names, summing


def test_a_lineage_holds_what_led_to_a_token_and_nothing_else(paid):
    run = summing(1, 2).run()
    assert names(run.lineage("total")) == ["created", "add", "add"]
    assert names(run.lineage(run.lineage("noted").token.id)) == ["created", "note"]
    assert run.at(3).lineage("total").token.value == 1

    consumed = paid.lineage("approved_call")
    assert [(each.transition, each.actor) for each in consumed][-1] == ("approve", "ada")
    assert names(consumed) == ["created", "think_tool", "approve"]


@pytest.mark.parametrize(
    ("subject", "cause"),
    [("nowhere", "nor a place"), ("999.0", "1 to"), ("1.99", "only up to"), ("steering_queue", "No token was put")],
)
def test_a_token_that_never_was_is_refused_with_its_cause(paid, subject, cause):
    with pytest.raises(BadInput, match=cause):
        paid.lineage(subject)
