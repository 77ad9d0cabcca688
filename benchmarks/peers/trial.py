"""The work that every engine is given, with the stopwatch and the counts that show it was done."""

import asyncio
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.payload import CALL_BYTES, RESULT_BYTES, noise

RUN = "run"
PROMPT, ANSWER = "Go", "Done."
MODEL_SECONDS = 0.05
DURABLE = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"
READ_BACK = "SELECT * FROM pragma_journal_mode, pragma_synchronous"

Point = int | str
"""An engine's own name for a place in a run's history."""


@dataclass
class Trial:
    """A dialog is a prompt, then a call and a result for each turn, then an answer."""

    folder: Path
    size: int
    """Steps in a chain, agents in a fleet, or tokens in a place."""
    turns: int = 0
    coroutines: bool = False
    killed_at_turn: int | None = None

    steps: int = 0
    asked: list[tuple[int, float]] = field(default_factory=list)
    """For each model call, the turns that its dialog held, and the time."""
    tool_calls: list[float] = field(default_factory=list)
    began: float = 0
    ended: float = 0
    is_durable: bool = False

    @property
    def path(self) -> Path:
        return self.folder / "store.db"

    @property
    def seconds(self) -> float:
        return self.ended - self.began

    def start(self) -> None:
        self.began = time.perf_counter()

    def stop(self) -> None:
        self.ended = time.perf_counter()

    @contextmanager
    def timed(self) -> Iterator[None]:
        self.start()
        yield
        self.stop()

    def step(self, count: int) -> int:
        self.steps += 1
        return count + 1

    def model(self, dialog: Sequence[object]) -> str | None:
        """The query for the next tool call, or None when it is time to answer."""
        turn = len(dialog) // 2
        if turn == self.killed_at_turn:
            os._exit(1)
        self.asked.append((turn, time.perf_counter()))
        return noise(CALL_BYTES) if turn < self.turns else None

    async def slow_model(self, dialog: Sequence[object]) -> str | None:
        await asyncio.sleep(MODEL_SECONDS)
        return self.model(dialog)

    def tool(self, query: str) -> str:
        self.tool_calls.append(time.perf_counter())
        assert len(query) == CALL_BYTES
        return noise(RESULT_BYTES)

    def confirm_durable(self, settings: Any) -> None:
        """Given what `READ_BACK` finds, after the work, on a connection that the engine wrote with."""
        assert tuple(settings) == ("wal", 2), f"The store ran with {settings}, not with WAL and synchronous=FULL."
        self.is_durable = True
