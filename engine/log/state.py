"""The fold: what an enactment's events add up to.

A live enactment and a recovering one go through this same `apply`, so they cannot drift apart. The state
holds references, never values, and knows nothing of the net's code.
"""

from dataclasses import asdict, dataclass, field
from hashlib import sha256
from typing import NamedTuple

from pydantic_core import from_json, to_json

from enactor.engine.errors import DamagedLog
from enactor.engine.log.events import GENESIS, Body, Event, Kind
from enactor.engine.log.work import MOVES, Phase, Safety, Work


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

    @property
    def ended(self) -> bool:
        return self.stop is not None and self.stop.status in ("finished", "cancelled")

    def replay(self, event: Event) -> None:
        """Apply a stored event, after checking its place in the chain. Raises DamagedLog."""
        if event.seq != self.seq + 1:
            raise damaged(self.seq + 1, "is missing")
        if event.hash != event.expected_hash(self.hash):
            raise damaged(event.seq, "does not match its hash")
        try:
            self.apply(event, from_json(event.body))
        except (KeyError, ValueError, TypeError) as error:
            raise damaged(event.seq, f"is malformed ({error!r})") from error

    def apply(self, event: Event, body: Body) -> None:
        kind = event.kind
        if self.stop is not None and self.ended and kind != Kind.LATE:
            raise damaged(event.seq, "comes after the end")
        if kind in MOVES and "work" in body:
            self._move(event, body)
        match kind:
            case Kind.FIRED | Kind.CREATED | Kind.CONFIGURED:
                self._fire(event, body)
                if kind != Kind.FIRED:
                    self.fingerprint = body.get("net", self.fingerprint)
                    self.constants |= body.get("constants", {})
                    self.settings |= body.get("settings", {})
            case Kind.PAUSED | Kind.FAILED:
                self.stop = Stop(str(kind), body.get("cause"), body["reason"])
            case Kind.RESUMED:
                self.stop = None
            case Kind.ENDED:
                status = "cancelled" if body["cause"] == "forced" else "finished"
                self.stop, self.work = Stop(status, body["cause"], body.get("reason")), {}
            case _ if kind not in MOVES and kind != Kind.LATE:
                raise damaged(event.seq, f"is of an unknown kind, {kind!r}")
        if kind == Kind.CREATED:
            self.origin = event.hash
        self.seq, self.hash = event.seq, event.hash

    def _fire(self, event: Event, body: Body) -> None:
        for token_id in (*body.get("took", ()), *body.get("read", ())):
            if token_id not in self.tokens:
                raise damaged(event.seq, f"uses token {token_id}, which was not there")
        for token_id in body.get("took", ()):
            del self.tokens[token_id]
        for index, (place, ref) in enumerate(body.get("put", ())):
            self.tokens[f"{event.seq}.{index}"] = Placed(place, ref, event.at_ms)

    def _move(self, event: Event, body: Body) -> None:
        key, kind, move = body["work"], event.kind, MOVES[event.kind]
        work = self.work.get(key) or Work()
        if work.phase not in move.sources or body.get("attempt", 1) != work.attempt:
            raise damaged(event.seq, f"has a workitem {kind} that was {work.phase}, at attempt {work.attempt}")
        if kind == Kind.FIRED and body.get("took"):
            self.work.pop(key, None)
            return
        if move.target is Phase.ENABLED:
            child = work.child if kind == Kind.RELEASED else None  # The next attempt waits for the same one.
            work = Work(attempt=work.attempt, round=work.round + (kind == Kind.FIRED), child=child)
            work.failures, work.not_before_ms = body.get("failures", 0), body.get("not_before_ms", 0)
        if "options" in body:
            work.role, work.options = body["role"], body["options"]
        match kind:
            case Kind.OFFERED:
                work.standing, work.deadline_ms = body.get("standing", False), body.get("deadline_ms")
            case Kind.STARTED:
                work.safety, work.started_as = Safety(body["safety"]), work.attempt
                work.standing, work.deadline_ms = False, None
            case Kind.SUSPENDED:
                work.child = body["child"]
            case Kind.HELD:
                work.started_as, work.result = None, {**body["result"], "actor": event.actor}
            case Kind.DOUBTED | Kind.RELEASED:
                work.reason = body.get("reason")
        work.took = taken_by(key)
        work.phase, work.attempt = move.target, work.attempt + move.new_attempt
        self.work[key] = work

    def prune(self) -> None:
        """Forget the attempts of choices that can never be enabled again."""
        self.work = {
            key: work
            for key, work in self.work.items()
            if work.phase is not Phase.ENABLED or all(each in self.tokens for each in work.took)
        }

    def snapshot(self) -> tuple[str, bytes]:
        """This state as JSON, and a digest by which `restore` knows that it is whole."""
        self.prune()
        work = {key: asdict(each) for key, each in self.work.items()}
        text = to_json({**vars(self), "hash": self.hash.hex(), "origin": self.origin.hex(), "work": work})
        return text.decode(), sha256(text).digest()

    @classmethod
    def restore(cls, text: str, digest: bytes) -> "State | None":
        if sha256(text.encode()).digest() != digest:
            return None
        state = cls(**(data := from_json(text)))
        state.hash, state.origin = bytes.fromhex(data["hash"]), bytes.fromhex(data["origin"])
        state.tokens = {token_id: Placed(*each) for token_id, each in data["tokens"].items()}
        state.work = {key: Work(**each) for key, each in data["work"].items()}
        for work in state.work.values():
            work.phase, work.safety = Phase(work.phase), work.safety and Safety(work.safety)
        state.stop = data["stop"] and Stop(*data["stop"])
        return state


def taken_by(key: str) -> list[str]:
    """The tokens that a choice takes. Its key reads `12.0 12.1|...`, with these before the bar."""
    return key.partition("|")[0].split()


def damaged(seq: int, problem: str) -> DamagedLog:
    return DamagedLog(f"The log is damaged: event {seq} {problem}. Restore the store from a backup.")
