"""One run of a workflow's function, in a thread of its own.

The function goes on until it has to wait for a step. It then gives a **reply**, which lists the steps that it has begun
since the last, and is given one result. Replies and results alternate in the run's dialog. While the dialog holds the
next of them, the function is being replayed: its reply is compared with the recorded one, and it is given the recorded
result. Past that, the driver takes its reply to the net, and brings it a longer dialog when there is a result.

When the run leaves the process, the function is unwound by `Unwind`. From then on every step raises that at once, so no
`except` or `finally` block can begin one.
"""

import asyncio
import contextvars
import inspect
import json
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from pydantic import JsonValue

from enactor.drivers.tools.context import ToolError, interceptor
from enactor.drivers.tools.tool import Tool
from enactor.drivers.workflow.event_loop import WorkflowEventLoop
from enactor.drivers.workflow.steps import StepTool
from enactor.drivers.workflow.unawaited import Unawaited
from enactor.engine.errors import BadInput, locate
from enactor.engine.runtime import threads
from enactor.nets.agent.calls import same_json
from enactor.nets.agent.messages import Call, Message, Result
from enactor.nets.workflow import ASK, CANCEL, RECEIVE, SCHEMA, SLEEP, VALUE

MAX_UNWINDS = 1000
"""A function that catches so many is in an endless loop. Its thread is left blocked, which at least costs no CPU."""

TRACED_SECONDS = 120
"""How long to wait for a traced replay, which may be stuck on a lock that the run itself holds."""

current: contextvars.ContextVar["Instance | None"] = contextvars.ContextVar("workflow", default=None)


class Unwind(BaseException):
    """The run has left this process, and will be replayed when it goes on. Do not catch this."""


@dataclass(frozen=True)
class Blocked:
    reply: Message


@dataclass(frozen=True)
class Returned:
    reply: Message
    value: Any


@dataclass(frozen=True)
class Raised:
    error: BaseException


@dataclass(frozen=True)
class Diverged:
    difference: str


@dataclass(frozen=True)
class Stopped:
    reason: str


@dataclass(frozen=True)
class NotAwaited:
    call: str
    """Its name and line."""


Outcome = Blocked | Returned | Raised | Diverged | Stopped | NotAwaited
OnOutcome = Callable[[Outcome], None]


@dataclass
class Step:
    """A step that has been begun, and whose result has not been given to the function."""

    call: Call
    tool: StepTool | None
    settle: Callable[[Result], object]
    is_cancelled: bool = False
    task: asyncio.Task[Any] | None = None
    """The one that awaits it."""


class Instance:
    """`advance` and `close` are for the driver. The rest is called by the function."""

    def __init__(
        self,
        function: Callable[[], Any],
        preset: Mapping[str, Sequence[JsonValue]] | None = None,
        *,
        is_traced: bool = False,
    ) -> None:
        """`preset` has, by kind, the values to give before any is made. A rerun has its original's."""
        self.is_rerun = preset is not None
        self._preset = {kind: iter(values) for kind, values in (preset or {}).items()}
        self.steps: dict[str, Step] = {}
        self.tools: dict[str, StepTool] = {}
        """Each that the function has called, by name."""
        self.difference: str | None = None
        """How the function has left its record, if it has."""
        self.unawaited = Unawaited(is_traced=is_traced)
        self._traced: Instance | None = None
        """A replay that follows this run once it has dropped a coroutine, to see whether an exception was why."""
        self._function = function
        self._context = contextvars.Context()
        self._loop: WorkflowEventLoop | None = None
        self._requests: queue.SimpleQueue[tuple[Sequence[Message], OnOutcome] | None] = queue.SimpleQueue()
        self._dialog: Sequence[Message] = ()
        self._position = 1
        """Of the next reply or result in the dialog."""
        self._on_outcome: OnOutcome | None = None
        self._begun: list[Call] = []
        self._unread: list[tuple[JsonValue, Result]] = []
        """The signals, with their names, that were given to a task which was cancelled before it saw them."""
        self._count = self._unwinds = 0
        self._has_started = self._is_closed = False
        self._turn = threading.RLock()
        """Held by whichever of the function's threads is waiting for a result."""

    def advance(self, dialog: Sequence[Message]) -> Future[Outcome]:
        """Run the function to the end of this dialog, and on until it waits, returns or raises."""
        future = Future[Outcome]()
        self._request(dialog, future.set_result)
        return future

    def advance_async(self, dialog: Sequence[Message]) -> asyncio.Future[Outcome]:
        future: asyncio.Future[Outcome] = (loop := asyncio.get_running_loop()).create_future()
        self._request(dialog, lambda outcome: threads.call_on(loop, partial(threads.settle, future, outcome)))
        return future

    def _request(self, dialog: Sequence[Message], on_outcome: OnOutcome) -> None:
        self._requests.put((dialog, on_outcome))
        if not self._has_started:
            self._has_started, self._context = True, contextvars.copy_context()
            run = self._context.copy().run
            threading.Thread(target=run, args=[self._run], name="enactor-workflow", daemon=True).start()

    def close(self) -> None:
        self._requests.put(None)

    @property
    def position(self) -> int:
        return self._position

    @property
    def awaits(self) -> bool:
        """Whether the code that is running is on an async function's event loop."""
        return bool(self._loop and self._loop.is_current)

    def call_tool(self, tool: Tool, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """In an async workflow, an async tool is awaited. Any other call waits for its result."""
        step = StepTool.of(tool)
        return self.step(step.name, step.arguments_of(args, kwargs), step.read, step, is_async=step.is_async)

    def step(
        self,
        name: str,
        arguments: dict[str, JsonValue],
        read: Callable[[Result], Any],
        tool: StepTool | None = None,
        *,
        is_async: bool = True,
    ) -> Any:
        """`read` turns the result into what the function gets. This gives that, or a coroutine that will."""
        if is_async and self.awaits:
            return self.unawaited.step(name, lambda: self._awaited(name, arguments, read, tool))
        if unread := self._take_unread(name, arguments):
            return read(unread)
        results: list[Result] = []
        with self._turn:
            self._begin(name, arguments, tool, results.append)
            while not results:
                self._exchange()
        return read(results[0])

    def value(self, kind: str, make: Callable[[], JsonValue], if_unrecorded: Any = None) -> Any:
        """A value that is made once and recorded. In a replay that has no such record, `if_unrecorded`."""
        with self._turn:
            self._require_open()
            preset = next(self._preset[kind], None) if kind in self._preset else None
            if self._position >= len(self._dialog):
                value = make() if preset is None else preset
            else:
                calls = self._dialog[self._position].calls[len(self._begun) :]
                if calls and calls[0].name == VALUE and calls[0].arguments["of"] == kind:
                    value = calls[0].arguments["value"]
                elif if_unrecorded is not None:
                    return if_unrecorded
                else:
                    value = make()  # The comparison of the reply will show this.
            self._add(VALUE, {"of": kind, "value": value})
            return value

    def stop(self, reason: str) -> NoReturn:
        """Pause the run here. The function could catch an exception, and go on."""
        with self._turn:
            while True:
                self._answer(Stopped(reason))

    async def _awaited(
        self, name: str, arguments: dict[str, JsonValue], read: Callable[[Result], Any], tool: StepTool | None
    ) -> Any:
        assert self._loop
        if unread := self._take_unread(name, arguments):
            return read(unread)
        future: asyncio.Future[Result] = self._loop.create_future()

        def settle(result: Result) -> None:
            if future.done():
                self._pass_on(step.call, result)
            else:
                future.set_result(result)

        step = self._begin(name, arguments, tool, settle)
        step.task = asyncio.current_task()
        try:
            return read(await future)
        except asyncio.CancelledError:
            if future.done() and not future.cancelled():
                self._pass_on(step.call, future.result())
            raise
        finally:
            self._cancel(step)

    def _pass_on(self, call: Call, result: Result) -> None:
        """If this unwanted result is a signal, give it to another step that waits for it, or keep it for the next."""
        if call.name != RECEIVE or result.is_error:
            return
        name = call.arguments["name"]
        for step in self.steps.values():
            if step.call.name == RECEIVE and step.call.arguments["name"] == name and not step.is_cancelled:
                self._cancel(step)
                step.settle(result)
                return
        self._unread.append((name, result))
        self._unread.sort(key=lambda each: int(each[1].call_id))

    def _take_unread(self, kind: str, arguments: dict[str, JsonValue]) -> Result | None:
        for index, (name, _) in enumerate(self._unread if kind == RECEIVE else ()):
            if name == arguments["name"]:
                return self._unread.pop(index)[1]
        return None

    def _timer(self, seconds: float, callback: Callable[[], object]) -> Callable[[], None]:
        step = self._begin(SLEEP, {"seconds": seconds}, None, lambda _: step.is_cancelled or callback())
        return lambda: self._cancel(step)

    def _begin(
        self, name: str, arguments: dict[str, JsonValue], tool: StepTool | None, settle: Callable[[Result], object]
    ) -> Step:
        self._require_open()
        call = self._add(name, arguments)
        step = self.steps[call.id] = Step(call, tool, settle)
        if tool:
            self.tools[name] = tool
        return step

    def _cancel(self, step: Step) -> None:
        """A step that has not started never will. One that has runs on, and its result is recorded."""
        if step.call.id in self.steps and not (step.is_cancelled or self._is_closed):
            step.is_cancelled = True
            self._add(CANCEL, {"step": step.call.id})

    def _add(self, name: str, arguments: dict[str, JsonValue]) -> Call:
        self._count += 1
        self._begun.append(call := Call(id=str(self._count), name=name, arguments=arguments))
        return call

    def _require_open(self) -> None:
        if self._is_closed:
            self._unwinds += 1
            if self._unwinds > MAX_UNWINDS + 2 * len(self.steps):
                threading.Event().wait()
            raise Unwind

    def _run(self) -> None:
        current.set(self)
        interceptor.set(self.call_tool)
        self.unawaited.watch_this_thread()
        with suppress(Unwind):
            self._take_request()
            outcome = self._call()
            while True:
                self._answer(outcome)
        if self._traced:
            self._traced.close()

    def _call(self) -> Outcome:
        try:
            value = self._function()
            if inspect.isawaitable(value):
                self._loop = WorkflowEventLoop(self._on_idle, self._timer)
                value = self._loop.run_to_end(value, self._note_abandoned_tasks)
                self.unawaited.note_held()
            for step in list(self.steps.values()):
                self._cancel(step)
            while self.steps:  # So that every effect is on the record.
                self._exchange()
            self._require_open()
            reply = self._reply()
            if self._position < len(self._dialog):
                self._compare(reply, "returns")
            elif self.unawaited.dropped or self._traced:  # The replay may have freed one later than this run did.
                self._require_awaited(reply)
            return Returned(reply, value)
        except BaseException as error:
            if self._is_closed:
                raise Unwind from None
            if self._position < len(self._dialog):
                self._compare(self._reply(), f"raises {locate(error)}")
            return Raised(error)

    def _on_idle(self) -> bool:
        """Wait for a result, if the function has a step under way. Otherwise it waits for something else."""
        self._require_open()
        with self._turn:
            if is_waiting := bool(self.steps):
                self._exchange()
        return is_waiting

    def _exchange(self) -> None:
        """Give a reply, and take a result."""
        self._require_open()
        reply = self._reply()
        if self.unawaited.dropped and len(self._dialog) <= self._position:
            self._require_awaited(reply)
        while len(self._dialog) <= self._position:
            self._answer(Blocked(reply))
        self._compare(reply)
        while len(self._dialog) <= self._position + 1:
            self._answer(Blocked(reply))
        (result,) = self._dialog[self._position + 1].results
        self._position += 2
        self.steps.pop(result.call_id).settle(result)

    def _note_abandoned_tasks(self) -> None:
        """The function has returned, and its tasks will be cancelled. One may only just have asked for an effect."""
        for step in filter(None, (self.steps.get(call.id) for call in self._begun)):
            if step.tool and not step.tool.read_only and step.task and not step.task.cancelling():
                self.unawaited.note(step.task.get_coro())

    def _require_awaited(self, reply: Message) -> None:
        """If an `await` was forgotten, this never returns. The reply is then not recorded, so mended code can go on."""
        dropped, self.unawaited.dropped = self.unawaited.dropped, []
        self._traced = self._traced or Instance(self._function, {} if self.is_rerun else None, is_traced=True)
        replaying = self._context.run(self._traced.advance, [*self._dialog, reply])
        with suppress(TimeoutError):
            if isinstance(replaying.result(TRACED_SECONDS), Blocked | Returned):
                dropped = self._traced.unawaited.dropped
        while dropped:
            self._answer(NotAwaited(dropped[0].call))

    def _reply(self) -> Message:
        begun, self._begun = self._begun, []
        return Message(role="assistant", parts=tuple(begun))

    def _compare(self, reply: Message, ends: str | None = None) -> None:
        """If the reply is not the recorded one, this never returns. `ends` says how the function then ends."""
        recorded, made = self._dialog[self._position].calls, reply.calls
        same = 0
        while same < min(len(recorded), len(made)) and self._is_same(recorded[same], made[same]):
            same += 1
        if same == len(recorded) == len(made) and (not ends or (ends == "returns" and self._is_last_reply)):
            return
        then = _shown(recorded[same]) if same < len(recorded) else "a wait for an earlier step"
        now = f"asks for {_shown(made[same])}" if same < len(made) else ends or "waits for an earlier step"
        self.difference = f"At step {self._count - len(made) + same + 1} the log holds {then}, but the code now {now}."
        while True:
            self._answer(Diverged(self.difference))

    @property
    def _is_last_reply(self) -> bool:
        return self._position + 1 == len(self._dialog) and not self.steps

    def _is_same(self, recorded: Call, made: Call) -> bool:
        if recorded.name != made.name:
            return False
        if recorded is made or same_json(recorded.arguments, made.arguments):
            return True
        if made.name == ASK:  # The type may be described in other words by now.
            return same_json(recorded.arguments | {SCHEMA: None}, made.arguments | {SCHEMA: None})
        if (step := self.steps.get(made.id)) and step.tool:  # A set is written in any order, and a default may be new.
            with suppress(ToolError):
                return step.tool.validate(recorded.arguments) == step.tool.validate(made.arguments)
        return False

    def _answer(self, outcome: Outcome) -> None:
        """Give the driver an outcome, and wait for its next request."""
        if self._on_outcome:
            self._on_outcome(outcome)
        self._take_request()

    def _take_request(self) -> None:
        self._on_outcome = None
        if self._is_closed or (request := self._requests.get()) is None:
            self._is_closed = True
            raise Unwind
        self._dialog, self._on_outcome = request


def require_instance(what: str) -> Instance:
    if (instance := current.get()) is None:
        raise BadInput(f"{what} is for the function of a @workflow, and this is outside one, or inside a tool.")
    return instance


def _shown(call: Call) -> str:
    arguments = ", ".join(
        f"{name}={json.dumps(value, ensure_ascii=False):.200}" for name, value in call.arguments.items()
    )
    return f"{call.name.removeprefix('enactor.')}({arguments})"
