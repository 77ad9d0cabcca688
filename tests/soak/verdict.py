"""The soak's verdict: the simulation's judge, and that every run has come to rest."""

from collections import Counter

from tests.simulation.judge import Violation, judge
from tests.simulation.workload import GATED, SAFETY


def is_at_rest(db, summary):
    """Whether it has finished, or waits for nothing but decisions on work in doubt."""
    if summary.status == "waiting":
        return {waiting.kind for waiting in db.get(summary.id).waiting} == {"in_doubt"}
    return summary.status == "finished"


def verdict(record, agent, output):
    """The figures, and all that is wrong. `output` is what the processes printed."""
    db = agent.db
    summaries = db.runs()
    tops = [summary for summary in summaries if "/" not in summary.id]
    logs = {summary.id: list(db.get(summary.id).history()) for summary in summaries}
    violations = judge(record, logs, [agent.get(summary.id) for summary in tops], witness=True)
    restless = [summary for summary in summaries if not is_at_rest(db, summary)]
    violations += [Violation("liveness", summary.id, f"it is {summary.status}") for summary in restless]
    if "Traceback" in output:
        violations.append(Violation("liveness", "a process", output[output.index("Traceback") :][:3000]))
    statuses = Counter(summary.status for summary in tops if summary not in restless)
    figures = {
        "runs": len(tops),
        "runs finished": statuses["finished"],
        "runs in doubt": statuses["waiting"],
        "events": sum(map(len, logs.values())),
        "doubts settled by a late result": sum(map(_settled_doubts, logs.values())),
        **_figures(record),
        "leases lost, and writes fenced off": output.count("took over"),
    }
    found = Counter(violation.guarantee for violation in violations)
    return figures | {f"violations: {name}": found[name] for name in _CHARGES}, violations


_CHARGES = ("G1", "G2", "G3", "G4", "audit", "liveness")


def _figures(record):
    told = Counter(note.what for note in record)
    effects = Counter((note.enactment, note.driver, note.job) for note in record if note.what == "began")
    repeats = Counter()
    for (_, driver, _), count in effects.items():
        repeats[SAFETY[driver] == "unsafe"] += count - 1
    injected = Counter(f"injected: {note.fault}" for note in record if note.what == "injected")
    return {
        **dict(sorted(injected.items())),
        "events that subscribers heard of": told["heard"],
        "decisions accepted": told["accepted"],
        "repeated decisions refused": told["refused"],
        "tool calls": effects.total(),
        "risky tool calls": sum(count for (_, driver, _), count in effects.items() if driver in GATED),
        "retry-safe calls repeated": repeats[False],
        "unsafe calls repeated": repeats[True],
    }


def _settled_doubts(log):
    doubted = {entry.workitem for entry in log if entry.kind == "doubted"}
    return sum(entry.kind == "fired" and entry.workitem in doubted for entry in log)
