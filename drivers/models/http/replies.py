"""From what a server sent to a message that is safe to store, to act on and to send back.

Python's JSON reader accepts more than the store can keep: NaN, half a surrogate pair, any depth.
In prose the damage is replaced. In arguments it is not, since the call would then do something that the
model did not ask for: the call gets a `problem` instead, and the model can try again.
"""

import json
import math
from typing import Any

from enactor.drivers.models.http.call_ids import portable_id
from enactor.drivers.models.model import ModelError
from enactor.nets.agent.messages import Call, Message

MAX_ARGUMENT_DEPTH = 32

_CUT_OFF = "The reply reached its output limit before this call was complete. Make a shorter call."


def fix_surrogates(text: str) -> str:
    """Join surrogate pairs that arrived in halves, and replace the halves that have no partner."""
    return _as_utf16(text).decode("utf-16-le", "replace")


def checked_call(id: str, name: str, arguments: object, opaque: str | None = None) -> Call:
    """A call from `arguments` given as JSON text or as a value. If they are unusable it says why."""
    call = Call(id=fix_surrogates(id), name=fix_surrogates(name) or "unnamed", arguments={}, opaque=opaque)
    if not name:
        return _with_problem(call, "The call does not name a tool.")
    try:
        return call.model_copy(update={"arguments": _parse_arguments(arguments)})
    except RecursionError:
        return _with_problem(call, "The arguments are nested too deeply.")
    except UnicodeError:
        return _with_problem(call, "The arguments hold text that is not valid Unicode.")
    except ValueError as error:
        return _with_problem(call, f"The arguments are not a valid JSON object: {error}.")


def checked_reply(reply: Message, *, cut_off: bool, position: int) -> Message:
    """The reply as it is stored at `position` in the dialog, with a distinct id on each call.

    In a reply that was `cut_off` by the output limit, the last call never runs: some servers close its
    brackets for it. Raises ModelError if there is neither text nor a call.
    """
    kept = list(reply.parts)
    calls = [(index, part) for index, part in enumerate(kept) if isinstance(part, Call)]
    if not (calls or reply.text.strip()):
        raise _empty(cut_off)
    ids: set[str] = set()
    for index, call in calls:
        if not call.id or call.id in ids:
            call = call.model_copy(update={"id": portable_id(position, index)})
        ids.add(call.id)
        kept[index] = _with_problem(call, _CUT_OFF) if cut_off and index == calls[-1][0] else call
    return reply.model_copy(update={"parts": tuple(kept), "partial": cut_off})


def _empty(cut_off: bool) -> ModelError:
    if not cut_off:
        return ModelError("empty", "the reply held no text and no call", retryable=True)
    return ModelError(
        "empty",
        "the reply reached its output limit before any text or whole call. "
        "Raise max_output_tokens, or the server's context window",
        blames="length",
    )


def _with_problem(call: Call, problem: str) -> Call:
    return call.model_copy(update={"arguments": {}, "problem": problem})


def _parse_arguments(arguments: object) -> dict[str, Any]:
    if isinstance(arguments, str):
        arguments = json.loads(_as_utf16(arguments).decode("utf-16-le")) if arguments.strip() else None
    if arguments is None:
        return {}
    if not isinstance(arguments, dict):
        raise ValueError("expected names and values in braces")
    _check_storable(arguments, MAX_ARGUMENT_DEPTH)
    return arguments


def _check_storable(value: object, levels_left: int) -> None:
    if isinstance(value, str):
        value.encode()
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("numbers must be finite")
    elif isinstance(value, dict | list):
        if not levels_left:
            raise RecursionError
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_storable(item, levels_left - 1)


def _as_utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")
