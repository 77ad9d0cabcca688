"""How many tokens a model's context window holds, from whoever will say."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from enactor.drivers.models import sizes
from enactor.drivers.models.http.faults import NotFound, Overflow
from enactor.drivers.models.http.fields import as_count, as_objects, as_text, unpack
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.model import ModelError, Request

SMALLEST_WINDOW = 256
"""A request of no more tokens is sent without asking."""
ASSUMED_WINDOW = 4096
"""Ollama's default, for a server that does not tell its own."""

Fetch = Callable[[str, object], Awaitable[str]]
"""Takes an address, and JSON to post there or None."""
Probe = Callable[[Settings, Fetch, bool], Awaitable[int | None]]
"""Asks a server that silently drops what does not fit, and that is to load the model first if the flag is set.

None means that it cannot say yet, and NotFound that it never will.
"""


class Capacity:
    """The figure in the settings, or else the latest that the server has revealed."""

    def __init__(self, settings: Settings, probe: Probe | None, fetch: Fetch) -> None:
        self._given = settings.context_tokens
        self._probe = partial(probe, settings, fetch) if probe else None
        self._learned: int | None = None
        self._worth_asking = True
        self.truncates = probe is not None

    async def tokens(self) -> int | None:
        if self._probe and self._worth_asking and not (self._given or self._learned):
            try:
                self.learn(await self._probe(False))
            except NotFound:
                self._probe = None
            except ModelError:
                self._worth_asking = False
        return self._given or self._learned

    async def check(self, request: Request) -> None:
        """Raise the Overflow that a server which truncates would not. Its window can change, so it is asked anew."""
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
        """A server that failed to answer is not waited for again until it has shown that it is up."""
        self._worth_asking = True


async def loaded_by_ollama(settings: Settings, fetch: Fetch, load: bool) -> int | None:
    """Ollama sizes the window when it loads a model. A request with no prompt does only that."""
    base = urlsplit(settings.base_url)
    root = base.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
    if load:
        with suppress(NotFound):
            await fetch(base._replace(path=f"{root}/api/generate").geturl(), {"model": settings.name})
    listing = unpack(await fetch(base._replace(path=f"{root}/api/ps").geturl(), None))
    if "models" not in listing:
        raise NotFound("the server does not list its loaded models")
    for loaded in as_objects(listing["models"]):
        if _untagged(as_text(loaded.get("name"))) == _untagged(settings.name):
            if tokens := as_count(loaded.get("context_length")):
                return tokens
            raise NotFound("this Ollama is too old to report a window")
    return None


def _untagged(name: str) -> str:
    return name.lower().removesuffix(":latest")
