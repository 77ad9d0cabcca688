"""A change to a file, as a unified diff for the person who approves it."""

import difflib
from collections.abc import Iterator

from enactor.drivers.tools.builtin.textfile import LINE_END

CONTEXT_LINES = 3
MAX_COMPARED_LINES = 5_000


def unified_diff(path: str, old: str | None, new: str) -> str:
    """`old` is None for a file that does not exist yet."""
    before, after = _lines(old or ""), _lines(new)
    header = ["--- /dev/null" if old is None else f"--- a/{path}", f"+++ b/{path}"]
    if before == after:
        return "\n".join([*header, "[An empty file.]" if old is None else "[No line's text changes.]"])
    return "\n".join([*header, *_hunks(before, after)])


def _lines(text: str) -> list[str]:
    *lines, last = LINE_END.split(text)
    return [*lines, f"{last}\n\\ No newline at end of file"] if last else lines


def _hunks(before: list[str], after: list[str]) -> Iterator[str]:
    # Matching can take quadratic time, so difflib sees only the span that differs, and only if that is short.
    head = _shared(before, after)
    tail = _shared(before[head:][::-1], after[head:][::-1])
    head, tail = max(head - CONTEXT_LINES, 0), max(tail - CONTEXT_LINES, 0)
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    groups = (
        difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(CONTEXT_LINES)
        if max(len(before), len(after)) <= MAX_COMPARED_LINES
        else [[("replace", 0, len(before), 0, len(after))]]
    )
    for group in groups:
        (_, old_from, _, new_from, _), (_, _, old_to, _, new_to) = group[0], group[-1]
        yield f"@@ -{_span(head + old_from, head + old_to)} +{_span(head + new_from, head + new_to)} @@"
        for kind, old_from, old_to, new_from, new_to in group:
            if kind == "equal":
                yield from (f" {line}" for line in before[old_from:old_to])
            else:
                yield from (f"-{line}" for line in before[old_from:old_to])
                yield from (f"+{line}" for line in after[new_from:new_to])


def _shared(one: list[str], other: list[str]) -> int:
    """How many lines both begin with."""
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _span(start: int, stop: int) -> str:
    return f"{start + 1},{stop - start}" if stop > start else f"{start},0"
