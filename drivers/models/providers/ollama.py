"""Asking Ollama for the size of its context window. It speaks chat completions otherwise."""

from contextlib import suppress
from urllib.parse import urlsplit

from enactor.drivers.models.http.capacity import Fetch
from enactor.drivers.models.http.errors import NotFound
from enactor.drivers.models.http.fields import as_count, as_objects, as_text, unpack
from enactor.drivers.models.http.settings import Settings


async def ollama_window(settings: Settings, fetch: Fetch, load: bool) -> int | None:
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
