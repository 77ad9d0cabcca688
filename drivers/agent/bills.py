"""Finding the model request that an event records: its model, its tokens and its cost."""

from collections import Counter
from typing import Any, NamedTuple, TypeGuard

from pydantic_core import from_json

from enactor.drivers.agent.prices import MAX_DOLLARS, NANO, is_plausible, listed_cost
from enactor.engine.clock import moment
from enactor.engine.log.events import Body, Event, position
from enactor.engine.log.reading import Log
from enactor.nets.agent.messages import Usage

_USERS_DATA = ("returned", "value")
"""The free variables of a workflow's result and of a signal. They may well look like a reply."""


class Bill(NamedTuple):
    model: str
    counts: Counter[str]
    """The fields of `Usage`, `nano_usd`, and three that are 0 or 1.

    Those are `requests`, `replies` if it has a usage, and `unpriced` if its cost is unknown.
    """


def bill_in(log: Log, event: Event, result: Body) -> Bill | None:
    """A reply whose cost was not recorded is given the list price of its time, if there is one."""
    if (reply := _reply_in(log, event, result)) is None:
        return None
    model, cost, counts = str(reply.get("model") or event.actor), reply.get("nano_usd"), {"requests": 1}
    if (usage := _usage_in(reply)) is not None:
        counts |= vars(usage) | {"replies": 1}
    if not isinstance(cost, int):
        cost = listed_cost(model, usage, at=moment(event.at_ms)) if usage else None
    counts |= {"nano_usd": cost} if cost is not None and 0 <= cost <= MAX_DOLLARS * NANO else {"unpriced": 1}
    return Bill(model, Counter(counts))


def _usage_in(reply: dict[str, Any]) -> Usage | None:
    if "usage" not in reply:
        return None
    try:
        usage = Usage.model_validate(reply["usage"])
    except ValueError:
        return None
    return usage if is_plausible(usage) else None


def _reply_in(log: Log, event: Event, result: Body) -> dict[str, Any] | None:
    """The model's reply in a result, as JSON data."""
    for name, ref in result.get("free", {}).items():
        if name in _USERS_DATA:
            continue
        seq, index = position(ref)
        text = event.values[index] if seq == event.seq and index < len(event.values) else None
        if name == "result" and (text is None or '"billed":' in text):
            match log.values.brief(ref):
                case {"content": _, "billed": [str(model), usage], **rest}:  # Another framework's model request.
                    return {"model": model, "usage": usage, "nano_usd": rest.get("nano_usd")}
        if text is not None and '"usage":' not in text and '"model":' not in text:
            continue
        value = from_json(text) if text else None
        if not _is_reply(value):  # Only if its model or usage is stored apart need the whole reply be put together.
            value = log.values.brief(ref)
        if _is_reply(value):
            return value
    return None


def _is_reply(value: Any) -> TypeGuard[dict[str, Any]]:
    """Whether it is a model's reply with its model and usage in place, and not given as references."""
    if not (isinstance(value, dict) and value.get("role") == "assistant"):
        return False
    model, usage = value.get("model"), value.get("usage")
    if isinstance(usage, dict):
        return "@" not in usage and not isinstance(model, dict)
    return isinstance(model, str) and "parts" in value
