"""From bytes to XML elements without their namespaces. A DTD is refused, so no entity is expanded or fetched."""

import json
import re
from itertools import count
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from enactor.engine.interchange.pnml.model import MAX_DOCUMENT_BYTES, MAX_ELEMENTS, Unreadable

_DECLARED = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)["']""")


def parse(document: bytes | str) -> Element:
    if len(document) > MAX_DOCUMENT_BYTES:
        raise Unreadable(f"it is over the limit of {MAX_DOCUMENT_BYTES // 2**20} MB")
    text = (document if isinstance(document, str) else _decoded(document)).lstrip("\ufeff")
    if not text.strip():
        raise Unreadable("it is empty")
    if text.count("=") > 2 * MAX_ELEMENTS:  # The parser gathers an element's attributes before they can be counted.
        raise Unreadable(f"it has over {2 * MAX_ELEMENTS:,} XML attributes, which is the limit")
    tree, parser, numbers = TreeBuilder(), expat.ParserCreate("utf-8"), count(1)

    def start(tag: str, attributes: dict[str, str]) -> None:
        if next(numbers) > MAX_ELEMENTS:
            raise Unreadable(f"it has over {MAX_ELEMENTS:,} XML elements, which is the limit")
        tree.start(tag.rpartition(":")[2], attributes)

    parser.buffer_text = True  # Or each line and each character reference is a string of its own.
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: tree.end(tag.rpartition(":")[2])
    parser.CharacterDataHandler = tree.data
    parser.StartDoctypeDeclHandler = _refuse_doctype
    markup = text.lstrip()
    try:
        parser.Parse(markup.encode(errors="surrogatepass"), True)
    except expat.ExpatError as error:
        line = error.lineno + text.count("\n", 0, len(text) - len(markup))
        raise Unreadable(f"it is not XML, as PNML is: {expat.ErrorString(error.code)} at line {line}") from None
    return tree.close()


def _decoded(data: bytes) -> str:
    encoding = _encoding(data)
    try:
        return data.decode(encoding)
    except LookupError:
        raise Unreadable(f"it declares the unknown encoding {encoding!r}") from None
    except UnicodeError as error:
        raise Unreadable(f"it is not {encoding} text ({error}); if it is PNML, declare its encoding") from None


def _encoding(data: bytes) -> str:
    if (detected := json.detect_encoding(data)) != "utf-8":  # By a byte order mark or zero bytes, as for XML too.
        return detected
    declared = match[1].decode() if (match := _DECLARED.match(data)) else "utf-8"
    # .NET declares UTF-16 in text that is then saved as UTF-8. A declaration that reads as ASCII is not in UTF-16.
    return "utf-8" if declared.lower().startswith(("utf-16", "utf-32")) else declared


def _refuse_doctype(name: str, *_: object) -> NoReturn:
    raise Unreadable(f"it has a DTD (<!DOCTYPE {name}>), which PNML does not use and which could expand entities")
