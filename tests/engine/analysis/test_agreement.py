"""On seeded random nets, the ways to explore agree with SNAKES and with each other."""

from collections import Counter
from itertools import combinations, permutations

import pytest
from snakes.nets import StateGraph

from enactor import always, at_most, ends_empty, never, never_fires, only_after
from enactor.engine.analysis.checking import Options, check
from enactor.engine.analysis.defaults import Bounded, NoDeadlock, NoDeadTransition
from enactor.engine.analysis.domains import Domains
from enactor.engine.analysis.exact import Exact
from enactor.engine.analysis.search import StateSpace
from enactor.engine.interchange.to_snakes import to_snakes
from enactor.engine.kernel.firing import bind_constants, initial_marking
from enactor.engine.net.places import Tokens
from tests.support.samples.random_nets import Red, random_net, seeded
from tests.support.sizes import thorough

MAX_STATES = 150


def finite(random, *, all_driven=False):
    """A random net without its endless source, and the samples of its free variables."""
    drawn = random_net(random)
    net = drawn.net
    del net.transitions["source"]
    for transition in net.transitions.values() if all_driven else ():  # SNAKES knows no urgency.
        transition.role, transition.urgent = "person", False
    return net, {f"{name}.given": [0, 1] for name, each in net.transitions.items() if each.free}


@pytest.mark.parametrize(("seeds", "least"), [(48, 7), *thorough((120, 20))])
def test_the_exact_state_space_is_that_of_snakes(seeds, least):
    compared = 0
    for seed in range(seeds):
        with seeded(seed) as random:
            net, samples = finite(random, all_driven=True)
            system = Exact(net, initial_marking(net, Tokens()), bind_constants(net, {}), Domains(net, samples), {}, ())
            if (space := StateSpace(system, 40)).limit or space.most_tokens > 9:
                continue

            def ours(number, system=system, space=space):
                held = (system._tokens[each] for place in space.states[number][:-1] for each in place)
                return frozenset(Counter((place, value.identity) for place, value in held).items())

            given = {name: [{"given": 0}, {"given": 1}] for name, each in net.transitions.items() if each.free}
            graph, theirs = StateGraph(to_snakes(net, samples=given)), {}
            graph.build()
            for state in graph:
                held = (
                    (number, each) for number, name in enumerate(net.places) for each in graph.net.place(name).tokens
                )
                theirs[state] = frozenset(Counter((place, each.identity) for place, each in held).items())

            assert {ours(state) for state in space.explored} == set(theirs.values())
            assert {
                (ours(state), step.transition.name, ours(to))
                for state in space.explored
                for step, to in space.edges(state)
            } == {
                (theirs[state], transition.name, theirs[to])
                for state in theirs
                for to, transition, _ in graph.successors(state)
            }
            compared += len(space.states) > 3
    assert compared >= least


def claims(random, net):
    places, transitions = list(net.places), list(net.transitions)
    return [
        *(each() for each in (NoDeadlock, NoDeadTransition, Bounded)),
        *(kind(random.randrange(5), *random.sample(places, 2)) for kind in (at_most, at_most, always)),
        *(never(*pair) for pair in combinations(places, 2)),
        *(only_after(*pair) for pair in random.sample(list(permutations(transitions, 2)), 4)),
        *(never_fires(name, taking=random.choice([None, Red])) for name in transitions),
        ends_empty(random.choice(places)),
    ]


@pytest.mark.parametrize(("seeds", "proofs"), [(30, 10), *thorough((80, 20))])
def test_nothing_that_structure_settles_is_contradicted_and_every_trace_replays(seeds, proofs):
    seen = Counter()
    for seed in range(seeds):
        with seeded(seed) as random:
            net, samples = finite(random)
            claimed = claims(random, net)
            exact = check(net, claimed, Options(mode="exact", samples=samples, defaults=False, max_states=MAX_STATES))
            rough = check(net, claimed, Options(mode="structural", defaults=False, max_states=MAX_STATES))
            for precise, structural in zip(exact.findings, rough.findings, strict=True):
                seen[structural.verdict, precise.verdict] += 1
                assert {structural.verdict, precise.verdict} != {"proved", "violated"}, precise.claim
                if precise.verdict == "violated" and precise.trace:
                    precise.trace.replay()
    assert seen["proved", "proved"] > proofs and seen["possibly violated", "violated"] > 100
