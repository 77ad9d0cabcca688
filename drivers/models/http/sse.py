"""Server-sent events, from bytes.

Lines are split before they are decoded, and only at CR and LF: Unicode's other line breaks are legal
inside JSON strings, and a chunk may end in the middle of a character.

httpx-sse is not used: it buffers an event without limit, and drops the plain JSON that some servers answer with.
"""

from codecs import BOM_UTF8
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    data: str
    name: str = "message"


class EventParser:
    """Takes a body in chunks of any size, and gives the same events however it was cut."""

    def __init__(self) -> None:
        self._unended = bytearray()
        self._after_cr = False
        self._name = ""
        self._data = bytearray()
        self._unframed = bytearray()

    @property
    def held_bytes(self) -> int:
        """How much has come that is not yet part of a whole event."""
        return len(self._unended) + len(self._data) + len(self._unframed)

    def feed(self, chunk: bytes) -> list[Event]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._unended += piece
            if piece.endswith((b"\r", b"\n")):
                events += self._end_line()
        return events

    def close(self) -> list[Event]:
        """Return the events that were unfinished when the body ended.

        Text outside any event comes last, as an event named `unframed`. That is how a plain JSON answer
        to a stream request arrives, and an error that a server writes without framing into its stream.
        """
        events = self._end_line() + self._end_event()
        if self._unframed:
            events.append(Event(_text(self._unframed), "unframed"))
        return events

    def _end_line(self) -> list[Event]:
        line = bytes(self._unended).removeprefix(BOM_UTF8).rstrip(b"\r\n")
        self._unended.clear()
        if not line.strip():
            return self._end_event()
        field, _, value = line.partition(b":")
        if field == b"data":
            self._data += value.removeprefix(b" ") + b"\n"
        elif field == b"event":
            self._name = _text(value.strip())
        elif field not in (b"", b"id", b"retry"):
            self._unframed += line + b"\n"
        return []

    def _end_event(self) -> list[Event]:
        event = Event(_text(self._data), self._name or "message")
        self._name, self._data = "", bytearray()
        return [event] if event.data else []


def _text(lines: bytes | bytearray) -> str:
    return lines.removesuffix(b"\n").decode(errors="replace")
