"""Whether a URL or a header can be sent. An HTTP library would quote it in its error, secrets included."""

import re
from urllib.parse import urlsplit

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")


def is_http_url(url: object) -> bool:
    if not (isinstance(url, str) and url.isprintable() and " " not in url):
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def is_header_value(value: object) -> bool:
    return isinstance(value, str) and _HEADER_VALUE.fullmatch(value) is not None


def header_problem(name: object, value: object) -> str | None:
    if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
        return "a header's name must be one word, such as X-Team"
    if not is_header_value(value):
        return f"header {name!r} must be one line of ASCII text, with no space at either end"
    return None
