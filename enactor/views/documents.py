"""The JSON that a command's --json and the API's route both give. `web/shapes.py` has the schemas."""

from collections.abc import Iterator
from typing import Any

from enactor.engine.clock import iso
from enactor.engine.log.store import Summary
from enactor.run import Run
from enactor.session.names import actor


def summary_json(summary: Summary, reason: str | None = None) -> dict[str, Any]:
    return {
        "id": summary.id,
        "status": summary.status,
        "net": summary.net,
        "seq": summary.seq,
        "created": iso(summary.created),
        "updated": iso(summary.updated),
        "due": summary.due and iso(summary.due),
        "labels": summary.labels,
        "fork_of": summary.fork_of,
        "fork_seq": summary.fork_seq,
        "reason": reason,
    }


def decision_json(run: Run, workitem: str | None, decision: str, by: str | None) -> dict[str, Any]:
    return {"workitem": workitem, "enactment": run.id, "decision": decision, "by": actor(by), "status": run.status}


def fork_json(fork: Run) -> dict[str, Any]:
    summary, waiting = fork.summary, [each.json() for each in fork.waiting]
    origin = {"fork_of": summary.fork_of, "fork_seq": summary.fork_seq}
    return {"id": fork.id, **origin, "status": summary.status, "waiting": waiting}


def tree_json(run: Run) -> Iterator[dict[str, Any]]:
    return ({**summary_json(branch.summary), "depth": depth} for depth, branch in run.tree().walk())
