"""Asking the person at the terminal.

They are a client of the mailbox like anyone else. They hold no claim on a question while they think, so
another process, a deadline or a cancel can close it first, and then they are told so.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pydantic import JsonValue

from enactor.drivers.human.keyboard import Keyboard
from enactor.drivers.human.questions import (
    Previewer,
    Question,
    is_approval,
    is_review,
    no_preview,
    present,
    present_call,
    previewer_for,
)
from enactor.drivers.human.screen import Screen, one_line
from enactor.engine.errors import BadInput, Stale
from enactor.engine.log.store import IN_DOUBT
from enactor.nets.agent.messages import Call


class Human:
    def __init__(self, screen: Screen, keyboard: Keyboard, preview: Previewer = no_preview) -> None:
        self._screen, self._keyboard, self._preview = screen, keyboard, preview

    def can_answer(self, question: Question) -> bool:
        is_known = question.kind == IN_DOUBT or is_approval(question) or is_review(question)
        return is_known and not self._keyboard.has_ended

    def ask(self, question: Question, meanwhile: Callable[[], object]) -> None:
        """Return when the question is closed, by anyone, or input ends.

        `meanwhile` is called while it waits. It raises Stale once the question is closed, or another error to give up.
        """
        interview = _Interview(self._screen, self._keyboard, meanwhile)
        self._screen.line()
        present(self._screen, question, self._preview)
        with suppress(EOFError):
            try:
                if question.call and is_approval(question):
                    interview.approval(question, question.call, previewer_for(question, self._preview))
                elif is_review(question):
                    interview.review(question)
                else:
                    interview.doubt(question)
            except Stale as closed:
                self._screen.line((str(closed), "yellow"))


class _Interview:
    """The prompts that lead to one decision. One that is refused as bad input is asked for again."""

    def __init__(self, screen: Screen, keyboard: Keyboard, watch: Callable[[], object]) -> None:
        self._screen, self._keyboard, self._watch = screen, keyboard, watch

    def approval(self, question: Question, call: Call, preview: Previewer) -> None:
        shown = call
        while True:
            with self._showing_refusal():
                match self._choose("Run it?", "yes", "no", "edit"):
                    case "yes":
                        return question.approve(arguments=None if shown is call else shown.arguments)
                    case "no":
                        return question.deny(self._note())
                    case _:
                        shown = self._edit(shown)
                        self._screen.line((f"Edited: {one_line(shown.name)}", "bold yellow"))
                        present_call(self._screen, shown, preview)

    def review(self, question: Question) -> None:
        while True:
            with self._showing_refusal():
                match self._choose("Go ahead?", "yes", "no", "say what to do instead"):
                    case "yes":
                        return question.approve()
                    case "no":
                        return question.deny(self._note())
                    case _:
                        return question.override(self._read("Instead: "))

    def doubt(self, question: Question) -> None:
        lead, choices = "It may have had its effect.", ["retry", "give the result", "fail"]
        if question.recorded is not None:
            lead = f"In the original it gave {one_line(json.dumps(question.recorded, ensure_ascii=False))[:200]}."
            choices.insert(0, "use that")
        while True:
            with self._showing_refusal():
                match self._choose(lead, *choices):
                    case "use that":
                        return question.resolve(recorded=True)
                    case "retry":
                        return question.resolve(retry=True)
                    case "fail":
                        return question.resolve(fail=self._read("Why (Enter for no reason): ").strip() or True)
                    case _:
                        return question.resolve(result=self._read("The result: "))

    @contextmanager
    def _showing_refusal(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self._screen.line((str(error), "red"))

    def _note(self) -> str:
        return self._read("A note for the model (Enter for none): ").strip()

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
        """There is no default."""
        prompt = f"{lead} {', '.join(f'[{choice[0]}]{choice[1:]}' for choice in choices)}: "
        while True:
            typed = self._read(prompt).strip().lower()
            for choice in choices:
                if typed in (choice[0], choice.partition(" ")[0], choice):
                    return choice
            if typed in ("/exit", "exit", "quit"):
                self._keyboard.end()
                raise EOFError
            if typed:
                self._screen.line(("That is none of the choices, and was not sent. Answer this first.", "yellow"))

    def _read(self, prompt: str) -> str:
        return self._keyboard.answer(prompt, self._watch)
