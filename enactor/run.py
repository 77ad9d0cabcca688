"""One enactment, and all that can be asked of it or done to it.

Replay, export, audit and erasure are imported at first use, so that a program that only runs starts sooner.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from enactor.drivers.agent.deps import DepsResolver
from enactor.engine.control import cancellation
from enactor.engine.control.edits import name_point
from enactor.engine.control.forks import fork
from enactor.engine.control.validation import checked_actor
from enactor.engine.errors import BadInput, Refused
from enactor.engine.history.diff import Diff
from enactor.engine.history.fork_tree import Branch, tree_of
from enactor.engine.history.lineage import Lineage
from enactor.engine.history.selection import Names, Selection, select
from enactor.engine.kernel.driver import Program
from enactor.engine.kernel.execution import marking_of
from enactor.engine.log.commands import Command
from enactor.engine.log.reading import Log
from enactor.engine.net.marking import Marking
from enactor.engine.progress import Progress
from enactor.engine.runtime.subscriptions import Subscription, read_ahead
from enactor.inbox import Waiting, actor, rows_of, take_up
from enactor.nets.agent.marking import answer_in
from enactor.nets.agent.memory import todos_of
from enactor.nets.agent.messages import Image, Message, Origin, Text, Usage, failure_in
from enactor.nets.agent.steering import SEND, STEER
from enactor.nets.agent.todos import Todo
from enactor.nets.agent.transcript import usage_in
from enactor.past import Past, recorded_net
from enactor.session.answers import Question
from enactor.session.fork_edits import Places, edit_for, net_on_record
from enactor.session.handle import Handle
from enactor.session.hiding import hiding
from enactor.session.listing import History, Listing
from enactor.session.names import checked_id, checked_labels

if TYPE_CHECKING:
    from enactor.database import Database
    from enactor.engine.history.audit.admin import Deletion
    from enactor.engine.history.audit.erasure import Erasure, Veto
    from enactor.engine.history.replay.findings import Replay
    from enactor.notebook.widget import Widget
    from enactor.session.auditor import Audit
    from enactor.session.exports import File

Prompt = str | Sequence[str | Text | Image]


@hiding("log", "mail")
class Run(Handle):
    """Its properties read the store each time, so they show what other processes have done too."""

    def __init__(
        self, database: "Database", id: str, program: Program | None = None, hooks: Sequence[Subscription] = ()
    ) -> None:
        super().__init__(database, id, program, hooks)
        self._read_answer: Callable[[Any], Any] = answer_in

    @property
    def waiting(self) -> list[Waiting]:
        """What it and its children wait for, oldest first."""
        return rows_of(self._store, self._store.offers(self.id))

    @property
    def answer(self) -> Any:
        """An agent's answer, or None while there is none. For any other net, its token in `answer`.

        Once a message has been sent through this handle, it is the answer to that message.
        """
        return self._read_answer(self._answer_token())

    @property
    def reason(self) -> str | None:
        """Why it failed, paused or was cancelled, or why an agent's last turn ended with no answer."""
        return super().reason or failure_in(self._answer_token())

    @property
    def dialog(self) -> list[Message]:
        return Listing(Message.model_validate(each) for each in self._newest("dialog") or ())

    @property
    def todos(self) -> list[Todo]:
        """The to-do list of an agent that plans."""
        return Listing(todos_of({"todos": [self._newest("todos") or ()]}))

    @property
    def usage(self) -> dict[str, Usage]:
        """The tokens that each model has used, for it and its children. A fork leaves out what its original spent."""
        family = [self.summary, *self._store.summaries(under=self.id)]
        return usage_in(entry for each in family for entry in Log(self._store, each.id).history(each.fork_seq or 0))

    @property
    def marking(self) -> Marking:
        """What the places hold: Python values if the net is at hand, and otherwise JSON data."""
        return marking_of(self.log, self._program.net if self._program else None)

    @property
    def settings(self) -> dict[str, Any]:
        """How its drivers were last set up, as recorded."""
        log = self.log
        return log.settings(log.state())

    @property
    def mail(self) -> Sequence[Command]:
        """The decisions that are final, but that no owner has applied yet."""
        return self._store.mail(self.id).commands

    def history(
        self,
        after: int | str = 0,
        *,
        transition: Names = None,
        actor: Names = None,
        kind: Names = None,
        since: datetime | None = None,
        before: datetime | None = None,
        follow: bool = False,
        progress: Progress | None = None,
    ) -> History:
        """Stream the events that meet every condition. With `follow`, wait for more until the run has ended."""
        selection = Selection(transition, actor, kind, since, before)
        seq = self.log.point(after) if isinstance(after, str) else after or 0
        read = partial(select, selection=selection, after=seq)
        return History(self.id, read(self.log, follow=follow, progress=progress), lambda: read(self.log))

    def at(self, point: int | str | None = None, /) -> Past:
        """The run as it was after an event or at a named snapshot, by default the latest."""
        return Past(self.log, point, self._read_answer)

    def diff(self, other: "Run") -> Diff:
        """From this run to another, each as it is now. For earlier points: `run.at(3).diff(run.at(9))`."""
        if not isinstance(other, Run):
            raise BadInput(f"diff takes another run, such as db.get(id), not {other!r:.80}.")
        return self.at().diff(other.at())

    def lineage(self, token_or_place: str, /) -> Lineage:
        """The events that led to a token, such as `12.0`, or to the last one that a place was given."""
        return self.at().lineage(token_or_place)

    def tree(self) -> Branch:
        """All the forks that it is related to, from their first ancestor down."""
        return tree_of(self._store, self.summary)

    def replay(self, until: int | str | None = None, *, progress: Progress | None = None) -> "Replay":
        """Run today's net code over the recorded history, with no driver, to find the first difference."""
        from enactor.engine.history.replay.replayer import replay

        net = self._program.net if self._program else recorded_net(self.at(until))
        return replay(self.log, net, until, progress)

    def cancel(self, note: str | None = None, *, by: str | None = None) -> None:
        """End it and its children for good, from any process. Raises Stale if it has ended already."""
        cancellation.cancel(self._store, self.id, actor(by), note)

    def send(self, message: Prompt, *, by: str | None = None, deps: Any = None) -> Self:
        """Give an agent a message for when it would otherwise finish. In an idle conversation, that is at once.

        Like `steer` and `interrupt`, this is durable, works from any process, and runs nothing by itself.
        It gives a handle whose `wait().answer` is the answer to this message. `deps` serve this message alone.
        Raises Refused if the agent has ended or its queue is full.
        """
        return self._tell(SEND, message, by, deps)

    def steer(self, message: Prompt, *, by: str | None = None, deps: Any = None) -> Self:
        """Give an agent a message before its next model step. A reply in flight is dropped; a tool runs on."""
        return self._tell(STEER, message, by, deps)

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

        An id that exists is given again if it is this very fork, and is an error if not.
        """
        net = self._program.net if self._program else None
        if net is None and marking:
            net = net_on_record(self.at(at), self.log)
        steering = None if message is None else self._from(message, by, None)
        edit = partial(edit_for, self.log, net=net, marking=marking or {}, message=steering)
        id, labels = checked_id(id), checked_labels(self.summary.labels if labels is None else labels)
        fork(self._store, self.id, at, id, actor(by), labels, edit if marking or steering else None)
        return self._sibling(id)

    def export(self, to: "File", *, format: str | None = None, progress: Progress | None = None) -> None:
        """Write it and its children to a path or an open file, as `jsonl`, `xes` or `csv`: by default, by the suffix.

        JSON Lines has its ancestors too, and is what `Database.import_` reads. A live run is not held up.
        """
        self._database.export([self.id], to, format=format, progress=progress)

    def audit(self, head: str | None = None, *, witness: bool = True, progress: Progress | None = None) -> "Audit":
        """Check its record and its children's, and say who did what. Others may write meanwhile.

        `head` is a hash kept from earlier, which must still be in the log. With `witness`, SNAKES fires the history
        again wherever the net is at hand. Nothing is written, unless a damaged snapshot is rebuilt.
        """
        from enactor.session.auditor import Auditor
        from enactor.storage.admin import SqlAdmin

        net = self._program.net if self._program else None
        return Auditor(self._store, SqlAdmin(self._store), net, witness, progress).audit(self.id, head)

    def erase(self, text: str | None = None, *, ref: str | None = None, by: str | None = None) -> "Erasure":
        """Take a text, or that of the value `ref`, out of the store: from this run, its children, forks and ancestors.

        It is on the record, and no hash changes. Raises Refused if one of those runs is running, or if the text is
        in a call that is approved and has not run.
        """
        from enactor.engine.history.audit.erasure import erase, text_at
        from enactor.nets.agent.approvals import keep_approved_calls_exact
        from enactor.session.auditor import keep_colours
        from enactor.storage.admin import SqlAdmin

        if (text is None) == (ref is None):
            raise BadInput("Give either the text to erase, or the reference of a value that is that text.")
        vetoes: list[Veto] = [keep_approved_calls_exact]
        if self._program:
            vetoes.append(partial(keep_colours, self._program.net))
        secret = text_at(self.log, ref or "") if text is None else text
        return erase(self._store, SqlAdmin(self._store), self.id, secret, actor(by), vetoes)

    def delete(self) -> "Deletion":
        """Remove it and its children for good, keeping what forks need. Raises Refused if it is running."""
        from enactor.storage.admin import SqlAdmin

        read_ahead(self._store, self.id)
        return SqlAdmin(self._store).delete(self.id)

    def widget(self, *, by: str | None = None) -> "Widget":
        """Its live view for a notebook, with the decisions that it waits for. They are recorded as made `by`."""
        from enactor.notebook.widget import widget_of

        return widget_of(self, by)

    def _sibling(self, id: str) -> "Run":
        """Another run, with this one's code at hand."""
        run = Run(self._database, id, self._program, self._subscriptions)
        run._read_answer, run._supply = self._read_answer, self._supply
        return run

    def _origin(self, by: str | None, deps: Any, *, is_first: bool = False) -> Origin:
        if self._supply is None and deps is not None:
            raise BadInput(f"Giving deps needs the agent's code. Use get({self.id!r}) on its Agent.")
        supply = self._supply or DepsResolver(None)
        return supply.origin(checked_actor(actor(by)), deps, self._store.now_ms(), is_first=is_first)

    def _from(self, message: Prompt, by: str | None, deps: Any) -> Message:
        return user_message(message).model_copy(update={"origin": self._origin(by, deps)})

    def _answer_token(self) -> Any:
        if self._gives_own_answer and (question := self._question):
            ref = question.answer_ref(log := self.log)
            if not question.is_lost:
                return ref and log.values.get(ref)
        return self._newest("answer")

    def _tell(self, transition: str, message: Prompt, by: str | None, deps: Any) -> Self:
        before = self.summary.seq
        if offer := take_up(self._store, self.id, transition, {"message": self._from(message, by, deps)}, by):
            question = Question(offer, before)
            own = copy.copy(self)  # Another thread may send through this handle before the answer is read.
            for each in (self, own):
                each._question, each._gives_own_answer = question, True
            own._is_for_one_message = True
            return own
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


def user_message(prompt: Prompt) -> Message:
    parts = [prompt] if isinstance(prompt, str | Text | Image) or not isinstance(prompt, Sequence) else list(prompt)
    if not all(isinstance(part, str | Text | Image) for part in parts):
        raise BadInput(f"A prompt is text, or a list of text and images, not {prompt!r:.80}.")
    if not any(not isinstance(part, str) or part.strip() for part in parts):
        raise BadInput("The prompt is empty.")
    return Message.user(*parts)
