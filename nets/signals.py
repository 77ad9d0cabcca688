"""Signals: mail that becomes a token. They are kept in the order sent, and one with a key is kept only once."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, JsonValue, create_model

from enactor.engine.log.commands import SIGNAL
from enactor.engine.net.arcs import free, inhibit, optional, read, take
from enactor.engine.net.definition import Fragment
from enactor.engine.net.places import Place, Tokens


class Signal(BaseModel, frozen=True, defer_build=True):
    name: str
    value: JsonValue = None
    key: str | None = None


def signals(net: Fragment, name: str, colour: Any = None) -> Place[Any]:
    """Add a place called `name`, which gets the value of each `run.signal(name, value)` as a token.

    A value that is not of the colour is refused when it is sent. More can always come, so give the net an `ends_when`.
    """
    values = net.place(name, colour)
    typed = create_model("Signal", __base__=Signal, value=(values.colour.annotation, ...))
    _accepting(net, f" {name}", typed, values, lambda signal: signal.value)
    return values


def any_signals(net: Fragment) -> Place[Signal]:
    """Add a place that gets each signal whole, whatever its name."""
    kept = net.place("signals", Signal)
    _accepting(net, "", Signal, kept, lambda signal: signal)
    return kept


def _accepting(
    net: Fragment, suffix: str, colour: type[Signal], kept: Place[Any], token_of: Callable[[Signal], Any]
) -> None:
    arrived = net.place(f"arrived_signal{suffix}", colour)
    keys = net.place(f"signal_keys{suffix}", str)

    def accept(name: str = free(), value: Any = free(), key: str | None = free(None)) -> Tokens:
        return arrived(colour(name=name, value=value, key=key))

    accept.__annotations__["value"] = colour.model_fields["value"].rebuild_annotation()
    net.transition(puts=[arrived], role=SIGNAL, standing=True, name=f"{SIGNAL}{suffix}")(accept)

    @net.transition(puts=[kept, optional(keys)], name=f"keep_signal{suffix}", priority=2)
    def keep(signal: Signal = take(arrived, key=_identity), seen: None = inhibit(keys, key=str)) -> Tokens:
        return kept(token_of(signal)) + keys(*([] if signal.key is None else [_identity(signal)]))

    @net.transition(name=f"drop_repeated_signal{suffix}", priority=2)
    def drop(signal: Signal = take(arrived, key=_identity), seen: str = read(keys, key=str)) -> None:
        pass


def _identity(signal: Signal) -> str:
    """A name is printable, so it holds no line break."""
    return "" if signal.key is None else f"{signal.name}\n{signal.key}"
