"""Which code a stored run needs, and whether a worker has it. Stored data only picks among the apps given."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from enactor.agent import Agent
from enactor.cli_agent.agent import BuiltInAgent
from enactor.cli_agent.options import WORKSPACE, Options
from enactor.engine.errors import BadInput
from enactor.engine.log.reading import Log
from enactor.engine.log.store import SCHEDULE_NET
from enactor.engine.runtime.worker import RegisteredProgram
from enactor.net import Net
from enactor.nets.agent.loop import MODEL, TOOLS
from enactor.nets.agent.rules.gate import RULES
from enactor.nets.agent.shapes import NetName
from enactor.nets.schedule_options import NEEDS
from enactor.runnable import AppConfig, Runnable, config_of, program_of, scheduler_of
from enactor.session.program_keys import WITH_DEPS, key_of, key_of_program

T = TypeVar("T")

BUILT_IN = "the built-in agent"


class Apps:
    """The user's agents, nets and workflows."""

    def __init__(self, apps: Sequence[Runnable]) -> None:
        self._by_key: dict[str, RegisteredProgram] = {}
        configs: dict[str, AppConfig] = {}
        self._schedulers: dict[str, RegisteredProgram] = {}
        for app in dict.fromkeys(apps):
            program = program_of(app)
            key = _key(key_of_program(program), program.settings)
            if key in self._by_key:
                kind = "Agent" if isinstance(app, Agent) else "workflow"
                remedy = "Give each its own version=" if isinstance(app, Net) else f"Give each {kind} its own name="
                raise BadInput(f"A worker could not tell two of these apps' runs apart: both are {key}. {remedy}.")
            self._by_key[key] = RegisteredProgram(program, config_of(app).hooks)
            self._schedulers[key] = RegisteredProgram(scheduler_of(app))
            configs[key] = config_of(app)
        self._by_key, self._schedulers = _also_without_deps(self._by_key), _also_without_deps(self._schedulers)
        self.configs = _also_without_deps(configs)
        self.nets: Collection[str] = sorted({SCHEDULE_NET, *(each.program.net.name for each in self._by_key.values())})
        self.programs: Collection[str] = list(self._by_key)
        self.roles: Collection[str] = {role for each in self._by_key.values() for role in each.program.drivers}

    def recognise(self, log: Log) -> tuple[str, RegisteredProgram | None]:
        key, settings = _recorded(log)
        return key, (self._schedulers if NEEDS in settings else self._by_key).get(key)


class BuiltIn:
    """The command line's agent, made again for each run from its recorded settings."""

    nets: Collection[str] = get_args(NetName)
    programs: Collection[str] = (BUILT_IN,)
    roles: Collection[str] = (MODEL, TOOLS, RULES)

    def __init__(self, store_path: Path | None) -> None:
        self._store_path = store_path

    def recognise(self, log: Log) -> tuple[str, RegisteredProgram | None]:
        key, settings = _recorded(log)
        if key != BUILT_IN:
            return key, None
        return key, RegisteredProgram(program_of(BuiltInAgent(Options(), settings, self._store_path)))


def _also_without_deps(by_key: dict[str, T]) -> dict[str, T]:
    """Deps do no harm to a run that was started without any."""
    return {key.removesuffix(WITH_DEPS): each for key, each in by_key.items()} | by_key


def _recorded(log: Log) -> tuple[str, Mapping[str, Any]]:
    state = log.state()
    settings = log.settings(state)
    return _key(key_of(log.store.structure(state.fingerprint), settings), settings), settings


def _key(key: str, settings: Mapping[str, Any]) -> str:
    return BUILT_IN if WORKSPACE in settings else key
