"""Enactor: durable agents and workflows on coloured Petri nets.

Names are imported when first used, so that `enactor --help` and the pure kernel load no database or HTTP library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from enactor.display import register as _register_displays

if TYPE_CHECKING:
    from enactor.agent import Agent
    from enactor.auditing import Audit
    from enactor.board import Board, Change
    from enactor.contextual import Contextual, prompt
    from enactor.database import Database, connect
    from enactor.drivers.models.model import ModelError
    from enactor.drivers.models.race import fallback, race
    from enactor.drivers.models.registry import model
    from enactor.drivers.models.scripted import Reply, Scripted, call
    from enactor.drivers.tools.mcp import McpTools, mcp_tools
    from enactor.drivers.tools.tool import ToolContext, ToolError, tool
    from enactor.drivers.tools.workspace import workspace_tools
    from enactor.engine.analysis.properties import (
        always,
        at_most,
        can_finish,
        ends_empty,
        never,
        never_fires,
        only_after,
    )
    from enactor.engine.arcs import const, exactly, free, inhibit, many, one_of, optional, read, take, take_all
    from enactor.engine.driver import Completion, Policy, Workitem
    from enactor.engine.errors import BadInput, DriverError, EnactorError, InDoubt, Pause, Refused, Stale, StoreError
    from enactor.engine.history.ancestry import Lineage
    from enactor.engine.history.diffing import Diff
    from enactor.engine.history.verdicts import Replay
    from enactor.engine.log.work import Safety
    from enactor.engine.net import Fragment
    from enactor.engine.places import Place, Tokens
    from enactor.engine.seq import Seq
    from enactor.engine.snakes import to_snakes
    from enactor.formats import from_pnml, from_snakes
    from enactor.inbox import Waiting
    from enactor.net import Net
    from enactor.nets.messages import Call, Image, Message, Output, Text
    from enactor.nets.todos import Todo, TodoError
    from enactor.otel import instrument
    from enactor.past import Past
    from enactor.run import Run
    from enactor.turns import Unanswered
    from enactor.worker import Worker

_HOMES = {
    "agent": "Agent",
    "auditing": "Audit",
    "board": "Board Change",
    "contextual": "Contextual prompt",
    "database": "Database connect",
    "drivers.models.model": "ModelError",
    "drivers.models.race": "fallback race",
    "drivers.models.registry": "model",
    "drivers.models.scripted": "Reply Scripted call",
    "drivers.tools.mcp": "McpTools mcp_tools",
    "drivers.tools.tool": "ToolContext ToolError tool",
    "drivers.tools.workspace": "workspace_tools",
    "engine.analysis.properties": "always at_most can_finish ends_empty never never_fires only_after",
    "engine.arcs": "const exactly free inhibit many one_of optional read take take_all",
    "engine.driver": "Completion Policy Workitem",
    "engine.errors": "BadInput DriverError EnactorError InDoubt Pause Refused Stale StoreError",
    "engine.history.ancestry": "Lineage",
    "engine.history.diffing": "Diff",
    "engine.history.verdicts": "Replay",
    "engine.log.work": "Safety",
    "engine.net": "Fragment",
    "engine.places": "Place Tokens",
    "engine.seq": "Seq",
    "engine.snakes": "to_snakes",
    "formats": "from_pnml from_snakes",
    "inbox": "Waiting",
    "net": "Net",
    "nets.messages": "Call Image Message Output Text",
    "nets.todos": "Todo TodoError",
    "otel": "instrument",
    "past": "Past",
    "run": "Run",
    "turns": "Unanswered",
    "worker": "Worker",
}

__all__ = [
    "Agent",
    "Audit",
    "BadInput",
    "Board",
    "Call",
    "Change",
    "Completion",
    "Contextual",
    "Database",
    "Diff",
    "DriverError",
    "EnactorError",
    "Fragment",
    "Image",
    "InDoubt",
    "Lineage",
    "McpTools",
    "Message",
    "ModelError",
    "Net",
    "Output",
    "Past",
    "Pause",
    "Place",
    "Policy",
    "Refused",
    "Replay",
    "Reply",
    "Run",
    "Safety",
    "Scripted",
    "Seq",
    "Stale",
    "StoreError",
    "Text",
    "Todo",
    "TodoError",
    "Tokens",
    "ToolContext",
    "ToolError",
    "Unanswered",
    "Waiting",
    "Worker",
    "Workitem",
    "always",
    "at_most",
    "call",
    "can_finish",
    "connect",
    "const",
    "ends_empty",
    "exactly",
    "fallback",
    "free",
    "from_pnml",
    "from_snakes",
    "inhibit",
    "instrument",
    "many",
    "mcp_tools",
    "model",
    "never",
    "never_fires",
    "one_of",
    "only_after",
    "optional",
    "prompt",
    "race",
    "read",
    "take",
    "take_all",
    "to_snakes",
    "tool",
    "workspace_tools",
]

_register_displays()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(f"enactor.{module}"), name)
                return value
        raise AttributeError(f"module 'enactor' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
