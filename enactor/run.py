"""A handle on one enactment."""

import asyncio
import concurrent.futures
import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from enactor import background, exchange
from enactor.auditing import Audit, Auditor, keep_colours
from enactor.branching import Places, edit_for
from enactor.engine import mailbox
from enactor.engine.amending import name_point
from enactor.engine.driver import Program, Start
from enactor.engine.enqueuing import enqueue
from enactor.engine.errors import BadInput, Refused, UnknownId
from enactor.engine.execution import marking_of
from enactor.engine.forking import fork
from enactor.engine.history.ancestry import Lineage
from enactor.engine.history.custody import Deletion
from enactor.engine.history.diffing import Diff
from enactor.engine.history.erasing import Erasure, Veto, erase, text_at
from enactor.engine.history.family import Branch, tree_of
from enactor.engine.history.replay import replay
from enactor.engine.history.selecting import Names, Progress, Selection, select
from enactor.engine.history.verdicts import Replay
from enactor.engine.log.reading import Entry, Log
from enactor.engine.marking import Marking
from enactor.engine.runtime.subscriptions import Subscription
from enactor.engine.runtime.threads import in_thread
from enactor.engine.store import Command, Status, Summary
from enactor.inbox import Waiting, actor, take_up
from enactor.naming import checked_id, checked_labels
from enactor.nets.approvals import keep_approved_calls_exact
from enactor.nets.memory import todos_of
from enactor.nets.messages import Image, Message, Text, Usage
from enactor.nets.todos import Todo
from enactor.nets.usage import usage_in
from enactor.past import Past, recorded_net
from enactor.storage.custody import SqlCustody

if TYPE_CHECKING:
    from enactor.database import Database

Prompt = str | Sequence[str | Text | Image]

DRAIN_SECONDS = 1.0
"""How long a finished wait gives subscribers to catch up."""

logger = logging.getLogger("enactor")

_OUTCOME = {"is_outcome": True}
"""Marks a log record that a caller who reports how the run ended can leave out."""


class Run:
    """Its properties read the store each time, so they show what other processes have done too."""

    def __init__(
        self, database: "Database", id: str, program: Program | None = None, hooks: Sequence[Subscription] = ()
    ) -> None:
        self.id = id
        self._database, self._store, self._program = database, database._store, program
        self._subscriptions = list(hooks)
        self._read_answer: Callable[[Any], Any] = answer_in
        self._unheard = False
        """It was left going in the background, and nobody has been told yet how that ended."""
        self._going: concurrent.futures.Future[None] | None = None

    @property
    def summary(self) -> Summary:
        if (summary := self._store.summary(self.id)) is None:
            raise UnknownId(f"There is no enactment {self.id!r}.")
        return summary

    @property
    def status(self) -> Status:
        return self.summary.status

    @property
    def reason(self) -> str | None:
        """Why it failed, paused or was cancelled."""
        return self.log.reason(self.log.state())

    @property
    def waiting(self) -> list[Waiting]:
        """What it and its children wait for, oldest first."""
        return [Waiting(self._store, offer) for offer in self._store.offers(self.id)]

    @property
    def answer(self) -> Any:
        """An agent's answer, or None while there is none. For any other net, its token in `answer`."""
        return self._read_answer(self._newest("answer"))

    @property
    def dialog(self) -> list[Message]:
        return [Message.model_validate(each) for each in self._newest("dialog") or ()]

    @property
    def todos(self) -> list[Todo]:
        """The to-do list of an agent that plans."""
        return todos_of({"todos": [self._newest("todos") or ()]})

    @property
    def usage(self) -> dict[str, Usage]:
        """The tokens that each model has used, summaries and late replies included. A child counts its own."""
        return usage_in(self.history())

    @property
    def marking(self) -> Marking | dict[str, list[Any]]:
        """What the places hold: Python values if the net is at hand, and otherwise JSON data."""
        return marking_of(self.log, self._program.net) if self._program else self.log.marking(self.log.state())

    @property
    def settings(self) -> dict[str, Any]:
        """How its drivers were last set up, as recorded."""
        log = self.log
        return log.settings(log.state())

    @property
    def mail(self) -> Sequence[Command]:
        """The decisions that are final, but that no owner has applied yet."""
        return self._store.mail(self.id).commands

    @property
    def log(self) -> Log:
        return Log(self._store, self.id)

    def history(
        self,
        after: int = 0,
        *,
        transition: Names = None,
        actor: Names = None,
        kind: Names = None,
        since: datetime | None = None,
        before: datetime | None = None,
        follow: bool = False,
        progress: Progress | None = None,
    ) -> Iterator[Entry]:
        """Stream the events that meet every condition. With `follow`, wait for more until the run has ended."""
        selection = Selection(transition, actor, kind, since, before)
        return select(self.log, selection, after, follow=follow, progress=progress)

    def at(self, point: int | str | None = None) -> Past:
        """The run as it was after an event or at a named snapshot, by default the latest."""
        return Past(self.log, point, self._read_answer)

    def diff(self, other: "Run") -> Diff:
        """From this run to another, each as it is now. For earlier points: `run.at(3).diff(run.at(9))`."""
        return self.at().diff(other.at())

    def lineage(self, token_or_place: str) -> Lineage:
        """The events that led to a token, such as `12.0`, or to the last one that a place was given."""
        return self.at().lineage(token_or_place)

    def tree(self) -> Branch:
        """All the forks that it is related to, from their first ancestor down."""
        return tree_of(self._store, self.summary)

    def replay(self, until: int | str | None = None, *, progress: Progress | None = None) -> Replay:
        """Run today's net code over the recorded history, with no driver, to find the first difference."""
        net = self._program.net if self._program else recorded_net(self.at(until))
        return replay(self.log, net, until, progress)

    def wait(self, timeout_seconds: float | None = None, *, stay: bool = False) -> Self:
        """Go on until the run ends, fails, pauses, or waits for a person or a timer over a minute away.

        With `stay`, wait for those people and timers too. This resumes a failed or paused run, unless that
        happened in the background, when it only reports it. After `timeout_seconds` it
        returns with the run still going. Ctrl-C stops the run cleanly.
        """
        return self._wait(None, timeout_seconds, stay)

    async def wait_async(self, *, stay: bool = False) -> Self:
        """`wait`, with async drivers on the caller's event loop. Cancelling it stops the run cleanly."""
        return await self._wait_async(None, stay)

    def start(self, *, stay: bool = False) -> Self:
        """`wait` in the background: this returns once the run is owned here. Call it again to change `stay`."""
        return self._begin(None, stay)

    def join(self, timeout_seconds: float | None = None) -> bool:
        """Wait for the last `start` to come to rest, and say whether it has. Unlike `wait`, this resumes nothing.

        Raises what stopped it, such as a StoreError.
        """
        if self._going is not None:
            if not concurrent.futures.wait([self._going], timeout_seconds).done:
                return False
            self._unheard = False
            self._going.result()
        return True

    def stop(self) -> None:
        """Stop running it in this process, and leave it ready to resume. Unsafe work under way ends in doubt."""
        if runtime := self._database._runtime_of(self.id):
            background.submit(runtime.stopped(self.id), runtime.loop).result()

    def cancel(self, note: str | None = None, *, by: str | None = None) -> None:
        """End it and its children for good, from any process. Raises Stale if it has ended already."""
        mailbox.cancel(self._store, self.id, actor(by), note)

    def send(self, message: Prompt, *, by: str | None = None) -> Self:
        """Give an agent a message for when it would otherwise finish. In an idle conversation, that is at once.

        Like `steer` and `interrupt`, this is durable, works from any process, and runs nothing by itself.
        Raises Refused if the agent has ended or its queue is full.
        """
        return self._tell("append_follow_up", message, by)

    def steer(self, message: Prompt, *, by: str | None = None) -> Self:
        """Give an agent a message before its next model step. A reply in flight is dropped; a tool runs on."""
        return self._tell("append_steering", message, by)

    def interrupt(self, *, by: str | None = None) -> Self:
        """End a conversation's turn: stop its tools, drop its waiting calls, and keep the text written so far."""
        if not take_up(self._store, self.id, "interrupt", {}, by):
            raise Refused(f"Enactment {self.id!r} is {self.status}, with no turn of a conversation to interrupt.")
        return self

    def snapshot(self, name: str, *, at: int | str | None = None, by: str | None = None) -> int:
        """Name the present point, or an earlier one, to look at or fork from later. Gives its event's number."""
        return name_point(self._store, self.id, name, at, actor(by))

    def fork(
        self,
        at: int | str | None = None,
        *,
        id: str | None = None,
        message: Prompt | None = None,
        marking: Places | None = None,
        labels: Mapping[str, str] | None = None,
        by: str | None = None,
    ) -> "Run":
        """A new, queued run that shares this one's past up to an event or a named snapshot, by default the latest.

        It copies nothing, and it does not rewind the outside world: work with effects that was under way or about
        to start there is in doubt. `marking` replaces the tokens of the places that it names, and `message` is
        steering for an agent, even a finished one. Labels are this run's unless given.
        """
        net = self._program.net if self._program else None
        steering = None if message is None else user_message(message)
        edit = partial(edit_for, self.log, net=net, marking=marking or {}, message=steering)
        id, labels = checked_id(id), checked_labels(self.summary.labels if labels is None else labels)
        fork(self._store, self.id, at, id, actor(by), labels, edit if marking or steering else None)
        branch = Run(self._database, id, self._program, self._subscriptions)
        branch._read_answer = self._read_answer
        return branch

    def export(
        self, to: exchange.File, format: str | None = None, *, progress: Callable[[int, int], None] | None = None
    ) -> None:
        """Write it and its children to a path or an open file, as `jsonl`, `xes` or `csv`: by default, by the suffix.

        JSON Lines has its ancestors too, and is what `Database.import_` reads. A live run is not held up.
        """
        exchange.export(self._store, [self.id], to, format, progress)

    def audit(self, head: str | None = None, progress: Progress | None = None, *, witness: bool = True) -> Audit:
        """Check its record and its children's, and say who did what. Others may write meanwhile.

        `head` is a hash kept from earlier, which must still be in the log. With `witness`, SNAKES fires the history
        again wherever the net is at hand. Nothing is written, unless a damaged snapshot is rebuilt.
        """
        net = self._program.net if self._program else None
        return Auditor(self._store, SqlCustody(self._store), net, witness, progress).audit(self.id, head)

    def erase(self, text: str | None = None, *, ref: str | None = None, by: str | None = None) -> Erasure:
        """Take a text, or that of the value `ref`, out of the store: from this run, its children, forks and ancestors.

        It is on the record, and no hash changes. Raises Refused if one of those runs is running, or if the text is
        in a call that is approved and has not run.
        """
        if (text is None) == (ref is None):
            raise BadInput("Give either the text to erase, or the reference of a value that is that text.")
        vetoes: list[Veto] = [keep_approved_calls_exact]
        if self._program:
            vetoes.append(partial(keep_colours, self._program.net))
        secret = text_at(self.log, ref or "") if text is None else text
        return erase(self._store, SqlCustody(self._store), self.id, secret, actor(by), vetoes)

    def delete(self) -> Deletion:
        """Remove it and its children for good, keeping what forks need. Raises Refused if it is running."""
        return SqlCustody(self._store).delete(self.id)

    def subscribe(self, callback: Callable[[Any], object], *kinds: str) -> Subscription:
        """Hear of the events that this handle's waits commit from now on: all, or those of the given kinds."""
        self._subscriptions.append(subscription := Subscription(callback, kinds))
        return subscription

    def __repr__(self) -> str:
        return f"<Run {self.id!r}: {self.status}>"

    def _tell(self, transition: str, message: Prompt, by: str | None) -> Self:
        if take_up(self._store, self.id, transition, {"message": user_message(message)}, by):
            return self
        summary = self.summary
        if summary.status.ended:
            raise Refused(f"Enactment {self.id!r} is {summary.status}, so it takes no more messages.")
        if transition not in self._store.structure(summary.fingerprint)["transitions"]:
            raise Refused(f"Enactment {self.id!r} runs on a net that takes no messages.")
        raise Refused(f"The message queue of {self.id!r} is full. A slot returns when the agent takes a message in.")

    def _newest(self, place: str) -> Any:
        log = self.log
        refs = [token.ref for token in log.state().tokens.values() if token.place == place]
        return log.values.get(refs[-1]) if refs else None

    def _enqueue(self, start: Start) -> Self:
        assert self._program
        enqueue(self._store, self.id, self._program, start, mailbox.now_ms())
        self._store.find_enactment(self.id)  # Raises if the id is that of a deleted run, kept for its forks.
        return self

    def _begin(self, start: Start | None, stay: bool) -> Self:
        """Return once the run is committed and owned here. It goes on in the background."""
        opened = threading.Event()
        future = self._submit(start, stay, opened.set)
        future.add_done_callback(lambda _: opened.set())
        opened.wait()
        self._unheard = True
        superseded, self._going = self._going, future
        if superseded is not None:
            superseded.cancel()  # Only now: cancelling the last waiter would interrupt the work under way.
        if future.done():
            future.result()
        else:
            future.add_done_callback(self._log_failure)
        return self

    def _wait(self, start: Start | None, timeout_seconds: float | None, stay: bool) -> Self:
        future = self._submit(start, stay)
        try:
            done, _ = concurrent.futures.wait([future], timeout_seconds)
        except KeyboardInterrupt as interrupt:
            self.stop()
            interrupt.add_note(f"Enactment {self.id!r} has stopped cleanly. Carry on with .resume({self.id!r}).")
            raise
        self._unheard = not done
        if done:
            future.result()
        else:
            future.add_done_callback(self._log_failure)
        return self

    async def _wait_async(self, start: Start | None, stay: bool) -> Self:
        runtime = self._database._runtime_of(self.id)
        if runtime and runtime.loop is not asyncio.get_running_loop():
            await asyncio.wrap_future(self._submit(start, stay))
        else:
            await self._go(start, stay, not self._unheard)
        self._unheard = False
        return self

    def _submit(
        self, start: Start | None, stay: bool, on_open: Callable[[], None] | None = None
    ) -> concurrent.futures.Future[None]:
        runtime = self._database._runtime_of(self.id)
        return background.submit(self._go(start, stay, not self._unheard, on_open), runtime.loop if runtime else None)

    async def _go(
        self, start: Start | None, stay: bool, revive: bool, on_open: Callable[[], None] | None = None
    ) -> None:
        if self._program is None:
            raise BadInput(f"Running {self.id!r} needs its code. Call resume({self.id!r}) on its Agent or Net.")
        status = await self._database._runtime().run(
            self.id, self._program, start, stay=stay, subscriptions=self._subscriptions, on_open=on_open, revive=revive
        )
        if status is Status.FAILED:
            logger.error("Enactment %r failed: %s", self.id, await in_thread(lambda: self.reason), extra=_OUTCOME)
        for subscription in self._subscriptions:
            if not subscription.drain(0):
                await asyncio.to_thread(subscription.drain, DRAIN_SECONDS)

    def _log_failure(self, future: concurrent.futures.Future[None]) -> None:
        if not future.cancelled() and (error := future.exception()):
            logger.error("Enactment %r stopped: %s", self.id, error, extra=_OUTCOME)


def answer_in(token: Any) -> Any:
    """What a token of the place `answer` says: an agent's text, or else the token itself."""
    is_message = isinstance(token, dict) and token.get("role") == "assistant" and "parts" in token
    return Message.model_validate(token).text if is_message else token


def user_message(prompt: Prompt) -> Message:
    parts = [prompt] if isinstance(prompt, str | Text | Image) or not isinstance(prompt, Sequence) else list(prompt)
    if not all(isinstance(part, str | Text | Image) for part in parts):
        raise BadInput(f"A prompt is text, or a list of text and images, not {prompt!r:.80}.")
    if not any(not isinstance(part, str) or part.strip() for part in parts):
        raise BadInput("The prompt is empty.")
    return Message.user(*parts)
