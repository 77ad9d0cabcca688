import copy
import pickle

from enactor import Call, Message, Text


def test_parts_share_their_sets_of_given_fields_and_a_copy_changes_none():
    made, read = Text(text="a"), Message.model_validate_json('{"role":"user","parts":[{"type":"text","text":"b"}]}')
    assert made.model_fields_set is Text(text="c").model_fields_set
    assert read.parts[0].model_fields_set == {"type", "text"}
    for original in (made, copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        assert original.model_copy(update={"opaque": "x"}).model_fields_set == {"text", "opaque"}
    assert made.model_dump(exclude_unset=True) == {"text": "a"}
    assert Call(id="1", name="find", arguments={}).model_fields_set == {"id", "name", "arguments"}
