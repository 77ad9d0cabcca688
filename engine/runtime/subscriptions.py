"""Telling users what happened, without letting them slow it down or break it.

Each subscription has a thread of its own. It is told only which events have been committed, and reads
them back from the store, so however far it falls behind it misses none and holds next to no memory.
"""

import asyncio
import concurrent.futures
import contextlib
import inspect
import logging
import threading
from collections import deque
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

from enactor.engine.errors import BadInput
from enactor.engine.log.events import Event, Kind
from enactor.engine.log.reading import Entry, Log
from enactor.engine.store import Store

MAX_BACKLOG_FOR_PREVIEWS = 10_000
IDLE_SECONDS = 1

logger = logging.getLogger("enactor")

_attending: set[asyncio.Task[None]] = set()
"""A loop holds its tasks only weakly."""


@dataclass(frozen=True)
class Preview:
    """Work in progress, such as streamed text. It is not an event: it may never come to anything."""

    kind: ClassVar[str] = "preview"
    enactment: str
    workitem: str
    channel: str
    """What it is a piece of: `text` or `reasoning` for a model."""
    text: str


Notice = Entry | Preview


@dataclass
class _Span:
    store: Store
    enactment: str
    after: int
    until: int

    def notices(self) -> Iterator[Entry]:
        return Log(self.store, self.enactment).history(self.after, self.until)

    def absorb(self, later: "_Span") -> bool:
        """Grow by a span that follows on from this one, and say whether it did."""
        follows = (self.store, self.enactment, self.until) == (later.store, later.enactment, later.after)
        if follows:
            self.until = later.until
        return follows


class Subscription:
    """Calls a function, sync or async, with each notice in order. What it raises is logged and ignored.

    Without `kinds` it hears of every event and of no preview. An `enactment` includes its descendants.
    """

    def __init__(
        self, callback: Callable[[Any], object], kinds: Collection[str] = (), enactment: str | None = None
    ) -> None:
        if unknown := {*kinds} - {*Kind, Preview.kind}:
            raise BadInput(f"There is no event kind {min(unknown)!r}. Choose from {', '.join(Kind)} and preview.")
        self._callback, self._kinds, self._enactment = callback, frozenset(kinds or Kind), enactment
        self._backlog: deque[tuple[_Span | Preview, asyncio.AbstractEventLoop]] = deque()
        self._changed = threading.Condition()
        self._serving = self._busy = self._closed = False

    def publish(self, store: Store, enactment: str, events: Sequence[Event], loop: asyncio.AbstractEventLoop) -> None:
        if self._covers(enactment) and any(event.kind in self._kinds for event in events):
            span = _Span(store, enactment, events[0].seq - 1, events[-1].seq)
            with self._changed:
                last, last_loop = self._backlog[-1] if self._backlog else (None, None)
                if not (isinstance(last, _Span) and last_loop is loop and last.absorb(span)):
                    self._add(span, loop)

    def show(self, preview: Preview, loop: asyncio.AbstractEventLoop) -> None:
        if preview.kind in self._kinds and self._covers(preview.enactment):
            with self._changed:
                if len(self._backlog) < MAX_BACKLOG_FOR_PREVIEWS:
                    self._add(preview, loop)

    def drain(self, timeout_seconds: float | None = None) -> bool:
        """Wait until it has caught up, and say whether it has."""
        with self._changed:
            return self._changed.wait_for(lambda: not (self._backlog or self._busy), timeout_seconds)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._backlog.clear()
            self._changed.notify_all()

    def _covers(self, enactment: str) -> bool:
        wanted = self._enactment
        return not self._closed and (wanted in (None, enactment) or enactment.startswith(f"{wanted}/"))

    def _add(self, item: _Span | Preview, loop: asyncio.AbstractEventLoop) -> None:
        self._backlog.append((item, loop))
        self._changed.notify_all()
        if not self._serving:
            self._serving = True
            threading.Thread(target=self._serve, name="enactor-subscriber", daemon=True).start()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                if not self._changed.wait_for(lambda: self._backlog, timeout=IDLE_SECONDS):
                    self._serving = False
                    return
                (item, loop), self._busy = self._backlog.popleft(), True
            try:
                for notice in [item] if isinstance(item, Preview) else item.notices():
                    if notice.kind in self._kinds and not self._closed:
                        self._call(notice, loop)
            except Exception as error:
                logger.warning("A subscriber missed some events: %s", error)

    def _call(self, notice: Notice, loop: asyncio.AbstractEventLoop) -> None:
        try:
            if inspect.iscoroutine(result := self._callback(notice)):
                _await(result, loop)
        except BaseException:
            logger.exception("A subscriber raised on a notice of kind %r. The enactment goes on.", notice.kind)


class Audience:
    """The subscriptions of everyone who has waited for an enactment. Each of them hears of a notice once."""

    def __init__(self, store: Store, enactment: str) -> None:
        self._store, self._enactment, self._loop = store, enactment, asyncio.get_running_loop()
        self._groups: list[Iterable[Subscription]] = []

    def add(self, subscriptions: Iterable[Subscription]) -> None:
        """They are looked through for each notice, so one that is added to them later counts too."""
        if all(group is not subscriptions for group in self._groups):
            self._groups.append(subscriptions)

    def __iter__(self) -> Iterator[Subscription]:
        return iter(dict.fromkeys(chain.from_iterable(self._groups)))

    def publish(self, events: Sequence[Event]) -> None:
        for subscription in self:
            subscription.publish(self._store, self._enactment, events, self._loop)

    def show(self, preview: Preview) -> None:
        """Safe from any thread."""
        for subscription in self:
            subscription.show(preview, self._loop)


def _await(coroutine: Coroutine[Any, Any, object], loop: asyncio.AbstractEventLoop) -> None:
    """Run a coroutine to its end: on the enactment's loop, or in this thread if that loop stops first."""
    outcome: concurrent.futures.Future[object] = concurrent.futures.Future()

    async def attend() -> None:
        try:
            if outcome.set_running_or_notify_cancel():  # Not sooner: a loop can stop with a task made and not begun.
                outcome.set_result(await coroutine)
        except BaseException as error:  # Even SystemExit, which would otherwise stop the loop.
            outcome.set_exception(error)

    def begin() -> None:
        _attending.add(task := loop.create_task(attend()))
        task.add_done_callback(_attending.discard)

    with contextlib.suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(begin)
    while not outcome.done():
        if not loop.is_running() and outcome.cancel():
            asyncio.run(coroutine)
            return
        if loop.is_closed() and not outcome.done():
            coroutine.close()
            raise RuntimeError("Its event loop was closed before it had finished.")
        concurrent.futures.wait([outcome], timeout=0.05)
    outcome.result()
