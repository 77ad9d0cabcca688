"""The rule that every vendor enforces: each call has exactly one result, directly after it."""

from collections.abc import Sequence

from enactor.engine.seq import Cell, Seq, cells_of
from enactor.nets.messages import Message

REMEMBERED_DIALOGS = 1024


class PairingCheck:
    """Checks whole dialogs, but reads only the new messages of one that has grown since it last passed.

    The rule concerns only neighbours, so a beginning that passed once need not be read again. A stored
    `Seq` shows that it has such a beginning by holding the very same cells, and comparing those is a run of
    pointer comparisons. Any other sequence is read in full.
    """

    def __init__(self) -> None:
        self._passed: dict[int, list[Cell]] = {}  # By the identity of the first cell, oldest first.

    def problem(self, dialog: Sequence[Message]) -> str | None:
        cells = cells_of(dialog) if isinstance(dialog, Seq) else []
        passed = self._passed.pop(id(cells[0]), []) if cells else []
        problem = _first_problem(dialog, start=len(passed) if cells[: len(passed)] == passed else 0)
        if cells and not problem:
            self._passed[id(cells[0])] = cells
            if len(self._passed) > REMEMBERED_DIALOGS:
                del self._passed[next(iter(self._passed))]
        return problem


def _first_problem(dialog: Sequence[Message], start: int) -> str | None:
    waiting = [call.id for call in dialog[start - 1].calls] if start else []
    for position in range(start, len(dialog)):
        message = dialog[position]
        answered = [result.call_id for result in message.results]
        if answered != waiting:
            return f"message {position} must hold results for the calls {waiting}, and holds {answered}"
        if answered and message.role != "tool":
            return f"message {position} holds results, so its role must be 'tool'"
        waiting = [call.id for call in message.calls]
    return f"the dialog ends with no results for the calls {waiting}" if waiting else None
