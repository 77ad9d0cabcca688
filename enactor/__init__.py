"""Enactor: durable agents and workflows on coloured Petri nets. docs/reference.md lists what is public.

`__all__` has what a program calls, builds or catches. The types that it is only ever handed, such as `Report`, are
imported `as` themselves: they are there for annotations, and stay out of the way otherwise.

Names are imported when first used, so that `enactor --help` and the pure kernel load no database or HTTP library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from enactor.display import register as _register_displays

if TYPE_CHECKING:
    from enactor.agent import Agent
    from enactor.auditing import Audit as Audit
    from enactor.board import Board
    from enactor.board import Change as Change
    from enactor.contextual import Contextual, prompt
    from enactor.database import Database, connect
    from enactor.drivers.deps import RunInfo as RunInfo
    from enactor.drivers.models.model import Model as Model
    from enactor.drivers.models.model import ModelError
    from enactor.drivers.models.model import Request as Request
    from enactor.drivers.models.race import Race as Race
    from enactor.drivers.models.race import fallback, race
    from enactor.drivers.models.registry import model
    from enactor.drivers.models.remote import RemoteModel as RemoteModel
    from enactor.drivers.models.scripted import Reply, Scripted, call
    from enactor.drivers.tools.mcp import McpTools as McpTools
    from enactor.drivers.tools.mcp import mcp_tools
    from enactor.drivers.tools.tool import Tool as Tool
    from enactor.drivers.tools.tool import ToolContext, ToolError, tool
    from enactor.drivers.tools.workspace import workspace_tools
    from enactor.engine.analysis.findings import Finding as Finding
    from enactor.engine.analysis.properties import Property as Property
    from enactor.engine.analysis.properties import (
        always,
        at_most,
        can_finish,
        ends_empty,
        never,
        never_fires,
        only_after,
    )
    from enactor.engine.analysis.report import Report as Report
    from enactor.engine.analysis.traces import Trace as Trace
    from enactor.engine.arcs import const, exactly, free, inhibit, many, one_of, optional, read, take, take_all
    from enactor.engine.driver import Child as Child
    from enactor.engine.driver import Completion as Completion
    from enactor.engine.driver import Workitem
    from enactor.engine.errors import (
        BadInput,
        DriverError,
        EnactorError,
        InDoubt,
        MalformedNet,
        NetChanged,
        Owned,
        Refused,
        Stale,
        StoreError,
        UnknownId,
    )
    from enactor.engine.history.ancestry import Lineage as Lineage
    from enactor.engine.history.audit import Fault as Fault
    from enactor.engine.history.custody import Deletion as Deletion
    from enactor.engine.history.diffing import Diff as Diff
    from enactor.engine.history.diffing import SequenceChange as SequenceChange
    from enactor.engine.history.erasing import Erasure as Erasure
    from enactor.engine.history.family import Branch as Branch
    from enactor.engine.history.importing import Imported as Imported
    from enactor.engine.history.migrating import Fit as Fit
    from enactor.engine.history.points import LiveWork as LiveWork
    from enactor.engine.history.points import StoredToken as StoredToken
    from enactor.engine.history.verdicts import Divergence as Divergence
    from enactor.engine.history.verdicts import Replay as Replay
    from enactor.engine.log.reading import Entry as Entry
    from enactor.engine.marking import Marking as Marking
    from enactor.engine.net import Fragment
    from enactor.engine.places import Constant as Constant
    from enactor.engine.places import Place, Tokens
    from enactor.engine.runtime.subscriptions import Preview as Preview
    from enactor.engine.runtime.subscriptions import Subscription as Subscription
    from enactor.engine.seq import Seq
    from enactor.engine.snakes import to_snakes
    from enactor.engine.store import Status as Status
    from enactor.engine.store import Summary as Summary
    from enactor.following import Follower as Follower
    from enactor.formats import from_pnml, from_snakes
    from enactor.inbox import Started as Started
    from enactor.inbox import Waiting
    from enactor.listing import History as History
    from enactor.net import Net
    from enactor.nets.approvals import Decision as Decision
    from enactor.nets.approvals import RiskyCall as RiskyCall
    from enactor.nets.messages import Call, Image, Message, Text
    from enactor.nets.messages import Result as Result
    from enactor.nets.messages import Usage as Usage
    from enactor.nets.todos import Todo as Todo
    from enactor.nets.todos import TodoError
    from enactor.otel import instrument
    from enactor.otel.tracing import Tracing as Tracing
    from enactor.past import Past as Past
    from enactor.run import Run
    from enactor.turns import Unanswered
    from enactor.widget import Widget as Widget
    from enactor.worker import Worker

_HOMES = {
    "agent": "Agent",
    "auditing": "Audit",
    "board": "Board Change",
    "contextual": "Contextual prompt",
    "database": "Database connect",
    "drivers.deps": "RunInfo",
    "drivers.models.model": "Model ModelError Request",
    "drivers.models.race": "Race fallback race",
    "drivers.models.registry": "model",
    "drivers.models.remote": "RemoteModel",
    "drivers.models.scripted": "Reply Scripted call",
    "drivers.tools.mcp": "McpTools mcp_tools",
    "drivers.tools.tool": "Tool ToolContext ToolError tool",
    "drivers.tools.workspace": "workspace_tools",
    "engine.analysis.findings": "Finding",
    "engine.analysis.properties": "Property always at_most can_finish ends_empty never never_fires only_after",
    "engine.analysis.report": "Report",
    "engine.analysis.traces": "Trace",
    "engine.arcs": "const exactly free inhibit many one_of optional read take take_all",
    "engine.driver": "Child Completion Workitem",
    "engine.errors": (
        "BadInput DriverError EnactorError InDoubt MalformedNet NetChanged Owned Refused Stale StoreError UnknownId"
    ),
    "engine.history.ancestry": "Lineage",
    "engine.history.audit": "Fault",
    "engine.history.custody": "Deletion",
    "engine.history.diffing": "Diff SequenceChange",
    "engine.history.erasing": "Erasure",
    "engine.history.family": "Branch",
    "engine.history.importing": "Imported",
    "engine.history.migrating": "Fit",
    "engine.history.points": "LiveWork StoredToken",
    "engine.history.verdicts": "Divergence Replay",
    "engine.log.reading": "Entry",
    "engine.marking": "Marking",
    "engine.net": "Fragment",
    "engine.places": "Constant Place Tokens",
    "engine.runtime.subscriptions": "Preview Subscription",
    "engine.seq": "Seq",
    "engine.snakes": "to_snakes",
    "engine.store": "Status Summary",
    "following": "Follower",
    "formats": "from_pnml from_snakes",
    "inbox": "Started Waiting",
    "listing": "History",
    "net": "Net",
    "nets.approvals": "Decision RiskyCall",
    "nets.messages": "Call Image Message Result Text Usage",
    "nets.todos": "Todo TodoError",
    "otel": "instrument",
    "otel.tracing": "Tracing",
    "past": "Past",
    "run": "Run",
    "turns": "Unanswered",
    "widget": "Widget",
    "worker": "Worker",
}

__all__ = [
    "Agent",
    "BadInput",
    "Board",
    "Call",
    "Contextual",
    "Database",
    "DriverError",
    "EnactorError",
    "Fragment",
    "Image",
    "InDoubt",
    "MalformedNet",
    "Message",
    "ModelError",
    "Net",
    "NetChanged",
    "Owned",
    "Place",
    "Refused",
    "Reply",
    "Run",
    "Scripted",
    "Seq",
    "Stale",
    "StoreError",
    "Text",
    "TodoError",
    "Tokens",
    "ToolContext",
    "ToolError",
    "Unanswered",
    "UnknownId",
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
