"""Traffic lights at a crossing, which can never let both roads go.

python examples/traffic_light.py
enactor check examples/traffic_light.py:net
"""

from datetime import timedelta

from enactor import Fragment, Net, Place, Tokens, always, at_most, const, take

net = Net("traffic_light")
second = net.constant("second", timedelta, timedelta(seconds=1))


def light(road: Fragment, turn: Place[None], next_turn: Place[None]) -> tuple[Place[None], Place[None]]:
    """Gives the places in which this road's traffic may be moving."""
    red, green, amber = road.place("red", initial=[None]), road.place("green"), road.place("amber")

    @road.transition(puts=[green], after=lambda unit: 2 * unit)
    def go(lamp: None = take(red), right_of_way: None = take(turn), unit: timedelta = const(second)) -> Tokens:
        return green(None)

    @road.transition(puts=[amber], after=lambda unit: 20 * unit)
    def slow(lamp: None = take(green), unit: timedelta = const(second)) -> Tokens:
        return amber(None)

    @road.transition(puts=[red, next_turn], after=lambda unit: 3 * unit)
    def stop(lamp: None = take(amber), unit: timedelta = const(second)) -> Tokens:
        return red(None) + next_turn(None)

    net.claims += [always(1, red, green, amber)]
    return green, amber


north_turn, east_turn = net.place("north_turn", initial=[None]), net.place("east_turn")
north = light(net.fragment("north"), north_turn, east_turn)
east = light(net.fragment("east"), east_turn, north_turn)
net.claims += [at_most(1, *north, *east).named("the two roads never go at once")]


def main() -> None:
    """Check the lights, and then watch two rounds at a hundred times the speed."""
    print(net.check().require())
    run = net.start(constants={"second": timedelta(milliseconds=10)}, db=":memory:", stay=True)
    while len(changes := [event.transition for event in run.history() if event.transition]) < 12:
        run.join(timeout_seconds=0.1)
    run.cancel()
    print(*changes[:12], sep="\n")


if __name__ == "__main__":
    main()
