"""A stop-and-wait protocol that gets a message across a network that loses and reorders packets.

It is the protocol with a limit from Jensen and Kristensen's *Coloured Petri Nets*, and has the state space
that they give: 13,215 markings and 52,784 arcs for six packets and a limit of three.

    python examples/lossy_protocol.py
    enactor check examples/lossy_protocol.py:net
"""

import random
from collections.abc import Sequence
from typing import NamedTuple

from enactor import Net, Tokens, always, free, never, one_of, read, take


class Packet(NamedTuple):
    number: int
    data: str


def protocol(parts: Sequence[str], limit: int) -> Net:
    """At most `limit` packets and acknowledgements are under way. Every transition has a role: all orders can occur."""
    net = Net("lossy_protocol")
    packets = net.place("packets", Packet, initial=[Packet(*each) for each in enumerate(parts, 1)])
    next_send, next_receive = net.place("next_send", int, initial=[1]), net.place("next_receive", int, initial=[1])
    room = net.place("room", initial=[None] * limit)
    sent, arrived = net.place("sent", Packet), net.place("arrived", Packet)
    ack_sent, ack_arrived = net.place("ack_sent", int), net.place("ack_arrived", int)
    received = net.place("received", str, initial=[""])

    @net.transition(puts=[sent], role="sender", guard=lambda packet, number: packet.number == number)
    def send(packet: Packet = read(packets), number: int = read(next_send), slot: None = take(room)) -> Tokens:
        return sent(packet)

    @net.transition(puts=[one_of(arrived, room)], role="network")
    def carry(packet: Packet = take(sent), survives: bool = free()) -> Tokens:
        return arrived(packet) if survives else room(None)

    @net.transition(puts=[received, next_receive, ack_sent], role="receiver")
    def receive(
        packet: Packet = take(arrived), expected: int = take(next_receive), text: str = take(received)
    ) -> Tokens:
        if packet.number == expected:
            expected, text = expected + 1, text + packet.data
        return received(text) + next_receive(expected) + ack_sent(expected)

    @net.transition(puts=[one_of(ack_arrived, room)], role="network")
    def carry_ack(ack: int = take(ack_sent), survives: bool = free()) -> Tokens:
        return ack_arrived(ack) if survives else room(None)

    @net.transition(puts=[next_send, room], role="sender")
    def receive_ack(ack: int = take(ack_arrived), number: int = take(next_send)) -> Tokens:
        return next_send(ack) + room(None)

    message = "".join(parts)
    net.ends_when(lambda marking: marking.one(next_send) > len(parts) and marking.count(room) == limit)
    net.claims += [
        always(limit, room, sent, arrived, ack_sent, ack_arrived),
        never(lambda marking: not message.startswith(marking.one(received))).named("the text is never garbled"),
        never(lambda marking: marking.one(next_send) > len(parts) and marking.one(received) != message).named(
            "the sender is never done before all of the text is there"
        ),
    ]
    return net


net = protocol(["COL", "OUR", "ED ", "NET"], limit=2)


def main() -> None:
    """Check the protocol, and then run it over a network that loses three packets in ten."""
    print(net.check().require())
    drivers = {"sender": lambda: None, "receiver": lambda: None, "network": lambda: random.random() > 0.3}
    run = net.run(drivers=drivers, db=":memory:")
    print(f"{run.status}: {run.marking['received'][0]}")


if __name__ == "__main__":
    main()
