import io

import pytest

from enactor.engine.history.export.lines import BadExport, Lines


def test_the_wrong_file_is_refused_without_reading_its_one_long_line():
    file = io.StringIO("[" + "{}," * 1_000_000 + "{}]")
    with pytest.raises(BadExport, match="looks like a JSON array"):
        Lines(file, "big.json")
    assert file.tell() < 100_000
