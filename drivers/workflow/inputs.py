"""What a workflow's function waits for from outside: signals, and answers from people.

Only the function knows the type that it wants. A value that is not of it is noted in the dialog, and the wait goes on.
"""

import logging
from collections.abc import Generator
from datetime import timedelta
from typing import Any

from pydantic import JsonValue, ValidationError

from enactor.drivers.workflow.functions import seconds_in
from enactor.drivers.workflow.instance import Instance, require_instance
from enactor.drivers.workflow.steps import result_colour
from enactor.engine.clock import now_ms
from enactor.engine.errors import BadInput
from enactor.engine.net.colours import Colour
from enactor.engine.net.transitions import is_name
from enactor.engine.redaction import hide_credentials
from enactor.nets.agent.messages import Result
from enactor.nets.workflow import ASK, RECEIVE, SCHEMA

Arguments = dict[str, JsonValue]
Wait = Generator[Arguments, Result, Any]
"""Yields the arguments of each step that it takes, is sent that step's result, and returns the value."""

logger = logging.getLogger("enactor")


def receive(name: str, type: Any = Any, *, timeout: timedelta | float | None = None) -> Any:
    """Wait for the next `run.signal(name, value)` whose value is of this type. In an async workflow, await it.

    Raises TimeoutError if none has been sent within the `timeout`.
    """
    instance = require_instance("receive")
    if not is_name(name):
        raise BadInput(f"A signal's name is printable text, not {name!r:.80}.")
    colour = result_colour("receive", type)
    return _take_steps(instance, RECEIVE, _wait(instance, {"name": name}, colour, timeout, f"signal {name!r}"))


def ask(question: str, type: Any = str, *, timeout: timedelta | float | None = None) -> Any:
    """Put a question in the inbox, and wait for an answer of this type. In an async workflow, await it.

    Raises TimeoutError if nobody has answered within the `timeout`.
    """
    instance = require_instance("ask")
    if not (isinstance(question, str) and question.strip()):
        raise BadInput(f"ask takes a question as text, not {question!r:.80}.")
    colour = result_colour("ask", type)
    arguments: Arguments = {"question": question, SCHEMA: colour.adapter.json_schema()}
    return _take_steps(instance, ASK, _wait(instance, arguments, colour, timeout, f"answer to {question!r:.80}"))


def _wait(instance: Instance, arguments: Arguments, colour: Colour, timeout: object, what: str) -> Wait:
    if timeout is not None:
        seconds = seconds_in(timeout, "timeout")
        deadline = instance.value("deadline", lambda: round(now_ms() / 1000 + seconds, 3))
        arguments = arguments | {"seconds": seconds}
    while not (result := (yield arguments)).is_error:
        try:
            return colour.adapter.validate_json(result.text)
        except ValidationError as error:
            problem = _note_refusal(instance, what, colour, error)
        if SCHEMA in arguments:
            arguments = arguments | {"problem": problem}
        if timeout is not None:
            left = instance.value("seconds left", lambda: round(max(deadline - now_ms() / 1000, 0), 3))
            arguments = arguments | {"seconds": left}
    raise TimeoutError(f"No {what} came in time.")


def _note_refusal(instance: Instance, what: str, colour: Colour, error: ValidationError) -> str:
    """The words are recorded, since another version of pydantic may have others."""

    def explain() -> str:
        fault = error.errors()[0]
        reason = hide_credentials(": ".join([*map(str, fault["loc"]), fault["msg"]]))
        logger.warning("%s", text := f"The last {what} was set aside, since it is not a valid {colour.name}. {reason}.")
        return text

    return str(instance.value("refusal", explain))


def _take_steps(instance: Instance, kind: str, wait: Wait) -> Any:
    if instance.awaits:
        return instance.unawaited.step(kind, lambda: _await_steps(instance, kind, wait))
    try:
        arguments = next(wait)
        while True:
            arguments = wait.send(instance.step(kind, arguments, lambda result: result))
    except StopIteration as end:
        return end.value


async def _await_steps(instance: Instance, kind: str, wait: Wait) -> Any:
    try:
        arguments = next(wait)
        while True:
            arguments = wait.send(await instance.step(kind, arguments, lambda result: result))
    except StopIteration as end:
        return end.value
