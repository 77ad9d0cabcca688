"""The tools that look through the workspace: list_files, glob_files and grep."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from enactor.drivers.tools.builtin import patterns, textfile
from enactor.drivers.tools.builtin.boundary import Boundary, os_errors_for
from enactor.drivers.tools.builtin.textfile import MAX_LINE_CHARACTERS, EncodingName, NotText
from enactor.drivers.tools.results import MAX_CHARACTERS, clip
from enactor.drivers.tools.tool import Tool, ToolContext, ToolError, tool

SKIPPED_FOLDERS = frozenset({".git", ".hg", ".svn", ".venv", "__pycache__", "node_modules"})
"""Folders that would fill a result before the user's own files. They are searched only when named."""

EXCERPT_CHARACTERS = 500


def search_tools(boundary: Callable[[], Boundary]) -> list[Tool]:
    @tool(read_only=True)
    def list_files(path: str = ".") -> str:
        """List what one folder holds, sorted. The names of folders end with a slash.

        Args:
            path: The folder, relative to the workspace.
        """
        bounds = boundary()
        with os_errors_for(path):
            entries = bounds.children(bounds.resolve(path))
        names = (entry.name + "/" * os.path.isdir(entry.path) for entry in entries)  # noqa: PTH112 (Path.is_dir can raise.)
        return _join_rows(names) or "[The folder is empty.]"

    @tool(read_only=True)
    def glob_files(context: ToolContext, pattern: str, path: str = ".") -> str:
        """Find files by name, sorted. Folders like .git, .venv and node_modules are skipped unless named.

        Args:
            pattern: Such as `*.md` for that folder alone, or `**/*.{py,toml}` for any depth.
            path: The folder to start from, relative to the workspace.
        """
        bounds = boundary()
        with os_errors_for(path):
            files = _matching(bounds, bounds.resolve(path), pattern, context)
            return _join_rows(map(bounds.name, files)) or "[No file matches.]"

    @tool(read_only=True, risky=lambda path: boundary().holds_credentials(path))
    def grep(
        context: ToolContext, pattern: str, path: str = ".", include: str = "*", encoding: EncodingName | None = None
    ) -> str:
        """Search text files, giving `path:line:text` for each line that matches.

        Binary files are skipped, and so are folders like .git, .venv and node_modules unless named.

        Args:
            pattern: A regular expression in Python's syntax. Begin it with `(?i)` to ignore case.
            path: A file, or a folder to search at any depth, relative to the workspace.
            include: In a folder, search only the files whose names match this, such as `*.{py,md}`.
            encoding: Only for files that are not UTF-8.
        """
        bounds, search = boundary(), patterns.regular_expression(pattern)

        def hits(file: Path) -> Iterator[str]:
            return _hits(file, bounds.name(file), encoding, search, context)

        def hits_in(folder: Path) -> Iterator[str]:
            names = include if include.startswith(("/", "./")) else f"**/{include or '*'}"
            for file in _matching(bounds, folder, names, context):
                try:
                    if bounds.holds_credentials(str(file)):
                        yield f"[{bounds.name(file)} was not searched: it holds credentials. Naming it needs approval.]"
                    else:
                        yield from hits(file)
                except NotText:
                    continue
                except OSError as error:
                    yield f"[{bounds.name(file)} was not searched: {error.strerror or error}.]"

        with os_errors_for(path):
            start = bounds.resolve(path)
            return _join_rows(hits_in(start) if start.is_dir() else hits(start)) or "[No line matches.]"

    return [list_files, glob_files, grep]


def _matching(bounds: Boundary, folder: Path, pattern: str, context: ToolContext) -> Iterator[Path]:
    pattern = pattern.removeprefix(f"{folder}/").removeprefix("./")
    if pattern.startswith("/") or ".." in pattern.split("/"):
        raise ToolError(f"The pattern {pattern!r} leaves its folder. Give the folder to search as `path`.")
    matches = patterns.glob(pattern)

    def enter(name: str) -> bool:
        context.raise_if_cancelled()
        return name not in SKIPPED_FOLDERS or name in pattern.split("/")

    for file in bounds.walk(folder, enter, depth=math.inf if "**" in pattern else pattern.count("/") + 1):
        context.raise_if_cancelled()
        if matches(file.relative_to(folder).as_posix()):
            yield file


def _hits(file: Path, name: str, encoding: str | None, search: patterns.Search, context: ToolContext) -> Iterator[str]:
    with textfile.open_lines(file, encoding, context) as lines:
        for number, line in enumerate(lines, 1):
            if (start := search(line)) is not None:
                yield f"{name}:{number}:{_excerpt(line, start)}"
            elif len(line) == MAX_LINE_CHARACTERS:
                yield f"[Line {number} of {name} was searched only up to character {len(line):,}.]"


def _excerpt(line: str, match_start: int) -> str:
    """The part of a long line that is around the match."""
    start = max(min(match_start - EXCERPT_CHARACTERS // 5, len(line) - EXCERPT_CHARACTERS), 0)
    stop = start + EXCERPT_CHARACTERS
    return "[...]" * (start > 0) + line[start:stop] + "[...]" * (stop < len(line))


def _join_rows(rows: Iterable[str]) -> str:
    """Join rows, and stop asking for more once a result is full."""
    taken, size = [], 0
    for row in rows:
        taken.append(row)
        size += len(row) + 1
        if size > MAX_CHARACTERS + 1:
            break
    return clip("\n".join(taken))
