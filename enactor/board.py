"""`Board`, shared by agents and processes. `enactor.nets.board` explains why a request is applied only once."""

import builtins
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from typing import Any

from enactor.database import Db, connect, find_run, session_of
from enactor.drivers.models.model import ToolSpec
from enactor.drivers.tools.context import refuse_in_workflow
from enactor.drivers.tools.memory import memory_spec
from enactor.drivers.tools.tool import Tool, ToolContext, ToolError
from enactor.engine.control import mailbox
from enactor.engine.control.edits import MAX_NAME_CHARS
from enactor.engine.errors import BadInput, LeaseLost, Owned, Refused, Stale
from enactor.engine.log.reading import Entry
from enactor.engine.log.store import Status
from enactor.engine.runtime.threads import in_thread
from enactor.net import Net
from enactor.nets.agent.memory import TOOLS, ReadScratchpad, WriteScratchpad, recite
from enactor.nets.agent.todos import (
    AppendTodo,
    Arguments,
    ListTodos,
    Todo,
    TodoError,
    TodoStatus,
    UpdateTodo,
    listing,
    shown,
)
from enactor.nets.board import ACTIONS, Receipt, Request, Slot, Writing, sharing, slot_for
from enactor.run import Run, handle_of
from enactor.session.follower import Follower
from enactor.session.listing import Listing
from enactor.session.names import actor, checked_id

NET = "board"
POLL_SECONDS = 0.03
"""Asking more often only takes time from the runner, and makes its batches smaller."""
MAX_REQUEST_CHARS = 1_000_000
"""Well short of a token's limit, so that no request can fail the board for everyone."""


@dataclass(frozen=True)
class Change:
    """One change to a board: to an item, or else to the scratchpad."""

    seq: int
    at: datetime
    by: str
    """A person, or the id of an agent's run."""
    todo: Todo | None
    scratchpad: str | None


class Board:
    """A to-do list and a scratchpad that any number of agents, threads and processes share.

    It is the enactment with this id, which is created if need be. A change is durable when its method
    returns, and raises TodoError if it breaks the rules. One that is repeated with the same `key` has no
    further effect, and gives its first result again. `by` defaults to the login name.
    """

    def __init__(self, id: str, db: Db = None) -> None:
        if id is None:
            raise BadInput("A board needs an id, by which others find it.")
        id, database = checked_id(id), connect(db)
        if not find_run(database, id):
            with suppress(Owned):  # Another process was first.
                _net().run(id=id, db=database)
        self.id, self._store, self._run = id, session_of(database).store, _net().get(id, db=database)
        if (net := self._run.summary.net) != NET:
            raise BadInput(f"Enactment {id!r} is a run of the net {net!r}, not a board. Choose another id.")
        self._state = _BoardState(self._run)

    def append(
        self, id: str, content: str, status: TodoStatus = "pending", *, key: str | None = None, by: str | None = None
    ) -> Todo:
        arguments = AppendTodo.parse({"id": id, "content": content, "status": status})
        return _todo_in(self._submit(arguments, key, by))

    def update(
        self,
        id: str,
        content: str | None = None,
        status: TodoStatus | None = None,
        *,
        key: str | None = None,
        by: str | None = None,
    ) -> Todo:
        arguments = UpdateTodo.parse({"id": id, "content": content, "status": status})
        return _todo_in(self._submit(arguments, key, by))

    def list(self, *, include_completed: bool = False) -> builtins.list[Todo]:
        """In the order they were added."""
        return Listing(shown(self._state.todos(), include_completed=include_completed))

    def read_scratchpad(self) -> str:
        return str(handle_of(self._run).agent_marking.newest("scratchpad"))

    def write_scratchpad(self, content: str, *, key: str | None = None, by: str | None = None) -> None:
        self._submit(WriteScratchpad.parse({"content": content}), key, by)

    @property
    def tools(self) -> builtins.list[Tool]:
        """The five tools of planning memory, on this board. All are safe to retry."""
        return [_BoardTool(name, self.id, self._answer) for name in TOOLS]

    def subscribe(self, callback: Callable[[Change], object], *, after: int | None = None) -> Follower:
        """Call `callback` for every change in order, whichever process makes it: from now on, or after this `seq`."""

        def on_entry(entry: Entry) -> object:
            change = _change_in(entry)
            return change and callback(change)

        return Follower(handle_of(self._run), on_entry, self._run.summary.seq if after is None else after)

    def __repr__(self) -> str:
        return f"<Board {self.id!r}>"

    @cached_property
    def _recent(self) -> "_BoardState":
        """For requests whose keys are new, and so cannot have been answered before."""
        return _BoardState.from_now(self._run)

    def _answer(self, arguments: Arguments, context: ToolContext) -> str:
        if isinstance(arguments, ListTodos):
            return listing(self._state.todos(), include_completed=arguments.include_completed)
        if isinstance(arguments, ReadScratchpad):
            return recite(self.read_scratchpad())
        return self._submit(arguments, context.key, context.enactment[:MAX_NAME_CHARS], context.cancelled).report

    def _submit(
        self, arguments: Arguments, key: str | None, by: str | None, cancelled: threading.Event | None = None
    ) -> Receipt:
        refuse_in_workflow("Changing a board")
        state, key = (self._recent, secrets.token_hex(12)) if key is None else (self._state, key)
        if not (isinstance(key, str) and key and key.isprintable()):
            raise BadInput(f"A request's key is printable text, not {key!r:.80}.")
        request = Request(key=key, by=actor(by), action=ACTIONS[type(arguments)](arguments=arguments))
        if len(request.model_dump_json()) > MAX_REQUEST_CHARS:
            raise TodoError(f"That is too long for a board: the limit is {MAX_REQUEST_CHARS:,} characters.")
        tried = None
        while isinstance(found := state.look_up(key), str):
            if cancelled and cancelled.is_set():
                raise Refused(f"Stopped waiting for board {self.id!r}. The change may still be made.")
            if found != tried:
                self._post(request, slot_token=(tried := found))
            self._advance()
        if found.request.action != request.action:
            raise BadInput(f"The key {key!r} was used for another request on board {self.id!r}. Give each its own.")
        if found.outcome == "refused":
            raise TodoError(found.report)
        return found

    def _post(self, request: Request, slot_token: str) -> None:
        """Post it with this slot token. Do nothing if the token is taken, by this request or by another."""
        for offer in self._store.offers(self.id, standing=True):
            if slot_token in offer.took:
                with suppress(Stale):
                    mailbox.complete(self._store, offer, "post_request", {"request": request}, request.by)

    def _advance(self) -> None:
        """Apply the posted requests here or, if another caller is running the board, give it a moment to."""
        match status := self._run.status:
            case Status.RUNNING:
                time.sleep(POLL_SECONDS)
            case Status.QUEUED:
                with suppress(Owned, LeaseLost):
                    self._run.wait()
            case Status.IDLE:
                pass  # It has been applied since we last looked.
            case _:
                raise Refused(f"Board {self.id!r} is {status}, and takes no changes. {self._run.reason or ''}".strip())


class _BoardState:
    """A board's items and receipts, folded from its log. Each method first reads the events that are new."""

    def __init__(self, run: Run) -> None:
        self._run, self._lock, self._seq = run, threading.Lock(), 0
        self._todos: dict[str, Todo] = {}
        self._slot_tokens: dict[int, str] = {}
        self._answered_at: dict[str, int] = {}

    @classmethod
    def from_now(cls, run: Run) -> "_BoardState":
        """One that reads no past, and so knows only the slots, and what is changed from here on."""
        self, log = cls(run), handle_of(run).log
        state = log.state()
        slots = {id: log.values.get(token.ref) for id, token in state.tokens.items() if token.place == "slots"}
        self._seq, self._slot_tokens = state.seq, {slot["number"]: id for id, slot in slots.items()}
        return self

    def todos(self) -> list[Todo]:
        with self._lock:
            self._catch_up()
            return list(self._todos.values())

    def look_up(self, key: str) -> Receipt | str:
        """A key's receipt or, as of the same moment, the id of the slot token to post its request with."""
        with self._lock:
            self._catch_up()
            if (seq := self._answered_at.get(key)) is None:
                return self._slot_tokens.get(slot_for(key), "")  # A slot is away while its request is applied.
        (entry,) = handle_of(self._run).log.history(seq - 1, seq)
        (slot,) = _slots_in(entry).values()
        assert slot.receipt
        return slot.receipt

    def _catch_up(self) -> None:
        for entry in self._run.history(self._seq):
            for token, slot in _slots_in(entry).items():
                self._slot_tokens[slot.number] = token
                if slot.receipt:
                    self._note(slot.receipt, entry.seq)
            self._seq = entry.seq

    def _note(self, receipt: Receipt, seq: int) -> None:
        self._answered_at[receipt.request.key] = seq
        if receipt.todo:
            self._todos[receipt.todo.id] = receipt.todo


class _BoardTool(Tool):
    def __init__(self, name: str, board: str, answer: Callable[[Arguments, ToolContext], str]) -> None:
        self._arguments, self._answer = TOOLS[name], answer
        super().__init__(name, read_only=self._arguments in (ListTodos, ReadScratchpad), idempotent=True)
        self.queue = f"board {board}"

    @property
    def spec(self) -> ToolSpec:
        return memory_spec(self.name)

    def validate(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        try:
            return {"parsed": self._arguments.parse(arguments)}
        except TodoError as error:
            raise ToolError(str(error)) from error

    async def call(self, arguments: Mapping[str, Any], context: ToolContext) -> str:
        return await in_thread(lambda: self._answer(arguments["parsed"], context))


@cache
def _net() -> Net:
    with Net(NET) as net:
        sharing(net)
    return net


def _slots_in(entry: Entry) -> dict[str, Slot]:
    """The slot tokens that an event puts, by id."""
    put = entry.details.get("put", ())
    return {token["id"]: Slot.model_validate(token["value"]) for token in put if token["place"] == "slots"}


def _change_in(entry: Entry) -> Change | None:
    for slot in _slots_in(entry).values():
        if (receipt := slot.receipt) and receipt.outcome == "changed":
            return Change(entry.seq, entry.at, receipt.request.by, receipt.todo, _notes_in(receipt))
    return None


def _notes_in(receipt: Receipt) -> str | None:
    action = receipt.request.action
    return action.arguments.content if isinstance(action, Writing) else None


def _todo_in(receipt: Receipt) -> Todo:
    assert receipt.todo, "a request about an item that is not refused leaves one"
    return receipt.todo
