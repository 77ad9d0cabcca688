"""What the demo's chapters share: the folder, the run, the screen, and the claims made so far."""

import secrets
from pathlib import Path

from enactor.cli.demo import shop
from enactor.cli.interactive.narration import Narrator
from enactor.database import Database
from enactor.drivers.human.screen import Screen
from enactor.run import Run


class ClaimFailed(Exception):
    """A claim was false, so the story cannot go on."""


class Demo:
    def __init__(self, screen: Screen, folder: Path, database: Database) -> None:
        self.screen, self.folder, self.database = screen, folder, database
        self.id = f"demo-{secrets.token_hex(3)}"
        self.fork_id = f"{self.id}-denied"
        self.agent = shop.make_agent(folder, database)
        self.claims: dict[str, bool] = {}
        self._narrator, self._shown_seq = Narrator(screen, database), 0

    @property
    def run(self) -> Run:
        return self.database.get(self.id)

    def catch_up(self) -> None:
        """Show the new events, whichever process wrote it."""
        self._shown_seq = self.show(self.run, self._shown_seq)

    def show(self, run: Run, after: int) -> int:
        """Show a run's events after this one, and return the number of the last."""
        for entry in run.history(after):
            self._narrator.show(entry)
            after = entry.seq
        return after

    def claim(self, text: str, holds: bool) -> None:
        self.claims[text] = holds
        self.screen.line(("ok  ", "bold green") if holds else ("NOT SO  ", "bold red"), text)
        if not holds:
            raise ClaimFailed(text)
