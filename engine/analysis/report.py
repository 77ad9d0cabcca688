"""What a check found."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from enactor.engine.analysis.findings import Finding
from enactor.engine.analysis.rules import Invariant, Rules, place_invariants


@dataclass(repr=False)
class Report:
    """It is true if every finding holds. The figures are None where the search did not get far enough to give them."""

    net: str
    mode: str
    places: int
    transitions: int
    findings: Sequence[Finding]
    rules: Rules
    limit: str | None = None
    """Why the search stopped short."""
    bounds: Sequence[str] = ()
    """The samples and reductions to which the figures are limited."""
    states: int | None = None
    edges: int | None = None
    max_tokens_per_marking: int | None = None
    place_bounds: dict[str, int] | None = None
    bounded: bool | None = None
    deadlock: bool | None = None
    """Whether some reachable marking enables nothing. A proper end counts."""
    deadlock_other_than_final: bool | None = None
    dead_transitions: list[str] | None = None
    sound: bool | None = None
    """None unless it is a workflow net with one token, in its source."""
    unsound_because: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(finding.ok for finding in self.findings)

    @property
    def max_tokens_in_place(self) -> int | None:
        return None if self.place_bounds is None else max(self.place_bounds.values(), default=0)

    @cached_property
    def invariants(self) -> list[Invariant]:
        return place_invariants(self.rules)

    def require(self) -> "Report":
        """For a test: raise AssertionError, with the whole report, unless every finding holds."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))
        return self

    def json(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if name not in ("findings", "rules", "invariants")}
        return {
            "ok": self.ok,
            **figures,
            "max_tokens_in_place": self.max_tokens_in_place,
            "has_dead_transitions": None if self.dead_transitions is None else bool(self.dead_transitions),
            "invariants": list(map(str, self.invariants)),
            "findings": [finding.json() for finding in self.findings],
        }

    @property
    def heading(self) -> str:
        size = f"{self.states:,} states and {self.edges:,} edges" if self.states else f"stopped: {self.limit}"
        sound = "" if self.sound is None else "; a sound workflow" if self.sound else "; an unsound workflow"
        return f"{self.net}: {self.places} places, {self.transitions} transitions; {self.mode} check, {size}{sound}"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [self.heading]
        for finding in self.findings:
            lines.append(f"  {finding.verdict}: {finding.claim}")
            lines += [
                textwrap.indent(str(each), " " * 6)
                for each in (finding.detail, finding.assumption, finding.trace)
                if each
            ]
        return "\n".join(lines)
