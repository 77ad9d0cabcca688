"""A fetched body as readable text."""

import codecs
import re

from enactor.drivers.tools.builtin.textfile import NotText, encoding_of

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_BINARY_TYPES = ("application/pdf", "audio/", "font/", "image/", "video/")
_UNREAD_TAGS = ("script", "style", "template", "svg")
_WEB_MEANINGS = {"iso-8859-1": "cp1252", "latin1": "cp1252"}
"""What the WHATWG Encoding Standard defines these names to mean."""


def readable(body: bytes, media_type: str, charset: str | None, *, cut: bool) -> str:
    """HTML as Markdown, and other text as it is. Anything binary is only named. Raises UnicodeError."""
    from bs4.dammit import EncodingDetector

    is_html = media_type in _HTML_TYPES or (not media_type and b"<html" in body[:1024].lower())
    try:
        if media_type.startswith(_BINARY_TYPES) and not media_type.endswith("+xml"):
            raise NotText
        text = _decode(body, charset or EncodingDetector.find_declared_encoding(body, is_html), cut=cut)
    except NotText:
        return f"[The response is binary ({media_type or 'no type given'}), not text.]"
    return (_markdown(text) if is_html else text) or "[The response has no text.]"


def _decode(body: bytes, declared: str | None, *, cut: bool) -> str:
    """As in a browser, a BOM outranks what is declared, and a bad byte in a declared encoding becomes U+FFFD."""
    try:
        encoding = encoding_of(body, _WEB_MEANINGS.get(declared.lower(), declared) if declared else None)
        "".encode(encoding.name)
    except (LookupError, ValueError):  # A name that means nothing declares nothing.
        return _decode(body, None, cut=cut)
    decoder = codecs.getincrementaldecoder(encoding.name)("replace" if declared or encoding.bom else "strict")
    return decoder.decode(body.removeprefix(encoding.bom), final=not cut)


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
