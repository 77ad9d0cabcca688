"""The colours that an agent's loop moves about, apart from its dialog.

These classes are part of the stored format. A new field needs a default, and none may be renamed.
"""

from typing import Annotated, Literal

from pydantic import Field

from enactor.nets.messages import Call, Frozen, Output, Result, Text, sparse


class Ready(Frozen):
    """The model's turn, and what the current prompt has cost so far."""

    steps: int = sparse(0)
    tokens: int = sparse(0)


class Round(Frozen):
    """A reply whose calls are under way."""

    calls: int
    then: Ready


class Safe(Frozen):
    kind: Literal["safe"] = "safe"
    index: int = sparse(0)
    """Its position among the calls of its reply."""
    call: Call


class Risky(Frozen):
    kind: Literal["risky"] = "risky"
    index: int = sparse(0)
    call: Call


Pending = Annotated[Safe | Risky, Field(discriminator="kind")]


class Approved(Frozen):
    """A call exactly as it may run."""

    index: int = sparse(0)
    call: Call
    edited: bool = sparse(False)


class Settled(Frozen):
    index: int = sparse(0)
    result: Result


def settle(pending: Safe | Risky | Approved, output: str | Output, preface: str | None = None) -> Settled:
    """Pair a call with its result. The net does this, so no driver can answer the wrong call."""
    content, is_error = ((Text(text=output),), False) if isinstance(output, str) else (output.content, output.is_error)
    opening = (Text(text=preface),) if preface else ()
    result = Result(call_id=pending.call.id, content=(*opening, *content), is_error=is_error)
    return Settled(index=pending.index, result=result)
