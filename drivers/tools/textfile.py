"""Text files as people save them: any BOM, any line ends, UTF-8 or Windows-1252."""

import codecs
import contextlib
import errno
import io
import os
import re
import secrets
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from enactor.drivers.tools.tool import ToolContext

MAX_WHOLE_BYTES = 16 * 2**20
"""The most that is held in memory to be edited, and the most that is scanned to tell the encoding."""

MAX_LINE_CHARACTERS = 2**20

LINE_END = re.compile(r"(?:\r\n|\r(?!\n)|(?<!\r)\n)")
"""Never matches half of a CRLF, even as part of a longer pattern."""

_CHUNK_BYTES = 2**16


class NotText(OSError):
    """The file is binary, special or too large to take whole."""


@dataclass(frozen=True)
class Encoding:
    name: str
    bom: bytes = b""

    def decode(self, data: bytes) -> str:
        """Lose nothing: even bytes that mean nothing in this encoding come back from `encode`."""
        return data.removeprefix(self.bom).decode(self.name, self._errors)

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.name, self._errors)

    @property
    def _errors(self) -> str:
        return "surrogatepass" if self.name.startswith(("UTF-16", "UTF-32")) else "surrogateescape"


UTF_8 = Encoding("UTF-8")
WINDOWS_1252 = Encoding("Windows-1252")
_MARKED = (
    Encoding("UTF-8", codecs.BOM_UTF8),
    Encoding("UTF-32-LE", codecs.BOM_UTF32_LE),  # Before UTF-16, whose mark begins this one.
    Encoding("UTF-32-BE", codecs.BOM_UTF32_BE),
    Encoding("UTF-16-LE", codecs.BOM_UTF16_LE),
    Encoding("UTF-16-BE", codecs.BOM_UTF16_BE),
)


def detect(file: BinaryIO) -> Encoding:
    """Tell the encoding from the BOM, or else by trying UTF-8. Raises NotText."""
    chunk = file.read(_CHUNK_BYTES)
    for encoding in _MARKED:
        if chunk.startswith(encoding.bom):
            return encoding
    if b"\0" in chunk:
        raise NotText("a binary file (or UTF-16 without a byte-order mark), not text")
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while chunk and file.tell() <= MAX_WHOLE_BYTES:
            decoder.decode(chunk)
            chunk = file.read(_CHUNK_BYTES)
        decoder.decode(chunk, final=not chunk)
    except UnicodeDecodeError:
        return WINDOWS_1252
    return UTF_8


@contextlib.contextmanager
def open_lines(path: Path, context: ToolContext) -> Iterator[tuple[Iterator[str], Encoding]]:
    """Stream a file's lines, without their ends. A line stops after MAX_LINE_CHARACTERS."""
    with _open(path) as file:
        encoding = detect(file)
        file.seek(len(encoding.bom))
        with io.TextIOWrapper(file, encoding.name, errors="replace") as text:
            yield _lines(text, context), encoding


def load(path: Path) -> tuple[str, Encoding]:
    """A whole file, with its line ends as they are."""
    with _open(path) as file:
        data = file.read(MAX_WHOLE_BYTES + 1)
    encoding = detect(io.BytesIO(data))
    if len(data) > MAX_WHOLE_BYTES:
        raise NotText(f"over {MAX_WHOLE_BYTES // 2**20} MiB, too large to take whole")
    try:
        return encoding.decode(data), encoding
    except UnicodeDecodeError as error:
        raise NotText(f"marked as {encoding.name}, but damaged: {error.reason}") from error


def save(path: Path, data: bytes) -> None:
    """Replace a file's content all at once and durably, keeping its mode and, if allowed, its owner."""
    old = _regular(path) if os.path.lexists(path) else None
    if old and not os.access(path, os.W_OK):  # A rename would not ask.
        raise PermissionError(errno.EACCES, "the file is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as file:
            file.write(data)
            file.flush()
            if old and os.name == "posix":
                with contextlib.suppress(OSError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # Not every file system can sync a folder.
        _sync(path.parent)


def _lines(text: io.TextIOWrapper, context: ToolContext) -> Iterator[str]:
    starts_line = True
    while piece := text.readline(MAX_LINE_CHARACTERS):
        context.raise_if_cancelled()
        if starts_line:
            yield piece.removesuffix("\n")
        starts_line = piece.endswith("\n")


def _open(path: Path) -> BinaryIO:
    _regular(path)  # Opening a FIFO waits for a writer, and opening a device can have effects.
    return path.open("rb")


def _regular(path: Path) -> os.stat_result:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, "a folder, not a file")
    if not stat.S_ISREG(status.st_mode):
        raise OSError("a pipe, socket or device, not a regular file")
    return status


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
