"""A run as it happens: the model's words, each call as it starts, and a glimpse of each result."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from enactor.cli.interactive.streamed_reply import StreamedReply
from enactor.cli.text.spans import result_lines
from enactor.database import Database, session_of
from enactor.drivers.human.screen import Screen, Span, one_line
from enactor.engine.log.events import Kind, position
from enactor.engine.log.reading import Entry
from enactor.engine.runtime.subscriptions import Notice, Preview
from enactor.nets.agent.calls import call_in
from enactor.nets.agent.messages import Call, Message, Result
from enactor.session.handle import Handle
from enactor.views.wording import call_line, counted

_DECISIONS = {
    "approve": "Approved",
    "deny": "Denied",
    "approve_proposal": "Approved",
    "reject_proposal": "Rejected",
    "manual_input": "Set aside",
}
_REPLIES = ("think_tool", "think_answer", "propose_call", "reject_answer")
_MESSAGES = {"append_steering": "Steering", "append_follow_up": "Message"}


class Narrator:
    """Give it each notice in order. It works on stored history too, where there are no previews.

    `speech` is whether to tell what the model says, and `firings` whether to name the net's other firings.
    Sub-agents work side by side, so only their calls are told, each under its sub-agent's name.
    """

    def __init__(self, screen: Screen, database: Database, *, speech: bool = True, firings: bool = False) -> None:
        self._screen, self._database, self._firings = screen, database, firings
        self._speech = StreamedReply(screen) if speech else None
        self._calls: dict[tuple[str, str], Call] = {}
        """By enactment and token id."""
        self._typed: list[str] = []
        self._last_failure = ""
        self._just_started: Call | None = None
        self.has_told_answer = False
        self.is_tidying = False
        """The next interruption only closes a turn that had stopped already, and is no news."""

    def tell(self, notice: Notice) -> None:
        if isinstance(notice, Preview):
            if speech := self._speech_in(notice):
                speech.stream(notice)
                self.give_way()
        elif notice.kind == Kind.CREATED:
            self._line(notice, ("Started." if _lead(notice) else f"Run {notice.enactment}", "dim"))
        elif notice.kind == Kind.STARTED:
            self._started(notice)
        elif notice.kind == Kind.FIRED:
            self._fired(notice)
        elif notice.kind == Kind.DOUBTED:
            self.give_way()
        elif notice.kind == Kind.RELEASED:
            self._released(notice)
        elif notice.kind in (Kind.FAILED, Kind.PAUSED) and (speech := self._speech_in(notice)) and speech.drop():
            self._line(notice, ("The text above does not count.", "yellow"))

    def give_way(self) -> None:
        """Something else is about to be written, so the next result has to name its call."""
        self._just_started = None

    def pass_over(self, message: str) -> None:
        """This message was typed here, and is on the screen already."""
        self._typed.append(message)

    def _started(self, entry: Entry) -> None:
        token = next(iter(entry.details["options"].values())).get("pending")
        if isinstance(token, str) and (call := self._call_at(entry, token)):
            self._call_line(entry, "> ", call, "cyan")
            self._just_started = call

    def _fired(self, entry: Entry) -> None:
        self._remember_calls(entry)
        if self._firings:
            self._line(entry, f"{entry.transition}", (f"  {entry.actor}", "dim"))
        else:
            self._agent_fired(entry, entry.transition or "", entry.details.get("free", {}))
        for token in entry.details["took"]:
            self._calls.pop((entry.enactment, token), None)

    def _agent_fired(self, entry: Entry, transition: str, free: Mapping[str, Any]) -> None:
        put = {token["place"]: token["value"] for token in entry.details["put"]}
        verb, _, lapse = transition.partition("_at_")
        speech = self._speech_in(entry)
        if transition in _REPLIES:
            self._said(entry, Message.model_validate(free.get("reply") or free["answer"]))
        elif transition in _MESSAGES:
            self._was_sent(entry, _MESSAGES[transition], Message.model_validate(free["message"]).text)
        elif verb in _DECISIONS:
            how = "at its deadline" if lapse else f"by {entry.actor}"
            self._line(entry, (f"{_DECISIONS[verb]} {how}.", "dim"))
        elif transition == "inject_steering" and speech and speech.cut_off():
            self._line(entry, ("The reply above was dropped for the new message.", "yellow"))
        elif transition == "interrupt":
            self._interrupted(entry)
        elif transition == "compact":
            summed_up = counted(free["start"], "message")
            self._line(entry, (f"Compacted: the model now sees a summary in place of the first {summed_up}.", "dim"))
        elif "tool_result" in put:
            self._result(entry, Result.model_validate(put["tool_result"]["result"]))

    def _said(self, entry: Entry, message: Message) -> None:
        self._last_failure = ""
        if not (speech := self._speech_in(entry)):
            return
        speech.settle(message.text)
        self.give_way()
        if message.failure:
            self._line(entry, ("The turn failed: ", "bold red"), one_line(message.failure))
        elif message.partial:
            self._line(entry, ("The reply was cut short.", "yellow"))
        if entry.transition == "reject_answer":
            self._line(entry, ("That answer is not of the type wanted, so it goes back to the model.", "yellow"))
        if "rivals" in (entry.details.get("notes") or ()):
            self._line(entry, (f"({one_line(entry.actor)} won the race)", "dim"))
        self.has_told_answer = entry.transition == "think_answer"

    def _interrupted(self, entry: Entry) -> None:
        if speech := self._speech_in(entry):
            speech.cut_off()
        if not self.is_tidying:
            self._line(entry, ("Interrupted.", "yellow"))
        self.is_tidying = False

    def _was_sent(self, entry: Entry, kind: str, text: str) -> None:
        if text in self._typed:
            self._typed.remove(text)
        elif self._speech:
            self._line(entry, (f"{kind} from {entry.actor}:", "magenta"))
            self._screen.quote(text.split("\n"))

    def _result(self, entry: Entry, result: Result) -> None:
        call, transition = self._call_at(entry, entry.details["took"][0]), entry.transition or ""
        if call and transition.startswith("abandon_"):
            self._call_line(entry, "Dropped: ", call, "dim")
            return
        if call and transition.startswith("use_"):  # The agent's own memory answers at once, with no start.
            self._call_line(entry, "> ", call, "cyan")
        elif call and call is not self._just_started:  # Parallel calls end in any order.
            self._call_line(entry, "< ", call, "dim cyan")
        indent = "  " * (entry.enactment.count("/") + 1)
        self._screen.quote(result_lines(result, self._screen.width - len(indent) - 3), indent)
        self.give_way()

    def _released(self, entry: Entry) -> None:
        if "failures" not in entry.details:
            return
        speech = self._speech_in(entry)
        reason = entry.details["reason"]
        cause = "It failed again." if reason == self._last_failure else one_line(reason)
        dropped = " The text above does not count." if speech and speech.drop() else ""
        seconds = (datetime.fromisoformat(entry.details["not_before"]) - entry.at).total_seconds()
        delay = f" in {seconds:.0f} s" if seconds >= 2 else ""
        attempt = entry.details["failures"] + 1
        self._line(entry, (f"{cause}{dropped} Retrying{delay} (attempt {attempt}).", "yellow"))
        self._last_failure = reason

    def _call_at(self, entry: Entry, token: str) -> Call | None:
        if (entry.enactment, token) not in self._calls:  # Then it was made before this narrator began.
            seq, _ = position(token)
            for maker in Handle(session_of(self._database), entry.enactment).log.history(seq - 1, seq):
                self._remember_calls(maker)
        return self._calls.get((entry.enactment, token))

    def _remember_calls(self, entry: Entry) -> None:
        for token in entry.details["put"]:
            if call := call_in(token["value"]):
                self._calls[entry.enactment, token["id"]] = call

    def _speech_in(self, notice: Notice) -> StreamedReply | None:
        return None if _lead(notice) else self._speech

    def _call_line(self, entry: Entry, mark: str, call: Call, style: str) -> None:
        self._line(entry, (mark + call_line(call, self._screen.width - len(_lead(entry) + mark) - 1), style))

    def _line(self, entry: Entry, *spans: Span) -> None:
        self.give_way()
        self._screen.line((_lead(entry), "magenta"), *spans)


def _lead(notice: Notice) -> str:
    """What a line about a sub-agent begins with."""
    _, *path = notice.enactment.split("/")
    return f"{'  ' * len(path)}[sub-agent {path[-1][:6]}] " if path else ""
