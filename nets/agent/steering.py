"""Steering and follow-ups: messages for an agent that is at work.

Each slot is a token of its own, and so an offer of its own: even when no process is running the agent, the store
can accept exactly as many messages as there is room for.
"""

from typing import Literal

from enactor.engine.net.arcs import free, inhibit, read, take
from enactor.engine.net.definition import Fragment
from enactor.engine.net.places import Place, Tokens
from enactor.nets.agent.calls import Ready
from enactor.nets.agent.loop import USER, Dialog, Loop
from enactor.nets.agent.messages import Frozen, Message

SLOTS = 5
MAX_SLOTS = 100
STEER, SEND = "append_steering", "append_follow_up"

QueueKind = Literal["steering", "follow_up"]
QUEUES: dict[str, QueueKind] = {STEER: "steering", SEND: "follow_up"}
"""By the transition that adds to each. Its place is `<kind>_queue`."""


class Queued(Frozen):
    slot: int
    message: Message


def steering(net: Fragment, loop: Loop, slots: int = SLOTS) -> list[Place[Queued]]:
    """Returns the places that must be empty before the agent may end."""
    capacity = net.place("steering_capacity", int, initial=range(slots))
    steering_queue = net.place("steering_queue", Queued)
    follow_up_queue = net.place("follow_up_queue", Queued)

    def inject(queued: Queued, dialog: Dialog, ready: Ready) -> Tokens:
        """Add the message to the dialog. From here on, the turn runs with its sender's identity."""
        message = queued.message.model_copy(update={"origin": None})
        ready = ready.model_copy(update={"origin": queued.message.origin})
        return loop.dialog(dialog.append(message)) + loop.ready(ready) + capacity(queued.slot)

    @net.transition(puts=[steering_queue], role=USER, standing=True)
    def append_steering(slot: int = take(capacity), message: Message = free()) -> Tokens:
        return steering_queue(Queued(slot=slot, message=message))

    @net.transition(puts=[follow_up_queue], role=USER, standing=True)
    def append_follow_up(slot: int = take(capacity), message: Message = free()) -> Tokens:
        return follow_up_queue(Queued(slot=slot, message=message))

    @net.transition(puts=[loop.dialog, loop.ready, capacity])
    def inject_steering(
        queued: Queued = take(steering_queue), ready: Ready = take(loop.ready), dialog: Dialog = take(loop.dialog)
    ) -> Tokens:
        """This fires automatically, and takes `ready`, so a model call that is under way is cancelled."""
        return inject(queued, dialog, ready)

    @net.transition(puts=[loop.ready])
    def reopen(answer: Message = take(loop.answer), queued: Queued = read(steering_queue)) -> Tokens:
        """Steering that arrives after the turn has ended starts another turn."""
        return loop.ready(Ready())

    @net.transition(puts=[loop.dialog, loop.ready, capacity])
    def inject_follow_up(
        queued: Queued = take(follow_up_queue),
        answer: Message = take(loop.answer),
        dialog: Dialog = take(loop.dialog),
        steered: None = inhibit(steering_queue),
    ) -> Tokens:
        return inject(queued, dialog, Ready())

    return [steering_queue, follow_up_queue]
