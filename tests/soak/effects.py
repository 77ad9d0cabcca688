"""The effects file: the outside record, which every process of a soak appends to."""

import itertools
import json
import os
import random
import time
from contextlib import suppress

from tests.simulation.record import Note, Record
from tests.simulation.workload import SAFETY, UNSURE, Fate

VARIABLE = "SOAK_EFFECTS"
LONGEST_JOB_SECONDS = 0.5
TIMEOUT_SECONDS = 2
FAULT_CHANCE = 0.02
"""Of a call that hangs past its timeout, and again of each way in which an unsafe one can be left unsure."""
OUTAGE_SECONDS, OUTAGE_EVERY_SECONDS = 5, 30


class RealWorld:
    """Its drivers take a little time. A few hang or lose their connection, and the model's provider has outages."""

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
        fault, fate = self._draw(driver)
        if fault:
            self.note("injected", fault=fault)
        return fate

    def _draw(self, driver):
        seconds = random.uniform(0, LONGEST_JOB_SECONDS)
        if driver == "model":
            is_down = time.time() % OUTAGE_EVERY_SECONDS < OUTAGE_SECONDS  # By the clock that all processes share.
            return "model call in an outage" if is_down else None, Fate(seconds, is_outage=is_down)
        if random.random() < FAULT_CHANCE:
            return "hang past the timeout", Fate(TIMEOUT_SECONDS + 4 * seconds)
        for unsure in UNSURE if SAFETY[driver] == "unsafe" else ():
            if random.random() < FAULT_CHANCE:
                return unsure, Fate(seconds, unsure=unsure)
        return None, Fate(seconds)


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
        elif note.what in ("returned", "stopped"):
            self._under_way.discard(job)
