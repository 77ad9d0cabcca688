"""The properties that every net is checked for."""

from enactor.engine.analysis.findings import Evidence, Finding, Verdict
from enactor.engine.analysis.properties import Property, cannot_reach


class NoDeadlock(Property):
    claim = "no deadlock"

    def examine(self, evidence: Evidence) -> Finding:
        return evidence.first(
            self.claim,
            (each for each in evidence.stops if not evidence.is_proper(each)),
            "it can be stuck at",
            real=evidence.is_stuck,
        )


class NoFault(Property):
    claim = "no guard or body fails"

    def examine(self, evidence: Evidence) -> Finding:
        if evidence.is_structural:
            return Finding(self.claim, Verdict.UNKNOWN, "the structural check runs none of them")
        faults, space = evidence.system.faults, evidence.space
        for number, state in enumerate(space.states if faults else ()):
            if step := faults.get(state):
                return evidence.found(self.claim, step.fault or "", [*space.path(number), step])
        return evidence.nothing_found(self.claim)


class Bounded(Property):
    claim = "no place grows without bound"

    def examine(self, evidence: Evidence) -> Finding:
        space, system = evidence.space, evidence.system
        if space.growth:
            state, places = space.growth
            return evidence.found(
                self.claim,
                f"repeating the last steps fills {', '.join(places)}",
                space.path(state),
                real=lambda marking: False,
            )
        if not evidence.is_structural:
            return evidence.nothing_found(self.claim)
        capped = (
            number
            for number, state in enumerate(space.states)
            if any(system.is_capped(state, place) for place in system.numbers.values())
        )
        return evidence.first(self.claim, capped, "it can reach")


class NoDeadTransition(Property):
    claim = "every transition can fire"

    def examine(self, evidence: Evidence) -> Finding:
        if not (dead := dead_transitions(evidence)):
            if evidence.system.is_abstract or evidence.assumptions:
                return evidence.nothing_found(self.claim, needs_paths=True)
            return Finding(self.claim, Verdict.PROVED)  # Each was seen to fire, whatever was left unexplored.
        names = ", ".join(dead)
        if evidence.space.limit:
            return Finding(self.claim, Verdict.UNKNOWN, f"{names} had not fired when {evidence.space.limit}")
        if evidence.system.bounds:
            return Finding(
                self.claim, Verdict.POSSIBLE, f"{names} never fired, but {'; '.join(evidence.system.bounds)}"
            )
        advice = ". Nothing is enabled at the start: give the check the tokens that a run is given"
        is_all_dead = len(dead) == len(evidence.net.transitions)
        return Finding(self.claim, Verdict.VIOLATED, f"{names} can never fire{advice if is_all_dead else ''}")


def dead_transitions(evidence: Evidence) -> list[str]:
    fired = {step.transition for step in set(evidence.space.steps) if step.action == "fire"}
    return [name for name, transition in evidence.net.transitions.items() if transition not in fired]


class CanComplete(Property):
    claim = "its one token can always get to the sink"

    def examine(self, evidence: Evidence) -> Finding:
        final, counts = evidence.ends.vector({evidence.ends.sink or "": 1}), evidence.system.counts
        goals = (number for number, state in enumerate(evidence.space.states) if list(counts(state)) == final)
        return cannot_reach(self.claim, evidence, goals)


class CompletesProperly(Property):
    claim = "nothing is left behind when the sink is marked"

    def examine(self, evidence: Evidence) -> Finding:
        sink = evidence.system.numbers[evidence.ends.sink or ""]
        rows = enumerate(map(evidence.system.counts, evidence.space.states))
        left_behind = (state for state, counts in rows if counts[sink] and sum(counts) > 1)
        return evidence.first(self.claim, left_behind, "it can reach")
