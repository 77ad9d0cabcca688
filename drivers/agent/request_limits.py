"""Waiting until a model's limit has room for a request. The store keeps the count, so all processes share it."""

import asyncio
import logging
from collections import deque
from functools import partial
from weakref import WeakValueDictionary

from enactor.engine.log.store import Store
from enactor.engine.runtime.threads import settle, start_thread

LONGEST_SLEEP_SECONDS = 1.0
"""A waiting request asks again this often, since the limit may have been raised or removed."""

logger = logging.getLogger("enactor")

_queues: WeakValueDictionary[tuple[object, ...], deque[asyncio.Future[None]]] = WeakValueDictionary()
"""The requests of one event loop go in the order that they came, and only the first of them asks the store."""


async def wait_for_room(store: Store, model: str) -> None:
    """Returns once the request has been counted. It must then be sent at once."""
    loop = asyncio.get_running_loop()
    queue = _queues.setdefault((loop, store, model), deque())
    queue.append(turn := loop.create_future())
    try:
        if turn is not queue[0]:
            await turn
        while store.may_limit(model) and (wait_ms := await start_thread(partial(store.admit_request, model))):
            logger.debug("A request to %s waits for its limit.", model)
            await asyncio.sleep(min(wait_ms / 1000, LONGEST_SLEEP_SECONDS))
    finally:
        if turn in queue:
            queue.remove(turn)
        while queue and not store.may_limit(model):  # All at once: a lock would let one go in each pass of the loop.
            settle(queue.popleft(), None)
        if queue:
            settle(queue[0], None)
