"""Telling users what happened, without letting them slow it down or break it.

Each subscription has a thread of its own. It is told only which events have been committed, and reads
them back from the store, so however far it falls behind it misses none and holds next to no memory.
"""

import asyncio
import inspect
import logging
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from enactor.engine.errors import BadInput, StoreError
from enactor.engine.log.events import Event, Kind
from enactor.engine.log.reading import Entry, Log
from enactor.engine.store import Store

MAX_BACKLOG_FOR_PREVIEWS = 10_000

logger = logging.getLogger("enactor")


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
        self._backlog: deque[_Span | Preview] = deque()
        self._changed = threading.Condition()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._serving = self._busy = self._closed = False

    def publish(self, store: Store, enactment: str, events: Sequence[Event]) -> None:
        if self._covers(enactment) and any(event.kind in self._kinds for event in events):
            with self._changed:
                last = self._backlog[-1] if self._backlog else None
                if isinstance(last, _Span) and (last.store, last.enactment, last.until + 1) == (
                    store,
                    enactment,
                    events[0].seq,
                ):
                    last.until = events[-1].seq
                else:
                    self._add(_Span(store, enactment, events[0].seq - 1, events[-1].seq))

    def show(self, preview: Preview) -> None:
        if preview.kind in self._kinds and self._covers(preview.enactment):
            with self._changed:
                if len(self._backlog) < MAX_BACKLOG_FOR_PREVIEWS:
                    self._add(preview)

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

    def _add(self, item: _Span | Preview) -> None:
        self._backlog.append(item)
        self._changed.notify_all()
        if isinstance(item, _Span):  # Previews can come from a driver's thread.
            self._loop = asyncio.get_running_loop()
        if not self._serving:
            self._serving = True
            threading.Thread(target=self._serve, name="enactor-subscriber", daemon=True).start()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                if not self._changed.wait_for(lambda: self._backlog, timeout=1):
                    self._serving = False
                    return
                item, self._busy = self._backlog.popleft(), True
            for notice in self._notices(item):
                if notice.kind in self._kinds and not self._closed:
                    self._call(notice)

    def _notices(self, item: _Span | Preview) -> Iterator[Notice]:
        try:
            yield from (
                [item] if isinstance(item, Preview) else Log(item.store, item.enactment).history(item.after, item.until)
            )
        except StoreError as error:
            logger.warning("A subscriber missed some events: %s", error)

    def _call(self, notice: Notice) -> None:
        try:
            result = self._callback(notice)
            if inspect.iscoroutine(result):
                if self._loop and self._loop.is_running():
                    asyncio.run_coroutine_threadsafe(result, self._loop).result()
                else:
                    asyncio.run(result)
        except BaseException:
            logger.exception("A subscriber raised on a notice of kind %r. The enactment goes on.", notice.kind)
