"""The record of the public surface, and how two such records differ. Running this module records additions.

A line has a subject and its parts, as in `def Run.cancel: #1 note = None | by = None`. A part may only ever grow at
its end, as when a parameter gains a default, or a field that was always null gains a type.
"""

import re
import sys
from pathlib import Path

from tests.compatibility import of_commands, of_python, of_routes, of_words

RECORD = Path(__file__).with_name("surface.txt")
CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"
COMMAND = "python -m tests.compatibility.record"
HEADING = f"""\
# What Enactor promises to keep: see docs/reference/python.md. Never edit this file. To record additions: {COMMAND}
# `#1` is a position, `= ...` a default that is not spelled out, and an input with no default is required.
"""

INPUTS = ("def ", "command ", "request ")
"""The subjects whose parts are given by the caller, who cannot be asked for more."""

SOURCES = {
    "python": of_python.surface,
    "flags": of_commands.flags,
    "outputs": of_commands.outputs,
    "routes": of_routes.surface,
    "words": of_words.surface,
}


def read(path=RECORD):
    """For each source, the parts of each subject."""
    sections = {}
    for line in path.read_text().splitlines():
        if line.startswith("["):
            section = sections[line.strip("[]")] = {}
        elif line and not line.startswith("#"):
            subject, _, parts = line.partition(": ")
            section[subject] = parts.split(" | ") if parts else []
    return sections


def write(sections, path=RECORD):
    lines = [HEADING.rstrip()]
    for name, section in sections.items():
        lines += ["", f"[{name}]"]
        lines += [f"{subject}: {' | '.join(parts)}" if parts else subject for subject, parts in section.items()]
    path.write_text("\n".join(lines) + "\n")


def breaks(recorded, today):
    found = []
    for subject, parts in recorded.items():
        if subject not in today:
            found.append(f"{subject} is gone")
            continue
        found += [f"{subject} has lost {old}" for old in parts if not any(_grew(old, new) for new in today[subject])]
        if subject.startswith(INPUTS):
            found += [f"{subject} now needs {new}" for new in today[subject] if _is_demand(new, parts, today[subject])]
    return found


def unexplained(found, changelog=CHANGELOG):
    """The breaks that no upgrade step of the coming release quotes."""
    coming = changelog.read_text().split("\n## ")[1]
    steps = [step for step in re.split(r"\n(?=\S)", coming) if re.match(r"- (?!<!--)\S", step)]
    explained = {each for step in steps for each in re.findall(r"<!-- breaks: (.*?) -->", step)}
    return [each for each in found if each not in explained]


def additions(recorded, today):
    found = [subject for subject in today if subject not in recorded]
    return found + [f"{each}: {new}" for each in recorded for new in today.get(each, ()) if new not in recorded[each]]


def update(today, path=RECORD, *, force=False, changelog=CHANGELOG):
    """Exits, with nothing written, at a break that the changelog does not explain."""
    recorded = {} if force else read(path)
    found = [each for name, section in recorded.items() for each in breaks(section, today.get(name, {}))]
    if broken := unexplained(found, changelog):
        sys.exit("These break programs, and have no upgrade step in the changelog:\n  " + "\n  ".join(broken))
    write(today, path)


def _grew(old, new):
    return f"{new} ".startswith(f"{old} ")


def _is_demand(new, before, now):
    """A required field of an optional object that is itself new asks nothing of an old caller."""
    if " = " in new or any(_grew(old, new) for old in before):
        return False
    parent = new.rpartition(".")[0].removesuffix("[]")
    return not (parent and any(_grew(parent, each) and each not in before for each in now))


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--force"]):
        sys.exit(f"Usage: {COMMAND} [--force]. Force only to drop what was never released.")
    update({name: source() for name, source in SOURCES.items()}, force=bool(sys.argv[1:]))
