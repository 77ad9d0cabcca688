"""What the patterns share: arcs whose number is not known in advance, and checks of their arguments."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sized
from datetime import timedelta
from typing import Any

from enactor.engine.errors import BadInput
from enactor.engine.net.places import Tokens
from enactor.engine.net.transitions import Body


def with_arcs(arcs: Mapping[str, Any]) -> Callable[[Body], Body]:
    """Give a transition's body more input arcs, which it gets in its `**` parameter."""

    def extend(body: Body) -> Body:
        own = [each for each in inspect.signature(body).parameters.values() if each.kind is not each.VAR_KEYWORD]
        more = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=arc) for name, arc in arcs.items()]
        vars(body)["__signature__"] = inspect.Signature([*own, *more])
        return body

    return extend


def together(tokens: Iterable[Tokens]) -> Tokens:
    return sum(tokens, Tokens())


def require_some(given: Sized, what: str) -> None:
    if not len(given):
        raise BadInput(f"This pattern needs at least one {what}.")


def require_count(count: int, what: str) -> None:
    if not isinstance(count, int) or count < 1:
        raise BadInput(f"The number of {what} must be 1 or more, not {count!r}.")


def require_role(role: str) -> None:
    """With None, the transition would fire by itself, and nobody would be asked."""
    if not isinstance(role, str):
        raise BadInput(f"A role is a name, not {role!r}.")


def require_delay(delay: timedelta, what: str) -> None:
    if not isinstance(delay, timedelta):
        raise BadInput(f"`{what}` is a timedelta, not {delay!r}.")
