import pytest

from enactor.engine.log.commands import CancelEnactment, DeliverResult, command_from
from enactor.storage.rows import command_of, command_text

CANCEL = CancelEnactment("one", "ann", 1000, note="Enough.")


def test_every_type_is_stored_with_all_the_fields_in_one_order():
    result = DeliverResult("one", "tool", 1000, work="1.0|tool", attempt=2, transition="t", binding={"x": [1]})
    stored = {
        '{"verb":"cancel","enactment":"one","by":"ann","at_ms":1000,"workitem":null,"work":"","attempt":1,'
        '"transition":null,"binding":{},"note":"Enough.","ticket_digest":null}': CANCEL,
        '{"verb":"deliver","enactment":"one","by":"tool","at_ms":1000,"workitem":null,"work":"1.0|tool","attempt":2,'
        '"transition":"t","binding":{"x":[1]},"note":null,"ticket_digest":null}': result,
    }

    for text, command in stored.items():
        assert (command_text(command), command_of(text)) == (text, command)


@pytest.mark.parametrize("damage", [{"verb": "dance"}, {"transition": "t"}, {"extra": 1}])
def test_stored_data_that_no_command_could_have_written_is_refused(damage):
    with pytest.raises((LookupError, ValueError)):
        command_from(CANCEL.json() | damage)
