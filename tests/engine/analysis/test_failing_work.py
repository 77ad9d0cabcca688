"""What the checker says of a net is true of real runs whose drivers fail, and of any decision on their doubt."""

from collections import Counter
from itertools import combinations, permutations

import pytest

from enactor import (
    DriverError,
    InDoubt,
    Net,
    at_most,
    can_finish,
    ends_empty,
    never,
    never_fires,
    only_after,
    read,
    take,
)
from enactor.drivers.functions import FunctionDriver
from enactor.engine.kernel.driver import Policy
from enactor.engine.log.work import Safety
from enactor.engine.net.structure import structure_of
from enactor.nets.patterns.steps import is_flow
from tests.support.samples.random_nets import seeded
from tests.support.samples.random_steps import NAMES, random_saga
from tests.support.sizes import thorough


def unreliable(random, net):
    """A driver for each role, which succeeds, raises, or cannot tell."""

    async def work(workitem):
        if error := random.choice([None] * 6 + [DriverError("no"), ValueError("no"), InDoubt("?"), TimeoutError()]):
            raise error
        name = random.choice(workitem.transitions)
        return workitem.complete(name, **dict.fromkeys(net.transitions[name].free, random.random() < 0.8))

    roles = sorted({each.role for each in net.transitions.values() if each.role})
    return {role: FunctionDriver(work, Policy(random.choice(list(Safety)))) for role in roles}


def stops(random, net):
    """Give the run each time that it comes to rest, and then decide its doubts and resume it."""
    run = net.run(drivers=unreliable(random, net))
    for _ in range(100):
        yield run
        if run.status == "finished":
            return
        for doubt in run.waiting[:1]:
            name = doubt.transitions[0]
            match random.choice(["retry", "fail", "result"]):
                case "result":
                    doubt.complete(dict.fromkeys(net.transitions[name].free, True), transition=name)
                case verb:
                    doubt.resolve(**{verb: True})
        run.wait()
    raise AssertionError(f"It is still {run.status}: {run.reason}")


def fired(run):
    return [each.transition for each in run.history(kind="fired")]


def blamed(run):
    """The transition whose work failed the run. The log names none if a token that it read has gone."""
    return list(run.history(kind="failed"))[-1].details["cause"] or "the work of"


def acyclic_net(random):
    """Tokens only move on, so every run ends. Some work reads, has rivals, can be stopped, or has a failure path."""
    net = Net("onward")
    places = [net.place(f"p{number}", initial=[None] * random.choice([0, 1, 2][number < 2 :])) for number in range(6)]
    for number in range(7):
        position, role = random.randrange(5), random.choice([None, f"role{number}", f"role{number}"])
        source, target, other = places[position], *random.choices(places[position + 1 :], k=2)
        seen = random.choice([each for each in places if each is not source])
        _add(
            net,
            f"t{number}",
            role,
            source,
            target,
            seen if random.random() < 0.3 else None,
            random.choice([None, seen]),
        )
        if role and random.random() < 0.5:
            net.on_failure(f"t{number}", puts=[other], name=f"t{number}_failed")(lambda to=other: to(None))
    return net


def _add(net, name, role, source, target, seen, stop):
    def taking(token=take(source)):
        return target(None)

    def reading(token=take(source), other=read(seen)):
        return target(None)

    net.transition(puts=[target], role=role, name=name, stop_when=role and stop)(reading if seen else taking)


@pytest.mark.parametrize("seeds", [40, *thorough(400)])
def test_no_run_of_a_random_net_breaks_a_claim_except_as_the_finding_allows(seeds):
    seen = Counter()
    for seed in range(seeds):
        with seeded(seed) as random:
            net = acyclic_net(random)
            places, names = list(net.places), list(net.transitions)
            tests = {ends_empty(place): place for place in places}
            safety = {
                **{never(a, b): lambda m, _, a=a, b=b: not (m[a] and m[b]) for a, b in combinations(places, 2)},
                **{at_most(2, a): lambda m, _, a=a: len(m[a]) <= 2 for a in places},
                **{never_fires(a): lambda _, log, a=a: a not in log for a in names},
                **{
                    only_after(a, b): lambda _, log, a=a, b=b: log.count(a) <= log.count(b)
                    for a, b in random.sample(list(permutations(names, 2)), 10)
                },
            }
            claims = [*tests, *safety, finishing := can_finish()]
            findings = dict(zip(claims, net.check(*claims, defaults=False).findings, strict=True))
            assert not any(findings[claim].assumes for claim in safety)
            for run in stops(random, net):
                marking, log = run.marking, fired(run)
                seen["failure paths"] += any(name.endswith("_failed") for name in log)
                assert [
                    each.claim for each, holds in safety.items() if findings[each].ok and not holds(marking, log)
                ] == []
                if run.status == "failed" and findings[finishing].ok:
                    assert blamed(run) in findings[finishing].assumption
                for claim, place in tests.items():
                    if findings[claim].ok and marking[place] and run.status in ("finished", "failed"):
                        assert (run.status, findings[claim].verdict) == ("failed", "holds within bounds")
                        assert blamed(run) in findings[claim].assumption
                        seen["assumptions broken"] += 1
            seen["proved empty"] += sum(findings[claim].verdict == "proved" for claim in tests)
    assert min(seen[each] for each in ("failure paths", "assumptions broken", "proved empty")) > 5, seen


@pytest.mark.parametrize(("seeds", "depth"), [(15, 1), *thorough((40, 2))])
def test_a_random_saga_is_undone_last_first_and_leaves_nothing_behind_as_the_checker_says(seeds, depth):
    seen = Counter()
    for seed in range(seeds):
        with seeded(seed) as random:
            net, exits, lock = random_saga(random, depth=depth)
            inner = [place for place in net.places.values() if is_flow(place) and place not in exits]
            report = net.check(ends_empty(*inner), max_states=5000)
            # A test of a value that is always True has a dead branch. A failure path has none.
            assert (
                report.limit or [each for each in report.findings if not each.ok and "can fire" not in each.claim] == []
            )
            assert not {*(report.dead_transitions or ())} & {*structure_of(net).data["failure_path"]}
            seen["checked"] += not report.limit
            for _ in range(3):
                for run in stops(random, net):
                    if run.status == "failed":
                        assert ".undo." in blamed(run)
                        assert report.limit or blamed(run) in report.findings[0].assumption
                marking, log = run.marking, fired(run)
                assert [place for place in inner if marking[place]] == []
                assert (len(marking[lock]), sum(len(marking[place]) for place in exits)) == (1, 1)
                roles = [net.transitions[name].role or "" for name in log]
                undone = [role.removeprefix("undo_") for role in roles if role.startswith("undo_")]
                undoable = [
                    name for name in NAMES if any(each.role == f"undo_{name}" for each in net.transitions.values())
                ]
                committed = any(name.endswith("saga.commit") and name.count("saga.") == 1 for name in log)
                begun = max(position for position, name in enumerate(NAMES) if name in roles)
                assert undone == ([] if committed else [name for name in NAMES[:begun][::-1] if name in undoable])
                assert run.audit().ok and run.replay().ok
                seen["undone"] += bool(undone)
    assert seen["undone"] > 5 and seen["checked"] > seeds / 2, seen
