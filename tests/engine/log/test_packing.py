"""A value is stored once, and references to it cannot be made to mislead."""

import copy
import random

import pytest
from pydantic import BaseModel

from enactor import Net, Seq, free, take
from enactor.engine.errors import DamagedLog
from enactor.engine.log.packing import Packer, Unpacker
from enactor.storage.store import SqlStore

TEXT = "a long result " * 20


class Wrapped(BaseModel):
    label: str
    parts: list[dict[str, str]]


def stored(path, enactment):
    store = SqlStore(path)
    try:
        return "".join(text for event in store.events(enactment) for text in (event.body, *event.values))
    finally:
        store.close()


@pytest.mark.parametrize("role", [None, "person"], ids=["live", "reloaded at each step"])
def test_a_value_is_stored_once_however_it_is_wrapped(tmp_path, role):
    steps = [
        (Wrapped, lambda text: Wrapped(label="twice", parts=[{"a": text}, {"b": text}])),
        (Seq[Wrapped], lambda wrapped: Seq([wrapped])),
        (Seq[Wrapped], lambda sequence: sequence.append(Wrapped(label=sequence[0].parts[0]["a"], parts=[]))),
        (Seq[Seq[Wrapped]], lambda sequence: Seq([sequence, Seq(sequence[1:])])),
        (tuple[int, str], lambda sequences: (1, sequences[1][0].label)),
        (str, lambda pair: pair[1]),
    ]
    net = Net("wrapping", db=tmp_path / "store.db")
    go, place = net.place("go", initial=[None]), net.place("text", str)

    @net.transition(puts=[first := place], role="tool")
    def fetch(_=take(go), text: str = free()):
        return first(text)

    def add_step(source, number, colour, convert):
        target = net.place(f"p{number}", colour)
        net.transition(puts=[target], role=role, name=f"t{number}")(lambda it=take(source): target(convert(it)))
        return target

    for number, step in enumerate(steps):
        place = add_step(place, number, *step)

    run = net.run(drivers={"tool": lambda: TEXT})
    while run.waiting:
        run.waiting[0].complete()
        run.wait()

    assert run.marking[place] == (TEXT,)
    assert stored(tmp_path / "store.db", run.id).count(TEXT) == 1


def any_data(chance, depth=0):
    texts = ["", "@", "@@", "+", "1.0", "a,", '{"@":"1.0"}', ',"@":', "\\", "é\n" * 25, TEXT]
    kind = chance.randrange(4 if depth < 4 else 2)
    if kind < 2:
        return chance.choice([None, True, -0.5, 10**70] if kind else texts)
    children = [any_data(chance, depth + 1) for _ in range(chance.randrange(4))]
    return children if kind == 2 else {chance.choice(texts): child for child in children}


def test_any_data_comes_back_whole_and_is_left_unchanged():
    for seed in range(500):
        data, packer = any_data(random.Random(seed)), Packer(1)
        given = copy.deepcopy(data)
        ref = packer.data(given)
        assert Unpacker(lambda first, last, texts=packer.texts: {1: texts}).get(ref) == data == given, seed


def test_a_sequence_is_stored_as_its_past_plus_what_is_new(tmp_path):
    def chars(length):
        net = Net("growing", db=tmp_path / "store.db")
        log = net.place("log", Seq[int], initial=[Seq()])
        grow = net.transition(puts=[log], guard=lambda past: len(past) < length, name="grow")
        grow(lambda past=take(log): log(past.append(len(past))))
        run = net.run()
        assert run.marking.one(log) == Seq(range(length))
        return len(stored(tmp_path / "store.db", run.id))

    assert chars(800) < 2.1 * chars(400)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1"], "is missing"),
        (["1", "{"], "is not JSON"),
        (["1", '{"@":"1.1"}'], "bad reference"),
        (["1", '[{"@":"2.0"}]'], "bad reference"),
        (["1", '{"@":7}'], "bad reference"),
        (["1", '{"@":"1.1","+":[]}'], "bad reference"),
        (["1", '{"@":"1.0","+":[]}'], "is not the sequence"),
    ],
)
def test_a_damaged_value_is_reported_and_never_followed_in_a_circle(texts, message):
    with pytest.raises(DamagedLog, match=message):
        Unpacker(lambda first, last: {1: texts}).get("1.1")


def test_references_that_double_a_value_at_each_step_are_refused():
    texts = [f'"{"x" * 2**20}"', *(f'[{{"@":"1.{index}"}},{{"@":"1.{index}"}}]' for index in range(40))]
    with pytest.raises(DamagedLog, match="more than any value can hold"):
        Unpacker(lambda first, last: {1: texts}).get("1.40")
