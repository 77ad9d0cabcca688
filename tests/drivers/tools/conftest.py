import threading

import pytest

from enactor.drivers.tools.tool import ToolContext


@pytest.fixture
def context():
    return ToolContext("ticket-17", "key-1", threading.Event(), deps={"region": "eu"})
