"""Storing each value once.

A transition is pure, so whatever it produces that is not new came from its inputs. Each sizeable piece
of JSON is therefore stored as a value of its own, and a later firing that passes the piece on, in any
wrapping, writes a reference. No table of all values is needed, in memory or on disk. A sequence's pieces
are those of all its items, in one table that its versions share, so extending it copies nothing.

    {"@": "12.0"}                   value 0 of event 12
    {"@": "12.0", "+": [items]}     that sequence plus these items; "@" is null for a new sequence

A user's key that consists of "@" alone gets one more, so no data can pass for a reference.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from pydantic_core import from_json, to_json

from enactor.engine.errors import DamagedLog
from enactor.engine.log.events import POSITION, legible, position
from enactor.engine.net import seq
from enactor.engine.net.colours import LONG_CHARS, Stored, Value, whole

SHARED_FROM_CHARS = 64
MAX_EXPANDED_CHARS = 64 * 2**20
"""Four times the largest token. In a forged log, references to references could double a value at each step."""

# Stored JSON is compact, and a quote within a string has a backslash before it. So these match only structure.
_REF = f"({POSITION})"
_REFERENCE = re.compile(rf'\{{"@":"{_REF}"\}}')
_LINK = re.compile(rf'\{{"@":(?:null|"{_REF}"),"\+":\[(.*)\]\}}')
_LINK_TO_ITEMS = re.compile(rf'\{{"@":(?:null|"{_REF}"),"\+":\[(?:\{{"@":"{POSITION}"\}},?)*\]\}}')
_STRAY = re.compile(r'[{,]"@":')
_KEY_TO_ESCAPE = re.compile(r'([{,]")(@+":)')
_ESCAPED_KEY = re.compile(r'([{,]")@(@+":)')

_Position = tuple[int, int]
_END: _Position = (10**18, 0)
"""After all that a reference can name."""


class SequencePieces(dict[Any, str]):
    """The pieces of a sequence's items. It lasts as long as the run, so it keeps only the digest of a long text."""

    def __setitem__(self, text: str, ref: str) -> None:
        super().__setitem__(_short(text), ref)


def _short(text: str) -> str | bytes:
    return text if len(text) < LONG_CHARS else sha256(text.encode()).digest()


@dataclass(slots=True)
class Packed:
    """A value in the log, with the references of the pieces that it is made of, by their text."""

    value: Value
    ref: str
    pieces: dict[str, str]


class Packer:
    """Collects the values of one event."""

    def __init__(self, event_seq: int, inputs: Iterable[Packed] = ()) -> None:
        self.texts: list[str] = []
        self._seq = event_seq
        self._packed: dict[int, Packed] = {}
        self._refs: dict[str, str] = {}
        self._sequences: list[tuple[Packed, SequencePieces]] = []
        for packed in inputs:
            self._packed[id(packed.value)] = packed
            if isinstance(packed.pieces, SequencePieces):
                self._sequences.append((packed, packed.pieces))
            else:
                self._refs |= packed.pieces

    def value(self, value: Value) -> Packed:
        if (packed := self._packed.get(id(value))) is None:
            packed = self._packed[id(value)] = self._plain(value) if value.text else self._sequence(value)
        return packed

    def learn(self, pieces: Mapping[str, str]) -> None:
        """Take note of pieces that are in the log already."""
        self._refs |= pieces

    def data(self, data: Any) -> str:
        """Store JSON data that belongs to no colour, such as a reason, and give its reference."""
        return self._intern(self._split(to_json(data).decode(), {}), {})

    def _plain(self, value: Value) -> Packed:
        pieces: dict[str, str] = {}
        if len(text := value.text) >= SHARED_FROM_CHARS or '"@' in text:
            text = self._split(text, pieces)
        return Packed(value, self._intern(text, pieces), pieces)

    def _sequence(self, value: Value) -> Packed:
        base, start, pieces = "null", 0, SequencePieces()
        for parent, its_pieces in self._sequences:
            if seq.grew_from(value.python, parent.value.python):
                base, start, pieces = f'"{parent.ref}"', len(parent.value.python), its_pieces
                break
        items = []
        for item in map(self.value, seq.cells_of(value.python, start)):
            for text, ref in item.pieces.items():
                pieces[text] = ref
            items.append(f'{{"@":"{item.ref}"}}')
        seq.convert_cells(value.python, start, Value.without_text)
        return Packed(value, self._intern(f'{{"@":{base},"+":[{",".join(items)}]}}', {}), pieces)

    def _split(self, text: str, pieces: dict[str, str]) -> str:
        """The same JSON, with a reference in place of each sizeable part."""
        if text[0] not in "[{":
            return text
        if '"@' in text:
            text = _KEY_TO_ESCAPE.sub(r"\1@\2", text)
        return text if len(text) < SHARED_FROM_CHARS else self._share_children(from_json(text), pieces)

    def _share_children(self, data: Any, pieces: dict[str, str]) -> str:
        """Replace the sizeable children of a list or dict with references, and give its JSON."""
        for key, child in data.items() if type(data) is dict else enumerate(data):
            if type(child) is str:
                text = to_json(child).decode() if len(child) + len('""') >= SHARED_FROM_CHARS else ""
            elif type(child) is dict or type(child) is list:
                text = self._share_children(child, pieces)
            else:
                continue
            if len(text) >= SHARED_FROM_CHARS:
                data[key] = {"@": self._intern(text, pieces)}
        return to_json(data).decode()

    def _intern(self, text: str, pieces: dict[str, str]) -> str:
        ref = self._refs.get(text)
        for _, known in self._sequences:
            ref = ref or known.get(_short(text))
        if ref is None:
            ref = self._refs[text] = f"{self._seq}.{len(self.texts)}"
            self.texts.append(text)
        pieces[text] = ref
        return ref


class Unpacker:
    """Turns references back into JSON data. `fetch(first, last)` gives those events' values, by seq."""

    BLOCK_EVENTS = 256
    CACHED_CHARS = 32 * 1024 * 1024

    def __init__(self, fetch: Callable[[int, int], Mapping[int, Sequence[str]]]) -> None:
        self._fetch = fetch
        self._cache: dict[int, Sequence[str]] = {}
        self._misses = self._cached_chars = 0

    def remember(self, event_seq: int, texts: Sequence[str]) -> None:
        if self._cached_chars > self.CACHED_CHARS:
            self._cache, self._cached_chars = {}, 0
        self._cache[event_seq] = texts
        self._cached_chars += 100 + sum(map(len, texts))

    def get(self, ref: str, pieces: dict[str, str] | None = None) -> Any:
        """The data that a reference stands for. The pieces that it is made of are added to `pieces`."""
        return _parse(whole(self.json(ref, pieces)), position(ref))

    def json(self, ref: str, pieces: dict[str, str] | None = None) -> Stored:
        """Like `get`, but as text. That needs no parsing: each reference is replaced with what it refers to."""
        return self._json(ref, _END, {} if pieces is None else pieces)

    def items(self, ref: str, count: int, pieces: dict[str, str]) -> Callable[[int], str]:
        """A function from an index to the JSON of that item, of `count`. It reads back only as far as it must."""
        newest_first: list[tuple[str, _Position]] = []
        at: _Position | None = position(ref)

        def item_json(index: int) -> str:
            nonlocal at
            while at and len(newest_first) < count - index:
                texts, earlier = self._segment(at)
                newest_first.extend((text, at) for text in reversed(texts))
                at = earlier
            if len(newest_first) > count or (not at and len(newest_first) < count):
                raise _damaged(position(ref), f"does not hold the {count} items that the snapshot says")
            return self._expand(*newest_first[count - 1 - index], pieces)

        return item_json

    def brief(self, ref: str) -> Any:
        """Like `get`, but a sequence is given as `{"appended": items}`, without its past."""
        if not (link := _LINK.fullmatch(self._text(position(ref)))):
            return self.get(ref)
        return {"appended": _parse(self._expand(f"[{link[2]}]", position(ref), {}), position(ref))}

    def lacking(self, refs: Iterable[str]) -> set[int]:
        """The events that `brief` would have to fetch for these references, as far as can be told without them."""
        unexplored, seen, lacked = list(refs), set[str](), set[int]()
        while unexplored:
            seen.add(ref := unexplored.pop())
            event_seq, index = position(ref)
            if (texts := self._cache.get(event_seq)) is None:
                lacked.add(event_seq)
            elif index < len(texts):
                unexplored += {*_REFERENCE.findall(legible(texts[index]))} - seen
        return lacked

    def extends(self, ref: str) -> str | None:
        """The sequence that this one adds its items to, if it is such a sequence."""
        return link[1] if (link := _LINK.fullmatch(self._text(position(ref)))) else None

    def _json(self, ref: str, before: _Position, pieces: dict[str, str]) -> Stored:
        text = self._text(at := _earlier(ref, before))
        if text.startswith('{"@":') and _LINK.fullmatch(text):
            return self._items(at, pieces)
        pieces[text] = ref
        return text if text.startswith('"') else self._expand(text, at, pieces)

    def _items(self, at: _Position | None, pieces: dict[str, str]) -> list[str]:
        newest_first: list[str] = []
        while at:
            texts, earlier = self._segment(at)
            newest_first += [self._expand(text, at, pieces) for text in reversed(texts)]
            at = earlier
        return newest_first[::-1]

    def _segment(self, at: _Position) -> tuple[list[str], _Position | None]:
        """The items that a sequence adds, as they are stored, and where the sequence that it extends is."""
        if link := _LINK.fullmatch(text := self._text(at)):
            items, earlier = link[2], _earlier(link[1], at) if link[1] else None
        elif text[:1] == "[":  # A list is a sequence that an edit put there.
            items, earlier = text[1:-1], None
        else:
            raise _damaged(at, "is not the sequence that it should be")
        if _REFERENCE.fullmatch(items):
            return [items], earlier
        return [to_json(item).decode() for item in _parse(f"[{items}]", at)], earlier

    def _expand(self, text: str, at: _Position, pieces: dict[str, str]) -> str:
        parts = _REFERENCE.split(text)
        if text.count('"@') > len(parts) // 2:  # Not every one begins a reference.
            if any(map(_STRAY.search, parts[::2])):
                raise _damaged(at, "holds a bad reference")
            parts[::2] = [_ESCAPED_KEY.sub(r"\1\2", part) for part in parts[::2]]
        size = 0
        for index in range(1, len(parts), 2):
            parts[index] = whole(self._json(parts[index], at, pieces))
            if (size := size + len(parts[index])) > MAX_EXPANDED_CHARS:
                raise _damaged(at, "refers to more than any value can hold")
        return "".join(parts)

    def _text(self, at: _Position) -> str:
        event_seq, index = at
        if (texts := self._cache.get(event_seq)) is None:
            # One lookup, as for an inbox row, reads one event. A walk, as down a dialog, reads growing blocks.
            self._misses += 1
            span = 1 if self._misses <= 4 else min(16 << min(self._misses // 4, 8), self.BLOCK_EVENTS)
            first = event_seq - event_seq % span
            fetched = self._fetch(first, first + span - 1)
            for each in fetched.items():
                self.remember(*each)
            texts = fetched.get(event_seq, ())
        if index >= len(texts):
            raise _damaged(at, "is missing from the log")
        return legible(texts[index])


def extension(text: str) -> tuple[str | None, int] | None:
    """If this stored text is a sequence: the one that it extends, if any, and how many items it adds."""
    return (link[1], text.count("{") - 1) if (link := _LINK_TO_ITEMS.fullmatch(text)) else None


def references(data: Any) -> Iterator[str]:
    """Those that a stored value holds itself."""
    if type(data) is dict and data.get("@") is not None:
        yield data["@"]
    for child in data.values() if type(data) is dict else data if type(data) is list else ():
        yield from references(child)


def _earlier(ref: str, than: _Position) -> _Position:
    """References only point backwards, so following them always ends."""
    if (at := position(ref)) >= than:
        raise _damaged(than, "holds a bad reference")
    return at


def _damaged(at: _Position, problem: str) -> DamagedLog:
    return DamagedLog(f"Value {at[0]}.{at[1]} {problem}. Restore the store from a backup.")


def _parse(text: str, at: _Position) -> Any:
    try:
        return from_json(text)
    except ValueError:
        raise _damaged(at, "is not JSON") from None
