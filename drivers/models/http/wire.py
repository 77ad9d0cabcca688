"""What a protocol supplies to be spoken over HTTP, and the help it gets. Nothing here does I/O.

A wire's errors are plain statements that may quote the server at any length. The HTTP layer hides the
secrets in them, shortens them, and adds the model's name and what to try.
"""

import re
from collections.abc import Mapping
from typing import Any, Protocol
from urllib.parse import urlsplit

from enactor.drivers.models.http.fields import Json
from enactor.drivers.models.http.reading import Reader
from enactor.drivers.models.model import Request


class Wire(Protocol):
    """One protocol, set up for one model."""

    def url(self) -> str:
        """Where requests are posted."""

    def headers(self, key: str | None) -> dict[str, str]: ...

    def body(self, request: Request) -> Json: ...

    def reader(self, request: Request) -> Reader: ...


def versioned_url(base_url: str, version: str, route: str) -> str:
    """The address of `route`. The base URL may end with the route, with a version of its own, or with neither."""
    base = urlsplit(base_url)
    root = base.path.rstrip("/").removesuffix(route)
    has_version = re.search(r"/v\d+((alpha|beta)\d*)?$", root)
    return base._replace(path=root + ("" if has_version else version) + route).geturl()


def patched(body: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    """The body with a user's `extra` fields merged in, object by object. A field set to None is left out."""
    merged = dict(body)
    for name, value in extra.items():
        ours = merged.get(name)
        merged[name] = patched(ours, value) if isinstance(ours, dict) and isinstance(value, dict) else value
    return {name: value for name, value in merged.items() if value is not None}
