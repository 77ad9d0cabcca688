"""Dialogs for the peers, in the lightest form that they take: plain dicts, with nothing to validate."""

from collections.abc import Sequence

from benchmarks.peers.trial import ANSWER, PROMPT, Trial

Said = dict[str, str]


def opening() -> list[Said]:
    return [{"prompt": PROMPT}]


def reply(query: str | None) -> Said:
    return {"answer": ANSWER} if query is None else {"query": query}


def asks(dialog: Sequence[Said]) -> bool:
    return "query" in dialog[-1]


def result(trial: Trial, dialog: Sequence[Said]) -> Said:
    return {"result": trial.tool(dialog[-1]["query"])}
