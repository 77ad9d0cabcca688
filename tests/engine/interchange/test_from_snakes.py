import random
from collections import Counter

import pytest
from snakes import nets
from snakes.nets import Expression, Flush, Inhibitor, MultiArc, StateGraph, Tuple, Value, Variable, dot, tBlackToken
from snakes.typing import Range, tInteger

from enactor import BadInput, from_snakes, to_snakes

x, y = Variable("x"), Variable("y")
black = Value(dot)


def petri(places, **transitions):
    """A transition is its inputs and outputs, by place, and perhaps a guard."""
    net = nets.PetriNet("built")
    for name, tokens in places.items():
        net.add_place(nets.Place(name, *tokens) if isinstance(tokens, tuple) else nets.Place(name, tokens))
    for name, (inputs, outputs, *guard) in transitions.items():
        net.add_transition(nets.Transition(name, *map(Expression, guard)))
        for place, label in inputs.items():
            net.add_input(place, name, label)
        for place, label in outputs.items():
            net.add_output(place, name, label)
    return net


def assert_same_space(net):
    graph = StateGraph(net)
    graph.build()
    edges = sum(len(list(graph.successors(state))) for state in range(len(graph)))
    report = from_snakes(net).check(mode="exact")
    assert (report.states, report.edges) == (len(graph), edges)


NETS = {
    "weights": petri({"a": [dot] * 5, "b": []}, t=({"a": MultiArc([black] * 2)}, {"b": MultiArc([black] * 3)})),
    "guard": petri({"a": [0, 2]}, t=({"a": x}, {"a": Expression("x + 1")}, "x < 4")),
    "literal": petri({"a": [1, 1, "1", None], "b": []}, t=({"a": Value(1)}, {"b": Value(None)})),
    "pairs": petri({"a": [1, 2, 2, 3]}, t=({"a": MultiArc([x, y])}, {"a": Expression("x - y")})),
    "twins": petri({"a": [1, 2, 2, 3, 3]}, t=({"a": MultiArc([x, x])}, {})),
    "join": petri(
        {"a": [(1, "p"), (2, "q"), (2, "r"), 2, (1, 2, 3)], "b": [1, 2], "c": []},
        t=({"a": Tuple([x, y]), "b": x}, {"c": Tuple([y, Tuple([x, Expression("-x")])])}),
    ),
    "two joins": petri(
        {"a": [(1, 2), (1, 3)], "b": [(2, 1), (4, 1)]}, t=({"a": Tuple([x, y]), "b": Tuple([y, x])}, {})
    ),
    "test": petri({"a": [1, 2, 3], "b": [2, 3]}, t=({"a": x, "b": nets.Test(y)}, {}, "x < y")),
    "test of two": petri(
        {"a": [dot] * 3, "b": [dot] * 2},
        t=({"a": nets.Test(MultiArc([black] * 2)), "b": black}, {}),
        u=({"a": black}, {}),
    ),
    "only tests": petri({"a": [dot], "b": [dot]}, t=({"a": nets.Test(black)}, {}), u=({"b": black}, {})),
    "flush": petri(
        {"a": [1, 2, 2], "b": [], "go": [dot] * 2},
        t=({"a": Flush("xs"), "go": black}, {"b": Flush("[2 * v for v in xs]")}),
        u=({"a": x}, {}),
    ),
    "test of flush": petri(
        {"a": [1, 2], "b": [], "go": [dot]},
        t=({"a": nets.Test(Flush("xs")), "go": black}, {"b": Expression("sum(xs)"), "a": Value(7)}),
        u=({"a": x}, {}),
    ),
    "inhibitor": petri({"a": [dot] * 2, "b": [dot]}, t=({"a": Inhibitor(black), "b": black}, {}), u=({"a": black}, {})),
    "inhibitor of a value": petri(
        {"a": [1, 2], "b": [dot]}, t=({"a": Inhibitor(Value(2)), "b": black}, {}), u=({"a": x}, {})
    ),
    "inhibitor of two": petri(
        {"a": [dot] * 3, "b": [dot]},
        t=({"a": Inhibitor(MultiArc([black] * 2)), "b": black}, {}),
        u=({"a": black}, {}),
    ),
    "type as a guard": petri({"a": ([0], Range(0, 4))}, t=({"a": x}, {"a": Expression("x + 1")})),
    "black among others": petri({"a": [dot, None, (dot, 1)], "b": ([], tBlackToken)}, t=({"a": x}, {"b": x})),
    "sets": petri({"a": [frozenset()], "b": [1, 9, 17]}, t=({"a": x, "b": y}, {"a": Expression("x | {y}")})),
}


@pytest.mark.parametrize("name", NETS)
def test_the_state_space_is_that_of_snakes(name):
    assert_same_space(NETS[name])


@pytest.mark.parametrize("seed", range(40))
def test_the_state_space_of_a_random_net_is_that_of_snakes(seed):
    draw, places = random.Random(seed), "abc"

    def transition():
        (first, second), target = draw.sample(places, 2), draw.choice(places)
        other = draw.choice([x, y, Value(1), nets.Test(y), nets.Test(x), MultiArc([x, y]), Flush("ys")])
        made = draw.choice([x, Value(0), Expression("(x + 1) % 3")])
        return {first: x, second: other}, {target: made}, draw.choice(["True", "x != 1"])

    marking = {place: draw.choices(range(3), k=2) for place in places}
    assert_same_space(petri(marking, t=transition(), u=transition(), v=transition()))


def test_an_inhibitor_with_a_condition_holds_until_no_token_meets_it():
    net = petri({"a": [1, 5], "b": [7]}, t=({"a": Inhibitor(y, Expression("y > 3")), "b": x}, {}), u=({"a": x}, {}))
    assert from_snakes(net).check().states == 6


def test_tokens_come_back_from_the_store_as_they_went_in(tmp_path):
    token = (1, ("two", dot, ()), frozenset({(3, 4.5)}), None, True)

    def build():
        net = petri({"a": [token], "b": []}, t=({"a": x}, {"b": Tuple([x, Expression("twice(len(x))")])}))
        net.globals["twice"] = lambda n: 2 * n
        return from_snakes(net, role="clerk", db=tmp_path / "nets.db")

    build().run(id="one").waiting[0].complete()
    net = build()
    assert net.resume("one").marking[net.places["b"]] == ((token, 10),)


def test_a_driver_asks_for_a_variable_by_its_name_in_snakes(tmp_path):
    net, seen = from_snakes(petri({"a": [1, 2]}, t=({"a": x}, {})), role="clerk", db=tmp_path / "nets.db"), Counter()
    net.run(drivers={"clerk": lambda x: seen.update([x])})
    assert seen == {1: 1, 2: 1}


def test_a_net_of_black_tokens_is_a_plain_one_that_converts_onwards():
    net = from_snakes(NETS["weights"])
    assert "<inscription>" in net.pnml()
    assert len(list(StateGraph(to_snakes(net)))) == 3


def test_a_place_keeps_its_type_for_tokens_given_later():
    net = from_snakes(petri({"a": ([1], tInteger)}, t=({"a": x}, {})))
    with pytest.raises(BadInput, match="the place's type is"):
        net.check(tokens=net.places["a"]("one"))


def test_a_token_that_cannot_be_kept_fails_the_firing_that_makes_it(tmp_path):
    run = from_snakes(petri({"a": [1], "b": []}, t=({"a": x}, {"b": Expression("1j")})), db=tmp_path / "n.db").run()
    assert run.status == "failed"
    assert "complex" in run.reason


class Eager(nets.Transition):
    def modes(self):
        return []


def with_a_subclass():
    net = petri({})
    net.add_transition(Eager("t"))
    return net


@pytest.mark.parametrize(
    ("net", "cause"),
    [
        ("net.pnml", "takes a snakes.nets.PetriNet"),
        (petri({"a": [1j]}, t=({"a": x}, {})), "place 'a'.*complex"),
        (petri({"a": [1]}, t=({"a": x}, {"a": y})), "uses 'y', which no input arc binds"),
        (petri({"a": [1]}, t=({}, {"a": black})), "no input arc"),
        (petri({"a": [1]}, t=({"a": MultiArc([x, nets.Test(y)])}, {})), "arc from 'a'.*no counterpart"),
        (petri({"a": [1]}, t=({"a": x}, {"a": nets.Test(x)})), "arc to 'a'.*no counterpart"),
        (petri({"a": [], "b": []}, t=({"a": x, "b": Inhibitor(y, Expression("x < y"))}, {})), "only its own"),
        (with_a_subclass(), "changes its modes"),
    ],
)
def test_what_cannot_be_kept_faithfully_is_refused_with_the_cause(net, cause):
    with pytest.raises(BadInput, match=cause):
        from_snakes(net)


def test_a_marking_that_snakes_only_counts_is_refused_before_it_is_spelled_out():
    net = petri({"pool": [dot]}, use=({"pool": black}, {}))
    net.place("pool").tokens *= 2_000_000
    with pytest.raises(BadInput, match="starts with 2,000,000 tokens, and the limit is 1,000,000"):
        from_snakes(net)
