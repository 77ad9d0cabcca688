"""A value comes back from the store exactly as it went in, or is refused by name. Nobody can change it."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, ConfigDict, RootModel, create_model, field_validator, model_validator

from enactor import Net, Seq, connect, const, free, read, take
from enactor.engine.errors import ColourMismatch
from enactor.engine.net.colours import Colour, colour_of
from enactor.engine.net.value_scan import MAX_DEPTH, MAX_TOKEN_BYTES
from tests.support.kernel import Game

LONG = "x" * 100


class Blob(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    data: bytes


class Animal(BaseModel):
    name: str


class Dog(Animal):
    tricks: int


@pytest.fixture(scope="module")
def db():
    return connect(":memory:")


def relay(colour):
    """A net whose one token passes through a body, and then waits in `kept`."""
    net = Net("relay")
    given, kept = net.place("given", colour), net.place("kept", colour)
    net.transition(puts=[kept], name="pass_on")(lambda value=take(given): kept(value))
    net.transition(role="r", name="wait")(lambda value=take(kept): None)
    return net, given


def nested(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, 2**70),
        (Any, [-(2**70), 2**70 + 1, 0.1, 1e300, 1.0, True, None]),
        (datetime, datetime(2025, 3, 30, 2, 30, 0, 7, timezone(timedelta(hours=5, minutes=45)))),
        (datetime, datetime(2025, 3, 30, tzinfo=UTC)),
        (set[tuple[int, str]], {(1, "a")}),
        (bytes, "é\0".encode()),
        (Blob, Blob(data=b"\xff\0")),
        (Decimal, Decimal("1.10")),
        (str, '\0\n\x7f\u2028\U0001f600"\\' * 20),
        (Any, {"lc": 1, "type": "constructor", "id": ["builtins", "print"], "__class__": "int"}),
        (Any, {"@": "1.0"}),
        (Any, {"@": None, "+": [{"@": "1.0"}, LONG]}),
        (Any, {"@@": {"": {"@x": LONG, "@": LONG}}, "text": '{"@":"1.0"}'}),
    ],
    ids=lambda each: ascii(each)[:30],
)
def test_a_value_comes_back_exactly(db, annotation, value):
    holder = create_model("Holder", cargo=(annotation, ...))
    net, given = relay(holder)

    back = net.run(given(holder(cargo=value)), db=db).marking.one("kept").cargo

    assert back == value
    if isinstance(value, datetime):
        assert back.utcoffset() == value.utcoffset()
    else:
        assert repr(back) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "value", "field", "problem"),
    [
        (datetime, datetime(2025, 1, 1, tzinfo=ZoneInfo("Europe/Paris")), "cargo", "not the zone Europe/Paris"),
        (dict[datetime, int], {datetime(2025, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")): 1}, "cargo.2025", "not the zone"),
        (Any, {(1, "a")}, "cargo", "would come back from JSON as [[1, 'a']]"),
        (Any, {"at": [0, (1, 2)]}, "cargo.at.1", "would come back from JSON as [1, 2]"),
        (Any, {1: "one"}, "cargo", "would come back"),
        (bytes, b"\xff", "cargo", "not UTF-8"),
        (float, float("nan"), "cargo", "JSON has no nan"),
        (list[float | None], [1.0, float("inf")], "cargo.1", "JSON has no inf"),
        (str, "half \ud83d", "cargo", "lone surrogate"),
        (Any, {"\ud83d": 1}, "cargo.\ud83d", "lone surrogate"),
        (int, 10**5000, "cargo", "too many digits"),
        (Any, {"handle": object()}, "cargo.handle", "JSON cannot hold a"),
        (Animal, Dog(name="Rex", tricks=2), "cargo", "would come back from JSON as Animal("),
        (list[int], [1, "two"], "cargo.1", "valid integer"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_value_that_would_not_come_back_is_refused_with_its_field(db, annotation, value, field, problem):
    holder = create_model("Holder", cargo=(annotation, ...))
    net, given = relay(holder)
    runs = len(db.runs())

    with pytest.raises(ColourMismatch) as raised:
        net.run(given(holder.model_construct(cargo=value)), db=db)

    assert raised.value.field.startswith(field)
    assert problem in raised.value.problem
    assert b"place 'given'" in str(raised.value).encode()
    assert len(db.runs()) == runs


class Touchy(BaseModel):
    cents: int
    note: str

    @field_validator("note")
    @classmethod
    def look_up(cls, note):
        raise KeyError(note)


@pytest.mark.parametrize("wrap", [lambda colour: colour, lambda colour: Seq[colour]], ids=["alone", "in a Seq"])
@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (create_model("Refund", cents=(int, ...)), "note': the colour no longer has this field"),
        (create_model("Refund", cents=(int, ...), memo=(str | None, None)), "note': the colour no longer has"),
        (create_model("Refund", cents=(int, ...), memo=(str, ...)), "memo': Field required"),
        (create_model("Refund", cents=(str, ...), note=(str, ...)), "cents': Input should be a valid string"),
        (create_model("Refund", cents=(int, ...), note=(int, ...)), "note': '17' would be read as 17"),
        (None, "Input should be null"),
        (Touchy, "KeyError: '17'"),
    ],
)
def test_a_changed_colour_is_refused_at_resume_by_place_and_field(db, wrap, changed, message):
    refund = create_model("Refund", cents=(int, ...), note=(str, ...))
    net, given = relay(wrap(refund))
    token = refund(cents=5, note="17")
    run = net.run(given(token if wrap(refund) is refund else Seq([token])), db=db)

    with pytest.raises(ColourMismatch, match="place 'kept'") as raised:
        relay(wrap(changed))[0].resume(run.id, db=db)

    assert message in str(raised.value)
    assert net.resume(run.id, db=db).status == "waiting"


def test_a_colour_may_be_renamed_and_gain_a_field_with_a_default(db):
    old = create_model("Old", tags=(set[int], ...))
    new = create_model("New", tags=(set[int], ...), note=(str, "none"))
    net, given = relay(old)
    run = net.run(given(old(tags={8, 0, 16, 24})), db=db)

    assert relay(new)[0].resume(run.id, db=db).marking.one("kept") == new(tags={0, 8, 16, 24})


class Basket(BaseModel, frozen=True):
    items: list[int]


@dataclass
class Tally:
    items: list[int]


@pytest.mark.parametrize(
    ("colour", "make", "items"),
    [
        (list[int], lambda: [1], lambda value: value),
        (Basket, lambda: Basket(items=[1]), lambda value: value.items),
        (Tally, lambda: Tally([1]), lambda value: value.items),
        (tuple[dict[str, int]], lambda: ({"a": 1},), lambda value: value[0]),
        (tuple[set[int] | frozenset[int]], lambda: (frozenset([1]),), lambda value: value[0]),
        (Seq[list[int]], lambda: Seq([[1]]), lambda value: value[0]),
    ],
)
def test_nobody_can_change_a_token_in_place(db, colour, make, items):
    def vandalise(*values):
        for value in values:
            assert value == make()
            if not isinstance(items(value), frozenset):
                items(value).clear()
        return 1

    net, held = Net("vandals"), make()
    shared = net.place("shared", colour, initial=[held])
    constant = net.constant("constant", colour, held)
    turns, results = net.place("turns", int, initial=[1, 2]), net.place("results", colour)
    vandalise(held)

    @net.transition(puts=[results], role="vandal", guard=lambda seen, fixed: vandalise(seen, fixed))
    def visit(turn=take(turns), seen=read(shared, where=vandalise), fixed=const(constant), given: colour = free()):
        vandalise(seen, fixed)
        return results(given)

    @net.driver("vandal")
    def driver(seen, fixed, workitem):
        vandalise(seen, fixed, workitem["seen"])
        return make()

    run = net.run(db=db)
    assert (run.status, run.marking[results]) == ("finished", (make(), make()))
    game, held = Game(net), make()
    game.fire(game.offered("visit")[0], given=held)
    vandalise(held, game.marking.one(shared), game.marking.one(results))
    assert game.marking[shared] == game.marking[results] == (make(),)


def test_values_at_the_limits_are_stored(db):
    net, given = relay(Any)
    values = (nested(MAX_DEPTH), "x" * (MAX_TOKEN_BYTES - 2))

    assert net.run(given(*values), db=db).marking["kept"] == values


def cycle():
    loop = {}
    loop["self"] = [loop]
    return loop


def doubled(times):
    value = ["x"]
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize("convert", [Colour.write, Colour.accept, Colour.parse])
@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: nested(MAX_DEPTH + 1), "more than 100 levels"),
        (lambda: nested(10_000), "more than 100 levels"),
        (cycle, "holds itself"),
        (lambda: "x" * (MAX_TOKEN_BYTES - 1), "16 MB"),
        # Neither of these would fit in memory as JSON, so they show that nothing is serialised first.
        (lambda: ["x" * 1_000_000] * 1_000_000, "16 MB"),
        (lambda: doubled(80), "16 MB"),
    ],
)
def test_values_past_the_limits_are_refused(convert, make, problem):
    with pytest.raises(ColourMismatch, match=problem):
        convert(colour_of(Any), make(), "here")


class Link(BaseModel):
    to: str

    @model_validator(mode="before")
    @classmethod
    def from_text(cls, data):
        return {"to": data} if isinstance(data, str) else data


@pytest.mark.parametrize("other", [RootModel[str], Link])
def test_text_in_a_union_is_written_only_if_it_is_read_back_as_text(other):
    text_first, text_last = colour_of(str | other), colour_of(other | str)

    assert text_first.load(text_first.write("plain", "here").text, "here").get() == "plain"
    with pytest.raises(ColourMismatch, match="would come back from JSON as"):
        text_last.write("plain", "here")


def test_stored_json_is_read_as_todays_colour_has_it():
    stored = colour_of(str | date).write("2026-01-01", "here").text

    assert colour_of(str | date).load(stored, "here").get() == "2026-01-01"
    assert colour_of(date | str).load(stored, "here").get() == date(2026, 1, 1)
