"""Seeing a run through: telling what it does, putting its questions to a person, and stopping when told to.

The run goes on in the background. This thread alone writes to the screen, so while a question is open the
news of parallel calls queues up behind it, and never lands in the middle of an answer.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from enactor.cli import advice, signals
from enactor.cli.apps import App, Opener
from enactor.cli.context import Cli
from enactor.cli.narration import Narrator
from enactor.cli.outcome import report
from enactor.drivers.human.asking import Human
from enactor.drivers.human.keyboard import Keyboard
from enactor.engine.errors import StoreError
from enactor.engine.log.reading import Entry
from enactor.engine.runtime.subscriptions import Notice
from enactor.engine.store import Status
from enactor.run import DRAIN_SECONDS, Run

TICK_SECONDS = 0.03

_LIVE = (Status.QUEUED, Status.RUNNING, Status.WAITING)
_AT_REST = (Status.WAITING, Status.IDLE)


def attend(cli: Cli, app: App, open_run: Opener, existing: Run | None) -> int:
    """Run until nothing more can be done from here, report how it stands, and give the exit code."""
    screen = cli.out if cli.is_interactive else cli.err
    notices: SimpleQueue[Notice] = SimpleQueue()
    if screen.is_terminal:
        app.listen(notices.put)
    human = Human(screen, Keyboard(sys.stdin), app.preview) if cli.is_interactive else None
    told_seq = existing.summary.seq if existing else 0
    with signals.deferred() as check_signals:
        run = open_run(human is not None)
        narrator = Narrator(screen, cli.database(), speech=cli.is_interactive, firings=not app.is_agent)
        try:
            interruption = _Attendant(run, human, narrator, notices, told_seq, check_signals).follow()
        except (StoreError, signals.Interrupted) as error:
            error.add_note(f"Carry on with: {advice.resume_line(cli, run.id)}")
            raise
        finally:
            screen.end_line()
    if interruption and screen.is_terminal:
        screen.line()  # To get clear of the terminal's own ^C.
    code = report(cli, run, app.preview, answer_is_told=narrator.has_told_answer, interrupted=interruption is not None)
    return interruption.exit_code if interruption and not run.status.ended else code


@dataclass
class _Attendant:
    run: Run
    human: Human | None
    narrator: Narrator
    notices: SimpleQueue[Notice]
    told_seq: int
    check_signals: Callable[[], None]
    staying: bool = True

    def follow(self) -> signals.Interrupted | None:
        """However this ends, the run has been let go of cleanly."""
        interruption = None
        try:
            while self._tick():
                self.check_signals()
        except signals.Interrupted as error:
            interruption = error
        finally:
            self.run.stop()
        self._tell()
        return interruption

    def _tick(self) -> bool:
        run, human = self.run, self.human
        is_over = run.join(TICK_SECONDS)
        self._tell()
        if human is None:
            return not is_over
        status = run.status
        questions = [each for each in run.waiting if human.can_answer(each)] if status in _LIVE else []
        if is_over and (self.staying or not questions):
            return False
        # Staying sits out any wait, so it is given up when the wait is for something that cannot be done here.
        stay = bool(questions) or (self.staying and not human.has_left and status not in _AT_REST)
        if stay != self.staying:
            self.staying = stay
            run.start(stay=stay)
        elif questions:
            self._catch_up()
            self.narrator.give_way()
            human.ask(questions[0], self._watch)
        return True

    def _watch(self) -> None:
        """Raise if there is no point in waiting for an answer: on a signal, a failed store or a lost lease."""
        self.check_signals()
        self.run.join(0)

    def _catch_up(self) -> None:
        """Notices lag behind the store. What led up to a question belongs on the screen before it."""
        seq = self.run.summary.seq
        with suppress(Empty):
            while self.told_seq < seq:
                self._narrate(self.notices.get(timeout=DRAIN_SECONDS))

    def _tell(self) -> None:
        for _ in range(self.notices.qsize()):
            self._narrate(self.notices.get())

    def _narrate(self, notice: Notice) -> None:
        self.narrator.tell(notice)
        if isinstance(notice, Entry) and notice.enactment == self.run.id:
            self.told_seq = notice.seq
