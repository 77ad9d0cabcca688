"""What each kind of arc binds, and what each output count lets a body put."""

import inspect
import re
from typing import Literal

import pytest
from pydantic import BaseModel

from enactor import Net, Tokens, const, exactly, free, inhibit, many, one_of, optional, read, take, take_all
from enactor.engine.errors import BadInput, FiringError
from tests.support.kernel import Game


class Cat(BaseModel, frozen=True):
    kind: Literal["cat"] = "cat"
    owner: str


class Dog(BaseModel, frozen=True):
    kind: Literal["dog"] = "dog"
    owner: str


@pytest.fixture
def net():
    return Net("arcs")


def bound(game, transition):
    return [tuple(binding.variables.values()) for binding in game.offered(transition)]


def test_take_consumes_its_token_and_read_leaves_it(net):
    prices, rate = net.place("prices", int, initial=[2, 3]), net.place("rate", int, initial=[10])
    converted = net.place("converted", int)

    @net.transition(puts=[converted])
    def convert(price=take(prices), by=read(rate)):
        return converted(price * by)

    game = Game(net)
    game.settle()

    assert dict(game.marking) == {"prices": (), "rate": (10,), "converted": (20, 30)}


def test_one_token_is_never_bound_twice(net):
    pool = net.place("pool", int, initial=[1])
    net.transition(role="r", name="pair")(lambda seen=read(pool), taken=take(pool): None)
    game = Game(net)
    assert bound(game, "pair") == []

    game.put(pool(1))

    assert bound(game, "pair") == [(1, 1)]


def test_a_weight_binds_each_multiset_once_and_the_oldest_first(net):
    pool = net.place("pool", str, initial=["b", "a", "b", "c"])
    net.transition(role="r", name="two")(lambda both=take(pool, count=2): None)

    first, *rest = bound(Game(net), "two")

    assert first == (("b", "a"),)
    assert sorted(rest) == [(("a", "c"),), (("b", "b"),), (("b", "c"),)]


@pytest.mark.parametrize(("wanted", "gathered"), [(0, [()]), (2, [(7, 8)]), (4, [])])
def test_a_count_is_computed_from_an_earlier_variable(net, wanted, gathered):
    order, parts = net.place("order", int, initial=[wanted]), net.place("parts", int, initial=[7, 8, 9])
    kits = net.place("kits", tuple[int, ...])
    net.transition(puts=[kits], name="gather")(lambda n=take(order), kit=take(parts, count=lambda n: n): kits(kit))

    game = Game(net)
    game.settle()

    assert list(game.marking[kits]) == gathered


@pytest.mark.parametrize("count", [-1, 1.5, None])
def test_a_computed_count_must_be_a_natural_number(net, count):
    pool = net.place("pool", initial=[None])
    net.transition(name="t")(lambda some=take(pool, count=lambda: count): None)

    with pytest.raises(FiringError, match=f"computed {count} as the count of 'some'"):
        Game(net).settle()


def test_an_inhibitor_is_stopped_only_by_a_matching_token(net):
    walkers, pets = net.place("walkers", str, initial=["ann", "bob"]), net.place("pets", Cat | Dog)
    net.transition(role="r", name="rest")(lambda who=take(walkers, key=str), no=inhibit(pets, Dog, key="owner"): None)
    game = Game(net, pets(Cat(owner="ann"), Dog(owner="bob")))

    assert bound(game, "rest") == [("ann", None)]


def test_take_all_binds_every_match_oldest_first_even_if_there_is_none(net):
    go, pool = net.place("go", initial=[None, None]), net.place("pool", int, initial=[5, 2, 3, 5])
    swept = net.place("swept", tuple[int, ...])
    net.transition(puts=[swept], name="sweep")(lambda _=take(go), odd=take_all(pool, where=lambda n: n % 2): swept(odd))

    game = Game(net)
    game.settle()

    assert (game.marking[swept], game.marking[pool]) == (((5, 3, 5), ()), (2,))


def test_arcs_match_by_variant_literal_and_guard(net):
    cat, anns, bobs = Cat(owner="ann"), Dog(owner="ann"), Dog(owner="bob")
    pets = net.place("pets", Cat | Dog, initial=[cat, anns, bobs])
    net.transition(role="r", name="variant")(lambda pet=take(pets, Dog): None)
    net.transition(role="r", name="literal")(lambda pet=take(pets, equals=bobs): None)
    net.transition(role="r", name="guard", guard=lambda pet: pet.owner == "ann")(lambda pet=take(pets): None)

    game = Game(net)

    assert bound(game, "variant") == [(anns,), (bobs,)]
    assert bound(game, "literal") == [(bobs,)]
    assert sorted(pet.kind for (pet,) in bound(game, "guard")) == ["cat", "dog"]


def test_keys_join_by_field_item_or_function(net):
    cats = net.place("cats", Cat, initial=[Cat(owner="ann"), Cat(owner="bob")])
    bills = net.place("bills", dict[str, str], initial=[{"to": "bob"}, {"to": "cy"}])
    names = net.place("names", str, initial=["ANN", "BOB", "CY"])

    @net.transition(role="r")
    def join(cat=take(cats, key="owner"), bill=take(bills, key="to"), name=read(names, key=str.lower)):
        pass

    assert bound(Game(net), "join") == [(Cat(owner="bob"), {"to": "bob"}, "BOB")]


@pytest.mark.parametrize(
    ("declare", "allowed"),
    [
        (lambda a, b: a, {(1, 0)}),
        (lambda a, b: exactly(2, a), {(2, 0)}),
        (lambda a, b: optional(a), {(0, 0), (1, 0)}),
        (lambda a, b: many(a), {(0, 0), (1, 0), (2, 0), (3, 0)}),
        (lambda a, b: many(a, at_least=1, at_most=2), {(1, 0), (2, 0)}),
        (lambda a, b: one_of(a, b), {(1, 0), (0, 1)}),
    ],
)
def test_firing_enforces_the_declared_count(net, declare, allowed):
    a, b = net.place("a"), net.place("b")

    @net.transition(puts=[declare(a, b)], role="r")
    def put(in_a: int = free(), in_b: int = free()):
        return a(*[None] * in_a) + b(*[None] * in_b)

    for in_a in range(4):
        for in_b in range(3):
            game = Game(net)
            if (in_a, in_b) in allowed:
                game.fire(*game.offered("put"), in_a=in_a, in_b=in_b)
                assert (game.marking.count(a), game.marking.count(b)) == (in_a, in_b)
            else:
                with pytest.raises(FiringError, match=r"but declares|not in its `puts`"):
                    game.fire(*game.offered("put"), in_a=in_a, in_b=in_b)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda cats: 1 / 0, "raised ZeroDivisionError: division by zero (test_arcs.py, line"),
        (lambda cats: Cat(owner="ann"), "return tokens, as in `place(value)`"),
        (lambda cats: cats(Dog(owner="ann")), "put a bad token in 'cats': expected Cat, found Dog"),
        (lambda cats: Tokens(), "put 0 tokens in 'cats', but declares exactly 1"),
    ],
)
def test_a_body_that_goes_wrong_leaves_the_marking_as_it_was(net, body, message):
    go, cats = net.place("go", initial=[None]), net.place("cats", Cat)
    net.transition(puts=[cats], name="t")(lambda _=take(go): body(cats))
    game = Game(net)

    with pytest.raises(FiringError, match=re.escape(message)):
        game.settle()

    assert dict(game.marking) == {"go": (None,), "cats": ()}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "needs a value for 'cat'"),
        ({"cat": {"owner": "ann"}, "dog": 1}, "no free variable 'dog'; it has 'cat', 'note'"),
        ({"cat": {"owner": 1}}, "Free variable 'cat' of 'adopt', field 'owner'"),
    ],
)
def test_a_free_binding_is_converted_and_checked(net, given, message):
    homes = net.place("homes", tuple[Cat, str])

    @net.transition(puts=[homes], role="r")
    def adopt(cat: Cat = free(), note: str = free("none")):
        return homes((cat, note))

    game = Game(net)
    with pytest.raises(BadInput, match=message):
        game.fire(*game.offered("adopt"), **given)
    game.fire(*game.offered("adopt"), cat={"owner": "ann"})

    assert game.marking.one(homes) == (Cat(owner="ann"), "none")


def test_a_constant_is_seen_by_guards_and_bodies_and_set_by_each_enactment(net):
    limit, step = net.constant("limit", int), net.constant("step", int, 1)
    counter = net.place("counter", int, initial=[0])

    @net.transition(puts=[counter], guard=lambda n, most: n < most)
    def count(n=take(counter), most=const(limit), by=const(step)):
        return counter(n + by)

    assert net.run(constants={"limit": 3}, db=":memory:").marking[counter] == (3,)
    assert net.run(constants={"limit": 3, "step": 5}, db=":memory:").marking[counter] == (5,)
    for constants, message in [({}, "needs a value"), ({"limit": "3"}, "expected int"), ({"x": 1}, "no constant 'x'")]:
        with pytest.raises(BadInput, match=message):
            Game(net, constants=constants)


def test_an_initial_marking_replaces_only_the_places_that_it_names(net):
    a, b, c = (net.place(name, int, initial=[0]) for name in "abc")
    net.transition(role="r", name="t")(lambda n=take(a): None)

    assert dict(Game(net, a(1) + b() + a(2)).marking) == {"a": (1, 2), "b": (), "c": (0,)}
    for tokens, message in [(c("x"), "place 'c'"), (Net("other").place("a")(None), "not a place"), ([1], "made of")]:
        with pytest.raises(BadInput, match=message):
            Game(net, tokens)


def test_a_transition_can_have_more_arcs_than_python_has_stack():
    net = Net("wide")
    arcs = [take(net.place(f"p{number}", initial=[None])) for number in range(1200)]

    def join(**_):
        return None

    join.__signature__ = inspect.Signature(
        inspect.Parameter(f"x{number}", inspect.Parameter.KEYWORD_ONLY, default=arc) for number, arc in enumerate(arcs)
    )
    net.transition()(join)
    assert not any(net.run().marking.values())
