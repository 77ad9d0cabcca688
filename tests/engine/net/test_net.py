"""Defining a net: fragments, endings, and every fault that is refused."""

from dataclasses import dataclass
from datetime import timedelta

import pytest
from pydantic import BaseModel

from enactor import Net, const, exactly, free, inhibit, many, one_of, read, take, take_all
from enactor.engine.errors import MalformedNet
from enactor.engine.net.definition import seal
from tests.support.kernel import Game


class Order(BaseModel):
    id: int


@dataclass
class Line:
    id: int


class Opaque:
    pass


class Unfinished(BaseModel):
    part: "Missing"  # noqa: F821


async def asynchronous(n=None):
    pass


OTHER = Net("other")
STRAY, STRAY_CONSTANT = OTHER.place("p", int), OTHER.constant("c", int, 1)


def body(annotation=None, **defaults):
    """A function of `n`, or of `n` and `m`, with these defaults."""
    function = (lambda n, m: None) if "m" in defaults else (lambda n: None)
    function.__name__, function.__defaults__ = "t", tuple(defaults.values())
    function.__annotations__ = {"n": annotation} if annotation else {}
    return function


BAD_PARTS = {
    "place '': a name must be printable": lambda net, p: net.place(""),
    "place 'a\\nb': a name must be printable": lambda net, p: net.place("a\nb"),
    "place 'p': the name is already in use": lambda net, p: net.place("p"),
    "constant 'p': the name is already in use": lambda net, p: net.constant("p", int),
    "pydantic cannot use <class": lambda net, p: net.place("q", Opaque),
    "'Missing' is not defined": lambda net, p: net.place("q", Unfinished),
    "initial must be a list": lambda net, p: net.place("q", Order, initial=Order(id=1)),
    "place 'q': its value: expected int": lambda net, p: net.place("q", int, initial=["1"]),
    "constant 'c': its value: expected int": lambda net, p: net.constant("c", int, "1"),
    "it needs a condition": lambda net, p: net.ends_when(),
    "ends_when: Place('p', int) is not a place": lambda net, p: net.ends_when(empty=[STRAY]),
    "neither a place nor a predicate": lambda net, p: net.ends_when("p"),
    "its name and version must be printable": lambda net, p: Net(""),
    "max_automatic_firings must be 1 or more": lambda net, p: Net("n", max_automatic_firings=0),
    "it has no transitions": lambda net, p: seal(net),
}

BAD_BODIES = {
    "can be passed by name": lambda net, p: lambda *n: None,
    "needs a default of take": lambda net, p: body(n=3),
    "needs an annotation": lambda net, p: body(n=free()),
    "an annotation that can be resolved": lambda net, p: body("Missing", n=free()),
    "has no usable colour": lambda net, p: body(Opaque, n=free()),
    "default of 'n': expected int": lambda net, p: body(int, n=free("1")),
    "'n' is annotated str, but 'p' holds int": lambda net, p: body(str, n=take(p)),
    "its body is async": lambda net, p: asynchronous,
    "constant 'c' of another net": lambda net, p: body(n=const(STRAY_CONSTANT)),
    "comes from Place('p', int), which is not a place": lambda net, p: body(n=take(STRAY)),
    "comes from 'p', which is not a place": lambda net, p: body(n=take("p")),
    "which no earlier parameter binds": lambda net, p: body(n=take(p, count=lambda m: m), m=take(p)),
    "must be 1 or more, not 0": lambda net, p: body(n=take(p, count=0)),
    "asks for the variant": lambda net, p: body(n=take(p, Order)),
    "the literal of 'n'": lambda net, p: body(n=take(p, equals="1")),
    "the `where` of 'n' must be a plain function": lambda net, p: body(n=take(p, where=asynchronous)),
    "the key of 'n' must be": lambda net, p: body(n=take(p, key=0)),
    "which Order does not have": lambda net, p: body(n=take(net.place("q", Order), key="name")),
    "which Line does not have": lambda net, p: body(n=take(net.place("q", Line), key="name")),
    "its key has no source": lambda net, p: body(n=inhibit(p, key=int)),
    "no other arc can bind a token there": lambda net, p: body(n=take_all(p), m=read(p)),
}

BAD_OPTIONS = {
    "its guard asks for 'm'": lambda p: {"guard": lambda m: True},
    "its delay asks for 'm'": lambda p: {"after": lambda m: timedelta(1)},
    "its guard must be a plain function, not 'n > 1'": lambda p: {"guard": "n > 1"},
    "its guard must be a plain function, not False": lambda p: {"guard": False},
    "its guard must be a plain function, not <function": lambda p: {"guard": asynchronous},
    "only a transition with a role can be a standing offer": lambda p: {"standing": True},
    "its role must be a name, not ''": lambda p: {"role": ""},
    "its role cannot be 'in_doubt'": lambda p: {"role": "in_doubt"},
    "its priority must be a whole number": lambda p: {"priority": "high"},
    "it would fire for ever": lambda p: {},
    "its delay must be a timedelta or a function": lambda p: {"after": 5},
    "its delay needs a token to count from": lambda p: {"after": timedelta(1)},
    "it puts tokens in Place('p', int), which is not": lambda p: {"puts": [STRAY]},
    "puts names 'p' 2 times": lambda p: {"puts": [p, p]},
}


def refusal(define):
    net = Net("faulty")
    with pytest.raises(MalformedNet) as raised:
        define(net, net.place("p", int))
    return str(raised.value)


@pytest.mark.parametrize("fault", BAD_PARTS)
def test_a_faulty_place_constant_or_ending_is_refused(fault):
    assert fault in refusal(BAD_PARTS[fault])


@pytest.mark.parametrize("fault", BAD_BODIES)
def test_a_faulty_signature_is_refused(fault):
    assert fault in refusal(lambda net, p: net.transition(role="r")(BAD_BODIES[fault](net, p)))


@pytest.mark.parametrize("fault", BAD_OPTIONS)
def test_a_faulty_option_is_refused(fault):
    assert fault in refusal(lambda net, p: net.transition(**BAD_OPTIONS[fault](p))(body(n=read(p))))


@pytest.mark.parametrize(
    "output",
    [lambda p: exactly(-1, p), lambda p: exactly("2", p), lambda p: many(p, at_least=2, at_most=1), lambda p: one_of()],
)
def test_an_impossible_output_count_is_refused(output):
    assert "no firing could meet" in refusal(lambda net, p: net.transition(puts=[output(p)])(body(n=take(p))))


def test_a_free_variable_needs_a_role():
    assert "nobody can supply 'n'" in refusal(lambda net, p: net.transition()(body(int, n=free(), m=take(p))))


def test_all_faults_are_named_together():
    with pytest.raises(MalformedNet) as raised, Net("faulty") as net:
        p = net.place("p", int, initial=["1"])
        net.transition(puts=[STRAY], guard=lambda m: True)(body(n=take(p, count=0)))
        net.ends_when()

    assert [fault.partition(":")[0] for fault in raised.value.faults] == [
        "place 'p'",
        *["transition 't'"] * 3,
        "ends_when",
    ]
    with pytest.raises(MalformedNet):
        net.run(db=":memory:")


def test_a_net_in_use_cannot_be_changed():
    with Net("used") as net:
        net.transition()(body(n=take(net.place("p"))))

    with pytest.raises(MalformedNet, match="already in use, so it cannot be changed"):
        net.place("q")


def test_fragments_prefix_their_names_and_share_places():
    def double(part, source):
        target = part.place("out", int)
        part.transition(puts=[target], name="double")(lambda n=take(source): target(2 * n))
        return target

    net = Net("pipeline")
    first = net.fragment("first")
    result = double(first.fragment("again"), double(first, net.place("in", int, initial=[3])))
    game = Game(net)

    assert game.settle() == ["first.double", "first.again.double"]
    assert (result.name, game.marking[result]) == ("first.again.out", (12,))


@pytest.mark.parametrize(
    ("ending", "left"),
    [
        (lambda net, todo, done: net.ends_when(done), (2, 3)),
        (lambda net, todo, done: net.ends_when(lambda marking: sum(marking[done]) == 3), (3,)),
        (lambda net, todo, done: net.ends_when(done, empty=[todo]), ()),
    ],
)
def test_an_enactment_ends_as_soon_as_its_condition_holds(ending, left):
    net = Net("ends")
    todo, done = net.place("todo", int, initial=[1, 2, 3]), net.place("done", int)
    net.transition(puts=[done], name="work")(lambda n=take(todo): done(n))
    net.transition(role="r", name="undo")(lambda n=take(done): None)
    ending(net, todo, done)

    run = net.run(db=":memory:")

    assert (run.status, run.marking[todo]) == ("finished", left)
