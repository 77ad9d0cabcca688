"""The two parts of a view that grow, the dialog and the firings. Both are read from the end, a page at a time.

A page either `continues` what the reader has, or starts afresh and says how to ask for what came `earlier`.
"""

from operator import itemgetter
from typing import Any

from enactor.engine.clock import iso
from enactor.engine.log.events import Kind, position
from enactor.engine.log.reading import Entry, Log
from enactor.engine.net.structure import Json
from enactor.nets.agent.call_places import is_in_loop
from enactor.nets.agent.messages import Call
from enactor.nets.agent.transcript import ruling_in
from enactor.nets.model_steps import as_conversation
from enactor.views.calls import Calls
from enactor.views.live.clipping import GIST_CHARS, clipped, clipped_message, gist
from enactor.views.wording import call_line

MESSAGES_A_PAGE = 40
EVENTS_A_PAGE = 160

_BOOKKEEPING = frozenset({Kind.OFFERED, Kind.STARTED, Kind.WITHDRAWN, Kind.CONFIGURED})


def dialog_page(log: Log, ref: str | None, until: int, known: str | None = None) -> Json:
    """The last messages of the sequence `ref`, going back no further than the sequence `known`.

    A page that starts afresh also has the results that came late, up to the event `until`.
    """
    calls, by_event = Calls(log), list[tuple[int, Any]]()
    while ref is not None and ref != known and len(by_event) < MESSAGES_A_PAGE:
        link, (seq, _) = log.values.brief(ref), position(ref)
        added = link.get("appended") if isinstance(link, dict) else link  # An edit stores a plain list.
        messages = [each for each in added if isinstance(each, dict)] if isinstance(added, list) else []
        by_event[:0] = [(seq, _with_decisions(each, calls, seq)) for each in messages]
        ref = log.values.extends(ref)
    if not (continues := known is not None and ref == known):
        late = calls.late(position(ref)[0] if ref else 0, until) if by_event else {}
        by_event += [(seq, {"role": "late", **report.json()}) for seq, report in late.items()]
    items = clipped_message([*as_conversation(each for _, each in sorted(by_event, key=itemgetter(0)))])
    return {"items": items, "continues": continues, "earlier": None if continues else ref}


def firings_page(log: Log, until: int, known: int | None = None) -> Json:
    """The last firings up to an event, with the other events that a reader would miss, such as a failure."""
    continues = known is not None and 0 <= until - known <= EVENTS_A_PAGE
    after = known if known is not None and continues else max(0, until - EVENTS_A_PAGE)
    calls, structure = Calls(log), log.first_structure()
    events = (event for event in log.events(after, until) if event.kind not in _BOOKKEEPING)
    rows = [_row(log.entry(event), calls.about(event), structure) for event in events]
    return {"items": rows, "continues": continues, "earlier": None if continues else after or None}


def event_details(log: Log, seq: int) -> Json:
    """An event, with the values of the tokens that it took and read."""
    details = dict(log.entry(log.event(log.point(seq))).details)
    for verb in ("took", "read"):
        details[verb] = [_token(log, token_id) for token_id in details.get(verb, ())]
    return {name: clipped(value) for name, value in details.items() if value not in ([], {})}


def _token(log: Log, token_id: str) -> Json:
    seq, index = position(token_id)
    token: Json = log.entry(log.event(seq)).details["put"][index]
    return token


def _with_decisions(message: Json, calls: Calls, seq: int) -> Json:
    found = calls.decisions_on_results(seq) if message.get("role") == "tool" else {}
    decisions = {call_id: each for call_id, each in found.items() if each}
    return {**message, "decisions": decisions} if decisions else message


def _row(entry: Entry, call: Call | None, structure: Json) -> Json:
    in_loop = is_in_loop(structure, entry.transition or "")
    free = entry.details.get("free", {})
    said = [in_loop and ruling_in(entry), entry.details.get("reason"), entry.details.get("name"), *free.values()]
    return {
        "seq": entry.seq,
        "kind": entry.kind,
        "transition": entry.transition,
        "actor": entry.actor,
        "at": iso(entry.at),
        "gist": next((gist(each, in_loop=in_loop) for each in said if each), ""),
        **({"call": call_line(call.name, call.arguments, GIST_CHARS)} if call and in_loop else {}),
    }
