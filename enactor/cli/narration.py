"""A run as it happens: the model's words, each call as it starts, and a glimpse of each result."""

from datetime import datetime
from typing import Any

from enactor.cli.wording import call_line, result_lines
from enactor.database import Database
from enactor.drivers.human.screen import Screen, Span, one_line
from enactor.engine.log.events import Kind, position
from enactor.engine.log.reading import Entry
from enactor.engine.runtime.subscriptions import Notice, Preview
from enactor.inbox import call_in
from enactor.nets.messages import Call, Message, Result
from enactor.run import Run

_DECISIONS = {"approve": "Approved", "deny": "Denied"}


class Narrator:
    """Give it each notice in order. It works on stored history too, where there are no previews.

    `speech` is whether to tell what the model says, and `firings` whether to name the net's other firings.
    """

    def __init__(self, screen: Screen, database: Database, *, speech: bool = True, firings: bool = False) -> None:
        self._screen, self._database, self._speech, self._firings = screen, database, speech, firings
        self._calls: dict[tuple[str, str], Call] = {}
        """By enactment and token id."""
        self._spoken: list[str] = []
        self._channel = self._last_failure = ""
        self._just_started: Call | None = None
        self.has_told_answer = False

    def tell(self, notice: Notice) -> None:
        if isinstance(notice, Preview):
            self._stream(notice)
        elif notice.kind == Kind.CREATED:
            self._line((f"Run {notice.enactment}", "dim"))
        elif notice.kind == Kind.STARTED:
            self._started(notice)
        elif notice.kind == Kind.FIRED:
            self._fired(notice)
        elif notice.kind == Kind.DOUBTED:
            self.give_way()
        elif notice.kind == Kind.RELEASED:
            self._released(notice)

    def give_way(self) -> None:
        """Something else is about to be written, so the next result has to name its call."""
        self._just_started = None

    def _stream(self, preview: Preview) -> None:
        if not self._speech:
            return
        if preview.channel != self._channel:
            self._screen.end_line()
        self._channel, self._just_started = preview.channel, None
        self._screen.write((preview.text, "" if preview.channel == "text" else "dim italic"))
        if preview.channel == "text":
            self._spoken.append(preview.text)

    def _started(self, entry: Entry) -> None:
        token = next(iter(entry.details["options"].values())).get("pending")
        if isinstance(token, str) and (call := self._call_at(entry, token)):
            self._line(("> ", "cyan"), (call_line(call, self._screen.width - 3), "cyan"))
            self._just_started = call

    def _fired(self, entry: Entry) -> None:
        put = {token["place"]: token["value"] for token in entry.details["put"]}
        self._remember_calls(entry)
        verb, _, lapse = (entry.transition or "").partition("_at_")
        if self._firings:
            self._line(f"{entry.transition}", (f"  {entry.actor}", "dim"))
        elif entry.transition in ("think_tool", "think_answer"):
            self._said(Message.model_validate(put["dialog"]["appended"][-1]))
        elif verb in _DECISIONS:
            how = "at its deadline" if lapse else f"by {entry.actor}"
            self._line((f"{_DECISIONS[verb]} {how}.", "dim"))
        elif "tool_result" in put:
            self._result(self._call_at(entry, entry.details["took"][0]), put["tool_result"])
        for token in entry.details["took"]:
            self._calls.pop((entry.enactment, token), None)

    def _said(self, message: Message) -> None:
        """Previews can be missing or fall short, and it is the recorded message that counts."""
        spoken, self._spoken, self._last_failure = "".join(self._spoken), [], ""
        if not self._speech:
            return
        if not spoken or not message.text.startswith(spoken):
            self._screen.end_line()
        if spoken.strip() != message.text.strip():
            self._screen.write(message.text.removeprefix(spoken))
        self._screen.end_line()
        if message.partial:
            self._line(("The reply was cut short.", "yellow"))
        self.has_told_answer = not message.calls

    def _result(self, call: Call | None, settled: Any) -> None:
        if call is not None and call is not self._just_started:  # Parallel calls end in any order.
            self._line((f"< {call_line(call, self._screen.width - 3)}", "dim cyan"))
        self._screen.quote(result_lines(Result.model_validate(settled["result"]), self._screen.width - 5))
        self._just_started = None

    def _released(self, entry: Entry) -> None:
        spoken, self._spoken = self._spoken, []
        if "failures" not in entry.details:
            return
        reason = entry.details["reason"]
        cause = "It failed again." if reason == self._last_failure else one_line(reason)
        dropped = " The text above does not count." if spoken else ""
        seconds = (datetime.fromisoformat(entry.details["not_before"]) - entry.at).total_seconds()
        delay = f" in {seconds:.0f} s" if seconds >= 2 else ""
        self._line((f"{cause}{dropped} Retrying{delay} (attempt {entry.details['failures'] + 1}).", "yellow"))
        self._last_failure = reason

    def _call_at(self, entry: Entry, token: str) -> Call | None:
        if (entry.enactment, token) not in self._calls:  # Then it was made before this narrator began.
            seq, _ = position(token)
            for maker in Run(self._database, entry.enactment).log.history(seq - 1, seq):
                self._remember_calls(maker)
        return self._calls.get((entry.enactment, token))

    def _remember_calls(self, entry: Entry) -> None:
        for token in entry.details["put"]:
            if call := call_in(token["value"]):
                self._calls[entry.enactment, token["id"]] = call

    def _line(self, *spans: Span) -> None:
        self._just_started = None
        self._screen.line(*spans)
