"""The dialog's colours: messages made of typed parts, in no vendor's format.

These classes are part of the stored format. A new field needs a default, and none may be renamed.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, JsonValue, SerializeAsAny, WrapValidator
from pydantic.json_schema import SkipJsonSchema

from enactor.nets import media

ANSWER_AGAIN = "Answer again, with JSON alone."
"""Ends each complaint about an answer, which has the user's role but is not the user's."""


def sparse(default: Any) -> Any:
    """A field whose empty default is left out of the JSON, so that it costs nothing in the store."""
    return Field(default=default, exclude_if=operator.not_)


def optional_count() -> Any:
    """Like `sparse`, for a number whose zero is not the same as having none."""
    return Field(default=None, exclude_if=lambda count: count is None)


_field_sets: dict[frozenset[str], set[str]] = {}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class _InDialog(Frozen):
    """A run keeps every one of these, so they are made small."""

    def model_post_init(self, context: Any, /) -> None:
        """Share the set in which pydantic notes the fields that were given. It is a third of an instance's size."""
        given = self.__pydantic_fields_set__
        object.__setattr__(self, "__pydantic_fields_set__", _field_sets.setdefault(frozenset(given), given))


class Text(_InDialog):
    type: Literal["text"] = "text"
    text: str
    opaque: str | None = sparse(None)
    """Data, such as a signature, that is sent back only to the model that made this part."""


class Attachment(Frozen):
    """What an image and a PDF have in common.

    Both are stored as the part `image`, and `media_type` tells them apart. A run accepts only the messages that fit
    the JSON Schema stored with its net, and that schema knows no other part with binary content.
    """

    type: Literal["image"] = "image"
    media_type: str
    data: str
    """Base64."""

    @property
    def label(self) -> str:
        """What stands for it in text."""
        return f"[{self.media_type}]"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label[1:-1]!r}, {len(self.data.rstrip('=')) * 3 // 4:,} bytes>"


class Image(Attachment):  # A docstring would enter the stored schema.
    def __init__(self, source: media.Source | None = None, /, **fields: Any) -> None:
        """A PNG, JPEG, GIF or WebP image, from its path or its bytes. Or give `data` in Base64, and any `media_type`.

        Raises BadInput for a file that is missing, empty, too large or of another type.
        """
        super().__init__(**media.fields_of(media.IMAGE, source, fields))


class Pdf(Attachment):
    """A PDF document."""

    media_type: Literal["application/pdf"]
    name: str = sparse("")
    """The file's name, without its folder."""

    def __init__(self, source: media.Source | None = None, /, **fields: Any) -> None:
        """From its path or its bytes, or from `data` in Base64.

        Raises BadInput for a file that is missing, empty, too large or no PDF.
        """
        super().__init__(**media.fields_of(media.PDF, source, fields))

    @property
    def label(self) -> str:
        return f"[{self.media_type}: {self.name}]" if self.name else super().label


# Validation skips `__init__`, so that bad data gives a ValidationError as for any other model.
Image.__pydantic_custom_init__ = Pdf.__pydantic_custom_init__ = False


def _image_or_pdf(value: Any, as_image: Callable[[Any], Image]) -> Image | Pdf:
    fields = vars(value) if isinstance(value, Attachment) else value
    if isinstance(fields, dict) and fields.get("media_type") == media.PDF_TYPE:
        return value if isinstance(value, Pdf) else Pdf.model_validate(fields)
    return as_image(value)


_StoredAttachment = Annotated[
    Image | Pdf,
    GetPydanticSchema(lambda _, schema_of: schema_of(Image)),
    WrapValidator(_image_or_pdf),
    SerializeAsAny(),
]


class Reasoning(_InDialog):
    type: Literal["reasoning"] = "reasoning"
    text: str
    opaque: str | None = sparse(None)


class Call(_InDialog):
    type: Literal["call"] = "call"
    id: str
    name: str
    arguments: SerializeAsAny[dict[str, JsonValue]]  # Or each value is asked for its type in Python.
    problem: str | None = sparse(None)
    """Why the call cannot run, such as arguments cut off in mid-stream. `arguments` is then empty."""
    opaque: str | None = sparse(None)


Content = Annotated[Text | _StoredAttachment, Field(discriminator="type")]


def text_of(content: Iterable[Content], separator: str = "\n") -> str:
    """With each attachment's label in its place."""
    return separator.join(part.text if isinstance(part, Text) else part.label for part in content)


class Origin(Frozen):
    """Who sent a message, and which deps came with it."""

    sender: str
    deps: str = sparse("")
    """A random id, which says nothing of what they are."""
    sent_ms: int = sparse(0)
    is_own: bool = sparse(False)
    """The deps were given with this message, and are not the agent's."""
    is_first: bool = sparse(False)


class Spent(Frozen):
    """What a sub-agent cost."""

    steps: int = sparse(0)
    tokens: int = sparse(0)
    nano_usd: SkipJsonSchema[int] = sparse(0)


class Usage(_InDialog):
    """Tokens billed for one reply. Cached tokens count as input, and reasoning tokens as output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = sparse(0)
    """Of the input, what was read from the prompt cache."""
    cache_write_tokens: SkipJsonSchema[int] = sparse(0)
    """Of the input, what was written to it."""
    reasoning_tokens: int = sparse(0)


class Output(Frozen):
    """What a tool gave, when that is more than plain text."""

    content: tuple[Content, ...]
    is_error: bool = sparse(False)
    spent: SkipJsonSchema[Spent | None] = sparse(None)
    is_delegated: SkipJsonSchema[bool] = sparse(False)
    billed: SkipJsonSchema[tuple[str, Usage | None] | None] = sparse(None)
    """If the step was another framework's model request: the model, and its usage."""
    nano_usd: SkipJsonSchema[int | None] = optional_count()
    """What that request cost, if that is known."""

    @classmethod
    def error(cls, text: str) -> "Output":
        return cls(content=(Text(text=text),), is_error=True)


class Result(_InDialog):
    type: Literal["result"] = "result"
    call_id: str
    content: tuple[Content, ...]
    is_error: bool = sparse(False)
    is_delegated: SkipJsonSchema[bool] = sparse(False)
    """A trusted tool gave a sub-agent's answer, which is not trusted for that."""
    is_refused: SkipJsonSchema[bool] = sparse(False)
    """The call broke a rule, and did not run."""

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if isinstance(part, Text))


Part = Annotated[Text | _StoredAttachment | Reasoning | Call | Result, Field(discriminator="type")]


class Message(_InDialog):
    """One entry in a dialog.

    An assistant message with calls is followed by one tool message, which holds a result for each
    call, in call order.
    """

    model_config = ConfigDict(defer_build=False)  # Every agent's run needs it.

    role: Literal["user", "assistant", "tool"]
    parts: tuple[Part, ...]
    model: str | None = sparse(None)
    """Who wrote an assistant message, as `provider:name`."""
    origin: SkipJsonSchema[Origin | None] = sparse(None)
    """Only while the message is queued. After that, the tokens of its turn carry it."""
    usage: Usage | None = sparse(None)
    partial: bool = sparse(False)
    """The reply was cut short, by the output limit or by an interruption."""
    failure: str | None = sparse(None)
    """Why this reply ends its turn with no answer."""
    omitted: tuple[int, ...] = sparse(())
    """The positions of earlier messages that a provider refused, and that requests leave out from here on."""
    quoted: SkipJsonSchema[tuple[Part, ...]] = sparse(())
    """Only in a summary: what it covers of the user's latest message, which the model is still shown whole."""
    continued: SkipJsonSchema[bool] = sparse(False)
    """The reply took several requests, so its `usage` counts the dialog several times."""
    nano_usd: SkipJsonSchema[int | None] = optional_count()
    """What the reply cost when it was made, in billionths of a US dollar, if that was known."""
    discarded_nano_usd: SkipJsonSchema[int] = sparse(0)
    """For the budget: what its step paid for replies that were not used. Each of those is recorded by itself."""
    is_imported: SkipJsonSchema[bool] = sparse(False)
    """It is from the history that the run was started with, so the run did not see it happen."""
    is_delegated: SkipJsonSchema[bool] = sparse(False)
    """It has the user's role, but is the task that a sub-agent was given."""
    client_id: SkipJsonSchema[str] = sparse("")
    """The id that a chat client gave a user's message, by which a repeat of it is known."""

    @classmethod
    def user(cls, *content: str | Content) -> "Message":
        parts = tuple(Text(text=part) if isinstance(part, str) else part for part in content)
        return cls(role="user", parts=parts)

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if part.type == "text"])

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple([part for part in self.parts if part.type == "call"])

    @property
    def results(self) -> tuple[Result, ...]:
        return tuple([part for part in self.parts if part.type == "result"])


def failure_in(token: Any) -> str | None:
    """Why a turn has no answer, given its token in the place `answer` as JSON data."""
    return token.get("failure") if isinstance(token, dict) and token.get("role") == "assistant" else None
