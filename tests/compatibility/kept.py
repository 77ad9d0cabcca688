"""The store that format 1 wrote, and what was read from it then."""

from pathlib import Path

from enactor.run import handle_of

FOLDER = Path(__file__).parent / "format_1"
STORE, EXPORT, EXPECTED = FOLDER / "store.sqlite", FOLDER / "export.jsonl", FOLDER / "expected.json"


def copy_to(path):
    """Even reading the original could leave files beside it."""
    path.write_bytes(STORE.read_bytes())
    return path


def contents(db):
    """All that each run shows, as JSON data."""
    return {each.id: _shown(db.get(each.id)) for each in sorted(db.runs(), key=lambda each: each.id)}


def _shown(run):
    summary, history = run.summary, [entry.json() for entry in run.history()]
    return {
        "head": history[-1]["hash"],
        **{name: getattr(summary, name) for name in ("net", "seq", "due_ms", "labels", "fork_of", "fork_seq")},
        "status": "queued" if summary.status == "running" else summary.status,  # Its owner is dead.
        "waiting": [each.json() for each in run.waiting],
        "mail": [[each.verb, each.transition, each.by, each.binding] for each in handle_of(run).mail],
        "marking": run.at().marking,
        "history": history,
    }
