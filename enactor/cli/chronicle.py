"""An event as one line of `history`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from enactor.cli.wording import as_text, call_line, local_time
from enactor.drivers.human.screen import Screen, Span, one_line
from enactor.engine.log.events import Kind
from enactor.engine.log.reading import Entry
from enactor.inbox import call_in
from enactor.nets.messages import Message, Output, Text

GIST_CHARS = 80

_KIND_STYLES: dict[str, str] = {
    Kind.FIRED: "green",
    Kind.OFFERED: "yellow",
    Kind.DOUBTED: "yellow",
    Kind.PAUSED: "yellow",
    Kind.FAILED: "red",
}


def without_standing_offers(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Leave out the coming and going of offers that nobody waits for, such as an agent's steering slots."""
    standing: set[str | None] = set()
    for entry in entries:
        if entry.kind == Kind.OFFERED and entry.details.get("standing"):
            standing.add(entry.workitem)
            continue
        if not (entry.kind == Kind.WITHDRAWN and entry.workitem in standing):
            yield entry
        standing.discard(entry.workitem)


def draw_events(screen: Screen, entries: Iterable[Entry]) -> int:
    """A line for each, as it comes. Gives how many there were."""
    count, width = 0, screen.width if screen.is_terminal else None
    for entry in entries:
        screen.line(*event_line(entry, width))
        count += 1
    return count


def event_line(entry: Entry, width: int | None) -> list[Span]:
    """The gist is cut to fit a terminal of this width."""
    subject, gist = subject_of(entry), gist_of(entry)
    head = [
        (f"{entry.seq:>4}  {local_time(entry.at)}  ", "dim"),
        (f"{entry.kind:<11}", _KIND_STYLES.get(entry.kind, "")),
        (f"{subject:<16} ", ""),
        (f"{one_line(entry.actor):<16} " if gist else one_line(entry.actor), "magenta"),
    ]
    room = GIST_CHARS if width is None else width - sum(len(text) for text, _ in head)
    return [*head, (one_line(gist, max(room, 12)), "dim")]


def subject_of(entry: Entry) -> str:
    """Its transition, or the role of its choice."""
    return entry.transition or (entry.details.get("role", "") if "options" in entry.details else "")


def gist_of(entry: Entry) -> str:
    details = entry.details
    if "reason" in details:
        return as_text(details["reason"])
    match entry.kind:
        case Kind.OFFERED:
            return f"workitem {entry.workitem}"
        case Kind.STARTED:
            return str(details["safety"])
        case Kind.CONFIGURED:
            return ", ".join([*details.get("settings", ()), *(f"no {name}" for name in details.get("unset", ()))])
        case Kind.ENDED:
            return str(details["cause"])
        case Kind.NAMED:
            return f"event {details['of']} as {details['name']!r}"
        case Kind.FORKED:
            return f"{details['id']} from {details['parent']}@{details['parent_seq']}"
        case Kind.EDITED | Kind.MIGRATED:
            places = ", ".join(dict.fromkeys(token["place"] for token in details["put"]))
            return f"took {len(details['took'])}, put {len(details['put'])}" + (f" in {places}" if places else "")
    given = [value for value in details.get("free", {}).values() if value not in (None, "", [])]
    calls = [token["value"] for token in details.get("put", ()) if call_in(token["value"])]
    return _value(next(iter(given + calls), ""))


def _value(data: Any) -> str:
    if call := call_in(data):
        return call_line(call, GIST_CHARS)
    with suppress(ValidationError):
        message = Message.model_validate(data)
        return ", ".join(call_line(call, GIST_CHARS) for call in message.calls) or message.text
    with suppress(ValidationError):
        output = Output.model_validate(data)
        text = " ".join(part.text if isinstance(part, Text) else f"[{part.media_type}]" for part in output.content)
        return f"error: {text}" if output.is_error else text
    return as_text(data)
