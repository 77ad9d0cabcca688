import pytest

from enactor.engine.net.marking import Marking


def test_asking_for_a_place_that_is_not_there_names_those_that_are():
    marking = Marking(["asked", "closed"])
    with pytest.raises(KeyError, match=r"no place 'close'\. The places: asked, closed"):
        marking["close"]
    assert "close" not in marking and marking["closed"] == ()
