"""What a tool is given beside its arguments, and what it raises to refuse a call."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from enactor.engine.errors import BadInput, EnactorError, InDoubt, Pause

interceptor: ContextVar[Callable[[Any, Sequence[Any], Mapping[str, Any]], Any] | None] = ContextVar(
    "tool", default=None
)
"""Inside a workflow's function: what is called in place of a tool, with the tool and its arguments."""

ungated_step: ContextVar[str | None] = ContextVar("ungated_step", default=None)
"""Inside another framework's tool whose risk has not been declared: its name."""

in_rerun: ContextVar[bool] = ContextVar("in_rerun", default=False)
"""Inside the user's code that a rerun really runs, such as a read-only tool, a validator or a model's callback."""


def refuse_if_ungated(name: str) -> None:
    """A framework takes a risky tool for a plain function, so it would run with no approval."""
    if step := ungated_step.get():
        raise BadInput(
            f"{name} is risky, and did not run: it was called as part of another framework's tool {step!r}, which "
            f'needs no approval. Declare that one, as in {{"{step}": {{"risky": True}}}}.'
        )


def refuse_in_workflow(what: str, remedy: str = "Do it in a @tool.") -> None:
    """For what changes the store. No code that a rerun runs may do that either."""
    if interceptor.get():
        raise BadInput(f"{what} in a workflow's function would happen again each time that is replayed. {remedy}")
    if in_rerun.get():
        raise Pause("rerun", f"{what} has an effect, so the rerun stopped there.")


class ToolError(EnactorError):
    """A call failed or is not allowed, and the tool knows that for sure. The message is meant for the model."""


@dataclass(frozen=True)
class ToolContext:
    """Given to any parameter annotated with this class. The model never sees that parameter."""

    enactment: str
    key: str
    """The idempotency key: the same for every attempt at this call, and for no other call."""
    cancelled: threading.Event
    """Set when the result is no longer wanted. A sync tool that takes long should watch it."""
    deps: Any = None
    """The user's own objects, such as a database connection. They are never stored."""
    labels: Mapping[str, str] = field(default_factory=dict)
    sender: str | None = None
    """Who sent the message that the agent is working on."""
    approver: str | None = None
    """Who approved this call, or its plan. A deadline approves as `engine`."""

    def raise_if_cancelled(self) -> None:
        """The way to stop early. Returning would count as having finished."""
        if self.cancelled.is_set():
            raise InDoubt("The call was stopped.")

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot be told of a cancellation."""
        return _uncancellable, ({**vars(self), "cancelled": None},)


def _uncancellable(fields: dict[str, Any]) -> ToolContext:
    return ToolContext(**{**fields, "cancelled": threading.Event()})
