"""The secrets that a server's URL and headers may hold, and keeping them out of messages and the log."""

import base64
from collections.abc import Iterable, Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from enactor.engine.redaction import HIDDEN, hide_credentials

SHORTEST_SECRET = 8
"""A shorter value is a flag, a version or an ordinary word. Hiding each `1` would garble a message."""


def without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def basic_token(url: str) -> str | None:
    """The URL's user and password, as a header carries them."""
    parts = urlsplit(url)
    login = unquote(f"{parts.username}:{parts.password or ''}")
    return base64.b64encode(login.encode()).decode() if parts.username or parts.password else None


def secrets_in(url: str, headers: Mapping[str, str]) -> list[str]:
    """The login, the query's values and the headers' values, in each form in which a server might quote them."""
    parts = urlsplit(url)
    login = parts.password or parts.username or ""
    in_query = [pair.partition("=")[2] or pair for pair in parts.query.split("&")]
    decoded = [*map(unquote, in_query), *(value for _, value in parse_qsl(parts.query))]
    in_headers = [word for value in headers.values() for word in (value, value.rpartition(" ")[2])]
    return [*filter(None, [basic_token(url), login, unquote(login)]), *long_enough([*in_query, *decoded, *in_headers])]


def long_enough(candidates: Iterable[str]) -> list[str]:
    """Of values that may or may not be secrets, those that are worth hiding."""
    return [each for each in candidates if len(each) >= SHORTEST_SECRET]


def scrub(text: str, secrets: Iterable[str]) -> str:
    """Hide these secrets, and any other that `hide_credentials` recognises by its form."""
    for secret in sorted(secrets, key=len, reverse=True):  # One may be a part of another.
        text = text.replace(secret, HIDDEN)
    return hide_credentials(text)
