"""Holds the store to the outside record. The simulation and the soak share it.

Each rule reads one enactment's log and notes, and yields what is wrong with them.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

from tests.simulation.workload import GATED, SAFETY, job_in

EXCUSES = ("injected", "by hand", "timed out", "was cancelled", "set aside")
"""What the reason for a failure or a pause may say. An outage of the store or of a provider is no excuse."""


@dataclass(frozen=True)
class Violation:
    guarantee: str
    enactment: str
    problem: str

    def __str__(self):
        return f"{self.guarantee}, in {self.enactment}: {self.problem}"


class Case:
    def __init__(self, id, log, notes, dead):
        self.id, self.log, self.notes, self.dead = id, log, notes, dead
        self.sent = {note.by: note for note in self.of("sent")}
        self.starters = {by for by, note in self.sent.items() if note.verb == "start"}
        """A start from outside is durable as mail, so its event may come after its effect, or after a cancel."""
        self.refused = {note.by for note in self.of("refused")}

    def of(self, what):
        return [note for note in self.notes if note.what == what]

    def entries(self, *kinds, until=None):
        return [entry for entry in self.log[:until] if entry.kind in kinds]

    def work_of(self, entry):
        """The driver and the job that a start or a firing is about."""
        if entry.kind == "fired":
            return next((self.work_of(start) for start in self._starts_on(entry.details["took"])), None)
        (variables,) = entry.details["options"].values()
        (token,) = (self._tokens[each] for each in variables.values())
        return (entry.details["role"] if isinstance(token, str) else token["call"]["name"]), job_in(token)

    def decisions_before(self, note):
        """Those on its job that had been sent by then, and were never refused."""
        earlier = self.notes[: next(index for index, each in enumerate(self.notes) if each is note)]
        return [
            each for each in earlier if each.what == "sent" and each.job == note.job and each.by not in self.refused
        ]

    @cached_property
    def _tokens(self):
        return {token["id"]: token["value"] for entry in self.log for token in entry.details.get("put", ())}

    def _starts_on(self, took):
        for start in self.entries("started"):
            if any(took == [*variables.values()] for variables in start.details["options"].values()):
                yield start


def one_decision_wins(case):
    winners = Counter(case.sent[note.by].workitem for note in case.of("accepted"))
    yield from (f"{count} decisions on {each} were accepted" for each, count in winners.items() if each and count > 1)


def decisions_are_applied_as_answered(case):
    applied = defaultdict(list)
    for entry in case.entries("fired", "released", "held", "ended"):
        applied[entry.actor].append(entry)
    for by, sent in case.sent.items():
        if by in case.refused and applied[by]:
            yield f"{by} was refused, and yet is event {applied[by][0].seq}"
        if len([entry for entry in applied[by] if entry.kind != "held"]) > 1:
            yield f"{by} was applied twice"
        if sent.verb != "start" and sent.workitem and applied[by] and applied[by][0].workitem != sent.workitem:
            yield f"{by} was for {sent.workitem}, and was applied to {applied[by][0].workitem}"


def accepted_decisions_are_kept(case):
    """Only a cancel comes before one, and even then it is recorded."""
    is_cancelled = any(entry.details["cause"] == "forced" for entry in case.entries("ended"))
    for note in case.of("accepted"):
        kinds = {entry.kind for entry in case.log if entry.actor == note.by}
        if not (kinds if is_cancelled else kinds - {"late", "held"}):
            yield f"{note.by} was accepted, and {'came to nothing' if kinds else 'is not in the log'}"


def nothing_goes_on_after_a_cancel(case):
    for note in case.of("accepted"):
        if case.sent[note.by].verb == "cancel" and note.head is not None:
            for entry in case.entries("started", "fired"):
                if entry.seq > note.head and entry.actor not in case.starters:
                    yield f"event {entry.seq}, {entry.kind}, came after {note.by} was accepted"


def results_fire_for_their_own_work(case):
    given = {note.receipt: (note.driver, note.job) for note in case.of("returned")}
    for entry in case.entries("fired"):
        result = entry.details.get("free", {}).get("result")
        if isinstance(result, str) and result.startswith("receipt") and given.get(result) != case.work_of(entry):
            yield f"event {entry.seq} fired {case.work_of(entry)} with the result of {given.get(result)}"


def what_was_told_is_in_the_log(case):
    if case.of("enqueued") and not case.log:
        yield "it was acknowledged, and does not exist"
    for note in case.of("heard"):
        if [entry.hash for entry in case.log[: note.head][note.seq - 1 : note.seq]] != [note.hash]:
            yield f"a subscriber heard of event {note.seq}, which is not in the log as it was told"
    for note in case.of("answered"):
        kind = {"finished": "ended", "failed": "failed", "paused": "paused"}.get(note.status, "created")
        if not case.entries(kind, until=note.head):
            yield f"a caller was told {note.status}, with no such event committed"


def starts_are_committed_first(case):
    begun = Counter()
    for note in case.of("began"):
        begun[work := (note.driver, note.job)] += 1
        starts = [entry for entry in case.entries("started") if case.work_of(entry) == work]
        if begun[work] > sum(
            note.head is None or each.seq <= note.head or each.actor in case.starters for each in starts
        ):
            yield f"{note.driver} began job {note.job} with no start committed for it"


def unsafe_work_is_repeated_only_by_decision(case):
    effects = Counter()
    for note in case.of("began"):
        if SAFETY[note.driver] == "unsafe" and not note.fails:
            effects[work := (note.driver, note.job)] += 1
            if effects[work] > 1 + sum(bool(each.reruns) for each in case.decisions_before(note)):
                yield f"{note.driver} had the effect of job {note.job} again, which nobody had asked for"


def an_unknown_outcome_is_never_passed_off_as_a_failure(case):
    """A model that is told of an error may well try once more."""
    for entry in case.entries("fired"):
        # A stalled process can begin an earlier attempt after this event, which is not about that one.
        last_tries = {(note.driver, note.job): note for note in case.of("began") if (note.head or 0) < entry.seq}
        is_error = isinstance(entry.details.get("free", {}).get("result"), dict)
        note = last_tries.get(case.work_of(entry)) if is_error and entry.actor not in case.sent else None
        if note and SAFETY[note.driver] == "unsafe" and not note.fails:
            yield f"event {entry.seq} tells the model that {note.driver} failed, after the effect of job {note.job}"


def keys_stay_with_their_work(case):
    pairs = {(note.driver, note.job, note.key) for note in case.of("began")}
    if not len(pairs) == len({each[:2] for each in pairs}) == len({each[2] for each in pairs}):
        yield f"jobs and idempotency keys do not pair off: {sorted(pairs)}"


def results_are_recorded(case):
    """Unless the process that held one died."""
    recorded = json.dumps([entry.details.get("free") for entry in case.log])
    for note in case.of("returned"):
        if note.process not in case.dead and json.dumps(note.receipt) not in recorded:
            yield f"{note.receipt}, from {note.driver} for job {note.job}, is lost"


def risky_work_is_approved_first(case):
    for note in case.of("began"):
        if note.driver in GATED:
            approvers = {each.by for each in case.decisions_before(note) if each.arguments == note.arguments}
            if not any(entry.actor in approvers for entry in case.entries("fired", until=note.head)):
                yield f"{note.driver} ran with {note.arguments}, with no approval of that on record"


def only_the_owner_writes(case):
    holder = None
    for note in case.notes:
        if note.what == "claimed":
            holder = note.process
            if note.robbed:
                yield f"{holder} took the lease from {note.robbed}, which was alive and had time left"
        elif note.what == "wrote" and note.process != holder:
            yield f"{note.process} wrote after the lease had passed to {holder}"


def only_drivers_and_people_halt_a_run(case):
    for entry in case.entries("failed", "paused"):
        if not any(excuse in entry.details["reason"] for excuse in EXCUSES):
            yield f"event {entry.seq} says: {entry.details['reason']}"


RULES = {
    "G1": [
        one_decision_wins,
        decisions_are_applied_as_answered,
        nothing_goes_on_after_a_cancel,
        results_fire_for_their_own_work,
    ],
    "G2": [starts_are_committed_first, what_was_told_is_in_the_log, accepted_decisions_are_kept],
    "G3": [
        unsafe_work_is_repeated_only_by_decision,
        an_unknown_outcome_is_never_passed_off_as_a_failure,
        keys_stay_with_their_work,
        results_are_recorded,
    ],
    "G4": [risky_work_is_approved_first],
    "G5": [only_the_owner_writes],
    "liveness": [only_drivers_and_people_halt_a_run],
}


def judge(record, logs, runs, *, witness):
    """All that is wrong. `logs` has every history, and `runs` are those at the top, with their code at hand."""
    notes, dead = record.by_enactment(), {note.process for note in record if note.what == "died"}
    violations = []
    for id in sorted({*logs, *notes}):
        case = Case(id, logs.get(id, []), notes[id], dead)
        violations += [
            Violation(name, id, each) for name, rules in RULES.items() for rule in rules for each in rule(case)
        ]
    for run in runs:
        faults = run.audit(witness=witness).faults
        violations += [Violation("audit", run.id, str(fault)) for fault in faults]
        if not faults and not (replay := run.replay()):
            violations.append(Violation("G1", run.id, str(replay)))
    return violations
