"""Reading an enactment from a store alone: its state at any point, its marking and its history."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from pydantic_core import from_json

from enactor.engine.clock import iso, moment
from enactor.engine.errors import BadInput, UnknownId, no_enactment
from enactor.engine.log.commands import NameSnapshot
from enactor.engine.log.events import Body, Event
from enactor.engine.log.packing import Unpacker
from enactor.engine.log.state import MALFORMED, BadEvent, State
from enactor.engine.log.store import Store
from enactor.engine.log.work import Phase, workitem_id
from enactor.engine.net.structure import Json


@dataclass(frozen=True)
class Entry:
    """A committed event, with its values in place. `details` depends on its kind."""

    enactment: str
    seq: int
    kind: str
    at: datetime
    actor: str
    transition: str | None
    workitem: str | None
    details: Mapping[str, Any]
    hash: str

    def json(self) -> dict[str, Any]:
        head = {"seq": self.seq, "kind": self.kind, "at": iso(self.at), "actor": self.actor}
        return {
            **head,
            "transition": self.transition,
            "workitem": self.workitem,
            **self.details,
            "hash": self.hash,
        }


class Log:
    """One enactment's log. Reading it needs none of the user's code, and takes no lease."""

    def __init__(self, store: Store, enactment: str) -> None:
        self.store, self.enactment = store, enactment
        self.values = Unpacker(partial(store.values, enactment))
        self.snapshot_seq = 0
        """Where the last `state` started its fold from."""

    def state(self, at: int | None = None, *, use_snapshot: bool = True) -> State:
        """The state after event `at`, or the latest. Raises DamagedLog; a damaged snapshot is passed over."""
        # The chain cannot show that its own tail is gone. The head is read first, because the log may grow.
        summary = self.store.summary(self.enactment) if at is None else None
        state = (use_snapshot and self._snapshot(at)) or State()
        self.snapshot_seq = state.seq
        for event in self.events(state.seq, at):
            state.replay(event)
        if summary and state.seq < summary.seq:
            raise BadEvent(state.seq + 1, "is missing")
        if at and state.seq < at and not self.store.summary(self.enactment):
            raise UnknownId(f"There is no enactment {self.enactment!r} any more.")
        return state

    def names(self) -> dict[str, int]:
        """The named snapshots and their events, with those that are still in the mail."""
        mailed = (each for each in self.store.mail(self.enactment).commands if isinstance(each, NameSnapshot))
        return {each.note: int(each.binding["of"]) for each in mailed} | self.state().names

    def point(self, at: int | str | None) -> int:
        """The event that a number or a snapshot's name stands for; None is the latest. Raises BadInput."""
        if (summary := self.store.summary(self.enactment)) is None:
            raise no_enactment(self.enactment)
        if isinstance(at, bool) or not isinstance(at, int | str | None):
            raise BadInput(f"A point is an event's number or a snapshot's name, not {at!r:.80}.")
        if isinstance(at, str) and not re.fullmatch(r"\s*[+-]?[0-9]{1,30}\s*", at):
            names = self.names()
            if at not in names:
                raise BadInput(
                    f"{self.enactment!r} has no snapshot {at!r}. Its snapshots: {', '.join(names) or 'none'}."
                )
            return names[at]
        seq = summary.seq if at is None else int(at)
        if not 1 <= seq <= summary.seq:
            raise BadInput(f"Enactment {self.enactment!r} has events 1 to {summary.seq}, and no event {seq}.")
        return seq

    def marking(self, state: State) -> dict[str, list[Any]]:
        """The values in each marked place, as JSON data."""
        marking: dict[str, list[Any]] = {}
        for token in state.tokens.values():
            marking.setdefault(token.place, []).append(self.values.get(token.ref))
        return marking

    def settings(self, state: State) -> dict[str, Any]:
        return {name: self.values.get(ref) for name, ref in state.settings.items()}

    def first_structure(self) -> Json:
        """That of the net which the run began with. It does not fold the first event, which may put many tokens."""
        try:
            return self.store.structure(from_json(self.event(1).body)["net"])
        except MALFORMED as error:
            raise BadEvent(1, f"is malformed ({error!r})") from error

    def priority(self) -> int:
        """A fork's first event repeats its original's."""
        first = self.event(self.store.lineage(self.enactment)[-1].first)
        return int(from_json(first.body).get("priority", 0))

    def reason(self, state: State) -> str | None:
        """Why the enactment failed, paused or was cancelled, or why it waits to try some work again."""
        if state.stop:
            return self.values.get(state.stop.reason) if state.stop.reason else None
        for work in state.work.values():
            if work.phase is Phase.ENABLED and work.not_before_ms and work.reason:
                when, failure = iso(moment(work.not_before_ms)), self.values.get(work.reason)
                if all(token in state.tokens for token in work.took):
                    return f"Attempt {work.failures + 1} is due at {when}. The last one failed: {failure}"
        return self._childs_reason(state)

    def history(self, after: int = 0, until: int | None = None) -> Iterator[Entry]:
        return map(self.entry, self.events(after, until))

    def events(self, after: int = 0, until: int | None = None) -> Iterator[Event]:
        for event in self.store.events(self.enactment, after, until):
            self.values.remember(event.seq, event.values)
            yield event

    def event(self, seq: int) -> Event:
        if (event := next(self.events(seq - 1, seq), None)) is None:
            raise BadEvent(seq, "is missing")
        return event

    def entry(self, event: Event) -> Entry:
        body = from_json(event.body)
        body |= body.pop("result", {})
        body.pop("effect", None)
        key, attempt, transition = body.pop("work", None), body.pop("attempt", 1), body.pop("transition", None)
        if transition is None and len(body.get("options", ())) == 1:
            (transition,) = body["options"]
        if event.kind == "doubted":  # What people see and decide on is the attempt that this opens.
            attempt += 1
        workitem = key and workitem_id(self._origin_at(event.seq), key, attempt)
        details = dict(self._detail(event, name, item) for name, item in body.items())
        at, digest = moment(event.at_ms), event.hash.hex()
        return Entry(self.enactment, event.seq, event.kind, at, event.actor, transition, workitem, details, digest)

    def _childs_reason(self, state: State) -> str | None:
        """A parent is due when its children are. Only their present is read, so `state` must be the latest."""
        children = [work.child for work in state.work.values() if work.child and work.phase is Phase.SUSPENDED]
        summary = self.store.summary(self.enactment) if children else None
        for child in children if summary and summary.due_ms and summary.seq == state.seq else ():
            log = Log(self.store, child)
            if reason := log.reason(log.state()):
                return f"Child {child}: {reason}"
        return None

    @cached_property
    def _origins(self) -> list[Event]:
        firsts = (each.first for each in self.store.lineage(self.enactment))
        return [event for first in firsts for event in self.store.events(self.enactment, first - 1, first)]

    def _origin_at(self, seq: int) -> bytes:
        return next((event.hash for event in reversed(self._origins) if event.seq <= seq), b"")

    def _snapshot(self, at: int | None) -> State | None:
        """The last snapshot up to `at`, if it is whole and belongs to this log."""
        stored = self.store.snapshot(self.enactment, at)
        state = stored and State.restore(*stored)
        if not state or (at is not None and at < state.seq):
            return None
        return state if any(event.hash == state.hash for event in self.events(state.seq - 1, state.seq)) else None

    def _detail(self, event: Event, name: str, item: Any) -> tuple[str, Any]:
        brief = self.values.brief
        match name:
            case "free" | "constants" | "settings":
                return name, {each: brief(ref) for each, ref in item.items()}
            case "reason" | "notes":
                return name, brief(item)
            case "put":
                put: list[Body] = [{"place": place, "value": brief(ref)} for place, ref in item]
                return name, [{"id": f"{event.seq}.{index}", **token} for index, token in enumerate(put)]
            case _ if name.endswith("_ms"):
                return name.removesuffix("_ms"), iso(moment(item))
        return name, item
