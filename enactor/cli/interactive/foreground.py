"""Seeing a run through: telling what it does, passing on what a person types, asking them, and stopping when told to.

`run` and `resume` follow a run until it comes to rest. A chat does the same, over and over; see `chatting`.
"""

from collections.abc import Callable

from enactor.cli import signals
from enactor.cli.apps import App, Opener
from enactor.cli.context import Cli
from enactor.cli.interactive import slash
from enactor.cli.interactive.terminal import Terminal
from enactor.cli.text import advice
from enactor.cli.text.outcome import report
from enactor.cli.text.transcript import draw_recap
from enactor.drivers.human.asking import Human
from enactor.drivers.human.keyboard import TICK_SECONDS
from enactor.engine.errors import BadInput, Refused, StoreError
from enactor.engine.log.store import Status
from enactor.inbox import Waiting
from enactor.run import Run, handle_of

_LIVE = (Status.QUEUED, Status.RUNNING, Status.WAITING)
_AT_REST = (Status.WAITING, Status.IDLE)


class Attendant:
    is_chat = False

    def __init__(self, cli: Cli, app: App, existing: Run | None) -> None:
        self.desk = Terminal(cli, app, existing)
        self._cli, self._app, self._signals = cli, app, signals.Deferred(self._give_up_on_store)
        self._run: Run | None = None
        self._staying = False
        """Whether the run sits out its waits, and so is still owned here when an answer comes."""

    @property
    def run(self) -> Run:
        if self._run is None:
            raise Refused("Nothing has been said yet.")
        return self._run

    def attend(self, open_run: Opener | None) -> int:
        """Run until nothing more can be done from here, report how it stands, and give the exit code."""
        with self._signals.holding():
            try:
                interruption = self._sit(open_run)
            except (StoreError, signals.Interrupted) as error:
                if self._run:
                    error.add_note(f"Carry on with: {advice.resume_line(self._cli, self._run.id)}")
                raise
            finally:
                self.desk.screen.end_line()
        if interruption and self.desk.screen.is_terminal:
            self.desk.screen.line()  # To get clear of the terminal's own ^C.
        code = self._report(interrupted=interruption is not None)
        return interruption.exit_code if interruption and not (self._run and self._run.status.ended) else code

    def say(self, text: str, *, follow_up: bool = False) -> None:
        """Give the agent a message that was typed here."""
        (self.run.send if follow_up else self.run.steer)(text)
        self.desk.narrator.pass_over(text)

    def retry(self) -> None:
        raise Refused("Nothing has failed or paused.")

    def branch(self, make: Callable[[Run], Run]) -> Run:
        """Leave the run as it is, and go on in the fork that `make` makes of it."""
        raise Refused(f"Only a chat can move to a fork. Use: {self._cli.command_line('fork', self.run.id)}")

    def _sit(self, open_run: Opener | None) -> signals.Interrupted | None:
        """However this ends, the terminal is as it was, and the run has been let go of cleanly."""
        desk, interruption = self.desk, None
        try:
            with desk.opened(reads_pipes=self.is_chat):
                if open_run:
                    self._open(open_run)
                if desk.dialog:
                    draw_recap(desk.screen, self.run.id, desk.dialog)
                self._work()
        except signals.Interrupted as error:
            if self._give_up_on_store():
                raise
            interruption = error
        finally:
            if self._run:
                self._run.stop()
        desk.tell()
        return interruption

    def _give_up_on_store(self) -> bool:
        """A run cannot be let go of cleanly while its store does not answer. The next resume picks up the pieces."""
        if self._run is None or not (database := handle_of(self._run).store.database).is_unavailable:
            return False
        database.close()
        return True

    def _open(self, open_run: Opener) -> None:
        self._staying = not self.desk.has_left
        self._run = open_run(self._staying)

    def _work(self) -> None:
        self._follow()

    def _follow(self) -> None:
        while self._tick():
            self._signals.check()

    def _tick(self) -> bool:
        run, desk, human = self.run, self.desk, self.desk.human
        is_over = run.join(0 if desk.keyboard else TICK_SECONDS)
        desk.tell()
        if desk.keyboard is None:
            return not is_over
        # The mail is read first. Until it has been applied, the status and the questions may be out of date.
        has_mail, status = bool(handle_of(run).mail), run.status
        questions = [each for each in run.waiting if human.can_answer(each)] if human and status in _LIVE else []
        if (is_over and (self._staying or not questions)) or (status is Status.IDLE and not has_mail):
            return False
        # Staying sits out any wait, so it is given up when the wait is for something that cannot be done here.
        is_stuck = status in _AT_REST and not has_mail
        stay = bool(questions) or (self._staying and not desk.has_left and not is_stuck)
        if stay != self._staying and (status in _LIVE or status in _AT_REST):
            self._staying = stay
            run.start(stay=stay)
        elif human and questions and not has_mail:
            self._ask(human, questions[0])
        else:
            self._listen(self._activity)
        return True

    @property
    def _activity(self) -> str:
        if self.desk.has_left:
            return "Leaving once the work under way is done. Ctrl-C stops it now."
        steering = "Type to steer. " if self._app.is_agent else ""
        return f"Working. {steering}Ctrl-C {'interrupts' if self.is_chat else 'stops'}."

    def _ask(self, human: Human, question: Waiting) -> None:
        def meanwhile() -> None:
            """Raise if there is no point in waiting for an answer: on a signal, a failed store or a lost lease."""
            self._signals.check()
            self.run.join(0)
            self._listen(self._activity)
            handle_of(self.run).store.find_offer(question.workitem)  # Raises Stale once it has been decided.

        self.desk.catch_up(self._cli.database().get(question.enactment))
        human.ask(question, meanwhile)

    def _listen(self, activity: str | None) -> None:
        """Wait a tick for a line, and act on it."""
        line = self.desk.keyboard and self.desk.keyboard.message(activity)
        if not (line and line.strip()):
            return
        try:
            slash.obey(self, line)
        except (BadInput, Refused) as error:
            if self._run is None and not slash.is_command(line):  # The run cannot even begin.
                raise
            self.desk.screen.line((str(error), "red"))
        if self._run:
            self.desk.narrator.give_way()

    def _report(self, *, interrupted: bool) -> int:
        is_told = self.desk.narrator.has_told_answer
        return report(self._cli, self.run, self._app.preview, answer_is_told=is_told, interrupted=interrupted)
