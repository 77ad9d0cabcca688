"""What can be set of the built-in agent, under the names of the command line's flags."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import get_args

from enactor.engine.errors import BadInput
from enactor.nets.agent.shapes import NetName

WORKSPACE = "workspace"
"""The setting that marks a run as the built-in agent's. Any other needs --app."""

PASS_ENV = "pass_env"
"""The setting that names the shell's further variables. Their values are never recorded."""

LIMITS = ("max_steps", "max_tokens", "max_seconds")


@dataclass(frozen=True)
class Options:
    """What was given on the command line. What was not is as recorded, or else the default."""

    net: str | None = None
    model: Sequence[str] | None = None
    base_url: Sequence[str] | None = None
    stagger: float | None = None
    context_tokens: int | None = None
    max_output_tokens: int | None = None
    max_steps: int | None = None
    max_tokens: int | None = None
    max_seconds: float | None = None
    pass_env: Sequence[str] | None = None
    workspace: str | None = None
    system: str | None = None
    allow_risky: bool | None = None

    def __post_init__(self) -> None:
        if self.net not in (None, *get_args(NetName)):
            raise BadInput(f"--net is one of {', '.join(get_args(NetName))}, not {self.net!r}.")
        for name in ("max_steps", "max_tokens", "context_tokens", "max_output_tokens"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise BadInput(f"{flag(name)} must be 1 or more, not {count}.")
        if self.max_seconds is not None and not 0 < self.max_seconds < math.inf:
            raise BadInput(f"--max-seconds must be a number above 0, not {self.max_seconds:g}.")
        if self.stagger is not None and not self.stagger >= 0:
            raise BadInput(f"--stagger must be 0 or more seconds, or inf, not {self.stagger:g}.")

    @property
    def flags(self) -> list[str]:
        return [flag(each.name) for each in fields(self) if getattr(self, each.name) is not None]


def flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"
