"""A fetched body as readable text."""

import contextlib
import io
import re

from enactor.drivers.tools.textfile import NotText, detect

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_BINARY_TYPES = ("application/pdf", "audio/", "font/", "image/", "video/")
_UNREAD_TAGS = ("script", "style", "template", "svg")


def readable(body: bytes, media_type: str, charset: str | None, *, cut: bool) -> str:
    """HTML as Markdown, and other text as it is. Anything binary is only named."""
    from bs4.dammit import EncodingDetector

    if cut:  # Half a character at the end would make UTF-8 look like Windows-1252.
        body = re.sub(rb"[\xc2-\xf4][\x80-\xbf]{0,2}\Z", b"", body)
    is_html = media_type in _HTML_TYPES or (not media_type and b"<html" in body[:1024].lower())
    try:
        if media_type.startswith(_BINARY_TYPES) and not media_type.endswith("+xml"):
            raise NotText
        text = _decode(body, charset or EncodingDetector.find_declared_encoding(body, is_html))
    except NotText:
        return f"[The response is binary ({media_type or 'no type given'}), not text.]"
    return (_markdown(text) if is_html else text) or "[The response has no text.]"


def _decode(body: bytes, declared: str | None) -> str:
    """As in a browser, a BOM outranks what is declared, which outranks a guess."""
    if declared and not body.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        codec = "cp1252" if declared.lower() in ("iso-8859-1", "latin1", "us-ascii") else declared
        with contextlib.suppress(LookupError, ValueError):
            return body.decode(codec, "replace")
    encoding = detect(io.BytesIO(body))
    return body.removeprefix(encoding.bom).decode(encoding.name, "replace")


def _markdown(html: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    for element in page.find_all(_UNREAD_TAGS):
        element.extract()
    for image in page.find_all("img", src=re.compile("^data:")):
        image["src"] = ""
    converter = MarkdownConverter(heading_style="atx", escape_asterisks=False, escape_underscores=False)
    try:
        return converter.convert_soup(page).strip()
    except RecursionError:  # Tags that are never closed nest without end.
        return page.get_text("\n", strip=True)
