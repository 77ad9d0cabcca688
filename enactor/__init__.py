"""Enactor: durable agents and workflows on coloured Petri nets. docs/reference.md lists what is public.

`__all__` has what a program calls, builds or catches. The types that it is only ever handed, such as `Report`, are
imported `as` themselves: they are there for annotations, and stay out of the way otherwise.

Names are imported when first used, so that `enactor --help` and the pure kernel load no database or HTTP library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from enactor.notebook import register as _register_notebook

if TYPE_CHECKING:
    from enactor.agent import Agent
    from enactor.board import Board
    from enactor.board import Change as Change
    from enactor.contextual.base import Contextual, prompt
    from enactor.contextual.turns import Unanswered
    from enactor.database import Database, connect
    from enactor.drivers.agent.deps import RunInfo as RunInfo
    from enactor.drivers.agent.race import Race as Race
    from enactor.drivers.agent.race import fallback, race
    from enactor.drivers.models.http.remote import RemoteModel as RemoteModel
    from enactor.drivers.models.model import Model as Model
    from enactor.drivers.models.model import ModelError
    from enactor.drivers.models.model import Request as Request
    from enactor.drivers.models.providers.registry import model
    from enactor.drivers.models.scripted import Reply, Scripted, call
    from enactor.drivers.tools.builtin.workspace import workspace_tools
    from enactor.drivers.tools.mcp import McpTools as McpTools
    from enactor.drivers.tools.mcp import mcp_tools
    from enactor.drivers.tools.tool import Tool as Tool
    from enactor.drivers.tools.tool import ToolContext, ToolError, tool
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
    from enactor.engine.history.audit.admin import Deletion as Deletion
    from enactor.engine.history.audit.erasure import Erasure as Erasure
    from enactor.engine.history.audit.examination import Fault as Fault
    from enactor.engine.history.diff import Diff as Diff
    from enactor.engine.history.diff import SequenceChange as SequenceChange
    from enactor.engine.history.export.reader import Imported as Imported
    from enactor.engine.history.fork_tree import Branch as Branch
    from enactor.engine.history.lineage import Lineage as Lineage
    from enactor.engine.history.migration.migrator import Fit as Fit
    from enactor.engine.history.points import LiveWork as LiveWork
    from enactor.engine.history.points import StoredToken as StoredToken
    from enactor.engine.history.replay.findings import Divergence as Divergence
    from enactor.engine.history.replay.findings import Replay as Replay
    from enactor.engine.interchange.to_snakes import to_snakes
    from enactor.engine.kernel.driver import Child as Child
    from enactor.engine.kernel.driver import Completion as Completion
    from enactor.engine.kernel.driver import Workitem
    from enactor.engine.log.reading import Entry as Entry
    from enactor.engine.log.store import Status as Status
    from enactor.engine.log.store import Summary as Summary
    from enactor.engine.net.arcs import const, exactly, free, inhibit, many, one_of, optional, read, take, take_all
    from enactor.engine.net.definition import Fragment
    from enactor.engine.net.marking import Marking as Marking
    from enactor.engine.net.places import Constant as Constant
    from enactor.engine.net.places import Place, Tokens
    from enactor.engine.net.seq import Seq
    from enactor.engine.runtime.subscriptions import Preview as Preview
    from enactor.engine.runtime.subscriptions import Subscription as Subscription
    from enactor.formats import from_pnml, from_snakes
    from enactor.inbox import Started as Started
    from enactor.inbox import Waiting
    from enactor.net import Net
    from enactor.nets.agent.approvals import Decision as Decision
    from enactor.nets.agent.approvals import RiskyCall as RiskyCall
    from enactor.nets.agent.messages import Call, Image, Message, Text
    from enactor.nets.agent.messages import Result as Result
    from enactor.nets.agent.messages import Usage as Usage
    from enactor.nets.agent.todos import Todo as Todo
    from enactor.nets.agent.todos import TodoError
    from enactor.notebook.widget import Widget as Widget
    from enactor.otel import instrument
    from enactor.otel.tracing import Tracing as Tracing
    from enactor.past import Past as Past
    from enactor.run import Run
    from enactor.session.auditor import Audit as Audit
    from enactor.session.follower import Follower as Follower
    from enactor.session.listing import History as History
    from enactor.workers.worker import Worker

_HOMES = {
    "agent": "Agent",
    "session.auditor": "Audit",
    "board": "Board Change",
    "contextual.base": "Contextual prompt",
    "database": "Database connect",
    "drivers.agent.deps": "RunInfo",
    "drivers.models.model": "Model ModelError Request",
    "drivers.agent.race": "Race fallback race",
    "drivers.models.providers.registry": "model",
    "drivers.models.http.remote": "RemoteModel",
    "drivers.models.scripted": "Reply Scripted call",
    "drivers.tools.mcp": "McpTools mcp_tools",
    "drivers.tools.tool": "Tool ToolContext ToolError tool",
    "drivers.tools.builtin.workspace": "workspace_tools",
    "engine.analysis.findings": "Finding",
    "engine.analysis.properties": "Property always at_most can_finish ends_empty never never_fires only_after",
    "engine.analysis.report": "Report",
    "engine.analysis.traces": "Trace",
    "engine.net.arcs": "const exactly free inhibit many one_of optional read take take_all",
    "engine.kernel.driver": "Child Completion Workitem",
    "engine.errors": (
        "BadInput DriverError EnactorError InDoubt MalformedNet NetChanged Owned Refused Stale StoreError UnknownId"
    ),
    "engine.history.lineage": "Lineage",
    "engine.history.audit.examination": "Fault",
    "engine.history.audit.admin": "Deletion",
    "engine.history.diff": "Diff SequenceChange",
    "engine.history.audit.erasure": "Erasure",
    "engine.history.fork_tree": "Branch",
    "engine.history.export.reader": "Imported",
    "engine.history.migration.migrator": "Fit",
    "engine.history.points": "LiveWork StoredToken",
    "engine.history.replay.findings": "Divergence Replay",
    "engine.log.reading": "Entry",
    "engine.net.marking": "Marking",
    "engine.net.definition": "Fragment",
    "engine.net.places": "Constant Place Tokens",
    "engine.runtime.subscriptions": "Preview Subscription",
    "engine.net.seq": "Seq",
    "engine.interchange.to_snakes": "to_snakes",
    "engine.log.store": "Status Summary",
    "session.follower": "Follower",
    "formats": "from_pnml from_snakes",
    "inbox": "Started Waiting",
    "session.listing": "History",
    "net": "Net",
    "nets.agent.approvals": "Decision RiskyCall",
    "nets.agent.messages": "Call Image Message Result Text Usage",
    "nets.agent.todos": "Todo TodoError",
    "otel": "instrument",
    "otel.tracing": "Tracing",
    "past": "Past",
    "run": "Run",
    "contextual.turns": "Unanswered",
    "notebook.widget": "Widget",
    "workers.worker": "Worker",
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

_register_notebook()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(f"enactor.{module}"), name)
                return value
        raise AttributeError(f"module 'enactor' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
