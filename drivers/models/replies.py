"""What a reply must be before it is stored, whatever kind of model wrote it."""

from enactor.drivers.models.call_ids import portable_id
from enactor.drivers.models.model import ModelError
from enactor.nets.agent.messages import Call, Message

BYTES_PER_TOKEN = 4
"""For estimating how much of a reply has been written."""

_CUT_OFF = "The reply reached its output limit before this call was complete. Make a shorter call."


def runnable(reply: Message, position: int, *, cut_off: bool) -> Message:
    """The reply as it is stored, with a distinct id on each call. Raises ModelError if it has no text or call.

    In a reply that the output limit cut off, the last call never runs: some servers close its brackets for it.
    """
    kept = list(reply.parts)
    calls = [(index, part) for index, part in enumerate(kept) if isinstance(part, Call)]
    if not (calls or reply.text.strip()):
        raise empty_reply(cut_off=cut_off)
    ids: set[str] = set()
    for index, call in calls:
        if not call.id or call.id in ids:
            call = call.model_copy(update={"id": portable_id(position, index)})
        ids.add(call.id)
        kept[index] = with_problem(call, _CUT_OFF) if cut_off and index == calls[-1][0] else call
    return reply.model_copy(update={"parts": tuple(kept), "partial": cut_off})


def empty_reply(*, cut_off: bool) -> ModelError:
    if not cut_off:
        return ModelError("empty", "the reply held no text and no call", retryable=True)
    return ModelError(
        "empty",
        "the reply reached its output limit before any text or whole call. "
        "Raise max_output_tokens, or the server's context window",
        blames="length",
    )


def with_problem(call: Call, problem: str) -> Call:
    return call.model_copy(update={"arguments": {}, "problem": problem})
