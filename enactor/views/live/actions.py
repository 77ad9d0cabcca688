"""Decisions for a host that has no server. The verbs and their bodies are those of the console's API."""

from collections.abc import Callable, Mapping
from typing import Any

from enactor.database import Database
from enactor.engine.errors import BadInput
from enactor.inbox import Waiting
from enactor.run import Run, handle_of


def _override(waiting: Waiting, text: str = "", by: str | None = None) -> None:
    waiting.override(text, by=by)


def _steer(run: Run, message: str = "", follow_up: bool = False, by: str | None = None) -> None:
    (run.send if follow_up else run.steer)(message, by=by)


_ON_A_WORKITEM: dict[str, Callable[..., object]] = {
    "approve": Waiting.approve,
    "deny": Waiting.deny,
    "override": _override,
    "resolve": Waiting.resolve,
    "complete": Waiting.complete,
}
_ON_A_RUN: dict[str, Callable[..., object]] = {
    "steer": _steer,
    "interrupt": Run.interrupt,
    "cancel": Run.cancel,
    "fork": Run.fork,
}


def act(run: Run, verb: str, body: Mapping[str, Any], workitem: str | None, by: str | None) -> Run:
    """Gives the run that may now be able to go on: this one, or its new fork."""
    verbs = _ON_A_WORKITEM if workitem else _ON_A_RUN
    if verb not in verbs:
        raise BadInput(f"The verb is one of {', '.join(verbs)}, not {verb!r:.80}.")
    outcome = verbs[verb](Database(handle_of(run).session).workitem(workitem) if workitem else run, **body, by=by)
    return outcome if isinstance(outcome, Run) else run
