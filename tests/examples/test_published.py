"""State spaces from the CPN Tools sample nets, and Jensen and Kristensen's *Coloured Petri Nets*."""

import pytest

from enactor import Net, at_most, exactly, never, take
from enactor.engine.net.definition import endings_of
from examples.lossy_protocol import protocol
from tests.support.sizes import thorough


def philosophers(n):
    net = Net("philosophers")
    thinking, eating = net.place("thinking", int, initial=range(n)), net.place("eating", int)
    chopsticks = net.place("chopsticks", int, initial=range(n))

    @net.transition(puts=[eating])
    def sit_down(
        who=take(thinking, key=lambda who: who),
        left=take(chopsticks, key=lambda stick: stick),
        right=take(chopsticks, key=lambda stick: (stick - 1) % n),
    ):
        return eating(who)

    @net.transition(puts=[thinking, exactly(2, chopsticks)])
    def get_up(who=take(eating)):
        return thinking(who) + chopsticks(who, (who + 1) % n)

    net.claims += [never(lambda marking: any((who + 1) % n in marking[eating] for who in marking[eating]))]
    return net


def database(n):
    """A message is a pair of its sender and its receiver."""
    net = Net("database")
    inactive, waiting = net.place("inactive", int, initial=range(n)), net.place("waiting", int)
    lock = net.place("lock", initial=[None])
    sent, performing, acknowledged = (net.place(name, tuple[int, int]) for name in ("sent", "performing", "acked"))

    @net.transition(puts=[waiting, exactly(n - 1, sent)])
    def update(sender=take(inactive), held=take(lock)):
        return waiting(sender) + sent(*((sender, other) for other in range(n) if other != sender))

    @net.transition(puts=[performing])
    def receive(message=take(sent, key=lambda message: message[1]), receiver=take(inactive, key=lambda who: who)):
        return performing(message)

    @net.transition(puts=[inactive, acknowledged])
    def acknowledge(message=take(performing)):
        return inactive(message[1]) + acknowledged(message)

    @net.transition(puts=[inactive, lock])
    def collect(sender=take(waiting), messages=take(acknowledged, count=n - 1)):
        return inactive(sender) + lock(None)

    net.claims += [at_most(1, waiting)]
    return net


@pytest.mark.parametrize(
    ("build", "n", "states", "edges"),
    [
        (philosophers, 5, 11, 30),
        (philosophers, 10, 123, 680),
        *thorough((philosophers, 15, 1_364, 11_310)),
        (database, 3, 28, 42),
        (database, 5, 406, 1_090),
        *thorough((database, 8, 17_497, 81_664)),
    ],
)
def test_a_net_that_never_stops_has_its_published_state_space(build, n, states, edges):
    report = build(n).check().require()
    assert (report.states, report.edges, report.deadlock) == (states, edges, False)


@pytest.mark.parametrize(
    ("packets", "limit", "states", "edges"),
    [(4, 2, 428, 1_130), *thorough((6, 3, 13_215, 52_784))],
)
def test_the_protocol_has_its_published_state_space_and_one_dead_marking(packets, limit, states, edges):
    net, ends = protocol("abcdef"[:packets], limit), set()
    (ending,) = endings_of(net)

    def note_if_it_ends(marking):
        if ending.holds(marking):
            ends.add(tuple(marking.items()))

    report = net.check(never(note_if_it_ends)).require()
    # With every published arc there, the end condition has cut none off: it holds only where nothing could fire.
    assert (report.states, report.edges) == (states, edges)
    assert (len(ends), report.deadlock, report.deadlock_other_than_final) == (1, True, False)
