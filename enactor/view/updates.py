"""The view itself: what a page is sent, given what it has."""

import json
from collections.abc import Callable, Mapping
from hashlib import blake2s
from typing import Any

from pydantic import BaseModel, ValidationError, validate_call

from enactor.engine.errors import BadInput
from enactor.engine.log.events import Kind
from enactor.engine.log.reading import Log
from enactor.engine.store import Summary
from enactor.engine.structure import Json
from enactor.run import Run
from enactor.view import diagram, paging
from enactor.view.clipping import clipped
from enactor.view.controls import controls
from enactor.view.previews import Drafts
from enactor.view.scene import Scene

MAX_TOKENS = 50
MAX_RELATIVES = 500


class Cursor(BaseModel):
    """What a page has. It holds digests and positions, and grants nothing."""

    pulse: str = ""
    origin: str = ""
    head: int = 0
    seq: int | None = None
    dialog: str | None = None
    parts: dict[str, str] = {}
    is_thinking: bool = False
    draft: tuple[int, int] = (0, 0)
    """Its number, and how many pieces."""


class View:
    def __init__(self, run: Run) -> None:
        self._run, self._store, self._drafts = run, run._store, Drafts.of(run._database)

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
        if (pulse := self._pulse(summary, at)) != had.pulse:
            has, parts = self._changes(had, summary, at)
            has.pulse = pulse
        has.draft, preview = self._preview(had.draft, has.is_thinking and at is None)
        if has.draft != had.draft:
            parts["preview"] = preview
        return {**parts, "cursor": has.model_dump_json()} if has != had else {}

    def dialog(self, earlier: str) -> Json:
        log = self._run.log
        seq, _, index = earlier.partition(".")
        if not (index.isdecimal() and len(index) < 9 and int(index) < len(log.event(log.point(seq)).values)):
            raise BadInput(f"earlier: there is no value {earlier!r:.80}.")
        return paging.dialog_page(log, earlier)

    def firings(self, earlier: int) -> Json:
        log = self._run.log
        return paging.firings_page(log, log.point(earlier))

    def event(self, seq: int) -> Json:
        return paging.event_details(self._run.log, seq)

    def tokens(self, place: str, at: int | None = None) -> Json:
        """The first of a place's tokens. Of a sequence, only what was appended last."""
        point = self._run.at(at)
        ids = [token_id for token_id, token in point.state.tokens.items() if token.place == place]
        tokens = [{"id": each, "value": clipped(point.token(each, brief=True).value)} for each in ids[:MAX_TOKENS]]
        return {"count": len(ids), "tokens": tokens}

    def family(self) -> Json:
        """The fork tree, each branch before its own forks, and the enactment's children."""
        branches = [{**_relative(each.summary), "depth": depth} for depth, each in self._run.tree().walk()]
        children = self._store.summaries(under=self._run.id, limit=MAX_RELATIVES)
        return {"tree": branches, "children": [_relative(each) for each in reversed(children)]}

    def _pulse(self, summary: Summary, at: int | None) -> str:
        """Cheap to take, and different whenever anything but a preview is."""
        offers = [each.id for each in self._store.offers(summary.id)]
        mail = self._store.mail(summary.id).count
        return _digest([summary.id, summary.created_ms, summary.seq, summary.status, at, mail, offers])

    def _changes(self, had: Cursor, summary: Summary, at: int | None) -> tuple[Cursor, Json]:
        scene = Scene(self._run, summary, at)
        origin = _digest([summary.id, summary.created_ms])
        if had.origin != origin:
            had = Cursor()
        elif _may_be_erased(scene.log, had.head, summary.seq):
            had = Cursor(parts=had.parts)
        parts = self._parts(scene, summary, is_now=at is None)
        has = Cursor(
            origin=origin,
            head=summary.seq,
            seq=scene.state.seq,
            dialog=scene.dialog_ref,
            parts={name: _digest(part) for name, part in parts.items()},
            is_thinking=scene.is_thinking,
        )
        changed = {name: part for name, part in parts.items() if has.parts[name] != had.parts.get(name)}
        if "net" in changed:
            changed["net"] = {**changed["net"], "svg": diagram.svg(scene.structure, styled=False)}
        if has.dialog != had.dialog or had.seq is None:
            changed["dialog"] = paging.dialog_page(scene.log, has.dialog, had.dialog)
        if has.seq != had.seq:
            changed["firings"] = paging.firings_page(scene.log, scene.state.seq, had.seq)
        return has, changed

    def _parts(self, scene: Scene, summary: Summary, *, is_now: bool) -> Json:
        """Those that are small enough to send whole."""
        if is_now:
            awaited, standing = (self._store.offers(summary.id, standing=each) for each in (False, True))
            kinds, live = [each.kind for each in awaited], controls(scene, awaited, standing)
        else:
            kinds, live = [each.kind for each in scene.point.workitems if each.is_waited_for], None
        return {
            "about": {name: getattr(summary, name) for name in ("id", "net", "labels", "parent", "parent_seq")},
            "net": {"fingerprint": scene.state.fingerprint, "is_agent": scene.is_agent},
            "position": {"seq": scene.state.seq, "head": summary.seq, "is_now": is_now},
            "standing": scene.standing(kinds),
            "counts": dict(sorted(scene.counts.items())),
            "marks": scene.marks,
            "queued": scene.queued,
            "todos": scene.todos,
            "controls": live,
        }

    def _preview(self, had: tuple[int, int], is_shown: bool) -> tuple[tuple[int, int], Json | None]:
        draft = self._drafts.get(self._run.id) if is_shown else None
        if draft is None:
            return (0, 0), None
        continues, count = had[0] == draft.number, len(draft.pieces)
        pieces = draft.pieces[had[1] if continues else 0 : count]
        texts = {wanted: "".join(text for channel, text in pieces if channel == wanted) for wanted in _CHANNELS}
        return (draft.number, count), {"continues": continues, **texts}


_CHANNELS = ("reasoning", "text")
_QUESTIONS: dict[str, Callable[..., Json]] = {
    each.__name__: validate_call(each)
    for each in (View.update, View.dialog, View.firings, View.event, View.tokens, View.family)
}


def _may_be_erased(log: Log, seen: int, head: int) -> bool:
    """An erasure changes pages that were sent already. After a long absence, new pages cost less than looking."""
    return not 0 <= head - seen <= paging.EVENTS_A_PAGE or any(
        event.kind == Kind.ERASED for event in log.events(seen, head)
    )


def _relative(summary: Summary) -> Json:
    return {name: getattr(summary, name) for name in ("id", "net", "status", "seq", "parent", "parent_seq")}


def _digest(data: Any) -> str:
    return blake2s(json.dumps(data).encode(), digest_size=5).hexdigest()
