"""When failed work is tried again. The wait is in the log, so it outlasts the process and needs no runner."""

from enactor.engine.kernel.reports import Failed
from enactor.engine.log.events import Body
from enactor.engine.log.work import Work

LONGEST_OUTAGE_BACKOFF_SECONDS = 60


def next_attempt(report: Failed, work: Work, now_ms: int) -> Body | str:
    """The fields that schedule another attempt, or else the reason for giving up."""
    if not report.retryable:
        return report.reason
    policy, asked, failures = report.attempt.policy, report.retry_after_seconds, work.failures + 1
    since_ms = work.outage_since_ms or (now_ms if report.is_outage and policy.max_outage_seconds else None)
    longest = policy.max_backoff_seconds if since_ms is None else LONGEST_OUTAGE_BACKOFF_SECONDS
    # The jitter spreads out enactments that failed together, and needs no source of randomness.
    jitter = 0.75 + int(report.attempt.workitem.id[:2], 16) / 1024
    backoff = min(policy.backoff_seconds * 2 ** min(failures - 1, 30), longest) * jitter
    if since_ms is None:
        wait = backoff if asked is None else asked
        if failures > policy.retries or wait > longest:
            return report.reason
        return {"failures": failures, "not_before_ms": now_ms + round(wait * 1000)}

    left = policy.max_outage_seconds - (now_ms - since_ms) / 1000
    if left <= 0 or (asked or 0) > left:
        why = "has lasted longer" if left <= 0 else f"is said to last {asked:,.0f} s more, which is longer"
        return f"{report.reason} The outage {why} than max_outage_seconds allows."
    # A server that keeps asking for no delay at all must not be flooded.
    wait = asked if asked is not None and failures <= policy.retries else max(asked or 0, min(backoff, left))
    return {"failures": failures, "not_before_ms": now_ms + round(wait * 1000), "outage_since_ms": since_ms}
