"""What the line editor draws: the line of output that is still being written, a hint, and the line being typed."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.layout import BufferControl, ConditionalContainer, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.processors import (
    HighlightIncrementalSearchProcessor,
    Processor,
    TabsProcessor,
    Transformation,
    TransformationInput,
)
from prompt_toolkit.layout.utils import explode_text_fragments
from prompt_toolkit.widgets import SearchToolbar

from enactor.drivers.human.screen import printable

Text = Callable[[], str]


def footer(buffer: Buffer, tail: Text, prompt: Text, hint: Text) -> Layout:
    """`tail` is as a `Screen` wrote it, with its styles."""

    def prefix(line: int, wraps: int) -> StyleAndTextTuples:
        return [] if wraps else [("bold", " " * len(prompt()) if line else prompt())]

    search = SearchToolbar()
    control = BufferControl(
        buffer,
        input_processors=[HighlightIncrementalSearchProcessor(), _SpelledOut(), TabsProcessor(char1=" ", char2=" ")],
        include_default_input_processors=False,
        search_buffer_control=search.control,
        preview_search=True,
    )
    line = Window(control, get_line_prefix=prefix, wrap_lines=True, dont_extend_height=True)
    rows = [_row(tail, lambda: _end_of(tail())), _row(hint, lambda: [("ansibrightblack", hint())])]
    # The cursor is on the last row, so that after a kill the shell's prompt has nothing of ours to write over.
    return Layout(HSplit([*rows, line, search]), focused_element=line)


def _row(text: Text, content: Callable[[], AnyFormattedText]) -> ConditionalContainer:
    window = Window(FormattedTextControl(content), wrap_lines=True, dont_extend_height=True)
    return ConditionalContainer(window, Condition(lambda: bool(text())))


def _end_of(tail: str) -> StyleAndTextTuples:
    """As many of its last rows as fill half of the terminal. All of it is written out when its line ends."""
    characters = explode_text_fragments(to_formatted_text(ANSI(tail.replace("\t", "    "))))
    rows, columns = get_app().output.get_size()
    return characters[max(len(characters) // columns - rows // 2, 0) * columns :]


class _SpelledOut(Processor):
    """Pasted text can hold anything, and is shown like anyone else's."""

    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        characters = explode_text_fragments(transformation_input.fragments)
        shown: StyleAndTextTuples = [(each[0], printable(each[1])) for each in characters]
        starts = list(accumulate((len(each[1]) for each in shown), initial=0))
        return Transformation(
            shown, lambda index: starts[min(index, len(shown))], lambda column: bisect_right(starts, column) - 1
        )
