"""Finding the coroutines that a workflow's function made and never awaited, whose steps would silently be skipped.

Python reports one as it is freed, through a function of `warnings`, which is wrapped here: a warning itself may be
filtered out. Those that were started or closed are not reported.

One that an exception made the function drop is no mistake, but only a trace function can see a caught exception, and
that is slow and takes a debugger's place. So a run is not traced. If it drops a coroutine, a replay of it is.
"""

import asyncio
import functools
import gc
import inspect
import opcode
import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from types import CoroutineType, FrameType
from typing import Any
from weakref import WeakKeyDictionary

from enactor.engine.errors import library_folders

ORIGIN_FRAMES = 8
"""Enough to reach from a step's coroutine to the line that called the tool."""
SEARCH_DEPTH = 5
"""How far inside a local variable a coroutine is looked for."""

_CONTAINERS = (list, tuple, set, dict, deque)
_PACKAGE = f"{PurePath(__file__).parents[2]}{os.sep}"
_SWAP = opcode.opmap["SWAP"]
"""From Python 3.12, this starts the code that frees what a comprehension had made when it raised."""

_thread = threading.local()

Instruction = tuple[int, int]
"""A frame's id, and an offset in its code."""


@dataclass(frozen=True)
class Dropped:
    call: str
    """Its name and line."""
    at: Instruction | None = None


class Unawaited:
    """Watches the thread of one run of a function."""

    def __init__(self, *, is_traced: bool) -> None:
        self.dropped: list[Dropped] = []
        self.is_traced = is_traced
        self._steps: WeakKeyDictionary[Any, None] = WeakKeyDictionary()
        self._unwinding: set[int] = set()
        """The ids of the frames that an exception has reached, and that have not come to a handler."""
        self._excused: dict[int, object] = {}
        """The `cr_origin` of each coroutine that an exception passed over, by its id. It outlives weak references."""

    def watch_this_thread(self) -> None:
        _wrap_warning()
        _thread.unawaited = self
        sys.set_coroutine_origin_tracking_depth(ORIGIN_FRAMES)
        if self.is_traced:
            sys.settrace(self._trace)

    def step(self, name: str, take: Callable[[], Awaitable[Any]]) -> Any:
        """A coroutine with this name that takes the step."""
        coroutine: Any = self._step(take)
        coroutine.__qualname__ = name.removeprefix("enactor.")
        self._steps[coroutine] = None
        return coroutine

    async def _step(self, take: Callable[[], Awaitable[Any]]) -> Any:
        """It holds `self`, which tells whose it is in whichever thread it is freed."""
        return await take()

    def note_held(self) -> None:
        """The function has returned, so the steps that something still holds will not be awaited either."""
        for coroutine in filter(_is_unstarted, list(self._steps)):
            self.note(coroutine)

    def note(self, coroutine: Any, at: Instruction | None = None) -> None:
        origin = getattr(coroutine, "cr_origin", None)
        if not origin or id(origin) in self._excused or (at and at[0] in self._unwinding):
            return
        file, line, _ = next((each for each in origin if not each[0].startswith(_PACKAGE)), origin[-1])
        # What a library drops of its own is not the user's to mend.
        if _owner_of(coroutine) or not file.startswith(library_folders()):
            name = coroutine.__qualname__.rpartition("<locals>.")[2]
            self.dropped.append(Dropped(f"{name}() ({PurePath(file).name}, line {line})", at))

    def _trace(self, frame: FrameType, event: str, arg: Any) -> Any:
        """The parts of an expression that raises are freed just before that event, or between it and the next line."""
        if event == "exception" and not issubclass(arg[0], StopIteration | StopAsyncIteration):
            self._unwinding.add(id(frame))
            # In place, since `note` is traced too, and may be about to append.
            self.dropped[:] = [each for each in self.dropped if each.at != (id(frame), frame.f_lasti)]
            self._excused.update((id(each.cr_origin), each.cr_origin) for each in _held_by(frame))
            if frame.f_code.co_flags & inspect.CO_COROUTINE:
                self._excused.update((id(origin), origin) for origin in _origins_of_tasks_left_by(arg[1]))
        elif event != "line" or frame.f_code.co_code[frame.f_lasti] != _SWAP:
            self._unwinding.discard(id(frame))
        frame.f_trace_lines = id(frame) in self._unwinding
        return self._trace


@functools.cache
def _wrap_warning() -> None:
    warn = vars(warnings)["_warn_unawaited_coroutine"]

    def noting(coroutine: Any) -> None:
        if watching := _owner_of(coroutine) or _watching_thread():
            frame = sys._getframe().f_back
            watching.note(coroutine, (id(frame), frame.f_lasti) if frame else None)
        if not (watching and watching.is_traced):
            warn(coroutine)

    vars(warnings)["_warn_unawaited_coroutine"] = noting
    gc.callbacks.append(lambda phase, _: setattr(_thread, "is_collecting", phase == "start"))


def _owner_of(coroutine: Any) -> Unawaited | None:
    is_step = getattr(coroutine, "cr_code", None) is Unawaited._step.__code__
    return coroutine.cr_frame.f_locals["self"] if is_step else None


def _watching_thread() -> Unawaited | None:
    """None while the garbage collector runs, since what that frees may be another run's."""
    return None if getattr(_thread, "is_collecting", False) else getattr(_thread, "unawaited", None)


def _held_by(frame: FrameType) -> Iterator[Any]:
    """The unstarted coroutines in its variables, in their attributes, and in the collections among those."""
    found = list(frame.f_locals.values())
    found += gc.get_referents(*(each for each in found if not (callable(each) or type(each) is CoroutineType)))
    for _ in range(SEARCH_DEPTH):
        yield from filter(_is_unstarted, found)
        holders = {id(each): each for each in found if type(each) in _CONTAINERS or _is_unstarted(each)}
        found = gc.get_referents(*holders.values())


def _origins_of_tasks_left_by(error: BaseException) -> Iterator[object]:
    """The `cr_origin` of each task that a `gather` left running when it raised this error."""
    with suppress(RuntimeError):  # No loop is running.
        for task in asyncio.all_tasks():
            waiters = list(_waiters_for(task))
            for each in waiters:
                waiters += [waiter for waiter in _waiters_for(each) if waiter not in waiters]
            if any(getattr(each, "_exception", None) is error for each in waiters):
                yield getattr(task.get_coro(), "cr_origin", None)


def _waiters_for(future: "asyncio.Future[Any]") -> Iterator["asyncio.Future[Any]"]:
    """The tasks that await it, and the futures of `gather`, `shield` and `wait` that it is a part of.

    Before Python 3.14, only its callbacks tell.
    """
    for callback, _ in getattr(future, "_callbacks", None) or ():
        held = [getattr(callback, "__self__", None), *getattr(callback, "args", ())]
        held += gc.get_referents(*getattr(callback, "__closure__", None) or ())
        yield from (each for each in held if isinstance(each, asyncio.Future) and each is not future)


def _is_unstarted(value: object) -> bool:
    return type(value) is CoroutineType and inspect.getcoroutinestate(value) == inspect.CORO_CREATED
