"""A conversation: one enactment, followed turn after turn, and owned here in between."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from enactor.cli import signals
from enactor.cli.apps import App
from enactor.cli.context import Cli, Exit
from enactor.cli.interactive.foreground import Attendant
from enactor.cli.text import advice
from enactor.cli.text.outcome import give_answer, report
from enactor.engine.errors import Refused
from enactor.engine.log.store import Status, Summary
from enactor.run import Run, handle_of

CARRY_ON = "Carry on."

_BUSY = (Status.QUEUED, Status.RUNNING)
_HALTED = (Status.FAILED, Status.PAUSED)


def chat(cli: Cli, app: App, existing: Run | None, id: str | None = None, labels: Mapping[str, str] = {}) -> int:
    """Carry on with a conversation, or else make one when its first message comes."""
    if cli.is_interactive:
        cli.out.line(("/help lists the commands, and /exit leaves.", "dim"))
    return _Chat(cli, app, existing, id, labels).attend(app.resuming(existing.id) if existing else None)


class _Chat(Attendant):
    is_chat = True

    def __init__(self, cli: Cli, app: App, existing: Run | None, id: str | None, labels: Mapping[str, str]) -> None:
        super().__init__(cli, app, existing)
        self._id, self._labels = id, labels
        self._owes_answer = existing is not None and existing.status is not Status.IDLE

    def say(self, text: str, *, follow_up: bool = False) -> None:
        if self._run is None:
            self._open(self._app.starting(text, self._id, self._labels))
        elif (status := self.run.status) in _HALTED:
            with suppress(Refused):  # The turn that stopped is ended, so that the next has its limits afresh.
                self.run.interrupt()
                self.desk.narrator.is_tidying = True
            super().say(text, follow_up=True)
            self._resume()
        else:
            super().say(text, follow_up=follow_up or status is Status.IDLE)
        self._owes_answer = True

    def retry(self) -> None:
        if (status := self.run.status) is Status.FAILED:
            self._resume()
        elif status is Status.PAUSED:  # Resuming would only meet the same limit.
            self.desk.screen.line((f"Starting a new turn with: {CARRY_ON}", "dim"))
            self.say(CARRY_ON)
        elif status is Status.IDLE and self.run.reason:
            *_, asked, failed = self.run.dialog  # A prompt that was acted on, or partly answered, is not sent twice.
            again = asked.text if asked.role == "user" and asked.text and not failed.text else CARRY_ON
            self.desk.screen.line((f"Starting a new turn with: {again}", "dim"))
            self.say(again)
        else:
            super().retry()

    def branch(self, make: Callable[[Run], Run]) -> Run:
        if self.run.status not in (Status.IDLE, *_HALTED) or handle_of(self.run).mail:
            raise Refused("The turn is not over. Wait for it, or interrupt it with Ctrl-C, and then fork.")
        fork = make(self.run)
        self.run.stop()
        self.desk.turn_to(fork)
        self._open(self._app.resuming(fork.id))
        self._owes_answer = False
        return fork

    def _work(self) -> None:
        rested = None
        while True:
            if self._run:
                self._see_turn_through()
                rested = self.run.summary
                if not self._round_off(rested.status):
                    return
            if not self._wait_for_work(rested):
                return

    def _see_turn_through(self) -> None:
        """Ctrl-C interrupts the turn. If that is being done already, it stops the chat."""
        while True:
            try:
                return self._follow()
            except signals.Interrupted as interruption:
                if self.desk.has_left or not self._took_ctrl_c():
                    raise
                try:
                    self.run.interrupt()
                except Refused:
                    if self.run.status is not Status.IDLE:
                        raise interruption from None

    def _round_off(self, status: Status) -> bool:
        """Say how the turn ended, and whether the chat can go on."""
        run, desk, screen = self.run, self.desk, self.desk.screen
        desk.catch_up(run)
        if status is Status.IDLE:
            if self._owes_answer and not desk.is_interactive and (answer := run.answer) is not None:
                give_answer(self._cli, answer)
            if self._owes_answer and (reason := run.reason):
                if not desk.is_interactive:  # At a terminal it has been narrated.
                    screen.line(("The turn failed: ", "bold red"), reason)
                screen.line(("/retry tries again. Or say something else.", "dim"))
            self._owes_answer = False
        if status.ended or desk.has_left or (status is Status.WAITING and not desk.is_interactive):
            return False
        if status is Status.FAILED:
            screen.line(("The turn failed: ", "bold red"), run.reason or "")
            screen.line(("/retry tries again. Or say something else.", "dim"))
        elif status is Status.PAUSED:
            screen.line(("The turn is paused: ", "bold yellow"), run.reason or "")
            screen.line(("/retry carries on in a new turn. Or say something else.", "dim"))
        elif status is Status.WAITING:
            screen.line(("The turn waits for something that cannot be decided here.", "bold yellow"))
            advice.show_waiting(self._cli, screen, run.waiting)
        if desk.is_interactive:
            screen.line()
        return True

    def _wait_for_work(self, rested: Summary | None) -> bool:
        """Work can come from this keyboard or from another process. False if the person leaves first."""
        while not self._has_moved(rested):
            if self.desk.has_left or self._took_ctrl_c():
                return False
            self._signals.check()
            self._listen(None)
        if self.run.join(0) and self.run.status in _BUSY:
            self._resume()
        return True

    def _has_moved(self, rested: Summary | None) -> bool:
        if self._run is None or rested is None:
            return self._run is not None
        summary = self._run.summary
        return (summary.id, summary.seq) != (rested.id, rested.seq) or summary.status in _BUSY

    def _took_ctrl_c(self) -> bool:
        return self.desk.is_interactive and self._signals.take_ctrl_c()

    def _resume(self) -> None:
        self._open(self._app.resuming(self.run.id))

    def _report(self, *, interrupted: bool) -> int:
        cli = self._cli
        if self._run is None:
            if cli.json:
                cli.emit({"id": None, "status": Status.IDLE, "answer": None, "waiting": []})
            return Exit.DONE
        is_told = self.desk.is_interactive or not self._owes_answer
        code = report(cli, self.run, self._app.preview, answer_is_told=is_told, interrupted=interrupted)
        if self.desk.is_interactive and self.run.status is Status.IDLE and not interrupted:
            cli.err.line("Carry on with: ", (advice.how_to_resume(cli, self.run), "cyan"))
        return code
