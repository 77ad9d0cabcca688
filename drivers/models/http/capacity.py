"""The size of a model's context window: from its settings, from a probe, or from an overflow error."""

from collections.abc import Awaitable, Callable
from functools import partial

from enactor.drivers.models import sizes
from enactor.drivers.models.http.errors import NotFound, Overflow
from enactor.drivers.models.http.fields import Json
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.model import ModelError, Request

SMALLEST_WINDOW = 256
"""A request of no more tokens is sent without probing."""
ASSUMED_WINDOW = 4096
"""Ollama's default, for a server that does not report its window."""

Fetch = Callable[[str, Json | None], Awaitable[str]]
"""Takes an address, and JSON to post there or None."""
Probe = Callable[[Settings, Fetch, bool], Awaitable[int | None]]
"""Asks a server for the size of its window. Only servers that silently truncate a request need one.

The flag says to load the model first. It returns None if the size is not known yet, and raises NotFound if the
server will never report it.
"""


class Capacity:
    """The size in the settings, or else the latest that the server has reported."""

    def __init__(self, settings: Settings, probe: Probe | None, fetch: Fetch) -> None:
        self._given = settings.context_tokens
        self._probe = partial(probe, settings, fetch) if probe else None
        self._learned: int | None = None
        self._may_probe = True
        self.truncates = probe is not None

    async def tokens(self) -> int | None:
        if self._probe and self._may_probe and not (self._given or self._learned):
            try:
                self.learn(await self._probe(False))
            except NotFound:
                self._probe = None
            except ModelError:
                self._may_probe = False
        return self._given or self._learned

    async def check(self, request: Request) -> None:
        """Raise Overflow if the server would silently truncate. Its window can change, so it is probed each time."""
        if not self.truncates or (size := sizes.of_request(request, sizes.cautious)) <= SMALLEST_WINDOW:
            return
        if self._probe:
            try:
                self.learn(await self._probe(True))
            except ModelError as error:
                if error.retryable and size > (self._given or self._learned or ASSUMED_WINDOW):
                    raise
        known = min(filter(None, (self._given, self._learned)), default=None)
        if size > (window := known or ASSUMED_WINDOW):
            holds = f"holds {window:,}" if known else f"is taken to hold {window:,} unless context_tokens is given"
            raise Overflow(f"the request may be {size:,.0f} tokens, and the context window {holds}")

    def learn(self, tokens: int | None) -> None:
        self._learned = tokens or self._learned

    def note_reply(self) -> None:
        """After a failed probe, `tokens` does not probe again until the server has replied to a request."""
        self._may_probe = True
