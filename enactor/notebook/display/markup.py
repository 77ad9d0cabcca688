"""The pieces that every display is made of.

Jupyter takes scripts, style sheets, inline SVG and CSS variables out of a notebook that it does not trust. So styles
are inline, text takes the page's colour, and each tint is translucent, which suits a light page and a dark one alike.
A `str` is escaped wherever it goes; only `Markup` is not. Jinja2 is not used: with inline styles, each of
these functions would be a macro of the same size.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from markupsafe import Markup

from enactor.drivers.terminal.screen import one_line, printable
from enactor.views.wording import COLOURS, counted

T = TypeVar("T")

ROWS_SHOWN = 50
LINE_CHARS = 160
TEXT_CHARS = 2000
TEXT_LINES = 30

GREY, GREEN, BLUE, AMBER, RED = "128,128,128", "46,160,67", "56,139,253", "219,154,4", "248,81,73"

_TONES = {"green": GREEN, "cyan": BLUE, "yellow": AMBER, "red": RED}
_RULE = f"1px solid rgba({GREY},0.3)"
_MONOSPACE = "font-family:Menlo,Consolas,monospace;font-size:12px"
_CELL = "text-align:left;vertical-align:baseline;padding:4px 14px 4px 0;border:0"
_NARROW = f"{_CELL};max-width:none;white-space:nowrap"
_WIDE = f"{_CELL};width:100%;max-width:0;min-width:200px"
"""Without a maximum, one long word would widen the table instead of wrapping."""

Piece = str | None
"""Text, `Markup`, or nothing."""


def element(name: str, style: str, *content: Piece, direction: str | None = None) -> Markup:
    """An inline element is always given a direction, so that right-to-left text in it cannot reorder its neighbours.

    That is an attribute because Jupyter takes `unicode-bidi:isolate` out of a style.
    """
    inner = Markup().join(each if isinstance(each, Markup) else printable(each) for each in content if each)
    direction = direction or ("ltr" if name in ("span", "b") else None)
    isolation = Markup(' dir="{}"').format(direction) if direction else ""
    return Markup('<{0} style="{1}"{2}>{3}</{0}>').format(name, style, isolation, inner)


def card(title: str, *body: Piece, state: str | None = None, facts: str = "") -> Markup:
    """The frame of a display. Its classes keep MathJax from reading a `$` in it."""
    head = element("b", "margin-right:8px;font-size:14px", title), state and badge(state), " ", faint(facts)
    style = f"border:{_RULE};border-radius:6px;padding:10px 14px;max-width:920px;font-size:13px;line-height:1.5"
    framed = element("div", style, element("div", "", *head), *(block(each) for each in body if each))
    return Markup('<div class="tex2jax_ignore mathjax_ignore">{}</div>').format(framed)


def block(*content: Piece) -> Markup:
    return element("div", "margin-top:6px;overflow:auto", *content)


def section(title: str, *content: Piece) -> Markup | None:
    """Nothing, if it has no content."""
    return element("div", "", block(element("b", "", title)), *content) if any(content) else None


def badge(word: str, tone: str | None = None) -> Markup:
    tone = tone or (_TONES[COLOURS[word]] if word in COLOURS else GREY)
    tint = f"background-color:rgba({tone},0.22)"
    style = f"{tint};border-radius:10px;padding:1px 8px;margin-right:4px;font-size:12px;white-space:nowrap"
    return element("span", style, word.replace("_", " "))


def faint(*content: Piece) -> Markup:
    return element("span", "opacity:0.7", *content)


def code(value: str, limit: int = LINE_CHARS) -> Markup:
    """A value on one line, in monospace, cut to `limit` characters."""
    return element("span", f"{_MONOSPACE};white-space:pre-wrap;word-wrap:break-word", one_line(value, limit))


def passage(text: str, *, monospace: bool = False) -> Markup:
    """Text with its lines as they are. A long one is cut, with a note."""
    text = text.replace("\r\n", "\n")
    kept = "\n".join(text[:TEXT_CHARS].split("\n")[:TEXT_LINES])
    note = faint(f"\n... {counted(len(text) - len(kept), 'more character')}") if kept != text else None
    return verbatim(kept, note, monospace=monospace)


def verbatim(*content: Piece, monospace: bool = False) -> Markup:
    """Text with its white space kept. Prose takes the direction of its own script; monospace is left to right."""
    style = f"{_MONOSPACE + ';' if monospace else ''}white-space:pre-wrap;word-wrap:break-word"
    return element("div", style, *content, direction="ltr" if monospace else "auto")


def aside(tone: str, *content: Piece) -> Markup:
    style = f"border-left:3px solid rgb({tone});background-color:rgba({tone},0.08);padding:5px 10px;margin-top:4px"
    return element("div", style, *content)


def table(rows: Iterable[Sequence[Piece]], headings: Sequence[str] = ()) -> Markup | None:
    """The last column takes what room is left. Nothing, if there are no rows."""

    def row(name: str, cells: Sequence[Piece], rule: str) -> Markup:
        styles = [_NARROW] * (len(cells) - 1) + [_WIDE]
        drawn = (element(name, style, cell) for style, cell in zip(styles, cells, strict=True))
        return element("tr", f"background-color:transparent;border-top:{rule}", *drawn)

    if not (body := [row("td", cells, _RULE if n or headings else "0") for n, cells in enumerate(rows)]):
        return None
    head = row("th", [faint(each) for each in headings], "0") if headings else None
    style = "border-collapse:collapse;table-layout:auto;width:100%;margin:0;font-size:13px;color:inherit"
    return element("table", style, head, *body)


def abridged(items: Sequence[T], noun: str, draw: Callable[[Sequence[T]], Piece], most: int = ROWS_SHOWN) -> Piece:
    """All the items or, if there are too many, the first and the last with a note between them."""
    if len(items) <= most:
        return draw(items) if items else None
    note = block(faint(f"... {counted(len(items) - most, noun)} left out ..."))
    return element("div", "", draw(items[: most // 2]), note, draw(items[-most // 2 :]))


def stacked(pieces: Iterable[Piece]) -> Markup:
    return element("div", "", *(element("div", "", each) for each in pieces))
