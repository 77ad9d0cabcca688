"""Seeded random sagas, whose stages are patterns inside patterns."""

from datetime import timedelta

from enactor import Net
from enactor import patterns as p

NAMES = ("first", "second", "third")


def random_saga(random, *, depth=2, cases=1):
    """Gives the net, its exits and its lock. Every value is True, unless a driver gives False."""
    net = Net("trip")
    source = p.cases(net.fragment("cases"), net.place("given", bool, initial=[True] * cases))
    lock = p.mutex(net.fragment("lock"))
    stages = {
        name: p.Stage(
            do=_step(random, name, lock, random.randint(0, depth)),
            succeeded=random.choice([bool, None]),
            undo=p.step(p.task, f"undo_{name}") if random.random() < 0.8 else None,
        )
        for name in NAMES
    }
    if random.random() < 0.25:

        def trip(part, entry):
            return p.merge(part.fragment("either"), *p.saga(part.fragment("saga"), entry, **stages))

        return net, p.deadline(net.fragment("limit"), source, trip, after=timedelta(days=1)), lock
    return net, p.saga(net.fragment("saga"), source, **stages), lock


def _step(random, role, lock, depth):
    if depth == 0:
        return p.step(p.task, role, **random.choice([{}, {"gives": bool}]))
    kind = random.choice(["sequence", "parallel", "race", "fan", "many", "lock", "retry", "deadline", "saga"])
    one, other = (_step(random, role, None if kind == "lock" else lock, each) for each in (depth - 1, 0))

    def build(net, source):
        part = net.fragment(kind)
        match kind:
            case "parallel":
                ends = [p.parallel(part, source, one=one, other=other)]
            case "race":
                ends = [p.first_of(part, source, one=one, other=other)]
            case "fan":
                items = p.compute(net.fragment("items"), source, lambda value: (value, value), gives=tuple[bool, ...])
                ends = [p.fan_out(part, items, one)]
            case "many":
                ends = [p.choose_many(part, source, one=(lambda _: True, one), other=(lambda _: True, other))]
            case "lock" if lock:
                ends = [p.holding(part, source, lock, one)]
            case "retry":
                ends = p.retry(part, source, one, until=bool, attempts=2)
            case "deadline":
                ends = p.deadline(part, source, one, after=timedelta(days=1))
            case "saga":
                inner = p.Stage(do=other, undo=p.step(p.task, "inner_undo"))
                ends = p.saga(part, source, one=inner, other=p.Stage(do=one, succeeded=bool))
            case _:
                ends = [p.sequence(part, source, one=one, other=other)]
        return p.compute(net.fragment("as_bool"), p.merge(net.fragment("ends"), *ends), bool, gives=bool)

    return build
