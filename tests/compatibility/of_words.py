"""The words that programs compare with, and the structures that waiting runs depend on."""

import json
from hashlib import sha256
from itertools import product
from typing import get_args

from enactor import Status, workspace_tools
from enactor.board import _net as board_net
from enactor.cli.context import Exit
from enactor.drivers.models.model import Fault
from enactor.drivers.models.providers.registry import PROVIDERS
from enactor.engine.analysis.findings import Verdict
from enactor.engine.log.commands import Verb
from enactor.engine.log.events import Kind
from enactor.engine.log.work import Phase, Safety
from enactor.engine.net.structure import outline, structure_of
from enactor.nets.agent import memory
from enactor.nets.agent.shapes import Shape, agent_net
from enactor.nets.agent.todos import TodoStatus
from tests.compatibility import reference

OPTIONS = {
    "plain": {},
    "conversation": {"conversation": True},
    "no steering": {"steering_slots": 0},
    "planning": {"planning": True},
    "output": {"typed": True},
    "deadline approves": {"on_deadline": "approve"},
    "deadline denies": {"on_deadline": "deny"},
    "all": {"conversation": True, "planning": True, "typed": True, "on_deadline": "deny"},
}


def surface():
    return {
        "exit codes": [f"{each.value} {each.name.lower()}" for each in Exit],
        "statuses": list(Status),
        "event kinds": list(Kind),
        "phases": list(Phase),
        "safeties": list(Safety),
        "mail verbs": list(Verb),
        "verdicts": [repr(each.value) for each in Verdict],
        "to-do statuses": list(get_args(TodoStatus)),
        "model faults": list(get_args(Fault)),
        "providers": list(PROVIDERS),
        "tools": [*(each.name for each in workspace_tools()), *memory.TOOLS],
        "environment": _variables(),
        **_nets(),
    }


def _variables():
    folders = [reference.ROOT / name for name in ("enactor", "engine", "drivers")]
    source = "".join(path.read_text() for folder in folders for path in folder.rglob("*.py"))
    return [name for name in reference.variables() if f'"{name}"' in source]


def _nets():
    """A run is refused by a net whose outline differs from its own. Any change to these needs a migration."""
    found = {"net board": [_digest(board_net())]}
    for net, (name, options) in product(("react", "gate", "plan", "plan+gate"), OPTIONS.items()):
        if "gate" not in net and name.startswith("deadline"):
            continue
        shape = Shape(net, **options | ({} if "gate" in net else {"on_deadline": None}))
        found.setdefault(f"net {net}", []).append(f"{name} {_digest(agent_net(shape))}")
    return found


def _digest(net):
    return sha256(json.dumps(outline(structure_of(net).data), sort_keys=True).encode()).hexdigest()[:12]
