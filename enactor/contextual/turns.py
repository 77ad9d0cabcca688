"""A conversation as calls that each return an answer, whatever became of the call before.

A turn's answer is checked against the log, and not found by `AnswerTracker`: a turn that is carried on after a crash
has no tracker, and an interrupted turn must raise where a `Run` would give its partial text.
"""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

from enactor.agent import Agent
from enactor.database import find_run
from enactor.engine.errors import EnactorError, Refused
from enactor.engine.log.events import Kind
from enactor.engine.log.store import Status
from enactor.nets.agent.messages import Message
from enactor.nets.agent.steering import SEND
from enactor.nets.agent.transcript import Interrupted, Prompted, Sent, Transcript, messages_added
from enactor.run import Run, handle_of
from enactor.session.messages import INTERRUPT, Prompt, user_message

_enclosing: ContextVar[tuple[Future[None], ...]] = ContextVar("enclosing", default=())
"""The turns whose tools this code was called from. Drivers and their threads inherit it."""


class Unanswered(EnactorError):
    """A turn has no answer. The same call again carries it on, and a different one drops it."""

    def __init__(self, run: Run, problem: str | None = None) -> None:
        self.enactment, self.status, self.waiting = run.id, run.status, run.waiting
        if problem is None and self.waiting:
            problem = f"it waits for {', '.join(map(repr, self.waiting))}. Decide, and then call again."
        elif problem is None:
            problem = f"it is {self.status}. {run.reason or ''}".strip()
        super().__init__(f"Conversation {run.id!r} has no answer: {problem}")


class Turns:
    """Takes the turns of one conversation one at a time, in the order asked, from any threads and loops."""

    def __init__(self, agent: Agent, id: str) -> None:
        """`agent` interrupts the turns that are dropped. The others may differ from it only in their output."""
        self._agent, self._id = agent, id
        self._lock = threading.Lock()
        self._unfinished: list[Future[None]] = []

    async def take(self, agent: Agent, prompt: Prompt) -> Any:
        """Raises Unanswered, or Refused if the conversation has ended or someone else is running it."""
        message = user_message(prompt)
        async with self._in_order():
            if (found := await asyncio.to_thread(find_run, agent.db, self._id)) is None:
                run = await agent.run_async(prompt, id=self._id)
                return await asyncio.to_thread(_answer, run, message, 0)
            run, before = await asyncio.to_thread(lambda: (agent.get(self._id), found.summary))
            if before.status is Status.RUNNING:
                raise Refused(f"Conversation {self._id!r} is in the middle of someone else's turn. Call again later.")
            if not await asyncio.to_thread(_is_asking, run, message):
                await self._drop_turn()
                before = await asyncio.to_thread(lambda: run.summary)
                await asyncio.to_thread(run.send, prompt)
            await run.wait_async()
            return await asyncio.to_thread(_answer, run, message, before.seq)

    async def _drop_turn(self) -> None:
        run = await asyncio.to_thread(self._agent.get, self._id)
        # Twice, since a turn that was sent and never begun can be interrupted only once it has.
        for _ in range(2):
            if not await asyncio.to_thread(_interrupt, run):
                return
            await run.wait_async()
        if await asyncio.to_thread(_is_mid_turn, run):  # Work in doubt, which only a person can settle.
            raise await asyncio.to_thread(Unanswered, run)

    @asynccontextmanager
    async def _in_order(self) -> AsyncIterator[None]:
        """Wait for the turns that were asked for earlier. Raises Refused if called from inside one of them."""
        mine: Future[None] = Future()
        with self._lock:
            earlier = [turn for turn in self._unfinished if not turn.done()]
            if any(turn in _enclosing.get() for turn in earlier):
                raise Refused(f"Conversation {self._id!r} is called from inside its own turn. Use another instance.")
            self._unfinished = [*earlier, mine]
        token = _enclosing.set((*_enclosing.get(), mine))
        try:
            if earlier:
                await asyncio.wait(map(asyncio.wrap_future, earlier))
            yield
        finally:
            _enclosing.reset(token)
            mine.set_result(None)


def _is_mid_turn(run: Run) -> bool:
    return (status := run.status) is not Status.IDLE and not status.ended


def _interrupt(run: Run) -> bool:
    """False if there is no turn to interrupt."""
    if mid_turn := _is_mid_turn(run):
        with suppress(Refused):
            run.interrupt()
    return mid_turn


def _is_asking(run: Run, message: Message) -> bool:
    """Whether a turn is unfinished that began with this message, and that nobody has interrupted."""
    if not _is_mid_turn(run):
        return False
    asked = _prompts(run, 0)[-1]
    for command in handle_of(run).mail:
        if command.transition == SEND:
            asked = _without_origin(Message.model_validate(command.binding["message"]))
        elif command.transition == INTERRUPT:
            asked = None
    return asked == message


def _prompts(run: Run, after: int) -> list[Message | None]:
    """The messages that began turns since an event, with None for each interruption."""
    found: list[Message | None] = []
    for entry in run.history(after, kind=(Kind.CREATED, Kind.FIRED)):
        match Transcript().read(entry):
            case Prompted(turn_after=0):
                found += map(_without_origin, messages_added(entry))
            case Sent("follow_up", message):
                found.append(_without_origin(message))
            case Interrupted():
                found.append(None)
    return found


def _without_origin(message: Message) -> Message:
    return message.model_copy(update={"origin": None})


def _answer(run: Run, message: Message, after: int) -> Any:
    if run.status is not Status.IDLE:
        raise Unanswered(run)
    answer = run.answer  # Read first: if nothing has come between by the time of the check, it is ours.
    if _prompts(run, after) not in ([], [message]):
        raise Unanswered(run, "someone else interrupted this turn, or began another.")
    if answer is None and (reason := run.reason):
        raise Unanswered(run, reason)
    return answer
