"""An enactment's events as server-sent events: a follower's thread reads them, and the event loop sends them."""

import asyncio
import json
import threading
from collections.abc import AsyncIterator
from contextlib import closing
from dataclasses import asdict

from fastapi import Response
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool

from enactor.database import Database, session_of
from enactor.engine.runtime.subscriptions import Notice, Preview
from enactor.run import Run, handle_of
from enactor.session.follower import Follower

HEARTBEAT_SECONDS = 15
QUIET_SECONDS = 0.5
"""After this long with nothing to send, it looks whether there can be any more."""
BACKLOG = 256


def stream(database: Database, run: Run, after: int) -> Response:
    if _is_over(database, run, after):
        return Response(status_code=204)  # This tells an EventSource not to come back.
    return EventSourceResponse(_messages(database, run, after), ping=HEARTBEAT_SECONDS, sep="\n")


async def _messages(database: Database, run: Run, seq: int) -> AsyncIterator[ServerSentEvent]:
    with (
        closing(_Backlog()) as backlog,
        closing(Follower(handle_of(run), backlog.put, seq)) as follower,
        session_of(database).previews(run.id, backlog.put),
    ):
        yield ServerSentEvent(comment="open")
        while True:
            if (notice := await backlog.take(QUIET_SECONDS)) is None:
                if follower.is_closed or await run_in_threadpool(_is_over, database, run, seq):
                    return
            elif isinstance(notice, Preview):
                yield ServerSentEvent(json.dumps(asdict(notice)), event=notice.kind)
            else:
                yield ServerSentEvent(json.dumps(notice.json()), id=str(seq := notice.seq))


def _is_over(database: Database, run: Run, seq: int) -> bool:
    """Its status is `cancelled` as soon as that is in the mail, which is before its log says so."""
    if (summary := session_of(database).store.summary(run.id)) is None:
        return True
    return summary.status.ended and not handle_of(run).mail and seq >= run.summary.seq


class _Backlog:
    """From other threads to the loop. They wait while it is full, so a slow client costs no memory."""

    def __init__(self) -> None:
        self._loop, self._queue = asyncio.get_running_loop(), asyncio.Queue[Notice]()
        self._room, self._closed = threading.Semaphore(BACKLOG), False

    def put(self, notice: Notice) -> None:
        while not (self._closed or self._loop.is_closed()):
            if self._room.acquire(timeout=QUIET_SECONDS):
                self._loop.call_soon_threadsafe(self._queue.put_nowait, notice)
                return

    async def take(self, timeout_seconds: float) -> Notice | None:
        try:
            async with asyncio.timeout(timeout_seconds):
                notice = await self._queue.get()
        except TimeoutError:
            return None
        self._room.release()
        return notice

    def close(self) -> None:
        self._closed = True
