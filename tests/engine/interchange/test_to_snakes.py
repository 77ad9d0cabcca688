"""A converted net works with SNAKES's own tools. The property tests hold it to the kernel."""

import subprocess
import sys

import pytest

from enactor import BadInput, Net, const, exactly, free, take
from enactor.engine.interchange.to_snakes import to_snakes
from tests.support.modes import binding_of

pytestmark = pytest.mark.filterwarnings("ignore:the imp module:DeprecationWarning")


def test_snakes_finds_the_published_state_space_of_five_philosophers():
    from snakes.nets import StateGraph

    net = Net("philosophers")
    seats = net.constant("seats", int)
    thinking, eating, sticks = (net.place(name, int) for name in ["thinking", "eating", "sticks"])

    @net.transition(puts=[eating], guard=lambda who, right, n: right == (who + 1) % n)
    def sit(who=take(thinking, key=int), left=take(sticks, key=int), right=take(sticks), n=const(seats)):
        return eating(who)

    @net.transition(puts=[thinking, exactly(2, sticks)])
    def rise(who=take(eating), n=const(seats)):
        return thinking(who) + sticks(who, (who + 1) % n)

    graph = StateGraph(to_snakes(net, thinking(*range(5)) + sticks(*range(5)), constants={"seats": 5}))
    edges = sum(len(list(graph.successors())) for _ in graph)

    assert (len(graph), edges) == (11, 30)


@pytest.fixture
def divider():
    net = Net("divider")
    numbers = net.place("numbers", int, initial=[6, 6])

    @net.transition(puts=[numbers], role="r")
    def divide(both=take(numbers, count=2), by: int = free()):
        return numbers(sum(both) // by)

    return net


def test_free_variables_come_from_the_samples_with_which_the_body_can_fire(divider):
    petri = to_snakes(divider, samples={"divide": [{"by": 0}, {"by": 4}]}).copy()

    (mode,) = petri.transition("divide").modes()
    assert repr(binding_of(petri, "divide", mode)) == "({'both': (6, 6)}, {'by': 4})"
    petri.transition("divide").fire(mode)
    assert [datum.value.get() for datum in petri.place("numbers")] == [3]


@pytest.mark.parametrize(
    ("samples", "message"),
    [({}, "needs a value for 'by'"), ({"divide": [{"by": "x"}]}, "valid integer"), ({"t": []}, "no transition 't'")],
)
def test_missing_or_unfit_samples_are_refused(divider, samples, message):
    with pytest.raises(BadInput, match=message):
        to_snakes(divider, samples=samples)


def test_no_name_or_value_reaches_an_expression():
    text = "'); hostile(\""
    net = Net(text)
    place = net.place(f"{text} place", str, initial=[text])
    net.transition(puts=[place], name=f"{text} transition")(lambda hostile=take(place, equals=text): place(text * 2))

    (transition,) = to_snakes(net).transition()

    assert "hostile" not in repr([transition.guard, *transition.pre.values(), *transition.post.values()])
    assert len(transition.modes()) == 1


def test_snakes_is_imported_only_when_it_is_used():
    code = "import sys, enactor.engine.interchange.to_snakes; sys.exit('snakes' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
