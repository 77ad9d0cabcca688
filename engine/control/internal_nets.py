"""Schedules and reruns are stored as enactments, but nobody may carry one on as a run."""

from enactor.engine.errors import BadInput
from enactor.engine.log.store import RERUN_NET, RERUN_OF, SCHEDULE_NET, Summary


def require_ordinary_run(run: Summary | None) -> None:
    """Raises BadInput for a schedule or a rerun. A run that does not exist is left for the caller to report."""
    if run is None:
        return
    if run.net == SCHEDULE_NET:
        kind, remedy = "a schedule, which only workers run", "`enactor schedules` shows and unpauses it"
    elif run.net == RERUN_NET:
        kind = "a rerun, whose results and approvals are not real"
        remedy = f"Use its original, {run.labels.get(RERUN_OF)!r}, or read it with db.get({run.id!r}).rerun_report()"
    else:
        return
    raise BadInput(f"{run.id!r} is {kind}. It cannot be forked, resumed, migrated or rerun. {remedy}.")
