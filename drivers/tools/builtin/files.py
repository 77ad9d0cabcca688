"""The tools that read and change one file: read_file, write_file and edit_file."""

import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from enactor.drivers.tools.builtin import textfile
from enactor.drivers.tools.builtin.boundary import Boundary, os_errors_for
from enactor.drivers.tools.builtin.diff import unified_diff
from enactor.drivers.tools.builtin.textfile import LINE_END, Encoding, EncodingName, NotText, Undecodable
from enactor.drivers.tools.results import MAX_CHARACTERS
from enactor.drivers.tools.tool import Tool, ToolContext, ToolError, tool

PAGE_CHARACTERS = MAX_CHARACTERS - 300
"""Leaves room for the notes, which a later cut would remove."""

_NOT_SHOWN = "[A file of credentials. What it holds now is not shown.]\n"

_write_lock = threading.Lock()
"""The calls of one reply run in parallel. Without this, one of two edits to a file would be lost."""


def file_tools(boundary: Callable[[], Boundary]) -> list[Tool]:
    def risky_unless_forbidden(path: str) -> bool:
        boundary().resolve(path)  # Nobody should be asked to approve what cannot be done.
        return True

    def preview_write(path: str, content: str, encoding: str | None) -> str:
        if boundary().holds_credentials(path):
            return unified_diff(path, _NOT_SHOWN if boundary().resolve(path).exists() else None, content)
        with os_errors_for(path):
            old, _ = _load_for_write(boundary().resolve(path), encoding)
        return unified_diff(path, old, _with_line_ends_of(old, content))

    def preview_edit(path: str, old_string: str, new_string: str, encoding: str | None) -> str:
        if boundary().holds_credentials(path):
            return _NOT_SHOWN + unified_diff(path, f"{old_string}\n", f"{new_string}\n")
        with os_errors_for(path):
            old, _ = _load_for_edit(boundary().resolve(path), encoding)
        return unified_diff(path, old, _edit(path, old, old_string, new_string)[0])

    @tool(read_only=True, risky=lambda path: boundary().holds_credentials(path))
    def read_file(
        context: ToolContext,
        path: str,
        offset: Annotated[int, Field(ge=1)] = 1,
        limit: Annotated[int, Field(ge=1)] = 200,
        encoding: EncodingName | None = None,
    ) -> str:
        """Read part of a text file. Each line comes after its number and a tab, which are not in the file.

        Args:
            path: The file, relative to the workspace.
            offset: The first line to show, counting from 1.
            limit: The most lines to show.
            encoding: Only for a file that is not UTF-8, such as `shift_jis`.
        """
        with os_errors_for(path), textfile.open_lines(boundary().resolve(path), encoding, context) as lines:
            return "\n".join(_page(lines, offset, limit))

    @tool(risky=risky_unless_forbidden, preview=preview_write)
    def write_file(path: str, content: str, encoding: EncodingName | None = None) -> str:
        """Create a file and its folders, or replace all of a file. To change part of one, use edit_file.

        Args:
            path: The file, relative to the workspace.
            content: The whole text. An existing file keeps its line ends and byte-order mark.
            encoding: Only for a file that is not UTF-8.
        """
        with os_errors_for(path), _write_lock:
            target = boundary().resolve(path)
            old, used = _load_for_write(target, encoding)
            textfile.save(target, data := _encoded(path, _with_line_ends_of(old, content), used))
        return f"Wrote {len(data)} bytes to {path}, as {used.name}."

    @tool(risky=risky_unless_forbidden, preview=preview_edit)
    def edit_file(
        path: str,
        old_string: Annotated[str, Field(min_length=1)],
        new_string: str,
        encoding: EncodingName | None = None,
    ) -> str:
        """Replace the first occurrence of some text in a file.

        Args:
            path: The file, relative to the workspace.
            old_string: The exact text, with its indentation and without line numbers.
            new_string: What to put in its place.
            encoding: Only for a file that is not UTF-8.
        """
        with os_errors_for(path), _write_lock:
            target = boundary().resolve(path)
            old, used = _load_for_edit(target, encoding)
            new, report = _edit(path, old, old_string, new_string)
            textfile.save(target, _encoded(path, new, used))
        return report

    return [read_file, write_file, edit_file]


def _page(lines: Iterator[str], offset: int, limit: int) -> Iterator[str]:
    room, number = PAGE_CHARACTERS, 0
    for number, line in enumerate(lines, 1):
        if number < offset:
            continue
        row = f"{number}\t{line}"
        if number >= offset + limit or (len(row) > room and number > offset):
            yield f"[Cut here. Read on with offset={number}.]"
            return
        yield row if len(row) <= room else f"{row[:room]} [The rest of this line is cut.]"
        room -= len(row) + 1
    if number < offset:
        yield f"[The file ends at line {number}.]" if number else "[The file is empty.]"


def _edit(path: str, text: str, old_string: str, new_string: str) -> tuple[str, str]:
    """The edited text, and a report. A model cannot see line ends, so any kind matches any other."""
    pattern = re.compile(LINE_END.pattern.join(map(re.escape, LINE_END.split(old_string))))
    found = pattern.search(text)
    if found is None:
        raise ToolError(f"old_string is not in {path}. {_advice(text, old_string)}")
    before, after = text[: found.start()], text[found.end() :]
    nearest_end = LINE_END.search(text, found.start()) or LINE_END.search(text)
    replacement = LINE_END.sub(nearest_end[0], new_string) if nearest_end else new_string
    report = f"Edited {path} at line {_line_of(found)}."
    if others := len(pattern.findall(after)):
        report += f" Later occurrences, left as they were: {others}."
    return before + replacement + after, report


def _advice(text: str, old_string: str) -> str:
    """Trailing spaces and tabs are easy to miss, so show them. Guessing could spoil an indentation."""
    words = old_string.split()
    if words and (near := re.search(r"\s+".join(map(re.escape, words)), text)):
        actual = LINE_END.sub("\n", near[0])
        return f"Only white space differs at line {_line_of(near)}, where the file has {actual!r}."
    return "Read the file again, and copy the text exactly, without line numbers."


def _line_of(match: re.Match[str]) -> int:
    return len(LINE_END.findall(match.string, 0, match.start())) + 1


def _load_for_edit(path: Path, named: str | None) -> tuple[str, Encoding]:
    data, encoding = textfile.load(path, named)
    text = encoding.decode(data)
    if encoding.encode(text) != data:  # Some encodings have two spellings of one character.
        raise OSError(f"saving it as {encoding.name} would change bytes outside the edit")
    return text, encoding


def _load_for_write(path: Path, named: str | None) -> tuple[str | None, Encoding]:
    """The text that writing to `path` would replace, or None if there is no file, and the encoding to write in."""
    encoding = Encoding(named or "UTF-8")
    try:
        data, encoding = textfile.load(path, named)
        return encoding.decode(data), encoding
    except FileNotFoundError:
        return None, encoding
    except NotText as error:
        return f"[{error}]\n", encoding
    except Undecodable:
        if named is None:  # Whatever reads this file expects its encoding, so a change must be asked for.
            raise
        return f"[text that is not {encoding.name}]\n", encoding


def _encoded(path: str, text: str, encoding: Encoding) -> bytes:
    try:
        return encoding.encode(text)
    except UnicodeEncodeError as error:
        raise ToolError(f"{path}: {encoding.name} has no {text[error.start]!r}. Nothing was changed.") from error


def _with_line_ends_of(old: str | None, content: str) -> str:
    """Give `content` the old text's line ends, if that had one kind and `content` chose none."""
    ends = set(LINE_END.findall(old or ""))
    return content.replace("\n", ends.pop()) if len(ends) == 1 and "\r" not in content else content
