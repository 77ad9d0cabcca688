"""Adding up what the models have used, from enactments' histories."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from enactor.engine.log.reading import Entry
from enactor.nets.agent.messages import Usage


def usage_in(history: Iterable[Entry]) -> dict[str, Usage]:
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    counted: set[str | None] = set()
    for entry in history:
        if entry.workitem in counted:  # A reply that was held, and has now fired.
            continue
        for value in entry.details.get("free", {}).values():
            if isinstance(value, dict) and value.get("role") == "assistant" and isinstance(value.get("usage"), dict):
                totals[value.get("model") or entry.actor].update(value["usage"])
                if entry.kind == "held":
                    counted.add(entry.workitem)
    return {model: Usage(**counts) for model, counts in totals.items()}
