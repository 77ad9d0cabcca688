"""One caller's access to one enactment: sending it messages, and running it blocking, awaited or in the background."""

import asyncio
import concurrent.futures
import copy
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from enactor.drivers.agent.deps import DepsResolver
from enactor.drivers.tools.context import refuse_in_workflow
from enactor.engine.clock import iso, moment
from enactor.engine.control.queue import enqueue
from enactor.engine.control.queue_reasons import why_held_up
from enactor.engine.control.validation import checked_actor
from enactor.engine.errors import BadInput, Refused, no_enactment
from enactor.engine.kernel.driver import Program, Start
from enactor.engine.log.commands import Command
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Status, Summary
from enactor.engine.net.definition import Net
from enactor.engine.runtime.callers import CannotRunHere
from enactor.engine.runtime.subscriptions import Subscription
from enactor.engine.runtime.threads import in_thread, start_thread
from enactor.nets.agent.marking import AgentMarking, answer_in
from enactor.nets.agent.messages import Message, Origin
from enactor.nets.agent.steering import SEND, STEER
from enactor.session import background
from enactor.session.answers import AnswerTracker
from enactor.session.messages import INTERRUPT, Prompt, complete_standing_offer, user_message
from enactor.session.names import actor, checked_priority
from enactor.session.program_keys import is_run_of, key_of_program
from enactor.session.session import Session
from enactor.session.signals import wait_interruptibly
from enactor.session.times import When, time_ms

DRAIN_SECONDS = 1.0
"""How long a finished wait gives subscribers to catch up."""

HANDOVER_SECONDS = 2.0
"""How long a wait gives the sender of an earlier message, who alone has its deps, to start work on it."""

logger = logging.getLogger("enactor")

_OUTCOME = {"is_outcome": True}
"""Marks a log record that a caller who reports how the run ended can leave out."""


@dataclass
class _Background:
    """The state of a run in the background. A handle and its copies share it."""

    future: concurrent.futures.Future[None] | None = None
    is_unreported: bool = False
    """The run was left running, and no wait has reported its outcome. The next must report a failure, not resume."""
    runs_here: bool = False
    """It, or the run that it was forked from, has been run through this handle, and not stopped since."""


class Handle:
    """What a `Run` wraps. Without a `program` it can read the enactment and send to it, but cannot run it."""

    def __init__(
        self, session: Session, id: str, program: Program | None = None, hooks: Sequence[Subscription] = ()
    ) -> None:
        self.session, self.store, self.id, self.program = session, session.store, id, program
        self.subscriptions = list(hooks)
        self.read_answer: Callable[[Any], Any] = answer_in
        """Turns a token of the place `answer` into what the user gets."""
        self.deps_resolver: DepsResolver | None = None
        """The deps that were given through this handle, if it is an agent's."""
        self.during_wait: Callable[[Handle], AbstractAsyncContextManager[None]] = lambda _: nullcontext()
        """Entered for the length of each wait. It calls the app's `on_waiting` function."""
        self._background = _Background()
        self._tracker: AnswerTracker | None = None
        """For the last message that was sent through this handle."""
        self._gives_own_answer = False
        """Whether the answer is the one to that message, and not the latest."""
        self._is_for_one_message = False
        """`send` made this handle, so every wait on it is for that message's answer."""
        self.sent_after = 0
        """If `send` made this handle, the last event before the message."""

    @property
    def runs_here(self) -> bool:
        return self._background.runs_here

    @property
    def summary(self) -> Summary:
        if (summary := self.store.summary(self.id)) is None:
            raise no_enactment(self.id)
        return summary

    @property
    def reason(self) -> str | None:
        """Why it failed, paused or was cancelled, waits to try again, or is not taken by workers."""
        return why_held_up(self.store, self.summary) or self.log.reason(self.log.state())

    @property
    def log(self) -> Log:
        return Log(self.store, self.id)

    @property
    def mail(self) -> Sequence[Command]:
        """The commands in its mailbox: decisions that are final, but that no runner has applied yet."""
        return self.store.mail(self.id).commands

    @property
    def net(self) -> Net | None:
        return self.program.net if self.program else None

    def sibling(self, id: str) -> "Handle":
        """A handle on another enactment, with this one's code, hooks and deps."""
        other = Handle(self.session, id, self.program, self.subscriptions)
        other.read_answer, other.deps_resolver = self.read_answer, self.deps_resolver
        other._background.runs_here = self.runs_here
        other.during_wait = self.during_wait
        return other

    def has_code_for(self, id: str) -> bool:
        """Whether this handle's code may run the enactment `id`, which must be its own or related to it by forks.

        A handle on a child can be had from any app, such as its parent's, so there the code is compared too.
        """
        own, other = ([each.enactment for each in self.store.lineage(one)[:1]] for one in (self.id, id))
        if self.program is None or not own or own != other:
            return False
        return "/" not in own[0] or is_run_of(key_of_program(self.program), Log(self.store, id))

    @property
    def agent_marking(self) -> AgentMarking:
        log = self.log
        return AgentMarking(log, log.state())

    def answer_token(self) -> Any:
        if self._gives_own_answer and (tracker := self._tracker):
            ref = tracker.answer_ref(log := self.log)
            return ref and log.values.get(ref)
        return self.agent_marking.answer_token

    def origin(self, by: str | None, deps: Any, *, is_first: bool = False) -> Origin:
        """What a message records of its sender and of the deps that came with it."""
        if self.deps_resolver is None and deps is not None:
            raise BadInput(f"Giving deps needs the agent's code. Use get({self.id!r}) on its Agent.")
        deps_resolver = self.deps_resolver or DepsResolver(None)
        return deps_resolver.origin(checked_actor(actor(by)), deps, self.store.now_ms(), is_first=is_first)

    def message(self, prompt: Prompt, by: str | None, deps: Any) -> Message:
        return user_message(prompt).model_copy(update={"origin": self.origin(by, deps)})

    def track(self, tracker: AnswerTracker, *, own_answer: bool = True) -> None:
        """Make later waits follow this message. With `own_answer`, they give its answer and not the latest one."""
        self._tracker, self._gives_own_answer = tracker, own_answer

    def send(self, transition: str, prompt: Prompt, by: str | None, deps: Any) -> Self:
        """Queue a message for an agent, and give a handle for that message's answer. Raises Refused."""
        refuse_in_workflow("Sending a message")
        if transition == STEER and self._is_being_interrupted():
            transition = SEND  # As steering it would join the turn that is ending, and get no answer.
        before, binding = self.summary.seq, {"message": self.message(prompt, by, deps)}
        if offer := complete_standing_offer(self.store, self.id, transition, binding, by):
            own = copy.copy(self)  # Another thread may send through this handle before the answer is read.
            own.track(tracker := AnswerTracker(offer, before, binding["message"]))
            own._is_for_one_message, own.sent_after = True, before
            self.track(tracker)
            return own
        summary = self.summary
        if summary.status.ended:
            raise Refused(f"Enactment {self.id!r} is {summary.status}, so it takes no more messages.")
        if transition not in self.store.structure(summary.fingerprint)["transitions"]:
            raise Refused(f"Enactment {self.id!r} runs on a net that takes no messages.")
        if summary.seq == 1 and (start_ms := self.log.state().not_before_ms):
            raise Refused(f"Enactment {self.id!r} is queued for {iso(moment(start_ms))}, and takes no messages yet.")
        raise Refused(f"The message queue of {self.id!r} is full. Try again once the agent has read a message.")

    def _is_being_interrupted(self) -> bool:
        in_mail = any(command.transition == INTERRUPT for command in self.mail)
        return in_mail or bool(self.agent_marking.refs("interrupted"))

    def enqueue(self, start: Start, *, priority: int = 0, at: When | None = None) -> Self:
        """Commit the enactment, and run nothing."""
        assert self.program
        start = replace(start, priority=checked_priority(priority))
        if at is not None:
            start = replace(start, not_before_ms=time_ms(at, self.store.now_ms()))
        before = self.store.summary(self.id)
        was_halted = before is not None and before.status in (Status.FAILED, Status.PAUSED)
        enqueue(self.store, self.id, self.program, start)
        self.store.find_enactment(self.id)  # Raises if the id is that of a deleted run, kept for its forks.
        self._background.is_unreported = not was_halted  # A worker may fail it before it is waited for.
        return self

    def start(self, start: Start | None, stay: bool, loop: asyncio.AbstractEventLoop | None = None) -> Self:
        """Return once the enactment is committed and this process has its lease. It goes on in the background."""
        opened = threading.Event()
        future = self._submit(start, stay, opened.set, loop)
        future.add_done_callback(lambda _: opened.set())
        opened.wait()
        self._background.is_unreported = True
        superseded, self._background.future = self._background.future, future
        if superseded is not None:
            superseded.cancel()  # Only now: cancelling the last waiter would interrupt the work under way.
        if future.done():
            future.result()
        else:
            future.add_done_callback(self._log_failure)
        return self

    def join(self, timeout_seconds: float | None) -> bool:
        if self._background.future is not None:
            if not wait_interruptibly(self._background.future, timeout_seconds):
                return False
            self._background.is_unreported = False
            self._background.future.result()
        return True

    def stop(self) -> None:
        self._background.runs_here = False
        if runtime := self.session.runtime_of(self.id):
            background.submit(runtime.stop_one(self.id), runtime.loop).result()

    def wait(self, start: Start | None, stay: bool, timeout_seconds: float | None = None) -> Self:
        future = self._submit(start, stay)
        try:
            done = wait_interruptibly(future, timeout_seconds)
        except KeyboardInterrupt as interrupt:
            self.stop()
            future.cancel()
            interrupt.add_note(f"Enactment {self.id!r} has stopped cleanly. Carry on with .resume({self.id!r}).")
            raise
        self._background.is_unreported = not done
        if done:
            future.result()
        else:
            future.add_done_callback(self._log_failure)
        return self

    async def wait_async(self, start: Start | None, stay: bool) -> Self:
        runtime = self.session.runtime_of(self.id)
        if runtime and runtime.loop is not asyncio.get_running_loop():
            await asyncio.wrap_future(self._submit(start, stay))
        else:
            await self.run(start, stay, not self._background.is_unreported)
        self._background.is_unreported = False
        return self

    async def run(
        self, start: Start | None, stay: bool, revive: bool, on_open: Callable[[], None] | None = None
    ) -> None:
        """Run the enactment on the running event loop. To `revive` is to resume it if it has failed or paused."""
        refuse_in_workflow("Taking up another run")
        if self.program is None:
            raise BadInput(f"Running {self.id!r} needs its code. Call resume({self.id!r}) on its Agent or Net.")
        if "/" in self.id:
            await in_thread(partial(self._refuse_ancestors_code, self.program))
        self._background.runs_here = True
        runtime, hooks = self.session.runtime(), self.subscriptions
        run = partial(runtime.run, self.id, self.program, start, stay=stay, subscriptions=hooks, on_open=on_open)
        async with self.during_wait(self):
            status = await self._until_answered(partial(run, revive=revive), stay, is_reported=revive)
        if status is Status.FAILED:
            logger.error("Enactment %r failed: %s", self.id, await in_thread(lambda: self.reason), extra=_OUTCOME)
        await _drain(self.subscriptions)

    def _refuse_ancestors_code(self, program: Program) -> None:
        """A child's net is often the same as its parent's, so nothing else would notice the wrong model and tools."""
        key, ancestor = key_of_program(program), self.id
        if is_run_of(key, self.log):
            return
        while ancestor := ancestor.rpartition("/")[0]:
            if is_run_of(key, Log(self.store, ancestor)):
                raise BadInput(
                    f"{self.id!r} is a child that ran other code, and this is the code of {ancestor!r}. "
                    f"Resume {ancestor!r}, which runs its children."
                )

    def _submit(
        self,
        start: Start | None,
        stay: bool,
        on_open: Callable[[], None] | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> concurrent.futures.Future[None]:
        """Run it on the loop that has it already, or else on `loop`, by default the background one."""
        runtime = self.session.runtime_of(self.id)
        return background.submit(
            self.run(start, stay, not self._background.is_unreported, on_open), runtime.loop if runtime else loop
        )

    async def _until_answered(self, run: Callable[..., Awaitable[Status]], stay: bool, *, is_reported: bool) -> Status:
        """Run the enactment. While it needs deps that only another sender has, let that sender run it, and retry."""
        tracker = self._tracker
        if tracker and tracker.is_done and is_reported and not self._is_for_one_message:
            tracker = self._tracker = None  # This wait is for whatever has come since.
        if stay or tracker is None:
            self._gives_own_answer = False
        if self.deps_resolver and tracker is None:
            self.deps_resolver.adopts_until_ms = self.store.now_ms()
        seq, give_up_at = 0, 0.0
        while True:
            try:
                status = await run(patient=bool(tracker and tracker.is_sent) or seq > 0)
            except CannotRunHere as unable:
                if unable.program is not self.program:
                    continue
                answer = await in_thread(partial(tracker.answer_ref, self.log)) if tracker else None
                if tracker and answer and not stay:
                    tracker.is_done = self._gives_own_answer = True
                    return Status.QUEUED
                latest_seq = await in_thread(lambda: self.summary.seq)
                if latest_seq > seq:  # The run has moved on, so the next sender gets the full time.
                    seq = latest_seq
                    give_up_at = time.monotonic() + (HANDOVER_SECONDS if tracker or stay else 0)
                if time.monotonic() >= give_up_at:
                    raise
                await asyncio.sleep(HANDOVER_SECONDS / 20)
            else:
                if tracker:
                    tracker.is_done = status in (Status.IDLE, Status.FINISHED)
                return status

    def _log_failure(self, future: concurrent.futures.Future[None]) -> None:
        if not future.cancelled() and (error := future.exception()):
            logger.error("Enactment %r stopped: %s", self.id, error, extra=_OUTCOME)


async def _drain(subscriptions: Iterable[Subscription]) -> None:
    for subscription in subscriptions:
        if not subscription.drain(0):
            await start_thread(partial(subscription.drain, DRAIN_SECONDS))
