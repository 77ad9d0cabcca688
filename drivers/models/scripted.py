"""A model that says what a test tells it to."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias, TypeGuard

from pydantic import JsonValue

from enactor.drivers.models.model import CheckedModel, Delta, ModelError, Preview, Request, limit_problem
from enactor.drivers.models.pairing import PairingCheck
from enactor.drivers.models.sizes import pages_in
from enactor.engine.errors import BadInput
from enactor.nets.agent.messages import Call, Image, Message, Part, Pdf, Reasoning, Result, Text, Usage

CHARACTERS_PER_TOKEN = 4
IMAGE_TOKENS = 1000
"""A script counts by these round figures, and not as `sizes` does, so that a test can predict an overflow."""


def call(name: str, /, **arguments: JsonValue) -> Call:
    """A call for a script. It gets its id when it is played."""
    if not isinstance(name, str):
        raise BadInput(f'call() takes the name of a tool, as in call("refund", order="17"), not {name!r:.80}.')
    return Call(id="", name=name, arguments=arguments)


@dataclass(frozen=True)
class Reply:
    """A step of a script in full. With an `error`, any text is previewed first, as in a broken stream."""

    text: str = ""
    _: KW_ONLY
    reasoning: str = ""
    calls: Sequence[Call] = ()
    delay_seconds: float = 0
    usage: Usage | None = None
    error: Exception | None = None


Step: TypeAlias = str | Call | Sequence[Call] | Reply | Exception
ScriptFunction: TypeAlias = Callable[[Sequence[Message]], Step | Awaitable[Step]]


class Scripted(CheckedModel):
    """Plays a list of steps in order, or asks a function of the dialog for each one.

        Scripted([call("refund", order="17"), "Refunded."])
        Scripted(lambda dialog: "Refunded." if dialog[-1].results else call("refund", order="17"))

    A list spends one step on each request, even one that is then cancelled. A function has no position, so
    it stays correct across a restart or a fork. It runs on the event loop, and must not block.

    With `context_tokens`, a request of more tokens than that overflows, and spends no step.
    """

    def __init__(
        self, script: Iterable[Step] | ScriptFunction, name: str = "model", *, context_tokens: int | None = None
    ) -> None:
        if isinstance(script, str | Call | Reply | Exception):
            raise BadInput("A script is a list of steps or a function. Put a single step in a list.")
        if problem := limit_problem("context_tokens", context_tokens):
            raise BadInput(f"Model 'scripted:{name}': {problem}.")
        self.requests: list[Request] = []
        self.name = f"scripted:{name}"
        self._name, self._context_tokens = name, context_tokens
        self._script = script if callable(script) else [_as_reply(step) for step in script]
        self._played = 0
        self._pairing = PairingCheck()

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    def settings(self) -> dict[str, Any]:
        window = {"context_tokens": self._context_tokens} if self._context_tokens else {}
        return {"provider": "scripted", "name": self._name, **window}

    async def context_tokens(self) -> int | None:
        return self._context_tokens

    async def reply(self, request: Request, preview: Preview) -> Message:
        # Without its callbacks, which would keep the run's state alive.
        self.requests.append(Request(request.dialog, request.system, request.tools, request.output_schema))
        if problem := self._pairing.problem(request.dialog):
            message = f"{self.name} refuses this dialog, as a real API would: {problem}."
            raise ModelError("rejected", message, blames="other")
        if self._context_tokens and (size := _tokens(request)) > self._context_tokens:
            raise ModelError("overflow", f"{self.name} takes {self._context_tokens} tokens, and was sent {size}.")
        reply = await self._next(request.dialog)
        if reply.delay_seconds:
            await asyncio.sleep(reply.delay_seconds)
        for delta in (*_words("reasoning", reply.reasoning), *_words("text", reply.text)):
            request.report(max(1, len(delta.text) / CHARACTERS_PER_TOKEN))
            preview(delta)
        if reply.error is not None:
            raise reply.error
        return self._message(reply, position=len(request.dialog))

    async def _next(self, dialog: Sequence[Message]) -> Reply:
        if callable(self._script):
            step = self._script(dialog)
            return _as_reply(await step if inspect.isawaitable(step) else step)
        if self._played == len(self._script):
            raise ModelError(
                "rejected",
                f"The script of {self.name} is exhausted: it was asked for step {self._played + 1} "
                f"of {self._played}. Add a step, or give a function of the dialog.",
                blames="other",
            )
        self._played += 1
        return self._script[self._played - 1]

    def _message(self, reply: Reply, position: int) -> Message:
        if not (reply.text.strip() or reply.calls):
            raise ModelError("empty", f"{self.name} gave a reply with no text and no call.")
        parts: list[Reasoning | Text | Call] = [Reasoning(text=reply.reasoning)] if reply.reasoning else []
        if reply.text:
            parts.append(Text(text=reply.text))
        for index, each in enumerate(reply.calls):
            parts.append(each.model_copy(update={"id": each.id or f"call_{position}_{index}"}))
        return Message(role="assistant", parts=tuple(parts), model=self.name, usage=reply.usage)


def _as_reply(step: object) -> Reply:
    match step:
        case str():
            return Reply(text=step)
        case Exception():
            return Reply(error=step)
        case Call():
            return Reply(calls=[step])
        case Reply() if _are_calls(step.calls):
            return step
        case _ if _are_calls(step):
            return Reply(calls=tuple(step))
    raise BadInput(f"A script's step is text, a call, a list of calls, a Reply or an error, not {step!r}.")


def _are_calls(items: object) -> TypeGuard[Sequence[Call]]:
    return isinstance(items, Sequence) and all(isinstance(item, Call) for item in items)


def _tokens(request: Request) -> int:
    tools = (f"{tool.name}{tool.description}{json.dumps(dict(tool.parameters))}" for tool in request.tools)
    parts = (part for message in request.dialog for part in message.parts)
    return (len(request.system or "") + sum(map(len, tools)) + sum(map(_characters, parts))) // CHARACTERS_PER_TOKEN


def _characters(part: Part) -> int:
    match part:
        case Image():
            return IMAGE_TOKENS * CHARACTERS_PER_TOKEN
        case Pdf():
            return pages_in(part) * IMAGE_TOKENS * CHARACTERS_PER_TOKEN
        case Call():
            return len(part.name) + len(json.dumps(part.arguments, ensure_ascii=False))
        case Result():
            return sum(map(_characters, part.content))
    return len(part.text)


def _words(kind: Literal["text", "reasoning"], text: str) -> list[Delta]:
    return [Delta(kind, word) for word in re.findall(r"\S+\s*|\s+", text)] if text else []
