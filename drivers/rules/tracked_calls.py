"""Reading from the logs which tracked calls an agent's sub-agents were let make."""

from collections.abc import Iterator

from pydantic_core import from_json

from enactor.engine.errors import Pause
from enactor.engine.log.events import Kind
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Store
from enactor.nets.agent.rules.rule import CheckedCall, PastCall, is_success
from enactor.nets.agent.rules.tokens import Finished


def calls_below(log: Log, after: int) -> list[PastCall]:
    """Those of the children that were started after an event, and of their descendants, in order."""
    return [past for child in _children(log, after) for past in _calls_in(Log(log.store, child))]


def require_inherited_children(log: Log, after: int) -> None:
    """Pause a fork if a sub-agent that its original started after this event is gone: its calls would not count."""
    unread = [child for child in _children(log, after) if not child.startswith(f"{log.enactment}/")]
    while unread:
        if _is_gone(log.store, child := unread.pop()):
            raise Pause(
                "sub_agent_deleted",
                f"The original's sub-agent {child} is not in the store, so the rules cannot know what it did. "
                "Import it again and resume, or fork from before it was called.",
            )
        unread += _children(Log(log.store, child), 0)


def _is_gone(store: Store, child: str) -> bool:
    """While its parent goes on, a child cannot be deleted. One that is missing then is yet to be created."""
    parent = store.summary(child.rpartition("/")[0])
    return (parent is None or parent.status.ended) and not store.summary(child)


def _children(log: Log, after: int) -> list[str]:
    bodies = log.store.bodies(log.enactment, after, [Kind.SUSPENDED])
    return list(dict.fromkeys(from_json(body)["child"] for _, _, body in bodies))


def _calls_in(log: Log) -> Iterator[PastCall]:
    """One that has no result has not succeeded. A migration to other rules notes all the calls that came before it."""
    calls: list[PastCall] = []
    children: set[str] = set()
    under_way: list[int] = []
    for _, kind, text in log.store.bodies(log.enactment, 0, [Kind.FIRED, Kind.SUSPENDED, Kind.MIGRATED]):
        body = from_json(text)
        if kind == Kind.MIGRATED and "notes" in body:
            calls, children, under_way = [*map(PastCall.model_validate, log.values.get(body["notes"]))], set(), []
        if kind == Kind.SUSPENDED and body["child"] not in children:
            children.add(body["child"])
            calls += _calls_in(Log(log.store, body["child"]))
        for place, ref in body.get("put", ()):
            if place == "tracked_call":
                under_way.append(len(calls))
                calls.append(PastCall(call=CheckedCall.model_validate(log.values.get(ref)), succeeded=False))
            elif place == "finished_call" and under_way:
                finished = Finished.model_validate(log.values.get(ref))
                under_way.remove(at := min(under_way, key=lambda each: calls[each].call != finished.checked))
                calls[at] = PastCall(call=calls[at].call, succeeded=is_success(finished.settled.result))
    return iter(calls)
