"""What the tests that look back at a run share."""

from enactor import Net, take


def summing(*numbers):
    net = Net("sum")
    todo, total = net.place("todo", int, initial=numbers), net.place("total", int, initial=[0])
    aside, noted = net.place("aside", str, initial=["x"]), net.place("noted", str)
    net.transition(puts=[total], name="add")(lambda n=take(todo), so_far=take(total): total(so_far + n))
    net.transition(puts=[noted], name="note", priority=1)(lambda text=take(aside): noted(text))
    return net


def names(entries):
    return [entry.transition or entry.kind for entry in entries]
