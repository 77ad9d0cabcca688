"""A net to put a pattern in, and what every pattern promises."""

from enactor import Net, ends_empty, patterns
from enactor.engine.analysis.findings import IF_ANY_DELAY_MAY_WIN, IF_ANY_RIVAL_MAY_WIN
from enactor.nets.patterns.steps import is_flow


class Bench:
    def __init__(self, *values, colour=int):
        self.net = Net("bench")
        self.source = patterns.cases(self.net.fragment("cases"), self.net.place("given", colour, initial=values))
        self.part = self.net.fragment("it")

    def inner(self, exits):
        return [place for place in self.net.places.values() if is_flow(place) and place not in exits]

    def prove(self, exits, *properties, **options):
        """Also that it cannot get stuck, and leaves no case behind. Safety must be proved outright."""
        report = self.net.check(ends_empty(*self.inner(exits)), *properties, **options).require()
        # Where timers or automatic transitions compete, the checker claims liveness only if any of them can win.
        rivalries = {IF_ANY_DELAY_MAY_WIN, IF_ANY_RIVAL_MAY_WIN, f"{IF_ANY_DELAY_MAY_WIN}; {IF_ANY_RIVAL_MAY_WIN}"}
        unproved = [each for each in report.findings if each.verdict != "proved"]
        assert [each for each in unproved if not (each.ok and each.detail in {"", *rivalries})] == []
        assert all(each.detail or "succeeds in the end" in each.assumption for each in unproved)

    def results(self, run, *exits):
        """For each exit, the values by case number, of a run that has finished and left no case behind."""
        assert run.status == "finished", run.reason
        marking = run.marking
        assert [place for place in self.inner(exits) if marking[place]] == []
        return [dict(sorted((case.id[0], case.value) for case in marking[place])) for place in exits]


def by(role, **options):
    return patterns.step(patterns.task, role, **options)


def offer(run, role, number=1):
    (found,) = [each for each in run.waiting if each.kind == role and each.variables["case"]["id"][0] == number]
    return found


def answer(run, role, number=1, **binding):
    offer(run, role, number).complete(binding)
    return run.wait()


def roles(run):
    return sorted(each.kind for each in run.waiting)
