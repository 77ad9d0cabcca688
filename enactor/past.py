"""A run as it was, with what an agent adds to that: a dialog and an answer."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from enactor.engine.history.diff import Diff
from enactor.engine.history.lineage import Lineage
from enactor.engine.history.points import Point, log_of, state_of
from enactor.engine.log.reading import Log
from enactor.engine.log.store import Status
from enactor.engine.net.definition import Net
from enactor.nets.agent.marking import AgentMarking
from enactor.nets.agent.messages import Message, failure_in
from enactor.session.fork_edits import net_for
from enactor.session.histories import dialog_of


class Past(Point):
    """Made by `Run.at`."""

    def __init__(self, log: Log, at: int | str | None, read_answer: Callable[[Any], Any]) -> None:
        super().__init__(log, at)
        self._read_answer, self._agent = read_answer, AgentMarking(log, self._state)

    @property
    def status(self) -> Status:
        """An agent's steering slots are always on offer, so it is idle only once it has answered."""
        status = super().status
        is_thinking = status is Status.IDLE and "agent" in self._state.settings and not self._agent.refs("answer")
        return Status.RUNNING if is_thinking else status

    @cached_property
    def dialog(self) -> list[Message]:
        return dialog_of(self._agent.log, self._agent.dialog)

    @property
    def answer(self) -> Any:
        return self._read_answer(self._agent.answer_token)

    @property
    def reason(self) -> str | None:
        return super().reason or failure_in(self._agent.answer_token)

    def diff(self, other: Point) -> Diff:
        """What differs, going from this point to another, in any run."""
        return Diff(self, other)

    def lineage(self, token_or_place: str, /) -> Lineage:
        """The events that led to a token, or to a place's newest one."""
        return Lineage(self, token_or_place)


def net_on_record(point: Point) -> Net | None:
    net = net_for(point.settings)
    structure = log_of(point).store.structure(state_of(point).fingerprint)
    return net if net and net.name == structure["name"] and "pending_call" in structure["places"] else None
