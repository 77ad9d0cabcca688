"""Whether a value stands whole in a text. `bob@corp.co` does not in `bob@corp.com`, nor `/tmp` in `~/tmp`.

What may stand beside a value is listed. Any other character joins it to its neighbour.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from string import ascii_lowercase, ascii_uppercase

_BREAK = r'[\s"`<>|\u00ab\u00bb\u201c-\u201e\u3001\u3002\u300c-\u300f\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f]'
"""Spaces, double quotes, angle brackets, bars, and the punctuation of Chinese and Japanese."""
_COMMA = r"(?:(?<!\d)[,;]|[,;](?!\d))"
_BEFORE = re.compile(rf"(?:{_BREAK}|{_COMMA}|\](?=\()|^)[(\[{{'\u2018]*(?:#|[$€£¥](?=\d))?")
_AFTER = re.compile(rf"(?:['\u2019]s|(?<=\d)[$€£¥])?[.,;:!?)\]}}'\u2019]*(?:\Z|{_BREAK}|{_COMMA})")
_MAX_BEFORE = 8

_ADDRESS = re.compile(r"[\w.+'-]+@[\w-]+(\.[\w-]+)+", re.ASCII)
_LOWER_CASE = str.maketrans(ascii_uppercase, ascii_lowercase)
"""`lower` would also turn look-alikes, such as the Kelvin sign, into ASCII."""
_CJK = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
"""These scripts put no space beside an address."""
_GROUPED_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: [A-Z\d]{4}){2,7}(?: [A-Z\d]{1,3})?\b")
_DIGITS = re.compile(r"-?[0-9]+(?:[.,][0-9]+)*")
_NUMBER = re.compile(r"-?(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?")
"""Not `1,5`, `007` or `1.2.3`, which can be read in more than one way."""


def holds(text: str, value: str | float) -> bool:
    if isinstance(value, bool):
        return False
    text = _with_ibans_joined(text)
    if isinstance(value, str) and _ADDRESS.fullmatch(value):
        text, value = _CJK.sub(" ", text).translate(_LOWER_CASE), value.lower()
    return any(_begins(text, start) and _AFTER.match(text, end) for start, end in _occurrences(text, value))


def _occurrences(text: str, value: str | float) -> Iterator[tuple[int, int]]:
    if not isinstance(value, str):
        number = Decimal(str(value))
        if f"{number:f}".partition(".")[0][-3:] not in text:  # Much quicker than reading each number in it.
            return
        for found in _DIGITS.finditer(text):
            if _NUMBER.fullmatch(found[0]) and Decimal(found[0].replace(",", "")) == number:
                yield found.span()
    elif any(map(str.isalnum, value)):  # Punctuation alone, such as `.` or `/`, is in most texts.
        value = _with_ibans_joined(value)
        for spelling in {value, re.sub(r"^https://(?=www\.)", "", value)}:
            yield from (found.span() for found in re.finditer(re.escape(spelling), text))


def _begins(text: str, start: int) -> bool:
    starts = range(start, max(start - _MAX_BEFORE, -1), -1)
    return any((found := _BEFORE.match(text, each)) and found.end() >= start for each in starts)


def _with_ibans_joined(text: str) -> str:
    return _GROUPED_IBAN.sub(lambda found: found[0].replace(" ", ""), text)
