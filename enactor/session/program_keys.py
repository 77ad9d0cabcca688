"""The key by which a worker knows the code that a stored run needs.

A net is known by its name, version and structure. Agents of one shape share all three, so an agent is known by
its name too, or if it has none, by all that it tells its model. A schedule needs the code that its runs need.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from enactor.drivers.agent.answers import ASKING
from enactor.engine.kernel.driver import Program
from enactor.engine.log.reading import Log
from enactor.engine.log.store import SCHEDULE_NET
from enactor.engine.net.structure import Json, outline, structure_of
from enactor.nets.agent.shapes import DEPS, NAME, SYSTEM_FUNCTION
from enactor.nets.schedule_options import NEEDS
from enactor.nets.workflow import WORKFLOW

WITH_DEPS = " with deps"
UNNAMED = "an unnamed agent"


def app_name(program: Program) -> str:
    """What stays the same from one version of an app to the next."""
    if "agent" in program.settings:
        return f"agent {program.settings[NAME]!r}" if NAME in program.settings else UNNAMED
    return f"{'workflow' if WORKFLOW in program.settings else 'net'} {program.net.name!r}"


def key_of_program(program: Program) -> str:
    return key_of(structure_of(program.net).data, to_jsonable_python(program.settings, inf_nan_mode="null"))


def is_run_of(program_key: str, log: Log) -> bool:
    """Whether the code with this key can run it. Deps do no harm to a run that was started without any."""
    state = log.state()
    needed = key_of(log.store.structure(state.fingerprint), settings := log.settings(state))
    return NEEDS not in settings and needed in (program_key, program_key.removesuffix(WITH_DEPS))


def key_of(structure: Json, settings: Mapping[str, Any]) -> str:
    if structure["name"] == SCHEDULE_NET:
        return str(settings[NEEDS])
    net = f"net {structure['name']!r} version {structure['version']!r} ({_digest(outline(structure))})"
    if WORKFLOW in settings:
        return f"workflow {settings[WORKFLOW]!r} on {net}{WITH_DEPS * (DEPS in settings)}"
    if "agent" not in settings:
        return net
    if "examined_call" in structure["places"]:
        net += " with the same rules"
    net += WITH_DEPS * (DEPS in settings)
    if name := settings.get(NAME):
        return f"agent {name!r} on {net}"
    models = [(each.get("provider"), each.get("name")) for each in settings["models"]]
    return f"{UNNAMED} ({_digest([models, _model_input(settings)])}) on {net}"


def _model_input(settings: Mapping[str, Any]) -> list[object]:
    """What the model is told. Of a schema only field names count, so a pydantic upgrade orphans no run."""
    system, output = settings.get("system"), settings.get("output")
    if output:
        system = system.rpartition(ASKING)[0] if system else system
    tools = [(each["name"], each["description"], _fields(each["parameters"])) for each in settings.get("tools", ())]
    return [settings.get(SYSTEM_FUNCTION, system), tools, output and _fields(output), settings.get("working folder")]


def _fields(schema: Json) -> list[str]:
    return sorted(schema.get("properties", ()))


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
