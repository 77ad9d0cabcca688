"""Keeping a long dialog within a model's context window. All of this is pure.

Sizes are estimates. Where the server has reported a count, that is trusted if it is the higher.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict

from enactor.drivers.models.model import Request
from enactor.nets.calls import Window
from enactor.nets.messages import Call, Image, Message, Part, Reasoning, Result, Text

CHARS_PER_TOKEN = 3.5
IMAGE_TOKENS = 1500

COMPACT_AT = 0.8
"""Of the window. The rest is room for the reply, and for the estimate to be wrong."""
KEEP = 0.25
"""The share of the window that the newest messages may keep, word for word."""
TRANSCRIPT = 0.6
"""The share that the request for a summary may fill."""

SUMMARY = 0.15
"""The share that a summary is cut to."""
NEWEST_RESULTS = 0.4
"""The share that the newest results are cut to. The model has yet to see them, so they are not summarised."""
HOPELESS = 1.5
"""A request this many times the window is not sent, since some servers would silently drop most of it."""

MAX_QUOTED_CHARS = 2000
TOO_LONG = "\n[This result was too long for the context window, and its middle is left out. Ask for less at a time.]"

SUMMARISER = (
    "You are shown the earlier part of a session between a user and an assistant that uses tools. The assistant will "
    "carry on with nothing but your summary. Set down what the user wants, with every constraint they gave; what has "
    "been done, above all each action with a lasting effect, so that it is not repeated; what was found, with exact "
    "names, paths and numbers; and what remains. Be brief. Reply with the summary alone."
)


def view(dialog: Sequence[Message], window: Window) -> Sequence[Message]:
    """What the model is shown."""
    if not window.start:
        return dialog
    opening = f"The conversation so far was too long to show. Here is a summary:\n\n{window.summary}"
    prompt = next((index for index in reversed(range(len(dialog))) if dialog[index].role == "user"), window.start)
    if prompt < window.start:
        opening += f"\n\nThe user's latest message was:\n\n{_clipped(dialog[prompt].text, MAX_QUOTED_CHARS)}"
    kept = [_shortened(message, window.max_result_chars) for message in dialog[window.start : window.made_at]]
    return (Message.user(opening), *kept, *dialog[window.made_at :])


def estimate(request: Request, fresh: int) -> float:
    """The tokens of a request whose last `fresh` messages were written since the window last moved."""
    sizes = [tokens(message) for message in request.dialog]
    fixed = (len(request.system or "") + len(json.dumps([asdict(tool) for tool in request.tools]))) / CHARS_PER_TOKEN
    for index in reversed(range(len(sizes) - fresh, len(sizes))):
        if usage := request.dialog[index].usage:
            return max(fixed + sum(sizes), usage.input_tokens + usage.output_tokens + sum(sizes[index + 1 :]))
    return fixed + sum(sizes)


def next_start(dialog: Sequence[Message], window: Window, window_tokens: float) -> int | None:
    """Where the window should start next, between whole exchanges, or None if nothing can be left out."""
    # What the model has yet to see is kept: a prompt, or results with their calls, unless those alone overflow.
    start = len(dialog) - (2 if dialog[-1].role == "tool" else 1)
    if start <= window.start:
        return len(dialog) if dialog[-1].role == "tool" else None
    kept = 0.0
    for index in reversed(range(window.start + 1, len(dialog))):
        kept += tokens(dialog[index])
        if kept > KEEP * window_tokens:
            break
        if dialog[index].role != "tool":
            start = min(start, index)
    return start


def summary_request(dialog: Sequence[Message], window: Window, start: int, window_tokens: float) -> Request:
    """Asks for a summary of what is about to be left out. It is plain text, cut to fit."""
    room = int(TRANSCRIPT * window_tokens * CHARS_PER_TOKEN)
    entries = [f"Summary of what came before:\n{window.summary}"] if window.summary else []
    entries += [_entry(message) for message in dialog[window.start : start]]
    share = _fair_share(sorted(map(len, entries)), room)
    transcript = _clipped("\n\n".join(_clipped(entry, share) for entry in entries), room)
    return Request([Message.user(f"{transcript}\n\nNow write the summary.")], SUMMARISER)


def max_result_chars(dialog: Sequence[Message], window_tokens: float) -> int:
    return int(NEWEST_RESULTS * window_tokens * CHARS_PER_TOKEN / max(len(dialog[-1].results), 1))


def cut_to_fit(summary: Message, window_tokens: float) -> Message:
    text = _clipped(summary.text, max(int(SUMMARY * window_tokens * CHARS_PER_TOKEN), 200))
    return Message(role="assistant", parts=(Text(text=text),), model=summary.model, usage=summary.usage)


def tokens(message: Message) -> float:
    return 4 + sum(map(_part_tokens, message.parts))


def _part_tokens(part: Part) -> float:
    if isinstance(part, Image):
        return IMAGE_TOKENS
    if isinstance(part, Result):
        return 8 + sum(map(_part_tokens, part.content))
    text = _line(part)
    # Outside ASCII a character is often a token or more.
    return len(text) / CHARS_PER_TOKEN + (len(text.encode()) - len(text)) / 3


def _shortened(message: Message, chars: int) -> Message:
    if not chars or all(len(result.text) <= chars for result in message.results):
        return message
    results = [
        each.model_copy(update={"content": (Text(text=_clipped(each.text, chars) + TOO_LONG),)})
        if len(each.text) > chars
        else each
        for each in message.results
    ]
    return Message(role="tool", parts=tuple(results))


def _entry(message: Message) -> str:
    return f"[{message.role}]\n" + "\n".join(_line(part) for part in message.parts if not isinstance(part, Reasoning))


def _line(part: Part) -> str:
    if isinstance(part, Call):
        return f"calls {part.name} {json.dumps(part.arguments, ensure_ascii=False)}"
    if isinstance(part, Result):
        return f"error: {part.text}" if part.is_error else part.text
    return "(an image)" if isinstance(part, Image) else part.text


def _fair_share(lengths: list[int], room: int) -> int:
    """The length to cut the longest entries to, so that all fit and the short ones stay whole."""
    for index, length in enumerate(lengths):
        if length > (share := room // (len(lengths) - index)):
            return max(share, 200)
        room -= length
    return max(lengths, default=0)


def _clipped(text: str, chars: int) -> str:
    if len(text) <= chars:
        return text
    half = max(chars // 2 - 4, 1)
    return f"{text[:half]} [...] {text[-half:]}"
