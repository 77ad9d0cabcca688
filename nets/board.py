"""The shared board: planning memory as an enactment of its own, which any process can post requests to.

A request comes in through a slot, which is a token and so a standing offer. The slot comes back, as a new
token with the request's receipt, in the firing that applies the request.

That makes a request key count once without the marking having to remember it. A key always uses the same
slot, and its sender claims exactly the slot token that it last saw in the log. If the claim succeeds,
nothing has passed through that slot unseen; so a key whose receipt the sender has not seen was never
applied. The marking holds one token for each item, however long the board lives.

These classes are part of the stored format. A new field needs a default, and none may be renamed.
"""

from collections.abc import Callable
from typing import Annotated, Literal
from zlib import crc32

from pydantic import Field

from enactor.engine.net.arcs import free, optional, take, take_all
from enactor.engine.net.definition import Fragment
from enactor.engine.net.places import Tokens
from enactor.nets.agent.loop import USER
from enactor.nets.agent.memory import WRITTEN, WriteScratchpad
from enactor.nets.agent.messages import Frozen, sparse
from enactor.nets.agent.todos import AppendTodo, Todo, TodoError, UpdateTodo, revise

SLOTS = 8


class Appending(Frozen):
    kind: Literal["append"] = "append"
    arguments: AppendTodo


class Updating(Frozen):
    kind: Literal["update"] = "update"
    arguments: UpdateTodo


class Writing(Frozen):
    kind: Literal["write"] = "write"
    arguments: WriteScratchpad


Action = Appending | Updating | Writing
ACTIONS: dict[type, Callable[..., Action]] = {AppendTodo: Appending, UpdateTodo: Updating, WriteScratchpad: Writing}


class Request(Frozen):
    key: str
    by: str
    action: Annotated[Action, Field(discriminator="kind")]


class Receipt(Frozen):
    request: Request
    outcome: Literal["changed", "unchanged", "refused"]
    report: str
    todo: Todo | None = sparse(None)
    """The item as the request left it."""


class Slot(Frozen):
    number: int
    receipt: Receipt | None = sparse(None)
    """Of the last request that came through it."""


class Posted(Frozen):
    slot: int
    request: Request

    def answered(self, changed: bool, report: str, todo: Todo | None = None) -> Slot:
        outcome: Literal["changed", "unchanged"] = "changed" if changed else "unchanged"
        return Slot(number=self.slot, receipt=Receipt(request=self.request, outcome=outcome, report=report, todo=todo))

    def refused(self, why: str) -> Slot:
        return Slot(number=self.slot, receipt=Receipt(request=self.request, outcome="refused", report=why))


def slot_for(key: str) -> int:
    return crc32(key.encode()) % SLOTS


def sharing(net: Fragment) -> None:
    slots = net.place("slots", Slot, initial=[Slot(number=number) for number in range(SLOTS)])
    requests = net.place("requests", Posted)
    todos = net.place("todos", Todo)
    scratchpad = net.place("scratchpad", str, initial=[""])

    @net.transition(puts=[requests], role=USER, standing=True)
    def post_request(slot: Slot = take(slots), request: Request = free()) -> Tokens:
        return requests(Posted(slot=slot.number, request=request))

    @net.transition(puts=[slots, optional(todos)])
    def change_todo(
        posted: Posted = take(requests, where=lambda posted: not _writes(posted), key=_item_id),
        found: tuple[Todo, ...] = take_all(todos, key="id"),
    ) -> Tokens:
        arguments = posted.request.action.arguments
        assert not isinstance(arguments, WriteScratchpad)
        try:
            todo, report = revise(next(iter(found), None), arguments)
        except TodoError as error:
            return slots(posted.refused(str(error))) + todos(*found)
        return slots(posted.answered(todo not in found, report, todo)) + todos(todo)

    @net.transition(puts=[slots, scratchpad])
    def write_scratchpad(posted: Posted = take(requests, where=_writes), notes: str = take(scratchpad)) -> Tokens:
        arguments = posted.request.action.arguments
        assert isinstance(arguments, WriteScratchpad)
        return slots(posted.answered(arguments.content != notes, WRITTEN)) + scratchpad(arguments.content)


def _writes(posted: Posted) -> bool:
    return isinstance(posted.request.action, Writing)


def _item_id(posted: Posted) -> str:
    arguments = posted.request.action.arguments
    assert not isinstance(arguments, WriteScratchpad)
    return arguments.id
