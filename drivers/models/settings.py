"""How to reach one model and what to ask of it, checked once, with the secrets kept apart from the rest."""

import base64
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from enactor.engine.errors import BadInput

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_SECRET_FIELD = re.compile(r"api[-_]?key|secret|password|authorization|(access|auth)[-_]?token", re.I)
_SHORTEST_SECRET = 8
"""A shorter header or query value is a flag or a version. Hiding each `1` would garble an error."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    provider: str
    name: str
    base_url: str = field(repr=False)
    at_vendor: bool = False
    """The base URL is the vendor's own API, and not a gateway or a local server that speaks its protocol."""
    temperature: float | None = None
    max_output_tokens: int | None = None
    context_tokens: int | None = None
    timeout_seconds: float = 120
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    api_key: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise BadInput(f"Model {self.spec!r}: {problem}.")

    @property
    def spec(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def public_url(self) -> str:
        return without_secrets(self.base_url)

    @property
    def basic_token(self) -> str | None:
        """The base URL's user and password, as a header carries them."""
        url = urlsplit(self.base_url)
        login = unquote(f"{url.username}:{url.password or ''}")
        return base64.b64encode(login.encode()).decode() if url.username or url.password else None

    def public(self) -> dict[str, Any]:
        """The settings that are set and may be stored."""
        extra_body = {key: value for key, value in self.extra_body.items() if not _SECRET_FIELD.search(key)}
        fields = {
            "provider": self.provider,
            "name": self.name,
            "base_url": self.public_url,
            "temperature": self.temperature,
            "max_output_tokens": self.max_output_tokens,
            "context_tokens": self.context_tokens,
            "timeout_seconds": self.timeout_seconds,
            "extra_body": json.loads(json.dumps(extra_body)) or None,
        }
        return {key: value for key, value in fields.items() if value is not None}

    def scrub(self, text: str, *credentials: str | None) -> str:
        """Hide the secrets among these settings, and any more `credentials`, wherever `text` quotes them."""
        url = urlsplit(self.base_url)
        login = url.password or url.username or ""
        certain = [*credentials, self.api_key, self.basic_token, login, unquote(login)]
        possible = [
            *(word for value in self.headers.values() for word in (value, value.rpartition(" ")[2])),
            *(pair.partition("=")[2] or pair for pair in url.query.split("&")),
            *(value for _, value in parse_qsl(url.query)),
            *(str(value) for key, value in self.extra_body.items() if _SECRET_FIELD.search(key)),
        ]
        secrets = [*filter(None, certain), *(value for value in possible if len(value) >= _SHORTEST_SECRET)]
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "[hidden]")
        return text

    def _problem(self) -> str | None:
        if not self.name.strip() or not self.name.isprintable():
            return f"give the model's name, as in {self.provider}:NAME"
        if not _is_http_url(self.base_url):
            return "the base URL must look like http://host:port/v1 or https://host/v1"
        if self.temperature is not None and not (_is_number(self.temperature) and self.temperature >= 0):
            return f"temperature must be a number from 0 up, not {self.temperature!r}"
        for name in ("max_output_tokens", "context_tokens"):
            if problem := limit_problem(name, getattr(self, name)):
                return problem
        if not (_is_number(self.timeout_seconds) and self.timeout_seconds > 0):
            return f"timeout_seconds must be a number above 0, not {self.timeout_seconds!r}"
        for name, value in self.headers.items():
            if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
                return "a header's name must be one word, such as X-Team"
            if not fits_header(value):
                return f"header {name!r} must be one line of ASCII text, with no space at either end"
        if not _is_json_object(self.extra_body):
            return "extra_body must hold only JSON, under keys that are text"
        return None


def without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def limit_problem(name: str, limit: object) -> str | None:
    usable = limit is None or (type(limit) is int and limit > 0)
    return None if usable else f"{name} must be a whole number above 0, not {limit!r}"


def fits_header(value: object) -> bool:
    return isinstance(value, str) and _HEADER_VALUE.fullmatch(value) is not None


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        addressed = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return addressed and parts.scheme in ("http", "https") and url.isprintable() and " " not in url


def _is_json_object(fields: Mapping[str, Any]) -> bool:
    try:
        json.dumps(dict(fields), allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        return False
    return all(isinstance(key, str) for key in fields)
