"""The points in a conversation that `/fork` can go back to: just before each message that began a turn."""

from enactor.engine.log.events import Kind
from enactor.nets.agent.marking import between_turns
from enactor.nets.agent.transcript import DialogReplaced, Prompted, Transcript
from enactor.run import Run


def first_messages(run: Run) -> list[Prompted]:
    """Of each turn, oldest first. Steering that came in the middle of a turn began none."""
    found: list[Prompted] = []
    for item in map(Transcript().read, run.history(kind=(Kind.CREATED, Kind.FIRED, Kind.EDITED))):
        if isinstance(item, DialogReplaced):
            found.clear()  # The messages so far are no longer this dialog's past.
        elif isinstance(item, Prompted) and item.turn_after is not None:
            found.append(item)
    return found


def fork_before(run: Run, message: Prompted) -> Run:
    """A fork that is between turns, and has not been given this message."""
    slots = run.settings["agent"]["steering_slots"]
    return run.fork(message.turn_after or 1, marking=between_turns(slots, is_first=not message.turn_after))
