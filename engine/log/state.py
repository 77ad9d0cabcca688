"""The fold: what an enactment's events add up to.

A live enactment and a recovering one go through this same `apply`, so they cannot drift apart. The state
holds references, never values, and knows nothing of the net's code.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from pydantic_core import from_json, to_json

from enactor.engine.errors import DamagedLog
from enactor.engine.log.events import GENESIS, Body, Event, Kind
from enactor.engine.log.packing import extension
from enactor.engine.log.work import MOVES, Phase, Safety, Work

_AFTER_THE_END = frozenset({Kind.LATE, Kind.NAMED, Kind.FORKED, Kind.ERASED})

MALFORMED = (LookupError, ValueError, TypeError, AttributeError)
"""What is raised on reading a body that is not of the shape that its kind has."""


class BadEvent(DamagedLog):
    def __init__(self, seq: int, problem: str) -> None:
        self.seq, self.problem = seq, problem
        super().__init__(f"The log is damaged: event {seq} {problem}. Restore the store from a backup.")


class Placed(NamedTuple):
    place: str
    ref: str
    at_ms: int


class Stop(NamedTuple):
    """Why an enactment is not going on."""

    status: str
    cause: str | None
    """The name of a limit or a transition, or how the enactment ended."""
    reason: str | None
    """A reference to the explanation."""


@dataclass
class State:
    seq: int = 0
    hash: bytes = GENESIS
    origin: bytes = GENESIS
    """The hash of the event that began this enactment. Unlike its id, no other store has the same."""
    fingerprint: str = ""
    tokens: dict[str, Placed] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    work: dict[str, Work] = field(default_factory=dict)
    stop: Stop | None = None
    cut_off: dict[str, Work] = field(default_factory=dict)
    """The work that was live at the end, for a fork to take up."""
    names: dict[str, int] = field(default_factory=dict)
    inherited: set[str] | None = None
    """In a fork: the tokens that it began with, and those that were made from them with no new decision."""
    not_before_ms: int = 0
    """If it was queued for later, when it starts. Its tokens count as no older than that."""
    lengths: dict[str, int] = field(default_factory=dict, compare=False)
    """How many items each sequence has, by its reference, so that loading need not count them. Any may be missing."""
    item_schemas: str = field(default="", compare=False)
    """A digest of the schemas that the sequences' items are known to fit. No event records it."""

    @property
    def ended(self) -> bool:
        return self.stop is not None and self.stop.status in ("finished", "cancelled")

    def inherits(self, key: str, token_ids: Collection[str]) -> bool:
        """Whether this is a fork, and the work on these tokens may have been done in the original too."""
        if self.inherited is None or (key in self.work and self.work[key].cleared):
            return False
        return not token_ids or not self.inherited.isdisjoint(token_ids)  # One is enough: the rest may be a lock.

    def replay(self, event: Event) -> None:
        """Apply a stored event, after checking its place in the chain. Raises DamagedLog."""
        self.check_next(event)
        try:
            self.apply(event, from_json(event.body))
        except MALFORMED as error:
            raise BadEvent(event.seq, f"is malformed ({error!r})") from error

    def check_next(self, event: Event) -> None:
        """Raise DamagedLog unless this event is the next link of the chain."""
        if event.seq != self.seq + 1:
            raise BadEvent(self.seq + 1, "is missing")
        if not isinstance(event.actor, str) or event.hash != event.expected_hash(self.hash):
            raise BadEvent(event.seq, "does not match its hash")

    def apply(self, event: Event, body: Body) -> None:
        kind = event.kind
        if self.stop is not None and self.ended and kind not in _AFTER_THE_END:
            raise BadEvent(event.seq, "comes after the end")
        if self.inherited is not None and "put" in body:
            self._track_inherited(self.inherited, event, body)
        for index, text in enumerate(event.values):
            if text.startswith('{"@":') and (link := extension(text)):
                self._count_items(f"{event.seq}.{index}", *link)
        if kind not in MOVES:
            self._apply_to_enactment(event, body)
        elif "work" in body:
            self._apply_to_work(event, body)
        if kind == Kind.FIRED:
            self._move_tokens(event, body)
        self.seq, self.hash = event.seq, event.hash

    def _apply_to_enactment(self, event: Event, body: Body) -> None:
        """Apply an event that is about the whole enactment, not one piece of its work."""
        match kind := event.kind:
            case Kind.CREATED | Kind.CONFIGURED | Kind.EDITED | Kind.MIGRATED:
                self.not_before_ms = body.get("not_before_ms", self.not_before_ms)
                self._move_tokens(event, body)
                self.fingerprint = body.get("net", self.fingerprint)
                self.constants = body.get("constants", self.constants)
                self.settings |= body.get("settings", {})
                for name in body.get("unset", ()):
                    del self.settings[name]
            case Kind.PAUSED | Kind.FAILED:
                self.stop = Stop(str(kind), body.get("cause"), body["reason"])
            case Kind.RESUMED:
                for work in self.work.values() if self.stop and self.stop.status == "failed" else ():
                    work.failed = bool(work.is_open and work.reason and not (work.cleared or work.failures))
                self.stop = None
            case Kind.ENDED:
                status = "cancelled" if body["cause"] == "forced" else "finished"
                self.stop, self.cut_off, self.work = Stop(status, body["cause"], body.get("reason")), self.work, {}
            case Kind.NAMED:
                self.names[body["name"]] = body["of"]
            case Kind.FORKED:
                self.work, self.cut_off = self.work or self.cut_off, {}
                self.stop, self.inherited = None, set(self.tokens)
                for work in self.work.values():
                    work.started_as, work.ticket_digest, work.child, work.cleared = None, None, None, False
            case _ if kind not in _AFTER_THE_END:
                raise BadEvent(event.seq, f"is of an unknown kind, {kind!r}")
        if kind in (Kind.CREATED, Kind.FORKED):
            self.origin = event.hash

    def _count_items(self, ref: str, extends: str | None, added: int) -> None:
        if (before := self.lengths.get(extends) if extends else 0) is not None:
            self.lengths[ref] = before + added

    def _track_inherited(self, inherited: set[str], event: Event, body: Body) -> None:
        """Tokens that a fork inherited may not trigger an effect, and nor may those that are made from them.

        That ends when a person decides, or the model replies, in the fork.
        """
        work, took = self.work.get(body.get("work", "")), body.get("took", ())
        # A held result may be older than the fork, and a driver that merely looked something up decided nothing.
        is_routine = work is not None and (
            work.result is not None or (work.phase is Phase.STARTED and not work.has_effect)
        )
        is_decided_here = "work" in body and (work is None or work.cleared or not is_routine)
        if event.kind != Kind.FIRED or not (is_decided_here or inherited.isdisjoint(took or body.get("read", ()))):
            own = body.get("uninherited", ())  # A migration made these from tokens that were the fork's own.
            inherited.update(f"{event.seq}.{index}" for index in range(len(body["put"])) if index not in own)
        inherited.difference_update(took)

    def _move_tokens(self, event: Event, body: Body) -> None:
        tokens, seq, took = self.tokens, event.seq, body.get("took", ())
        for token_id in (*took, *body["read"]) if "read" in body else took:
            if token_id not in tokens:
                raise BadEvent(seq, f"uses token {token_id}, which was not there")
        for token_id in took:
            del tokens[token_id]
        born = body.get("born")  # A migrated token keeps its time.
        at_ms = max(event.at_ms, self.not_before_ms)
        for index, (place, ref) in enumerate(body.get("put", ())):
            tokens[f"{seq}.{index}"] = Placed(place, ref, born[index] if born else at_ms)

    def _apply_to_work(self, event: Event, body: Body) -> None:
        key, kind, move = body["work"], event.kind, MOVES[event.kind]
        work = self.work.get(key) or Work()
        # Work is doubted before its start if that could repeat an effect: in a fork or its child, or after a failure.
        is_repeat = kind == Kind.DOUBTED and (self.inherited is not None or work.failed or work.listed)
        if (work.phase not in move.sources and not is_repeat) or body.get("attempt", 1) != work.attempt:
            raise BadEvent(event.seq, f"has a workitem {kind} that was {work.phase}, at attempt {work.attempt}")
        if kind == Kind.FIRED and body.get("took"):
            self.work.pop(key, None)
            return
        if move.target is Phase.ENABLED:
            child = work.child if kind == Kind.RELEASED else None  # The next attempt waits for the same one.
            cleared = (work.cleared or work.phase is Phase.IN_DOUBT) and not body.get("failed")
            work = Work(attempt=work.attempt, round=work.round + (kind == Kind.FIRED), child=child, cleared=cleared)
            work.failures, work.not_before_ms = body.get("failures", 0), body.get("not_before_ms", 0)
            work.outage_since_ms, work.failed = body.get("outage_since_ms"), body.get("resumed", False)
        if "options" in body:
            work.role, work.options = body["role"], body["options"]
        work.deadline_ms, work.ticket_digest = body.get("deadline_ms"), body.get("ticket_digest")
        match kind:
            case Kind.OFFERED:
                work.standing = body.get("standing", False)
            case Kind.STARTED:
                work.safety, work.started_as, work.standing = Safety(body["safety"]), work.attempt, False
            case Kind.SUSPENDED:
                work.child = body["child"]
            case Kind.HELD:
                work.started_as, work.result = None, {**body["result"], "actor": event.actor}
            case Kind.DOUBTED | Kind.RELEASED:
                work.reason, work.standing = body.get("reason"), False
                work.repeats = tuple(body["repeats"]) if "repeats" in body else work.repeats
                work.safety = Safety(body["safety"]) if "safety" in body else work.safety
        work.took = taken_by(key)
        work.phase, work.attempt = move.target, work.attempt + move.new_attempt
        self.work[key] = work

    def prune(self) -> None:
        """Forget the attempts of choices that can never be enabled again, and the lengths of what is not in use."""
        self.work, self.cut_off = self._viable(self.work), self._viable(self.cut_off)
        if self.lengths:
            results = (work.result for work in (*self.work.values(), *self.cut_off.values()) if work.result)
            in_use = {token.ref for token in self.tokens.values()} | {*self.constants.values()}
            in_use.update(ref for result in results for ref in result.get("free", {}).values())
            self.lengths = {ref: length for ref, length in self.lengths.items() if ref in in_use}

    def _viable(self, known: dict[str, Work]) -> dict[str, Work]:
        return {
            key: work
            for key, work in known.items()
            if work.phase is not Phase.ENABLED or all(each in self.tokens for each in work.took)
        }

    def snapshot(self) -> tuple[str, bytes]:
        """This state as JSON, and a digest by which `restore` knows that it is whole."""
        self.prune()
        inherited = None if self.inherited is None else sorted(self.inherited)
        work, cut_off = ({key: each.changes() for key, each in known.items()} for known in (self.work, self.cut_off))
        text = to_json({**vars(self), "work": work, "cut_off": cut_off, "inherited": inherited}, bytes_mode="hex")
        return text.decode(), sha256(text).digest()

    def agrees_with(self, text: object, digest: object) -> bool:
        """Whether a stored snapshot is whole, and is of this state."""
        self.prune()
        stored = State.restore(text, digest) if isinstance(text, str) and isinstance(digest, bytes) else None
        if stored is None or stored != self:
            return False
        return all(self.lengths.get(ref, length) == length for ref, length in stored.lengths.items())

    @classmethod
    def restore(cls, text: str, digest: bytes) -> "State | None":
        # A TypeAdapter would be shorter, but building it adds about 8 ms to every command that reads a run.
        if sha256(text.encode()).digest() != digest:
            return None
        state = cls(**(data := from_json(text)))
        state.hash, state.origin = bytes.fromhex(data["hash"]), bytes.fromhex(data["origin"])
        state.tokens = {token_id: Placed(*each) for token_id, each in data["tokens"].items()}
        state.work, state.cut_off = (
            {key: Work(**each) for key, each in data[name].items()} for name in ("work", "cut_off")
        )
        state.inherited = None if data["inherited"] is None else set(data["inherited"])
        for work in (*state.work.values(), *state.cut_off.values()):
            work.phase, work.safety = Phase(work.phase), work.safety and Safety(work.safety)
            work.repeats = work.repeats and (*work.repeats,)
        state.stop = data["stop"] and Stop(*data["stop"])
        return state


def taken_by(key: str) -> list[str]:
    """The tokens that a choice takes. Its key reads `12.0 12.1|...`, with these before the bar."""
    return key.partition("|")[0].split()
