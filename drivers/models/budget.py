"""What one prompt may cost."""

from dataclasses import dataclass

from enactor.engine.errors import BadInput, Pause
from enactor.nets.calls import Ready

MAX_STEPS = 40


@dataclass(frozen=True)
class Budget:
    """Checked before each model step, so the step that crosses a limit is allowed to finish."""

    max_steps: int = MAX_STEPS
    max_tokens: int | None = None
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if not ((limit is None and name != "max_steps") or (isinstance(limit, int | float) and limit > 0)):
                raise BadInput(f"{name} must be a positive number, not {limit!r}.")

    def check(self, ready: Ready, seconds: float) -> None:
        """Raises Pause, named for the limit."""
        for name, spent, unit in (
            ("max_steps", ready.steps, "steps"),
            ("max_tokens", ready.tokens, "tokens"),
            ("max_seconds", seconds, "seconds"),
        ):
            if (limit := getattr(self, name)) is not None and spent >= limit:
                raise Pause(name, f"This prompt has taken {spent:,.0f} {unit}. Resume with a higher {name}.")
