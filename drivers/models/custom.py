"""A user's own model, with what the built-in ones do for themselves: checking replies, and classing errors."""

import inspect
import json
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from enactor.drivers.http_common.causes import is_passing, status_of
from enactor.drivers.http_common.credentials import scrub, secrets_in
from enactor.drivers.models.http.errors import obey_retry_headers, response_error, stream_error
from enactor.drivers.models.model import CheckedModel, Delta, Model, ModelError, Preview, Request, limit_problem
from enactor.drivers.models.replies import BYTES_PER_TOKEN, runnable
from enactor.engine.errors import BadInput, EnactorError, describe, locate
from enactor.nets.agent.messages import Call, Message, Reasoning, Text

PROVIDER = "custom"
"""In the stored settings, so that no other process takes it for a built-in model of the same name."""
MAX_QUOTE_CHARACTERS = 800


def model_problem(model: object) -> str | None:
    """Why this is not a `Model`, if it is not."""
    if isinstance(model, type):
        return "it is a class, and not an instance"
    if not callable(getattr(model, "reply", None)):
        return "it has no method `reply(request, preview)`"
    name = getattr(model, "name", None)
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        return "its `name` must be one line of text"
    return None


def reply_problem(reply: object) -> str | None:
    if not isinstance(reply, Message):
        return f"`reply` must give a Message, not a {type(reply).__name__}"
    if reply.role != "assistant":
        return f"a reply's role must be 'assistant', not {reply.role!r}"
    if others := [part for part in reply.parts if not isinstance(part, Text | Reasoning | Call)]:
        return f"a reply holds only Text, Reasoning and Call, not {type(others[0]).__name__}"
    return None


class CustomModel(CheckedModel):
    def __init__(self, model: Model) -> None:
        if problem := model_problem(model):
            raise BadInput(f"{model!r:.80} is not a model: {problem}. Give PROVIDER:NAME; for several, race(a, b).")
        self._model, self.name = model, model.name

    def settings(self) -> dict[str, Any]:
        return {"provider": PROVIDER, "name": self.name}

    async def context_tokens(self) -> int | None:
        tokens = getattr(self._model, "context_tokens", None)
        tokens = tokens() if callable(tokens) else tokens
        tokens = await tokens if inspect.isawaitable(tokens) else tokens
        if problem := limit_problem("context_tokens", tokens):
            raise ModelError("rejected", f"{self.name}: {problem}.", blames="other")
        return tokens

    async def reply(self, request: Request, preview: Preview) -> Message:
        counted = {"previewed": 0.0, "reported": 0.0}

        def count(way: str, tokens: float) -> None:
            """Previews count toward the budget. A built-in model that this one wraps also reports the same text."""
            before = max(counted.values())
            counted[way] += tokens
            request.report(max(counted.values()) - before)

        def counting(delta: Delta) -> None:
            if not isinstance(delta, Delta):
                raise TypeError(f'preview takes a Delta, such as Delta("text", piece), not a {type(delta).__name__}')
            count("previewed", len(delta.text) / BYTES_PER_TOKEN)
            preview(delta)

        try:
            pending = self._model.reply(replace(request, report=lambda tokens: count("reported", tokens)), counting)
            if not inspect.isawaitable(pending):
                raise TypeError("`reply` must be async, and give one Message")
            reply = await pending
        except EnactorError:
            raise
        except Exception as error:
            failure = _classified(error, self.name)
        else:
            if problem := reply_problem(reply):
                raise ModelError("rejected", f"{self.name}: {problem}.", blames="other")
            reply = Message(
                role="assistant", parts=reply.parts, model=self.name, usage=reply.usage, partial=reply.partial
            )
            return runnable(reply, len(request.dialog), cut_off=reply.partial)
        raise failure  # Raised outside `except`, or its __context__ could still hold a key.


def _classified(error: Exception, name: str) -> ModelError:
    """A client library's exception, read as the failed request that it stands for."""
    body, sent = getattr(error, "body", None), None
    with suppress(AttributeError, RuntimeError):  # httpx raises the second for an error that has no request.
        sent = error.request  # type: ignore[attr-defined]
    if status := status_of(error):
        failure = response_error(status, json.dumps(body, default=str) if isinstance(body, dict) else str(error))
        obey_retry_headers(failure, getattr(getattr(error, "response", None), "headers", {}), datetime.now(UTC))
    elif isinstance(body, dict):
        failure = stream_error(body)
    elif is_passing(error):
        failure = ModelError("unreachable", describe(error), retryable=True, is_outage=True)
    else:
        failure = ModelError("rejected", f"`reply` raised {locate(error)}", blames="other")
    keys = {
        key: value
        for key, value in getattr(sent, "headers", {}).items()
        if key.lower().endswith(("key", "authorization"))
    }
    failure.args = (f"{name}: {scrub(str(failure), secrets_in('', keys))[:MAX_QUOTE_CHARACTERS]}",)
    return failure
