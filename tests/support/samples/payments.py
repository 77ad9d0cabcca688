"""A net whose bank is outside. Paying competes with a clerk, with a timer, and with a freeze that acts by itself."""

from datetime import timedelta

from enactor import Net, Tokens, free, read, take

net = Net("payments")
due = net.place("due", int)
closed = net.place("closed", str)
unchecked = net.place("unchecked", int)
suspicions = net.place("suspicions", int)
frozen = net.place("frozen", int)


@net.transition(puts=[closed], role="bank")
def pay(cents: int = take(due), receipt: str = free()) -> Tokens:
    return closed(f"paid {cents}: {receipt}")


@net.transition(puts=[closed], role="clerk")
def void(cents: int = take(due)) -> Tokens:
    return closed("void")


@net.transition(puts=[closed], after=timedelta(hours=1))
def lapse(cents: int = take(due)) -> Tokens:
    return closed("lapsed")


@net.transition(puts=[closed], role="auditor")
def check(ticket: int = take(unchecked), cents: int = read(due)) -> Tokens:
    return closed(f"checked {cents}")


@net.transition(puts=[frozen], role="police")
def freeze(case: int = take(suspicions)) -> Tokens:
    return frozen(case)


@net.transition(puts=[closed])
def seize(case: int = take(frozen), cents: int = take(due)) -> Tokens:
    return closed("seized")
