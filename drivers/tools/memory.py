"""The scratchpad and to-do tools as a model sees them. A net, not a driver, answers their calls."""

from functools import cache

from enactor.drivers.models.model import ToolSpec
from enactor.drivers.tools.signature import Untitled
from enactor.nets.agent.memory import TOOLS


@cache
def memory_spec(name: str) -> ToolSpec:
    schema = TOOLS[name].model_json_schema(schema_generator=Untitled)
    schema.pop("title", None)
    return ToolSpec(name, schema.pop("description"), schema)
