"""Timing operations on one store: in Python, at the command line and over the HTTP API."""

import gc
import io
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from fastapi.testclient import TestClient

from enactor import connect
from enactor.cli.program import invoke
from enactor.web import asgi_app

REPEATS = 5
ENOUGH_SECONDS = 0.15
"""An operation is not repeated once it has taken this long."""
TOKEN = "a-token-for-the-benchmark"


class Timing(NamedTuple):
    ms: float
    is_proportional: bool
    """Whether what it gives or does is itself ten times as much at ten times the size."""


class Timer:
    """Takes CPU time, of all threads. Commands and requests run in this process, so no start-up is counted."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / "store.db"
        self.db = connect(self.path, durability="normal")
        self.timings: dict[str, Timing] = {}
        self._client = TestClient(
            asgi_app(self.db, token=TOKEN), "http://localhost", headers={"Authorization": f"Bearer {TOKEN}"}
        )

    def python(self, name: str, action: Callable[[], object], *, whole: bool = False, repeats: int = REPEATS) -> None:
        """`whole` says that the operation is about all that there is, and so is proportional to the size."""
        taken: list[float] = []
        while len(taken) < repeats and sum(taken) < ENOUGH_SECONDS:
            gc.disable()  # One full collection takes longer than most operations, and falls on any of them.
            try:
                began = time.process_time()
                action()
                taken.append(time.process_time() - began)
            finally:
                gc.enable()
        self.timings[name] = Timing(1000 * median(taken), whole)

    def once(self, name: str, action: Callable[[], object], *, whole: bool = False) -> None:
        self.python(name, action, whole=whole, repeats=1)

    def command(self, line: str, *, whole: bool = False, **words: Callable[[], str]) -> None:
        """Each of `words` gives what stands for its name in the line."""

        def run() -> None:
            arguments = [words[word]() if word in words else word for word in line.split()]
            with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
                code = invoke([*arguments, "--db", str(self.path)])
            assert code == 0, f"enactor {line}: {errors.getvalue()}"

        self.python(f"enactor {line}", run, whole=whole)

    def request(self, line: str, body: Any = None, *, whole: bool = False, **words: Callable[[], str]) -> None:
        def run() -> None:
            method, path = line.split()
            for word, value in words.items():
                path = path.replace(word, value())
            response = self._client.request(method, f"/api{path}", json=body)
            assert response.status_code == 200, f"{line}: {response.text}"

        self.python(line, run, whole=whole)
