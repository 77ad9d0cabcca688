"""`View` answers a page's questions. Its main one, `update`, gives only what has changed since the page last asked."""

import json
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2s
from typing import Any

from pydantic import BaseModel, ValidationError, validate_call
from pydantic import Json as FromJson

from enactor.drivers.agent.usage import family_cost
from enactor.engine.control.queue_reasons import why_held_up
from enactor.engine.errors import BadInput
from enactor.engine.history.points import log_of, state_of, token_at
from enactor.engine.log.events import Kind, position
from enactor.engine.log.previews import add_pieces, newest
from enactor.engine.log.store import RERUN_NET, RERUN_OF, Offer, Store, Summary
from enactor.engine.net.structure import Json
from enactor.inbox import rows_of
from enactor.nets.agent.call_places import is_in_loop
from enactor.nets.agent.steering import SEND, STEER
from enactor.run import Run, handle_of
from enactor.session.messages import INTERRUPT
from enactor.views.calls import Calls
from enactor.views.live import diagram, paging, relatives, reruns
from enactor.views.live.clipping import clipped, gist
from enactor.views.live.scene import Scene
from enactor.views.runs import view_tree, view_workitem
from enactor.views.wording import cost_text, counted

MAX_TOKENS = 50
MAX_WORKITEMS = 30
TOKENS_IN_MARKING = 3
MAX_EVENTS_SEARCHED = 2000

_NO_DRAFT = 0, 0, 0
_AGENT_VERBS = {STEER: "steer", SEND: "send", INTERRUPT: "interrupt"}


class Cursor(BaseModel):
    """What a page has been sent so far. It holds only digests and positions, so it gives no access to anything."""

    version: str = ""
    """Changes whenever anything but a preview does."""
    identity: str = ""
    """Tells the run from a later one that has the same id."""
    heads: list[int] = []
    """The last event of each ancestor, and then its own."""
    seq: int | None = None
    is_past: bool = False
    dialog: str | None = None
    parts: dict[str, str] = {}
    is_thinking: bool = False
    draft: tuple[int, int, int] = _NO_DRAFT
    """The id of the streamed reply's draft, and how many of its pieces the page has."""


class View:
    def __init__(self, run: Run) -> None:
        self._run, self._handle = run, handle_of(run)
        self._store = self._handle.store

    def ask(self, question: str, arguments: Mapping[str, Any]) -> Json:
        """Call one of the methods below by its name. Raises BadInput, naming the field."""
        if question not in _QUESTIONS:
            raise BadInput(f"A view answers {', '.join(_QUESTIONS)}, not {question!r:.80}.")
        try:
            return _QUESTIONS[question](self, **arguments)
        except ValidationError as error:
            fault = error.errors()[0]
            raise BadInput(f"{'.'.join(map(str, fault['loc'])) or 'cursor':.80}: {fault['msg']}.") from None

    def update(self, cursor: str | None = None, at: int | None = None) -> Json:
        """The parts that differ from those of `cursor`, and a new cursor. Empty if nothing does."""
        had = Cursor.model_validate_json(cursor) if cursor else Cursor()
        summary = self._run.summary
        has, parts = had.model_copy(), dict[str, Any]()
        heads, awaited = self._heads(summary), self._store.offers(summary.id)
        if (version := self._version(summary, heads, awaited, at)) != had.version:
            has, parts = self._changes(had, summary, heads, awaited, at)
            has.version, has.heads = version, list(heads.values())
        has.draft, preview = (
            self._preview(had.draft, has.dialog) if has.is_thinking and at is None else (_NO_DRAFT, None)
        )
        if has.draft != had.draft:
            parts["preview"] = preview
        return {**parts, "cursor": has.model_dump_json()} if has != had else {}

    def dialog(self, earlier: str) -> Json:
        log = self._handle.log
        seq, _, index = earlier.partition(".")
        if not (index.isdecimal() and len(index) < 9 and int(index) < len(log.event(log.point(seq)).values)):
            raise BadInput(f"earlier: there is no value {earlier!r:.80}.")
        return paging.dialog_page(log, earlier, int(seq))

    def firings(self, earlier: int) -> Json:
        log = self._handle.log
        return paging.firings_page(log, log.point(earlier))

    def event(self, seq: int) -> Json:
        return paging.event_details(self._handle.log, seq)

    def tokens(self, place: str, at: int | None = None) -> Json:
        """The first of a place's tokens. Of a sequence, only what was appended last."""
        point = self._run.at(at)
        ids = [token_id for token_id, token in state_of(point).tokens.items() if token.place == place]
        tokens = [{"id": each, "value": clipped(token_at(point, each, brief=True).value)} for each in ids[:MAX_TOKENS]]
        return {"count": len(ids), "tokens": tokens}

    def marking(self, at: int | None = None) -> Json:
        """A line for each of the first few tokens of each marked place."""
        point = self._run.at(at)
        structure = log_of(point).store.structure(state_of(point).fingerprint)
        places: dict[str, list[str]] = {}
        for token_id, token in state_of(point).tokens.items():
            if len(lines := places.setdefault(token.place, [])) < TOKENS_IN_MARKING:
                length = state_of(point).lengths.get(token.ref)
                value = token_at(point, token_id, brief=True).value
                words = "" if value is None else gist(value, in_loop=is_in_loop(structure, token.place))
                lines.append(words if length is None else counted(length, "item"))
        return {"places": [{"place": name, "tokens": lines} for name, lines in reversed(places.items())]}

    def drawing(self, unfolded: FromJson[list[str]], at: int | None = None) -> Json:
        """The net, with these fragments open as well as those that are at first."""
        structure = self._store.structure(state_of(self._run.at(at)).fingerprint)
        return {"svg": diagram.svg(structure, styled=False, unfolded=unfolded)}

    def forks(self) -> Json:
        """The fork tree, each branch before its own forks, and the enactment's reruns."""
        tree = [each.json() for each in view_tree(self._run)]
        return {"tree": tree, "reruns": reruns.reruns_of(self._store, self._run.id)}

    def comparison(self) -> Json:
        return reruns.comparison(self._handle.log)

    def children(self) -> Json:
        return relatives.children_of(self._store, self._run.id)

    def cost(self) -> Json:
        """With its children. It is no part of an update, since it reads the log of each."""
        known, unpriced = family_cost(self._store, self._run.summary)
        text = cost_text(known, is_whole=not unpriced) if known or unpriced else None
        return {"text": text, "unpriced": unpriced}

    def _heads(self, summary: Summary) -> dict[str, int]:
        """A fork shows its ancestors' events, and an erasure from those is recorded only in their own logs."""
        ancestors = self._store.lineage(summary.id)[:-1] if summary.fork_of else ()
        found = (self._store.summary(each.enactment) for each in ancestors)
        return {each.id: each.seq for each in (*found, summary) if each}

    def _version(self, summary: Summary, heads: Mapping[str, int], awaited: Sequence[Offer], at: int | None) -> str:
        """A digest that is cheap to compute, so that polling an unchanged run folds no log."""
        offers = [each.id for each in awaited]
        mail = self._store.mail_count(summary.id)
        return _digest(
            [
                heads,
                summary.created_ms,
                summary.status,
                summary.due_ms,
                at,
                mail,
                offers,
                why_held_up(self._store, summary),
            ]
        )

    def _changes(
        self, had: Cursor, summary: Summary, heads: Mapping[str, int], awaited: Sequence[Offer], at: int | None
    ) -> tuple[Cursor, Json]:
        identity = _digest([summary.id, summary.created_ms])
        if had.identity != identity:
            had = Cursor()
        elif _may_be_erased(self._store, had.heads, heads):
            had = Cursor(parts=had.parts)
        if had.is_past and at is not None and at == had.seq and at < had.heads[-1]:
            # A past point does not change as the log grows, and computing it again means folding all its events.
            position = _position(at, summary, is_now=False)
            digests = {**had.parts, "position": _digest(position)}
            return had.model_copy(update={"parts": digests}), {"position": position}
        return self._compared(had, Scene(self._run, summary, at), summary, awaited, identity)

    def _compared(
        self, had: Cursor, scene: Scene, summary: Summary, awaited: Sequence[Offer], identity: str
    ) -> tuple[Cursor, Json]:
        parts = self._parts(scene, summary, awaited)
        has = Cursor(
            identity=identity,
            seq=scene.state.seq,
            is_past=scene.is_past,
            dialog=scene.dialog_ref,
            parts={name: _digest(part) for name, part in parts.items()},
            is_thinking=scene.is_thinking,
        )
        changed = {name: part for name, part in parts.items() if has.parts[name] != had.parts.get(name)}
        if "net" in changed:
            changed["net"] = {**changed["net"], "svg": diagram.svg(scene.structure, styled=False, unfolded=())}
        seq = scene.state.seq
        if had.seq is None or (scene.has_dialog and Calls(scene.log).late(min(had.seq, seq), max(had.seq, seq))):
            changed["dialog"] = paging.dialog_page(scene.log, has.dialog, seq)
        elif has.dialog != had.dialog:
            changed["dialog"] = paging.dialog_page(scene.log, has.dialog, seq, had.dialog)
        if has.seq != had.seq:
            changed["firings"] = paging.firings_page(scene.log, scene.state.seq, had.seq)
        return has, changed

    def _parts(self, scene: Scene, summary: Summary, awaited: Sequence[Offer]) -> Json:
        """The parts that are small enough to send whole."""
        if not scene.is_past:
            standing = self._store.offers(summary.id, standing=True)
            kinds, live = [each.kind for each in awaited], _controls(scene, awaited, standing)
        else:
            kinds, live = [each.kind for each in scene.point.workitems if each.is_waited_for], None
        about = {name: getattr(summary, name) for name in ("id", "net", "labels", "fork_of", "fork_seq")}
        about["rerun_of"] = summary.labels.get(RERUN_OF) if summary.net == RERUN_NET else None
        is_parent = any(work.child for work in scene.state.work.values()) or self._store.summaries(
            under=summary.id, limit=1
        )
        return {
            "about": about
            | {"name": scene.name, "parent": relatives.parent_of(summary.id), "is_parent": bool(is_parent)},
            "net": {"fingerprint": scene.state.fingerprint, "is_agent": scene.is_agent, "has_dialog": scene.has_dialog},
            "position": _position(scene.state.seq, summary, is_now=not scene.is_past),
            "standing": scene.standing(kinds),
            "counts": dict(sorted(scene.counts.items())),
            "newest": scene.newest_place,
            "marks": scene.marks,
            "calls": scene.calls,
            "queued": scene.queued,
            "todos": scene.todos,
            "controls": live,
        }

    def _preview(self, had: tuple[int, int, int], dialog: str | None) -> tuple[tuple[int, int, int], Json | None]:
        activity = self._store.activity({self._run.id: 0}).get(self._run.id)
        draft = newest(add_pieces({}, activity.epoch, activity.pieces)) if activity else None
        # A draft that is older than the dialog has been committed or dropped, and is about to be removed.
        if draft is None or not any(draft.texts.values()) or (dialog and draft.seq < position(dialog)[0]):
            return _NO_DRAFT, None
        continues = had[:2] == draft.id
        pieces = draft.pieces[had[2] if continues else 0 :]
        texts = {wanted: "".join(each.text for each in pieces if each.channel == wanted) for wanted in _CHANNELS}
        return (*draft.id, len(draft.pieces)), {"continues": continues, **texts}


_CHANNELS = ("reasoning", "text")
_QUESTIONS: dict[str, Callable[..., Json]] = {
    each.__name__: validate_call(each)
    for each in (
        View.update,
        View.dialog,
        View.firings,
        View.event,
        View.tokens,
        View.marking,
        View.drawing,
        View.forks,
        View.comparison,
        View.children,
        View.cost,
    )
}


def _controls(scene: Scene, awaited: Sequence[Offer], standing: Sequence[Offer]) -> Json:
    """The workitems to decide, and the verbs that apply to the enactment itself.

    A control exists only while its workitem is open.
    """
    own = [each for each in standing if each.enactment == scene.point.enactment]
    offered = {name for each in own for name in each.options}
    verbs = [verb for name, verb in _AGENT_VERBS.items() if name in offered] if scene.is_agent else []
    shows_standing = not scene.has_dialog or scene.counts["receiving"]  # A workflow's is for signals.
    offers = [*awaited, *(own if shows_standing else [])]
    rows, optional = rows_of(scene.log.store, offers[:MAX_WORKITEMS]), {each.id for each in own}
    return {
        "workitems": [view_workitem(row, standing=row.workitem in optional).json() for row in rows],
        "more": max(0, len(offers) - MAX_WORKITEMS),
        "verbs": verbs if scene.status.ended else [*verbs, "cancel"],
    }


def _may_be_erased(store: Store, seen: Sequence[int], heads: Mapping[str, int]) -> bool:
    """An erasure changes pages that were sent already. After many events, resending is cheaper than searching."""
    return len(seen) != len(heads) or any(
        not 0 <= head - after <= MAX_EVENTS_SEARCHED
        or any(event.kind == Kind.ERASED for event in store.events(enactment, after, head))
        for after, (enactment, head) in zip(seen, heads.items(), strict=True)
    )


def _position(seq: int, summary: Summary, *, is_now: bool) -> Json:
    return {"seq": seq, "head": summary.seq, "is_now": is_now}


def _digest(data: Any) -> str:
    return blake2s(json.dumps(data).encode(), digest_size=5).hexdigest()
