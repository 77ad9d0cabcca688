"""What the line editor adds to prompt_toolkit's prompt: the unfinished line of output, a hint, and escaping."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.layout import ConditionalContainer, FormattedTextControl, Window
from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput
from prompt_toolkit.layout.utils import explode_text_fragments

from enactor.drivers.terminal.screen import printable


def status_rows(tail: Callable[[], str], hint: Callable[[], str]) -> ConditionalContainer:
    """The rows above the prompt. `tail` is as a `Screen` wrote it, with its styles."""

    def content() -> StyleAndTextTuples:
        return [*_end_of(tail()), ("", "\n" if tail() and hint() else ""), ("ansibrightblack", hint())]

    window = Window(FormattedTextControl(content), wrap_lines=True, dont_extend_height=True)
    return ConditionalContainer(window, Condition(lambda: bool(tail() or hint())))


def _end_of(tail: str) -> StyleAndTextTuples:
    """As many of its last rows as fill half of the terminal. All of it is written out when its line ends."""
    characters = explode_text_fragments(to_formatted_text(ANSI(tail.replace("\t", "    "))))
    rows, columns = get_app().output.get_size()
    return characters[max(len(characters) // columns - rows // 2, 0) * columns :]


class SpelledOut(Processor):
    """Escapes control characters in the line being typed, since pasted text can hold anything."""

    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        characters = explode_text_fragments(transformation_input.fragments)
        shown: StyleAndTextTuples = [(each[0], printable(each[1])) for each in characters]
        starts = list(accumulate((len(each[1]) for each in shown), initial=0))
        return Transformation(
            shown, lambda index: starts[min(index, len(shown))], lambda column: bisect_right(starts, column) - 1
        )
