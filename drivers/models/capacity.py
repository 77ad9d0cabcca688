"""How many tokens a model's context window holds, from whoever will say."""

from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import urlsplit

from enactor.drivers.models.faults import NotFound
from enactor.drivers.models.fields import as_count, as_objects, as_text, unpack
from enactor.drivers.models.model import ModelError
from enactor.drivers.models.settings import Settings

Fetch = Callable[[str], Awaitable[str]]
Probe = Callable[[Settings, Fetch], Awaitable[int | None]]
"""Asks a server. None means that it cannot say yet, and NotFound that it never will."""


class Capacity:
    """The figure in the settings, or else the latest that the server has revealed."""

    def __init__(self, settings: Settings, probe: Probe | None, fetch: Fetch) -> None:
        self._given = settings.context_tokens
        self._probe = partial(probe, settings, fetch) if probe else None
        self._learned: int | None = None
        self._worth_asking = True

    async def tokens(self) -> int | None:
        if self._probe and self._worth_asking and not (self._given or self._learned):
            try:
                self.learn(await self._probe())
            except NotFound:
                self._probe = None
            except ModelError:
                self._worth_asking = False
        return self._given or self._learned

    def learn(self, tokens: int | None) -> None:
        self._learned = tokens or self._learned

    def note_reply(self) -> None:
        """A server that failed to answer is not waited for again until it has shown that it is up."""
        self._worth_asking = True


async def loaded_by_ollama(settings: Settings, fetch: Fetch) -> int | None:
    """Ollama sizes the window when it loads a model, so it has no figure before the first request."""
    base = urlsplit(settings.base_url)
    root = base.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
    listing = unpack(await fetch(base._replace(path=f"{root}/api/ps").geturl()))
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
