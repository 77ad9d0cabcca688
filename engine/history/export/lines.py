"""Reading an export's lines as records, however the file has been saved on its way here."""

import io
import json
from collections.abc import Iterator
from typing import IO, Annotated, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from enactor.engine.errors import BadInput
from enactor.engine.history.export.records import FORMAT, VERSION, Record
from enactor.engine.net.colours import first_error

R = TypeVar("R", bound=Record)

_RECORD: TypeAdapter[Record] = TypeAdapter(
    Annotated[Record, Field(discriminator="record")], config={"defer_build": True}
)

_HEADER_CHARS = 65_536
"""No more is read until the header has passed: the wrong file may be one line of gigabytes."""

_BLANK = " \t\r\n\ufeff\x1a"
"""With a byte-order mark that a tool has added to one that was there, and the end-of-file mark of `copy`."""

_MISTAKEN = {
    "SQLite format 3": "It is a store. Export from it with `enactor export`.",
    "<?xml": "XES cannot be imported. Export with --format jsonl.",
    '"case",': "CSV cannot be imported. Export with --format jsonl.",
    "[": "It looks like a JSON array. `jq -c '.[]'` turns that back into lines.",
    "\x1f": "It looks compressed. Unpack it first.",
    "PK\x03": "It looks compressed. Unpack it first.",
}


class BadExport(BadInput):
    """An export that cannot be imported. The message names the line."""


def decoded(file: IO[bytes]) -> IO[str]:
    """A seekable file in any Unicode encoding, as text. A bad byte is left for its line's digest to find."""
    file.seek(0)
    return io.TextIOWrapper(file, json.detect_encoding(file.read(4)), errors="replace")


class Lines:
    """A cursor over the records of a seekable file. The header is checked, and passed, on opening."""

    def __init__(self, file: IO[str], source: str) -> None:
        self._source, self.number = source, 0
        self._texts = self._read(file)
        self._check_header(next(self._texts, None))
        self._ahead: Record | None = None

    def take(self, kind: type[R]) -> R | None:
        """The next record, if it is of this kind. Raises BadExport if the file has ended."""
        if self._ahead is None:
            if (text := next(self._texts, None)) is None:
                raise self.fault("The export is cut short: it ends here, with no trailer. Copy or export it again.")
            self._ahead = self._parse(text)
        if isinstance(record := self._ahead, kind):
            self._ahead = None
            return record
        return None

    def expect_end(self) -> None:
        if next(self._texts, None) is not None:
            raise self.fault("There is more after the trailer. Import each export from a file of its own.")

    def fault(self, problem: str) -> BadExport:
        """About the line last looked at."""
        return BadExport(f"{self._source}, line {max(self.number, 1)}: {problem} Nothing was imported.")

    def _read(self, file: IO[str]) -> Iterator[str]:
        file.seek(0)
        limit = _HEADER_CHARS
        while line := file.readline(limit):
            self.number += 1
            if text := line.strip(_BLANK):
                limit = -1
                yield text

    def _check_header(self, text: str | None) -> None:
        if text is None:
            raise self.fault("The file is empty.")
        try:
            header = json.loads(text)
        except (ValueError, RecursionError):
            header = None
        if not (isinstance(header, dict) and header.get("format") == FORMAT):
            hints = (hint for start, hint in _MISTAKEN.items() if text.startswith(start))
            hint = next(hints, "That has one JSON object to a line, and the first is its header.")
            raise self.fault(f"This is not the start of an export by `enactor export`. {hint}")
        if type(version := header.get("version")) is not int or version < 1:
            raise self.fault(f"The export is damaged: its format's version should be a number, not {version!r:.20}.")
        if version > VERSION:
            raise self.fault(f"The export is in format {version:d}, and this Enactor reads {VERSION}. Upgrade Enactor.")

    def _parse(self, text: str) -> Record:
        try:
            return _RECORD.validate_json(text)
        except ValidationError as error:
            first = first_error(error)
        if first["type"] == "json_invalid":
            cause = first["msg"].removeprefix("Invalid JSON: ").replace("line 1 ", "")
            state = "cut short" if cause.startswith("EOF") else "damaged"
            raise self.fault(f"The export is {state}: this line is not JSON ({cause}). Copy or export it again.")
        field = ".".join(map(str, first["loc"][1:])) or "record"
        raise self.fault(f"The export is damaged: {field!r} is wrong ({first['msg']:.200}).")
