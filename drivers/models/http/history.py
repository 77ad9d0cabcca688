"""Adapting a dialog, which several models may have written, so that one model will accept it.

These are the rules that hold for every vendor, so a wire format only has to serialise the messages.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from enactor.drivers.models.call_ids import CallIds
from enactor.drivers.models.http.vendor_tools import block_in, is_paused
from enactor.drivers.models.model import Request
from enactor.nets.agent.messages import Content, Image, Message, Part, Pdf, Result, Text

_CONTINUE = Message.user("Continue.")
_OK = Message(role="assistant", parts=(Text(text="OK."),))
_NO_OUTPUT = (Text(text="(no output)"),)


def portable(request: Request, model: str) -> Iterator[Message]:
    """The dialog with acceptable ids and names, nothing blank, and only this model's own opaque data.

    Each message depends only on those before it, so a dialog that grows keeps its prefix.
    """
    ids, offered = CallIds(), {tool.name for tool in request.tools}

    def adapted(part: Part, own: bool) -> Part:
        if part.type == "call":
            id, name = ids.call(part.id, own=own), part.name if part.name in offered else _legal_name(part.name)
            if (id, name) != (part.id, part.name):
                return part.model_copy(update={"id": id, "name": name})
        elif part.type == "result":
            id, content = ids.result(part.call_id), tuple(filter(_is_worth_sending, part.content)) or _NO_OUTPUT
            if (id, content) != (part.call_id, part.content):
                return part.model_copy(update={"call_id": id, "content": content})
        return part

    for message in request.dialog:
        own = message.model == model
        parts = [adapted(part, own) for part in (message.parts if own else map(_unsigned, message.parts))]
        parts = without_final_reasoning(filter(_is_worth_sending, parts))
        if message.role == "user":
            yield with_parts(message, parts or [Text(text="(empty message)")])
        elif any(part.type != "text" or part.text.strip() for part in parts):
            yield with_parts(message, parts)
        elif message.failure:  # Some chat templates insist on a reply between two prompts.
            yield with_parts(message, [Text(text="(no reply)")])


def with_parts(message: Message, parts: Iterable[Part]) -> Message:
    """The message itself if these are its parts. Most are, and each request goes through the whole dialog."""
    kept = tuple(parts)
    return message if kept == message.parts else message.model_copy(update={"parts": kept})


def without_final_reasoning(parts: Iterable[Part]) -> list[Part]:
    """Reasoning that led to nothing is refused."""
    kept = list(parts)
    while kept and kept[-1].type == "reasoning" and not block_in(kept[-1]):
        kept.pop()
    return kept


def prompted(dialog: Iterable[Message]) -> Iterator[Message]:
    """The dialog with a user's turn before each reply, the awaited one included, for vendors that insist."""
    has_prompt = False
    for message in dialog:
        if message.role == "assistant" and not has_prompt:
            yield _CONTINUE
        has_prompt = message.role != "assistant" or is_paused(message)
        yield message
    if not has_prompt:
        yield _CONTINUE


def alternating(dialog: Iterable[Message]) -> Iterator[Message]:
    """The dialog with a reply before each user's message but the first, for servers that insist on taking turns."""
    previous = "assistant"
    for message in prompted(dialog):
        if message.role == "user" and previous != "assistant":
            yield _OK
        previous = message.role
        yield message


def attachments_apart(dialog: Iterable[Message]) -> Iterator[Message]:
    """For protocols whose results hold only text. Nothing may come between results, so attachments follow them."""
    for message in dialog:
        yield message
        shown: list[str | Content] = []
        for result in message.results:
            if attachments := attachments_in(result):
                shown += [f"Attachments from call {result.call_id}:", *attachments]
        if shown:
            yield Message.user(*shown)


def without_pdfs(dialog: Iterable[Message]) -> Iterator[Message]:
    """For a server that takes none: a note stands in the place of each."""

    def noted(part: Part) -> Part:
        if isinstance(part, Result):
            return part.model_copy(update={"content": tuple(map(noted, part.content))})
        return Text(text=f"{part.label} is left out, since you cannot read PDFs.") if isinstance(part, Pdf) else part

    return (with_parts(message, map(noted, message.parts)) for message in dialog)


def prompt_in(message: Message) -> list[Content]:
    return [part for part in message.parts if part.type == "text" or part.type == "image"]


def attachments_in(result: Result) -> list[Image | Pdf]:
    return [part for part in result.content if part.type == "image"]


def without_opaque_data(dialog: Sequence[Message]) -> list[Message]:
    """The dialog with no message credited to a model, so that `portable` drops all its opaque data."""
    return [message.model_copy(update={"model": None}) for message in dialog]


def _unsigned(part: Part) -> Part:
    return part.model_copy(update={"opaque": None}) if getattr(part, "opaque", None) else part


def _is_worth_sending(part: Part) -> bool:
    if part.type == "reasoning":
        return bool(part.opaque)
    return part.type != "text" or bool(part.text.strip() or part.opaque)


def _legal_name(name: str) -> str:
    """A model can invent a name that the server then refuses to find in the history."""
    return re.sub(r"[^A-Za-z0-9_-]|^(?![A-Za-z_])", "_", name)[:64]
