"""The screen that a run is shown on, and the keyboard, if there is one.

The run goes on in the background, and its notices queue up here. Only the main thread shows them, so while a
question is open the output of parallel calls waits, and never comes between the question and its answer.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from queue import Empty, SimpleQueue

from enactor.cli.apps import App
from enactor.cli.context import Cli
from enactor.cli.interactive.narration import Narrator
from enactor.drivers.terminal.keyboard import Keyboard
from enactor.drivers.terminal.lines import LineReader
from enactor.engine.log.reading import Entry
from enactor.engine.runtime.subscriptions import Notice
from enactor.run import Run
from enactor.session.handle import DRAIN_SECONDS


class Terminal:
    def __init__(self, cli: Cli, app: App, existing: Run | None) -> None:
        self._cli, self._app = cli, app
        self.is_interactive = cli.is_interactive
        self.screen = cli.out if self.is_interactive else cli.err
        self.keyboard: Keyboard | None = None
        self.dialog = existing.dialog if existing and app.is_agent and self.is_interactive else []
        """As it was when this command started."""
        self._notices: SimpleQueue[Notice] = SimpleQueue()
        self._shown_seqs = {existing.id: existing.summary.seq} if existing else {}
        if self.screen.is_terminal:
            app.listen(self._notices.put)

    @cached_property
    def narrator(self) -> Narrator:
        """Made at first use, since there may be no store until a run is."""
        return Narrator(self.screen, self._cli.database(), speech=self.is_interactive, firings=not self._app.is_agent)

    @property
    def input_ended(self) -> bool:
        return self.keyboard is None or self.keyboard.has_ended

    @property
    def can_answer(self) -> bool:
        """Piped lines were written before any question was asked, so they never count as an answer."""
        return self.is_interactive and not self.input_ended

    @contextmanager
    def opened(self, *, reads_pipes: bool) -> Iterator[None]:
        with ExitStack() as stack:
            if self.is_interactive and self.screen.can_redraw:
                from enactor.drivers.terminal.editor import Editor  # It is slow to load, and a script never needs it.

                said = [message.text for message in self.dialog if message.role == "user"]
                self.keyboard = editor = Editor(sys.stdin, self.screen, said)
                stack.enter_context(editor.opened(self._cli.err))
            elif self.is_interactive or (reads_pipes and sys.stdin is not None):
                self.keyboard = LineReader(sys.stdin, self.screen)
            yield

    def skip_history(self, run: Run) -> None:
        """Treat the run's events so far as already shown."""
        self._shown_seqs[run.id] = run.summary.seq

    def show_notices(self) -> None:
        for _ in range(self._notices.qsize()):
            self._narrate(self._notices.get())

    def catch_up(self, run: Run) -> None:
        """Notices lag behind the store. What led up to a question or a prompt belongs on the screen before it."""
        seq = run.summary.seq if self.screen.is_terminal else 0
        with suppress(Empty):
            while self._shown_seqs.get(run.id, 0) < seq:
                self._narrate(self._notices.get(timeout=DRAIN_SECONDS))
        self._shown_seqs[run.id] = max(seq, self._shown_seqs.get(run.id, 0))
        self.narrator.note_other_output()

    def _narrate(self, notice: Notice) -> None:
        self.narrator.show(notice)
        if isinstance(notice, Entry):
            self._shown_seqs[notice.enactment] = notice.seq
