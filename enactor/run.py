"""One enactment, and all that can be asked of it or done to it.

Replay, export, audit and erasure are imported at first use, so that a program that only runs starts sooner.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from enactor.drivers.agent.gate_driver import GateDriver
from enactor.drivers.agent.prices import Amount
from enactor.drivers.agent.usage import family_cost, family_usage
from enactor.drivers.tools.context import refuse_in_workflow
from enactor.engine.control import cancellation
from enactor.engine.control.edits import name_point
from enactor.engine.control.forks import fork
from enactor.engine.errors import BadInput, Refused
from enactor.engine.kernel.driver import Program
from enactor.engine.kernel.execution import marking_of
from enactor.engine.log.store import RERUN_NET, RERUN_OF, Status, Summary
from enactor.engine.net.marking import Marking
from enactor.engine.net.places import name_of
from enactor.engine.progress import Progress
from enactor.engine.runtime.subscriptions import Subscription, read_ahead
from enactor.inbox import Waiting, rows_of
from enactor.nets.agent.messages import Call, Message, Usage, failure_in
from enactor.nets.agent.rules.gate import RULES
from enactor.nets.agent.rules.recorded import needing_code
from enactor.nets.agent.steering import SEND, STEER
from enactor.nets.agent.todos import Todo
from enactor.session import plugins
from enactor.session.fork_edits import Places, edit_for
from enactor.session.handle import Handle
from enactor.session.histories import dialog_of
from enactor.session.listing import History, Listing
from enactor.session.messages import INTERRUPT, Prompt, complete_standing_offer, send_signal
from enactor.session.names import actor, checked_id, checked_labels

if TYPE_CHECKING:
    from enactor.drivers.rerun.report import Rerun
    from enactor.engine.history.audit.admin import Deletion
    from enactor.engine.history.audit.erasure import Erasure, Veto
    from enactor.engine.history.diff import Diff
    from enactor.engine.history.fork_tree import Branch
    from enactor.engine.history.lineage import Lineage
    from enactor.engine.history.replay.findings import Replay
    from enactor.engine.history.selection import Names
    from enactor.past import Past
    from enactor.session.auditor import Audit
    from enactor.session.exports import File
    from enactor.session.reruns import App
    from enactor.streams import AsyncStream, Stream


class Run:
    """One run of an agent or a net. Its properties read the store each time, so they show what others have done."""

    def __init__(self, handle: Handle) -> None:
        self.id, self._handle, self._store = handle.id, handle, handle.store

    @property
    def summary(self) -> Summary:
        return self._handle.summary

    @property
    def status(self) -> Status:
        return self.summary.status

    @property
    def waiting(self) -> list[Waiting]:
        """What it and its children wait for, oldest first."""
        return rows_of(self._store, self._store.offers(self.id))

    @property
    def answer(self) -> Any:
        """An agent's answer, or None while there is none. For any other net, its token in `answer`.

        Once a message has been sent through this object, it is the answer to that message.
        """
        return self._handle.read_answer(self._handle.answer_token())

    @property
    def reason(self) -> str | None:
        """Why it failed, paused or was cancelled, or why an agent's last turn ended with no answer."""
        return self._handle.reason or failure_in(self._handle.answer_token())

    @property
    def dialog(self) -> list[Message]:
        marking = self._handle.agent_marking
        return dialog_of(marking.log, map(Message.model_validate, marking.newest("dialog") or ()))

    @property
    def todos(self) -> list[Todo]:
        """The to-do list of an agent that plans."""
        return Listing(self._handle.agent_marking.todos)

    @property
    def usage(self) -> dict[str, Usage]:
        """The tokens that each model has used, for it and its children. A fork leaves out what its original spent."""
        return family_usage(self._store, self.summary)

    @property
    def cost(self) -> Decimal | None:
        """What the model requests behind `usage` cost, in US dollars. None if the cost of any of them is unknown."""
        return family_cost(self._store, self.summary).total

    @property
    def marking(self) -> Marking:
        """What the places hold: Python values if this object has the net's code, and otherwise JSON data."""
        return marking_of(self._handle.log, self._handle.net)

    @property
    def priority(self) -> int:
        """As given to `enqueue`. Workers take higher ones first."""
        return self._handle.log.priority()

    @property
    def settings(self) -> dict[str, Any]:
        """How its drivers were last set up, as recorded."""
        log = self._handle.log
        return log.settings(log.state())

    def wait(self, timeout_seconds: float | None = None, *, stay: bool = False) -> Self:
        """Go on until the run ends, fails, pauses, or waits for a person or a timer over a minute away.

        With `stay`, wait for those people and timers too. This resumes a failed or paused run, unless that
        happened in the background, when it only reports it. After `timeout_seconds` it returns with the run
        still going. Ctrl-C stops the run cleanly. While a worker has the run, this waits for the worker.
        """
        if not isinstance(timeout_seconds, int | float | None):  # Checked first, or the run would be left going.
            raise BadInput(f"timeout_seconds is a number, not {timeout_seconds!r:.80}.")
        self._handle.wait(None, stay, timeout_seconds)
        return self

    async def wait_async(self, *, stay: bool = False) -> Self:
        """`wait`, with async drivers on the caller's event loop. Cancelling it stops the run cleanly."""
        await self._handle.wait_async(None, stay)
        return self

    def start(self, *, stay: bool = False) -> Self:
        """`wait` in the background: this returns once this process has the run. Call it again to change `stay`."""
        self._handle.start(None, stay)
        return self

    def join(self, timeout_seconds: float | None = None) -> bool:
        """Wait until the last `start` has nothing more to run, and say whether it has. This resumes nothing.

        Raises what stopped it, such as a StoreError.
        """
        return self._handle.join(timeout_seconds)

    def stop(self) -> None:
        """Stop running it in this process, and leave it ready to resume. Unsafe work under way ends in doubt."""
        self._handle.stop()

    def subscribe(self, callback: Callable[[Any], object], *kinds: str) -> Subscription:
        """Call `callback` for each event that this object's waits commit from now on: all, or those of these kinds."""
        self._handle.subscriptions.append(subscription := Subscription(callback, kinds))
        return subscription

    def stream(self, after: str | None = None, *, stay: bool = False) -> "Stream[Self]":
        """Its items as they come, from any process: from its start, or after the item that had this cursor.

        It ends with an `End`, where `wait` would return. With `stay`, it goes on until the run has ended for good.
        On the `Run` that `send` gave, it starts at that message. It carries the run on only if this object has been
        running it, and otherwise waits for a worker. Raises BadInput for a bad cursor.
        """
        from enactor.streams import Stream

        return Stream(self, self._handle, after, stay)

    def stream_async(self, after: str | None = None, *, stay: bool = False) -> "AsyncStream[Self]":
        """`stream`, for `async for`."""
        from enactor.streams import AsyncStream

        return AsyncStream(self, self._handle, after, stay)

    def history(
        self,
        after: int | str = 0,
        *,
        transition: "Names" = None,
        actor: "Names" = None,
        kind: "Names" = None,
        since: datetime | None = None,
        before: datetime | None = None,
        follow: bool = False,
        progress: Progress | None = None,
    ) -> History:
        """Stream the events that meet every condition. With `follow`, wait for more until the run has ended."""
        from enactor.engine.history import selection

        wanted, handle = selection.Selection(transition, actor, kind, since, before), self._handle
        seq = handle.log.point(after) if isinstance(after, str) else after or 0
        if follow:
            stream = selection.follow(self._store, self.id, seq, wanted, progress)
        else:
            stream = selection.select(handle.log, wanted, seq, progress=progress)
        return History(handle.log, stream, lambda: selection.select(handle.log, wanted, seq))

    def at(self, point: int | str | None = None, /) -> "Past":
        """The run as it was after an event or at a named snapshot, by default the latest."""
        from enactor.past import Past

        return Past(self._handle.log, point, self._handle.read_answer)

    def diff(self, other: "Run") -> "Diff":
        """From this run to another, each as it is now. For earlier points: `run.at(3).diff(run.at(9))`."""
        if not isinstance(other, Run):
            raise BadInput(f"diff takes another run, such as db.get(id), not {other!r:.80}.")
        return self.at().diff(other.at())

    def lineage(self, token_or_place: str, /) -> "Lineage":
        """The events that led to a token, such as `12.0`, or to the last one that a place was given."""
        return self.at().lineage(token_or_place)

    def tree(self) -> "Branch":
        """All the forks that it is related to, from their first ancestor down."""
        from enactor.engine.history.fork_tree import tree_of

        return tree_of(self._store, self.summary)

    def replay(self, until: int | str | None = None, *, progress: Progress | None = None) -> "Replay":
        """Run today's net and workflow code over the history, with no tool or model, to find the first difference."""
        from enactor.past import net_on_record
        from enactor.session.replays import replay_program

        if (net := self._handle.net or net_on_record(self.at(until))) is None:
            if own := needing_code(self.at(until).settings.get(RULES)):
                raise BadInput(
                    f"Replaying {self.id!r} needs the code of your own rules, which is not stored: {', '.join(own)}. "
                    f"Name the agent with --app, or call agent.get({self.id!r}).replay()."
                )
            raise BadInput(
                f"Replaying {self.id!r} needs its net, which is not stored. "
                f"Name it with --app, or call net.get({self.id!r}).replay()."
            )
        return replay_program(self._handle.log, self._handle.program or Program(net), until, progress)

    def cancel(self, note: str | None = None, *, by: str | None = None) -> None:
        """End it and its children for good, from any process. Raises Stale if it has ended already."""
        refuse_in_workflow("Cancelling a run")
        cancellation.cancel(self._store, self.id, actor(by), note)

    def send(self, message: Prompt, *, by: str | None = None, deps: Any = None) -> Self:
        """Give an agent a message for when it would otherwise finish. In an idle conversation, that is at once.

        Like `steer` and `interrupt`, this is durable, works from any process, and runs nothing by itself.
        It gives a `Run` whose `wait().answer` is the answer to this message. `deps` are for this message alone.
        Raises Refused if the agent has ended or its queue is full.
        """
        return type(self)(self._handle.send(SEND, message, by, deps))

    def steer(self, message: Prompt, *, by: str | None = None, deps: Any = None) -> Self:
        """Give an agent a message before its next model step. A reply in flight is dropped; a tool runs on."""
        return type(self)(self._handle.send(STEER, message, by, deps))

    def interrupt(self, *, by: str | None = None) -> Self:
        """End a conversation's turn: stop its tools, drop its waiting calls, and keep the text written so far."""
        refuse_in_workflow("Interrupting a run")
        if not complete_standing_offer(self._store, self.id, INTERRUPT, {}, by):
            raise Refused(f"Enactment {self.id!r} is {self.status}, with no turn of a conversation to interrupt.")
        return self

    def signal(self, name: str, value: Any = None, *, key: str | None = None, by: str | None = None) -> Self:
        """Send a value to a workflow's `receive`, or to a net's `signals`. It is kept until it is taken.

        This is durable, works from any process, and runs nothing by itself. Of the signals with one name and `key`,
        only the first counts. Raises Stale if the run has ended.
        """
        refuse_in_workflow("Sending a signal")
        send_signal(self._store, self.id, name, value, key, by)
        return self

    def snapshot(self, name: str, *, at: int | str | None = None, by: str | None = None) -> int:
        """Name the present point, or an earlier one, to look at or fork from later. Gives its event's number."""
        refuse_in_workflow("Taking a snapshot")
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
        refuse_in_workflow("Forking a run")
        summary = self.summary
        if "/" in self.id and self._handle.program and not self._handle.has_code_for(self.id):
            raise BadInput(
                f"{self.id!r} is a child that ran other code, and its fork would run with this app's model and tools. "
                f"Call get({self.id!r}) on the child's own agent, workflow or net, and fork that."
            )
        net = self._handle.net
        if net is None and marking:
            from enactor.past import net_on_record

            net = net_on_record(self.at(at))
        if "examined_call" in self._store.structure(summary.fingerprint)["places"]:
            from enactor.drivers.rules.erasure import require_whole_memories

            require_whole_memories(self.at(at), {name_of(place) for place in marking or ()})
        steering = None if message is None else self._handle.message(message, by, None)
        edit = partial(edit_for, self._handle.log, net=net, marking=marking or {}, message=steering)
        id, labels = checked_id(id), checked_labels(summary.labels if labels is None else labels)
        fork(self._store, self.id, at, id, actor(by), labels, edit if marking or steering else None)
        return Run(self._handle.sibling(id))

    def rerun(
        self,
        app: "App",
        *,
        at: int | str | None = None,
        stand_in: Callable[[Call], Any] | None = None,
        run_read_only: bool = False,
        max_cost: Amount | None = None,
        deps: Any = None,
    ) -> "Rerun":
        """What an agent or a workflow would have done in this run. Tools and people answer from the log.

        Models are really asked, and no tool runs. It stops at a call that the log cannot answer.

        Args:
            at: An event or a named snapshot. The recorded replies up to there are used again.
            stand_in: Gives the result of such a call, as if it had been approved and run, or None to stop there.
            run_read_only: Let a read-only tool that needs no approval run, where the log cannot answer.
            max_cost: Stop once it has cost so many US dollars.
            deps: In place of the app's.
        """
        from enactor.session.reruns import Rerunner, blocking

        return blocking(Rerunner.of(app, stand_in, run_read_only, max_cost, deps).rerun(self._store, self.id, at))

    async def rerun_async(
        self,
        app: "App",
        *,
        at: int | str | None = None,
        stand_in: Callable[[Call], Any] | None = None,
        run_read_only: bool = False,
        max_cost: Amount | None = None,
        deps: Any = None,
    ) -> "Rerun":
        """`rerun`, on the caller's event loop."""
        from enactor.session.reruns import Rerunner

        return await Rerunner.of(app, stand_in, run_read_only, max_cost, deps).rerun(self._store, self.id, at)

    def reruns(self) -> list["Rerun"]:
        """The reports of its stored reruns, newest first."""
        found = self._store.summaries(net=RERUN_NET, labels={RERUN_OF: self.id})
        return [Run(Handle(self._handle.session, each.id)).rerun_report() for each in found]

    def rerun_report(self) -> "Rerun":
        """This rerun's report, from its own log alone. Raises BadInput if it is not a rerun."""
        from enactor.drivers.rerun.report import report_of

        return report_of(self._handle.log)

    def export(self, to: "File", *, format: str | None = None, progress: Progress | None = None) -> None:
        """Write it and its children to a path or an open file, as `jsonl`, `xes` or `csv`: by default, by the suffix.

        JSON Lines has its ancestors too, and is what `Database.import_` reads. A live run is not held up.
        """
        from enactor.session import exports

        exports.export(self._store, [self.id], to, format, progress)

    def audit(self, head: str | None = None, *, witness: bool = True, progress: Progress | None = None) -> "Audit":
        """Check its record and its children's, and say who did what. Others may write meanwhile.

        `head` is a hash kept from earlier, which must still be in the log. With `witness`, SNAKES fires the history
        again wherever the net's code is known. Nothing is written, unless a damaged snapshot is rebuilt.
        """
        from enactor.session.auditor import Auditor

        driver = self._handle.program.drivers.get(RULES) if self._handle.program else None
        rules = driver.rules.examiner.rules if isinstance(driver, GateDriver) else ()
        return Auditor(self._store, self._handle.net, rules, witness, progress).audit(self.id, head)

    def erase(self, text: str | None = None, *, ref: str | None = None, by: str | None = None) -> "Erasure":
        """Take a text, or that of the value `ref`, out of the store: from this run and those related to it.

        Those are its children, forks, reruns and ancestors.
        The erasure is logged, and no hash changes. Raises Refused if one of those runs is running, or if the text is
        in a call that is approved and has not run, or in what a live run's rule remembers.
        """
        from enactor.drivers.rules.erasure import keep_memories
        from enactor.engine.history.audit.erasure import erase, text_at
        from enactor.nets.agent.approvals import keep_approved_calls_exact
        from enactor.session.auditor import veto_colour_mismatch
        from enactor.storage.admin import SqlAdmin

        refuse_in_workflow("Erasing text")
        if (text is None) == (ref is None):
            raise BadInput("Give either the text to erase, or the reference of a value that is that text.")
        vetoes: list[Veto] = [keep_approved_calls_exact, partial(keep_memories, self._store)]
        if net := self._handle.net:
            vetoes.append(partial(veto_colour_mismatch, net))
        secret = text_at(self._handle.log, ref or "") if text is None else text
        return erase(self._store, SqlAdmin(self._store), self.id, secret, actor(by), vetoes)

    def delete(self) -> "Deletion":
        """Remove it, its children and its reruns for good. Raises Refused if it is running, or has an unended fork."""
        from enactor.storage.admin import SqlAdmin

        refuse_in_workflow("Deleting a run")
        read_ahead(self._store, self.id)
        return SqlAdmin(self._store).delete(self.id)

    def widget(self, *, by: str | None = None) -> Any:
        """A `Widget`: its live view for a notebook, with the decisions that it waits for, recorded as made `by`."""
        return plugins.makers["widget"](self, by)

    def __repr__(self) -> str:
        return f"<Run {self.id!r}: {self.status}>"


def handle_of(run: Run) -> Handle:
    """The internal object behind a run, for Enactor's own modules."""
    return run._handle
