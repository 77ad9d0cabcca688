import threading

import pytest

from enactor.drivers.tools.builtin.workspace import workspace_tools
from enactor.drivers.tools.tool import ToolContext, ToolError


class Model:
    """Calls tools as a model would, with everything approved."""

    def __init__(self, tools, context):
        self.tools, self.context = {each.name: each for each in tools}, context

    async def call(self, name, **arguments):
        """The text of a call that must succeed."""
        result = await self.tools[name].prepare(arguments).run(self.context)
        assert isinstance(result, str), result
        return result

    async def fail(self, name, **arguments):
        """The text of a call that must be refused or go wrong."""
        try:
            result = await self.tools[name].prepare(arguments).run(self.context)
        except ToolError as error:
            return str(error)
        assert not isinstance(result, str), result
        assert result.is_error
        return result.content[0].text

    def preview(self, name, **arguments):
        return self.tools[name].prepare(arguments).preview()


@pytest.fixture
def context():
    return ToolContext("ticket-17", "key-1", threading.Event(), deps={"region": "eu"})


@pytest.fixture
def root(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def equip(root, context):
    return lambda **options: Model(workspace_tools(root, **options), context)


@pytest.fixture
def model(equip):
    return equip()
