"""The effects file: the outside record, which every process of a soak appends to."""

import itertools
import json
import os
import random
import time
from contextlib import suppress

from tests.simulation.record import Note, Record
from tests.simulation.workload import Fate

VARIABLE = "SOAK_EFFECTS"
LONGEST_JOB_SECONDS = 0.5


class RealWorld:
    """Its drivers take a little time and never fail. The faults come from outside."""

    sleep = staticmethod(time.sleep)

    def __init__(self, path):
        self._path, self._numbers = path, itertools.count(1)

    def note(self, what, **facts):
        # One write, which no other can get into. It begins a line too, in case a SIGKILL has torn the last.
        line = f"\n{json.dumps({'what': what, 'process': os.getpid(), **facts})}\n"
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        try:
            os.write(descriptor, line.encode())
        finally:
            os.close(descriptor)

    def unique(self, word):
        return f"{word}-{os.getpid()}-{next(self._numbers)}"

    def fate(self, driver):
        return Fate(random.uniform(0, LONGEST_JOB_SECONDS))


class Reader:
    """Follows the file as it grows."""

    def __init__(self, path):
        self._path, self._offset = path, 0
        self.record = Record()
        self._under_way = set()

    def catch_up(self):
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        for line in filter(None, whole.splitlines()):
            with suppress(ValueError):  # Torn, so what it was to announce never happened.
                self._take(Note(json.loads(line)))
        return self.record

    def busy(self):
        """The processes that are, or were when they died, in the middle of a tool."""
        self.catch_up()
        return {process for process, _ in self._under_way}

    def _take(self, note):
        self.record.append(note)
        job = note.process, (note.enactment, note.driver, note.job)
        if note.what == "began":
            self._under_way.add(job)
        elif note.what == "returned":
            self._under_way.discard(job)
