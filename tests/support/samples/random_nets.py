"""Seeded random nets that use every feature of the kernel, on few enough values to enumerate.

Each token stands for a small number. Guards, keys, counts and bodies are functions of those numbers, and
none depends on the order of a tuple, since SNAKES's tokens have no age.
"""

import inspect
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from random import Random
from typing import Any, Literal

from pydantic import BaseModel

from enactor.engine.errors import MalformedNet
from enactor.engine.net.arcs import const, exactly, free, inhibit, many, one_of, optional, read, take, take_all
from enactor.engine.net.definition import Net, seal
from enactor.engine.net.places import Tokens
from enactor.engine.net.seq import Seq

NUMBERS = range(3)
ROLES = ("person", "robot")


class Red(BaseModel, frozen=True):
    kind: Literal["red"] = "red"
    n: int


class Blue(BaseModel, frozen=True):
    kind: Literal["blue"] = "blue"
    n: int


@dataclass(frozen=True)
class Palette:
    colour: Any
    make: Callable[[int], Any]
    number: Callable[[Any], int]
    variants: tuple[type, ...] = ()


PALETTES = [
    Palette(None, lambda n: None, lambda value: 0),
    Palette(int, lambda n: n % 3, lambda value: value),
    Palette(Red | Blue, lambda n: (Red, Blue)[n // 2 % 2](n=n % 2), lambda value: value.n, (Red, Blue)),
    # Mutable, unhashable, long enough to be stored in pieces, and shaped like a reference.
    Palette(dict[str, list[str]], lambda n: {"@": ["x" * (70 + n % 3)]}, lambda value: len(value["@"][0]) - 70),
    Palette(Seq[int], lambda n: Seq(range(n % 3)), len),
    # 0 and 8 collide, so these equal sets are in either order.
    Palette(frozenset[int], lambda n: frozenset([(0, 8), (8, 0), (0,)][n % 3]), len),
]


@dataclass(frozen=True)
class RandomNet:
    net: Net
    samples: dict[str, list[dict[str, int]]]
    """Every free binding that each transition with a role is to be given."""


@contextmanager
def seeded(seed):
    """A source of randomness, whose seed is shown if the block fails."""
    try:
        yield Random(seed)
    except BaseException as error:
        error.add_note(f"The seed was {seed}.")
        raise


def random_net(random, *, delays=False, max_automatic_firings=10):
    net = Net("random", max_automatic_firings=max_automatic_firings)
    palettes = {}
    for number in range(random.randint(2, 4)):
        palette = random.choice(PALETTES)
        initial = [palette.make(random.randrange(12)) for _ in range(random.randint(0, 4))]
        palettes[net.place(f"p{number}", palette.colour, initial=initial)] = palette
    builder = _Builder(random, net, palettes, delays)
    builder.add_source()
    wanted = random.randint(4, 6)
    while len(net.transitions) < wanted:
        try:
            builder.add_transition()
        except MalformedNet:  # Drawing again is simpler than knowing every rule twice.
            continue
    samples = {
        name: [{"given": n} for n in NUMBERS[:2]] if transition.free else [{}]
        for name, transition in net.transitions.items()
        if transition.role
    }
    return RandomNet(seal(net), samples)


class _Builder:
    def __init__(self, random, net, palettes, delays):
        self.random, self.net, self.palettes, self.delays = random, net, palettes, delays
        self.places = list(palettes)
        self.bias = net.constant("bias", int, random.choice(NUMBERS))

    def chance(self, probability):
        return self.random.random() < probability

    def add_source(self):
        """Keeps the net alive: a walk never runs out of moves."""
        fed = self.random.sample(self.places, 2)

        @self.net.transition(puts=fed, role="person")
        def source(given: int = free()):
            return sum((place(self.palettes[place].make(given)) for place in fed), Tokens())

    def add_transition(self):
        declared, keyed = {}, self.chance(0.4)
        if self.chance(0.3):
            declared["bias"] = const(self.bias)
        for number in range(self.random.randint(1, 3)):
            declared[f"x{number}"] = self.arc(declared, keyed and self.chance(0.8))
        guard = self.function(declared, lambda total: total % 3 != 1) if self.chance(0.3) else None
        after = None
        if self.delays and self.chance(0.3):
            after = self.function(declared, lambda total: timedelta(seconds=total % 3))
        role = self.random.choice([None, *ROLES])
        if role and self.chance(0.5):
            declared["given"] = free()
        outputs = self.outputs()
        body = self.function(declared, lambda total: self.produce(outputs, total), defaults=True)
        name, priority = f"t{len(self.net.transitions)}", self.random.choice([0, 0, 1])
        self.net.transition(puts=outputs, role=role, guard=guard, priority=priority, after=after, name=name)(body)

    def arc(self, earlier, keyed):
        place = self.random.choice(self.places)
        palette, match = self.palettes[place], {}
        variant = self.random.choice(palette.variants) if palette.variants and self.chance(0.4) else None
        if self.chance(0.1):
            match["equals"] = palette.make(self.random.randrange(12))
        if self.chance(0.15):
            match["where"] = lambda value: palette.number(value) != 1
        if keyed:
            match["key"] = "n" if palette.variants else lambda value: palette.number(value) % 2
        kind = self.random.choice([take, take, take, take, read, read, inhibit, take_all])
        if kind is take and self.chance(0.4):
            match["count"] = self.function(earlier, lambda total: total % 3) if earlier else self.random.randint(1, 3)
        return kind(place, variant, **match)

    def outputs(self):
        first, second = self.random.sample(self.places, 2)
        return self.random.choice(
            [
                [],
                [exactly(1, first)],
                [exactly(2, first)],
                [optional(first), exactly(1, second)],
                [many(first, at_most=2)],
                [one_of(first, second)],
            ]
        )

    def produce(self, outputs, total):
        tokens = Tokens()
        for output in outputs:
            place = output.places[total % len(output.places)]
            count = output.least + total % (output.most - output.least + 1)
            tokens += place(*(self.palettes[place].make(total + index) for index in range(count)))
        return tokens

    def function(self, declared, of_total, *, defaults=False):
        """A function of these variables, which depends on the sum of their numbers."""
        declared = dict(declared)

        def number(name, value):
            arc = declared[name]
            if not hasattr(arc, "place"):
                return value
            return sum(map(self.palettes[arc.place].number, [value] if arc.single else value or ()))

        def function(**variables):
            return of_total(sum(number(name, value) for name, value in variables.items()))

        parameter, empty = inspect.Parameter, inspect.Parameter.empty
        function.__signature__ = inspect.Signature(
            parameter(
                name,
                parameter.KEYWORD_ONLY,
                default=each if defaults else empty,
                annotation=int if name == "given" else empty,
            )
            for name, each in declared.items()
        )
        return function
