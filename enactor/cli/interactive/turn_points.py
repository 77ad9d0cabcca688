"""The points in a conversation that `/fork` can go back to: just before each message that began a turn."""

from dataclasses import dataclass

from enactor.engine.log.events import Kind
from enactor.engine.log.reading import Entry
from enactor.nets.agent.messages import Message
from enactor.run import Run

_FIRST_EVENT = 1


@dataclass(frozen=True)
class Opening:
    """A message that began a turn. After event `seq`, the agent was about to be given it."""

    seq: int
    text: str

    def fork_before(self, run: Run) -> Run:
        """A fork that is between turns, and has not heard this message."""
        marking: dict[str, list[object]]
        if self.seq == _FIRST_EVENT:  # There was no time before it, so one is made.
            marking = {"dialog": [[]], "ready": [], "answer": [Message(role="assistant", parts=())]}
        else:
            slots = range(run.settings["agent"]["steering_slots"])
            marking = {"steering_queue": [], "follow_up_queue": [], "steering_capacity": [*slots]}
        return run.fork(self.seq, marking=marking)


def openings(run: Run) -> list[Opening]:
    """Oldest first. Steering that came in the middle of a turn began none."""
    found: list[Opening] = []
    reopened_after: int | None = None
    for entry in run.history(kind=(Kind.CREATED, Kind.FIRED, Kind.EDITED)):
        if entry.kind == Kind.CREATED:
            found.append(Opening(entry.seq, _added_text(entry)))
        elif entry.kind == Kind.EDITED and _dialog_put(entry) is not None:
            found.clear()  # The dialog was replaced, so those messages are no longer its past.
        elif entry.transition == "inject_follow_up":
            found.append(Opening(entry.seq - 1, _added_text(entry)))
        elif entry.transition == "reopen":
            reopened_after = entry.seq - 1
        elif entry.transition == "inject_steering" and reopened_after:
            found.append(Opening(reopened_after, _added_text(entry)))
            reopened_after = None
    return found


def _dialog_put(entry: Entry) -> object:
    return next((token["value"] for token in entry.details["put"] if token["place"] == "dialog"), None)


def _added_text(entry: Entry) -> str:
    dialog = _dialog_put(entry)
    return Message.model_validate(dialog["appended"][-1]).text if isinstance(dialog, dict) else ""
