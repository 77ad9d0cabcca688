"""Asking the person at the terminal.

They are a client of the mailbox like anyone else. They hold no claim on a question while they think, so
another process, a deadline or a cancel can close it first, and then they are told so.
"""

import json
from collections.abc import Callable
from contextlib import suppress

from pydantic import JsonValue

from enactor.drivers.human.keyboard import Keyboard
from enactor.drivers.human.questions import Previewer, Question, is_approval, no_preview, present, present_call
from enactor.drivers.human.screen import Screen, one_line
from enactor.engine.errors import BadInput, Stale
from enactor.engine.store import IN_DOUBT
from enactor.nets.messages import Call


class Human:
    def __init__(self, screen: Screen, keyboard: Keyboard, preview: Previewer = no_preview) -> None:
        self._screen, self._keyboard, self._preview = screen, keyboard, preview
        self.has_left = False
        """Their input has ended."""

    def can_answer(self, question: Question) -> bool:
        return not self.has_left and (question.kind == IN_DOUBT or is_approval(question))

    def ask(self, question: Question, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Return when the question is closed, by anyone, or input ends. `meanwhile` may raise to give up sooner."""

        def watch() -> None:
            meanwhile()
            question.require_open()

        interview = _Interview(self._screen, self._keyboard, watch)
        self._screen.line()
        present(self._screen, question, self._preview)
        try:
            if question.call and is_approval(question):
                interview.approval(question, question.call, self._preview)
            else:
                interview.doubt(question)
        except Stale as closed:
            self._screen.line((str(closed), "yellow"))
        except EOFError:
            self.has_left = True
        finally:
            self._keyboard.discard()  # A half-typed answer must reach neither the next question nor the shell.
            self._screen.end_line()


class _Interview:
    """The prompts that lead to one decision. One that is refused as bad input is asked for again."""

    def __init__(self, screen: Screen, keyboard: Keyboard, watch: Callable[[], None]) -> None:
        self._screen, self._keyboard, self._watch = screen, keyboard, watch

    def approval(self, question: Question, call: Call, preview: Previewer) -> None:
        shown = call
        while True:
            try:
                match self._choose("Run it?", "yes", "no", "edit"):
                    case "yes":
                        return question.approve(arguments=None if shown is call else shown.arguments)
                    case "no":
                        return question.deny(self._read("A note for the model (Enter for none): ").strip())
                    case _:
                        shown = self._edit(shown)
                        self._screen.line((f"Edited: {one_line(shown.name)}", "bold yellow"))
                        present_call(self._screen, shown, preview)
            except BadInput as error:
                self._screen.line((str(error), "red"))

    def doubt(self, question: Question) -> None:
        while True:
            try:
                match self._choose("It may have had its effect.", "retry", "give the result", "fail"):
                    case "retry":
                        return question.resolve(retry=True)
                    case "fail":
                        return question.resolve(fail=self._read("Why (Enter for no reason): ").strip() or True)
                    case _:
                        return question.resolve(result=self._read("The result: "))
            except BadInput as error:
                self._screen.line((str(error), "red"))

    def _edit(self, call: Call) -> Call:
        self._screen.line(('Enter keeps a value. For several lines, type a JSON string: "one\\ntwo".', "dim"))
        arguments = {name: self._value(name, old) for name, old in call.arguments.items()}
        return call.model_copy(update={"arguments": arguments})

    def _value(self, name: str, old: JsonValue) -> JsonValue:
        if not (typed := self._read(f"{one_line(name)}: ")):
            return old
        with suppress(ValueError, RecursionError):
            value: JsonValue = json.loads(typed)
            if isinstance(value, str) or not isinstance(old, str):
                return value
        return typed

    def _choose(self, lead: str, *choices: str) -> str:
        """There is no default, and only what is typed from now on counts."""
        prompt = f"{lead} {', '.join(f'[{choice[0]}]{choice[1:]}' for choice in choices)}: "
        while True:
            self._keyboard.discard()
            typed = self._read(prompt).strip().lower()
            for choice in choices:
                if typed in (choice[0], choice.partition(" ")[0], choice):
                    return choice

    def _read(self, prompt: str) -> str:
        self._screen.end_line()
        self._screen.write((prompt, "bold"))
        line = self._keyboard.read_line(self._watch)
        self._screen.echoed("\n")
        return line
