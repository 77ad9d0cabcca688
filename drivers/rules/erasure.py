"""Keeping an erasure from changing what rules remember. An erased number becomes 0, which would reset a total."""

from collections.abc import Container, Iterable

from pydantic_core import from_json

from enactor.drivers.rules.tracked_calls import calls_below
from enactor.engine.errors import Refused
from enactor.engine.history.audit.erasure import Prospect
from enactor.engine.history.points import Point, log_of, state_of
from enactor.engine.log.erased import MARK
from enactor.engine.log.events import is_tombstone, position
from enactor.engine.log.packing import references
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.log.store import Store
from enactor.nets.agent.marking import AgentMarking
from enactor.nets.agent.rules.builtin import Limit
from enactor.nets.agent.rules.rule import CheckedCall, Rule


def keep_memories(store: Store, prospect: Prospect) -> None:
    """Veto an erasure from a live run's memories, or from a call that they have yet to take in."""
    if "examined_call" not in prospect.structure["places"]:
        return
    for token_id, place in _remembering(prospect.state):
        below = calls_below(Log(store, prospect.enactment), position(token_id)[0]) if place == "tracked_call" else []
        if token_id in prospect.altered or prospect.secret.is_in([each.call.arguments for each in below]):
            what = f"its {place} remembers" if place.startswith("rule ") else "its rules have yet to remember"
            raise Refused(
                f"{prospect.enactment!r} holds this text in what {what}, and erasing would change what it may do. "
                "Let the run end, or cancel it, and then erase."
            )


def require_whole_memories(point: Point, replaced: Container[str]) -> None:
    """Raise Refused if a fork from here would keep a memory that was erased from."""
    log, state = log_of(point), state_of(point)
    for token_id, place in _remembering(state):
        if place not in replaced and _is_erased(log, state.tokens[token_id].ref):
            raise Refused(
                f"Text was erased from {place!r} as it was at event {point.seq}, so a fork could break its rules. "
                "Fork from another point, or give that place's tokens in the fork's marking."
            )


def require_unerased(log: Log, call: CheckedCall, rules: Iterable[Rule]) -> None:
    """Raise Refused if one of these new rules would remember this call, which is in that log, as an erasure left it."""
    left = {name for name, value in call.arguments.items() if value == 0 or MARK in str(value)}
    for rule in rules:
        is_own = "class" in rule.settings()
        read = left if is_own else left.intersection([rule.of] if isinstance(rule, Limit) else ())
        if read and call.name in rule.watches and _is_erased(log, AgentMarking(log, log.state()).refs("dialog")[-1]):
            raise Refused(
                f"{min(read)!r} may have been erased from a call of {call.name}, so rule {rule.name} cannot take "
                "account of it; leave the rule out for this run"
            )


def _remembering(state: State) -> list[tuple[str, str]]:
    """The id and place of each token that a memory is in, or will be made from."""
    places = ((token_id, token.place) for token_id, token in state.tokens.items())
    return [(each, place) for each, place in places if place.startswith("rule ") or place == "tracked_call"]


def _is_erased(log: Log, ref: str) -> bool:
    pieces, unread = set[str](), [ref]
    while unread:
        if (piece := unread.pop()) not in pieces:
            pieces.add(piece)
            seq, index = position(piece)
            if is_tombstone(text := log.event(seq).values[index]):
                return True
            unread += references(from_json(text))
    return False
