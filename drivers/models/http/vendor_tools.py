"""Tools that the vendor runs on its own side, such as web search.

Their calls and results are never the agent's. Each is kept as a part of the reply's reasoning, with the vendor's block
as its opaque data. So it goes back only to the model that made it, as a signature does.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace

from enactor.drivers.models.http.fields import Json, as_object, pack, unpack
from enactor.drivers.models.model import ModelError, Request
from enactor.nets.agent.messages import Message, Part, Reasoning, Usage

MAX_PAUSES = 10
"""How often one reply is continued. After that it counts as cut short."""

_KEY = "vendor_block"


class Paused(ModelError):
    """The server paused in the middle of its own tools' work, and goes on if `so_far` is sent back."""

    def __init__(self, so_far: Message) -> None:
        super().__init__("broken", "the server paused its reply")
        self.so_far = so_far


def packed_block(block: Json) -> str | None:
    """The block as a part's opaque data."""
    return pack({_KEY: block})


def block_in(part: Part) -> Json:
    """Empty if the part is not a vendor's block."""
    if isinstance(part, Reasoning) and part.opaque and _KEY in part.opaque:
        return as_object(unpack(part.opaque).get(_KEY))
    return {}


def is_paused(message: Message) -> bool:
    return message.partial and any(map(block_in, message.parts))


async def through_pauses(ask: Callable[[Request], Awaitable[Message]], request: Request) -> Message:
    """Ask, and ask again for as long as the server pauses. The pieces make one reply."""
    dialog, so_far = request.dialog, None
    for _ in range(1 + MAX_PAUSES):
        try:
            return _joined(so_far, await ask(request))
        except Paused as paused:
            so_far = _joined(so_far, paused.so_far)
            request = replace(request, dialog=[*dialog, so_far])
        except ModelError as error:
            error.reply = _joined(so_far, error.reply) if error.reply else so_far  # It was billed.
            raise
    return request.dialog[-1]


def _joined(earlier: Message | None, later: Message) -> Message:
    if not earlier:
        return later
    return later.model_copy(update={"parts": earlier.parts + later.parts, "usage": total(earlier.usage, later.usage)})


def total(*usages: Usage | None) -> Usage | None:
    counts: Counter[str] = Counter()
    for usage in filter(None, usages):
        counts.update(usage.model_dump())
    return Usage(**counts) if counts else None
